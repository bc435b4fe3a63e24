from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from ...dialects import graph, interface, model
from ...dialects.elements import Array, Element
from ...dialects.kernels import InvocationBase
from ...dialects.model import TensorType, tensor_type
from ..editing import child_blocks, inserter_before, users

_KEEPS_MAGNITUDE = ("add", "sub", "mul", "neg", "abs", "max", "min", "where")


@dataclass(frozen=True)
class SetStoragePass(ModulePass):
    """Store the model's floats as `dtype`. Users still give and get their own types.

        graph.exp %x : f32[4]   ->   graph.exp %x : f16[4]

    Kernels compute in f32 anyway, so this only decides how a tensor is rounded in global memory.
    Values that 16 bits would ruin stay f32: the result of a reduction, a square that only feeds
    one, what an argmax compares, an epsilon such as 1e-12 and its sum, and a constant that would
    overflow, such as a mask's -3.4e38, with all that sums, products and views make of it. So do
    the scales of quantised values, and their products before those scales. f8 stays f8.
    """

    name = "graph-set-storage"

    dtype: Literal["f32", "f16", "bf16"] = "f16"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in interface.functions(op):
            _set_storage(function, Element(self.dtype))


def _set_storage(function: func.FuncOp, element: Element) -> None:
    ins, outs = interface.inputs(function), interface.outputs(function)
    huge: set[SSAValue] = set()
    exact = _of_quantization(function)
    launches = (op for op in function.body.ops if isinstance(op, InvocationBase))
    pointed_to = {op: op.operand_types for op in launches}

    def store_as(value: SSAValue, wanted: Element) -> SSAValue:
        type = tensor_type(value)
        if not type.element.is_float or type.element in (wanted, Element.F8):
            return value
        return Rewriter.replace_value_with_new_type(value, TensorType.of(wanted, type.shape))

    for argument in function.body.block.args:
        store_as(argument, Element.F32 if argument in exact else element)
    for op in list(function.body.ops):
        if isinstance(op, InvocationBase):
            _restore_operands(op, pointed_to[op])
        if child_blocks(op) or not isinstance(
            op, graph.GraphOp | model.WeightOp | model.ConstantOp
        ):
            continue
        if isinstance(op, graph.MatmulOp):
            _narrow_operands(op, element)
        if op.result in exact:
            store_as(op.result, Element.F32)
        elif _is_huge(op, element, huge):
            huge.add(store_as(op.result, Element.F32))
        else:
            store_as(op.result, Element.F32 if _needs_f32(op, element) else element)
    results = interface.returned(function).operands
    interface.set_ports(
        function,
        [replace(p, type=v.type) for p, v in zip(ins, function.body.block.args, strict=True)],
        [replace(p, type=v.type) for p, v in zip(outs, results, strict=True)],
    )


def _of_quantization(function: func.FuncOp) -> set[SSAValue]:
    """Scales with what they are made of, and 8-bit products until they have been scaled."""
    sums, scales = set[SSAValue](), list[SSAValue]()
    for op in function.body.ops:
        if isinstance(op, graph.QuantizeOp | graph.DequantizeOp):
            scales.append(op.operands[1])
        elif isinstance(op, model.WeightOp) and op.quantization is not None:
            scales.append(op.result)
        elif isinstance(op, graph.MatmulOp):
            is_raw = op.input_type().element.size_bytes == 1 or _is_cast_bytes(op.operands[1])
            sums.update(op.results if is_raw else ())
        elif isinstance(op, graph.GraphOp) and not sums.isdisjoint(op.operands):
            if isinstance(op, graph.ELEMENTWISE["mul"]) and op.type.element.is_float:
                scales += [x for x in op.operands if tensor_type(x).count != op.type.count]
            elif isinstance(op, graph.ViewOp | graph.CastOp) or not op.type.element.is_float:
                sums.add(op.result)
    found: set[SSAValue] = set()
    while scales:
        found.add(scale := scales.pop())
        if isinstance(scale.owner, graph.ElementwiseOp | graph.ViewOp):
            scales += set(scale.owner.operands) - found
    return sums | found


def _is_cast_bytes(value: SSAValue) -> bool:
    return isinstance(op := value.owner, graph.CastOp) and op.input_type().element is Element.I8


def _narrow_operands(op: graph.MatmulOp, element: Element) -> None:
    build = graph.GraphBuilder(inserter_before(op), op.location)
    if op.type.element.is_float and op.input_type().element is not Element.F8:
        op.operands = [build.cast(operand, element) for operand in op.operands]


def _restore_operands(op: InvocationBase, types: Sequence[Attribute]) -> None:
    """A kernel that is given keeps its own types."""
    build = graph.GraphBuilder(inserter_before(op), op.location)
    op.operands = [
        build.cast(operand, type.element) if isinstance(type, TensorType) else operand
        for operand, type in zip(op.operands, types, strict=True)
    ]


def _rounded_constant(op: Operation, element: Element) -> tuple[Array, Array]:
    """A constant's values, and what storing them would make of them. Empty for other operations."""
    values = np.array([op.number] if isinstance(op, graph.SplatOp) else [])
    if isinstance(op, model.ConstantOp):
        values = op.values
    with np.errstate(over="ignore"):
        return values, values.astype(element.dtype).astype(np.float64)


def _is_huge(op: Operation, element: Element, huge: set[SSAValue]) -> bool:
    values, stored = _rounded_constant(op, element)
    passes_on = isinstance(op, graph.ViewOp | graph.CastOp | graph.ConcatOp) or (
        isinstance(op, graph.ElementwiseOp) and op.FUNCTION in _KEEPS_MAGNITUDE
    )
    overflows = np.any(np.isinf(stored) & np.isfinite(values))
    return bool(overflows) or (passes_on and not huge.isdisjoint(op.operands))


def _vanishes(op: Operation, element: Element) -> bool:
    values, stored = _rounded_constant(op, element)
    return bool(np.any((stored == 0) & (values != 0)))


def _needs_f32(op: graph.GraphOp | model.WeightOp | model.ConstantOp, element: Element) -> bool:
    reductions = graph.ReduceOp | graph.MeanOp
    function = op.FUNCTION if isinstance(op, graph.ElementwiseOp) else None
    if any(isinstance(user, graph.ArgmaxOp) for user in users(op.result)):
        return True
    if isinstance(op, graph.PowOp) or (function == "mul" and len(set(op.operands)) == 1):
        return all(isinstance(user, reductions) for user in users(op.result))
    if function in ("add", "max"):
        owners = [operand.owner for operand in op.operands]
        return any(
            isinstance(owner, reductions)
            or (isinstance(owner, Operation) and _vanishes(owner, element))
            for owner in owners
        ) and any(isinstance(owner, graph.SplatOp) for owner in owners)
    return isinstance(op, reductions) or _vanishes(op, element)
