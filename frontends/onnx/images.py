"""Converters for convolution and pooling.

They work with the channels last, where a window is a few long runs of memory, and give a transposed
view of their result. `Values.apply` keeps elementwise work in that order, so the transposes between
two layers cancel.
"""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from ...dialects import graph
from ...dialects.common import sizes
from ...dialects.common.elements import Array
from ...dialects.model import TensorType
from ...errors import InputError
from .contractions import multiply
from .node import Converter, Node
from .values import Value, element_of, fixed, shape_of


@dataclass(frozen=True)
class _Axis:
    size: int
    window: int
    step: int
    dilation: int
    before: int
    after: int
    count: int

    @property
    def beyond(self) -> int:
        """How far the last window reaches past the input. `ceil_mode` may go past the padding."""
        reach = (self.count - 1) * self.step + (self.window - 1) * self.dilation + 1
        return max(reach - self.before - self.size, 0)


def _axes(node: Node, windows: list[int]) -> list[_Axis]:
    get = node.attributes.get
    rank = len(windows)
    extents = shape_of(node[0])[2:]
    steps, dilations = (get(name) or [1] * rank for name in ("strides", "dilations"))
    pads = get("pads") or [0] * 2 * rank
    mode = node.attributes.choice("auto_pad", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
    if not rank or {len(extents), len(steps), len(dilations), len(pads) / 2} != {rank}:
        raise InputError(f"its window, strides, dilations and pads must be for {len(extents)} axes")
    if min(*windows, *steps, *dilations) < 1 or min(pads) < 0:
        raise InputError("its window, strides and dilations must be positive, and no pad negative")
    axes: list[_Axis] = []
    for n, size in enumerate(map(fixed, extents)):
        span = (windows[n] - 1) * dilations[n] + 1
        step = steps[n]
        before, after = (0, 0) if mode == "VALID" else (pads[n], pads[rank + n])
        if mode in ("SAME_UPPER", "SAME_LOWER"):
            last_start = (size - 1) // step * step
            total = max(last_start + span - size, 0)
            before = (total + (mode == "SAME_LOWER")) // 2
            after = total - before
        room = size + before + after - span
        count = room // step + 1
        if get("ceil_mode") and room % step and count * step < size + before:
            count += 1
        if count < 1:
            raise InputError(f"a window of {span} does not fit an axis of size {size}")
        axes.append(_Axis(size, windows[n], step, dilations[n], before, after, count))
    return axes


def _windows(node: Node, x: Value, first: int, axes: list[_Axis], fill: float) -> Value:
    values = node.values
    shape = shape_of(x)
    for number, axis in enumerate(axes, first):
        x = values.padded(x, number, axis.before, axis.beyond, np.array(fill, element_of(x).dtype))
    own = (*(axis.count for axis in axes), *(axis.window for axis in axes))
    type = TensorType.of(element_of(x), (*shape[:first], *own, *shape[first + len(axes) :]))
    if all((axis.window, axis.step) == (1, 1) for axis in axes):
        return values.reshape(x, type.shape)
    steps = [axis.step for axis in axes]
    dilations = [axis.dilation for axis in axes]
    op = graph.WindowsOp([values.tensor(x)], type, axis=first, steps=steps, dilations=dilations)
    return values.build.add(op)


def _convolution(node: Node) -> Value:
    values = node.values
    weight = node[1]
    groups = node.attributes.get("group", 1)
    outputs, inputs, *window = map(fixed, shape_of(weight))
    batch, channels, *_ = shape_of(node[0])
    if groups < 1 or outputs % groups or fixed(channels) != inputs * groups:
        raise InputError(
            f"a weight of {sizes.format_shape(shape_of(weight))} in {groups} groups does not suit "
            f"{channels} channels"
        )
    if (stated := node.attributes.get("kernel_shape", window)) != window:
        raise InputError(f"its attribute 'kernel_shape' is {stated}, but its weight has {window}")
    axes = _axes(node, window)
    positions = math.prod(window)
    patches = _windows(node, values.channels_last(node[0]), 1, axes, 0)
    pixels = batch * math.prod(axis.count for axis in axes)
    each = outputs // groups
    weight = values.transpose(
        values.reshape(weight, [groups, each, inputs, positions]), [0, 3, 2, 1]
    )
    if groups == 1:
        rows = values.reshape(patches, [pixels, positions * inputs])
        result = multiply(node, rows, values.reshape(weight, [positions * inputs, outputs]))
    elif inputs == each == 1:
        weight = values.transpose(values.reshape(weight, [groups, positions]), [1, 0])
        terms = values.apply("mul", values.reshape(patches, [pixels, positions, groups]), weight)
        result = values.reduce("sum", terms, [1])
    else:
        rows = values.reshape(patches, [pixels, positions, groups, inputs])
        rows = values.reshape(
            values.transpose(rows, [2, 0, 1, 3]), [groups, pixels, positions * inputs]
        )
        product = multiply(node, rows, values.reshape(weight, [groups, positions * inputs, each]))
        result = values.transpose(product, [1, 0, 2])
    result = values.reshape(result, [pixels, outputs])
    if (bias := node.optional(2)) is not None:
        result = values.apply("add", result, bias)
    return values.channels_first(values.reshape(result, [batch, *(a.count for a in axes), outputs]))


def _pool(kind: str, node: Node) -> Value:
    """One axis after another, which reads less than whole windows would."""
    values = node.values
    dtype = element_of(node[0]).dtype
    node.attributes.ignore("storage_order")  # It is for the output of indices, which is refused.
    x = values.channels_last(node[0])
    axes = _axes(node, node.attribute("kernel_shape"))
    x = x if element_of(x).is_float else values.cast(x, np.dtype(np.float32))
    for number, axis in enumerate(axes, 1):
        windows = _windows(node, x, number, [axis], -math.inf if kind == "max" else 0)
        shape = shape_of(windows)
        x = values.reduce(kind, windows, [number + 1])
        x = values.reshape(x, (*shape[: number + 1], *shape[number + 2 :]))
        if kind == "sum":
            counts = _counted(axis, node.attributes.get("count_include_pad", 0))
            # A 16-bit float cannot hold every count.
            counts = counts.astype(dtype if counts.max() <= 256 else np.float32)
            x = values.apply("div", x, counts.reshape(-1, *[1] * (len(axes) + 1 - number)))
    return values.channels_first(values.cast(x, dtype))


def _counted(axis: _Axis, with_padding: bool) -> Array:
    """How many elements each window averages; one number if all agree."""
    at = np.add.outer(np.arange(axis.count) * axis.step, np.arange(axis.window) * axis.dilation)
    low, high = (0, axis.after) if with_padding else (axis.before, 0)
    counts = ((low <= at) & (at < axis.before + axis.size + high)).sum(axis=1)
    return counts[:1] if np.ptp(counts) == 0 else counts


def _global_pool(kind: str, node: Node) -> Value:
    values = node.values
    axes = range(1, len(shape_of(node[0])) - 1)
    return values.channels_first(values.reduce(kind, values.channels_last(node[0]), axes))


CONVERTERS: dict[str, Converter] = {
    "Conv": _convolution,
    "MaxPool": partial(_pool, "max"),
    "AveragePool": partial(_pool, "sum"),
    "GlobalMaxPool": partial(_global_pool, "max"),
    "GlobalAveragePool": partial(_global_pool, "mean"),
}
