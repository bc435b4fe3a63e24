import math
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from ...dialects import graph, interface, sizes
from ...dialects.elements import Element
from ...dialects.graph.builder import GraphBuilder, shape_of
from ..editing import inserter_before, remove_dead_code, replace_by
from .free import free_operations, number_of
from .links import softmax_links
from .masks import VANISHING

_GROUP_ROWS = 32
_FEW_KEYS = 512
_FEW_SCORES = 2**22
"""Up to these, finding what a mask hides would take longer than it can save."""
_F = graph.ELEMENTWISE


@dataclass(frozen=True)
class PlanAttentionPass(ModulePass):
    """Prepare a softmax between two matmuls for its one kernel.

        %s = graph.matmul (%q * 0.3), (%k * 0.3)        %s = graph.matmul %q, %k
        %t = graph.add %s, %mask                   ->   %t = graph.add (%s * 0.09), %mask
                                                        %u = graph.skip_masked %t, %ends

    Factors move from the queries and keys to their product, where the fixpipe applies them. A
    `tanh` that caps the scores takes a short form, as an exponent needs only absolute accuracy.

    For a
    mask that is data, small kernels count the keys that it hides at each end of each 32 rows, once
    for all the heads and layers. That is left out for up to 512 keys or 4 million scores, and for a
    mask that is not shared by several heads.
    """

    name = "graph-plan-attention"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in interface.functions(op):
            hints = _Hints(function)
            for first, between, _ in softmax_links(function):
                hints.add(first, between)
                _move_factors(first)
                for cap in [inner for inner in between if isinstance(inner, _F["tanh"])]:
                    _shorten_tanh(cap)
            remove_dead_code(function.body.block)


def _unscaled(value: SSAValue, build: GraphBuilder) -> tuple[SSAValue, float]:
    op = value.owner
    if isinstance(op, graph.ViewOp):
        inner, factor = _unscaled(op.operands[0], build)
        return (build.add(op.clone({op.operands[0]: inner})), factor) if factor != 1 else (value, 1)
    if isinstance(op, _F["mul"] | _F["div"]):
        is_product = op.FUNCTION == "mul"
        for x, other in (op.operands, op.operands[::-1])[: 1 + is_product]:
            if (number := number_of(other)) and math.isfinite(number) and x.type == op.type:
                return x, number if is_product else 1 / number
    return value, 1


def _move_factors(op: graph.MatmulOp) -> None:
    build = GraphBuilder(inserter_before(op), op.location, widen=True)
    (query, a), (key, b) = (_unscaled(operand, build) for operand in op.operands)
    if (query, key) != tuple(op.operands):
        scaled = _F["mul"]([build.matmul(query, key), build.splat(a * b, Element.F32)], op.type)
        replace_by(op, build.add(scaled))


def _shorten_tanh(op: graph.GraphOp) -> None:
    build = GraphBuilder(inserter_before(op), op.location, widen=True)
    f = build.apply
    quotient = f("div", -2.0, f("add", f("exp", f("mul", op.operands[0], 2.0)), 1.0))
    replace_by(op, build.add(_F["add"]([quotient, build.splat(1, Element.F32)], op.type)))


