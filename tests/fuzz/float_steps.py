"""Steps that only floats have."""

import math

import numpy as np

from sfumato.tests.fuzz.builder import size_in, smallest
from sfumato.tests.fuzz.number_steps import in_any_order
from sfumato.tests.fuzz.ranges import require

_FUNCTIONS = (
    *("Ceil", "Cos", "Elu", "Erf", "Exp", "Floor", "Gelu", "IsInf", "IsNaN", "LeakyRelu", "Log"),
    *("Reciprocal", "Round", "Sigmoid", "Sin", "Softplus", "Sqrt", "Tanh"),
)
_TEMPTING_NUMBERS = (0.0, -0.0, 1.0, -1.0, 0.5, 3.0, 49.0, math.inf, -math.inf, math.nan)
_MASK_VALUES = (-math.inf, np.finfo(np.float32).min, -1e9, -65504.0, -1e4)


def function(graph, x):
    op = graph.pick(_FUNCTIONS)
    if op in ("Log", "Sqrt") and graph.chance(0.7):
        x = graph.emit("Abs", x)
    return graph.emit(op, x)


def with_number(graph, x):
    """These numbers invite rewrites that hold for most values only."""
    number = graph.constant(graph.pick(_TEMPTING_NUMBERS), x.dtype)
    op = graph.pick(("Add", "Sub", "Mul", "Div", "Max", "Min", "Pow"))
    return graph.emit(op, *in_any_order(graph, x, number))


def divide_by_root(graph, x):
    root = graph.emit("Sqrt", graph.emit("Abs", graph.partner(x)))
    return graph.emit("Div", x, root)


def softmax(graph, x):
    return graph.emit(graph.pick(("Softmax", "LogSoftmax")), x, axis=graph.axis_of(x))


def layer_norm(graph, x):
    require(x.rank > 0)
    scale = graph.operand(x.shape[-1:], x.dtype)
    return graph.emit("LayerNormalization", x, scale, epsilon=graph.pick((0.5, 1e-5)))


def _masked(graph, scores):
    """By an added mask or by a Where. A finite mask may hide a whole row."""
    require(scores.dtype == np.float32)
    hidden = np.float32(graph.pick(_MASK_VALUES))
    shape = [size if graph.chance(0.6) else 1 for size in scores.shape[:-1]] + scores.shape[-1:]
    is_causal = len(shape) > 1 and graph.chance(0.4)

    def visible(run, shape):
        if is_causal:
            return np.broadcast_to(np.tri(*shape[-2:], dtype=bool), shape).copy()
        kept = graph.rng.random(shape) < 0.6
        if np.isinf(hidden):
            kept[..., :1] = True
        return kept

    def added(run, shape):
        return np.where(visible(run, shape), np.float32(0), hidden)

    # Only a mask that the storage type cannot hold has to stay in f32, with the sum that it is in.
    with graph.kept_in_f32():
        mask = graph.drawn(shape, added if graph.chance(0.6) else visible)
        if mask.dtype == bool:
            masked = graph.emit("Where", mask, scores, graph.constant(hidden, np.float32))
        else:
            masked = graph.emit("Add", scores, mask)
    if hidden == np.finfo(np.float32).min or (hidden < -65504 and graph.dtype == "f16"):
        return masked
    return graph.emit("Identity", masked)


def masked_softmax(graph, x):
    require(x.rank > 0)
    return graph.emit("Softmax", _masked(graph, x), axis=-1)


def attention(graph, x):
    require(x.rank > 1 and not x.is_ever_empty)
    *batch, _, depth = x.shape
    batch = [size if graph.chance(0.8) else 1 for size in batch]
    length = graph.size()
    keys = graph.operand([*batch, length, depth], x.dtype)
    values = graph.operand([*batch, length, graph.size()], x.dtype)
    order = [*range(x.rank - 2), x.rank - 1, x.rank - 2]
    scores = graph.emit("MatMul", x, graph.emit("Transpose", keys, perm=order))
    scores = graph.emit("Mul", scores, graph.constant(size_in(0, depth) ** -0.5, x.dtype))
    if graph.chance(0.6):
        scores = _masked(graph, scores)
    return graph.emit("MatMul", graph.emit("Softmax", scores, axis=-1), values)


def image(graph, x):
    require(3 <= x.rank <= 5 and not x.is_ever_empty)
    _, channels, *plane = x.shape
    window = [min(graph.pick((1, 2, 3, 3, 5)), smallest(size)) for size in plane]
    settings = {
        "kernel_shape": window,
        "pads": [graph.between(0, size - 1) for size in 2 * window],
        "strides": [graph.pick((1, 1, 2, 3)) for _ in window],
    }
    op = graph.pick(("Conv", "Conv", "MaxPool", "AveragePool"))
    if op != "Conv":
        return graph.emit(op, x, **settings)
    require(isinstance(channels, int))
    groups = graph.pick([count for count in (1, 1, 3, channels) if channels % count == 0])
    shape = [groups * graph.pick((1, 2, 5, 16)), channels // groups, *window]
    weight = graph.operand(shape, x.dtype, scale=math.prod(shape[1:]) ** -0.5)
    # ONNX does not say whether the padding is multiplied by a weight, or skipped.
    require([np.isfinite(run.value).all() for run in weight.runs])
    return graph.emit("Conv", x, weight, group=groups, **settings)


STEPS = (
    *(function, function, function, function, with_number, with_number, divide_by_root),
    *(softmax, layer_norm, masked_softmax, attention, attention, image),
)
