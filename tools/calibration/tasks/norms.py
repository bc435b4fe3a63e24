"""Softmax and the norms, with their gradients. All but batch norms work along the last axes."""

from functools import partial
from math import prod

from xdsl.ir import SSAValue

from ....dialects import graph
from ....dialects.common.elements import Element
from .builder import Recipe, TaskBuilder, element_of, shape_of

_EPSILON = 1e-5


def _rows(b: TaskBuilder, index: int, columns: int) -> SSAValue:
    return b.floats(index, (b.task.input(index).count // columns, columns))


def _last_size(b: TaskBuilder) -> int:
    return b.task.input(0, rank=1).shape[-1]


def _inverse_root(b: TaskBuilder, variance: SSAValue) -> SSAValue:
    return b.apply("div", 1, b.apply("sqrt", b.apply("add", variance, _EPSILON)))


def _softmax(b: TaskBuilder) -> list[SSAValue]:
    return b.outputs(b.composite(graph.SoftmaxOp, _rows(b, 0, _last_size(b)), axis=1))


def _masked_softmax(b: TaskBuilder) -> list[SSAValue]:
    last = len(b.task.input(0, rank=1).shape) - 1
    scaled = b.product(b.floats(0), 0.125)
    scores = b.apply("where", b.cast(b.input(1), Element.BOOL), -1e4, scaled)
    return b.outputs(b.composite(graph.SoftmaxOp, scores, axis=last))


def _log_softmax(b: TaskBuilder) -> list[SSAValue]:
    x = _rows(b, 0, _last_size(b))
    shifted = b.apply("sub", x, b.reduce("max", x, 1))
    total = b.reduce("sum", b.apply("exp", shifted), 1)
    return b.outputs(b.apply("sub", shifted, b.apply("log", total)))


def _softmax_gradient(is_masked: bool, b: TaskBuilder) -> list[SSAValue]:
    b.task.expect(b.task.has(0))
    y = b.floats(0)
    dy = b.floats(1)
    dx = b.product(y, b.apply("sub", dy, b.reduce("sum", b.product(y, dy), -1)))
    if is_masked:
        dx = b.apply("where", b.cast(b.input(2), Element.BOOL), 0, b.product(dx, 0.125))
    return b.outputs(dx)


def _log_softmax_gradient(b: TaskBuilder) -> list[SSAValue]:
    dy, y = (_rows(b, index, _last_size(b)) for index in range(2))
    return b.outputs(b.apply("sub", dy, b.product(b.apply("exp", y), b.reduce("sum", dy, 1))))


def _add_rms_norm_bias(b: TaskBuilder) -> list[SSAValue]:
    columns = b.task.input(2).count
    x = _rows(b, 0, columns)
    total = b.apply("add", x, _rows(b, 1, columns))
    y = b.composite(graph.RmsNormOp, total, b.floats(2, (columns,)), epsilon=_EPSILON)
    if b.task.has(3):
        y = b.apply("add", y, b.floats(3, (columns,)))
    return [b.output(0, y), b.cast(total, element_of(x))]


def _add_layer_norm(b: TaskBuilder) -> list[SSAValue]:
    columns = b.task.input(2).count
    x = _rows(b, 0, columns)
    total = b.apply("add", x, _rows(b, 1, columns))
    scale, shift = (b.floats(index, (columns,)) for index in (2, 3))
    y = b.composite(graph.LayerNormOp, total, scale, shift, epsilon=_EPSILON)
    return [b.output(0, y), b.cast(total, element_of(x))]


def _rms_norm_gradient(b: TaskBuilder) -> list[SSAValue]:
    columns = b.task.input(3).count
    dy = _rows(b, 0, columns)
    inverse = _rows(b, 2, 1)
    normalised = b.product(_rows(b, 1, columns), inverse)
    scaled = b.product(dy, b.floats(3, (columns,)))
    along = b.product(normalised, b.mean(b.product(scaled, normalised), 1))
    dx = b.product(b.apply("sub", scaled, along), inverse)
    return b.outputs(dx, b.reduce("sum", b.product(dy, normalised), 0))


def _layer_norm_gradient(b: TaskBuilder, of_weights: bool) -> list[SSAValue]:
    """The inputs are dy, x, two statistics of each row, and the scale."""
    columns = b.task.input(4).count
    dy = _rows(b, 0, columns)
    inverse = _rows(b, 2, 1)
    normalised = b.product(b.apply("sub", _rows(b, 1, columns), _rows(b, 3, 1)), inverse)
    scaled = b.product(dy, b.floats(4, (columns,)))
    along = b.product(normalised, b.mean(b.product(scaled, normalised), 1))
    centred = b.apply("sub", scaled, b.mean(scaled, 1))
    dx = b.product(b.apply("sub", centred, along), inverse)
    if not of_weights:
        return b.outputs(dx, normalised)
    return b.outputs(dx, b.reduce("sum", b.product(dy, normalised), 0), b.reduce("sum", dy, 0))


def _layer_norm_weights_gradient(b: TaskBuilder) -> list[SSAValue]:
    dy, normalised = (_rows(b, index, b.task.output().count) for index in range(2))
    return b.outputs(b.reduce("sum", b.product(dy, normalised), 0), b.reduce("sum", dy, 0))


def _by_channel(b: TaskBuilder, index: int) -> SSAValue:
    """An image as `[outer, channels, inner]`."""
    operand = b.task.input(index, rank=2)
    shape = operand.shape
    axis = len(shape) - 1 if operand.layout in ("nhwc", "nc1hwc0") else 1
    return b.floats(index, (prod(shape[:axis]), shape[axis], prod(shape[axis + 1 :])))


def _of_channels(b: TaskBuilder, *indices: int) -> list[SSAValue]:
    return [_rows(b, index, 1) for index in indices]


def _channel_sum(b: TaskBuilder, x: SSAValue) -> SSAValue:
    return b.reduce("sum", b.reduce("sum", x, 2) if shape_of(x)[2] > 1 else x, 0)


def _batch_norm_sums(b: TaskBuilder) -> list[SSAValue]:
    x = _by_channel(b, 0)
    return b.outputs(_channel_sum(b, x), _channel_sum(b, b.product(x, x)))


def _batch_norm_apply(b: TaskBuilder) -> list[SSAValue]:
    """Scales and shifts each channel, given its statistics. Versions order those differently."""
    x = _by_channel(b, 0)
    scale, shift, mean, variance = _of_channels(b, 1, 2, 3, 4)
    factor = b.product(scale, _inverse_root(b, variance))
    offset = b.apply("sub", shift, b.product(mean, factor))
    return b.outputs(b.apply("add", b.product(x, factor), offset))


def _batch_norm_weights_gradient(b: TaskBuilder) -> list[SSAValue]:
    dy, x = (_by_channel(b, index) for index in range(2))
    mean, variance = _of_channels(b, 2, 3)
    normalised = b.product(b.apply("sub", x, mean), _inverse_root(b, variance))
    return b.outputs(_channel_sum(b, b.product(dy, normalised)), _channel_sum(b, dy))


def _batch_norm_input_gradient(b: TaskBuilder) -> list[SSAValue]:
    dy, x = (_by_channel(b, index) for index in range(2))
    d_scale, d_shift, scale, mean, variance = _of_channels(b, 2, 3, 4, 5, 6)
    outer, _, inner = shape_of(x)
    share = 1 / (outer * inner)
    inverse = _inverse_root(b, variance)
    along = b.product(b.apply("sub", x, mean), b.product(d_scale, inverse, share))
    centred = b.apply("sub", dy, b.product(d_shift, share))
    return b.outputs(b.product(b.apply("sub", centred, along), b.product(scale, inverse)))


RECIPES: dict[str, Recipe] = {
    "softmax": _softmax,
    "softmax_grad": partial(_softmax_gradient, False),
    "scaled_masked_softmax": _masked_softmax,
    "scaled_masked_softmax_grad": partial(_softmax_gradient, True),
    "log_softmax": _log_softmax,
    "log_softmax_grad": _log_softmax_gradient,
    "add_rms_norm_bias": _add_rms_norm_bias,
    "add_layer_norm": _add_layer_norm,
    "rms_norm_grad": _rms_norm_gradient,
    "layer_norm_grad": partial(_layer_norm_gradient, of_weights=True),
    "layer_norm_x_backprop": partial(_layer_norm_gradient, of_weights=False),
    "layer_norm_beta_gamma_backprop": _layer_norm_weights_gradient,
    "bn_training_reduce": _batch_norm_sums,
    "bn_training_update": _batch_norm_apply,
    "bn_infer": _batch_norm_apply,
    "bn_training_update_grad": _batch_norm_weights_gradient,
    "bn_training_reduce_grad": _batch_norm_input_gradient,
}