class _Hints:
    def __init__(self, function: func.FuncOp):
        self.free, self.bounds = (
            free_operations(function.body.ops),
            interface.upper_bounds(function),
        )
        self.known: dict[object, SSAValue] = {}

    def add(self, first: graph.MatmulOp, between: list[graph.GraphOp]) -> None:
        inside = {first, *between}
        peaks = [op for op in between if isinstance(op, graph.ReduceOp) and op.kind.data == "max"]
        if len(peaks) != 1 or any(isinstance(op, graph.SkipMaskedOp) for op in between):
            return
        scores = peaks[0].operands[0]
        shape, step = shape_of(scores), scores.owner
        if peaks[0].along != len(shape) - 1 or len(shape) < 2 or not self._is_large(shape):
            return
        is_alone = True
        while isinstance(step, _F["add"] | _F["where"]):
            rest = next(x for x in reversed(step.operands) if x.owner in inside)
            others = [x for x in step.operands if x.owner not in inside]
            if others and self._is_view_of_data(others[0]):
                is_alone = is_alone and _has_no_other_mask(rest, inside)
                if (ends := self._ends(step, others[0], rest, shape, is_alone)) is not None:
                    self._wrap(scores, ends, peaks[0])
                return
            step, is_alone = rest.owner, False

    def _is_view_of_data(self, value: SSAValue) -> bool:
        while isinstance(value.owner, graph.ViewOp):
            value = value.owner.operands[0]
        return value.owner not in self.free

    def _is_large(self, shape: sizes.Shape) -> bool:
        keys, count = self.bounds.get(shape[-1], shape[-1]), sizes.product(shape)
        few_keys = isinstance(keys, int) and keys <= _FEW_KEYS
        return not few_keys and not (isinstance(count, int) and count <= _FEW_SCORES)

    def _ends(
        self,
        step: graph.ElementwiseOp,
        mask: SSAValue,
        rest: SSAValue,
        shape: sizes.Shape,
        is_alone: bool,
    ) -> SSAValue | None:
        """`is_alone`: nothing else masks, so a huge number hides a key unless it covers its row."""
        fills = None
        if step.FUNCTION == "where":
            fills = tuple(0.0 if x is rest else number_of(x) for x in step.operands[1:])
            if (
                mask is not step.operands[0]
                or None in fills
                or min(f or 0 for f in fills) > -VANISHING
            ):
                return None
        key = mask, fills, is_alone, shape[-2:]
        if key not in self.known:
            build = GraphBuilder(inserter_before(step), step.location, widen=True)
            mask = _unrepeated(mask)
            own = (*(1,) * (len(shape) - len(shape_of(mask))), *shape_of(mask))
            if own[-1] != shape[-1] or own == shape:
                return None
            mask = build.reshape(mask, own)
            bias = mask if fills is None else build.apply("where", mask, *(f or 0.0 for f in fills))
            self.known[key] = _count_hidden(build, bias, is_alone)
        return self.known[key]

    @staticmethod
    def _wrap(scores: SSAValue, ends: SSAValue, like: Operation) -> None:
        assert isinstance(scores.owner, graph.GraphOp)
        assert scores.owner.next_op is not None
        hint = graph.SkipMaskedOp([scores, ends], scores.owner.type, rows=_GROUP_ROWS)
        GraphBuilder(inserter_before(scores.owner.next_op), like.location).add(hint)
        scores.replace_uses_with_if(hint.result, lambda use: use.operation is not hint)


def _unrepeated(mask: SSAValue) -> SSAValue:
    while isinstance(mask.owner, graph.BroadcastOp):
        mask = mask.owner.operands[0]
    return mask


def _has_no_other_mask(scores: SSAValue, inside: set[graph.GraphOp]) -> bool:
    op = scores.owner
    if isinstance(op, graph.MatmulOp) or not isinstance(op, graph.GraphOp):
        return op in inside
    return all(number_of(x) is not None or _has_no_other_mask(x, inside) for x in op.operands)


def _count_hidden(build: GraphBuilder, bias: SSAValue, is_relative: bool) -> SSAValue:
    f, (*batch, rows, keys) = build.apply, shape_of(bias)
    last = len(batch) + 1
    if is_relative:
        counts = f("less_equal", f("sub", build.reduce("max", bias, last), VANISHING), bias)
    else:
        counts = f("less", -math.inf, bias)
    every, position = build.size(keys, Element.F32), build.cast(build.iota(keys), Element.F32)
    hidden = [
        build.reduce("min", f("where", counts, distance, every), last)
        for distance in (position, f("sub", f("sub", every, 1.0), position))
    ]
    ends = build.concat(hidden, last)
    if rows != 1:
        groups = (rows + _GROUP_ROWS - 1) // _GROUP_ROWS
        if (missing := groups * _GROUP_ROWS - rows) != 0:
            padding = build.splat(2**24, Element.F32, (*batch, missing, 2))
            ends = build.concat([ends, padding], last - 1)
        grouped = build.reshape(ends, (*batch, groups, _GROUP_ROWS, 2))
        ends = build.reshape(build.reduce("min", grouped, last), (*batch, groups, 2))
    return build.cast(ends, Element.I32)
