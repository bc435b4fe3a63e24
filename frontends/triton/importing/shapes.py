"""Ranges, the operations that move elements, and matrix products."""

import re

from xdsl.ir import Operation

from ....dialects.common.elements import Element
from ..blocks import indexing
from ..blocks.builder import BlockBuilder, number_of
from ..blocks.nodes import Load, Node, Rearranged, is_applied
from .state import (
    BlockType,
    Converter,
    Importer,
    Value,
    attribute,
    flattened,
    integer_attribute,
    mapped,
    regrouped,
)


def axis_of(op: Operation, type: BlockType) -> int:
    """The operation's axis, counted from the end."""
    return integer_attribute(op, "axis") - len(type.sizes)


def _range(importer: Importer, op: Operation) -> Node:
    start = integer_attribute(op, "start")
    count = integer_attribute(op, "end") - start
    return importer.build.apply("add", importer.build.range(-1, count), start)


def _unchanged(importer: Importer, op: Operation) -> Value:
    return importer.values[op.operands[0]]


def _reshape(importer: Importer, op: Operation) -> Value:
    old = BlockType.of(op.operands[0]).shape
    new = BlockType.of(op.results[0]).shape
    value = importer.values[op.operands[0]]
    return mapped(value, lambda node: indexing.reshaped(importer.build, node, old, new))


def _transpose(importer: Importer, op: Operation) -> Value:
    order = list(map(int, re.findall(r"\d+", str(attribute(op, "order")).partition(":")[2])))
    places = {axis - len(order): place - len(order) for place, axis in enumerate(order)}
    value = importer.values[op.operands[0]]
    return mapped(value, lambda node: importer.build.rearranged(node, places))


def _join(importer: Importer, op: Operation) -> list[Value]:
    build = importer.build
    is_first = build.apply("less", build.range(-1, 2), 1)
    a, b = ([importer.values[x]] for x in op.operands)

    def join(*pair: Node) -> Node:
        moved = (build.rearranged(x, {axis: axis - 1 for axis in x.shape}) for x in pair)
        return build.apply("where", is_first, *moved)

    return regrouped(list(map(join, flattened(a), flattened(b))), a)


def _split(importer: Importer, op: Operation) -> list[Value]:
    build = importer.build
    kept = indexing.positions(build, BlockType.of(op.results[0]).shape)

    def half(number: int) -> Value:
        indices = {axis - 1: index for axis, index in kept.items()} | {-1: build.constant(number)}
        value = importer.values[op.operands[0]]
        return mapped(value, lambda node: indexing.taken(build, node, indices))

    return [half(0), half(1)]


def _concatenate(importer: Importer, op: Operation) -> Node:
    """Triton joins only blocks of one axis this way."""
    build = importer.build
    a, b = importer.nodes(op)
    (size,) = BlockType.of(op.operands[0]).sizes
    position = build.range(-1, 2 * size)
    first = indexing.gathered(build, a, {-1: position}, size)
    second = indexing.gathered(build, b, {-1: build.apply("sub", position, size)}, size)
    return build.apply("where", build.apply("less", position, size), first, second)


def _gather(importer: Importer, op: Operation) -> Node:
    source, chosen = importer.nodes(op)
    type = BlockType.of(op.results[0])
    indices = indexing.positions(importer.build, type.shape) | {axis_of(op, type): chosen}
    return indexing.gathered(importer.build, source, indices)


def _as_loaded(build: BlockBuilder, node: Node) -> Node:
    """The transpose of a load is a load too, and the cube can do that itself."""
    if isinstance(node, Rearranged) and isinstance(node.operands[0], Load):
        return indexing.taken(build, node, indexing.positions(build, node.shape))
    return node


def _dot(importer: Importer, op: Operation) -> Node:
    build = importer.build
    *factors, sums = importer.nodes(op)
    sources = {x.operands[0].element if is_applied(x, "cast") else None for x in factors}
    if factors[0].element is Element.F32 and sources in ({Element.F16}, {Element.BF16}):
        # The cube multiplies exactly and sums in f32, so widening first only costs time.
        factors = [x.operands[0] for x in factors]
    a, b = (
        build.broadcast(_as_loaded(build, factor), BlockType.of(operand).shape)
        for factor, operand in zip(factors, op.operands, strict=False)
    )
    product = build.dot(a, b)
    if number_of(sums) != 0:
        product = build.apply("add", build.cast(sums, product.element), product)
    return build.cast(product, sums.element)


CONVERTERS: dict[str, Converter] = {
    "tt.make_range": _range,
    **dict.fromkeys(("tt.splat", "tt.unsplat", "tt.broadcast"), _unchanged),
    **dict.fromkeys(("tt.expand_dims", "tt.reshape"), _reshape),
    "tt.trans": _transpose,
    "tt.join": _join,
    "tt.split": _split,
    "tt.cat": _concatenate,
    "tt.gather": _gather,
    "tt.dot": _dot,
}
