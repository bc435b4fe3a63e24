"""Bitwise operations on tiles of i32, as vector instructions."""

from collections.abc import Sequence
from dataclasses import replace

from ...dialects import aicore
from ...dialects.common.elements import Element
from .ub import Matrix, Spread, Ub
from .vector_math import VectorTile, as_operand, common_extents, new_tile


def _as_halves(matrix: Matrix) -> Matrix:
    """The chip's bitwise instructions have lanes of 16 bits."""
    return replace(
        matrix,
        element=Element.F16,
        shape=(matrix.shape[0], 2 * matrix.shape[1]),
        pitch=2 * matrix.pitch,
        extents=(matrix.extents[0], 2 * matrix.extents[1]),
        first_column=2 * matrix.first_column,
    )


def join_bits(ub: Ub, name: str, tiles: Sequence[VectorTile], shape: tuple[int, int]) -> Matrix:
    result = new_tile(ub, Element.I32, shape, common_extents(tiles, shape))
    operands = [as_operand(ub, tile, shape) for tile in tiles]
    halves = [(_as_halves(matrix), spread) for matrix, spread in operands]
    ub.sweep(aicore.ARITHMETIC[name], _as_halves(result), halves)
    return result


def shift(ub: Ub, matrix: Matrix, count: int) -> Matrix:
    instruction = aicore.ARITHMETIC["vshr" if count < 0 else "vshl"]
    return ub.sweep(instruction, ub.like(matrix), [(matrix, Spread.FULL)], abs(count))
