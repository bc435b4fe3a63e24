"""Bounds how far rounding may move a kernel's values from the evaluator's, element by element.

This is a running error analysis. Each operation adds its own rounding in f32 to what it makes of
its operands' errors. So the bound is tight for a plain sum, and wide where a formula cancels or a
comparison is close. An infinite or NaN bound means that rounding could give any value.

A sum of n terms counts as n / 2 roundings of their magnitudes. That is half the proven bound, which
needs every rounding to go the same way. The random tests hold it against false alarms.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from xdsl.ir import Block, SSAValue

from ...analysis.graph.cheap_operations import path_to_byte_cache
from ...dialects import graph
from ...dialects.common.elements import Array, Element
from ...dialects.common.functions import FUNCTIONS
from ...dialects.graph.evaluator import MOVES_DATA, apply_primitive, runs_in
from ...dialects.model import tensor_type

Error = Array | None
"""A bound for each element, or None if all are exact."""

ROUNDOFF = 2.0**-24
"""The largest relative error of one rounding to f32."""
_STEP = 4 * ROUNDOFF
"""A kernel may carry one operation out in a few steps, such as a division by a reciprocal."""
_APPROXIMATION = 16 * ROUNDOFF
"""The absolute error of the polynomials and quotients that stand for bounded functions."""
_DIGITS_ERROR = 1 / 64000
"""Of a row's largest, for probabilities that meet a cache of i8 as two digits."""
_LARGEST = float(np.finfo(np.float32).max)
_SMALLEST = float(np.finfo(np.float32).tiny)
_STEEPEST_SLOPE = {"erf": 1.13, "tanh": 1.0, "sigmoid": 0.25, "sin": 1.0, "cos": 1.0}
_NEVER_ROUNDS = ("max", "min", "neg", "abs", "relu", "round", "where")


@dataclass(frozen=True)
class Estimate:
    values: Array
    error: Error = None

    @property
    def margin(self) -> Any:
        return 0.0 if self.error is None else self.error

    def part(self, index: int | slice) -> "Estimate":
        return Estimate(self.values[index], None if self.error is None else self.error[index])


def storage_error(magnitudes: Array, element: Element) -> Array:
    """How far rounding to `element` moves values of these magnitudes, unless they overflow."""
    limits = element.float_limits
    return magnitudes * (limits.epsilon / 2) + limits.smallest_subnormal / 2


def error_of(
    op: graph.GraphOp, operands: Sequence[Estimate], result: Array, dimensions: Mapping[str, int]
) -> Error:
    with np.errstate(all="ignore"):
        if isinstance(op, graph.ElementwiseOp):
            error = _elementwise_error(op, operands, result)
        elif isinstance(op, graph.MatmulOp):
            error = _matmul_error(op, *operands)
        elif isinstance(op, graph.ConvolveOp):
            error = _convolution_error(op, *operands)
        elif isinstance(op, graph.StencilOp):
            error = _stencil_error(op, operands, result)
        elif isinstance(op, graph.WidenGroupsOp):
            error = _own_error(result, _STEP)
        elif isinstance(op, graph.MatmulRunsOp):
            error = _runs_error(op, operands, result)
        elif isinstance(op, graph.ReduceOp):
            error = _reduction_error(op, operands[0], result)
        elif isinstance(op, graph.CastOp):
            error = _cast_error(op.type.element, operands[0], result)
        elif isinstance(op, MOVES_DATA):
            error = _moved_error(op, operands, result, dimensions)
        else:
            error = None
    return None if error is None else np.broadcast_to(error, result.shape)


def _own_error(result: Array, relative: float) -> Array:
    """The rounding of one result. Infinities are exact, but a value beyond f32 is unknown."""
    error = np.asarray(np.abs(result) * relative + _SMALLEST)
    if not error.max(initial=0) < _LARGEST * relative:
        error = np.where(np.abs(result) > _LARGEST, np.inf, error)
        error[~np.isfinite(result)] = 0
    return error


