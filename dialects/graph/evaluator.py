"""What each primitive of the graph dialect computes, in NumPy with float64 arithmetic."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from xdsl.ir import Operation

from ..common import sizes
from ..common.diagnostics import error_at
from ..common.elements import Array, Element
from ..common.functions import FUNCTIONS, reduction_identity
from ..model import binding
from . import indexed
from . import primitives as graph
from .group_codes import WidenGroupsOp
from .groups import MatmulRunsOp
from .images import ConvolveOp, StencilOp
from .windows import WindowsOp

MOVES_DATA = (
    graph.ViewOp,
    graph.GatherOp,
    graph.ConcatOp,
    indexed.PagesOp,
    indexed.LookupOp,
    indexed.OverwritingOp,
    indexed.SkipMaskedOp,
    WindowsOp,
)
"""The primitives that only pick and arrange elements."""


def evaluate_primitive(
    op: graph.GraphOp, operands: Sequence[Array], dimensions: Mapping[str, int]
) -> Array:
    """A float result is float64, and only `graph.cast` rounds. Operands may be narrower."""
    # A gather would otherwise widen a whole table for a few of its rows.
    if not isinstance(op, graph.GatherOp | MatmulRunsOp):
        operands = [widened(operand) for operand in operands]
    with np.errstate(all="ignore"):
        return held_as(apply_primitive(op, operands, dimensions), op.type.element)


def widened(array: Array) -> Array:
    return array if array.dtype.kind in "iub" else np.asarray(array, np.float64)


def held_as(array: Array, element: Element) -> Array:
    return np.asarray(array, np.float64 if element.is_float else element.dtype)


def apply_primitive(op: graph.GraphOp, x: Sequence[Array], dimensions: Mapping[str, int]) -> Array:
    """The result in whatever type NumPy gives it for the operands `x`."""
    shape = binding.concrete_shape(op.type, dimensions)
    match op:
        case graph.SplatOp():
            return np.full(shape, op.number)
        case graph.SizeOp():
            return np.array(sizes.evaluate(op.expression.data[0], dimensions))
        case graph.ElementwiseOp():
            return FUNCTIONS[op.FUNCTION].reference(*x)
        case graph.CastOp():
            return x[0].astype(op.type.element.dtype)
        case graph.ReduceOp():
            if op.kind.data == "sum":
                return x[0].sum(op.along, keepdims=True)
            empty = reduction_identity(op.kind.data, op.type.element)
            reduce = np.max if op.kind.data == "max" else np.min
            return reduce(x[0], op.along, keepdims=True, initial=empty)
        case graph.MatmulOp():
            return np.matmul(*(held_as(operand, op.type.element) for operand in x))
        case WidenGroupsOp():
            return op.evaluate(*x)
        case MatmulRunsOp():
            return _matmul_runs(op, *x)
        case graph.GatherOp():
            _expect_inside(op, x[1], x[0].shape[op.along])
            return np.take(x[0], x[1], op.along)
        case indexed.LookupOp():
            _expect_inside(op, x[1], x[0].shape[-1])
            return np.take_along_axis(x[0], x[1], -1)
        case ConvolveOp():
            image, filters = (held_as(operand, op.type.element) for operand in x)
            return op.as_image(op.patches(image) @ filters)
        case StencilOp():
            return op.evaluate(*x)
        case indexed.UpdateSliceOp():
            starts = [sizes.evaluate(start, dimensions) for start in op.starts.data]
            result = x[0].copy()
            result[tuple(slice(at, at + n) for at, n in zip(starts, x[1].shape, strict=True))] = x[
                1
            ]
            return result
        case indexed.IotaOp():
            return np.arange(shape[0])
        case indexed.PagesOp():
            tokens = _pages(op, np.swapaxes(x[0], 1, op.token_axis), *x[1:])
            return np.swapaxes(tokens, 1, op.token_axis)
        case indexed.ScatterOp():
            return _scatter(op, *x)
        case indexed.SkipMaskedOp():
            return x[0]
        case graph.ReshapeOp():
            return x[0].reshape(shape)
        case graph.BroadcastOp():
            return np.broadcast_to(x[0], shape)
        case graph.TransposeOp():
            return x[0].transpose(op.order.get_values())
        case graph.SliceOp():
            starts = [sizes.evaluate(start, dimensions) for start in op.starts.data]
            axes = zip(starts, op.steps.get_values(), shape, strict=True)
            return x[0][tuple(slice(at, at + step * count, step) for at, step, count in axes)]
        case WindowsOp():
            strides = [sizes.evaluate(size, {}) for size in op.strides(x[0].strides)]
            return np.lib.stride_tricks.as_strided(x[0], shape, strides, writeable=False)
        case graph.ConcatOp():
            return np.concatenate(x, op.along)
        case _:
            raise error_at(op, f"the evaluator does not know {op.name}")


def _expect_inside(op: Operation, indices: Array, limit: int) -> None:
    """A negative index counts from the end."""
    if (outside := indices[(indices < -limit) | (indices >= limit)]).size:
        raise error_at(op, f"index {outside[0]} is outside an axis of size {limit}")


def _expect_below(op: Operation, indices: Array, limit: int) -> None:
    if (outside := indices[(indices < 0) | (indices >= limit)]).size:
        raise error_at(op, f"index {outside[0]} is outside an axis of size {limit}")


def runs_in(op: MatmulRunsOp, table: Array, groups: int, rows: int) -> list[tuple[int, slice]]:
    """The group and the rows of each run."""
    pairs = table.reshape(-1, 2)
    _expect_below(op, pairs[-1, :1], len(pairs))
    count = int(pairs[-1, 0])
    _expect_below(op, pairs[:count, 0], groups)
    _expect_below(op, pairs[: count + 1, 1], rows + 1)
    longest = op.rows.value.data
    return [
        (int(group), slice(int(first), int(min(stop, first + longest))))
        for (group, first), stop in zip(pairs[:count], pairs[1:, 1], strict=False)
    ]


def _matmul_runs(op: MatmulRunsOp, x: Array, stack: Array, table: Array, *scales: Array) -> Array:
    result = np.full((len(x), stack.shape[2]), np.nan if op.type.element.is_float else -1)
    for group, rows in runs_in(op, table, len(stack), len(x)):
        result[rows] = held_as(x[rows], op.sums_element) @ held_as(stack[group], op.sums_element)
        for scale in scales:
            result[rows] *= scale[group]
    return result


def _pages(op: Operation, cache: Array, table: Array, lengths: Array) -> Array:
    size = cache.shape[1]
    _expect_below(op, lengths, table.shape[1] * size + 1)
    result = np.zeros((len(table), table.shape[1] * size, *cache.shape[2:]), cache.dtype)
    for tokens, entries, length in zip(result, table, lengths, strict=True):
        positions = np.arange(int(length))
        _expect_below(op, entries[positions // size], len(cache))
        tokens[:length] = cache[entries[positions // size], positions % size]
    return result


def _scatter(op: indexed.ScatterOp, whole: Array, slots: Array, rows: Array) -> Array:
    result = whole.copy()
    kept = slots >= 0
    leading = whole.shape[: whole.ndim - rows.ndim + slots.ndim]
    _expect_below(op, slots[kept], math.prod(leading))
    places = np.unravel_index(slots[kept], leading)
    if op.kind is None:
        result[places] = rows[kept]
    else:
        np.maximum.at(result, places, rows[kept])
    return result
