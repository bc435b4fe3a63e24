"""Where each tile of a kernel lies, which all parts of the lowering need to know."""

from collections.abc import Sequence
from dataclasses import replace

from xdsl.dialects import scf
from xdsl.ir import Block, Operation, SSAValue

from ...analysis import tile_units
from ...dialects import tile
from ...dialects.aicore import Unit
from ...dialects.aicore.builder import AICoreBuilder
from ...dialects.common.diagnostics import error_at
from ...dialects.common.emitter import Int, maximum, minimum
from ...dialects.common.syntax import Item
from ...dialects.common.traversal import child_blocks, walk
from ...dialects.tile import tile_type
from ...dialects.tile.limits import KernelLimits
from ...targets import Target
from . import aliasing, vector_positions
from .cube import Accumulator, Cube, L1Tile
from .handovers import Handovers
from .ub import Matrix, Ub
from .vector_math import VectorTile
from .views import ViewLowering


class TileLowering(ViewLowering):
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
        self.ub = Ub(core, min(narrowest, 2), target.features.bf16_arithmetic)
        self.cube = Cube(core, target, _matmuls_in_a_launch(kernel.body.block))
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

    def operand_load(self, op: Operation, index: int) -> tuple[tile_units.OperandLoad, bool]:
        if (found := tile_units.match_operand(op.operands[index])) is None:
            raise error_at(op, "this operand is not loaded from memory; run tile-stage-transfers")
        return found

    def within(self, op: tile.SizedOp, extents: tuple[Int, Int]) -> tuple[Int, Int]:
        """What is left of `extents` by the operation's size."""
        rows, columns = (maximum(self.int_of(limit), 0) for limit in op.size)
        return minimum(extents[0], rows), minimum(extents[1], columns)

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


def _matmuls_in_a_launch(block: Block) -> int:
    """The two sides of a branch outside every loop never both run, so they can share L0."""
    count = 0
    for op in block.ops:
        if isinstance(op, scf.IfOp):
            count += max(map(_matmuls_in_a_launch, child_blocks(op)))
        else:
            count += sum(isinstance(inner, tile.MatmulOp) for inner in walk(op))
    return count
