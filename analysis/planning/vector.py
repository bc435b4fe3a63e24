"""Plans elementwise work and reductions on the vector cores."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from ...dialects import graph
from ...dialects.aicore.hardware import F32_LANES, LINE_BYTES
from ...dialects.common import sizes
from ...dialects.common.emitter import (
    Int,
    aligned,
    ceil_div,
    compute,
    known,
    maximum,
    minimum,
    product,
    round_up,
)
from ...errors import InputError
from ..cost.cores import cores_worth_starting
from ..cost.prices import further_kernel_cycles, l2_room_bytes, short_kernel_cycles
from ..cost.vector import shortest_row_to_split, vector_kernel_cycles
from ..graph.axis_roles import Roles, tile_extents
from ..graph.one_pass import reduction_passes
from ..graph.space import Node, Space
from ..graph.tile_counts import MIN_ITEM_ELEMENTS
from .machine import Machine
from .planner import expect_room, known_or_auto
from .vector_tiles import Shape2D, VectorTileFinder

L2_SHARES = 31
"""A kernel keeps so many 31sts of its results in L2. A prime count spreads them over all cores."""
_L2_FILL = 0.95
"""The sets of L2 fill unevenly."""
_OVERLAPPED_WAVES = 8
_OVERLAPPED_ELEMENTS = 8192
"""Nothing hides a core's first load and last store, so it takes several tiles if each is large."""
_MAX_WHOLE_ROW = 4096
_MAX_STATE_BYTES = 16384


@dataclass(frozen=True)
class VectorTiling:
    """One of a schedule's tiles, as a launch uses it."""

    shape: Shape2D
    steps: tuple[Int, Int]
    """Host values, which are at most `shape`."""
    items: Int
    streams: bool
    """Whether the reduced axis is longer than the tile, so that each reduction is a loop."""


