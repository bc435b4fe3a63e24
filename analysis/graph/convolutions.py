"""Recognises convolutions and pooling in the windows, matmuls and sums that spell them."""

from dataclasses import dataclass

from xdsl.ir import SSAValue

from ...dialects import graph
from ...dialects.common import sizes
from ...dialects.common.functions import reduction_identity
from ...dialects.common.sizes import Shape, Size
from ...dialects.common.windows import WindowAxis
from ...dialects.graph.builder import number_of, shape_of

_ONE_LINE = WindowAxis(size=1, window=1, step=1, dilation=1, before=0, places=1)


@dataclass(frozen=True)
class Windows:
    """A `graph.windows` over one or two axes, with the padding before it taken off."""

    op: graph.WindowsOp
    source: SSAValue
    order: tuple[int, ...]
    """The source, transposed by this order, is the image without its padding."""
    down: WindowAxis
    across: WindowAxis
    is_padded: bool

    @property
    def batch(self) -> Size:
        return sizes.product(self.op.type.shape[: self.op.along])

    @property
    def channels(self) -> int:
        return sizes.nominal(sizes.product(self.op.type.shape[self._channels_start :]))

    @property
    def _channels_start(self) -> int:
        return self.op.along + 2 * len(self.op.steps)

    @property
    def positions(self) -> int:
        return self.down.window * self.across.window

    @property
    def places(self) -> Size:
        return self.batch * self.down.places * self.across.places

    @property
    def is_planar(self) -> bool:
        """Whether memory holds each channel as a plane, so that a pixel's channels lie apart."""
        axis = self.order[-1]
        value = self.source
        while isinstance(op := value.owner, graph.TransposeOp):
            axis = op.order.get_values()[axis]
            value = op.source
        return sizes.product(shape_of(value)[axis + 1 :]) != 1 and self.channels > 1

    @property
    def image_shape(self) -> Shape:
        return self.batch, self.down.size, self.across.size, self.channels

    def result_shape(self, channels: Size) -> Shape:
        return self.batch, self.down.places, self.across.places, channels


def _without_reshapes(value: SSAValue) -> SSAValue:
    while isinstance(value.owner, graph.ReshapeOp):
        value = value.owner.source
    return value


def _composed(first: tuple[int, ...], second: tuple[int, ...]) -> tuple[int, ...]:
    """The order of two transposes in a row."""
    return tuple(first[axis] for axis in second)


def _unpadded(
    value: SSAValue, axes: range, fill: float
) -> tuple[SSAValue, tuple[int, ...], dict[int, Size]]:
    """What lies inside margins of `fill`, the order to transpose it by, and each axis's margin."""
    order: tuple[int, ...] = tuple(range(len(shape_of(value))))
    margins: dict[int, Size] = {}
    found = value, order, dict(margins)
    while True:
        op = value.owner
        if isinstance(op, graph.TransposeOp):
            order = _composed(op.order.get_values(), order)
            value = op.source
            continue
        if not isinstance(op, graph.ConcatOp) or (axis := order.index(op.along)) not in axes:
            return found
        inside = [number for number, part in enumerate(op.operands) if number_of(part) != fill]
        if len(inside) != 1:
            return found
        earlier = (shape_of(part)[op.along] for part in op.operands[: inside[0]])
        margins[axis] = margins.get(axis, 0) + sum(earlier)
        value = op.operands[inside[0]]
        found = value, order, dict(margins)


def _axes(op: graph.WindowsOp, image: Shape, margins: dict[int, Size]) -> list[WindowAxis] | None:
    """None unless they have fixed sizes, and every window meets the image."""
    count = len(op.steps)
    axes: list[WindowAxis] = []
    for number, axis in enumerate(range(op.along, op.along + count)):
        numbers = [image[axis], op.type.shape[axis + count], *op.factors[number::count]]
        numbers += [margins.get(axis, 0), op.type.shape[axis]]
        known = [size for size in numbers if isinstance(size, int)]
        if len(known) < len(numbers):
            return None
        axes.append(WindowAxis(*known))
    return axes if all(max(x.before, x.after) < x.reach for x in axes) else None


def match_windows(value: SSAValue, fill: float) -> Windows | None:
    op = _without_reshapes(value).owner
    if not isinstance(op, graph.WindowsOp) or len(op.steps) > 2 or op.type.count == 0:
        return None
    spatial = range(op.along, op.along + len(op.steps))
    if not isinstance(sizes.product(shape_of(op.source)[spatial.stop :]), int):
        return None
    # A margin that is wider than the window stays in memory.
    for padded_axes in (spatial, range(0)):
        source, order, margins = _unpadded(op.source, padded_axes, fill)
        axes = _axes(op, tuple(shape_of(source)[axis] for axis in order), margins)
        if axes is not None:
            down, across = [_ONE_LINE, *axes][-2:]
            return Windows(op, source, order, down, across, bool(margins))
    return None


@dataclass(frozen=True)
class Convolution:
    windows: Windows
    groups: int
    outputs: int
    """The channels of the result, in each group."""


def match_convolution(op: graph.MatmulOp) -> Convolution | None:
    """Of `[places, positions * channels]`, or of a stack with a share of the channels in each."""
    *stack, _, outputs = shape_of(op.rhs)
    groups = sizes.product(stack)
    rows = op.lhs
    if stack:
        turned = _without_reshapes(rows).owner
        if not isinstance(turned, graph.TransposeOp) or turned.order.get_values() != (2, 0, 1, 3):
            return None
        rows = turned.source
    windows = match_windows(rows, 0)
    if windows is None or not (isinstance(groups, int) and isinstance(outputs, int) and outputs):
        return None
    channels = windows.channels // max(groups, 1)
    if stack and shape_of(rows) != (windows.places, windows.positions, groups, channels):
        return None
    if shape_of(op.lhs) != (*stack, windows.places, windows.positions * channels):
        return None
    return Convolution(windows, groups, outputs) if stack != [1] else None


@dataclass(frozen=True)
class Stencil:
    windows: Windows
    weights: SSAValue | None


def match_stencil(op: graph.ReduceOp) -> Stencil | None:
    """A reduction over the positions of windows, which may first be weighted by channel."""
    terms = op.source
    weights = None
    kind = op.kind.data
    if kind == "sum" and isinstance(terms.owner, graph.ELEMENTWISE["mul"]):
        terms, weights = terms.owner.operands
    if kind == "min" or not op.type.element.is_float:
        return None
    windows = match_windows(terms, reduction_identity(kind, op.type.element))
    shape = shape_of(terms)
    if (
        windows is None
        or shape != shape_of(op.source)
        or sizes.product(shape[: op.along]) != windows.places
        or shape[op.along] != windows.positions
        or (weights is not None and shape_of(weights) != shape[op.along :])
    ):
        return None
    return Stencil(windows, weights)
