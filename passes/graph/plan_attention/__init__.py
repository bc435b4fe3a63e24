from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from ....analysis.graph.decisions import applies
from ....analysis.planning.matmul_chains import softmax_links
from ....dialects import graph
from ....dialects.common.editing import inserter_before, remove_dead_code, replace_by
from ....dialects.common.elements import Element
from ....dialects.common.traversal import users
from ....dialects.graph.builder import GraphBuilder, number_of
from ....dialects.model import interface
from .skip_hints import SkipHints

_LARGEST_FACTOR = 2.0**10
"""Moving a factor beyond this, or below its reciprocal, could take a product out of range."""
_LARGEST_CAP = 128
"""The short tanh is off by 1e-7, which a larger cap would make visible in the probabilities."""


@dataclass(frozen=True)
class PlanAttentionPass(ModulePass):
    """Prepare a softmax between two matmuls for its one kernel.

        %s = graph.matmul (%q * 0.3), (%k * 0.3)        %s = graph.matmul %q, %k
        %t = graph.add %s, %mask                   ->   %t = graph.add (%s * 0.09), %mask
                                                        %u = graph.skip_masked %t, %ends
                                                        %v = graph.skip_masked %u, %guard

    Factors move from the queries and keys to their product, where the fixpipe applies them. A
    `tanh` that caps the scores takes a short form, as an exponent needs only absolute accuracy.

    For a mask that is data, small kernels count the keys that it hides at each end of each 32 rows,
    once for all the heads and layers. That is left out for up to 512 keys or 4 million scores, and
    for a mask that is not shared by several heads.

    A mask that is added, or finite, does not hide a score that is huge or NaN. So other kernels
    bound the scores by the largest query and key, and if that guard fails no key is skipped.
    """

    name = "graph-plan-attention"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in interface.functions(op):
            for first in dict.fromkeys(first for first, _, _ in softmax_links(function)):
                _move_factors(first)
            hints = SkipHints(function)
            caps: dict[graph.GraphOp, None] = {}
            for first, between, second in softmax_links(function):
                hints.add(first, between, second)
                caps.update(dict.fromkeys(inner for inner in between if _is_cap(inner)))
            for cap in caps:
                _shorten_tanh(cap)
            remove_dead_code(function.body.block)


def _unscaled(value: SSAValue, build: GraphBuilder) -> tuple[SSAValue, float]:
    """A value and a factor whose product is `value`."""
    op = value.owner
    if isinstance(op, graph.ViewOp):
        inner, factor = _unscaled(op.source, build)
        if factor == 1:
            return value, 1
        return build.add(op.clone({op.source: inner}, clone_name_hints=False)), factor
    if isinstance(op, graph.ElementwiseOp) and applies(op, "mul", "div"):
        orders = [op.operands, op.operands[::-1]] if op.FUNCTION == "mul" else [op.operands]
        for x, other in orders:
            number = number_of(other)
            if number is None or x.type != op.type:
                continue
            if 1 / _LARGEST_FACTOR <= abs(number) <= _LARGEST_FACTOR:
                return x, number if op.FUNCTION == "mul" else 1 / number
    return value, 1


def _move_factors(op: graph.MatmulOp) -> None:
    if not op.type.element.is_float:
        return
    build = GraphBuilder(inserter_before(op), op.location, widen=True)
    query, query_factor = _unscaled(op.lhs, build)
    key, key_factor = _unscaled(op.rhs, build)
    if (query, key) != tuple(op.operands):
        product = build.matmul(query, key)
        factor = build.splat(query_factor * key_factor, Element.F32)
        replace_by(op, build.add(graph.ELEMENTWISE["mul"]([product, factor], op.type)))


def _is_cap(op: graph.GraphOp) -> bool:
    return applies(op, "tanh") and _is_only_an_exponent(op.result, _LARGEST_CAP)


def _is_only_an_exponent(value: SSAValue, gain: float) -> bool:
    """Whether all its uses lead to a softmax's exponent, and multiply it by at most `gain`."""
    for user in users(value):
        if applies(user, "exp") or (isinstance(user, graph.ReduceOp) and user.kind.data == "max"):
            continue
        factor = None
        if applies(user, "mul"):
            numbers = [number_of(operand) for operand in user.operands]
            factor = numbers[0] or numbers[1]
        elif applies(user, "add", "sub", "where") or isinstance(
            user, graph.ViewOp | graph.CastOp | graph.SkipMaskedOp
        ):
            factor = 1.0
        if not factor or abs(factor) > gain:
            return False
        if not _is_only_an_exponent(user.results[0], gain / abs(factor)):
            return False
    return True


def _shorten_tanh(op: graph.GraphOp) -> None:
    build = GraphBuilder(inserter_before(op), op.location, widen=True)
    f = build.apply
    quotient = f("div", -2.0, f("add", f("exp", f("mul", op.source, 2.0)), 1.0))
    one = build.splat(1, Element.F32)
    replace_by(op, build.add(graph.ELEMENTWISE["add"]([quotient, one], op.type)))
