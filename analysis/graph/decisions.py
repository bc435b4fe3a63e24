"""Finds the floats that decide a discrete result, where a last bit can change the whole answer."""

from collections.abc import Sequence

from xdsl.ir import Operation, SSAValue

from ...dialects import graph
from ...dialects.common.functions import FUNCTIONS
from ...dialects.graph.builder import element_of, number_of


def applies(op: object, *functions: str) -> bool:
    """Whether `op` is an elementwise operation with one of these functions."""
    return isinstance(op, graph.ElementwiseOp) and op.FUNCTION in functions


def float_operands(op: Operation) -> list[SSAValue]:
    return [operand for operand in op.operands if element_of(operand).is_float]


def makes_whole_numbers(op: Operation) -> bool:
    """Whether `op` rounds its operand to whole numbers, or casts it to integers or bool."""
    is_integer_cast = isinstance(op, graph.CastOp) and not op.type.element.is_float
    return is_integer_cast or applies(op, "round")


def deciding_operands(op: Operation) -> list[SSAValue]:
    """The floats that `op` turns into whole numbers, a position or the result of a comparison."""
    if makes_whole_numbers(op) or isinstance(op, graph.ArgmaxOp | graph.TopKOp):
        return float_operands(op)
    is_comparison = isinstance(op, graph.ElementwiseOp) and FUNCTIONS[op.FUNCTION].is_comparison
    if is_comparison and not _tests_sign_or_nan(op.operands):
        return float_operands(op)
    return []


def _tests_sign_or_nan(operands: Sequence[SSAValue]) -> bool:
    """Rounding keeps both, so activations such as PRelu decide nothing that it could change."""
    left, right = operands
    return left is right or number_of(left) == 0 or number_of(right) == 0
