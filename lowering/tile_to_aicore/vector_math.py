"""Elementwise functions of tiles, as vector instructions."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from ...dialects import aicore
from ...dialects.aicore.hardware import MAX_REPEATS, REPEAT_BYTES
from ...dialects.common.elements import Element
from ...dialects.common.emitter import Int, aligned, ceil_div, minimum
from .ub import Matrix, Operand, Spread, Ub, with_extents
from .window import swapped

_T = TypeVar("_T")
_V = aicore.ARITHMETIC
_UNARY = {
    "abs": "vabs",
    "relu": "vrelu",
    "round": "vround",
    "exp": "vexp",
    "log": "vln",
    "sqrt": "vsqrt",
}
_COMPARISONS = {"equal": "vcmp_eq", "less": "vcmp_lt", "less_equal": "vcmp_le"}
_VALUES_PER_BRCB = 8
_REPEATS_COMPARED_AT_ONCE = 252
"""A multiple of 4, so that the bits of the next ones start at a block."""


@dataclass(frozen=True)
class VectorTile:
    """A tile in UB or, if `matrix` is None, a `number` that needs no memory yet.

    A single column lies in UB as a single row, since that is how reductions leave it.
    """

    shape: tuple[int, int]
    element: Element
    matrix: Matrix | None = None
    number: float = 0.0
    may_overwrite: bool = False
    """Whether the operation that is being lowered may overwrite it."""

    @property
    def extents(self) -> tuple[Int, Int]:
        return self.shape if self.matrix is None else physical(self.shape, self.matrix.extents)


def physical(shape: tuple[int, int], pair: tuple[_T, _T]) -> tuple[_T, _T]:
    """Swaps between a tile's rows and columns and those of its matrix."""
    return swapped(pair) if shape[1] == 1 < shape[0] else pair


def new_tile(ub: Ub, element: Element, shape: tuple[int, int], extents: tuple[Int, Int]) -> Matrix:
    return ub.matrix(element, physical(shape, shape), physical(shape, extents))


def widened(element: Element) -> Element:
    return Element.F32 if element.is_float else Element.I32


def in_memory(ub: Ub, tile: VectorTile) -> Matrix:
    if tile.matrix is not None:
        return tile.matrix
    held = tile.element if (tile.element,) in aicore.VdupOp.TYPES else widened(tile.element)
    return ub.convert(
        ub.fill(new_tile(ub, held, tile.shape, tile.shape), tile.number), tile.element
    )


def as_operand(ub: Ub, tile: VectorTile, shape: tuple[int, int]) -> Operand:
    if tile.matrix is None:
        return ub.fill(ub.blocks(tile.element, 1, 1), tile.number), Spread.SCALAR
    if tile.shape == shape:
        return tile.matrix, Spread.FULL
    if tile.shape[1] > 1:
        return tile.matrix, Spread.ROW
    rows = aligned(tile.shape[0], _VALUES_PER_BRCB)
    valid = tile.extents[0] if tile.shape[0] > 1 else 1
    blocks = ub.blocks(tile.element, rows, valid)
    max_rows = MAX_REPEATS // 2 * 2 * _VALUES_PER_BRCB
    with ub.core.disjoint_loop(0, rows, max_rows) as row:
        repeats = ceil_div(minimum(max_rows, valid - minimum(row, valid)), _VALUES_PER_BRCB)
        locations = [blocks.at(row), tile.matrix.at(0, row)]
        ub.core.issue(aicore.VbrcbOp, [tile.element], locations, repeats=repeats)
    return blocks, Spread.BLOCKS if tile.shape[0] > 1 else Spread.SCALAR


def broadcast(ub: Ub, tile: VectorTile, shape: tuple[int, int], extents: tuple[Int, Int]) -> Matrix:
    if (tile.element,) not in _V["vcopy"].TYPES:
        element = widened(tile.element)
        wide = VectorTile(tile.shape, element, ub.convert(in_memory(ub, tile), element))
        return ub.convert(broadcast(ub, wide, shape, extents), tile.element)
    operand = as_operand(ub, tile, shape)
    return ub.sweep(_V["vcopy"], new_tile(ub, tile.element, shape, extents), [operand])


def common_extents(tiles: Sequence[VectorTile], shape: tuple[int, int]) -> tuple[Int, Int]:
    """The part of `shape` that is valid in all the tiles, once they are broadcast to it."""

    def along(side: int) -> Int:
        extent: Int = shape[side]
        for tile in tiles:
            repeats = shape[side] // tile.shape[side]
            extent = minimum(extent, tile.extents[side] * repeats)
        return extent

    return along(0), along(1)


