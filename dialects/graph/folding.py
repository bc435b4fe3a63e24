"""The exact simplifications of graph operations, for `graph-fold` and xDSL's `canonicalize`."""

import math

import numpy as np
from xdsl.ir import SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from ..common import sizes
from ..common.elements import Element
from ..common.functions import FUNCTIONS, reduction_identity
from ..model import ShapeAttr
from . import primitives as graph
from .broadcasts import behind_the_work
from .builder import GraphBuilder, element_of, number_of, shape_of

_NEUTRAL = {"add": -0.0, "sub": 0.0, "mul": 1.0, "div": 1.0}
"""The right operand with which each function gives its left one, even if that is -0."""


def fold(op: graph.GraphOp, build: GraphBuilder) -> SSAValue | None:
    """A simpler value that equals the operation's result, if there is one."""
    if (number := _uniform_value(op)) is not None:
        return build.splat(number, op.type.element, op.type.shape)
    if (same := _same_as_operand(op)) is not None and same.type == op.type:
        return same
    inner = op.source.owner if op.operands else None
    if isinstance(op, graph.ReshapeOp) and isinstance(inner, graph.ReshapeOp):
        merged = graph.ReshapeOp(inner.operands, op.type)
    elif isinstance(op, graph.TransposeOp) and isinstance(inner, graph.TransposeOp):
        order = [inner.order.get_values()[axis] for axis in op.order.get_values()]
        merged = graph.TransposeOp(inner.operands, op.type, order=order)
    elif isinstance(op, graph.SliceOp) and isinstance(inner, graph.ConcatOp):
        merged = _slice_of_one_part(op, inner)
    else:
        return behind_the_work(op, build)
    if merged is None:
        return None
    value = build.add(merged)
    return fold(merged, build) or value


def _slice_of_one_part(op: graph.SliceOp, concat: graph.ConcatOp) -> graph.SliceOp | None:
    """None unless the slice surely lies within one part, and that part needs no rounding."""
    axis = concat.along
    steps = op.steps.get_values()
    start = op.starts.data[axis]
    length = (op.type.shape[axis] - 1) * steps[axis] + 1
    for part in concat.operands:
        count = shape_of(part)[axis]
        is_inside = sizes.surely_at_most(0, start) and sizes.surely_at_most(start + length, count)
        if is_inside and element_of(part) == concat.type.element:
            starts = ShapeAttr(graph.with_size(op.starts.data, axis, start))
            return graph.SliceOp([part], op.type, starts=starts, steps=steps)
        start = start - count
    return None


def _uniform_value(op: graph.GraphOp) -> float | None:
    """The number that every element of the result has, if that is known."""
    if isinstance(op, graph.SplatOp):
        return None
    if op.type.count == 0 or (isinstance(op, graph.MatmulOp) and op.input_type().shape[-1] == 0):
        return 0.0
    if isinstance(op, graph.ReduceOp) and op.input_type().shape[op.along] == 0:
        return reduction_identity(op.kind.data, op.type.element)
    if isinstance(op, graph.SizeOp) and isinstance(size := op.expression.data[0], int):
        return size
    numbers = [n for operand in op.operands if (n := number_of(operand)) is not None]
    if not numbers or len(numbers) != len(op.operands):
        return None
    if isinstance(op, graph.ElementwiseOp) and op.type.element.is_float:
        operands = [np.float64(Element.F32.rounded(number)) for number in numbers]
        with np.errstate(all="ignore"):
            return Element.F32.rounded(FUNCTIONS[op.FUNCTION].reference(*operands))
    if isinstance(op, graph.CastOp):
        return _cast_number(numbers[0], op.input_type().element, op.type.element)
    return numbers[0] if isinstance(op, graph.ViewOp) else None


def _cast_number(number: float, source: Element, target: Element) -> float | None:
    """None for a number that the target's integers cannot hold, which is left to the run."""
    if source.is_float:
        number = Element.F32.rounded(number)
    if target.is_float:
        return target.rounded(number)
    if target is Element.BOOL:
        return float(number != 0)
    limits = np.iinfo(np.int32 if target is Element.I64 else target.dtype)
    return float(math.trunc(number)) if limits.min <= number <= limits.max else None


def _is_neutral(function: str, operand: SSAValue) -> bool:
    number = number_of(operand)
    neutral = _NEUTRAL[function]
    if number is None or number != neutral:
        return False
    has_same_sign = math.copysign(1, number) == math.copysign(1, neutral)
    return has_same_sign or not element_of(operand).is_float


def _same_as_operand(op: graph.GraphOp) -> SSAValue | None:
    """An operand that the result equals, provided that their types are equal too."""
    match op:
        case graph.ReshapeOp() | graph.BroadcastOp() | graph.CastOp() | graph.ReduceOp():
            return op.source
        case graph.TransposeOp():
            order = op.order.get_values()
            return op.source if list(order) == sorted(order) else None
        case graph.SliceOp():
            whole = set(op.starts.data) <= {0} and set(op.steps.get_values()) <= {1}
            return op.source if whole else None
        case graph.ConcatOp():
            parts = [part for part in op.operands if shape_of(part)[op.along] != 0]
            return parts[0] if len(parts) == 1 else None
        case graph.ElementwiseOp() if op.FUNCTION in _NEUTRAL:
            a, b = op.operands
            if _is_neutral(op.FUNCTION, b):
                return a
            commutes = op.FUNCTION in ("add", "mul") and element_of(a) is not Element.BOOL
            return b if commutes and _is_neutral(op.FUNCTION, a) else None
        case _:
            return None


class FoldPattern(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: graph.GraphOp, rewriter: PatternRewriter, /) -> None:
        value = fold(op, GraphBuilder(rewriter.insert, op.location))
        if value is not None:
            rewriter.replace(op, [], [value])
