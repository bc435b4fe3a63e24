from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from ...analysis.module_target import cube_cores_of, target_of
from ...dialects import aicore, graph, tile
from ...dialects.aicore.streams import ON_HOST
from ...dialects.common.diagnostics import error_at
from ...dialects.common.editing import inserter_before
from ...dialects.common.emitter import Emitter, Int, item, minimum
from .kernel import lower_kernel


@dataclass(frozen=True)
class TileToAICorePass(ModulePass):
    """Give each tile a buffer in an on-chip memory, and each operation its instructions.

        %t = tile.load %v[%i, 0]        %ub = aicore.buffer ub 8192
        %e = tile.exp %t           ->   aicore.copy %ub, %x[%offset] bytes=8192
                                        aicore.vexp f32 %ub_1, %ub count=2048

    A grid becomes a loop from the block's id in steps of the block count, and a launch gets no
    more blocks than the chip has. A tiling becomes a task on the host. Buffers have no addresses
    yet, and there is no synchronisation. Run `tile-expand-math` and `tile-stage-transfers` first.
    """

    name = "convert-tile-to-aicore"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        target = target_of(op)
        share = cube_cores_of(op, target), target.chip.cube_cores
        most_blocks: dict[str, int] = {}
        for kernel in list(op.ops):
            if isinstance(kernel, tile.KernelOp):
                lowered = lower_kernel(kernel, target)
                most_blocks[lowered.sym_name.data] = (
                    target.max_blocks(lowered.unit.data) * share[0] // share[1]
                )
                Rewriter.replace_op(kernel, lowered)
        for inner in list(op.walk()):
            if isinstance(inner, graph.GraphOp | graph.FusionOp):
                raise error_at(inner, f"{inner.name} is left over; run convert-graph-to-tile first")
            if isinstance(inner, tile.TilingOp):
                name = inner.callee.root_reference.data
                task = aicore.TaskOp(name, inner.arguments, inner.blocks, inner.node_names, ON_HOST)
                task.location = inner.location
                Rewriter.replace_op(inner, task)
            if isinstance(inner, tile.LaunchOp):
                name, host = inner.callee.root_reference.data, Emitter(inserter_before(inner))
                host.location = inner.location
                wanted: Int = (
                    inner.blocks if isinstance(inner.blocks, int) else host.index(inner.blocks)
                )
                blocks = item(minimum(wanted, most_blocks[name]))
                launch = aicore.LaunchOp(name, inner.arguments, blocks, inner.node_names)
                launch.location = inner.location
                Rewriter.replace_op(inner, launch)
