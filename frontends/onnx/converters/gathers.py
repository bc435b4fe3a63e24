"""Converters for the gathers that index several axes."""

from collections.abc import Sequence

import numpy as np
from xdsl.ir import Block, SSAValue

from ....dialects.common import sizes
from ....dialects.common.sizes import Shape, Size
from ....errors import InputError
from ..node import Converter, Node
from ..values import Value, fixed, known_sizes, shape_of
from .formula import Formula

_OUTSIDE = 2**27
"""A flat position past any small table. The sum of eight of them still fits 32 bits."""


def depends_on_inputs(value: SSAValue) -> bool:
    seen = {value}
    pending = [value]
    while pending:
        owner = pending.pop().owner
        if isinstance(owner, Block):
            return True
        pending += set(owner.operands) - seen
        seen.update(owner.operands)
    return False


def _checked_offset(node: Node, index: Value, limit: Size, stride: Size) -> Value:
    """A gather of the axis's positions wraps a negative index, and reports one that is outside."""
    values = node.values
    positions = values.positions((limit,), 0, on_chip=isinstance(index, SSAValue))
    return values.apply("mul", values.gather(positions, index, 0), known_sizes(stride))


def _cheap_offset(node: Node, index: SSAValue, limit: Size, stride: Size) -> Value:
    """An index outside its axis must not land in another row, so it is sent past all of them."""
    f = Formula(node)
    size = known_sizes(limit)
    wide = node.values.cast(index, np.dtype(np.int64))
    wrapped = f("add", wide, f("where", f("less", wide, 0), size, 0))
    inside = f("min", f("less_equal", 0, wrapped), f("less", wrapped, size))
    offset = f("mul", f("where", inside, wrapped, 0), known_sizes(stride))
    return f("where", inside, offset, _OUTSIDE)


def flat_positions(
    node: Node, whole: Shape, indices: Sequence[Value | None], shape: Shape, may_pass_end: bool
) -> Value:
    """From an index for each axis of `whole`. None stands for the position along that of `shape`.

    An index outside its axis is a fault or, with `may_pass_end`, may give a position past the end.
    """
    values = node.values
    is_small = len(whole) <= 8 and sizes.nominal(sizes.product(whole)) < _OUTSIDE
    flat: Value = known_sizes(0)
    for axis, (index, stride) in enumerate(
        zip(indices, sizes.row_major_strides(whole), strict=True)
    ):
        if index is None:
            values.require(shape[axis], whole[axis])
            offset = values.apply("mul", values.positions(shape, axis), known_sizes(stride))
        elif (
            may_pass_end
            and is_small
            and isinstance(index, SSAValue)
            and not depends_on_inputs(index)
        ):
            offset = _cheap_offset(node, index, whole[axis], stride)
        else:
            offset = _checked_offset(node, index, whole[axis], stride)
        flat = values.apply("add", flat, offset)
    return values.broadcast(flat, shape)


def split_indices(node: Node, indices: Value) -> list[Value]:
    """One tensor for each entry of the last axis."""
    *shape, depth = shape_of(indices)
    own = (node.values.slice(indices, len(shape), k, 1, 1) for k in range(fixed(depth)))
    return [node.values.reshape(index, shape) for index in own]


def _gather_elements(node: Node) -> Value:
    shape = shape_of(node[1])
    axis = node.axis(0)
    if len(shape) != len(shape_of(node[0])):
        raise InputError("its indices must have the rank of its data")
    table = node[0]
    for other, size in enumerate(shape):
        if other != axis:
            node.values.require(size, shape_of(table)[other])
            table = node.values.slice(table, other, 0, size, 1)
    return node.values.lookup(table, node[1], axis)


def _gather_nd(node: Node) -> Value:
    (*shape, depth) = shape_of(node[1])
    batch = node.attributes.get("batch_dims", 0)
    if batch + (depth := fixed(depth)) > len(shape_of(node[0])):
        raise InputError(f"it cannot index {depth} axes of {sizes.format_shape(shape_of(node[0]))}")
    values = node.values
    whole = shape_of(node[0])
    indices = split_indices(node, node[1])
    if (batch, depth) == (0, 1):
        return values.gather(node[0], indices[0], 0)
    indexed = whole[: batch + depth]
    flat = flat_positions(node, indexed, [*[None] * batch, *indices], tuple(shape), True)
    table = values.reshape(node[0], (sizes.product(indexed), *whole[len(indexed) :]))
    return values.gather(table, flat, 0)


CONVERTERS: dict[str, Converter] = {"GatherElements": _gather_elements, "GatherND": _gather_nd}
