"""The converter for GridSample.

The chip works out each sample's neighbours and their weights, looks those up, and sums them.
"""

from dataclasses import dataclass

import numpy as np

from ....dialects.common import sizes
from ....dialects.common.sizes import Size
from ....errors import InputError
from ..node import Converter, Node
from ..refusals import Unsupported
from ..values import Value, dtype_of, is_float, known_sizes, shape_of
from .formula import Formula

_F32 = np.dtype(np.float32)
_I32 = np.dtype(np.int32)
_FAR = 2.0**22
"""Coordinates stop here, where f32 still holds their neighbours exactly."""
_CUBIC_SLOPE = -0.75
_OFFSETS = {"nearest": [0], "linear": [0, 1], "cubic": [-1, 0, 1, 2]}


@dataclass(frozen=True)
class _Neighbours:
    """Each tensor is `[batch, an axis for the neighbours along each of the image's, samples]`."""

    position: Value
    weight: Value | None
    is_inside: Value | None


@dataclass(frozen=True)
class _Sampler:
    f: Formula
    mode: str
    padding: str
    aligns_corners: bool

    def _reflected(self, position: Value, size: Value) -> Value:
        """The mirrors stand at the corners: on the outer pixels, or on their outer edges."""
        f = self.f
        period = f("max", f("mul", f("sub", size, int(self.aligns_corners)), 2), 1)
        within = f("sub", position, f("mul", period, f.floor(f("div", position, period))))
        return f("min", within, f("sub", f("sub", period, within), int(not self.aligns_corners)))

    def _weight(self, distance: Value) -> Value:
        f = self.f
        if self.mode == "linear":
            return f("sub", 1, distance)
        a = _CUBIC_SLOPE
        near = f("mul", f("sub", f("mul", distance, a + 2), a + 3), f("mul", distance, distance))
        far = f("mul", f("add", f("mul", f("sub", distance, 5), distance), 8), distance)
        return f(
            "where", f("less_equal", distance, 1), f("add", near, 1), f("mul", f("sub", far, 4), a)
        )

    def along(self, normalised: Value, extent: Size, offsets: Value) -> _Neighbours:
        f = self.f
        size = f.values.cast(known_sizes(extent), _F32)
        shifted = f("add", normalised, 1)
        if self.aligns_corners:
            x = f("mul", f("div", shifted, 2), f("sub", size, 1))
        else:
            x = f("div", f("sub", f("mul", shifted, size), 1), 2)
        x = f("max", f("min", x, _FAR), -_FAR)
        # A NaN must not become an index. It still reaches the result through its weight.
        number = f("where", f("equal", x, x), x, 0)
        position = f(
            "add", f("round", number) if self.mode == "nearest" else f.floor(number), offsets
        )
        weight = None if self.mode == "nearest" else self._weight(f("abs", f("sub", x, position)))
        if self.padding == "reflection":
            position = self._reflected(position, size)
        clamped = f("max", f("min", position, f("sub", size, 1)), 0)
        is_inside = f("equal", clamped, position) if self.padding == "zeros" else None
        return _Neighbours(f.values.cast(clamped, _I32), weight, is_inside)

    def joined(self, outer: _Neighbours, inner: _Neighbours, inner_size: Size) -> _Neighbours:
        f = self.f

        def both(function: str, a: Value | None, b: Value | None) -> Value | None:
            return None if a is None or b is None else f(function, a, b)

        line = f("mul", outer.position, f.values.cast(known_sizes(inner_size), _I32))
        return _Neighbours(
            f("add", line, inner.position),
            both("mul", outer.weight, inner.weight),
            both("min", outer.is_inside, inner.is_inside),
        )


def _neighbours(node: Node, sampler: _Sampler, grid: Value) -> _Neighbours:
    """`grid` is `[batch, samples, coordinates]`, with the image's last axis first."""
    values = node.values
    batch, samples, rank = shape_of(grid)
    extents = shape_of(node[0])[2:]
    ones = (1,) * len(extents)
    found: _Neighbours | None = None
    for axis, extent in enumerate(extents):
        coordinate = values.slice(grid, 2, rank - 1 - axis, 1, 1)
        offsets = np.array(_OFFSETS[sampler.mode], _F32).reshape(-1, *ones[axis:])
        own = sampler.along(values.reshape(coordinate, (batch, *ones, samples)), extent, offsets)
        found = own if found is None else sampler.joined(found, own, extent)
    assert found is not None
    return found


def _grid_sample(node: Node) -> Value:
    values = node.values
    image, grid = node[0], node[1]
    _, channels, *extents = shape_of(image)
    _, *places, rank = shape_of(grid)
    if not extents or rank != len(extents) or len(places) != len(extents):
        raise InputError(f"its grid must have {len(extents)} axes and coordinates for its input")
    if not is_float(image):
        raise Unsupported(f"it can sample only floats, not {dtype_of(image).name}")
    batch = values.agree(shape_of(image)[0], shape_of(grid)[0])
    mode = node.attributes.choice("mode", "linear", "nearest", "cubic", "bilinear", "bicubic")
    sampler = _Sampler(
        Formula(node),
        mode.removeprefix("bi"),
        node.attributes.choice("padding_mode", "zeros", "border", "reflection"),
        bool(node.attributes.get("align_corners")),
    )
    samples = sizes.product(places)
    grid = values.tensor(values.cast(values.resize(grid, 0, batch), _F32))
    neighbours = _neighbours(node, sampler, values.reshape(grid, (batch, samples, rank)))
    count = len(_OFFSETS[sampler.mode]) ** len(extents)

    is_turned = values.has_channels_last(image)
    image = values.resize(image, 0, batch)
    if is_turned:
        pixels = values.reshape(
            values.channels_last(image), (batch, sizes.product(extents), channels)
        )
        table = values.transpose(pixels, [0, 2, 1])
    else:
        table = values.reshape(image, (batch, channels, sizes.product(extents)))
    picked = values.lookup(
        table, values.reshape(neighbours.position, (batch, 1, count * samples)), 2
    )
    terms = values.reshape(picked, (batch, channels, count, samples))
    # The sum keeps the image's own order in memory.
    order = [0, 2, 3, 1] if is_turned else [0, 1, 2, 3]
    terms = values.transpose(terms, order)

    def for_each_term(x: Value) -> Value:
        return values.transpose(values.reshape(x, (batch, 1, count, samples)), order)

    if neighbours.is_inside is not None:
        terms = sampler.f("where", for_each_term(neighbours.is_inside), terms, 0)
    if neighbours.weight is not None:
        terms = sampler.f("mul", terms, for_each_term(neighbours.weight))
    total = values.reduce("sum", terms, [order.index(2)])
    if is_turned:
        return values.channels_first(values.reshape(total, (batch, *places, channels)))
    return values.reshape(total, (batch, channels, *places))


CONVERTERS: dict[str, Converter] = {"GridSample": _grid_sample}
