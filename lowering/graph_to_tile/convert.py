from collections.abc import Iterator
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ... import passes
from ...dialects import graph
from ...dialects.common.diagnostics import error_at
from ...dialects.model import interface
from .collectives import lower_collectives
from .fusions import lower_fusions
from .loops import lower_loops


@dataclass(frozen=True)
class GraphToTilePass(ModulePass):
    """Carry each fusion's schedule out, as the launch of a tile kernel.

        %y = graph.fusion (%a = %x) { ... }   ->   %y = model.alloc
                                                   tile.launch @exp(%x, %y, %step) blocks %n

    Fusions with equal work and schedules share one kernel. A field that is `auto` becomes scalar
    code before the launch. A schedule with splits leads to a further launch, which joins the parts.
    A collective becomes a vector kernel that reads its peers' parts of a `model.window`.
    A `graph.loop` becomes an `scf.for` on the host, with its body's launches inside.

    The lowering chooses nothing. It first runs `graph-scatter-in-place`, `graph-copy-loop-tensors`,
    and `graph-choose-schedules` for any fusion without a schedule. Its options stand for further
    passes before that: `spare-cores` for `graph-choose-cores`, `pack-weights=false` for
    `graph-pack-weights{enabled=false}`, `align-partitions` for `graph-align-partitions`, and the
    tiles and cores for `graph-set-schedules`. Run `graph-fuse` first.
    """

    name = "convert-graph-to-tile"

    vector_tile: tuple[int, ...] = ()
    matmul_tile: tuple[int, ...] = ()
    pack_weights: bool = True
    attention_tile: tuple[int, ...] = ()
    align_partitions: bool = False
    tiles: tuple[str, ...] = ()
    cores: tuple[str, ...] = ()
    spare_cores: bool = False

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in interface.functions(op):
            for inner in function.body.ops:
                if isinstance(inner, graph.GraphOp):
                    message = f"{inner.name} is in no graph.fusion; run graph-fuse first"
                    raise error_at(inner, message)
        self.choose(ctx, op)
        lower_collectives(op)
        lower_fusions(op)
        lower_loops(op)

    def choose(self, ctx: Context, op: ModuleOp) -> None:
        """Only leave each fusion with the schedule that would be carried out."""
        for step in self._choosing_passes():
            step.apply(ctx, op)

    def _choosing_passes(self) -> Iterator[ModulePass]:
        if self.spare_cores:
            yield passes.ChooseCoresPass()
        yield passes.ScatterInPlacePass()
        yield passes.CopyLoopTensorsPass()
        if not self.pack_weights:
            yield passes.PackWeightsPass(enabled=False)
        given = self.vector_tile, self.matmul_tile, self.attention_tile, self.tiles, self.cores
        if any(given):
            yield passes.SetSchedulesPass(*given)
        if self.align_partitions:
            yield passes.AlignPartitionsPass()
        yield passes.ChooseSchedulesPass()
