"""Windows on blocks, and how large they may be."""

import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import TypeAlias

from ....dialects.aicore.hardware import MAX_REPEATS
from ....dialects.common.emitter import Index, Int, aligned
from ..blocks.nodes import Shape

_PITCH_ELEMENTS = 16
"""A row in UB is padded to a multiple of about this."""


@dataclass(frozen=True)
class Span:
    """The positions along one axis."""

    start: Int
    size: int
    within: "Span | None" = field(default=None, compare=False)
    """For scalar code that walks through a tile, the span of that tile."""

    def walked_to(self, position: Int, size: int) -> "Span":
        return Span(self.start + position, size, self.within or self)


Window: TypeAlias = Mapping[int, Span]
"""A span for each axis. The axes whose spans have several positions are the wide ones."""


@dataclass(frozen=True)
class Limits:
    tile_elements: int
    """The most that one tile in UB may have."""
    sum_elements: int
    """The most that one result of the cube may have."""
    operand_bytes: int
    """The most that both operands of one matmul may take in L1."""

    @property
    def preferred_elements(self) -> int:
        """Where cutting costs nothing, smaller tiles leave room for double buffers."""
        return min(self.tile_elements, 8192)


def whole(shape: Shape) -> dict[int, Span]:
    return {axis: Span(0, size) for axis, size in shape.items()}


def restricted(window: Window, shape: Shape) -> dict[int, Span]:
    return {axis: window[axis] for axis in shape}


def key_of(window: Window) -> Hashable:
    return tuple(window.items())


def depth_of(window: Window) -> int:
    return max((x.start.depth for x in window.values() if isinstance(x.start, Index)), default=0)


def wide_sizes(window: Window) -> dict[int, int]:
    return {axis: window[axis].size for axis in sorted(window) if window[axis].size > 1}


def tile_axes(window: Window) -> tuple[int | None, int | None]:
    """The axes of a tile's rows and columns. A single wide axis lies as a row."""
    axes: list[int | None] = [None, None, *wide_sizes(window)]
    return axes[-2], axes[-1]


def tile_shape(window: Window) -> tuple[int, int]:
    sizes = [1, 1, *wide_sizes(window).values()]
    return sizes[-2], sizes[-1]


def footprint(shape: Shape) -> int:
    """The elements that a block takes in UB, with the padding of its rows."""
    *leading, last = [1, *shape.values()]
    return math.prod(leading) * aligned(last, _PITCH_ELEMENTS)


def is_one_tile(shape: Shape, elements: int) -> bool:
    *leading, _ = [1, *shape.values()]
    return len(shape) <= 2 and math.prod(leading) <= MAX_REPEATS and footprint(shape) <= elements


def largest_divisor(number: int, limit: int) -> int:
    return next(x for x in range(min(number, max(limit, 1)), 0, -1) if number % x == 0)


def tile_sizes(shape: Shape, elements: int, wide_axes: int = 2) -> dict[int, int]:
    """Cuts a block into equal tiles, whose rows are as long as they can be."""
    sizes = dict.fromkeys(shape, 1)
    room = elements
    for axis in sorted(shape, reverse=True)[:wide_axes]:
        sizes[axis] = largest_divisor(shape[axis], room)
        # One instruction runs down only so many rows.
        room = min(room // aligned(sizes[axis], _PITCH_ELEMENTS), MAX_REPEATS)
    return sizes
