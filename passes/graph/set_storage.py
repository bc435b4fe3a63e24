from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from ...analysis.graph.precision import Precision, TensorOp
from ...analysis.module_target import target_of
from ...dialects import graph
from ...dialects.common.editing import inserter_before, replace_by
from ...dialects.common.elements import Element
from ...dialects.common.kernels import InvocationBase
from ...dialects.graph.builder import GraphBuilder, element_of, shape_of
from ...dialects.model import TensorType, interface
from ...targets import Target


@dataclass(frozen=True)
class SetStoragePass(ModulePass):
    """Store the model's floats as `dtype`. Users still give and get their own types.

        graph.exp %x : f32[4]   ->   graph.exp %x : f16[4]

    Kernels compute in f32 anyway, so this only decides how a tensor is rounded in global memory.
    f8 stays f8, and these stay f32:

    - positions and counts, which are arithmetic on integers, sizes and constants;
    - what feeds an integer, an argmax, a comparison, a sine or a cosine, back to the nearest layer;
    - what is added to a softmax's scores, and the sum;
    - a constant that would overflow or vanish, and what sums, products and views make of it;
    - a reduction, a square that only feeds one, and its sum with an epsilon;
    - the scales of quantised values, and their products before those scales.

    What passes into or out of a loop's body keeps its type.

    A matmul that works on counts or makes angles multiplies in f32. If the target's cube cannot,
    it becomes a product and a sum on the vector cores.
    """

    name = "graph-set-storage"

    dtype: Literal["f32", "f16", "bf16"] = "f16"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in interface.functions(op):
            self._set_storage(function, target_of(op))

    def _set_storage(self, function: func.FuncOp, target: Target) -> None:
        element = Element(self.dtype)
        inputs = interface.inputs(function)
        outputs = interface.outputs(function)
        precision = Precision(function, element)

        # Retyping replaces a value, so every type is chosen before the first is changed.
        values: list[SSAValue] = [op.result for op in function.body.ops if isinstance(op, TensorOp)]
        callers = [op for op in function.body.ops if isinstance(op, InvocationBase | graph.LoopOp)]
        given_types = {op: op.operand_types for op in list[Operation](callers)}
        if interface.is_loop_body(function):
            returned = interface.returned(function)
            given_types[returned] = returned.operand_types
            states = interface.states(function)
            values = [value for value in values if not _overwrites(value, states)]
        else:
            values += function.body.block.args
        chosen = [(value, _storage_of(value, element, precision)) for value in values]
        for value, storage in chosen:
            if storage is not element_of(value):
                type = TensorType.of(storage, shape_of(value))
                Rewriter.replace_value_with_new_type(value, type)

        for op in list(function.body.ops):
            if op in given_types:
                _restore_operands(op, given_types[op])
            elif isinstance(op, graph.MatmulOp) and op in precision.exact_matmuls:
                self._multiply_exactly(op, target)
            elif isinstance(op, graph.ProductOp):
                _cast_operands(op, 2, element)
            elif isinstance(op, graph.AttentionOp | graph.PagedAttentionOp):
                _cast_operands(op, 3, element)

        _match_states(function, inputs, outputs)
        arguments = function.body.block.args
        results = interface.returned(function).operands
        interface.set_ports(
            function,
            [replace(port, type=x.type) for port, x in zip(inputs, arguments, strict=True)],
            [replace(port, type=x.type) for port, x in zip(outputs, results, strict=True)],
        )

    def _multiply_exactly(self, op: graph.MatmulOp, target: Target) -> None:
        if all(element_of(operand) is not Element.F32 for operand in op.operands):
            return
        _cast_operands(op, 2, Element.F32)
        if target.multiplies(Element.F32) or self.dtype == "f32":
            return
        build = GraphBuilder(inserter_before(op), op.location)
        left, right = op.operands
        *batch, depth, columns = shape_of(right)
        products = build.apply(
            "mul",
            build.reshape(left, (*shape_of(left), 1)),
            build.reshape(right, (*batch, 1, depth, columns)),
        )
        sums = build.reduce("sum", products, len(shape_of(products)) - 2)
        replace_by(op, build.add(graph.ReshapeOp([sums], op.type)))


def _storage_of(value: SSAValue, element: Element, precision: Precision) -> Element:
    own = element_of(value)
    if not own.is_float or own is Element.F8:
        return own
    if value not in precision.wide:
        return element
    # What the model itself gives in this type, or casts to it, loses nothing by staying in it.
    is_computed = isinstance(value.owner, graph.GraphOp)
    if own is element and (not is_computed or isinstance(value.owner, graph.CastOp)):
        return own
    return Element.F32


def _cast_operands(op: Operation, count: int, element: Element) -> None:
    """The cube takes the first `count` operands in one type."""
    build = GraphBuilder(inserter_before(op), op.location)
    for index, operand in enumerate(op.operands[:count]):
        if element_of(operand).size_bytes > 1:
            op.operands[index] = build.cast(operand, element)


def _overwrites(value: SSAValue, states: Sequence[SSAValue]) -> bool:
    return isinstance(value.owner, graph.OverwritingOp) and value.owner.target in states


def _restore_operands(op: Operation, types: Sequence[Attribute]) -> None:
    """A kernel that is given keeps its own types, and so does a loop."""
    build = GraphBuilder(inserter_before(op), op.location)
    op.operands = [
        build.cast(operand, type.element) if isinstance(type, TensorType) else operand
        for operand, type in zip(op.operands, types, strict=True)
    ]


def _match_states(
    function: func.FuncOp, inputs: Sequence[interface.Port], outputs: Sequence[interface.Port]
) -> None:
    """An output that updates an input has the type of that input."""
    arguments = dict(zip((port.name for port in inputs), function.body.block.args, strict=True))
    returned = interface.returned(function)
    build = GraphBuilder(inserter_before(returned), returned.location)
    for index, port in enumerate(outputs):
        if port.updates in arguments and port.type.element.is_float:
            state = element_of(arguments[port.updates])
            returned.operands[index] = build.cast(returned.operands[index], state)
