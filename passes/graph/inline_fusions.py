from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from ...dialects import graph
from ...dialects.common.traversal import walk
from ...dialects.graph.fusion import forget_schedules


@dataclass(frozen=True)
class InlineFusionsPass(ModulePass):
    """Undo `graph-fuse`, so that a fused graph can get another storage type or another grouping.

    %y = graph.fusion (%a = %x) { %e = graph.exp %a ... }   ->   %y = graph.exp %x
    """

    name = "graph-inline-fusions"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        forget_schedules(op)
        for fusion in [inner for inner in walk(op) if isinstance(inner, graph.FusionOp)]:
            inline(fusion)


def inline(fusion: graph.FusionOp) -> None:
    """Put the fusion's operations in its place."""
    values: dict[SSAValue, SSAValue] = dict(
        zip(fusion.body.block.args, fusion.operands, strict=True)
    )
    body = [inner.clone(values) for inner in fusion.body.ops if isinstance(inner, graph.GraphOp)]
    Rewriter.replace_op(fusion, body, [values[value] for value in fusion.yielded])
