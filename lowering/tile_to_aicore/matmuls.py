"""Lowers matmuls, and the loads of their operands."""

from typing import cast

from xdsl.ir import Operation, SSAValue

from ...analysis import tile_units
from ...dialects import tile
from ...dialects.aicore.hardware import BLOCK_BYTES
from ...dialects.common.diagnostics import error_at
from ...dialects.common.emitter import Index, Int, divisor, maximum, minimum
from ...dialects.common.traversal import users
from ...dialects.tile import tile_type
from ...dialects.tile.memory import is_packed
from .cube import Accumulator, L1Tile
from .tiles import TileLowering
from .window import Window


class MatmulLowering(TileLowering):
    def expect_cube_only(self, op: tile.PackedViewOp | tile.UncachedOp) -> None:
        for user in users(op.result):
            if isinstance(user, tile.UncachedOp):
                self.expect_cube_only(user)
            elif user not in self.summed_sides or user.results[0] in self.on_vector:
                raise error_at(user, "only a matmul's operands can use a tile.packed_view")

    def load_stack(self, op: tile.StackOp) -> L1Tile:
        if op.result in self.on_vector or op not in self.summed_sides:
            raise error_at(op, "only a matmul can use the result of a tile.stack")
        view = op.piece.view
        depth = self.core.depth
        if is_packed(view) or tile_units.last_strides(view)[1] != 1:
            raise error_at(op.piece, "the rows of a piece must be contiguous in global memory")

        def piece(row: Int) -> Window:
            self.ints[op.body.block.args[0]] = row
            self.lower_block(op.body.block)
            window = self.loaded_window(op.piece)
            if isinstance(width := window.extents[1], Index) and width.depth > depth:
                raise error_at(op.piece, "cannot show that all the pieces are equally wide")
            return window

        bound = self.int_of(op.bound)
        step = self.step_of(op, op.step)
        rows = maximum(minimum(bound, op.type.shape[0]), 0)
        return self.cube.load_pieces(op.type, rows, step, piece, self.summed_sides[op])

    def load_image(self, op: tile.PatchesOp) -> L1Tile:
        are_left_operands = (
            isinstance(use.operation, tile.MatmulOp) and use.index == 0 for use in op.result.uses
        )
        if not all(are_left_operands):
            raise error_at(op, "the result of a tile.patches can only be a matmul's left operand")
        view = self.views[op.view]
        height, width, channels = view.shape
        line_stride, pixel_stride, _ = view.strides
        fields: dict[str, Int] = {"first_row": self.int_of(op.first)}
        fields.update(
            zip(("top", "left", "bottom", "right"), map(self.int_of, op.pads), strict=True)
        )
        for name, pair in (("window", op.window), ("step", op.steps), ("dilation", op.dilations)):
            fields[f"{name}_y"], fields[f"{name}_x"] = pair
        line = Window(view.buffer, view.element, view.offset, (pixel_stride, 1), (width, channels))
        return self.cube.load_image(
            op, line, height, line_stride, self.within(op, op.type.shape), fields
        )

    def load_operand(self, op: tile.LoadOp) -> L1Tile:
        window = self.loaded_window(op)
        if op.view.owner in self.handovers.direct:
            return self.handovers.operand(op, window.extents, self.summed_sides[op])
        if not is_packed(op.view):
            return self.cube.load(window, op.type.shape, self.summed_sides[op])
        if divisor(self.int_of(op.position[1])) * window.element.size_bytes % BLOCK_BYTES:
            raise error_at(
                op, "cannot show that this load's first column starts a block of 32 bytes"
            )
        return self.cube.load_packed(window, op.type.shape)

    def starting_sums(self, value: SSAValue, user: Operation) -> Accumulator:
        if tile_units.continues_sums(value, user):
            return self.sums[value]
        if not tile_units.starts_sums(value):
            raise error_at(
                user, "the cube cannot start its sums from this tile; run tile-stage-transfers"
            )
        type = tile_type(value)
        load = tile_units.match_bias(value)
        if load is None:
            return self.cube.start(type, None, type.shape)
        window = self.loaded_window(load)
        bias = self.cube.load_bias(window, load.type.shape[1])
        extents = window.extents[0] * type.shape[0], window.extents[1]
        return self.cube.start(
            type, bias, self.within(cast(tile.BroadcastOp, value.owner), extents)
        )

    def multiply(self, op: tile.MatmulOp) -> None:
        loads = [self.operand_load(op, index) for index in (0, 1)]
        a, b = (self.in_l1[load].transposed() if flip else self.in_l1[load] for load, flip in loads)
        self.sums[op.result] = self.cube.multiply(a, b, self.starting_sums(op.accumulator, op))
