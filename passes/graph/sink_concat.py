from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from ...analysis.planning.matmul_chains import softmax_links
from ...dialects import graph
from ...dialects.common.editing import inserter_before, replace_by
from ...dialects.common.sizes import Size
from ...dialects.graph.builder import GraphBuilder, shape_of
from ...dialects.graph.primitives import with_size
from ...dialects.model import TensorType, interface

_MAX_PARTS = 4


@dataclass(frozen=True)
class SinkConcatPass(ModulePass):
    """Move a concat behind the elementwise work on it, since a concat can only end a kernel.

        %c = graph.concat %a, %b axis 1          %ya = graph.mul %a, (first part of %s)
        %y = graph.mul %c, %s               ->   %yb = graph.mul %b, (second part of %s)
                                                 %y = graph.concat %ya, %yb axis 1

    That makes one kernel of a rotary embedding as exporters spell it. A concat of more than four
    parts, or one that is broadcast, has other users or masks an attention, stays.
    """

    name = "graph-sink-concat"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in interface.functions(op):
            in_attention = {op for _, between, _ in softmax_links(function) for op in between}
            for user in list(function.body.ops):
                if (
                    isinstance(user, graph.ElementwiseOp | graph.CastOp)
                    and user not in in_attention
                ):
                    concats = (x.owner for x in user.operands if _can_sink(x, user))
                    if isinstance(concat := next(concats, None), graph.ConcatOp):
                        _sink(concat, user)


def _can_sink(value: SSAValue, user: graph.GraphOp) -> bool:
    return (
        isinstance(value.owner, graph.ConcatOp)
        and len(value.owner.operands) <= _MAX_PARTS
        and value.has_one_use()
        and shape_of(value) == user.type.shape
    )


def _sink(concat: graph.ConcatOp, user: graph.GraphOp) -> None:
    build = GraphBuilder(inserter_before(user), user.location)
    axis = concat.along

    def share(x: SSAValue, start: Size, count: Size) -> SSAValue:
        own = axis + len(shape_of(x)) - len(user.type.shape)
        return x if own < 0 or shape_of(x)[own] == 1 else build.slice(x, own, start, count)

    results: list[SSAValue] = []
    start: Size = 0
    for part in concat.operands:
        count = shape_of(part)[axis]
        operands = [part if x is concat.result else share(x, start, count) for x in user.operands]
        type = TensorType.of(user.type.element, with_size(user.type.shape, axis, count))
        if count != 0:
            results.append(build.add(user.__class__(operands, type)))
        start = start + count
    replace_by(user, build.add(graph.ConcatOp(results, user.type, axis=axis)))
    Rewriter.erase_op(concat)
