"""What the accesses to a part of a tile compute."""

from collections.abc import Sequence

import numpy as np
from xdsl.ir import Operation

from ...common.diagnostics import error_at
from ...common.elements import Array
from ...common.functions import FUNCTIONS
from ..pieces import AssembleOp, ElementOp, StorePartOp
from . import tiles
from .views import View


class Assembly:
    """The tile of a `tile.assemble` whose body is running."""

    def __init__(self, op: AssembleOp, size: Sequence[int]):
        self.op = op
        rows, columns = (max(min(pair), 0) for pair in zip(size, op.type.shape, strict=True))
        self.values = np.zeros((rows, columns), tiles.dtype_of(op.type.element))
        self.is_filled = np.zeros((rows, columns), np.bool_)

    def put(self, op: Operation, place: Sequence[int], values: Array) -> None:
        if values.size == 0:
            return
        part = _part(op, self.values, place, values.shape)
        if self.is_filled[part].any():
            raise error_at(op, f"this {op.name} at {list(place)} overlaps an earlier one")
        self.values[part] = values
        self.is_filled[part] = True

    def finished(self) -> Array:
        padding = self.op.padding
        if padding is not None:
            whole = tiles.filled(padding, self.op.type)
            inside = np.where(self.is_filled, self.values, whole[0, 0, 0])
            return tiles.overlaid(whole, inside[np.newaxis])
        if not self.is_filled.all():
            hole = np.argwhere(~self.is_filled)[0].tolist()
            raise error_at(self.op, f"nothing fills the element {hole} of this tile.assemble")
        return self.values[np.newaxis]


def _part(
    op: Operation, matrix: Array, place: Sequence[int], extents: Sequence[int]
) -> tuple[slice, ...]:
    part = tuple(slice(first, first + count) for first, count in zip(place, extents, strict=True))
    if min(place) < 0 or matrix[part].shape != tuple(extents):
        raise error_at(
            op,
            f"{op.name} takes {list(extents)} elements from {list(place)} on, "
            f"but only {list(matrix.shape)} are valid",
        )
    return part


def element(op: ElementOp, tile: Array, place: Sequence[int]) -> int:
    return int(tile[0][_part(op, tile[0], place, (1, 1))][0, 0])


def store_part(op: StorePartOp, tile: Array, view: View, place: Sequence[int]) -> None:
    values = tile[0, place[0] :, place[1] :]
    rows, columns = view.extents((0, 0), values.shape)
    window = view.window(op, (0, 0), (rows, columns))
    if op.function is None:
        window[...] = values[:rows, :columns]
        return
    # Rows may overlap, and then each one counts.
    for row in range(rows):
        window[row] = FUNCTIONS[op.function].reference(window[row], values[row, :columns])
