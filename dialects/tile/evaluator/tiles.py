"""What the operations on tiles compute.

A tile is an array of just its valid part, with the axes [core, row, column]. The first axis has
size 1, unless the vector cores of a block hold different values, which only a `tile.local` causes.
"""

from collections.abc import Callable, Sequence

import numpy as np

from ...common.diagnostics import error_at
from ...common.elements import Array, Element
from ...common.functions import FUNCTIONS, reduction_identity
from ..bits import AndOp, BitcastOp, BitwiseOp, ShiftOp
from ..compute import BroadcastOp, CastOp, ElementwiseOp, MaskOp, ReduceOp
from ..types import TileType, tile_type


def dtype_of(element: Element) -> type[np.generic]:
    """The NumPy type in which the evaluator holds an element."""
    if element is Element.BOOL:
        return np.bool_
    return np.float64 if element.is_float else np.int64


def filled(number: float, type: TileType) -> Array:
    return np.broadcast_to(np.array(number).astype(dtype_of(type.element)), (1, *type.shape))


def extents(tile: Array) -> tuple[int, int]:
    """How many rows and columns of a tile are valid."""
    return tile.shape[1], tile.shape[2]


def overlaid(old: Array, new: Array) -> Array:
    """The tile `old`, with the values of `new` where both are valid."""
    if extents(old) == extents(new):
        return new
    rows, columns = map(min, extents(old), extents(new))
    cores = max(len(old), len(new))
    result = np.array(np.broadcast_to(old, (cores, *extents(old))))
    result[:, :rows, :columns] = new[:, :rows, :columns]
    return result


def common_extents(
    tiles: Sequence[Array], capacities: Sequence[tuple[int, int]], shape: tuple[int, int]
) -> list[int]:
    """The part of `shape` that is valid in all the tiles, once they are broadcast to it."""
    common = list(shape)
    for tile, capacity in zip(tiles, capacities, strict=True):
        for axis, extent in enumerate(extents(tile)):
            if capacity[axis] == shape[axis] or extent == 0:
                common[axis] = min(common[axis], extent)
    return common


def elementwise(op: ElementwiseOp | BitwiseOp) -> Callable[..., Array]:
    if isinstance(op, ElementwiseOp):
        function = FUNCTIONS[op.FUNCTION].reference
    else:
        function = np.bitwise_and if isinstance(op, AndOp) else np.bitwise_or
    capacities = [tile_type(operand).shape for operand in op.operands]
    shape = op.type.shape
    dtype = dtype_of(op.type.element)

    def apply(*tiles: Array) -> Array:
        rows, columns = common_extents(tiles, capacities, shape)
        return np.asarray(function(*(tile[:, :rows, :columns] for tile in tiles)), dtype)

    return apply


def broadcast(op: BroadcastOp, tile: Array, size: Sequence[int]) -> Array:
    common = common_extents([tile], [tile_type(op.source).shape], op.type.shape)
    rows, columns = (max(min(pair), 0) for pair in zip(common, size, strict=True))
    return np.broadcast_to(tile[:, :rows, :columns], (len(tile), rows, columns))


def mask(op: MaskOp, tile: Array, bound: int) -> Array:
    rows, columns = extents(tile)
    row_step, column_step = op.steps
    # Python's integers cannot overflow, and a room beyond the row's length changes nothing.
    rooms = [min(max(bound - row * row_step, -columns), columns) for row in range(rows)]
    is_kept = np.arange(columns) * column_step <= np.array(rooms).reshape(rows, 1)
    return np.where(is_kept, tile, op.fill.value.data)


def cast(op: CastOp, tile: Array) -> Array:
    element = op.type.element
    if element.is_float:
        return tile.astype(np.float64).astype(element.dtype).astype(np.float64)
    if element is Element.BOOL:
        others = tile[(tile != 0) & (tile != 1)]
        if others.size:
            raise error_at(op, f"a value that becomes a bool must be 0 or 1, not {others[0]}")
        return tile.astype(np.bool_)
    limits = np.iinfo(element.dtype)
    if tile.dtype.kind == "f":
        highest = min(float(limits.max), np.nextafter(2.0**63, 0))
        return np.clip(np.nan_to_num(tile), limits.min, highest).astype(np.int64)
    integers = tile.astype(np.int64)
    return np.clip(integers, limits.min, limits.max) if element.size_bytes == 1 else integers


def bitcast(op: BitcastOp, tile: Array) -> Array:
    element = op.type.element
    return (
        tile.astype(tile_type(op.source).element.dtype)
        .view(element.dtype)
        .astype(dtype_of(element))
    )


def shift(op: ShiftOp, tile: Array) -> Array:
    if op.count < 0:
        return tile >> -op.count
    return wrapped(tile << op.count)


def wrapped(tile: Array) -> Array:
    return tile.astype(np.int32).astype(np.int64)


def reduce(op: ReduceOp) -> Callable[[Array], Array]:
    capacity = tile_type(op.source).shape
    axes = tuple(1 + axis for axis in (0, 1) if op.type.shape[axis] < capacity[axis])
    function = {"sum": np.add, "max": np.maximum, "min": np.minimum}[op.kind.data]
    identity = dtype_of(op.type.element)(reduction_identity(op.kind.data, op.type.element))
    return lambda tile: function.reduce(tile, axes, keepdims=True, initial=identity)


def matmul(a: Array, b: Array, c: Array) -> Array:
    rows = min(extents(a)[0], extents(c)[0])
    columns = min(extents(b)[1], extents(c)[1])
    depth = min(extents(a)[1], extents(b)[0])
    # Sums of products of i8 are exact in float64, which NumPy multiplies far faster.
    left = a[:, :rows, :depth].astype(np.float64, copy=False)
    right = b[:, :depth, :columns].astype(np.float64, copy=False)
    return np.matmul(left, right).astype(c.dtype, copy=False) + c[:, :rows, :columns]
