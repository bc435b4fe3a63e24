"""Interval arithmetic on the graph level: bounds on the elements of a tensor, given the inputs'."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from xdsl.ir import BlockArgument, Operation, OpResult, SSAValue

from ..dialects import graph
from ..dialects.common import sizes
from ..dialects.common.elements import Array, Element
from ..dialects.common.functions import FUNCTIONS
from ..dialects.model import ConstantOp, WeightOp, tensor_type


class Interval(NamedTuple):
    """Both ends belong to it."""

    low: float
    high: float

    def contains(self, other: "Interval") -> bool:
        return self.low <= other.low and other.high <= self.high

    def joined(self, other: "Interval") -> "Interval":
        return Interval(min(self.low, other.low), max(self.high, other.high))


UNKNOWN = Interval(-math.inf, math.inf)
_EXTREME_AT_THE_ENDS = {
    *("add", "sub", "mul", "div", "max", "min", "neg", "relu", "round", "less", "less_equal"),
    *("exp", "log", "sqrt", "erf", "tanh", "sigmoid"),
}
"""Functions that are monotonic in each operand while the others stay fixed."""


def spanning(values: Iterable[float]) -> Interval:
    numbers = [float(value) for value in values]
    if any(map(math.isnan, numbers)):
        return UNKNOWN
    return Interval(min(numbers), max(numbers))


def sources_of(value: SSAValue) -> Sequence[SSAValue]:
    """The values whose intervals decide that of `value`."""
    if isinstance(value, BlockArgument):
        fusion = value.block.parent_op()
        return [fusion.operands[value.index]] if isinstance(fusion, graph.FusionOp) else []
    assert isinstance(value, OpResult)
    op = value.op
    if isinstance(op, graph.FusionOp):
        return [op.yielded[value.index]]
    if isinstance(op, graph.GatherOp | graph.LookupOp | graph.SkipMaskedOp | graph.MeanOp):
        return op.operands[:1]
    if isinstance(op, graph.OverwritingOp):
        return [op.target, op.updates]
    if isinstance(op, graph.CompositeOp) or not isinstance(op, graph.GraphOp):
        return []
    return op.operands


def constant_interval(value: SSAValue, weights: Mapping[str, Array]) -> Interval | None:
    """None unless `value` is a constant. Weights of floats are not read."""
    op = value.owner
    if isinstance(op, graph.SplatOp):
        return spanning([op.number])
    if isinstance(op, ConstantOp):
        values = op.values
    elif isinstance(op, WeightOp) and not op.result.type.element.is_float:
        values = np.concatenate([weights.get(key, np.zeros(0)).ravel() for key in op.keys])
    else:
        return None
    return spanning([values.min(), values.max()]) if values.size else UNKNOWN


def interval_of(
    value: SSAValue, sources: Sequence[Interval], dimensions: Mapping[str, int]
) -> Interval:
    """`sources` are the intervals of `sources_of(value)`."""
    op = value.owner
    if not isinstance(op, Operation) or isinstance(op, graph.FusionOp):
        return sources[0] if sources else UNKNOWN
    with np.errstate(all="ignore"):
        return _stored(_computed(op, sources, dimensions), tensor_type(value).element)


def _computed(op: Operation, x: Sequence[Interval], dimensions: Mapping[str, int]) -> Interval:
    def extent(value: SSAValue, axis: int) -> int:
        return sizes.evaluate(tensor_type(value).shape[axis], dimensions)

    match op:
        case graph.ElementwiseOp():
            return _elementwise(op.FUNCTION, x)
        case graph.SizeOp():
            return spanning([sizes.evaluate(op.expression.data[0], dimensions)])
        case graph.IotaOp():
            return Interval(0, extent(op.result, 0) - 1)
        case graph.ArgmaxOp():
            return Interval(0, extent(op.source, op.along) - 1)
        case graph.SoftmaxOp():
            return Interval(0, 1)
        case graph.ReduceOp() if op.kind.data == "sum":
            return spanning(end * extent(op.source, op.along) for end in x[0])
        case graph.MatmulOp():
            return spanning(end * extent(op.source, -1) for end in _elementwise("mul", x))
        case graph.ConcatOp() | graph.OverwritingOp():
            return spanning(end for source in x for end in source)
        case graph.ViewOp() | graph.CastOp() | graph.GatherOp() | graph.SkipMaskedOp():
            return x[0]
        case graph.ReduceOp() | graph.MeanOp() | graph.LookupOp():
            return x[0]
        case _:
            return UNKNOWN


def _elementwise(function: str, x: Sequence[Interval]) -> Interval:
    if function == "where":
        condition, if_true, if_false = x
        if condition.low != condition.high:
            return if_true.joined(if_false)
        return if_true if condition.low else if_false
    if function == "div" and x[1].low <= 0 <= x[1].high:
        return UNKNOWN
    if function in _EXTREME_AT_THE_ENDS or all(low == high for low, high in x):
        corners = np.array(list(itertools.product(*x)), np.float64)
        return spanning(FUNCTIONS[function].reference(*corners.T))
    if function == "equal":
        may_meet = x[0].low <= x[1].high and x[1].low <= x[0].high
        return Interval(0, float(may_meet))
    if function == "abs":
        low, high = x[0]
        return Interval(max(low, -high, 0), max(-low, high))
    if function in ("sin", "cos"):
        return Interval(-1, 1)
    return UNKNOWN


def _stored(interval: Interval, element: Element) -> Interval:
    """What the values become as `element`s."""
    if element.is_float:
        return spanning(np.array(interval, np.float64).astype(element.dtype))
    if element is Element.BOOL:
        may_be_zero = interval.low <= 0 <= interval.high
        return Interval(float(not may_be_zero), float(interval != (0, 0)))
    whole = range_of(element)
    truncated = spanning(np.trunc(interval))
    if whole.contains(truncated):
        return truncated
    return whole if element.size_bytes == 1 else UNKNOWN


def range_of(element: Element) -> Interval:
    """The whole numbers that the chip holds exactly in this type."""
    if element is Element.BOOL:
        return Interval(0, 1)
    if element.is_float:
        largest = int(2 / element.float_limits.epsilon)
        return Interval(-largest, largest)
    limits = np.iinfo(np.int32 if element is Element.I64 else element.dtype)
    return Interval(limits.min, limits.max)
