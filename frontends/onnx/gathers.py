"""Converters for the gathers that index several axes. Each becomes a gather of flat positions."""

from collections.abc import Sequence

import numpy as np

from ...dialects import sizes
from ...dialects.sizes import Shape, Size
from ...errors import InputError
from .node import Converter, Node
from .values import Value, fixed, known_sizes, shape_of

_OUTSIDE = 2**27


def _offset(node: Node, index: Value, limit: Size, stride: Size) -> Value:
    """An index outside its axis must not land in another row, so it is sent past all of them."""
    f, size = node.values.apply, known_sizes(limit)
    index = node.values.cast(index, np.dtype(np.int64))
    wrapped = f("where", f("less", index, known_sizes(0)), f("add", index, size), index)
    inside = f("min", f("less_equal", known_sizes(0), wrapped), f("less", wrapped, size))
    return f("where", inside, f("mul", wrapped, known_sizes(stride)), known_sizes(_OUTSIDE))


def _gather_flat(node: Node, indexed: int, indices: Sequence[Value | None], shape: Shape) -> Value:
    """An index for each of the first `indexed` axes. None stands for the position along it."""
    values, whole = node.values, shape_of(node[0])
    if sizes.nominal(sizes.product(whole[:indexed])) >= _OUTSIDE or indexed > 8:
        raise InputError(f"it can index at most 8 axes with {_OUTSIDE} entries in all")
    flat: Value = known_sizes(0)
    strides = sizes.row_major_strides(whole[:indexed])
    for axis, (index, stride) in enumerate(zip(indices, strides, strict=True)):
        if index is None:
            values.require(shape[axis], whole[axis])
            offset = values.apply("mul", values.positions(shape, axis), known_sizes(stride))
        else:
            offset = _offset(node, index, whole[axis], stride)
        flat = values.apply("add", flat, offset)
    table = values.reshape(node[0], (sizes.product(whole[:indexed]), *whole[indexed:]))
    return values.gather(table, values.broadcast(flat, shape), 0)


def _gather_elements(node: Node) -> Value:
    shape, axis = shape_of(node[1]), node.axis(0)
    if len(shape) != len(shape_of(node[0])):
        raise InputError("its indices must have the rank of its data")
    return _gather_flat(
        node, len(shape), [node[1] if a == axis else None for a in range(len(shape))], shape
    )


def _gather_nd(node: Node) -> Value:
    (*shape, depth), batch = shape_of(node[1]), node.attributes.get("batch_dims", 0)
    if batch + (depth := fixed(depth)) > len(shape_of(node[0])):
        raise InputError(f"it cannot index {depth} axes of {sizes.format_shape(shape_of(node[0]))}")
    own = (node.values.slice(node[1], len(shape), k, 1, 1) for k in range(depth))
    indices = [*[None] * batch, *(node.values.reshape(index, shape) for index in own)]
    return _gather_flat(node, batch + depth, indices, tuple(shape))


CONVERTERS: dict[str, Converter] = {"GatherElements": _gather_elements, "GatherND": _gather_nd}
