"""Addresses as affine functions of a kernel's axes, and how they pass through views."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from ...dialects.common import sizes
from ...dialects.common.sizes import Shape, Size


class NotFusable(Exception):
    """These operations cannot be one kernel. The message says why."""


@dataclass
class NeedsSplit(Exception):
    """The address is affine only if `axis` becomes two, of which the inner has `inner` steps."""

    axis: int
    inner: Size


@dataclass(frozen=True)
class Access:
    """An element's position in a row-major tensor: an offset, plus each axis times its stride."""

    offset: Size
    terms: tuple[tuple[int, Size], ...]

    @property
    def axes(self) -> frozenset[int]:
        return frozenset(axis for axis, _ in self.terms)

    def stride(self, axis: int) -> Size:
        return next((stride for known, stride in self.terms if known == axis), 0)

    def plus(self, axis: int, stride: Size) -> "Access":
        terms = sorted([*self.terms, (axis, stride)], key=lambda term: term[0])
        return Access(self.offset, tuple(terms))

    def without(self, axis: int) -> "Access":
        return Access(self.offset, tuple(term for term in self.terms if term[0] != axis))


@lru_cache(maxsize=4096)
def broadcast_strides(shape: Shape, rank: int) -> Shape:
    own = zip(shape, sizes.row_major_strides(shape), strict=True)
    return (0,) * (rank - len(shape)) + tuple(0 if size == 1 else stride for size, stride in own)


def restride(
    access: Access, extents: Sequence[Size], shape: Shape, strides: Shape, offset: Size = 0
) -> Access:
    """Where the element at `access` of a tensor of `shape` lies, if its axes have `strides`.

    Every view, and every operand of every operation, is such a change of strides. A reshape is
    none, because it keeps each element's row-major position.
    """
    shape, strides = _coalesce(shape, strides)
    if not shape:
        return Access(offset, ())
    places = sizes.row_major_strides(shape)
    highest = _digits(access.offset, places)
    offset = offset + _dot(highest, strides)
    terms: list[tuple[int, Size]] = []
    for axis, stride in access.terms:
        at, step = next(
            (at, step)
            for at, place in enumerate(places)
            if (step := sizes.exact_quotient(stride, place)) is not None
        )
        span = step * (extents[axis] - 1)
        if at and not sizes.surely_at_most(span + 1, shape[at]):
            _split_unless_it_fits(axis, extents[axis], step, shape[at])
        highest[at] = highest[at] + span
        if strides[at] != 0:
            terms.append((axis, step * strides[at]))
    if not all(sizes.surely_at_most(highest[at] + 1, shape[at]) for at in range(1, len(shape))):
        raise NotFusable("a slice wraps round the rows of another view")
    return Access(offset, tuple(terms))


def _split_unless_it_fits(axis: int, extent: Size, step: Size, row_length: Size) -> None:
    """For an axis that may run past the end of a row, in which it advances by `step`.

    A split leaves two proper factors of the extent, so tracing cannot go on splitting for ever.
    """
    steps_in_row = sizes.exact_quotient(row_length, step)
    if steps_in_row is not None and sizes.exact_quotient(steps_in_row, extent) is not None:
        # It fills the row, or a whole part of it. A comparison misses that if a size may be 0.
        return
    if steps_in_row is None or steps_in_row == 1:
        raise NotFusable("a reshape cuts across another view")
    if sizes.exact_quotient(extent, steps_in_row) in (None, 0, 1):
        raise NotFusable("a reshape cuts across another view")
    raise NeedsSplit(axis, steps_in_row)


def _dot(a: Sequence[Size], b: Sequence[Size]) -> Size:
    total: Size = 0
    for x, y in zip(a, b, strict=True):
        total = total + x * y
    return total


@lru_cache(maxsize=4096)
def _coalesce(shape: Shape, strides: Shape) -> tuple[Shape, Shape]:
    merged: list[tuple[Size, Size]] = []
    for size, stride in zip(shape, strides, strict=True):
        if size == 1:
            continue
        if merged and merged[-1][1] == stride * size:
            size = size * merged.pop()[0]
        merged.append((size, stride))
    return tuple(size for size, _ in merged), tuple(stride for _, stride in merged)


def _digits(position: Size, places: Shape) -> list[Size]:
    digits: list[Size] = []
    for place in places:
        both_known = isinstance(position, int) and isinstance(place, int)
        digit = position // place if both_known else sizes.exact_quotient(position, place) or 0
        digits.append(digit)
        position = position - digit * place
    return digits
