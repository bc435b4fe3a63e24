"""Lowers the operations that give a tile on a vector core."""

from collections.abc import Sequence
from dataclasses import replace

from ...dialects import aicore, tile
from ...dialects.aicore.hardware import BLOCK_BYTES
from ...dialects.common.diagnostics import error_at
from ...dialects.common.elements import Element
from ...dialects.common.emitter import Int, bounds, maximum, minimum
from ...passes.tile.expand_math import EXPANDED
from . import aliasing, vector_bits, vector_math, vector_pieces, vector_positions, vector_transfers
from .overlay import padded, padded_in_place
from .tiles import TileLowering
from .ub import Matrix, Spread, with_extents
from .vector_lookups import look_up
from .vector_math import VectorTile, in_memory, physical
from .vector_reduce import reduce_tile
from .window import swapped


class VectorTileLowering(TileLowering):
    def vector_tile(self, op: tile.TileOp) -> VectorTile:
        shape = op.type.shape
        element = op.type.element
        if isinstance(op, tile.SplatOp):
            return VectorTile(shape, element, number=op.number)
        if isinstance(op, tile.LoadOp | tile.GatherOp):
            # An i64 may arrive narrowed; each reader converts from what the matrix really holds.
            matrix = self.load(op)
            has_own_buffer = (
                op.view not in self.locals and op.view.owner not in self.handovers.direct
            )
            if isinstance(op, tile.LoadOp) and op.padding is not None:
                pad = padded_in_place if has_own_buffer else padded
                matrix = in_memory(
                    self.ub, pad(self.ub, VectorTile(shape, element, matrix), op.padding)
                )
            if has_own_buffer and aliasing.may_work_in_place(op):
                self.computed.add(matrix.buffer)
            return VectorTile(shape, element, matrix)
        if isinstance(op, tile.AssembleOp):
            return self.assemble(op)
        if isinstance(op, tile.PaddedLoadOp):
            window = self.window(op.view, [0, 0], [shape])
            matrix = self.ub.matrix(element, shape, self.within(op, shape))
            vector_transfers.load_between(self.ub, matrix, window, self.int_of(op.row), op.padding)
            return VectorTile(shape, element, matrix)
        if isinstance(op, tile.RowsOp):
            return self.some_rows(op)
        if isinstance(op, tile.IotaOp):
            return VectorTile(
                shape, element, self.ramps.of(element, physical(shape, shape), (0, 1))
            )
        if isinstance(op, tile.FromIndexOp):
            matrix = self.ub.matrix(element, shape, shape)
            self.core.issue(
                aicore.VdupOp, [element], [matrix.at()], count=1, value=self.int_of(op.index)
            )
            return VectorTile(shape, element, matrix)
        count = len(op.operands) if isinstance(op, tile.ElementwiseOp | tile.BitwiseOp) else 1
        values = list(op.operands[: 2 if isinstance(op, tile.LookupOp) else count])
        comparison = op.prev_op
        if isinstance(comparison, tile.ElementwiseOp) and aliasing.chooser_of(comparison) is op:
            values[:1] = comparison.operands
            operands = [self.read_by(op, value) for value in values]
            matrix = vector_math.apply(self.ub, comparison.FUNCTION, operands, shape)
        else:
            operands = [self.read_by(op, value) for value in values]
            matrix = self.compute(op, operands)
        if op in self.destinations and matrix is self.destinations[op]:
            return VectorTile(shape, element, matrix)
        aliases = any(
            t.matrix and t.matrix.buffer is matrix.buffer and not t.may_overwrite for t in operands
        )
        (self.computed.discard if aliases else self.computed.add)(matrix.buffer)
        return VectorTile(shape, element, matrix)

    def some_rows(self, op: tile.RowsOp) -> VectorTile:
        whole = in_memory(self.ub, self.operand(op, 0))
        # Other rows of it may still be needed, so nothing may work in this buffer.
        self.computed.discard(whole.buffer)
        rows = minimum(maximum(whole.extents[0] - op.first, 0), op.type.shape[0])
        part = replace(whole.part(op.first, 0, (rows, whole.extents[1])), shape=op.type.shape)
        return VectorTile(op.type.shape, op.type.element, part)

    def load(self, op: tile.LoadOp | tile.GatherOp) -> Matrix:
        if isinstance(op, tile.LoadOp) and op.view in self.locals:
            return self.load_local(op)
        window = self.loaded_window(op)
        shape = op.type.shape
        if isinstance(op, tile.LoadOp) and op.view.owner in self.handovers.direct:
            return self.handovers.result(op, window.extents)
        if isinstance(op, tile.LoadOp):
            window = window.transposed() if shape[1] == 1 < shape[0] else window
            return vector_transfers.load(self.ub, window, physical(shape, shape))
        indices = self.window(op.indices, op.indices_position, [window.extents])

        def shift(row: Int) -> Int:
            index = self.load_scalar(indices.row(row))
            return self.checked(aicore.WrapIndexOp, index, op.limit) * self.int_of(op.stride)

        window = replace(window, extents=(indices.extents[0], window.extents[1]))
        if indices.strides[0] == 0 and min(shape) > 1 and bounds(indices.extents[0])[0] > 0:
            # All the rows have one index, so one transfer moves them.
            return vector_transfers.load(
                self.ub, replace(window, offset=window.offset + shift(0)), shape
            )
        matrix = vector_transfers.gather(self.ub, window, shape, shift)
        return with_extents(matrix, physical(shape, window.extents))

    def load_local(self, op: tile.LoadOp) -> Matrix:
        """The rows where they are, unless a store could change them while they are still needed."""
        rows = self.local_rows(
            op.view, op.position[0], op.type.shape, list(map(self.int_of, op.size))
        )
        if op.type.shape[1] == 1 < op.type.shape[0]:
            return self.ub.transposed(rows)
        if aliasing.stays_unchanged(op, self.position):
            return rows
        return self.ub.sweep(aicore.ARITHMETIC["vcopy"], self.ub.like(rows), [(rows, Spread.FULL)])

    def assemble(self, op: tile.AssembleOp) -> VectorTile:
        shape = op.type.shape
        element = op.type.element
        if op.padding is None:
            matrix = self.ub.matrix(element, shape, shape)
        else:
            matrix = in_memory(self.ub, VectorTile(shape, element, number=op.padding))
        matrix = self.assemblies[op] = with_extents(matrix, self.within(op, shape))
        with self.core.disjoint():
            self.lower_block(op.body.block)
        assembled = VectorTile(shape, element, matrix)
        if op.padding is None:
            return assembled
        if shape[1] * element.size_bytes % BLOCK_BYTES == 0 and matrix.extents[1] == shape[1]:
            return replace(assembled, matrix=with_extents(matrix, shape))
        # The last piece of each row has filled its last block with rubbish.
        return padded_in_place(self.ub, assembled, op.padding)

    def put(self, op: tile.PieceOp | tile.PutOp) -> None:
        matrix = self.assemblies[op.assembly]
        row, column = map(self.int_of, op.place)
        if isinstance(op, tile.PutOp):
            vector_pieces.scalar_store(self.ub, matrix, row, column, self.int_of(op.value))
        else:
            window = self.window(op.view, [0, 0], [matrix.shape])
            vector_pieces.load_piece(self.ub, matrix, window, row, column)

    def element(self, op: tile.ElementOp) -> Int:
        source = self.operand(op, 0)
        row, column = map(self.int_of, op.place)
        address = in_memory(self.ub, source).at(*physical(source.shape, (row, column)))
        return vector_pieces.scalar_load(self.ub, Element.I32, address)

    def compute(self, op: tile.TileOp, operands: Sequence[VectorTile]) -> Matrix:
        ub = self.ub
        shape = op.type.shape
        source = operands[0]
        if isinstance(op, tile.ElementwiseOp):
            if op.FUNCTION in EXPANDED:
                raise error_at(
                    op, f"the chip has no {op.FUNCTION} instruction; run tile-expand-math"
                )
            return vector_math.apply(ub, op.FUNCTION, operands, shape, self.destinations.get(op))
        if isinstance(op, tile.BroadcastOp):
            extents = self.within(op, vector_math.common_extents(operands, shape))
            return vector_math.broadcast(ub, source, shape, extents)
        if isinstance(op, tile.LookupOp):
            table, indices = operands
            return look_up(ub, table, indices, shape, *map(self.int_of, (op.first, op.entries)))
        if isinstance(op, tile.BitwiseOp):
            name = "vand" if isinstance(op, tile.AndOp) else "vor"
            return vector_bits.join_bits(ub, name, operands, shape)
        matrix = in_memory(ub, source)
        if isinstance(op, tile.ShiftOp):
            return vector_bits.shift(ub, matrix, op.count)
        if isinstance(op, tile.BitcastOp):
            return replace(matrix, element=op.type.element)
        if isinstance(op, tile.MaskOp):
            if source.matrix is not None and not source.may_overwrite:
                matrix = vector_math.broadcast(ub, source, shape, source.extents)
            bound = self.int_of(op.bound)
            fill = op.fill.value.data
            return vector_positions.mask(
                ub, self.ramps, matrix, (op.steps[0], op.steps[1]), bound, fill
            )
        if isinstance(op, tile.CastOp):
            return ub.convert(matrix, op.type.element)
        if isinstance(op, tile.TransposeOp):
            if 1 in shape:
                return with_extents(matrix, physical(shape, swapped(source.extents)))
            return ub.transposed(matrix)
        assert isinstance(op, tile.ReduceOp)
        return reduce_tile(ub, op.kind.data, replace(source, matrix=matrix), shape)
