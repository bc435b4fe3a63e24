"""Evaluates a model of graph or tile IR with NumPy in float64: the oracle for the levels below."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from xdsl.dialects.builtin import IntegerAttr, ModuleOp, i64
from xdsl.ir import Operation, SSAValue

from . import graph, model, tile
from .common import sizes
from .common.diagnostics import error_at
from .common.elements import Array, Element
from .common.interpreter import Interpreter, Step
from .graph.evaluator import apply_primitive, evaluate_primitive, held_as, widened
from .model import binding, interface
from .model.layout import Layout
from .model.weights import laid_out_weight
from .tile.evaluator import run_launch
from .tile.evaluator.launch import is_written
from .tile.evaluator.tiles import dtype_of

Launch = tile.LaunchOp | tile.TilingOp


def evaluate(
    module: ModuleOp,
    inputs: Mapping[str, Array],
    weights: Mapping[str, Array],
    vector_cores_per_cube: int,
    dims: Mapping[str, int] | None = None,
) -> dict[str, Array]:
    """The model's outputs by name. Floats are float64, and only a cast rounds them."""
    module = _for_its_groups(module)
    function = interface.entry_function(module)
    layout = Layout(module)
    of_ranks, dimensions = layout.bind_inputs(inputs, dims)
    own = layout.own_dimensions(dimensions)
    evaluators: list[Evaluator] = []
    for chip in range(layout.chips):
        evaluator = Evaluator(own, layout.weights_of(chip, weights), vector_cores_per_cube, chip)
        arrays = layout.own_inputs(chip, of_ranks, dimensions)
        evaluator.values.update(zip(function.body.block.args, arrays.values(), strict=True))
        evaluators.append(evaluator)

    returned = interface.returned(function)
    for op in function.body.ops:
        if isinstance(op, graph.CollectiveOp):
            _exchange(op, evaluators)
        elif op is not returned:
            for evaluator in evaluators:
                evaluator.prepare(op)()
    outputs: dict[str, Array] = {}
    for port, result in zip(interface.outputs(function), returned.operands, strict=True):
        of_chips = [held_as(x.values[result], port.type.element) for x in evaluators]
        outputs[port.name] = np.array(layout.joined(port, of_chips, dimensions))
    return outputs


def _for_its_groups(module: ModuleOp) -> ModuleOp:
    """A model that does not state its chips runs on the fewest that its groups need."""
    ops = interface.entry_function(module).body.ops
    chips = math.lcm(*(op.among for op in ops if isinstance(op, model.InGroups)))
    if chips > 1 and interface.CHIPS not in module.attributes:
        module = module.clone()
        module.attributes[interface.CHIPS] = IntegerAttr(chips, i64)
    return module


def _exchange(op: graph.CollectiveOp, evaluators: Sequence["Evaluator"]) -> None:
    for first in range(0, len(evaluators), op.among):
        group = evaluators[first : first + op.among]
        operands = [[widened(x.values[operand]) for x in group] for operand in op.operands]
        for rank, evaluator in enumerate(group):
            rows, *_ = (*binding.concrete_shape(op.type, evaluator.dimensions), 1)
            result = op.evaluate(rank, rows, *operands)
            evaluator.values[op.result] = held_as(result, op.type.element)