def apply(
    ub: Ub,
    function: str,
    tiles: Sequence[VectorTile],
    shape: tuple[int, int],
    into: Matrix | None = None,
) -> Matrix:
    """A comparison with two more tiles chooses between those. `into` may get the result."""
    element = tiles[0].element
    extents = common_extents(tiles, shape)
    is_direct = ub.computes_bf16 and function in ("add", "sub", "mul", "max", "min")
    if (
        element is Element.F8
        or (element is Element.BF16 and not is_direct)
        or (function == "round" and element is Element.F16)
    ):
        wide = [
            replace(t, element=Element.F32, matrix=t.matrix and ub.convert(t.matrix, Element.F32))
            for t in tiles
        ]
        return ub.convert(apply(ub, function, wide, shape), element)
    spare = [t.matrix for t in tiles if t.may_overwrite and t.matrix and t.shape == shape]
    if into is not None and extents == shape:
        result = into
    elif spare:
        result = with_extents(spare[0], physical(shape, extents))
    else:
        result = new_tile(ub, element, shape, extents)
    if function in _COMPARISONS or function == "where":
        return _choose(ub, function, tiles, shape, result)
    if function == "neg":
        return ub.sweep(_V["vmuls"], result, [as_operand(ub, tiles[0], shape)], -1.0)
    if function == "abs" and not element.is_float:
        operand = as_operand(ub, tiles[0], shape)
        negated = ub.sweep(_V["vmuls"], ub.like(result), [operand], -1.0)
        return ub.sweep(_V["vmax"], result, [operand, (negated, Spread.FULL)])
    if function in _UNARY:
        return ub.sweep(_V[_UNARY[function]], result, [as_operand(ub, tiles[0], shape)])
    if (immediate := _with_immediate(function, tiles[0], tiles[1])) is not None:
        name, tile, number = immediate
        return ub.sweep(_V[name], result, [as_operand(ub, tile, shape)], number)
    return ub.sweep(_V[f"v{function}"], result, [as_operand(ub, tile, shape) for tile in tiles])


def _with_immediate(
    function: str, a: VectorTile, b: VectorTile
) -> tuple[str, VectorTile, float] | None:
    if a.matrix is None and function in ("add", "mul", "max", "min"):
        a, b = b, a
    if b.matrix is not None:
        return None
    if function == "sub":
        # The lowest i32 has no negative.
        can_negate = b.element.is_float or b.number > -(2**31)
        return ("vadds", a, -b.number) if can_negate else None
    if function == "div":
        # Only the reciprocal of a power of two is exact.
        exact = abs(math.frexp(b.number)[0]) == 0.5 and 2**-14 <= abs(b.number) <= 2**14
        return ("vmuls", a, 1 / b.number) if exact else None
    return f"v{function}s", a, b.number


def _choose(
    ub: Ub, function: str, tiles: Sequence[VectorTile], shape: tuple[int, int], result: Matrix
) -> Matrix:
    """A comparison into a bit mask, then a selection. Both run densely, so their bits agree."""
    element = result.element
    (rows, _) = result.shape
    (m, n) = result.extents
    count = n if rows == 1 else m * result.pitch

    def dense(tile: VectorTile) -> Operand:
        operand = as_operand(ub, tile, shape)
        if operand[1] in (Spread.FULL, Spread.SCALAR):
            return operand
        return ub.sweep(_V["vcopy"], ub.like(result), [operand]), Spread.FULL

    def number(value: float) -> Operand:
        return dense(VectorTile((1, 1), element, number=value))

    operands = [dense(tile) for tile in tiles]
    if function == "where":
        comparison = "vcmp_eq"
        compared = [operands[0], number(0)]
        chosen = operands[:0:-1]
    else:
        comparison = _COMPARISONS[function]
        compared = operands[:2]
        chosen = operands[2:] or [number(1), number(0)]
    if comparison != "vcmp_eq" and not element.is_float:
        # Integers can only be tested for equality, so compare their minimum with one of them.
        smaller = ub.sweep(_V["vmin"], ub.like(result), compared), Spread.FULL
        compared = [smaller, operands[function == "less"]]
        comparison = "vcmp_eq"
        chosen = chosen[::-1] if function == "less" else chosen
    bits = ub.matrix(Element.U8, (1, 1), (1, 1), aligned(rows * result.pitch, 256) // 8)
    _compare(ub, comparison, bits, compared[0], compared[1], count)
    addresses = [matrix.at() for matrix in (result, chosen[0][0], chosen[1][0], bits)]
    strides = _held_still(chosen[0], chosen[1])
    ub.core.issue(aicore.VselOp, [element], addresses, None, count=count, **strides)
    return result


def _compare(ub: Ub, comparison: str, bits: Matrix, a: Operand, b: Operand, count: Int) -> None:
    """The chip compares only whole repeats, so this also compares what lies past `count`."""
    element = a[0].element
    lanes = REPEAT_BYTES // element.size_bytes
    for matrix, spread in (a, b):
        if spread is Spread.FULL:
            ub.pad_to_whole_repeats(matrix)
    repeats = ceil_div(count, lanes)
    capacity = bits.pitch * 8 // lanes
    with ub.core.disjoint_loop(0, minimum(repeats, capacity), _REPEATS_COMPARED_AT_ONCE) as first:
        addresses = [bits.at(0, first * (lanes // 8))]
        for matrix, spread in (a, b):
            addresses.append(matrix.at(0, first * lanes if spread is Spread.FULL else 0))
        now = minimum(repeats - first, _REPEATS_COMPARED_AT_ONCE)
        ub.core.issue(_V[comparison], [element], addresses, None, repeats=now, **_held_still(a, b))


def _held_still(a: Operand, b: Operand) -> dict[str, int]:
    """The strides with which every repeat reads the one block of a scalar operand."""
    return {
        f"{name}_{stride}": 0
        for name, (_, spread) in (("a", a), ("b", b))
        for stride in ("block", "repeat")
        if spread is Spread.SCALAR
    }
