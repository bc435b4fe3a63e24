from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from ...dialects import graph, interface, model
from ...dialects.elements import Array, Element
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
    overflow, such as a mask's -3.4e38, with all that sums, products and views make of it.
    """

    name = "graph-set-storage"

    dtype: Literal["f32", "f16", "bf16"] = "f16"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in interface.functions(op):
            _set_storage(function, Element(self.dtype))


def _set_storage(function: func.FuncOp, element: Element) -> None:
    ins, outs = interface.inputs(function), interface.outputs(function)
    huge: set[SSAValue] = set()

    def store_as(value: SSAValue, wanted: Element) -> SSAValue:
        type = tensor_type(value)
        if not type.element.is_float or type.element == wanted:
            return value
        return Rewriter.replace_value_with_new_type(value, TensorType.of(wanted, type.shape))

    for argument in function.body.block.args:
        store_as(argument, element)
    for op in list(function.body.ops):
        if child_blocks(op) or not isinstance(
            op, graph.GraphOp | model.WeightOp | model.ConstantOp
        ):
            continue
        if isinstance(op, graph.MatmulOp):
            _narrow_operands(op, element)
        if _is_huge(op, element, huge):
            huge.add(store_as(op.result, Element.F32))
        else:
            store_as(op.result, Element.F32 if _needs_f32(op, element) else element)
    results = interface.returned(function).operands
    interface.set_ports(
        function,
        [replace(p, type=v.type) for p, v in zip(ins, function.body.block.args, strict=True)],
        [replace(p, type=v.type) for p, v in zip(outs, results, strict=True)],
    )


def _narrow_operands(op: graph.MatmulOp, element: Element) -> None:
    build = graph.GraphBuilder(inserter_before(op), op.location)
    if op.type.element.is_float:
        op.operands = [build.cast(operand, element) for operand in op.operands]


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
