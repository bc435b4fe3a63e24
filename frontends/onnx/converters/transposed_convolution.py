"""The converter for ConvTranspose.

Along an axis with stride s, the results fall into s phases by their position modulo s. Each phase
is an ordinary convolution of the input with its own share of the filter, so no zeros are inserted
or multiplied. The phases are then interleaved.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ....dialects.common import sizes
from ....dialects.common.emitter import ceil_div
from ....dialects.common.windows import WindowAxis
from ....errors import InputError
from ..node import Converter, Node
from ..values import Value, dtype_of, fixed, shape_of
from .images import axis_settings, convolve, filter_window

_MAX_PHASES = 256


@dataclass(frozen=True)
class _Axis:
    size: int
    window: int
    stride: int
    dilation: int
    cut: int
    """How many of the first results are dropped."""
    resized: int

    @property
    def first_place(self) -> int:
        """Place q of phase r is the result at `q * stride + r`, before the cut."""
        return self.cut // self.stride

    @property
    def places(self) -> int:
        return ceil_div(self.cut + self.resized, self.stride) - self.first_place

    def taps(self, phase: int) -> list[int]:
        """The filter's positions that reach this phase, the last one first."""
        return [k for k in reversed(range(self.window)) if k * self.dilation % self.stride == phase]

    @property
    def has_equal_phases(self) -> bool:
        return self.stride == 1 or (self.dilation == 1 and self.window % self.stride == 0)

    def of_phase(self, phase: int) -> WindowAxis:
        taps = self.taps(phase)
        before = taps[0] * self.dilation // self.stride - self.first_place
        dilation = self.dilation // math.gcd(self.dilation, self.stride)
        return WindowAxis(self.size, len(taps), 1, dilation, before, self.places)


def _axes(node: Node, window: Sequence[int]) -> list[_Axis]:
    rank = len(window)
    strides, dilations, pads, mode = axis_settings(node, rank)
    extra = node.attributes.get("output_padding") or [0] * rank
    stated = list(node.attributes.get("output_shape") or [])[-rank:]
    axes: list[_Axis] = []
    for n, size in enumerate(map(fixed, shape_of(node[0])[2:])):
        whole = (size - 1) * strides[n] + (window[n] - 1) * dilations[n] + 1 + extra[n]
        if stated or mode.startswith("SAME"):
            resized = stated[n] if stated else size * strides[n]
            spare = max(whole - resized, 0)
            cut = spare // 2 if mode == "SAME_UPPER" else spare - spare // 2
            if not stated:
                resized = whole - spare
        else:
            cut, after = (0, 0) if mode == "VALID" else (pads[n], pads[rank + n])
            resized = whole - cut - after
        if resized < 1:
            raise InputError(f"its result would have {resized} elements along axis {n + 2}")
        axes.append(_Axis(size, window[n], strides[n], dilations[n], cut, resized))
    return axes


def _phases(
    node: Node, filters: Value, axes: Sequence[_Axis], phases: Sequence[Sequence[int]]
) -> Value:
    """`[batch, places..., phases, outputs]`, for phases whose windows are alike.

    `filters` is `[groups, outputs of a group, inputs of a group, window...]`.
    """
    values = node.values
    groups, each, inputs, *_ = map(fixed, shape_of(filters))
    batch = shape_of(node[0])[0]
    shape = batch, *(axis.places for axis in axes), len(phases), groups * each
    zero = np.zeros((), dtype_of(node[0]))
    if not all(axis.taps(own) for axis, own in zip(axes, phases[0], strict=True)):
        return values.broadcast(zero, shape)

    shares: list[Value] = []
    for phase in phases:
        share = filters
        for number, (axis, own) in enumerate(zip(axes, phase, strict=True), 3):
            share = values.gather(share, np.array(axis.taps(own)), number)
        shares.append(share)
    stacked = values.concat(shares, 1)
    weight = values.reshape(stacked, (groups * len(phases) * each, inputs, *shape_of(stacked)[3:]))

    image = values.channels_last(node[0])
    windows: list[WindowAxis] = []
    for number, (axis, own) in enumerate(zip(axes, phases[0], strict=True), 1):
        window = axis.of_phase(own)
        # Padding cannot be negative, so the input is cut instead.
        skipped = min(max(-window.before, 0), window.size)
        image = values.slice(image, number, skipped, window.size - skipped, 1)
        sides = window.window, 1, window.dilation, max(window.before, 0), window.places
        windows.append(WindowAxis(window.size - skipped, *sides))
    result = convolve(node, image, weight, windows, groups, zero)
    by_group = values.reshape(result, (shape_of(result)[0], groups, len(phases), each))
    if (bias := node.optional(2)) is not None and len(phases) == math.prod(x.stride for x in axes):
        repeated = values.broadcast(values.reshape(bias, (groups, 1, each)), shape_of(by_group)[1:])
        by_group = values.apply("add", by_group, repeated)
    return values.reshape(values.transpose(by_group, [0, 2, 1, 3]), shape)


def _transposed_convolution(node: Node) -> Value:
    values = node.values
    weight = node[1]
    groups = node.attributes.get("group", 1)
    channels, each, *_ = map(fixed, shape_of(weight))
    if groups < 1 or channels % groups or fixed(shape_of(node[0])[1]) != channels:
        raise InputError(
            f"a weight of {sizes.format_shape(shape_of(weight))} in {groups} groups does not suit "
            f"{shape_of(node[0])[1]} channels"
        )
    window = filter_window(node, weight)
    axes = _axes(node, window)
    rank = len(axes)
    strides = [axis.stride for axis in axes]
    filters = values.reshape(weight, (groups, channels // groups, each, *window))
    filters = values.transpose(filters, [0, 2, 1, *range(3, 3 + rank)])

    phases = list(itertools.product(*map(range, strides)))
    if all(axis.has_equal_phases for axis in axes):
        result = _phases(node, filters, axes, phases)
    elif len(phases) > _MAX_PHASES:
        raise InputError(f"its strides give {len(phases)} phases, over the limit of {_MAX_PHASES}")
    else:
        result = values.concat([_phases(node, filters, axes, [x]) for x in phases], rank + 1)
        if (bias := node.optional(2)) is not None:
            result = values.apply("add", result, bias)

    batch = shape_of(node[0])[0]
    places = [axis.places for axis in axes]
    result = values.reshape(result, (batch, *places, *strides, groups * each))
    interleaved = (n for axis in range(1, rank + 1) for n in (axis, rank + axis))
    result = values.transpose(result, [0, *interleaved, 2 * rank + 1])
    result = values.reshape(result, (batch, *(x.places * x.stride for x in axes), groups * each))
    for number, axis in enumerate(axes, 1):
        result = values.slice(result, number, axis.cut % axis.stride, axis.resized, 1)
    return values.channels_first(result)


CONVERTERS: dict[str, Converter] = {"ConvTranspose": _transposed_convolution}