def _elementwise_error(op: graph.ElementwiseOp, x: Sequence[Estimate], result: Array) -> Error:
    function = op.FUNCTION
    are_exact = all(operand.error is None for operand in x)
    if function == "equal" and op.lhs is op.rhs:  # A test for NaN.
        return None if are_exact else np.where(np.isfinite(x[0].margin), 0.0, 1.0)
    if function in _NEVER_ROUNDS or not op.type.element.is_float:
        return None if are_exact else _spread(function, x, result)
    if are_exact and function in ("add", "sub", "mul") and _fits_f32(result):
        return None
    error = _own_error(result, _STEP)
    if function in _STEEPEST_SLOPE or function == "log":
        error += _APPROXIMATION
    return error if are_exact else error + _spread(function, x, result)


def _fits_f32(values: Array) -> bool:
    return bool(((values == values.astype(np.float32)) | np.isnan(values)).all())


def _spread(function: str, x: Sequence[Estimate], result: Array) -> Array:
    """What the function makes of its operands' errors."""
    if FUNCTIONS[function].is_comparison:
        margin = x[0].margin + x[1].margin
        gap = np.abs(np.subtract(x[0].values, x[1].values, dtype=np.float64))
        return np.where((gap > margin) | (margin == 0), 0.0, 1.0)
    if function in ("add", "sub"):
        return x[0].margin + x[1].margin
    if function in ("neg", "abs"):
        return x[0].margin
    if function in _STEEPEST_SLOPE:
        return x[0].margin * _STEEPEST_SLOPE[function]
    if function == "mul":
        return _product_spread(*x)
    if function == "div":
        return _quotient_spread(x[0], x[1], result)
    if function == "where":
        return _selection_spread(*x)
    return _monotonic_spread(FUNCTIONS[function].reference, x, result)


def _product_spread(a: Estimate, b: Estimate) -> Array:
    if b.error is None:
        return a.margin * np.abs(b.values)
    if a.error is None:
        return b.error * np.abs(a.values)
    return a.error * (np.abs(b.values) + b.error) + b.error * np.abs(a.values)


def _quotient_spread(a: Estimate, b: Estimate, result: Array) -> Array:
    if b.error is None:
        return a.margin / np.abs(b.values)
    smallest_divisor: Array = np.maximum(np.abs(b.values) - b.error, 0)
    spread: Array = (a.margin + np.abs(result) * b.error) / smallest_divisor
    # A divisor beyond f32 is infinite on the chip, so the quotient is 0 there.
    vanished: Array = (np.abs(a.values) + a.margin) / _LARGEST
    return np.where(np.abs(b.values) > _LARGEST, vanished, spread)


def _selection_spread(condition: Estimate, a: Estimate, b: Estimate) -> Array:
    error: Array = np.choose(condition.values, (b.margin, a.margin))
    if condition.error is None:
        return error
    either = np.abs(np.subtract(a.values, b.values, dtype=np.float64)) + a.margin + b.margin
    return np.where(condition.error == 0, error, either)


def _monotonic_spread(function: Callable[..., Any], x: Sequence[Estimate], result: Array) -> Array:
    """For a function that never falls as an operand rises, the extremes lie at the ends."""
    highest = function(*(operand.values + operand.margin for operand in x))
    lowest = function(*(operand.values - operand.margin for operand in x))
    return np.where(highest == lowest, 0.0, np.maximum(highest - result, result - lowest))


def _cast_error(element: Element, source: Estimate, result: Array) -> Error:
    if source.error is None:
        return None
    if element is Element.BOOL:
        return np.where((np.abs(source.values) > source.error) | (source.error == 0), 0.0, 1.0)

    def convert(values: Array) -> Array:
        return (
            values.astype(element.dtype).astype(np.float64)
            if element.is_float
            else np.trunc(values)
        )

    return _monotonic_spread(convert, [source], result)


def _reduction_error(op: graph.ReduceOp, source: Estimate, result: Array) -> Error:
    if source.values.size == 0:
        return None
    if op.kind.data != "sum":
        if source.error is None:
            return None
        extreme = np.max if op.kind.data == "max" else np.min
        return _monotonic_spread(partial(extreme, axis=op.along, keepdims=True), [source], result)
    spread = None if source.error is None else source.error.sum(op.along, keepdims=True)
    if not op.type.element.is_float:
        return spread
    # Along the last axis, 64 lanes each sum a share. Along another, one row follows another.
    is_last_axis = op.along == source.values.ndim - 1
    chain = source.values.shape[op.along] / (64 if is_last_axis else 2)
    magnitudes = np.abs(source.values).sum(op.along, keepdims=True)
    error = _own_error(magnitudes, (8 + chain) * ROUNDOFF)
    return error if spread is None else error + spread


