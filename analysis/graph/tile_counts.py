"""Counts the tiles and transfers that a vector kernel would need, before any tile is planned.

A tile has two axes. If both are short, or if memory is contiguous along neither, the kernel spends
its time on starting instructions. The choice of those axes, and fusion, look out for that.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from ...dialects.aicore.hardware import LINE_BYTES, MAX_REPEATS
from ...dialects.common import sizes
from ...dialects.common.emitter import aligned, ceil_div
from .space import Node, Space, Store

STRIDED_COLUMNS = 128
"""The width of a tile that is transposed on its way from or to memory."""
_USUAL_ELEMENTS = 8192
_REQUESTS_IN_A_START = 32
"""A transfer waits about as long for its first byte as so many requests keep the port busy."""


def is_strided(space: Space, columns: int) -> bool:
    """Whether some load or store skips elements along this axis."""
    return any(part.access.stride(columns) not in (0, 1) for part in (*space.nodes, *space.stores))


@dataclass(frozen=True)
class Transfer:
    """How one tile of a load or store moves."""

    instructions: int
    runs: int
    run_bytes: int
    is_transposed: bool = False

    @property
    def requests(self) -> int:
        return self.runs * ceil_div(self.run_bytes, LINE_BYTES)


@dataclass(frozen=True)
class TileCounts:
    space: Space
    rows: int
    columns: int
    dimensions: Mapping[str, int]

    def extent(self, axis: int) -> int:
        return max(sizes.evaluate(self.space.extent(axis), self.dimensions), 1)

    @cached_property
    def shape(self) -> tuple[int, int]:
        is_narrow = self.space.inner != self.columns and is_strided(self.space, self.columns)
        width = min(self.extent(self.columns), STRIDED_COLUMNS if is_narrow else _USUAL_ELEMENTS)
        most_rows = min(_USUAL_ELEMENTS // aligned(width, 32), MAX_REPEATS)
        return min(self.extent(self.rows), most_rows), width

    @cached_property
    def outer(self) -> int:
        others = set(self.space.parallel_axes) - {self.rows, self.columns}
        return math.prod(map(self.extent, others))

    @cached_property
    def tiles(self) -> float:
        """A last tile that is only partly filled counts as that part."""
        height, width = self.shape
        return self.outer * self.extent(self.rows) / height * self.extent(self.columns) / width

    def shape_along(self, axes: frozenset[int]) -> tuple[int, int]:
        height, width = self.shape
        return height if self.rows in axes else 1, width if self.columns in axes else 1

    def loads(self) -> Iterator[Transfer]:
        return (self._transfer(node) for node in self.space.nodes if node.reads)

    def stores(self) -> Iterator[Transfer]:
        return map(self._transfer, self.space.stores)

    def effort(self) -> float:
        """All the transfers, as a number of requests."""
        transfers = (*self.loads(), *self.stores())
        return self.tiles * sum(
            _REQUESTS_IN_A_START * transfer.instructions + transfer.requests
            for transfer in transfers
        )

    def _transfer(self, part: Node | Store) -> Transfer:
        """It follows the cases of lowering/tile_to_aicore/vector_transfers.py."""
        size = part.element.size_bytes
        height, width = self.shape_along(frozenset[int]().union(*(x.axes for x in part.accesses)))
        down, across = part.access.stride(self.rows), part.access.stride(self.columns)
        has_own_rows = self.rows in part.index_access.axes
        if width == 1 and not has_own_rows:
            return Transfer(1, 1, height * size) if down == 1 else Transfer(1, height, size, True)
        if across == 1 or width == 1:
            return Transfer(height if has_own_rows else 1, height, width * size)
        if down == 1 and height > 1 and not has_own_rows:
            return Transfer(1, width, height * size, is_transposed=True)
        return Transfer(height, height * width, size, is_transposed=True)
