"""The operations that only triton-ascend has, and the histogram."""

import re
from collections.abc import Iterator

from xdsl.ir import Operation

from ....dialects.common.functions import reduction_identity
from ..blocks import indexing
from ..blocks.builder import BlockBuilder
from ..blocks.nodes import INTEGER, Node
from .reductions import reduced, without_axis
from .state import BlockType, Converter, Importer, Unsupported, attribute, integer_attribute

_GIVEN_AS_OPERAND = -(2**63)


def _numbers(op: Operation, name: str) -> list[int]:
    return list(map(int, re.findall(r"-?\d+", str(attribute(op, name)).partition(":")[2])))


def _slice(importer: Importer, op: Operation, blocks: int) -> Iterator[tuple[int, Node, int, int]]:
    """Each axis with its offset, size and stride. The first few operands are blocks."""
    given = iter(importer.nodes(op)[blocks:])
    offsets, sizes, strides = (_numbers(op, f"static_{x}") for x in ("offsets", "sizes", "strides"))
    if _GIVEN_AS_OPERAND in (*sizes, *strides):
        raise Unsupported("a slice whose size or stride is not a constant")
    for axis in range(-len(sizes), 0):
        is_given = offsets[axis] == _GIVEN_AS_OPERAND
        offset = next(given) if is_given else importer.build.constant(offsets[axis])
        yield axis, offset, sizes[axis], strides[axis]


def _extract_slice(importer: Importer, op: Operation) -> Node:
    build = importer.build
    indices = {
        axis: build.apply("add", offset, build.apply("mul", build.range(axis, size), stride))
        for axis, offset, size, stride in _slice(importer, op, 1)
    }
    return indexing.taken(build, importer.node(op.operands[0]), indices)


def _insert_slice(importer: Importer, op: Operation) -> Node:
    build = importer.build
    part, whole = importer.nodes(op)[:2]
    sizes = BlockType.of(op.results[0]).sizes
    is_inside: Node = build.truth(True)
    indices: dict[int, Node] = {}
    for axis, offset, size, stride in _slice(importer, op, 2):
        distance = build.apply("sub", build.range(axis, sizes[axis]), offset)
        indices[axis] = build.apply("div", distance, stride)
        if size < sizes[axis]:
            conditions = [
                build.apply("less_equal", 0, distance),
                build.apply("less", distance, size * stride),
                build.apply("equal", build.apply("rem", distance, stride), 0),
            ]
            for condition in conditions:
                is_inside = build.apply("and", is_inside, condition)
    if part.shape:
        part = build.reload(part, indexing.address_of(build, part.shape, indices), is_inside)
    return build.apply("where", is_inside, part, whole)


def _extract(importer: Importer, op: Operation) -> Node:
    block, *position = importer.nodes(op)
    return indexing.gathered(importer.build, block, dict(enumerate(position, -len(position))))


def _dimension(op: Operation) -> tuple[int, int]:
    """The operation's axis, and its size."""
    sizes = BlockType.of(op.results[0]).sizes
    axis = integer_attribute(op, "dim") % len(sizes) - len(sizes)
    return axis, sizes[axis]


def _flip(importer: Importer, op: Operation) -> Node:
    build = importer.build
    (block,) = importer.nodes(op)
    axis, size = _dimension(op)
    backwards = build.apply("sub", size - 1, build.range(axis, size))
    return indexing.gathered(
        build, block, indexing.positions(build, block.shape) | {axis: backwards}
    )


def _comes_before(build: BlockBuilder, a: Node, b: Node) -> Node:
    """As in NumPy, a NaN is the largest."""
    is_less = build.apply("less", a, b)
    if not a.element.is_float:
        return is_less
    only_b_is_nan = build.apply(
        "and", build.apply("equal", a, a), build.apply("not", build.apply("equal", b, b))
    )
    return build.apply("or", is_less, only_b_is_nan)


def _sort(importer: Importer, op: Operation) -> Node:
    """Each element counts those that come before it, which tells it its place."""
    build = importer.build
    (block,) = importer.nodes(op)
    axis, size = _dimension(op)
    if axis not in block.shape:
        return block
    if axis != -1:
        raise Unsupported("sorting along another axis than the last")
    down = {other: other - 1 for other in block.shape}
    own = build.rearranged(block, down)
    others = build.rearranged(block, down | {-1: -1})
    a, b = (own, others) if integer_attribute(op, "descending") else (others, own)
    is_earlier = build.apply("less", build.range(-1, size), build.range(-2, size))
    is_not_later = build.apply("not", _comes_before(build, b, a))
    precedes = build.apply(
        "or", _comes_before(build, a, b), build.apply("and", is_earlier, is_not_later)
    )
    places = reduced(build, "sum", build.cast(precedes, INTEGER), -1)
    is_here = build.apply("equal", places, build.range(-1, size))
    lowest = reduction_identity("max", block.element)
    ordered = reduced(build, "max", build.apply("where", is_here, own, lowest), -2)
    return without_axis(build, ordered, -2)


def _histogram(importer: Importer, op: Operation) -> Node:
    build = importer.build
    values, *masks = importer.nodes(op)
    (bins,) = BlockType.of(op.results[0]).sizes
    is_counted = build.apply("equal", values, build.range(-2, bins))
    for mask in masks:
        is_counted = build.apply("and", is_counted, mask)
    shape = BlockType.of(op.operands[0]).shape
    counts = build.broadcast(build.cast(is_counted, INTEGER), shape)
    return build.rearranged(reduced(build, "sum", counts, -1) if shape else counts, {-2: -1})


CONVERTERS: dict[str, Converter] = {
    "arith.index_cast": lambda importer, op: importer.nodes(op),
    "tensor.extract_slice": _extract_slice,
    "tensor.insert_slice": _insert_slice,
    "tensor.extract": _extract,
    "tt.flip": _flip,
    "tt.sort": _sort,
    "tt.histogram": _histogram,
}
