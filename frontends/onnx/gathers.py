"""Converters for the gathers that index several axes. Each becomes a gather of flat positions."""

from collections.abc import Sequence

import numpy as np
from xdsl.ir import Block, SSAValue

from ...dialects.common import sizes
from ...dialects.common.sizes import Shape, Size
from ...errors import InputError
from .formula import Formula
from .node import Converter, Node
from .values import Value, fixed, known_sizes, shape_of

_OUTSIDE = 2**27
"""A flat position past any small table. The sum of eight of them still fits 32 bits."""


def _depends_on_inputs(value: SSAValue) -> bool:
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


def _gather_flat(node: Node, indexed: int, indices: Sequence[Value | None], shape: Shape) -> Value:
    """An index for each of the first `indexed` axes. None stands for the position along it."""
    values = node.values
    whole = shape_of(node[0])
    if indexed == 1 and indices[0] is not None:
        return values.gather(node[0], indices[0], 0)
    is_small = indexed <= 8 and sizes.nominal(sizes.product(whole[:indexed])) < _OUTSIDE
    flat: Value = known_sizes(0)
    strides = sizes.row_major_strides(whole[:indexed])
    for axis, (index, stride) in enumerate(zip(indices, strides, strict=True)):
        if index is None:
            values.require(shape[axis], whole[axis])
            offset = values.apply("mul", values.positions(shape, axis), known_sizes(stride))
        elif is_small and isinstance(index, SSAValue) and not _depends_on_inputs(index):
            offset = _cheap_offset(node, index, whole[axis], stride)
        else:
            offset = _checked_offset(node, index, whole[axis], stride)
        flat = values.apply("add", flat, offset)
    table = values.reshape(node[0], (sizes.product(whole[:indexed]), *whole[indexed:]))
    return values.gather(table, values.broadcast(flat, shape), 0)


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
    own = (node.values.slice(node[1], len(shape), k, 1, 1) for k in range(depth))
    indices = [*[None] * batch, *(node.values.reshape(index, shape) for index in own)]
    return _gather_flat(node, batch + depth, indices, tuple(shape))


CONVERTERS: dict[str, Converter] = {"GatherElements": _gather_elements, "GatherND": _gather_nd}
