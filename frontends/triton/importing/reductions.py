"""Reductions and scans. Triton gives each as a function that joins two partial results."""

from collections.abc import Sequence

from xdsl.ir import Operation

from ....dialects.common.elements import Element
from ....dialects.common.emitter import ceil_div
from ..blocks import indexing
from ..blocks.builder import BlockBuilder
from ..blocks.nodes import INTEGER, Node, Range
from . import integers
from .floats import ignoring_nan
from .shapes import axis_of
from .state import BlockType, Converter, Importer, flattened, integer_attribute


def _combined(
    importer: Importer, op: Operation, earlier: Sequence[Node], later: Sequence[Node]
) -> list[Node]:
    return flattened(importer.run(op.regions[0].block, [*earlier, *later]))


def _unknowns(importer: Importer, like: Sequence[Node]) -> list[Node]:
    return [importer.build.variable(x.element, {}, importer.body.scope) for x in like]


def _plain_kind(importer: Importer, op: Operation, source: Node) -> str | None:
    """The reduction of the vector unit that the operation's function stands for, if any."""
    build = importer.build
    a, b = _unknowns(importer, [source, source])
    (result,) = _combined(importer, op, [a], [b])
    for pair in ((a, b), (b, a)):
        if source.element is Element.BOOL:
            forms = {build.apply("or", *pair): "max", build.apply("and", *pair): "min"}
        else:
            forms = {build.apply(kind, *pair): kind for kind in ("max", "min")}
            forms |= {ignoring_nan(build, kind, *pair): kind for kind in ("max", "min")}
            forms[build.apply("add", *pair)] = "sum"
        if integers.unwrapped(result) in forms:
            return forms[integers.unwrapped(result)]
    return None


def _arg_kind(importer: Importer, op: Operation, sources: Sequence[Node]) -> str | None:
    """`max` or `min`, if the function is that of Triton's `argmax` or `argmin`."""
    build = importer.build
    a, a_index = _unknowns(importer, sources)
    b, b_index = _unknowns(importer, sources)
    results = _combined(importer, op, [a, a_index], [b, b_index])
    if Element.BOOL in (a.element, a_index.element) or a_index.element.is_float:
        return None
    is_tie = build.apply("and", build.apply("equal", a, b), build.apply("less", a_index, b_index))
    for kind, wins in (("max", build.apply("less", b, a)), ("min", build.apply("less", a, b))):
        for keeps_a in (wins, build.apply("or", wins, is_tie)):
            value = build.apply("where", keeps_a, a, b)
            if results == [value, build.apply("where", keeps_a, a_index, b_index)]:
                return kind
    return None


def reduced(build: BlockBuilder, kind: str, x: Node, axis: int) -> Node:
    wide = x if x.element is INTEGER else build.cast(x, Element.F32)
    result = build.reduce(kind, wide, axis)
    if x.element is Element.BOOL:
        return build.apply("equal", result, 1)
    return build.cast(result, x.element)


def _arg_reduced(build: BlockBuilder, kind: str, x: Node, index: Node, axis: int) -> list[Node]:
    """As in NumPy, the first of equal elements wins, and so does the first NaN."""
    best = reduced(build, kind, x, axis)
    is_best = build.apply("equal", x, best)
    if x.element.is_float:
        is_best = build.apply("or", is_best, build.apply("not", build.apply("equal", x, x)))
    # The vector unit reduces floats much faster, and they hold every position in a block.
    candidates = build.cast(index, Element.F32) if isinstance(index, Range) else index
    first = build.reduce("min", build.apply("where", is_best, candidates, 2**31 - 1), axis)
    return [best, build.cast(first, INTEGER)]


def _by_halves(
    importer: Importer, op: Operation, values: Sequence[Node], axis: int, size: int
) -> Sequence[Node]:
    """Any other reduction joins one half of the axis with the other, until one element is left."""
    build = importer.build
    while size > 1:
        half = ceil_div(size, 2)
        position = build.range(axis, half)
        partner = build.apply("add", position, half)
        earlier = [_along(build, x, axis, position) for x in values]
        later = [_along(build, x, axis, partner) for x in values]
        values = _combined(importer, op, earlier, later)
        if size % 2:
            is_paired = build.apply("less", partner, size)
            values = [
                build.apply("where", is_paired, *x) for x in zip(values, earlier, strict=True)
            ]
        size = half
    return values


def _along(build: BlockBuilder, x: Node, axis: int, index: Node) -> Node:
    """The elements at this index of one axis. The index may overshoot by the axis' size."""
    indices = indexing.positions(build, x.shape) | {axis: index}
    margin = x.shape.get(axis, 0) * indexing.strides_of(x.shape).get(axis, 0)
    return indexing.gathered(build, x, indices, margin)


def _reduce(importer: Importer, op: Operation) -> list[Node]:
    build = importer.build
    type = BlockType.of(op.operands[0])
    axis = axis_of(op, type)
    size = type.sizes[axis]
    values: Sequence[Node] = importer.nodes(op)
    if size > 1:
        first = build.broadcast(values[0], {axis: size})
        if len(values) == 1 and (kind := _plain_kind(importer, op, first)):
            values = [reduced(build, kind, first, axis)]
        elif len(values) == 2 and (kind := _arg_kind(importer, op, values)):
            values = _arg_reduced(build, kind, first, values[1], axis)
        else:
            values = _by_halves(importer, op, values, axis, size)
    return [without_axis(build, value, axis) for value in values]


def without_axis(build: BlockBuilder, x: Node, axis: int) -> Node:
    """Axes count from the end, so those before a removed one move up by one."""
    return build.rearranged(x, {other: other + 1 if other < axis else other for other in x.shape})


def _scan(importer: Importer, op: Operation) -> list[Node]:
    """Each round joins every element with the one that lies twice as far back as in the last."""
    build = importer.build
    type = BlockType.of(op.operands[0])
    axis = axis_of(op, type)
    size = type.sizes[axis]
    position = build.range(axis, size)
    values = importer.nodes(op)
    distance = 1
    while distance < size:
        if integer_attribute(op, "reverse"):
            partner = build.apply("add", position, distance)
            has_partner = build.apply("less", position, size - distance)
        else:
            partner = build.apply("sub", position, distance)
            has_partner = build.apply("less_equal", distance, position)
        earlier = [_along(build, x, axis, partner) for x in values]
        joined = _combined(importer, op, earlier, values)
        values = [build.apply("where", has_partner, *x) for x in zip(joined, values, strict=True)]
        distance *= 2
    return values


CONVERTERS: dict[str, Converter] = {"tt.reduce": _reduce, "tt.scan": _scan}
