from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.transforms.common_subexpression_elimination import cse

from ...dialects import graph
from ...dialects.common.editing import inserter_before, remove_dead_code, replace_by
from ...dialects.graph.builder import GraphBuilder
from ...dialects.graph.folding import fold
from ...dialects.model import interface


@dataclass(frozen=True)
class FoldPass(ModulePass):
    """Remove work that needs no data: functions of splats, neutral operands, views of views, sums
    over nothing, repeated and unused operations. A slice of a concat reads the part that it lies
    in, and elementwise work or a gather goes ahead of a broadcast.

        %1 = graph.transpose %0 order [1, 0]
        %2 = graph.transpose %1 order [1, 0]   ->   %3 = graph.exp %0
        %3 = graph.exp %2

    It never reorders arithmetic, and it computes in f32, as a kernel would. It leaves `x * 0`
    and `x + 0` of floats alone, since x may be NaN or -0. xDSL's `canonicalize` and `cse` do the
    same together, but take longer.
    """

    name = "graph-fold"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in interface.functions(op):
            block = function.body.block
            for inner in list(block.ops):
                if isinstance(inner, graph.GraphOp):
                    build = GraphBuilder(inserter_before(inner), inner.location)
                    if (value := fold(inner, build)) is not None:
                        replace_by(inner, value)
            cse(block)
            remove_dead_code(block)