class VectorPlanner:
    def __init__(self, machine: Machine, space: Space, roles: Roles):
        self.machine = machine
        self.space = space
        self.roles = roles
        self.axes = roles.rows, roles.columns
        self.extents = tile_extents(space, roles)
        self.reduced_side = None if space.inner is None else self.axes.index(space.inner)
        self.needs_both_kinds_of_core = False
        self.passes = reduction_passes(space)
        self.finder = VectorTileFinder(machine, space, roles, len(self.passes))

    @cached_property
    def cores(self) -> Int:
        machine = self.machine
        if not machine.spares_cores:
            return machine.working_vectors
        return cores_worth_starting(machine.host, machine.target, machine.vector_cores, self.space)

    def choose(self) -> graph.Schedule:
        *short_rows, largest = self.finder.largest_tiles()
        flexible = graph.Schedule("vector", largest, "auto", "auto", short_rows=tuple(short_rows))
        tilings = self.tilings(flexible)
        last = tilings[-1]
        schedule = replace(flexible, splits=known_or_auto(self.parts(flexible, last)))
        if not short_rows and all(isinstance(step, int) for step in last.steps):
            schedule = replace(schedule, tile=last.shape, step="whole")
        if all(self.shares_kept_in_l2(flexible, tiling) == L2_SHARES for tiling in tilings):
            schedule = replace(schedule, l2="keep")
        if self.machine.spares_cores:
            schedule = replace(schedule, cores=known_or_auto(self.cores))
        return schedule

    def check(self, schedule: graph.Schedule) -> None:
        if schedule.short_rows and self.reduced_side == 0:
            raise InputError("it has short_rows, but the fusion reduces across its rows")
        for tile in (*schedule.short_rows, schedule.tile):
            tile_bytes = self._largest_node_bytes(self._clamped(tile))
            capacity = self.machine.target.memory.ub_bytes
            expect_room(replace(schedule, tile=tile), "ub", tile_bytes, capacity)
        shape = self._clamped(schedule.tile)
        if schedule.splits not in (1, "auto") and not self._streams(shape):
            raise InputError("only a reduction that is longer than its tile has splits")
        if shape[1] == 1 and self.space.of_kind("stencil"):
            raise InputError("a stencil's tile needs two columns or more")
        if shape[1] == 1 < shape[0] and self.space.of_kind("lookup"):
            raise InputError("a lookup's tile cannot be a single column")

    def expect_room_for_all_buffers(self, schedule: graph.Schedule) -> None:
        """`check` counts only the largest buffer. This estimates them all."""
        for tiling in self.tilings(schedule):
            budget = self.finder.streaming_budget if tiling.streams else self.finder.budget
            needed_bytes = replace(budget, slots=1).needed_bytes(*tiling.shape)
            tile = replace(schedule, tile=tiling.shape)
            expect_room(tile, "ub", int(needed_bytes), budget.capacity_bytes)

    def blocks(self, schedule: graph.Schedule) -> int:
        tiling = self._tiling_in_use(schedule)
        return min(known(tiling.items * self.parts(schedule, tiling)), known(self.cores))

    def _tiling_in_use(self, schedule: graph.Schedule) -> VectorTiling:
        length = known(self.machine.host.size(self.extents[1]))
        *short, last = self.tilings(schedule)
        return next((tiling for tiling in short if length <= tiling.shape[1]), last)

    def cycles(self, schedule: graph.Schedule) -> float:
        host = self.machine.host
        target = self.machine.target
        tiling = self._tiling_in_use(schedule)
        parts = known(self.parts(schedule, tiling))
        items = max(known(tiling.items) * parts, 1)
        cores = known(self.cores)
        waves = ceil_div(items, cores)
        busy = vector_kernel_cycles(target, min(items, cores), self.space, host)
        busy *= waves * min(items, cores) / items
        if tiling.streams:
            busy *= 1 + len(self.passes) / 2  # Each pass repeats about half of the work.
        # The instructions of one tile wait for each other.
        latency = short_kernel_cycles(target, loads=1, instructions=waves * len(self.space.nodes))
        splitting = len(self.passes) * further_kernel_cycles(target, cores) if parts > 1 else 0
        return busy + latency + splitting

    def tilings(self, schedule: graph.Schedule) -> list[VectorTiling]:
        """One for each of `short_rows`, and then the one for all other rows."""
        short = [self._tiling(schedule, self._clamped(tile), False) for tile in schedule.short_rows]
        last = self._clamped(schedule.tile)
        return [*short, self._tiling(schedule, last, self._streams(last))]

    def _tiling(self, schedule: graph.Schedule, largest: Shape2D, streams: bool) -> VectorTiling:
        steps = self._even_steps(largest, streams) if schedule.step == "auto" else largest
        # A step that is known now needs no more room than itself.
        rows, columns = (
            step if isinstance(step, int) else side
            for step, side in zip(steps, largest, strict=True)
        )
        items = self._outer() * self._tiles_along(0, steps) * self._tiles_along(1, steps)
        return VectorTiling((rows, columns), steps, items, streams)

    def parts(self, schedule: graph.Schedule, tiling: VectorTiling) -> Int:
        """On the host: how many cores share each item."""
        if schedule.splits == 1 or not tiling.streams:
            return 1
        assert self.reduced_side is not None
        length = self.machine.host.size(self.extents[self.reduced_side])
        if schedule.splits != "auto":
            return maximum(minimum(schedule.splits, self._possible_parts(tiling, length)), 1)
        if not (isinstance(tiling.items, int) or isinstance(length, int)):
            return 1
        pays = minimum(length // self._shortest_to_split(tiling), 1)
        return maximum(self._possible_parts(tiling, length) * pays, 1)

    def state_count(self, passes: int) -> int:
        """The values for each row that the first so many passes leave."""
        return sum(x.state_count for reductions in self.passes[:passes] for x in reductions)

    def shares_kept_in_l2(self, schedule: graph.Schedule, tiling: VectorTiling) -> Int:
        """On the host: how many of `L2_SHARES` of the results stay in L2.

        If the results alone overflow L2, nothing that the kernel reads would be left there anyway.
        So it reads past L2, keeps as much of its results as fits, and writes the rest through.
        """
        if schedule.l2 == "bypass":
            return 0
        if schedule.l2 == "keep" or tiling.streams or not self._moves_whole_lines(tiling):
            return L2_SHARES
        host = self.machine.host
        result_bytes = sum(
            sizes.product(map(self.space.extent, store.access.axes)) * store.element.size_bytes
            for store in self.space.stores
        )
        room = l2_room_bytes(self.machine.target)
        size = maximum(host.size(result_bytes), 1)
        fitting = int(_L2_FILL * room * L2_SHARES) // size
        return host.select(compute("sle", size, room), L2_SHARES, fitting)

    def loads_read_once(self) -> list[Node]:
        everywhere = set(self.space.parallel_axes)
        nodes = self.space.nodes
        return [node for node in nodes if node.kind == "load" and everywhere <= node.access.axes]

    def _moves_whole_lines(self, tiling: VectorTiling) -> bool:
        """Without L2, each piece of a line would be a trip to HBM of its own."""
        columns = self.roles.columns
        return all(
            part.access.stride(columns) == 1
            and tiling.shape[1] * part.element.size_bytes >= LINE_BYTES
            for part in (*self.loads_read_once(), *self.space.stores)
            if columns in part.access.axes
        )

    def _clamped(self, tile: Sequence[int]) -> Shape2D:
        rows, columns = tile
        finder = self.finder
        return min(rows, finder.max_rows or rows), min(columns, finder.max_columns or columns)

    def _streams(self, shape: Shape2D) -> bool:
        if self.reduced_side is None:
            return False
        length = (self.finder.max_rows, self.finder.max_columns)[self.reduced_side]
        return length is None or length > shape[self.reduced_side]

    def _largest_node_bytes(self, shape: Shape2D) -> int:
        largest = 0
        for node, axes in zip(self.space.nodes, self.space.axes_of, strict=True):
            sides = (side for axis, side in zip(self.axes, shape, strict=True) if axis in axes)
            largest = max(largest, math.prod(sides) * min(node.element.size_bytes, 2))
        return largest

    def _outer(self) -> Int:
        return product(self.machine.host.size(self.space.extents[a]) for a in self.roles.outer)

    def _tiles_along(self, side: int, steps: Sequence[Int]) -> Int:
        if side == self.reduced_side:
            return 1
        return ceil_div(self.machine.host.size(self.extents[side]), steps[side])

    def _even_steps(self, largest: Shape2D, streams: bool) -> tuple[Int, Int]:
        """On the host: steps within `largest` that spread the items evenly over the cores."""
        cores = self.cores
        extents = [self.machine.host.size(extent) for extent in self.extents]
        outer = self._outer()
        # The loop over a streamed axis overlaps its own transfers.
        per_core = 0 if streams else outer * extents[0] * extents[1] // cores
        fewest_waves = minimum(per_core // _OVERLAPPED_ELEMENTS, _OVERLAPPED_WAVES)
        steps: list[Int] = list(largest)
        parts = (*self.space.nodes, *self.space.stores)
        indexed = {axis for part in parts for axis in part.index_access.axes}

        def even_out(side: int, granule: int) -> None:
            if side == self.reduced_side or largest[side] == 1:
                return
            other = 1 - side
            other_items = maximum(outer * self._tiles_along(other, steps), 1)
            tiles = self._tiles_along(side, steps)
            waves = maximum(ceil_div(tiles * other_items, cores), fewest_waves)
            wanted = maximum(tiles, waves * cores // other_items, 1)
            across = maximum(minimum(steps[other], extents[other]), 1)
            # A row with an index of its own waits for that, which takes as long as many elements.
            fewest = 1 if self.axes[side] in indexed else ceil_div(MIN_ITEM_ELEMENTS, across)
            even = maximum(ceil_div(extents[side], wanted), fewest)
            steps[side] = minimum(round_up(maximum(even, 1), granule), largest[side])

        even_out(0, granule=1 if largest[1] > 1 else 8)
        # Whole rows of a known length make faster code than a step chosen at launch.
        takes_whole_rows = extents[1] == largest[1] and largest[1] <= _MAX_WHOLE_ROW
        if not takes_whole_rows or isinstance(outer * extents[0], int):
            even_out(1, granule=F32_LANES)
        return steps[0], steps[1]

    def _possible_parts(self, tiling: VectorTiling, length: Int) -> Int:
        assert self.reduced_side is not None
        width = tiling.shape[1 - self.reduced_side]
        state_bytes = 4 * aligned(width, 32) * self.state_count(len(self.passes))
        limit = min(self.machine.vector_cores, _MAX_STATE_BYTES // state_bytes)
        idle_cores = self.cores // maximum(tiling.items, 1)
        return minimum(idle_cores, limit, ceil_div(length, F32_LANES))

    def _shortest_to_split(self, tiling: VectorTiling) -> int:
        machine = self.machine
        elements = shortest_row_to_split(
            machine.target, machine.vector_cores, self.space, len(self.passes)
        )
        if self.reduced_side == 0:
            elements /= aligned(tiling.shape[1], F32_LANES)
        elif isinstance(tiling.steps[0], int):
            elements /= tiling.shape[0]
        return int(elements) + 1
