"""Converters for constants, for views, and for the operations that compute shapes."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from ...dialects.common import sizes
from ...dialects.common.sizes import Shape, Size
from ...dialects.graph.primitives import with_size
from ...errors import InputError
from ..onnx.values import Value, fixed, known_sizes, shape_of
from .indexing import slice_at
from .literals import parse_constant
from .operation import Converter, Site, Tensor


def _constant(site: Site) -> Tensor:
    values, shape = parse_constant(site.text("value"))
    return Tensor(values, tuple(shape))


def _aligned(site: Site, x: Tensor) -> Value:
    """Its value, with the rank that it stands for."""
    own = shape_of(x.value)
    return site.values.reshape(x.value, (1,) * (len(x.shape) - len(own)) + own)


def _broadcast(site: Site, shape: Sequence[Size]) -> Tensor:
    x = site[0]
    axes = site.integers("broadcast_dimensions")
    shape = list(shape)
    for size, axis in zip(x.shape, axes, strict=True):
        if size != 1:
            shape[axis] = site.values.agree(size, shape[axis])
    iota_axis = None
    if x.iota_axis is not None and x.shape[x.iota_axis] == shape[axes[x.iota_axis]]:
        iota_axis = axes[x.iota_axis]
    if axes == list(range(len(shape) - len(axes), len(shape))):
        return Tensor(x.value, tuple(shape), iota_axis=iota_axis)
    value = _aligned(site, x)
    own = dict(zip(axes, shape_of(value), strict=True))
    if axes != sorted(axes):
        value = site.values.transpose(value, np.argsort(axes).tolist())
    small = [own.get(axis, 1) for axis in range(len(shape))]
    # Leading axes of size 1 would hide from later passes that it is a bias or a number.
    while small and small[0] == 1 and isinstance(value, np.ndarray):
        small.pop(0)
    return Tensor(site.values.reshape(value, small), tuple(shape), iota_axis=iota_axis)


def _reshape(site: Site, shape: Sequence[Size]) -> Tensor:
    x = site[0]
    site.values.agree(sizes.product(x.shape), sizes.product(shape))
    if not shape_of(x.value):
        return Tensor(x.value, tuple(shape))
    if tuple(shape[len(shape) - len(x.shape) :]) == x.shape:  # It only adds leading axes.
        return Tensor(x.value, tuple(shape))
    return Tensor.of(site.values.reshape(site.whole(x), shape))


def _transpose(site: Site) -> Tensor:
    order = site.integers("permutation")
    shape = tuple(site[0].shape[axis] for axis in order)
    if not shape_of(site[0].value):
        return Tensor(site[0].value, shape)
    return Tensor(site.values.transpose(_aligned(site, site[0]), order), shape)


def _iota(site: Site, shape: Sequence[Size]) -> Tensor:
    axis = site.integer("iota_dimension")
    dtype, _ = site.result_type()
    positions = site.values.cast(site.values.positions(tuple(shape), axis), dtype)
    return Tensor(positions, tuple(shape), iota_axis=axis)


def _slice(
    site: Site, starts: Sequence[Size], limits: Sequence[Size], steps: Sequence[Size]
) -> Tensor:
    x = site.whole(site[0])
    for axis, (start, limit, step) in enumerate(
        zip(starts, limits, map(fixed, steps), strict=True)
    ):
        site.values.require(limit, shape_of(x)[axis])
        x = site.values.slice(x, axis, start, (limit - start + step - 1) // step, step)
    return Tensor.of(x)


def _static_slice(site: Site) -> Tensor:
    return _slice(site, *map(site.integers, ("start_indices", "limit_indices", "strides")))


def _real_dynamic_slice(site: Site) -> Tensor:
    if site.known(site[1]) is not None:
        return _slice(site, site.sizes(1), site.sizes(2), site.sizes(3))
    if set(site.sizes(3)) != {1}:
        raise InputError("a slice whose start depends on data must have strides of 1")
    # JAX writes the limits as the starts plus the sizes.
    start, added = site[2].sum_of or (None, site[2])
    known = site.known(added) if start is site[1].value else None
    counts: Sequence[Size] = site.static_shape if known is None else known.tolist()
    starts = site.whole(site[1])
    each = [site.values.gather(starts, np.array(axis), 0) for axis in range(len(counts))]
    return Tensor.of(slice_at(site, site.whole(site[0]), each, counts))


def _concatenate(site: Site) -> Tensor:
    parts = [site.whole(x) for x in site.operands]
    return Tensor.of(site.values.concat(parts, site.integer("dimension")))


def _reverse(site: Site) -> Tensor:
    x = site.whole(site[0])
    for axis in site.integers("dimensions"):
        x = site.values.gather(x, _descending(site, shape_of(x)[axis]), axis)
    return Tensor.of(x)


def _descending(site: Site, count: Size) -> Value:
    return site.values.apply("sub", known_sizes(count - 1), site.values.positions((count,), 0))


def padded(
    site: Site, x: Value, fill: Value, axis: int, low: int, high: int, interior: int
) -> Value:
    """Negative padding removes elements."""
    values = site.values
    shape = shape_of(x)
    if interior:
        spaced = values.reshape(x, (*shape[: axis + 1], 1, *shape[axis + 1 :]))
        spaced = values.padded(spaced, axis + 1, 0, interior, fill)
        x = values.reshape(spaced, with_size(shape, axis, shape[axis] * (interior + 1)))
        high -= interior
    x = values.padded(x, axis, max(low, 0), max(high, 0), fill)
    return values.slice(x, axis, max(-low, 0), shape_of(x)[axis] + min(low, 0) + min(high, 0), 1)


def _pad(site: Site) -> Tensor:
    if len(site.operands) > 2:
        widths = [list(map(fixed, site.sizes(index))) for index in (2, 3, 4)]
    else:
        widths = map(site.integers, ("edge_padding_low", "edge_padding_high", "interior_padding"))
    x = site.whole(site[0])
    for axis, own in enumerate(zip(*widths, strict=True)):
        x = padded(site, x, site[1].value, axis, *own)
    return Tensor.of(x)


def _of_sizes(site: Site, values: Size | Sequence[Size]) -> Tensor:
    dtype, _ = site.result_type()
    return Tensor.of(site.values.cast(known_sizes(values), dtype))


def _broadcast_shapes(site: Site) -> Shape:
    def joined(a: Size, b: Size) -> Size:
        return b if a == 1 else a if b == 1 else site.values.agree(a, b)

    shapes = [site.sizes(index) for index in range(len(site.operands))]
    rank = max(map(len, shapes))
    columns = zip(*([1] * (rank - len(shape)) + shape for shape in shapes), strict=True)
    return tuple(reduce(joined, column) for column in columns)


def _witness(site: Site) -> Tensor:
    _broadcast_shapes(site)  # It adds what each run must check.
    return Tensor.of(np.array(True))


def _from_elements(site: Site) -> Tensor:
    parts = [site.values.reshape(x.value, [1]) for x in site.operands]
    return Tensor.of(site.values.reshape(site.values.concat(parts, 0), site.static_shape))


def _extract(site: Site) -> Tensor:
    x = site.whole(site[0])
    for index in site.operands[1:]:
        x = site.values.gather(x, index.value, 0)
    return Tensor.of(x)


CONVERTERS: dict[str, Converter] = {
    "stablehlo.constant": _constant,
    "arith.constant": _constant,
    "stablehlo.broadcast_in_dim": lambda site: _broadcast(site, site.static_shape),
    "stablehlo.dynamic_broadcast_in_dim": lambda site: _broadcast(site, site.sizes(1)),
    "stablehlo.reshape": lambda site: _reshape(site, site.static_shape),
    "stablehlo.dynamic_reshape": lambda site: _reshape(site, site.sizes(1)),
    "stablehlo.iota": lambda site: _iota(site, site.static_shape),
    "stablehlo.dynamic_iota": lambda site: _iota(site, site.sizes(0)),
    "stablehlo.transpose": _transpose,
    "stablehlo.slice": _static_slice,
    "stablehlo.real_dynamic_slice": _real_dynamic_slice,
    "stablehlo.concatenate": _concatenate,
    "stablehlo.reverse": _reverse,
    "stablehlo.pad": _pad,
    "stablehlo.dynamic_pad": _pad,
    "stablehlo.get_dimension_size": lambda site: _of_sizes(
        site, site[0].shape[site.integer("dimension")]
    ),
    "tensor.dim": lambda site: _of_sizes(site, site[0].shape[fixed(site.sizes(1)[0])]),
    "tensor.from_elements": _from_elements,
    "tensor.extract": _extract,
    "tensor.cast": lambda site: site[0],
    "shape.shape_of": lambda site: _of_sizes(site, site[0].shape),
    "shape.const_shape": lambda site: _of_sizes(site, site.integers("shape")),
    "shape.num_elements": lambda site: _of_sizes(site, sizes.product(site.sizes(0))),
    "shape.broadcast": lambda site: _of_sizes(site, _broadcast_shapes(site)),
    "shape.cstr_broadcastable": _witness,
}
