"""The ways out of L0C and into L1 that depend on the target."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from xdsl.ir import Operation

from ...analysis.tile_units import STAGED_SUMS_BYTES
from ...dialects import aicore, tile
from ...dialects.aicore.hardware import BLOCK_BYTES
from ...dialects.common.emitter import Int, maximum, minimum
from ...dialects.common.traversal import users
from ...targets import Target
from . import vector_transfers
from .cube import Cube, Finished, L1Tile
from .direct import Handover, operands_to_l1, results_to_ub
from .ub import Matrix, Spread, Ub
from .views import View, ViewLowering
from .window import Window


class Handovers:
    def __init__(
        self, lowering: ViewLowering, ub: Ub, cube: Cube, kernel: tile.KernelOp, target: Target
    ):
        self.lowering = lowering
        self.core = lowering.core
        self.ub = ub
        self.cube = cube
        self.is_combined = target.features.combined_core
        has_paths = target.features.direct_paths
        self.results = results_to_ub(kernel) if has_paths else []
        operands = operands_to_l1(kernel) if has_paths else []
        self.direct: dict[object, Handover] = {h.scratch: h for h in (*self.results, *operands)}
        self.in_l1: dict[object, L1Tile] = {}
        self.finished: dict[object, tuple[Finished, Window]] = {}
        self.in_ub: dict[object, Matrix] = {}

    def declare(self, op: Operation) -> None:
        """The view only keeps track of sizes, so any buffer serves it."""
        handover = self.direct[op]
        element = handover.scratch.holds.element
        shape = handover.scratch.holds.shape
        buffer = handover.scratch.result
        if handover not in self.results:
            buffer, pitch = self.cube.nz_buffer(element, shape)
            self.in_l1[op] = L1Tile(buffer, element, shape, shape, pitch, False)
        self.lowering.views[op.results[0]] = View(buffer, element, 0, shape, (shape[1], 1))

    def store_rows(self, op: tile.StoreOp, matrix: Matrix, window: Window) -> None:
        scratch = op.view.owner
        int_of = self.lowering.int_of
        held = self.in_l1[scratch]
        width = int_of(self.direct[scratch].load.size[1])
        self.core.issue(
            aicore.UbToL1Op,
            [held.element],
            [(held.buffer, int_of(op.position[0]) * BLOCK_BYTES), matrix.at()],
            rows=window.extents[0],
            columns=maximum(minimum(window.extents[1], width), 0),
            stride=matrix.pitch,
            pitch=held.pitch,
        )

    def operand(
        self, op: tile.LoadOp, extents: tuple[Int, Int], summed_sides: Collection[int]
    ) -> L1Tile:
        held = replace(self.in_l1[op.view.owner], extents=extents)
        self.cube.pad(held, summed_sides)
        return held

    def store_sums(self, op: tile.StoreOp, result: Finished, window: Window) -> None:
        scratch = op.view.owner
        if scratch in self.direct:
            self.finished[scratch] = result, window
            if self.direct[scratch].grid is None:
                self._deliver(self.direct[scratch], [0] * self.lowering.vector_cores_per_block)
        elif self.is_combined:
            self._store_through_ub(result, window)
        else:
            self.cube.move_out(aicore.FixpipeOp, result, 0, window, bypass=window.bypass)

    def _store_through_ub(self, result: Finished, window: Window) -> None:
        rows, columns = result.sums.type.shape
        step = min(max(STAGED_SUMS_BYTES // (columns * window.element.size_bytes), 1), rows)
        with self.core.loop(0, window.extents[0], step) as row:
            extents = minimum(step, window.extents[0] - row), window.extents[1]
            matrix = self.ub.matrix(window.element, (step, columns), extents)
            self.cube.move_out(aicore.VmoveSumsOp, result, row, _window_on(matrix))
            vector_transfers.store(self.ub, matrix, replace(window.row(row), extents=extents))

    def delivery_for(self, grid: tile.GridOp) -> Callable[[Sequence[Int]], None] | None:
        dealt = [handover for handover in self.results if handover.grid is grid]

        def deliver(rows: Sequence[Int]) -> None:
            for handover in dealt:
                self._deliver(handover, rows)

        return deliver if dealt else None

    def _deliver(self, handover: Handover, firsts: Sequence[Int]) -> None:
        """Each vector core gets the rows from its own first one on, at the same place of its UB."""
        (result, window) = self.finished[handover.scratch]
        shape = handover.load.type.shape
        matrix = self.in_ub[handover.scratch] = self.ub.matrix(window.element, shape, shape)
        with self.core.disjoint():
            for vector, first in enumerate(firsts):
                rows = maximum(minimum(shape[0], window.extents[0] - first), 0)
                to = _window_on(replace(matrix, extents=(rows, window.extents[1])))
                row = minimum(first, result.sums.type.shape[0] - 1)
                if self.is_combined:
                    self.cube.move_out(aicore.VmoveSumsOp, result, row, to)
                else:
                    self.cube.move_out(aicore.FixpipeToUbOp, result, row, to, vector=vector)

    def result(self, op: tile.LoadOp, extents: tuple[Int, Int]) -> Matrix:
        """Only the vector pipe may read the buffer, since one flag gives it back to the cube."""
        matrix = replace(self.in_ub[op.view.owner], extents=extents)
        if all(_only_reads(user) for user in users(op.result)):
            return matrix
        return self.ub.sweep(
            aicore.ARITHMETIC["vcopy"], self.ub.like(matrix), [(matrix, Spread.FULL)]
        )


def _only_reads(op: Operation) -> bool:
    converts = isinstance(op, tile.CastOp) and op.source.type != op.type
    return converts or isinstance(op, tile.ElementwiseOp)


def _window_on(matrix: Matrix) -> Window:
    return Window(matrix.buffer, matrix.element, 0, (matrix.pitch, 1), matrix.extents)
