"""Finds the largest tiles of a vector kernel that fit UB twice."""

from dataclasses import replace

from ...dialects.aicore.hardware import F32_LANES, MAX_COPY_ROWS, MAX_REPEATS
from ...dialects.common import sizes
from ...dialects.common.emitter import aligned, ceil_div, evened
from ...errors import InputError
from ..graph.axis_roles import Roles
from ..graph.space import Space
from ..graph.tile_counts import STRIDED_COLUMNS, is_strided
from ..graph.ub_budget import UbBudget
from .machine import Machine

_MAX_TILE_ELEMENTS = 16384
_ROW_BUCKETS = (128, 512, 2048)
"""A row whose length has a name gets a tile for each of these, and the launch picks one."""
_SYMBOLIC_COLUMNS = 512
_SHORT_COLUMNS = 32
_FEW_ROWS = 32
_FLAT_ROWS = 8
_STENCIL_ELEMENTS = 4096
_LOOKUP_COLUMNS = 1024
"""Narrower tiles have more rows, which share their indices."""
_SINGLE_SLOT_SHARE = 0.92
"""With single slots there is nothing left to give up, so the estimate needs a margin."""

Shape2D = tuple[int, int]


class VectorTileFinder:
    def __init__(self, machine: Machine, space: Space, roles: Roles, passes: int):
        self.machine = machine
        self.space = space
        self.roles = roles
        axes = roles.rows, roles.columns
        self.max_rows, self.max_columns = (machine.bound(space.extent(axis)) for axis in axes)
        capacity = machine.target.memory.ub_bytes
        nodes = range(len(space.nodes))
        self.budget = UbBudget(space, axes, nodes, UbBudget.stores_of(space), capacity)
        self.streaming_budget = replace(self.budget, passes=passes + 1)
        """For a reduced axis that is longer than the tile, so that each pass is a loop."""

    def largest_tiles(self) -> list[Shape2D]:
        """The tiles for short rows, if there are any, and then the one for all others."""
        if self.space.inner is None:
            tiles = [*self._tiles_for_short_named_rows(), self._elementwise_tile()]
        elif self.space.inner == self.roles.rows:
            tiles = [self._tile_for_reducing_rows()]
        else:
            tiles = self._tiles_for_reducing_columns()
        if 0 in tiles[-1]:
            raise InputError(
                f"no tile of this kernel fits {self.budget.capacity_bytes} bytes of ub"
            )
        return tiles

    def _tiles_for_short_named_rows(self) -> list[Shape2D]:
        """A tile with room for long rows holds only a few, even if they turn out to be short."""
        space = self.space
        is_plain = not any(space.of_kind(kind) for kind in ("gather", "table", "stencil"))
        has_many_rows = self.max_rows is None or self.max_rows > _FEW_ROWS
        if self.max_columns is not None or not has_many_rows or not is_plain:
            return []
        tile = self._with_rows(_SHORT_COLUMNS, self.budget)
        return [tile] if tile[0] else []

    def _elementwise_tile(self) -> Shape2D:
        has_named_rows = self.max_columns is None and self.roles.rows >= 0
        limit = _SYMBOLIC_COLUMNS if has_named_rows else _MAX_TILE_ELEMENTS
        if self.space.of_kind("stencil"):
            # Neighbouring rows share their loads, so a tile should have many.
            limit = aligned(_STENCIL_ELEMENTS // min(self.max_rows or 1, 32), 2 * F32_LANES)
        elif any(self.roles.rows in self.space.axes_of[x] for x in self.space.of_kind("table")):
            limit = min(limit, _LOOKUP_COLUMNS)
        columns = max(self._widest_columns(self.budget, limit), 1)
        return self._with_rows(columns, self.budget)

    def _tile_for_reducing_rows(self) -> Shape2D:
        if self.max_rows is not None and self.max_rows <= MAX_REPEATS:
            rows = max(self.max_rows, 1)
            limit = min(self.max_columns or _SYMBOLIC_COLUMNS, _SYMBOLIC_COLUMNS)
            columns = self.budget.largest(lambda count: (rows, count), limit, F32_LANES)
            if columns:
                return rows, min(columns, limit)
        # Wide enough for long runs in memory, unless that would leave cores without work.
        width = self.max_columns or 2 * F32_LANES
        outer = sizes.nominal(sizes.product(self.space.extents[a] for a in self.roles.outer))
        share = aligned(ceil_div(width * outer, self.machine.vector_cores), F32_LANES)
        limit = STRIDED_COLUMNS if is_strided(self.space, self.roles.columns) else _SYMBOLIC_COLUMNS
        columns = min(width, max(share, 2 * F32_LANES), limit)
        budget = self.streaming_budget
        if not budget.fits(1, columns):
            columns = budget.largest(lambda count: (1, count), columns, F32_LANES) or 1
        return self._with_rows(columns, budget)

    def _tiles_for_reducing_columns(self) -> list[Shape2D]:
        longest = self.max_columns
        tiles: list[Shape2D] = []
        if not isinstance(self.space.extent(self.roles.columns), int):
            for length in _ROW_BUCKETS:
                if (longest is None or length < longest) and self.budget.fits(1, length):
                    tiles.append(self._with_rows(length, self.budget))
        if longest is not None:
            longest = max(longest, 1)
            if self.budget.fits(1, longest):
                return [*tiles, self._with_rows(longest, self.budget)]
            # One pass with too little room for double buffering still beats two with it.
            capacity = int(_SINGLE_SLOT_SHARE * self.budget.capacity_bytes)
            if replace(self.budget, slots=1, capacity_bytes=capacity).fits(1, longest):
                return [*tiles, (1, longest)]
        columns = self._widest_columns(self.streaming_budget, _MAX_TILE_ELEMENTS)
        return [*tiles, self._with_rows(columns, self.streaming_budget) if columns else (0, 0)]

    def _with_rows(self, columns: int, budget: UbBudget) -> Shape2D:
        limit = MAX_COPY_ROWS if columns == 1 else MAX_REPEATS
        limit = min(self.max_rows or limit, limit, max(_MAX_TILE_ELEMENTS // columns, 1))
        return budget.largest(lambda rows: (rows, columns), limit), columns

    def _widest_columns(self, budget: UbBudget, limit: int) -> int:
        """As many columns as fit beside one row, evened out over the tiles of a row."""
        length = self.max_columns
        if is_strided(self.space, self.roles.columns):
            # With only a few rows, so narrow a tile would be mostly overhead.
            is_flat = self.max_rows is not None and self.max_rows <= _FLAT_ROWS
            limit = min(limit, 2 * STRIDED_COLUMNS if is_flat else STRIDED_COLUMNS)
        if length is not None and length <= limit and budget.fits(1, length):
            return length
        widest = budget.largest(lambda columns: (1, columns), limit, F32_LANES)
        if length is None or not widest:
            return widest
        return min(widest, aligned(evened(length, widest), 4 * F32_LANES))
