"""Lowers the tile operations of one kernel."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import cast

from xdsl.dialects import scf
from xdsl.dialects.builtin import IndexType, i1
from xdsl.ir import Block, Operation, OpResult, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from ...analysis import tile_units
from ...dialects import aicore, tile
from ...dialects.aicore import Memory, Unit
from ...dialects.aicore.builder import AICoreBuilder
from ...dialects.aicore.hardware import BLOCK_BYTES
from ...dialects.common.diagnostics import error_at
from ...dialects.common.editing import remove_dead_code
from ...dialects.common.elements import Element
from ...dialects.common.emitter import Index, Int, compute, divisor, maximum, minimum
from ...dialects.common.syntax import Item
from ...dialects.common.traversal import users, walk
from ...dialects.tile import TileType, tile_type
from ...dialects.tile.limits import KernelLimits
from ...passes.tile.expand_math import EXPANDED
from ...targets import Target
from . import aliasing, vector_bits, vector_math, vector_pieces, vector_positions, vector_transfers
from .control import yielded_by
from .cube import Accumulator, Cube, L1Tile
from .handovers import Handovers
from .overlay import Overlay, padded, padded_in_place
from .ub import Matrix, Spread, Ub, with_extents
from .vector_math import VectorTile, in_memory, physical
from .vector_reduce import reduce_tile
from .views import ViewLowering
from .window import Window, swapped


def lower_kernel(kernel: tile.KernelOp, target: Target) -> aicore.KernelOp:
    vector_values = tile_units.vector_values(kernel)
    unit = Unit.VECTOR
    if any(isinstance(op, tile.MatmulOp) for op in walk(kernel)):
        unit = Unit.MIX if vector_values else Unit.CUBE
    unit = Unit.COMBINED if target.features.combined_core else unit
    if any(isinstance(op, tile.StoreIndexOp) for op in walk(kernel)):
        unit = Unit.AICPU
        for op in (op for op in walk(kernel) if isinstance(op, tile.TileOp)):
            raise error_at(op, "a kernel with a tile.store_index has scalar code only")
    pointer = aicore.BufferType.of(Memory.GM)
    block = Block(
        arg_types=[t if t == IndexType() else pointer for t in kernel.body.block.arg_types]
    )
    lowering = _KernelLowering(AICoreBuilder(block.add_op), unit, kernel, vector_values, target)
    for old, new in zip(kernel.body.block.args, block.args, strict=True):
        new.name_hint = old.name_hint
        lowering.pointers[old] = new
        lowering.ints[old] = lowering.core.index(new)
    lowering.lower_block(kernel.body.block)
    Rewriter.insert_op(lowering.prologue, InsertPoint.at_start(block))
    _remove_unread_scratch(block)
    remove_dead_code(block)
    result = aicore.KernelOp(kernel.sym_name.data, block, unit=aicore.UnitAttr(unit))
    result.family = kernel.family
    result.location = kernel.location
    return result


def _remove_unread_scratch(block: Block) -> None:
    """Only its readers order the writes to scratch, so without any they would race."""
    for op in walk(block):
        if isinstance(op, aicore.BufferOp) and op.memory is Memory.SCRATCH:
            uses = list(op.result.uses)
            if all(isinstance(u.operation, aicore.Instruction) and u.index == 0 for u in uses):
                for use in uses:
                    Rewriter.erase_op(use.operation)


@dataclass(frozen=True)
class _Carried:
    """One of the values that a loop carries."""

    argument: SSAValue
    initial: SSAValue
    yielded: SSAValue
    result: SSAValue


class _KernelLowering(ViewLowering):
    def __init__(
        self,
        core: AICoreBuilder,
        unit: Unit,
        kernel: tile.KernelOp,
        on_vector: set[SSAValue],
        target: Target,
    ):
        vector_cores = target.chip.vector_cores_per_cube
        super().__init__(
            core,
            vector_cores_per_block=vector_cores if unit is Unit.MIX else 1,
            blocks_per_scratch=vector_cores if unit is Unit.VECTOR else 1,
        )
        self.on_vector = on_vector
        narrowest = min((tile_type(value).element.size_bytes for value in on_vector), default=4)
        matmuls = sum(isinstance(op, tile.MatmulOp) for op in walk(kernel))
        self.ub = Ub(core, min(narrowest, 2), target.features.bf16_arithmetic)
        self.cube = Cube(core, target, matmuls)
        self.handovers = Handovers(self, self.ub, self.cube, kernel, target)
        self.position = {op: index for index, op in enumerate(walk(kernel))}
        self.every_core_stores = any(isinstance(op, tile.VectorCoreOp) for op in self.position)
        self.assemblies: dict[tile.AssembleOp, Matrix] = {}
        self.destinations: dict[Operation, Matrix] = {}
        """For an operation whose result a loop carries on, the buffer that the loop holds it in."""
        self.locals: dict[SSAValue, Matrix] = {}
        self.prologue: list[Operation] = []
        at_start = AICoreBuilder(self.prologue.append, kernel.location)
        self.ramps = vector_positions.Ramps(Ub(at_start, min(narrowest, 2), False))
        self.tiles: dict[SSAValue, VectorTile] = {}
        self.computed: set[SSAValue] = set()
        """The buffers that the vector pipe wrote for one tile alone."""
        self.in_l1: dict[Operation, L1Tile] = {}
        self.sums: dict[SSAValue, Accumulator] = {}
        self.limits = KernelLimits(kernel.body.block)
        self.summed_sides: dict[Operation, set[int]] = {}
        for op in self.position:
            for index in (0, 1) if isinstance(op, tile.MatmulOp) else ():
                load, transposed = self.operand_load(op, index)
                self.summed_sides.setdefault(load, set()).add((1 - index) ^ transposed)

    def operand_load(self, op: Operation, index: int) -> tuple[tile.LoadOp | tile.StackOp, bool]:
        if (found := tile_units.match_operand(op.operands[index])) is None:
            raise error_at(op, "this operand is not loaded from memory; run tile-stage-transfers")
        return found

    def prepare_turn(self, grid: tile.GridOp) -> Callable[[Sequence[Int]], None] | None:
        return self.handovers.delivery_for(grid)

    def lower_tile_operation(self, op: Operation) -> None:
        if op in self.handovers.direct:
            self.handovers.declare(op)
        elif isinstance(op, tile.ViewOp | tile.PackedViewOp | tile.UncachedOp | tile.ScratchOp):
            if isinstance(op, tile.PackedViewOp):
                self.expect_cube_only(op)
            self.views[op.result] = self.lower_view(op)
        elif isinstance(op, tile.LocalOp):
            self.locals[op.result] = self.ub.matrix(Element.F32, op.holds.shape, op.holds.shape)
        elif isinstance(op, tile.WorkspaceOp):
            buffer, self.starts[op.result] = self.own_scratch(op.element, op.count)
            self.pointers[op.result] = buffer
        elif isinstance(op, tile.PieceOp | tile.PutOp):
            self.put(op)
        elif isinstance(op, tile.ElementOp):
            self.ints[op.result] = self.element(op)
        elif isinstance(op, tile.StorePartOp):
            self.store_part(op)
        elif isinstance(op, tile.IndexOp):
            self.ints[op.result] = self.lower_index(op)
        elif isinstance(op, tile.StoreIndexOp):
            start = self.window(op.view, op.position, [(1, 1)]).start
            self.core.issue(
                aicore.ScalarStoreOp, [Element.I32], [start], value=self.int_of(op.value)
            )
        elif isinstance(op, tile.StoreOp):
            (self.store_local if op.view in self.locals else self.store)(op)
        elif isinstance(op, tile.ScatterOp):
            self.scatter(op)
        elif isinstance(op, tile.MatmulOp):
            self.multiply(op)
        elif isinstance(op, tile.StackOp):
            self.in_l1[op] = self.load_stack(op)
        elif isinstance(op, tile.TileOp):
            if isinstance(op, tile.LoadOp) and op in self.summed_sides:
                self.in_l1[op] = self.load_operand(op)
            if op.result in self.on_vector and aliasing.chooser_of(op) is None:
                self.tiles[op.result] = self.vector_tile(op)
        elif not isinstance(op, tile.YieldOp):
            raise error_at(op, f"{op.name} cannot run in a kernel")

    def expect_cube_only(self, op: tile.PackedViewOp) -> None:
        for user in users(op.result):
            if user not in self.summed_sides or user.results[0] in self.on_vector:
                raise error_at(user, "only a matmul's operands can use a tile.packed_view")

    def load_stack(self, op: tile.StackOp) -> L1Tile:
        if op.result in self.on_vector or op not in self.summed_sides:
            raise error_at(op, "only a matmul can use the result of a tile.stack")
        view = op.piece.view
        depth = self.core.depth
        if isinstance(view.owner, tile.PackedViewOp) or tile_units.last_strides(view)[1] != 1:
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

    def load_operand(self, op: tile.LoadOp) -> L1Tile:
        window = self.loaded_window(op)
        if op.view.owner in self.handovers.direct:
            return self.handovers.operand(op, window.extents, self.summed_sides[op])
        if not isinstance(op.view.owner, tile.PackedViewOp):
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

    def within(self, op: tile.SizedOp, extents: tuple[Int, Int]) -> tuple[Int, Int]:
        """What is left of `extents` by the operation's size."""
        rows, columns = (maximum(self.int_of(limit), 0) for limit in op.size)
        return minimum(extents[0], rows), minimum(extents[1], columns)

    def multiply(self, op: tile.MatmulOp) -> None:
        loads = [self.operand_load(op, index) for index in (0, 1)]
        a, b = (self.in_l1[load].transposed() if flip else self.in_l1[load] for load, flip in loads)
        self.sums[op.result] = self.cube.multiply(a, b, self.starting_sums(op.accumulator, op))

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
        matrix = self.ub.convert(in_memory(self.ub, value), window.element)
        self.once(lambda: vector_pieces.store_piece(self.ub, matrix, window, row, column))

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

    def scatter(self, op: tile.ScatterOp) -> None:
        value = self.operand(op, 0)
        window = self.window(op.view, op.position, [value.extents])
        indices = self.window(op.indices, op.indices_position, [window.extents])
        window = replace(window, extents=(indices.extents[0], window.extents[1]))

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

    def local_rows(
        self, view: SSAValue, row: Item, shape: tuple[int, int], size: Sequence[Int]
    ) -> Matrix:
        whole = self.locals[view]
        first = self.int_of(row)
        rows = maximum(minimum(size[0], shape[0], whole.shape[0] - first), 0)
        columns = maximum(minimum(size[1], shape[1]), 0)
        # An instruction on a tile of one row runs even if that row is not valid.
        inside = minimum(first, whole.shape[0] - 1) if shape[0] == 1 else first
        return replace(whole, shape=shape, extents=(rows, columns), first_row=inside)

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

    def store_local(self, op: tile.StoreOp) -> None:
        value = self.operand(op, 0)
        rows = self.local_rows(op.view, op.position[0], value.shape, value.extents)
        source = with_extents(in_memory(self.ub, value), physical(value.shape, rows.extents))
        if value.shape[1] == 1 < value.shape[0]:
            self.ub.transpose(source, rows)
        else:
            self.ub.copy_valid_part(source, rows)

    def operand(self, op: Operation, index: int) -> VectorTile:
        return self.read_by(op, op.operands[index])

    def read_by(self, op: Operation, value: SSAValue) -> VectorTile:
        if value not in self.tiles:
            raise error_at(op, "this tile is still on the cube core; run tile-stage-transfers")
        known = self.tiles[value]
        may_overwrite = (
            known.matrix is not None
            and known.matrix.buffer in self.computed
            and aliasing.is_last_use(value, op, self.position)
        )
        return replace(known, may_overwrite=may_overwrite)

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
        values = list(op.operands[:count])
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
        matrix = vector_transfers.gather(self.ub, window, shape, shift)
        return with_extents(matrix, physical(shape, window.extents))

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

    def lower_branch(self, op: scf.IfOp) -> None:
        """Each side copies its tiles into buffers that both share, and gives their extents."""
        ints: list[OpResult] = []
        overlays: dict[OpResult, Overlay] = {}
        for result in op.results:
            if result.type == IndexType():
                ints.append(result)
            elif not isinstance(result.type, TileType):
                raise error_at(op, f"scf.if gives indices and tiles only, not {result.type}")
            elif result in self.on_vector:
                overlays[result] = Overlay.empty(self.ub, result.type.shape, result.type.element)

        def results_of(block: Block) -> list[Int]:
            numbers = [self.int_of(yielded_by(block)[result.index]) for result in ints]
            for result, overlay in overlays.items():
                value = self.operand(cast(Operation, block.last_op), result.index)
                overlay.write(value)
                numbers += value.extents
            return numbers

        numbers = iter(self.branch_ints(op, results_of))
        for result in ints:
            self.ints[result] = next(numbers)
        for result, overlay in overlays.items():
            rows = maximum(next(numbers), 0)
            columns = maximum(next(numbers), 0)
            self.tiles[result] = overlay.cut_to((rows, columns)).read()

    def lower_loop(self, op: scf.ForOp, start: Int, stop: Int, step: Int) -> None:
        """Tiles are carried in place; indices, and whether sums are fresh, as loop arguments."""
        block = op.body.block
        ints: list[_Carried] = []
        sums: list[_Carried] = []
        overlays: dict[_Carried, Overlay] = {}
        for slot in map(_Carried, block.args[1:], op.iter_args, yielded_by(block), op.results):
            type = slot.argument.type
            if type in (IndexType(), i1):
                ints.append(slot)
            elif not isinstance(type, TileType):
                raise error_at(op, f"scf.for carries indices and tiles only, not {type}")
            elif tile_units.is_sums(slot.argument):
                sums.append(slot)
                self.sums[slot.argument] = self.starting_sums(slot.initial, op)
            elif slot.argument in self.on_vector:
                initial = self.operand(op, op.operands.index(slot.initial))
                overlays[slot] = Overlay.copy_of(self.ub, initial)

        def body(counter: Int, values: Sequence[Int]) -> list[Int]:
            self.ints[block.args[0]] = counter
            for slot, value in zip(ints, values[: len(ints)], strict=True):
                self.ints[slot.argument] = value
            for slot, fresh in zip(sums, values[len(ints) :], strict=True):
                self.sums[slot.argument] = replace(self.sums[slot.argument], fresh=fresh)
            for slot, overlay in overlays.items():
                self.tiles[slot.argument] = overlay.read()
            self.lower_trip(block, overlays)
            numbers = [self.ints[slot.yielded] for slot in ints]
            return numbers + [self.sums[slot.yielded].fresh for slot in sums]

        numbers = [self.ints[slot.initial] for slot in ints]
        numbers += [self.sums[slot.argument].fresh for slot in sums]
        results = self.carry_ints((start, stop, step), numbers, body)
        for slot, value in zip(ints, results[: len(ints)], strict=True):
            self.ints[slot.result] = value
        for slot, fresh in zip(sums, results[len(ints) :], strict=True):
            final = self.sums[slot.yielded]
            is_in_place = final.buffer is self.sums[slot.argument].buffer
            if not is_in_place or self.limits.has_tail(slot.result):
                raise error_at(
                    op, "the cube cannot carry these sums in place; run tile-stage-transfers"
                )
            self.sums[slot.result] = replace(final, fresh=fresh)
        for slot, overlay in overlays.items():
            self.tiles[slot.result] = overlay.cut_to(self.fixed_extents(slot)).read()

    def lower_trip(self, block: Block, overlays: Mapping[_Carried, Overlay]) -> None:
        """A carried tile gets its new value as soon as nothing reads the old one any more."""
        early: dict[Operation, list[_Carried]] = {}
        late = dict(overlays)
        for slot, overlay in overlays.items():
            maker = slot.yielded.owner
            if not isinstance(maker, tile.ElementwiseOp) or maker.parent is not block:
                continue
            reader = aliasing.last_reader(slot.argument, block, self.position) or maker
            if reader is block.last_op:
                continue
            last = max(maker, reader, key=self.position.__getitem__)
            early.setdefault(last, []).append(slot)
            del late[slot]
            is_whole = (
                overlay.extents == overlay.shape and overlay.matrix.element is overlay.element
            )
            if last is maker and is_whole and maker not in self.destinations:
                self.destinations[maker] = overlay.matrix
        for op in block.ops:
            self.lower_operation(op)
            for slot in early.get(op, ()):
                if self.tiles[slot.yielded].matrix is not overlays[slot].matrix:
                    overlays[slot].write(self.tiles[slot.yielded])
        self.update_in_place(late)

    def fixed_extents(self, slot: _Carried) -> tuple[Int, Int]:
        """How far the limits that hold in every trip let a carried tile reach."""
        if not self.limits.has_tail(slot.result):
            return self.tiles[slot.yielded].extents
        rows = self.limits.fixed_extent(slot.result, 0, self.int_of, compute)
        columns = self.limits.fixed_extent(slot.result, 1, self.int_of, compute)
        return rows, columns

    def update_in_place(self, overlays: Mapping[_Carried, Overlay]) -> None:
        changed = [slot for slot in overlays if slot.yielded is not slot.argument]
        overwritten = {overlays[slot].matrix.buffer for slot in changed}
        values: list[VectorTile] = []
        for slot in changed:
            value = self.tiles[slot.yielded]
            if value.matrix is not None and value.matrix.buffer in overwritten:
                # A tile that moves to another slot must be saved before its own is overwritten.
                value = Overlay.copy_of(self.ub, value).read()
            values.append(value)
        for slot, value in zip(changed, values, strict=True):
            overlays[slot].write(value)
