"""A memref as the importer knows it: where it starts, and its sizes and strides."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from xdsl.ir import SSAValue

from ...dialects.aicore import Memory, memory_of
from ...dialects.aicore.builder import ByteAddress
from ...dialects.aicore.hardware import BLOCK_BYTES, REPEAT_BYTES
from ...dialects.common.elements import Element
from ...dialects.common.emitter import Int, bounds, ceil_div, product
from .ir import Unsupported

ELEMENTS = {
    "f32": Element.F32,
    "f16": Element.F16,
    "bf16": Element.BF16,
    "i8": Element.I8,
    "ui8": Element.U8,
    "i32": Element.I32,
    "i64": Element.I64,
}
_WIDTHS = {
    **{name: 8 * element.size_bytes for name, element in ELEMENTS.items()},
    "i1": 1,
    "i16": 16,
    "index": 64,
}
_RAW_ELEMENTS = {8: Element.I8, 16: Element.F16, 32: Element.I32, 64: Element.I64}


def width_of(type: str) -> int:
    """In bits."""
    if type not in _WIDTHS:
        raise Unsupported(f"the simulated chip has no {type}")
    return _WIDTHS[type]


def is_float(type: str) -> bool:
    return type in ELEMENTS and ELEMENTS[type].is_float


def dense_strides(sizes: Sequence[Int]) -> tuple[Int, ...]:
    return tuple(product(sizes[axis + 1 :]) for axis in range(len(sizes)))


@dataclass(frozen=True)
class View:
    """The offset and the strides count elements. In UB, an i1 is one bit."""

    buffer: SSAValue
    type: str
    base_bytes: Int
    offset: Int
    sizes: tuple[Int, ...]
    strides: tuple[Int, ...]

    @property
    def memory(self) -> Memory:
        return memory_of(self.buffer)

    @property
    def rank(self) -> int:
        return len(self.sizes)

    @property
    def width(self) -> int:
        return width_of(self.type)

    @property
    def element(self) -> Element:
        if self.type not in ELEMENTS:
            raise Unsupported(f"the simulated chip cannot compute on {self.type}")
        return ELEMENTS[self.type]

    @property
    def moved_as(self) -> Element:
        """The element for an instruction that does no arithmetic."""
        if self.width not in _RAW_ELEMENTS:
            raise Unsupported("single bits cannot be moved")
        return ELEMENTS.get(self.type, _RAW_ELEMENTS[self.width])

    @property
    def block_length(self) -> int:
        return 8 * BLOCK_BYTES // self.width

    @property
    def repeat_length(self) -> int:
        return 8 * REPEAT_BYTES // self.width

    @property
    def start_bytes(self) -> Int:
        return self.base_bytes + self.bytes_of(self.offset)

    @property
    def address(self) -> ByteAddress:
        return self.buffer, self.start_bytes

    def bytes_of(self, count: Int) -> Int:
        return count // 8 if self.width == 1 else count * (self.width // 8)

    def part(self, axis: int, start: Int, size: Int) -> View:
        sizes = list(self.sizes)
        sizes[axis] = size
        return replace(self, offset=self.offset + start * self.strides[axis], sizes=tuple(sizes))

    def row(self, index: Int, axis: int = 0) -> View:
        """Without that axis. One of size 1 is broadcast, so it has the same row at every index."""
        start = 0 if self.sizes[axis] == 1 else index
        others = [other for other in range(self.rank) if other != axis % self.rank]
        return self.part(axis, start, 1).with_axes(others)

    def at(self, indices: Sequence[Int]) -> View:
        """Without as many of its first axes as there are indices."""
        view = self
        for index in indices:
            view = view.row(index)
        return view

    def with_axes(self, axes: Sequence[int]) -> View:
        sizes = tuple(self.sizes[axis] for axis in axes)
        return replace(self, sizes=sizes, strides=tuple(self.strides[axis] for axis in axes))

    def with_rank(self, rank: int) -> View:
        """With axes of size 1 in front, if it has fewer."""
        missing = max(rank - self.rank, 0)
        strides = (0,) * missing + self.strides
        return replace(self, sizes=(1,) * missing + self.sizes, strides=strides)

    def with_outer_axes_merged(self) -> View | None:
        """As a matrix, if its rows are evenly spaced."""
        view = self.with_rank(2)
        outer = [axis for axis in range(view.rank - 1) if view.sizes[axis] != 1] or [0]
        for axis, inner in pairwise(outer):
            if view.strides[axis] != view.strides[inner] * view.sizes[inner]:
                return None
        sizes = product(view.sizes[:-1]), view.sizes[-1]
        return replace(view, sizes=sizes, strides=(view.strides[outer[-1]], view.strides[-1]))

    def axes_by_length(self) -> list[int]:
        """The last stays last. The longest of the others comes before it, to spare instructions."""
        *outer, last = range(self.rank)
        return [*sorted(outer, key=lambda axis: bounds(self.sizes[axis])[1]), last]

    def recast(self, type: str, sizes: Sequence[Int], skipped_bytes: Int = 0) -> View:
        """A dense view that starts where this one does, or so many bytes later."""
        start = self.start_bytes + skipped_bytes
        return View(self.buffer, type, start, 0, tuple(sizes), dense_strides(sizes))

    def as_lanes(self, type: str) -> View:
        """The same bytes as elements of another width. The last axis must be dense."""
        *outer_sizes, columns = self.sizes
        sizes = *outer_sizes, ceil_div(columns * self.width, width_of(type))
        strides = *(stride * self.width // width_of(type) for stride in self.strides[:-1]), 1
        return View(self.buffer, type, self.start_bytes, 0, sizes, strides)