class Evaluator(Interpreter):
    """Runs an entry function. Each tensor is an array of its own, wherever the IR places it."""

    def __init__(
        self,
        dimensions: Mapping[str, int],
        weights: Mapping[str, Array],
        vector_cores_per_cube: int,
        chip: int = 0,
    ):
        super().__init__()
        self.chip = chip
        self.dimensions = dimensions
        self.weights = weights
        self.vector_cores_per_cube = vector_cores_per_cube

    def prepare(self, op: Operation) -> Step:
        match op:
            case graph.FusionOp():
                return lambda: self.run_fusion(op)
            case graph.LoopOp():
                return lambda: self.run_loop(op)
            case graph.CompositeOp():
                return self.assigning(op, lambda: self._run_composite(op))
            case graph.GraphOp():
                return self.assigning(op, lambda: self.run_primitive(op))
            case tile.LaunchOp() | tile.TilingOp():
                return lambda: self.run_launch(op)
            case model.WeightOp():
                return self.assigning(op, lambda: self.load(op, laid_out_weight(op, self.weights)))
            case model.ConstantOp():
                return self.assigning(op, lambda: self.load(op, op.values))
            case model.AllocOp() | model.PlaceOp():
                return self.assigning(op, lambda: self._unwritten(op.result))
            case model.SizeOp():
                return self.assigning(op, lambda: sizes.evaluate(op.size, self.dimensions))
            case model.RequireOp():
                return lambda: interface.check_requirement(op, self.dimensions)
            case model.WorkOp() | model.ChoicesOp() | model.CountsOp() | model.SplitOp():
                return lambda: None
            case model.RankOp():
                rank = self.chip % op.among
                is_tensor = isinstance(op.result.type, model.TensorType)
                return self.assigning(op, lambda: np.array(rank, np.int32) if is_tensor else rank)
            case model.WindowOp():
                raise error_at(op, "the evaluator takes several chips only as graph IR")
            case _ if op.dialect_name() == "aicore":
                raise error_at(op, f"the evaluator takes graph and tile IR, not {op.name}")
            case _:
                return super().prepare(op)

    def load(self, op: model.WeightOp | model.ConstantOp, values: Array) -> Array:
        values = values.reshape(self._shape_of(op.result))
        element = op.result.type.element
        return values if element.is_float else held_as(values, element)

    def run_primitive(self, op: graph.GraphOp) -> Array:
        operands = self.values.of(op.operands)
        if op.type.element is Element.I32 and isinstance(op, graph.ElementwiseOp | graph.ReduceOp):
            wide = [operand.astype(np.int64) for operand in operands]
            exact = apply_primitive(op, wide, self.dimensions)
            if np.any(exact != exact.astype(np.int32)):
                raise error_at(op, "a result does not fit 32 bits, or it is a quotient by zero")
        return evaluate_primitive(op, operands, self.dimensions)

    def run_fusion(self, op: graph.FusionOp) -> None:
        body = op.body.block
        results = self.run(body, self.values.of(op.operands))
        self.values.update(zip(op.results, results, strict=True))
        self.forget([*body.args, *(result for inner in body.ops for result in inner.results)])

    def run_loop(self, op: graph.LoopOp) -> None:
        body = op.body.body.block
        carried = body.args[: len(op.results)]
        outer = self.dimensions
        self.pass_on(op.operands, body.args)
        for trip in range(sizes.evaluate(op.trips, outer)):
            self.dimensions = {**outer, op.trip: trip + 1}
            self.run(body, self.values.of(body.args))
            self.pass_on(interface.returned(op.body).operands, carried)
        self.dimensions = outer
        self.pass_on(carried, op.results)

    def pass_on(self, sources: Sequence[SSAValue], takers: Sequence[SSAValue]) -> None:
        self.values.update(zip(takers, self.values.of(sources), strict=True))

    def run_launch(self, op: Launch) -> None:
        arguments = self.launch_arguments(op)
        run_launch(op, arguments, self.values[op.blocks], self.vector_cores_per_cube)
        for tensor, position in written_tensors(op).items():
            self.values[tensor] = arguments[position]

    def launch_arguments(self, op: Launch) -> list[Any]:
        """A tensor that the kernel writes is a copy, so that views of its old values stay so."""
        written = written_tensors(op)
        arrays: dict[object, Any] = {}
        for item in op.arguments:
            value = self.values[item]
            if isinstance(item, SSAValue) and isinstance(item.type, model.TensorType):
                dtype = dtype_of(item.type.element)
                value = np.array(widened(value), dtype, order="C", copy=item in written or None)
            arrays[item] = value
        return [arrays[item] for item in op.arguments]

    def forget(self, values: Sequence[SSAValue]) -> None:
        for value in values:
            del self.values[value]

    def _run_composite(self, op: graph.CompositeOp) -> Array:
        parts: list[Operation] = []
        result = op.decompose(graph.GraphBuilder(parts.append, op.location, widen=True))
        for part in parts:
            self.prepare(part)()
        values = self.values[result]
        self.forget([value for part in parts for value in part.results])
        for part in reversed(parts):
            part.erase()
        return values

    def _shape_of(self, tensor: SSAValue) -> tuple[int, ...]:
        return binding.concrete_shape(model.tensor_type(tensor), self.dimensions)

    def _unwritten(self, tensor: SSAValue) -> Array:
        element = model.tensor_type(tensor).element
        return np.full(
            self._shape_of(tensor), np.nan if element.is_float else -1, dtype_of(element)
        )


def written_tensors(op: Launch) -> dict[SSAValue, int]:
    """The tensors that a launch may write, each with its position among the arguments."""
    kernel = op.find_kernel()
    assert kernel is not None
    parameters = kernel.body.block.args
    return {
        argument: position
        for position, argument in enumerate(op.arguments)
        if isinstance(argument, SSAValue) and is_written(parameters[position])
    }
