from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from ...analysis.module_target import cube_cores_of, target_of
from ...dialects import aicore, graph, tile
from ...dialects.aicore.streams import ON_HOST
from ...dialects.common.diagnostics import error_at
from ...dialects.common.editing import inserter_before
from ...dialects.common.emitter import Emitter, Int, item, minimum
from ...dialects.common.kernels import KernelBase
from ...dialects.common.syntax import Item
from ...dialects.common.traversal import walk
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
        cubes = cube_cores_of(op, target)
        host = [inner for top in op.ops if not isinstance(top, KernelBase) for inner in walk(top)]
        for inner in host:
            if isinstance(inner, graph.GraphOp | graph.FusionOp | graph.CollectiveOp):
                raise error_at(inner, f"{inner.name} is left over; run convert-graph-to-tile first")

        max_blocks: dict[str, int] = {}
        for kernel in list(op.ops):
            if isinstance(kernel, tile.KernelOp):
                lowered = lower_kernel(kernel, target)
                on_all_cores = target.max_blocks(lowered.unit.data)
                max_blocks[lowered.sym_name.data] = on_all_cores * cubes // target.chip.cube_cores
                Rewriter.replace_op(kernel, lowered)

        limited: dict[tuple[Block | None, Item, int], Item] = {}
        for inner in host:
            if not isinstance(inner, tile.TilingOp | tile.LaunchOp):
                continue
            name = inner.callee.root_reference.data
            if isinstance(inner, tile.TilingOp):
                new = aicore.TaskOp(name, inner.arguments, inner.blocks, inner.node_names, ON_HOST)
            else:
                key = inner.parent, inner.blocks, max_blocks[name]
                if key not in limited:
                    limited[key] = _at_most(inner, max_blocks[name])
                new = aicore.LaunchOp(name, inner.arguments, limited[key], inner.node_names)
            new.location = inner.location
            Rewriter.replace_op(inner, new)


def _at_most(launch: tile.LaunchOp, max_blocks: int) -> Item:
    host = Emitter(inserter_before(launch), launch.location)
    wanted: Int = launch.blocks if isinstance(launch.blocks, int) else host.index(launch.blocks)
    return item(minimum(wanted, max_blocks))
