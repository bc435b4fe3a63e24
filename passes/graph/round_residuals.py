from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ...analysis.graph.matmul_operands import product_behind, without_reshapes
from ...dialects import graph
from ...dialects.common.editing import inserter_before
from ...dialects.common.elements import Element
from ...dialects.graph.builder import GraphBuilder
from ...dialects.model import interface

_SHORT_SUM = 1024


@dataclass(frozen=True)
class RoundResidualsPass(ModulePass):
    """Round a short matmul's sums to their 16-bit type before a residual and a ReLU follow.

        %p = graph.matmul %x, %w : f16[m, n]          %p = graph.matmul %x, %w : f16[m, n]
        %s = graph.add %p, %r : f16[m, n]        ->   %q = graph.cast %p : f16[m, n]
        %y = graph.relu %s : f16[m, n]                %s = graph.add %q, %r : f16[m, n]

    The cube then hands half as many bytes to the vector cores, which otherwise takes longer than
    the sum itself. The values are those of two kernels, with the sums stored between them. It takes
    a matmul or convolution with up to 1024 terms in a sum, and the cast goes behind its bias.
    Run it after `graph-fold`, which would drop a cast between equal types.
    """

    name = "graph-round-residuals"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in interface.functions(op):
            for relu in list(function.body.ops):
                if isinstance(relu, graph.ELEMENTWISE["relu"]):
                    add = without_reshapes(relu.source).owner
                    if isinstance(add, graph.ELEMENTWISE["add"]):
                        _round_sums(add)


def _round_sums(add: graph.ElementwiseOp) -> None:
    is_narrow = add.type.element in (Element.F16, Element.BF16)
    if not is_narrow or any(operand.type != add.type for operand in add.operands):
        return
    first, second = map(product_behind, add.operands)
    # Of two products, the later one shares a kernel with the addition.
    index = int(second is not None and (first is None or first.is_before_in_block(second)))
    product = (first, second)[index]
    if product is None:
        return
    terms = product.input_type(1).shape[-2]
    if isinstance(terms, int) and terms <= _SHORT_SUM:
        build = GraphBuilder(inserter_before(add), add.location)
        add.operands[index] = build.add(graph.CastOp([add.operands[index]], add.type))
