"""For each ONNX operation, the range of its result when it is computed in f32."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from sfumato.tests.fuzz.ranges import Range, require

F32_ROUNDING = 2.0**-24
_FUNCTION_ERROR = 64 * F32_ROUNDING
"""What two libraries' approximations of one function may differ by."""
_LARGEST_TERM = 1e30
"""With larger terms, the order of a sum decides whether it overflows."""


@dataclass(frozen=True)
class Call:
    """One node on one set of operands."""

    compute: Callable[..., np.ndarray]
    operands: Sequence[Range]
    attributes: dict
    result: Range
    """What onnxruntime gives, with no range around it yet."""
    rounding: float
    """The relative error of storing a float. An operation of several steps may store between."""
    summed_terms: Sequence[int]
    """For each operand, how many products it is the sum of, or 0."""

    def on_floats(self, choose):
        """The node's result when each float operand is replaced by `choose(operand)`."""
        return self.compute(*(choose(x) if x.is_float else x.value for x in self.operands))


def monotone(call):
    """The result never falls when an operand grows. Operations that only move elements are so."""
    return call.result.including(call.on_floats(lambda x: x.low), call.on_floats(lambda x: x.high))


def corners(call):
    """The extremes lie at the ends of the operands' ranges. IEEE rounding keeps that true."""
    ends = [(x.value,) if x.exact.all() else (x.low, x.high) for x in call.operands]
    return call.result.including(*(call.compute(*corner) for corner in itertools.product(*ends)))


def exact_operands(call):
    for operand in call.operands:
        require(operand.exact)
    return call.result


def extreme(call):
    """ONNX leaves open what the largest of a NaN and a number is."""
    require(~np.isnan(call.operands[0].value))
    return monotone(call)


def max_pool(call):
    """onnxruntime starts from the lowest finite float."""
    require(np.isfinite(call.operands[0].value))
    return monotone(call)


def absolute(call):
    nearest_to_zero = call.on_floats(lambda x: np.clip(np.float32(0), x.low, x.high))
    return corners(call).including(nearest_to_zero)


def quotient(call):
    require(call.operands[-1].has_certain_sign)
    return corners(call)


def function(call, floor=1.0, stores=0):
    """A monotone function. Its approximations are good relative to `floor` or to the result."""
    relative = _FUNCTION_ERROR + stores * call.rounding
    return corners(call).widened(relative * (call.result.magnitude + floor))


def exponential(call):
    return function(call, floor=1e-30)


def power(call):
    require(call.operands[0].has_certain_sign)
    require(call.operands[1].exact)
    return function(call, floor=1e-30, stores=1)


def wave(call, slope=1.0):
    """A function that is nowhere steeper than `slope`."""
    (x,) = call.operands
    require(np.isfinite(x.value))
    return call.result.widened(slope * x.radius + _FUNCTION_ERROR * (1 + call.result.magnitude))


def comparison(call):
    a, b = call.operands
    is_apart = (a.high < b.low) | (b.high < a.low) | np.isnan(a.value) | np.isnan(b.value)
    require((a.exact & b.exact) | is_apart)
    return call.result


def cast(call):
    (x,) = call.operands
    if call.result.value.dtype == bool:
        require(x.has_certain_sign)
    elif not call.result.is_float:
        require(np.abs(x.value) < 2**31)
    return corners(call)


def position_of_extreme(call, is_maximum):
    """The winner must also win at its worst, against all the others at their best."""
    (x,) = call.operands
    require(~np.isnan(x.value))
    axis = call.attributes["axis"]
    worst, best = (x.low, x.high) if is_maximum else (x.high, x.low)
    rivals = best.copy()
    winner = call.result.value
    np.put_along_axis(rivals, winner, np.take_along_axis(worst, winner, axis), axis)
    return call.result.including(call.compute(rivals))


def _error_of_sum(terms):
    """Relative to the sum of the terms' magnitudes, in any order."""
    return (terms + 32) * F32_ROUNDING


def addition(call):
    """The cube starts its sum from a bias, so it rounds at the bias's size for each product."""
    result = corners(call)
    for terms, bias in zip(call.summed_terms, reversed(call.operands), strict=True):
        if terms:
            result = result.widened(terms * F32_ROUNDING * bias.magnitude)
    return result


