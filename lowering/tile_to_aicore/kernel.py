"""Lowers the tile operations of one kernel."""

from collections.abc import Callable, Sequence

from xdsl.dialects.builtin import IndexType, UnitAttr
from xdsl.ir import Block, Operation
from xdsl.rewriter import InsertPoint, Rewriter

from ...analysis import tile_units
from ...dialects import aicore, tile
from ...dialects.aicore import Memory, Unit
from ...dialects.aicore.builder import AICoreBuilder
from ...dialects.common.diagnostics import error_at
from ...dialects.common.editing import remove_dead_code
from ...dialects.common.elements import Element
from ...dialects.common.emitter import Int, item
from ...dialects.common.traversal import walk
from ...dialects.tile.structure import WRAPPING_INTEGERS
from ...targets import Target
from . import aliasing
from .carried import CarriedLowering
from .stores import StoreLowering
from .vector_tiles import VectorTileLowering


def lower_kernel(kernel: tile.KernelOp, target: Target) -> aicore.KernelOp:
    vector_values = tile_units.vector_values(kernel)
    unit = Unit.VECTOR
    if any(isinstance(op, tile.MatmulOp) for op in walk(kernel)):
        unit = Unit.MIX if vector_values else Unit.CUBE
        for op in (op for op in walk(kernel) if isinstance(op, tile.MeetOp)):
            raise error_at(op, "a kernel with a matmul cannot have a tile.meet")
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
    if WRAPPING_INTEGERS in kernel.attributes:
        result.wrapping_integers = UnitAttr()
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


class _KernelLowering(CarriedLowering, VectorTileLowering, StoreLowering):
    def prepare_turn(self, grid: tile.GridOp) -> Callable[[Sequence[Int]], None] | None:
        return self.handovers.delivery_for(grid)

    def meet(self, op: tile.MeetOp) -> None:
        """Each chip starts with its next neighbour, so that all raises do not go to one at once."""
        window = self.pointers[op.window]
        rank, first, among = map(self.int_of, (op.rank, op.first_chip, op.among))
        with self.core.loop(1, among) as distance:
            self.core.emit(aicore.RaisePeerOp(window, item(first + (rank + distance) % among)))
        with self.core.loop(1, among) as distance:
            peer = first + (rank + among - distance) % among
            self.core.emit(aicore.WaitPeerOp(window, item(peer)))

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
        elif isinstance(op, tile.MeetOp):
            self.meet(op)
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
        elif isinstance(op, tile.PatchesOp):
            self.in_l1[op] = self.load_image(op)
        elif isinstance(op, tile.TileOp):
            if isinstance(op, tile.LoadOp) and op in self.summed_sides:
                self.in_l1[op] = self.load_operand(op)
            if op.result in self.on_vector and aliasing.chooser_of(op) is None:
                self.tiles[op.result] = self.vector_tile(op)
        elif not isinstance(op, tile.YieldOp):
            raise error_at(op, f"{op.name} cannot run in a kernel")
