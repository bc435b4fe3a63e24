"""Tiles that are written more than once: by a loop, by the sides of a branch, or over a padding."""

from dataclasses import dataclass, replace

from ...dialects import aicore
from ...dialects.common.elements import Element
from ...dialects.common.emitter import Int, minimum
from .ub import Matrix, Ub, with_extents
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
