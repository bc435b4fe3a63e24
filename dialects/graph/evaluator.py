"""Evaluates the graph level with NumPy in float64: the oracle for every level below."""

import math
from collections.abc import Iterable, Mapping

import numpy as np
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from .. import binding, interface, model, sizes
from ..diagnostics import error_at
from ..elements import Array, Element
from ..functions import FUNCTIONS, reduction_identity
from ..weights import weight_array
from . import indexed
from . import primitives as graph
from .builder import GraphBuilder
from .composites import CompositeOp
from .fusion import FusionOp, YieldOp
from .windows import WindowsOp


def evaluate(
    module: ModuleOp, inputs: Mapping[str, Array], weights: Mapping[str, Array] | None = None
) -> dict[str, Array]:
    """The model's outputs by name. Floats are float64, and only `graph.cast` rounds them."""
    function = interface.entry_function(module)
    arrays, dimensions = binding.bind_inputs(module, inputs)
    evaluator = _Evaluator(dimensions, weights or {})
    evaluator.values.update(
        zip(function.body.block.args, map(_widen, arrays.values()), strict=True)
    )
    evaluator.run(function.body.ops)
    results = interface.returned(function).operands
    return {
        port.name: np.array(evaluator.values[value])
        for port, value in zip(interface.outputs(function), results, strict=True)
    }


def _widen(array: Array) -> Array:
    return array if array.dtype.kind in "iub" else array.astype(np.float64)


def _held_as(array: Array, element: Element) -> Array:
    return np.asarray(array, np.float64 if element.is_float else element.dtype)


def _expect_below(op: Operation, indices: Array, limit: int) -> None:
    if (outside := indices[(indices < 0) | (indices >= limit)]).size:
        raise error_at(op, f"index {outside[0]} is outside an axis of size {limit}")


def _pages(op: Operation, cache: Array, table: Array, lengths: Array) -> Array:
    size = cache.shape[1]
    _expect_below(op, lengths, table.shape[1] * size + 1)
    result = np.zeros((len(table), table.shape[1] * size, *cache.shape[2:]), cache.dtype)
    for tokens, entries, length in zip(result, table, lengths, strict=True):
        positions = np.arange(int(length))
        _expect_below(op, entries[positions // size], len(cache))
        tokens[:length] = cache[entries[positions // size], positions % size]
    return result


def _scatter(op: Operation, whole: Array, slots: Array, rows: Array) -> Array:
    result, kept = whole.copy(), slots >= 0
    leading = whole.shape[: whole.ndim - rows.ndim + slots.ndim]
    _expect_below(op, slots[kept], math.prod(leading))
    result[np.unravel_index(slots[kept], leading)] = rows[kept]
    return result


class _Evaluator:
    def __init__(self, dimensions: Mapping[str, int], weights: Mapping[str, Array]):
        self.dimensions, self.weights = dimensions, weights
        self.values: dict[SSAValue, Array] = {}

    def run(self, ops: Iterable[Operation]) -> None:
        for op in ops:
            operands = [self.values[operand] for operand in op.operands]
            if isinstance(op, FusionOp):
                self.values.update(zip(op.body.block.args, operands, strict=True))
                self.run(op.body.ops)
                self.values.update(
                    zip(op.results, map(self.values.__getitem__, op.yielded), strict=True)
                )
            elif isinstance(op, CompositeOp):
                self._run_composite(op)
            elif isinstance(op, graph.GraphOp | model.WeightOp | model.ConstantOp):
                with np.errstate(all="ignore"):
                    result = self._compute(op, operands)
                    self.values[op.result] = _held_as(result, op.result.type.element)
            elif not isinstance(op, model.RequireOp | model.WorkOp | YieldOp | func.ReturnOp):
                raise error_at(op, f"the evaluator takes the graph level only, not {op.name}")

    def _run_composite(self, op: CompositeOp) -> None:
        parts: list[Operation] = []
        result = op.decompose(GraphBuilder(parts.append, op.location, widen=True))
        self.run(parts)
        self.values[op.result] = self.values[result]
        for part in reversed(parts):
            self.values.pop(part.results[0])
            part.erase()

    def _compute(
        self, op: graph.GraphOp | model.WeightOp | model.ConstantOp, x: list[Array]
    ) -> Array:
        shape = binding.concrete_shape(op.result.type, self.dimensions)
        match op:
            case model.WeightOp():
                return weight_array(op, self.weights)
            case model.ConstantOp():
                return op.values.reshape(shape)
            case graph.SplatOp():
                return np.full(shape, op.number)
            case graph.SizeOp():
                return np.array(sizes.evaluate(op.expression.data[0], self.dimensions))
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
                return np.matmul(*(_held_as(operand, op.type.element) for operand in x))
            case graph.GatherOp():
                limit = x[0].shape[op.along]
                if (outside := x[1][(x[1] < -limit) | (x[1] >= limit)]).size:
                    raise error_at(op, f"index {outside[0]} is outside an axis of size {limit}")
                return np.take(x[0], x[1], op.along)
            case indexed.IotaOp():
                return np.arange(shape[0])
            case indexed.PagesOp():
                return _pages(op, *x).reshape(shape)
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
                starts = [sizes.evaluate(start, self.dimensions) for start in op.starts.data]
                axes = zip(starts, op.steps.get_values(), shape, strict=True)
                return x[0][tuple(slice(at, at + step * count, step) for at, step, count in axes)]
            case WindowsOp():
                strides = [sizes.evaluate(size, {}) for size in op.strides(x[0].strides)]
                return np.lib.stride_tricks.as_strided(x[0], shape, strides, writeable=False)
            case graph.ConcatOp():
                return np.concatenate(x, op.along)
            case _:
                raise error_at(op, f"the evaluator does not know {op.name}")
