"""Steps that compute on floats and on integers alike."""

import numpy as np

from sfumato.tests.fuzz.builder import size_in
from sfumato.tests.fuzz.ranges import require

_COMPARISONS = ("Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual")


def in_any_order(graph, a, b):
    return (a, b) if graph.chance(0.5) else (b, a)


def _require_sums_fit(x, other_factor=1):
    """No order of adding integers may overflow on the way."""
    if x.dtype.kind == "i":
        require([np.abs(run.value).sum() * float(other_factor) < 2**31 for run in x.runs])


def sign_change(graph, x):
    return graph.emit(graph.pick(("Abs", "Neg", "Relu")), x)


def binary(graph, x):
    op = graph.pick(("Add", "Add", "Sub", "Mul", "Mul", "Div", "Max", "Min"))
    return graph.emit(op, *in_any_order(graph, x, graph.partner(x)))


def remainder(graph, x):
    divisor = graph.constant(graph.pick((1, 2, 3, -3, 7, -16, 1000)), x.dtype)
    if graph.chance(0.4):
        divisor = graph.partner(x)
    like_c = 1 if x.dtype.kind == "f" else graph.between(0, 1)
    return graph.emit("Mod", x, divisor, fmod=like_c)


def compare(graph, x):
    return graph.emit(graph.pick(_COMPARISONS), *in_any_order(graph, x, graph.partner(x)))


def choose(graph, x):
    if graph.chance(0.5):
        condition = graph.partner(x, np.dtype(bool))
    else:
        condition = compare(graph, x if graph.chance(0.5) else graph.partner(x))
    return graph.emit("Where", condition, *in_any_order(graph, x, graph.partner(x)))


def clip(graph, x):
    """Exporters write the ends of a type's range for "no bound"."""
    if x.dtype.kind == "f":
        lowest, highest = -np.inf, np.inf
    else:
        lowest, highest = np.iinfo(x.dtype).min, np.iinfo(x.dtype).max
    low = graph.constant(graph.pick((lowest, -1, 0)), x.dtype)
    high = graph.constant(graph.pick((highest, 1, 6)), x.dtype)
    return graph.emit("Clip", x, low, high)


def reduce(graph, x):
    op = graph.pick(("ReduceL1", "ReduceMax", "ReduceMean", "ReduceMin", "ReduceSum"))
    require(op in ("ReduceL1", "ReduceSum") or not x.is_ever_empty)
    if op not in ("ReduceMax", "ReduceMin"):
        _require_sums_fit(x)
    axes = graph.constant(sorted({graph.axis_of(x) for _ in range(graph.pick((1, 1, 2)))}))
    if graph.chance(0.5):
        return graph.emit(op, x, axes, keepdims=graph.between(0, 1))
    return graph.emit(graph.pick(("Add", "Sub", "Mul")), x, graph.emit(op, x, axes))


def position_of_extreme(graph, x):
    require(not x.is_ever_empty)
    op = graph.pick(("ArgMax", "ArgMin"))
    return graph.emit(op, x, axis=graph.axis_of(x), select_last_index=graph.between(0, 1))


def running_sum(graph, x):
    axis = graph.axis_of(x)
    require([run.value.shape[axis] <= 513 for run in x.runs])
    _require_sums_fit(x)
    flags = {"exclusive": graph.between(0, 1), "reverse": graph.between(0, 1)}
    return graph.emit("CumSum", x, graph.constant(axis), **flags)


def _matmul(graph, a, b):
    _require_sums_fit(a, max(np.abs(run.value).max(initial=0) for run in b.runs))
    return graph.emit("MatMul", a, b)


def matmul(graph, x):
    require(x.rank > 0 and not x.is_ever_empty)
    is_left = x.rank == 1 or graph.chance(0.7)
    depth = x.shape[-1 if is_left else -2]
    batch = []
    if graph.chance(0.5):
        batch = [size if graph.chance(0.6) else 1 for size in x.shape[:-2]]
    matrix = [depth, graph.size()] if is_left else [graph.size(), depth]
    shape = [depth] if graph.chance(0.1) else [*batch, *matrix]
    other = graph.operand(shape, x.dtype, scale=size_in(0, depth) ** -0.5)
    return _matmul(graph, x, other) if is_left else _matmul(graph, other, x)


def matmul_with_own_transpose(graph, x):
    require(x.rank > 1 and not x.is_ever_empty)
    order = [*range(x.rank - 2), x.rank - 1, x.rank - 2]
    if graph.chance(0.5):
        x = graph.emit("Relu", x)
    return _matmul(graph, *in_any_order(graph, x, graph.emit("Transpose", x, perm=order)))


def cast(graph, x):
    return graph.cast(x, graph.pick((np.float32, np.float16, np.int32, np.int64, bool)))


def cast_and_back(graph, x):
    detours = (np.float16, np.float64, np.int32) if x.dtype.kind == "f" else (np.int8, np.uint8)
    return graph.cast(graph.cast(x, graph.pick(detours)), x.dtype)


STEPS = (
    *(sign_change, binary, binary, binary, binary, remainder, compare, choose, choose, clip),
    *(reduce, reduce, reduce, position_of_extreme, running_sum, matmul, matmul, matmul, matmul),
    *(matmul_with_own_transpose, cast, cast_and_back),
)
