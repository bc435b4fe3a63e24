"""Converters for matrix products and convolutions."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...dialects.common import sizes
from ...dialects.common.windows import WindowAxis, most_places
from ...errors import InputError
from ..onnx.converters.contractions import multiply
from ..onnx.converters.images import convolve
from ..onnx.values import Value, dtype_of, fixed, is_float, shape_of
from .operation import Converter, Site, Tensor
from .shapes import padded


@dataclass(frozen=True)
class _Factor:
    value: Value
    batch: Sequence[int]
    summed: Sequence[int]

    @property
    def free(self) -> list[int]:
        axes = range(len(shape_of(self.value)))
        return [axis for axis in axes if axis not in (*self.batch, *self.summed)]

    @property
    def suits_the_left(self) -> int:
        """A left operand is best computed, and summed along its last axis."""
        ends_in_sum = len(shape_of(self.value)) - 1 in self.summed
        return ends_in_sum + 2 * (not isinstance(self.value, np.ndarray))

    def extents(self, axes: Sequence[int]) -> list[sizes.Size]:
        return [shape_of(self.value)[axis] for axis in axes]


def _in_result_type(site: Site, x: Value) -> Value:
    """The cube sums in f32 or i32, and rounds once. So narrow operands of one type stay narrow."""
    types = {dtype_of(operand.value) for operand in site.operands[:2]}
    dtype, _ = site.result_type()
    is_exact = types == {dtype} or (types == {np.dtype(np.int8)} and dtype == np.int32)
    return x if is_exact else site.values.cast(x, dtype)


def _product(site: Site, left: _Factor, right: _Factor) -> Tensor:
    values = site.values
    # JAX orders the operands of an einsum for its result's sake, even if that transposes both.
    is_swapped = right.suits_the_left > left.suits_the_left
    a, b = (right, left) if is_swapped else (left, right)
    batch = a.extents(a.batch)
    rows = a.extents(a.free)
    columns = b.extents(b.free)
    x = values.transpose(a.value, [*a.batch, *a.free, *a.summed])
    y = values.transpose(b.value, [*b.batch, *b.summed, *b.free])
    # Without a batch, the left operand may keep its leading axes.
    own_rows = rows if rows and not batch else [sizes.product(rows)]
    x = values.reshape(x, (*batch, *own_rows, sizes.product(a.extents(a.summed))))
    y = values.reshape(
        y, (*b.extents(b.batch), sizes.product(b.extents(b.summed)), sizes.product(columns))
    )
    product = multiply(site.node(), _in_result_type(site, x), _in_result_type(site, y))
    product = values.reshape(product, (*shape_of(product)[: len(batch)], *rows, *columns))
    if is_swapped:
        axes = list(range(len(shape_of(product))))
        split = len(batch) + len(rows)
        product = values.transpose(
            product, [*axes[: len(batch)], *axes[split:], *axes[len(batch) : split]]
        )
    return Tensor.of(values.cast(product, site.result_type()[0]))


def _dot_general(site: Site) -> Tensor:
    field = site.fields("dot_dimension_numbers")
    left, right = (
        _Factor(
            site.whole(x),
            field(f"{side}_batching_dimensions"),
            field(f"{side}_contracting_dimensions"),
        )
        for side, x in zip(("lhs", "rhs"), site.operands, strict=True)
    )
    return _product(site, left, right)


def _dot(site: Site) -> Tensor:
    left = _Factor(site.whole(site[0]), [], [len(site[0].shape) - 1])
    return _product(site, left, _Factor(site.whole(site[1]), [], [0]))


def _convolution(site: Site) -> Tensor:
    values = site.values
    layouts = re.findall(r"\[([^]]*)\]", site.text("dimension_numbers"))
    image_axes, kernel_axes, result_axes = (x.replace(" ", "").split(",") for x in layouts)
    spatial = [str(axis) for axis in range(len(image_axes) - 2)]
    rank = len(spatial)
    if site.integer("batch_group_count", 1) != 1:
        raise InputError("groups of the batch are not supported")
    image = _in_result_type(site, site.whole(site[0]))
    if not is_float(image):
        raise InputError("it is supported on floats")
    if image_axes == ["b", "f", *spatial]:
        image = values.channels_last(image)
    else:
        image = values.transpose(image, [image_axes.index(x) for x in ("b", *spatial, "f")])
    kernel = _in_result_type(site, site.whole(site[1]))
    kernel = values.transpose(kernel, [kernel_axes.index(x) for x in ("o", "i", *spatial)])

    zero = np.zeros((), dtype_of(image))
    pads = site.integers("padding", [0] * 2 * rank)
    axes: list[WindowAxis] = []
    for n, window in enumerate(map(fixed, shape_of(kernel)[2:])):
        step, spacing, dilation = (
            site.integers(name, [1] * rank)[n]
            for name in ("window_strides", "lhs_dilation", "rhs_dilation")
        )
        if site.integers("window_reversal", [0] * rank)[n]:
            kernel = values.gather(kernel, np.arange(window)[::-1], n + 2)
        low, high = pads[2 * n : 2 * n + 2]
        image = padded(site, image, zero, n + 1, min(low, 0), min(high, 0), spacing - 1)
        size = fixed(shape_of(image)[n + 1])
        places = most_places(size + max(low, 0) + max(high, 0), window, step, dilation)
        axes.append(WindowAxis(size, window, step, dilation, max(low, 0), places))

    groups = site.integer("feature_group_count", 1)
    result = convolve(site.node(), image, kernel, axes, groups, zero)
    places = [axis.places for axis in axes]
    result = values.reshape(result, (shape_of(image)[0], *places, shape_of(result)[-1]))
    if result_axes == ["b", "f", *spatial]:
        return Tensor.of(values.channels_first(result))
    return Tensor.of(values.transpose(result, [["b", *spatial, "f"].index(x) for x in result_axes]))


CONVERTERS: dict[str, Converter] = {
    "stablehlo.dot_general": _dot_general,
    "stablehlo.dot": _dot,
    "stablehlo.convolution": _convolution,
}
