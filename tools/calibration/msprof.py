"""Describes a task of a profile as a row of the table of shapes, where that form can hold it."""

import math
from collections.abc import Mapping

from .task import Shape, Task
from .tasks.matmuls import product_of

Description = Mapping[str, int | str]

_SCALE_PLACES = {"rms_norm": 1, "add_rms_norm": 2, "layer_norm": 1}


def describe_task(op: str, task: Task) -> Description | None:
    """The task's sizes as the table of shapes writes them, or None if the table has no such row."""
    if not task.inputs or not task.outputs:
        return None
    x = task.inputs[0].shape
    result = task.outputs[0].shape
    count = math.prod(x)
    if op in ("matmul", "batch_matmul"):
        return _matmul(op, task)
    if op in ("add", "mul", "maximum"):
        return _binary(task)
    if op in ("gelu", "sigmoid"):
        return {"n": count, **({"tanh": 1} if op == "gelu" else {})}
    if op == "cast":
        return {"n": count, "to": task.outputs[0].dtype}
    if op in (*_SCALE_PLACES, "swiglu", "dynamic_quant") and x:
        # A norm spans as many axes as its scale has.
        is_scaled = op in _SCALE_PLACES and task.has(_SCALE_PLACES[op])
        spanned = task.inputs[_SCALE_PLACES[op]].count if is_scaled else 0
        columns = spanned if spanned > x[-1] and count % spanned == 0 else x[-1]
        return {"rows": count // columns, "cols": columns}
    if op == "softmax" and x:
        return {"rows": math.prod(x[:-1]), "cols": x[-1], "inner": 1}
    if op == "gather" and len(x) == 2 and result[-1:] == x[1:]:
        return {"table": x[0], "rows": math.prod(result[:-1]), "cols": x[1]}
    if op == "transpose" and len(set(x)) == len(x) > 0 and sorted(x) == sorted(result):
        order = "x".join(str(x.index(size)) for size in result)
        return {"dims": "x".join(map(str, x)), "perm": order}
    if op == "reduce_sum":
        return _reduction(x, result)
    return None


def _binary(task: Task) -> Description | None:
    if len(task.inputs) != 2:
        return None
    small, large = sorted(task.inputs, key=lambda operand: operand.count)
    result = task.outputs[0]
    is_alike = small.dtype == large.dtype == result.dtype
    if is_alike and small.count in (1, large.count) and large.count == result.count:
        return {"n": large.count, "nb": small.count}
    return None


def _matmul(op: str, task: Task) -> Description | None:
    sizes = product_of(task)
    operands = (*task.inputs[:2], task.outputs[0])
    forms = {(operand.dtype, math.prod(operand.shape[:-2])) for operand in operands}
    if len(forms) > 1:
        return None
    _, batch = forms.pop()
    if op == "matmul" and batch > 1:
        return None
    return {
        **({"b": batch} if op == "batch_matmul" else {}),
        "m": sizes.m,
        "n": sizes.n,
        "k": sizes.k,
        "ta": int(sizes.transposes_a),
        "tb": int(sizes.transposes_b),
        "bias": int(task.has(2)),
    }


def _reduction(x: Shape, result: Shape) -> Description | None:
    def without_ones(shape: Shape) -> Shape:
        return tuple(size for size in shape if size != 1)

    whole = without_ones(x)
    options = [
        {
            "rows": math.prod(whole[:start]),
            "cols": math.prod(whole[start:stop]),
            "inner": math.prod(whole[stop:]),
        }
        for start in range(len(whole))
        for stop in range(start + 1, len(whole) + 1)
        if whole[:start] + whole[stop:] == without_ones(result)
    ]
    return options[0] if len(options) == 1 else None
