"""A pass that turns a division by a constant into a multiplication. See docs/tutorial-pass.md."""

import math
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from sfumato.dialects import graph
from sfumato.passes import FusePass


@dataclass(frozen=True)
class MultiplyByReciprocal(ModulePass):
    name = "multiply-by-reciprocal"

    exact: bool = True

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for division in [x for x in op.walk() if isinstance(x, graph.ELEMENTWISE["div"])]:
            x, divisor = division.operands
            constant = divisor.owner
            if not isinstance(constant, graph.SplatOp) or not self.accepts(constant.number):
                continue
            reciprocal = graph.SplatOp([], constant.type, value=1 / constant.number)
            product = graph.ELEMENTWISE["mul"]([x, reciprocal.result], division.type)
            reciprocal.location = product.location = division.location
            Rewriter.replace_op(division, [reciprocal, product])

    def accepts(self, number: float) -> bool:
        is_power_of_two = abs(math.frexp(number)[0]) == 0.5
        return 1e-30 < abs(number) < 1e30 and (is_power_of_two or not self.exact)


def pipeline(passes: list[ModulePass]) -> list[ModulePass]:
    at = next(n for n, step in enumerate(passes) if isinstance(step, FusePass))
    return [*passes[:at], MultiplyByReciprocal(exact=False), *passes[at:]]
