"""Tiles that are written more than once: by a loop, by the sides of a branch, or over a padding."""

from dataclasses import dataclass, replace

from ...dialects import aicore
from ...dialects.aicore.hardware import BLOCK_BYTES
from ...dialects.common.elements import Element
from ...dialects.common.emitter import Int, compute, minimum
from .ub import Matrix, Spread, Ub, with_extents
from .vector_math import VectorTile, in_memory, new_tile, physical, widened


@dataclass(frozen=True)
class Overlay:
    """A buffer for one tile. It holds a wider type if the vector unit cannot copy the tile's."""

    ub: Ub
    shape: tuple[int, int]
    element: Element
    matrix: Matrix

    @staticmethod
    def empty(ub: Ub, shape: tuple[int, int], element: Element) -> "Overlay":
        held = element if (element,) in aicore.VdupOp.TYPES else widened(element)
        return Overlay(ub, shape, element, new_tile(ub, held, shape, shape))

    @staticmethod
    def copy_of(ub: Ub, tile: VectorTile) -> "Overlay":
        """Copy `tile` into a new buffer with the same valid extents."""
        overlay = Overlay.empty(ub, tile.shape, tile.element).cut_to(tile.extents)
        if tile.matrix is None:
            ub.fill(overlay.matrix, tile.number)
        else:
            overlay.write(tile)
        return overlay

    @property
    def extents(self) -> tuple[Int, Int]:
        return physical(self.shape, self.matrix.extents)

    def cut_to(self, extents: tuple[Int, Int]) -> "Overlay":
        rows = minimum(self.extents[0], extents[0])
        columns = minimum(self.extents[1], extents[1])
        return replace(
            self, matrix=with_extents(self.matrix, physical(self.shape, (rows, columns)))
        )

    def write(self, tile: VectorTile) -> None:
        """Change the elements that are valid in `tile`, and no others."""
        source = self.ub.convert(in_memory(self.ub, tile), self.matrix.element)
        self.ub.copy_valid_part(source, self.matrix)

    def read(self) -> VectorTile:
        return VectorTile(self.shape, self.element, self.ub.convert(self.matrix, self.element))


def padded(ub: Ub, tile: VectorTile, padding: float) -> VectorTile:
    """A tile that is valid throughout, with `padding` wherever `tile` is not valid."""
    if tile.extents == tile.shape:
        return tile
    overlay = Overlay.copy_of(ub, VectorTile(tile.shape, tile.element, number=padding))
    overlay.write(tile)
    return overlay.read()


def padded_in_place(ub: Ub, tile: VectorTile, padding: float) -> VectorTile:
    """The same for a tile with a buffer of its own. If it is whole at run time, that is free."""
    matrix = in_memory(ub, tile)
    if matrix.element is not tile.element or (matrix.element,) not in aicore.VdupOp.TYPES:
        return padded(ub, tile, padding)
    rows, columns = matrix.shape
    valid_rows, valid_columns = matrix.extents
    fill_from_column(ub, with_extents(matrix, (valid_rows, columns)), valid_columns, padding)
    ub.core.branch(
        compute("slt", valid_rows, rows),
        lambda: _fill(ub, matrix.part(valid_rows, 0, (rows - valid_rows, columns)), padding),
    )
    return replace(tile, matrix=with_extents(matrix, matrix.shape))


def fill_from_column(ub: Ub, matrix: Matrix, column: Int, number: float) -> None:
    """Overwrite the valid elements from this column on, which must not be negative."""
    rows, columns = matrix.extents
    block_columns = BLOCK_BYTES // matrix.element.size_bytes

    def fill_whole_blocks() -> None:
        _fill(ub, matrix.part(0, column, (rows, columns - column)), number)

    def fill_from_inside_a_block() -> None:
        # An instruction starts at a block, so the first elements of that block step aside.
        first = column // block_columns * block_columns
        kept = matrix.part(0, first, (rows, column - first))
        kept = replace(kept, shape=(matrix.shape[0], block_columns))
        aside = ub.matrix(matrix.element, kept.shape, kept.extents, block_columns)
        ub.sweep(aicore.ARITHMETIC["vcopy"], aside, [(kept, Spread.FULL)], is_exact=True)
        _fill(ub, matrix.part(0, first, (rows, columns - first)), number)
        ub.sweep(aicore.ARITHMETIC["vcopy"], kept, [(aside, Spread.FULL)], is_exact=True)

    starts_a_block = compute("eq", column % block_columns, 0)
    ub.core.branch(
        compute("slt", column, columns),
        lambda: ub.core.branch(starts_a_block, fill_whole_blocks, fill_from_inside_a_block),
    )


def _fill(ub: Ub, part: Matrix, number: float) -> None:
    ub.sweep(aicore.VdupOp, part, [], number, is_exact=True)
