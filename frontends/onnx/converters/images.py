"""Converters for convolution and pooling.

They work with the channels last, where a window is a few long runs of memory, and give a transposed
view of their result. `Values.apply` keeps elementwise work in that order, so the transposes between
two layers cancel. `graph-plan-convolutions` then takes the padding and the windows into kernels.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from ....dialects import graph
from ....dialects.common import sizes
from ....dialects.common.elements import Array
from ....dialects.common.windows import WindowAxis
from ....dialects.model import TensorType
from ....errors import InputError
from ..node import Converter, Node
from ..values import Value, Values, dtype_of, element_of, fixed, shape_of
from .contractions import multiply

_FEWEST_CHANNELS_TO_POOL_AT_ONCE = 8
_WIDEST_WINDOW_TO_POOL_AT_ONCE = 16


@dataclass(frozen=True)
class PaddedAxis(WindowAxis):
    stated_after: int
    """The padding that the node asks for. `ceil_mode` may go past it, and a step may stop short."""


def axis_settings(node: Node, rank: int) -> tuple[list[int], list[int], list[int], str]:
    """The node's strides, dilations, pads and auto_pad."""
    get = node.attributes.get
    steps, dilations = (get(name) or [1] * rank for name in ("strides", "dilations"))
    pads = get("pads") or [0] * 2 * rank
    mode = node.attributes.choice("auto_pad", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
    count = len(shape_of(node[0])) - 2
    if not rank or {count, len(steps), len(dilations), len(pads) / 2} != {rank}:
        raise InputError(f"its window, strides, dilations and pads must be for {count} axes")
    if min(*steps, *dilations) < 1 or min(pads) < 0:
        raise InputError("its window, strides and dilations must be positive, and no pad negative")
    return steps, dilations, pads, mode


def window_axes(node: Node, windows: Sequence[int]) -> list[PaddedAxis]:
    rank = len(windows)
    steps, dilations, pads, mode = axis_settings(node, rank)
    if min(windows) < 1:
        raise InputError("its window, strides and dilations must be positive, and no pad negative")
    axes: list[PaddedAxis] = []
    for n, size in enumerate(map(fixed, shape_of(node[0])[2:])):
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
        if node.attributes.get("ceil_mode") and room % step and count * step < size + before:
            count += 1
        if count < 1:
            raise InputError(f"a window of {span} does not fit an axis of size {size}")
        axes.append(PaddedAxis(size, windows[n], step, dilations[n], before, count, after))
    return axes


def windows_of(
    values: Values, x: Value, first: int, axes: Sequence[WindowAxis], fill: Value
) -> Value:
    """Over the axes from `first` on. They become the places, and then the positions."""
    shape = shape_of(x)
    for number, axis in enumerate(axes, first):
        x = values.padded(x, number, axis.before, axis.after, fill)
    own = (*(axis.places for axis in axes), *(axis.window for axis in axes))
    type = TensorType.of(element_of(x), (*shape[:first], *own, *shape[first + len(axes) :]))
    if all(axis.window == 1 for axis in axes) and sizes.product(shape_of(x)) == type.count:
        return values.reshape(x, type.shape)
    steps = [axis.step for axis in axes]
    dilations = [axis.dilation for axis in axes]
    op = graph.WindowsOp([values.tensor(x)], type, axis=first, steps=steps, dilations=dilations)
    return values.build.add(op)


def filter_window(node: Node, weight: Value) -> list[int]:
    window = list(map(fixed, shape_of(weight)[2:]))
    if (stated := node.attributes.get("kernel_shape", window)) != window:
        raise InputError(f"its attribute 'kernel_shape' is {stated}, but its weight has {window}")
    return window


def groups_of(node: Node, weight: Value) -> int:
    groups = node.attributes.get("group", 1)
    outputs, inputs, *_ = map(fixed, shape_of(weight))
    channels = shape_of(node[0])[1]
    if groups < 1 or outputs % groups or fixed(channels) != inputs * groups:
        raise InputError(
            f"a weight of {sizes.format_shape(shape_of(weight))} in {groups} groups does not suit "
            f"{channels} channels"
        )
    return groups


def convolve(
    node: Node, image: Value, weight: Value, axes: Sequence[WindowAxis], groups: int, fill: Value
) -> Value:
    """`[places, outputs]`, for an image with its channels last and a weight as Conv has it."""
    values = node.values
    outputs, inputs, *window = map(fixed, shape_of(weight))
    positions = math.prod(window)
    places = shape_of(image)[0] * math.prod(axis.places for axis in axes)
    each = outputs // groups
    if inputs == 1 < groups and element_of(image).is_float:
        # Each channel is repeated for each of its filters.
        repeated = values.reshape(image, (*shape_of(image), 1))
        repeated = values.broadcast(repeated, (*shape_of(image), each))
        image = values.reshape(repeated, (*shape_of(image)[:-1], outputs)) if each > 1 else image
        windows = windows_of(values, image, 1, axes, fill)
        weight = values.transpose(values.reshape(weight, [outputs, positions]), [1, 0])
        terms = values.apply("mul", values.reshape(windows, [places, positions, outputs]), weight)
        return values.reshape(values.reduce("sum", terms, [1]), [places, outputs])

    windows = windows_of(values, image, 1, axes, fill)
    depth = positions * inputs
    weight = values.reshape(weight, [groups, each, inputs, positions])
    weight = values.transpose(weight, [0, 3, 2, 1])
    if groups == 1:
        rows = values.reshape(windows, [places, depth])
        return multiply(node, rows, values.reshape(weight, [depth, outputs]))
    rows = values.reshape(windows, [places, positions, groups, inputs])
    rows = values.reshape(values.transpose(rows, [2, 0, 1, 3]), [groups, places, depth])
    product = multiply(node, rows, values.reshape(weight, [groups, depth, each]))
    return values.reshape(values.transpose(product, [1, 0, 2]), [places, outputs])


def as_image(node: Node, result: Value, axes: Sequence[WindowAxis]) -> Value:
    """From `[places, channels]`."""
    shape = shape_of(node[0])[0], *(axis.places for axis in axes), shape_of(result)[-1]
    return node.values.channels_first(node.values.reshape(result, shape))


def convolution(node: Node) -> Value:
    values = node.values
    groups = groups_of(node, node[1])
    axes = window_axes(node, filter_window(node, node[1]))
    zero = np.zeros((), dtype_of(node[0]))
    result = convolve(node, values.channels_last(node[0]), node[1], axes, groups, zero)
    if (bias := node.optional(2)) is not None:
        result = values.apply("add", result, bias)
    return as_image(node, result, axes)


def pooled(values: Values, kind: str, x: Value, axes: Sequence[WindowAxis]) -> Value:
    """The `sum` or `max` of each window of an image that has its channels last.

    Unless one stencil can take whole windows, one axis after another reads less.
    """
    fill = np.array(-math.inf if kind == "max" else 0, dtype_of(x))
    at_once = (
        len(axes) == 2
        and sizes.nominal(shape_of(x)[-1]) >= _FEWEST_CHANNELS_TO_POOL_AT_ONCE
        and max(axis.reach for axis in axes) <= _WIDEST_WINDOW_TO_POOL_AT_ONCE
    )
    for first, own in [(1, axes)] if at_once else enumerate(([axis] for axis in axes), 1):
        windows = windows_of(values, x, first, own, fill)
        positions = range(first + len(own), first + 2 * len(own))
        shape = [size for axis, size in enumerate(shape_of(windows)) if axis not in positions]
        x = values.reshape(values.reduce(kind, windows, positions), shape)
    return x


def _pool(kind: str, node: Node) -> Value:
    values = node.values
    dtype = element_of(node[0]).dtype
    node.attributes.ignore("storage_order")  # It is for the output of indices, which is refused.
    x = values.channels_last(node[0])
    axes = window_axes(node, node.attribute("kernel_shape"))
    x = x if element_of(x).is_float else values.cast(x, np.dtype(np.float32))
    x = pooled(values, kind, x, axes)
    for number, axis in enumerate(axes if kind == "sum" else (), 1):
        counts = _counted(axis, node.attributes.get("count_include_pad", 0))
        # A 16-bit float cannot hold every count.
        counts = counts.astype(dtype if counts.max() <= 256 else np.float32)
        x = values.apply("div", x, counts.reshape(-1, *[1] * (len(axes) + 1 - number)))
    return values.channels_first(values.cast(x, dtype))


def _counted(axis: PaddedAxis, with_padding: bool) -> Array:
    """How many elements each window averages; one number if all agree."""
    before, after = (axis.before, axis.stated_after) if with_padding else (0, 0)
    counts = ((-before <= axis.elements) & (axis.elements < axis.size + after)).sum(axis=1)
    return counts[:1] if np.ptp(counts) == 0 else counts


def _global_pool(kind: str, node: Node) -> Value:
    values = node.values
    axes = range(1, len(shape_of(node[0])) - 1)
    return values.channels_first(values.reduce(kind, values.channels_last(node[0]), axes))


CONVERTERS: dict[str, Converter] = {
    "Conv": convolution,
    "MaxPool": partial(_pool, "max"),
    "AveragePool": partial(_pool, "sum"),
    "GlobalMaxPool": partial(_global_pool, "max"),
    "GlobalAveragePool": partial(_global_pool, "mean"),
}
