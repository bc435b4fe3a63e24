from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from ...dialects import graph
from ...dialects.common.traversal import walk


@dataclass(frozen=True)
class DecomposePass(ModulePass):
    """Replace each composite by its primitives, which are typed f32 up to the last one.

        %y = graph.softmax %x axis 1   ->   reduce max, sub, exp, reduce sum, div

    The primitives keep the composite's location, so they stay one kernel even without fusion.
    """

    name = "graph-decompose"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        pending = [inner for inner in walk(op) if isinstance(inner, graph.CompositeOp)]
        # Users go first, so that each still sees which composites its operands come from.
        pending.reverse()
        for composite in pending:
            # A composite may be defined by others, which join the list as it is worked through.
            pending += [x for x in _decompose(composite) if isinstance(x, graph.CompositeOp)]


def _decompose(op: graph.CompositeOp) -> list[Operation]:
    parts: list[Operation] = []
    build = graph.GraphBuilder(parts.append, op.location, widen=True)
    result = op.decompose(build)
    if result.type != op.type:
        if parts and result.owner is parts[-1]:
            result = Rewriter.replace_value_with_new_type(result, op.type)
        else:
            result = build.add(graph.ReshapeOp([result], op.type))
    Rewriter.replace_op(op, parts, [result])
    return parts
