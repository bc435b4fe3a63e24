"""TransData, which converts between plain and fractal layouts.

The input is viewed as a plain tensor, padded or cut to the result's size, and rearranged.
"""

from xdsl.ir import SSAValue

from ..task import Operand, Unsupported
from .builder import TaskBuilder

_FROM_NCHW = (0, 2, 3, 1)
_FROM_NC1HWC0 = (0, 2, 3, 1, 4)
_FROM_FRACTAL_Z = (2, 3, 1, 0, 4)
"""From `[channel blocks, window, filter blocks, filters, channels]`."""


def _inverse(order: tuple[int, ...]) -> list[int]:
    return [order.index(axis) for axis in range(len(order))]


class _View:
    """How an operand's stored axes are ordered and merged to give a plain tensor.

    Images and filters have their channels last there. `other` is the operand on the other side.
    """

    def __init__(self, operand: Operand, other: Operand):
        self.axes = operand.stored
        rank = len(self.axes)
        self.order = tuple(range(rank))
        self.plain = operand.shape
        if operand.layout == "nc1hwc0" and operand.is_fractal:
            self.order = _FROM_NC1HWC0
        elif operand.layout == "fractal_nz" and operand.is_fractal:
            self.order = (*range(rank - 4), rank - 3, rank - 2, rank - 4, rank - 1)
        elif operand.is_fractal:
            self._of_filters(operand, other)
        elif other.is_fractal and other.layout != "fractal_nz":
            self._of_image(operand)

    def _of_image(self, operand: Operand) -> None:
        if len(self.axes) == 1:
            self.axes = (1, 1, 1, *self.axes)
            self.order = (0, 1, 2, 3)
        elif len(self.axes) != 4:
            raise Unsupported(f"TransData of {len(self.axes)} axes to or from an image layout")
        elif operand.layout == "hwcn":
            self.order = (3, 0, 1, 2)
        elif operand.layout != "nhwc":
            self.order = _FROM_NCHW
        self.plain = tuple(self.axes[axis] for axis in self.order)

    def _of_filters(self, operand: Operand, other: Operand) -> None:
        if other.is_fractal:
            raise Unsupported(f"TransData between {operand.layout} and {other.layout}")
        _, height, width, _ = _View(other, operand).plain
        depth, filter_blocks, filters, channels = operand.stored
        channel_blocks = depth // (height * width)
        self.axes = (channel_blocks, height * width, filter_blocks, filters, channels)
        self.order = _FROM_FRACTAL_Z
        self.plain = (filter_blocks * filters, height, width, channel_blocks * channels)


def convert_layout(b: TaskBuilder) -> list[SSAValue]:
    given = b.task.input(0)
    wanted = b.task.output()
    if not given.is_fractal and not wanted.is_fractal:
        raise Unsupported(f"TransData from {given.layout} to {wanted.layout}")
    source = _View(given, wanted)
    result = _View(wanted, given)
    block = max(x.stored[-1] for x in (given, wanted) if x.is_fractal)
    # Sizes differ by padding alone, except in the filters of a grouped convolution.
    pairs = zip(source.plain, result.plain, strict=False)
    b.task.expect(all(abs(old - new) < max(block, 16) for old, new in pairs))
    x = b.reshape(b.transpose(b.input(0, source.axes), source.order), source.plain)
    x = b.reshape(b.resized(x, result.plain), [result.axes[axis] for axis in result.order])
    return b.outputs(b.transpose(x, _inverse(result.order)))
