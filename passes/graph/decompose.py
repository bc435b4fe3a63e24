from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import (
    PatternRewriter,
    PatternRewriteWalker,
    RewritePattern,
    op_type_rewrite_pattern,
)

from ...dialects import graph


class DecomposeComposite(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: graph.CompositeOp, rewriter: PatternRewriter, /) -> None:
        parts: list[Operation] = []
        build = graph.GraphBuilder(parts.append, op.location, widen=True)
        result = op.decompose(build)
        if result.type != op.type:
            if parts and result.owner is parts[-1]:
                result = rewriter.replace_value_with_new_type(result, op.type)
            else:
                result = build.add(graph.ReshapeOp([result], op.type))
        rewriter.replace(op, parts, [result])


@dataclass(frozen=True)
class DecomposePass(ModulePass):
    """Replace each composite by its primitives, which are typed f32 up to the last one.

        %y = graph.softmax %x axis 1   ->   reduce max, sub, exp, reduce sum, div

    The primitives keep the composite's location, so they stay one kernel even without fusion.
    """

    name = "graph-decompose"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        PatternRewriteWalker(DecomposeComposite()).rewrite_module(op)
