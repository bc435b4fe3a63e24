"""Counts the tiles and transfers that a vector kernel would need, before any tile is planned.

A tile has two axes. If both are short, or if memory is contiguous along neither, the kernel spends
its time on starting instructions. The choice of those axes, and fusion, look out for that.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from ...dialects.aicore.hardware import BLOCK_BYTES, LINE_BYTES, MAX_REPEATS
from ...dialects.common import sizes
from ...dialects.common.emitter import aligned, ceil_div
from ...dialects.common.sizes import Size
from .space import Node, Space, Store

STRIDED_COLUMNS = 128
"""The width of a tile that is transposed on its way from or to memory."""
MIN_ITEM_ELEMENTS = 1024
"""Less than this on a core is not worth starting the core."""
_LONGEST_PACKED_ROW_BYTES = 64
_FEWEST_PACKED_ROWS = 32
_USUAL_ELEMENTS = 8192
_REQUESTS_IN_A_START = 32
"""A transfer waits about as long for its first byte as so many requests keep the port busy."""
_REQUESTS_IN_A_SHARED_LINE = 3
"""A store of a part of a line takes turns with the cores that write the other parts."""


def is_strided(space: Space, columns: int) -> bool:
    """Whether some load or store skips elements along this axis."""
    return any(part.access.stride(columns) not in (0, 1) for part in (*space.nodes, *space.stores))


def is_worth_packing(rows: int, columns: int, element_bytes: int) -> bool:
    """Whether the vector unit should close the gaps in UB between the rows of a dense store.

    That takes a cycle for each row. Otherwise each row is a request, which takes several.
    """
    is_short = columns * element_bytes <= _LONGEST_PACKED_ROW_BYTES
    return element_bytes in (2, 4) and is_short and rows >= _FEWEST_PACKED_ROWS


@dataclass(frozen=True)
class Transfer:
    """How one tile of a load or store moves."""

    instructions: int
    runs: int
    run_bytes: int
    is_transposed: bool = False

    @property
    def is_short(self) -> bool:
        return self.run_bytes < LINE_BYTES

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
        starts = sum(transfer.instructions for transfer in (*self.loads(), *self.stores()))
        loading = sum(transfer.requests for transfer in self.loads())
        storing = sum(
            transfer.requests * (_REQUESTS_IN_A_SHARED_LINE if transfer.is_short else 1)
            for transfer in self.stores()
        )
        return self.tiles * (_REQUESTS_IN_A_START * starts + loading + storing)

    def _transfer(self, part: Node | Store) -> Transfer:
        """It follows the cases of lowering/tile_to_aicore/vector_transfers.py."""
        size = part.element.size_bytes
        height, width = self.shape_along(frozenset[int]().union(*(x.axes for x in part.accesses)))
        down, across = part.access.stride(self.rows), part.access.stride(self.columns)
        has_own_rows = self.rows in part.index_access.axes
        if width == 1 and not has_own_rows:
            return Transfer(1, 1, height * size) if down == 1 else Transfer(1, height, size, True)

        def of_runs(count: int, length: int, stride: Size, is_transposed: bool) -> Transfer:
            is_aligned = length * size % BLOCK_BYTES == 0
            is_packed = isinstance(part, Store) and is_worth_packing(count, length, size)
            if stride == length and (is_aligned or is_packed):
                return Transfer(1, 1, count * length * size, is_transposed)
            # One instruction cannot move runs that overlap.
            overlap = isinstance(stride, int) and 0 < stride < length
            return Transfer(count if overlap else 1, count, length * size, is_transposed)

        if has_own_rows and (across == 1 or width == 1):
            return Transfer(height, height, width * size)
        if across == 1:
            return of_runs(height, width, down, is_transposed=False)
        if down == 1 and height > 1 and not has_own_rows:
            return of_runs(width, height, across, is_transposed=True)
        return Transfer(height, height * width, size, is_transposed=True)
