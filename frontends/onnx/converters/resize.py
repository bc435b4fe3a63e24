"""Converters for Resize and Upsample.

Each axis is resampled by itself. The sources of each element, and their weights, follow from the
sizes alone, so they are constants. The chip gathers and sums.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from ....dialects.common.elements import Array
from ....dialects.common.sizes import Size
from ....dialects.graph.primitives import with_size
from ....errors import InputError
from ..node import Converter, Node, wrap_axis
from ..refusals import Unsupported
from ..values import Value, Values, dtype_of, expect_small, fixed, is_constant, is_float, shape_of

_F32 = np.dtype(np.float32)
_MAX_SEPARATE_SOURCES = 6
_PROBE_SIZE = 5
"""Whether a resize only repeats each element does not depend on the size."""
_COORDINATES = (
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_half_pixel_for_nn",
    "tf_crop_and_resize",
)
_ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "round_prefer_floor": lambda x: np.ceil(x - 0.5),
    "round_prefer_ceil": lambda x: np.floor(x + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}


@dataclass(frozen=True)
class _Method:
    mode: str
    coordinates: str
    rounding: str
    antialias: bool = False
    excludes_outside: bool = False
    cubic_slope: float = -0.75
    outside_value: float = 0.0


@dataclass(frozen=True)
class _Axis:
    number: int
    size: Size
    resized: Size
    scale: float | None
    """None if the sizes give it."""
    start: float = 0.0
    end: float = 1.0


def _coordinates(method: _Method, axis: _Axis, scale: float) -> Array:
    """Where each element of the result lies in the source. As in onnxruntime, this is in f32."""
    size = np.float32(fixed(axis.size))
    count = fixed(axis.resized)
    x = np.arange(count, dtype=np.float32)
    factor = np.float32(scale)
    match method.coordinates:
        case "asymmetric":
            return x / factor
        case "tf_half_pixel_for_nn":
            return (x + 0.5) / factor
        case "align_corners":
            return x * (size - 1) / np.float32(max(count - 1, 1))
        case "tf_crop_and_resize":
            start, end = np.float32(axis.start), np.float32(axis.end)
            if count == 1:
                return x + (start + end) * (size - 1) / 2
            return start * (size - 1) + x * (end - start) * (size - 1) / np.float32(count - 1)
        case "pytorch_half_pixel" if count == 1:
            return x
        case "half_pixel_symmetric":
            shift = size / 2 * (1 - np.float32(count) / (factor * size))
            return shift + (x + 0.5) / factor - 0.5
        case _:
            return (x + 0.5) / factor - 0.5


def _filter(method: _Method, distances: Array) -> Array:
    if method.mode == "linear":
        return np.maximum(1 - distances, 0)
    a = method.cubic_slope
    near = ((a + 2) * distances - (a + 3)) * distances**2 + 1
    far = ((a * distances - 5 * a) * distances + 8 * a) * distances - 4 * a
    return np.where(distances <= 1, near, np.where(distances < 2, far, 0))


def _sources(method: _Method, x: Array, size: int, scale: float) -> tuple[Array, Array]:
    """`[elements, sources]`: their positions, and their weights."""
    if method.mode == "nearest":
        rounding = method.rounding or ("ceil" if scale < 1 else "floor")
        nearest = np.clip(_ROUNDINGS[rounding](x), 0, size - 1)
        return nearest.astype(np.int32)[:, None], np.ones((len(x), 1))
    stretch = max(1 / scale, 1) if method.antialias else 1
    reach = math.ceil(stretch * (1 if method.mode == "linear" else 2))
    expect_small([len(x), 2 * reach])
    positions = np.floor(x)[:, None].astype(np.int64) + np.arange(1 - reach, reach + 1)
    weights = _filter(method, np.abs(positions - x[:, None].astype(np.float64)) / stretch)
    if method.excludes_outside:
        weights *= (positions >= 0) & (positions < size)
    totals = weights.sum(axis=1, keepdims=True)
    weights /= np.where(totals == 0, 1, totals)
    is_used = weights.any(axis=0)
    return np.clip(positions[:, is_used], 0, size - 1).astype(np.int32), weights[:, is_used]


def _repeated(values: Values, x: Value, axis: int, times: int) -> Value:
    shape = shape_of(x)
    before, after = shape[: axis + 1], shape[axis + 1 :]
    copies = values.broadcast(values.reshape(x, (*before, 1, *after)), (*before, times, *after))
    return values.reshape(copies, with_size(shape, axis, shape[axis] * times))


def _only_repeats(method: _Method, axis: _Axis, times: int) -> bool:
    size = axis.size if isinstance(axis.size, int) else _PROBE_SIZE
    if method.mode != "nearest" or method.coordinates == "tf_crop_and_resize":
        return False
    if method.coordinates == "align_corners" and size != axis.size:
        return False
    x = _coordinates(method, replace(axis, size=size, resized=size * times), times)
    positions, _ = _sources(method, x, size, times)
    return np.array_equal(positions[:, 0], np.arange(size * times) // times)


def _resampled(values: Values, x: Value, method: _Method, axis: _Axis) -> Value:
    times = axis.resized // axis.size if axis.size != 0 else 0
    is_multiple = isinstance(times, int) and axis.size * times == axis.resized
    if is_multiple and axis.scale in (None, times) and _only_repeats(method, axis, fixed(times)):
        return _repeated(values, x, axis.number, fixed(times))
    size = fixed(axis.size)
    count = fixed(axis.resized)
    if count == 0:
        return values.slice(x, axis.number, 0, 0, 1)
    expect_small([count])
    scale = count / size if axis.scale is None else axis.scale
    coordinates = _coordinates(method, axis, scale)
    positions, weights = _sources(method, coordinates, size, scale)
    later = (1,) * (len(shape_of(x)) - axis.number - 1)
    weights = weights.astype(np.float32).T.reshape(-1, count, *later)
    if len(weights) == 1:
        result = values.gather(x, positions[:, 0], axis.number)
    elif len(weights) <= _MAX_SEPARATE_SOURCES or is_constant(x):
        picked = (values.gather(x, column, axis.number) for column in positions.T)
        terms = [values.apply("mul", *pair) for pair in zip(picked, weights, strict=True)]
        result = reduce(lambda a, b: values.apply("add", a, b), terms)
    else:
        terms = values.apply("mul", values.gather(x, positions.T, axis.number), weights)
        result = values.reduce("sum", terms, [axis.number])
        result = values.reshape(result, with_size(shape_of(x), axis.number, count))
    is_inside = (coordinates >= 0) & (coordinates <= size - 1)
    if method.coordinates != "tf_crop_and_resize" or is_inside.all():
        return result
    outside = np.array(method.outside_value, dtype_of(result))
    return values.apply("where", is_inside.reshape(count, *later), result, outside)


def _resized(node: Node, method: _Method, axes: Sequence[_Axis]) -> Value:
    values = node.values
    x = node[0]
    dtype = dtype_of(x)
    if method.mode != "nearest" and not is_float(x):
        raise Unsupported(f"it can interpolate only floats, not {dtype.name}")
    changed = [
        axis
        for axis in axes
        if axis.size != axis.resized
        or axis.scale not in (None, 1)
        or (axis.start, axis.end) != (0, 1)
    ]
    is_turned = values.has_channels_last(x)
    if is_turned:
        changed = [replace(a, number=values.axis_with_channels_last(x, a.number)) for a in changed]
        x = values.channels_last(x)
    elif is_constant(x) and is_float(x):
        x = x.astype(_F32)
    # The innermost axis has the shortest runs, so it goes first, before an enlargement adds more.
    for axis in sorted(changed, key=lambda axis: -axis.number):
        x = _resampled(values, x, method, axis)
    x = values.cast(x, dtype)
    return values.channels_first(x) if is_turned else x


def _given(node: Node, index: int) -> list[Any]:
    """Exporters write an empty tensor for an input that they leave out."""
    value = node.optional(index)
    return [] if value is None or shape_of(value) == (0,) else node.known(index).tolist()


def _scaled(shape: Sequence[Size], numbers: Sequence[int], scales: Sequence[float]) -> list[_Axis]:
    axes: list[_Axis] = []
    for number, scale in zip(numbers, scales, strict=True):
        if not 0 < scale < math.inf:
            raise InputError(f"its scale {scale} must be positive")
        size = shape[number]
        if float(scale).is_integer():
            resized = size * int(scale)
        else:
            resized = int(np.float32(fixed(size)) * np.float32(scale))
        axes.append(_Axis(number, size, resized, scale))
    return axes


def _to_sizes(node: Node, numbers: Sequence[int], wanted: Sequence[Size]) -> list[_Axis]:
    shape = shape_of(node[0])
    policy = node.attributes.choice(
        "keep_aspect_ratio_policy", "stretch", "not_larger", "not_smaller"
    )
    pairs = list(zip(numbers, wanted, strict=True))
    if any(isinstance(size, int) and size < 0 for size in wanted):
        raise InputError(f"its sizes {wanted} must not be negative")
    if policy == "stretch":
        return [_Axis(number, shape[number], size, None) for number, size in pairs]
    ratios = (fixed(size) / fixed(shape[number]) for number, size in pairs)
    scale = min(ratios) if policy == "not_larger" else max(ratios)
    return [_Axis(n, shape[n], int(fixed(shape[n]) * scale + 0.5), scale) for n in numbers]


def _resize(node: Node) -> Value:
    if node.opset < 11:
        return _upsample(node)
    attributes = node.attributes
    method = _Method(
        attributes.choice("mode", "nearest", "linear", "cubic"),
        attributes.choice("coordinate_transformation_mode", *_COORDINATES),
        attributes.choice("nearest_mode", *_ROUNDINGS),
        bool(attributes.get("antialias")),
        bool(attributes.get("exclude_outside")),
        attributes.get("cubic_coeff_a", -0.75),
        attributes.get("extrapolation_value", 0.0),
    )
    shape = shape_of(node[0])
    numbers = [wrap_axis(axis, len(shape)) for axis in attributes.get("axes", range(len(shape)))]
    scales = _given(node, 2)
    wanted = _given(node, 3)
    if len(scales) + len(wanted) != len(numbers) or (scales and wanted):
        raise InputError(f"it needs either {len(numbers)} scales or {len(numbers)} sizes")
    attributes.ignore("keep_aspect_ratio_policy")  # It is only for sizes.
    axes = _scaled(shape, numbers, scales) if scales else _to_sizes(node, numbers, wanted)
    if method.coordinates == "tf_crop_and_resize":
        region = _given(node, 1)
        if len(region) != 2 * len(axes):
            raise InputError(f"its region needs {2 * len(axes)} numbers, not {len(region)}")
        axes = [replace(x, start=region[n], end=region[len(axes) + n]) for n, x in enumerate(axes)]
    return _resized(node, method, axes)


def _upsample(node: Node) -> Value:
    """Its nearest element is the one before when it enlarges, and else the one after."""
    shape = shape_of(node[0])
    scales = _given(node, 1) or node.attribute("scales")
    if len(scales) != len(shape):
        raise InputError(f"it needs {len(shape)} scales, not {len(scales)}")
    method = _Method(node.attributes.choice("mode", "nearest", "linear"), "asymmetric", rounding="")
    return _resized(node, method, _scaled(shape, range(len(shape)), scales))


CONVERTERS: dict[str, Converter] = {"Resize": _resize, "Upsample": _upsample}
