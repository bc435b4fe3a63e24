from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ....analysis.graph.fusions import fusions_of
from ....analysis.module_target import cube_cores_of, target_of
from ....analysis.planning.matmul_chains import attention_links, feed_forward_links
from ....dialects.model import interface
from ..inline_fusions import inline
from .groups import Fuser
from .planner import GroupPlanner


@dataclass(frozen=True)
class FusePass(ModulePass):
    """Group primitives into `graph.fusion` operations, each of which becomes one kernel.

        %1 = graph.add %0, %bias        %2 = graph.fusion (...) {
        %2 = graph.exp %1          ->     add, exp
                                        }

    A group grows from its last operation towards its producers for as long as it stays one
    expression over one iteration space: elementwise work, gathers and views; reductions along one
    axis; a matmul, or two with one left operand, and their epilogue; or attention's two matmuls
    with all that lies between them, unless `chains=false`. A producer that others need too becomes
    a second result. An elementwise group then joins the matmul that it feeds, if little of it is
    computed twice or if it dequantises a weight. A group stops growing before its smallest tile
    would overflow the target's UB. A fusion that is there already stays, unless it cannot be one
    kernel, as when it was made for other sizes or for another chip. Then it is grouped anew.

    An operation also stays out if the cost model says that two kernels are faster than one. That
    happens if it would cut the group into many small tiles, make its transfers strided, or be
    computed many times over. A transpose that does not fuse into its consumer may fuse into its
    producer's store. A bias, a cast or a gated pair's work is left to the matmul that produces its
    operand, if that runs in another kernel and does it for less. `cost-model=false` turns off the
    rules of this paragraph.

    The two matmuls of a feed-forward block fuse like attention's, if it has few rows and weights
    that one core loads sooner than two kernels could hand over. `feed-forward=false` stops that.

    With `across-operations=false` only the primitives of one source operation fuse, and reshapes.
    Run `graph-decompose` first.
    """

    name = "graph-fuse"

    across_operations: bool = True
    chains: bool = True
    feed_forward: bool = True
    cost_model: bool = True

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        target = target_of(op)
        cubes = cube_cores_of(op, target)
        for function in interface.functions(op):
            if fusions := fusions_of(function):
                planner = GroupPlanner(target, cubes, function)
                for fusion in [fusion for fusion in fusions if not planner.is_one_kernel(fusion)]:
                    inline(fusion)
            links = attention_links(function) if self.chains else []
            if self.chains and self.feed_forward and self.across_operations:
                links += feed_forward_links(function, target)
            planner = GroupPlanner(target, cubes, function, self.cost_model)
            Fuser(function, planner, self.across_operations, links).run()