def _runs_error(op: graph.MatmulRunsOp, x: Sequence[Estimate], result: Array) -> Error:
    rows, stack, table, *scales = x
    if table.error is not None:
        return np.full(result.shape, np.inf)
    error = np.zeros(result.shape)
    for group, run in runs_in(op, table.values, len(stack.values), len(rows.values)):
        of_sums = _matmul_error(op, rows.part(run), stack.part(group))
        error[run] = 0 if of_sums is None else of_sums
        for scale in scales:
            error[run] *= np.abs(scale.values[group])
    return error + _own_error(result, _STEP) if scales else error


def _convolution_error(op: graph.ConvolveOp, image: Estimate, filters: Estimate) -> Error:
    margin = None if image.error is None else op.patches(image.error)
    error = _matmul_error(op, Estimate(op.patches(image.values), margin), filters)
    return None if error is None else op.as_image(error)


def _stencil_error(op: graph.StencilOp, x: Sequence[Estimate], result: Array) -> Error:
    if op.kind.data == "max":
        return None if x[0].error is None else _monotonic_spread(op.evaluate, x, result)
    magnitudes = op.evaluate(*(np.abs(operand.values) for operand in x))
    largest = op.evaluate(*(np.abs(operand.values) + operand.margin for operand in x))
    return largest - magnitudes + _own_error(magnitudes, (4 + op.positions) * ROUNDOFF)


def _matmul_error(op: graph.ProductOp, a: Estimate, b: Estimate) -> Error:
    a = _as_the_cube_gets(op.lhs, a)
    b = _as_the_cube_gets(op.rhs, b)
    if op.type.element.is_float and path_to_byte_cache(op.rhs):
        largest = np.abs(a.values).max(axis=-1, keepdims=True, initial=0)
        a = Estimate(a.values, a.margin + largest * _DIGITS_ERROR + np.zeros(a.values.shape))
    if not op.type.element.is_float and a.error is None and b.error is None:
        return None
    left = np.abs(a.values, dtype=np.float64)
    right = np.abs(b.values, dtype=np.float64)
    depth = left.shape[-1]
    # The cube adds one product after another, and each sum so far is rounded.
    relative = (4 + depth / 2) * ROUNDOFF if op.type.element.is_float else 0.0
    error = (left * relative + a.margin) @ right + _SMALLEST
    if b.error is not None:
        error += (left + a.margin) @ b.error
    if not left.max(initial=0) * right.max(initial=0) * depth < _LARGEST:
        error = np.where(left @ right > _LARGEST, np.inf, error)
    return error


def _as_the_cube_gets(value: SSAValue, operand: Estimate) -> Estimate:
    """An operand that the kernel computes itself is rounded to its type on the way to the cube."""
    element = tensor_type(value).element
    while isinstance(value.owner, MOVES_DATA):
        value = value.owner.source
    is_rounded = (
        isinstance(value.owner, Block | graph.CastOp) and tensor_type(value).element is element
    )
    if is_rounded or not element.is_float or element is Element.F32:
        return operand
    magnitudes = np.abs(operand.values)
    # Attention rounds its probabilities before it normalises them, and may round their sum too.
    error = operand.margin + 2 * storage_error(magnitudes, element)
    overflows = magnitudes > element.float_limits.largest
    return Estimate(operand.values, np.where(overflows, np.inf, error))


def _moved_error(
    op: graph.GraphOp, x: Sequence[Estimate], result: Array, dimensions: Mapping[str, int]
) -> Error:
    if all(operand.error is None for operand in x):
        return None
    if isinstance(op, graph.ConcatOp):
        data = range(len(x))
    else:
        data = (0, len(x) - 1) if isinstance(op, graph.OverwritingOp) else (0,)
    moved: list[Array] = []
    for position, operand in enumerate(x):
        if position in data:
            moved.append(np.broadcast_to(operand.margin, operand.values.shape))
        elif operand.error is None or isinstance(op, graph.SkipMaskedOp):
            moved.append(operand.values)
        else:
            return np.full(result.shape, np.inf)  # The indices are in doubt.
    return apply_primitive(op, moved, dimensions)
