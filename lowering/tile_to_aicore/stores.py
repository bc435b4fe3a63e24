"""Lowers the stores of tiles."""

from collections.abc import Callable
from dataclasses import replace

from ...analysis import tile_units
from ...dialects import aicore, tile
from ...dialects.common.diagnostics import error_at
from ...dialects.common.emitter import Int, compute
from . import vector_pieces, vector_transfers
from .tiles import TileLowering
from .ub import with_extents
from .vector_math import in_memory, physical


class StoreLowering(TileLowering):
    def store(self, op: tile.StoreOp) -> None:
        view = op.view
        if (fixpipe := tile_units.match_fixpipe(op)) is not None:
            sums = self.sums[fixpipe.sums]
            window = self.window(view, op.position, [sums.extents])
            self.handovers.store_sums(op, self.cube.finish(sums, fixpipe), window)
        elif view.owner in self.handovers.direct:
            value = self.operand(op, 0)
            window = self.window(view, op.position, [value.extents])
            self.once(lambda: self.handovers.store_rows(op, in_memory(self.ub, value), window))
        else:
            value = self.operand(op, 0)
            window = self.window(view, op.position, [value.extents])
            flipped = window.transposed() if value.shape[1] == 1 < value.shape[0] else window
            self.once(lambda: vector_transfers.store(self.ub, in_memory(self.ub, value), flipped))
        if op.resizes_scratch:
            self.views[view] = replace(self.views[view], shape=window.extents)

    def once(self, store: Callable[[], None]) -> None:
        """Outside an inner grid all of a block's vector cores have a tile, and one stores it."""
        if self.grid_depth > 1 or self.every_core_stores:
            store()
        else:
            self.core.branch(compute("eq", self.sub_block_id(), 0), store)

    def store_part(self, op: tile.StorePartOp) -> None:
        value = self.operand(op, 0)
        row, column = map(self.int_of, op.place)
        left = value.extents[0] - row, value.extents[1] - column
        window = self.window(op.view, [0, 0], [left])
        window = replace(window, atomic=op.function, is_ordered=op.ordered is not None)
        if column != 0:
            window = replace(window, store_number=self.position[op])
        matrix = self.ub.convert(in_memory(self.ub, value), window.element)
        self.once(lambda: vector_pieces.store_piece(self.ub, matrix, window, row, column))

    def scatter(self, op: tile.ScatterOp) -> None:
        value = self.operand(op, 0)
        window = self.window(op.view, op.position, [value.extents])
        indices = self.window(op.indices, op.indices_position, [window.extents])
        window = replace(window, extents=(indices.extents[0], window.extents[1]))
        if op.atomic_max is not None:
            window = replace(window, atomic="max")

        def with_shift(row: Int, store: Callable[[Int], None]) -> None:
            index = self.load_scalar(indices.row(row))
            stride = self.int_of(op.stride)
            self.core.branch(
                compute("sge", index, 0),
                lambda: store(self.checked(aicore.CheckIndexOp, index, op.limit) * stride),
            )

        is_column = value.shape[1] == 1 < value.shape[0]
        if value.shape[1] > 1 and window.strides[1] != 1:
            raise error_at(op, "the rows of a tile.scatter must be contiguous")
        self.once(
            lambda: vector_transfers.scatter(
                self.ub, in_memory(self.ub, value), window, is_column, with_shift
            )
        )

    def store_local(self, op: tile.StoreOp) -> None:
        value = self.operand(op, 0)
        rows = self.local_rows(op.view, op.position[0], value.shape, value.extents)
        source = with_extents(in_memory(self.ub, value), physical(value.shape, rows.extents))
        if value.shape[1] == 1 < value.shape[0]:
            self.ub.transpose(source, rows)
        else:
            self.ub.copy_valid_part(source, rows)
