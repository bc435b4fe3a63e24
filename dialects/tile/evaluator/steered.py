"""What the accesses compute whose addresses depend on values in memory."""

import numpy as np
from xdsl.ir import Operation

from ...common.diagnostics import error_at
from ...common.elements import Array
from ...common.interpreter import Values
from ...common.syntax import ABSENT
from ..steered import GatherOp, IndexOp, LookupOp, ScatterOp, StoreIndexOp
from ..types import tile_type
from .tiles import common_extents
from .views import View


def _expect_between(op: Operation, index: int, low: int, limit: int) -> None:
    if not low <= index < limit:
        raise error_at(op, f"index {index} is outside an axis of size {limit}")


def _row_indices(op: GatherOp | ScatterOp, values: Values, rows: int) -> list[int]:
    """An index for each of the rows, as far as the view of the indices reaches."""
    view: View = values[op.indices]
    position = values.of(op.indices_position)
    rows = view.extents(position, (rows, 1))[0]
    return view.window(op, position, (rows, 1))[:, 0].tolist()


def gather(op: GatherOp, values: Values) -> Array:
    view: View = values[op.view]
    position = values.of(op.position)
    stride, limit = values.of([op.stride, op.limit])
    rows, columns = view.extents(position, list(map(min, op.type.shape, values.of(op.size))))
    indices = _row_indices(op, values, rows)
    result = np.empty((1, len(indices), columns), view.memory.elements.dtype)
    for row, index in enumerate(indices):
        _expect_between(op, index, -limit, limit)
        source = view.moved(row * view.strides[-2] + index % limit * stride)
        result[0, row] = source.window(op, position, (1, columns))[0]
    return result


def lookup(op: LookupOp, values: Values, table: Array, indices: Array) -> Array:
    capacities = [tile_type(operand).shape for operand in (op.table, op.indices)]
    rows, _ = common_extents([table, indices], capacities, op.type.shape)
    indices = indices[:, :rows]
    outside = indices[(indices < 0) | (indices >= table.shape[2])]
    if outside.size:
        first, entries = values.of([op.first, op.entries])
        # A negative index has had the size added, to count it from the end.
        index = first + outside[0] - (entries if outside[0] < 0 else 0)
        raise error_at(op, f"index {index} is outside an axis of size {entries}")
    return np.take_along_axis(table[:, :rows], indices, 2)


def scatter(op: ScatterOp, values: Values, tile: Array) -> None:
    view: View = values[op.view]
    position = values.of(op.position)
    stride, limit = values.of([op.stride, op.limit])
    rows, columns = view.extents(position, tile.shape)
    for row, index in enumerate(_row_indices(op, values, rows)):
        if index >= 0:
            _expect_between(op, index, 0, limit)
            destination = view.moved(row * view.strides[-2] + index * stride)
            old = destination.window(op, position, (1, columns))
            new = tile[row, :columns]
            old[0] = new if op.atomic_max is None else np.maximum(old[0], new)


def load_index(op: IndexOp, values: Values) -> int:
    view: View = values[op.view]
    index = int(view.window(op, values.of(op.position), (1, 1))[0, 0])
    if op.limit != ABSENT:
        _expect_between(op, index, 0, values[op.limit])
    return index


def as_i32(op: Operation, index: int) -> int:
    if not -(2**31) <= index < 2**31:
        raise error_at(op, f"the index {index} of {op.name} does not fit an i32")
    return index


def store_index(op: StoreIndexOp, values: Values) -> None:
    view: View = values[op.view]
    view.window(op, values.of(op.position), (1, 1))[0, 0] = as_i32(op, values[op.value])