def total(call, stores=1):
    """A sum or a mean."""
    x = call.operands[0]
    require(x.magnitude < _LARGEST_TERM)
    ones = call.on_floats(lambda x: np.ones_like(x.value))
    terms = max(ones.max(initial=0), x.value.size // max(ones.size, 1))
    relative = _error_of_sum(terms) + stores * call.rounding
    largest = call.on_floats(lambda x: x.magnitude + x.radius)
    return call.result.widened(call.on_floats(lambda x: x.radius) + relative * largest)


def product(call):
    """A sum of products."""
    a, b = call.operands
    for x, other in ((a, b), (b, a)):
        if np.isinf(x.value).any():
            require(other.has_certain_sign)
    largest = call.on_floats(lambda x: x.magnitude + x.radius)
    require(largest < _LARGEST_TERM)
    terms = call.on_floats(lambda x: np.ones_like(x.value)).max(initial=0)
    from_a = call.compute(a.radius, b.magnitude + b.radius)
    from_b = call.compute(a.magnitude, b.radius)
    return call.result.widened(from_a + from_b + _error_of_sum(terms) * largest)


def _log_softmax_ends(call):
    (x,) = call.operands
    axis = call.attributes["axis"]
    require(x.value.size > 0)
    peak = x.high.max(axis, keepdims=True).astype(np.float64)
    require(np.isfinite(peak))
    low = x.low - peak
    high = x.high - peak
    lowest = low - np.log(np.exp(high).sum(axis, keepdims=True))
    highest = high - np.log(np.exp(low).sum(axis, keepdims=True))
    error = 2 * _FUNCTION_ERROR + _error_of_sum(x.value.shape[axis])
    return lowest - error, np.minimum(highest, 0) + error


def softmax(call):
    """Attention stores the powers before it divides them by their sum."""
    ends = (np.exp(end).astype(np.float32) for end in _log_softmax_ends(call))
    spread = call.result.including(*ends)
    return spread.widened(2 * call.rounding * spread.high + 1e-30)


def log_softmax(call):
    ends = (end.astype(np.float32) for end in _log_softmax_ends(call))
    relative = _FUNCTION_ERROR + call.rounding
    return call.result.including(*ends).widened(relative * call.result.magnitude)


def layer_norm(call):
    x, scale = call.operands
    require(x.value.size > 0)
    require(np.abs(x.value) < 1e15)
    require(np.isfinite(scale.value))

    def mean(array):
        return array.mean(-1, keepdims=True, dtype=np.float64)

    relative = _error_of_sum(x.value.shape[-1])
    centred = np.abs(x.value - mean(x.value))
    centred_radius = x.radius + mean(x.radius) + relative * mean(x.magnitude)
    deviation = np.sqrt(mean(centred**2) + call.attributes["epsilon"])
    deviation_radius = np.sqrt(mean(centred_radius**2)) + relative * deviation
    require(deviation_radius < deviation / 2)
    largest = (centred + centred_radius) / (deviation - deviation_radius)
    largest = largest * (scale.magnitude + scale.radius)
    return call.result.widened(largest - centred / deviation * scale.magnitude)


MOVES = (
    *("Concat", "Expand", "Flatten", "Gather", "GatherElements", "GatherND", "Identity", "Pad"),
    *("Reshape", "Slice", "Squeeze", "Tile", "Transpose", "Trilu", "Unsqueeze"),
)
KEEPS_SIGN_OF_ZERO = (*MOVES, "Abs", "Add", "Cast", "Div", "Mul", "Neg", "Reciprocal", "Sub")
"""For the others, ONNX does not say whether a zero is 0 or -0."""

RULES = {
    **dict.fromkeys((*MOVES, "Clip", "Max", "Min", "Relu", "Where"), monotone),
    **dict.fromkeys(("Ceil", "Floor", "Round", "Sqrt"), monotone),
    **dict.fromkeys(("IsInf", "IsNaN", "Mul", "Neg", "Shape", "Sub"), corners),
    **dict.fromkeys(("Erf", "Log", "Sigmoid", "Tanh"), function),
    **dict.fromkeys(("Elu", "LeakyRelu", "Softplus"), partial(function, stores=2)),
    **dict.fromkeys(("Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"), comparison),
    **dict.fromkeys(("AveragePool", "ReduceL1", "ReduceMean", "ReduceSum"), total),
    "Abs": absolute,
    "Add": addition,
    "ArgMax": partial(position_of_extreme, is_maximum=True),
    "ArgMin": partial(position_of_extreme, is_maximum=False),
    "Cast": cast,
    "Conv": product,
    "Cos": wave,
    "CumSum": partial(total, stores=10),
    "Div": quotient,
    "Exp": exponential,
    "Gelu": partial(wave, slope=1.13),
    "LayerNormalization": layer_norm,
    "LogSoftmax": log_softmax,
    "MatMul": product,
    "MaxPool": max_pool,
    "Mod": exact_operands,
    "Pow": power,
    "Reciprocal": quotient,
    "ReduceMax": extreme,
    "ReduceMin": extreme,
    "Sin": wave,
    "Softmax": softmax,
}
