"""Evaluates a tensor that was left to the chip, once a shape turns out to depend on it."""

import numpy as np
from xdsl.ir import Operation, SSAValue

from ...dialects import graph, model
from ...dialects.common.elements import Array
from ...dialects.evaluator import Evaluator
from ...dialects.model import tensor_type
from .values import MAX_KNOWN_ELEMENTS, Values

_CONSTANT = (graph.GraphOp, model.ConstantOp, model.WeightOp)


def _is_constant(op: Operation) -> bool:
    if not isinstance(op, _CONSTANT) or isinstance(op, graph.SizeOp):
        return False
    count = tensor_type(op.results[0]).count
    return isinstance(count, int) and count <= MAX_KNOWN_ELEMENTS


def evaluated(values: Values, tensor: SSAValue) -> Array | None:
    """None if it depends on an input or on a named size."""
    evaluator = Evaluator({}, values.weights, vector_cores_per_cube=1)
    in_order: dict[Operation, None] = {}
    pending = [tensor]
    while pending:
        op = pending[-1].owner
        if not isinstance(op, Operation) or not _is_constant(op):
            return None
        if missing := [operand for operand in op.operands if operand.owner not in in_order]:
            pending += missing
        else:
            in_order[op] = None
            pending.pop()
    for op in in_order:
        evaluator.prepare(op)()
    return np.asarray(evaluator.values[tensor], tensor_type(tensor).element.dtype)
