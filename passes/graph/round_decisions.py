from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from ...analysis.graph.decisions import applies, deciding_operands, float_operands
from ...dialects import graph
from ...dialects.common.editing import inserter_before, replace_by
from ...dialects.common.elements import Element
from ...dialects.graph.builder import GraphBuilder, element_of
from ...dialects.model import TensorType, interface

_SELECTS = ("max", "min", "neg", "abs", "relu", "where")
_LAYERS = (
    graph.ProductOp,
    graph.AttentionOp,
    graph.PagedAttentionOp,
    graph.LayerNormOp,
    graph.RmsNormOp,
    graph.SoftmaxOp,
)


@dataclass(frozen=True)
class RoundDecisionsPass(ModulePass):
    """Round each 16-bit float that leads to an integer, an argmax or a comparison.

        %q = graph.div %a, %b : f16[4]        %w = graph.div %a, %b : f32[4]
        %i = graph.cast %q : i32[4]      ->   %q = graph.cast %w : f16[4]
                                              %i = graph.cast %q : i32[4]

    A kernel keeps its intermediate results in f32, so fusion would otherwise decide whether 2.9993
    becomes 3 before it is truncated. The rounding goes back as far as the nearest matmul or
    normalisation. Run this once, before `graph-fold` and `graph-decompose`.
    """

    name = "graph-round-decisions"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in interface.functions(op):
            for inner in _leading_to_decisions(function):
                if inner.type.element in (Element.F16, Element.BF16) and _may_be_inexact(inner):
                    _round_result(inner)


def _leading_to_decisions(function: func.FuncOp) -> list[graph.GraphOp]:
    deciding: set[SSAValue] = set()
    found: list[graph.GraphOp] = []
    for op in reversed(function.body.ops):
        if not isinstance(op, graph.GraphOp):
            continue
        deciding.update(deciding_operands(op))
        if op.result in deciding:
            found.append(op)
            if not isinstance(op, _LAYERS):
                deciding.update(float_operands(op))
    return found


def _may_be_inexact(op: graph.GraphOp) -> bool:
    """Whether the result may hold numbers that its own type cannot."""
    if isinstance(op, graph.CastOp):
        return False
    if isinstance(op, graph.SplatOp):
        return op.type.element.rounded(op.number) != op.number
    moves = isinstance(
        op, graph.ViewOp | graph.ConcatOp | graph.GatherOp | graph.PagesOp | graph.ScatterOp
    )
    if moves or applies(op, *_SELECTS):
        return any(element_of(operand) is not op.type.element for operand in float_operands(op))
    return True


def _round_result(op: graph.GraphOp) -> None:
    build = GraphBuilder(inserter_before(op), op.location)
    wide = type(op).create(
        operands=op.operands,
        result_types=[TensorType.of(Element.F32, op.type.shape)],
        properties=op.properties,
        attributes=op.attributes,
    )
    replace_by(op, build.cast(build.add(wide), op.type.element))
