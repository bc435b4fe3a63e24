"""Tiles elementwise work and reductions over the vector cores."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ....analysis.cost.cores import cores_worth_starting
from ....analysis.graph.axis_roles import Roles
from ....analysis.graph.space import Space
from ....analysis.graph.ub_budget import UbBudget
from ....analysis.graph.ub_fit import LANES
from ....dialects.aicore.hardware import MAX_COPY_ROWS, MAX_REPEATS
from ....dialects.common import sizes
from ....dialects.common.elements import Element
from ....dialects.common.emitter import Int, aligned, ceil_div, compute, maximum, minimum, round_up
from ....errors import InputError
from ..frame import Frame
from ..kernel import KernelBuilder, Machine
from ..partial_reductions import passes_of
from ..partitions import align
from .l2_policy import bypasses
from .split_rows import SplitRows
from .streaming import Stream
from .tiles import VectorTiles

_MAX_TILE_ELEMENTS = 16384
_MIN_ITEM_ELEMENTS = 1024
"""Less than this on a core is not worth starting the core."""
_OVERLAPPED_WAVES, _OVERLAPPED_ELEMENTS = 8, 8192
"""Nothing hides a core's first load and last store, so it takes several tiles if each is large."""
_ROW_BUCKETS = (128, 512, 2048)
"""A row whose length is symbolic gets one variant for each of these, chosen at launch."""
_WHOLE_ROW = 4096
_STRIDED_COLUMNS = 128
_SYMBOLIC_COLUMNS = 512
_TIGHT = 0.92
"""With single slots there is nothing left to give up, so the estimate needs a margin."""


@dataclass(frozen=True)
class _Variant:
    shape: tuple[int, int]
    streams: bool = False
    """Whether the reduced axis is longer than the tile, so that each reduction is a loop."""


class VectorSchedule:
    def __init__(
        self,
        kernel: KernelBuilder,
        machine: Machine,
        space: Space,
        roles: Roles,
        forced: Sequence[int] = (),
    ):
        self.kernel, self.machine, self.space, self.roles = kernel, machine, space, roles
        self.axes, self.forced = (roles.rows, roles.columns), forced
        self.reduced_side = self.axes.index(space.inner) if space.inner is not None else None
        self.passes = passes_of(space)
        spares = machine.spares_cores and not forced
        self.cores = (
            cores_worth_starting(kernel.host, machine, space) if spares else machine.working_vectors
        )
        stores = [(store.node, store.element, store.access) for store in space.stores]
        capacity = machine.target.memory.ub_bytes
        self.budget = UbBudget(space, self.axes, range(len(space.nodes)), stores, capacity)

    def emit(self) -> Int:
        """Emit the kernel's body, and return the number of blocks that it can use."""
        variants = self._variants()
        self.tile: tuple[int, ...] = variants[0].shape
        return self._emit_variants(variants)

    def _bound(self, side: int) -> int | None:
        return self.machine.bound(self.space.extent(self.axes[side]))

    def _with_rows(self, columns: int, budget: UbBudget) -> tuple[int, int]:
        limit = MAX_COPY_ROWS if columns == 1 else MAX_REPEATS
        high = min(self._bound(0) or limit, limit, max(_MAX_TILE_ELEMENTS // columns, 1))
        return budget.largest(lambda rows: (rows, columns), high), columns

    def _variants(self) -> list[_Variant]:
        if self.forced:
            rows, columns = (
                min(size, self._bound(s) or size) for s, size in enumerate(self.forced)
            )
            side = self.reduced_side
            streams = side is not None and self._bound(side) != (rows, columns)[side]
            return [_Variant((rows, columns), streams)]
        variants = self._row_variants() if self.reduced_side == 1 else [self._plain_variant()]
        if 0 in variants[-1].shape:
            raise InputError(
                f"no tile of this kernel fits {self.budget.capacity_bytes} bytes of ub"
            )
        return variants

    def _widest_columns(self, budget: UbBudget, high: int) -> int:
        """As many columns as fit beside one row, evened out over the tiles of a row."""
        bound = self._bound(1)
        if self._is_strided():
            high = min(high, _STRIDED_COLUMNS)
        if bound is not None and bound <= high and budget.fits(1, bound):
            return bound
        widest = budget.largest(lambda columns: (1, columns), high, LANES)
        if bound is None or not widest:
            return widest
        return min(widest, aligned(-(-bound // -(-bound // widest)), 4 * LANES))

    def _is_strided(self) -> bool:
        accesses = [node.access for node in self.space.nodes] + [
            s.access for s in self.space.stores
        ]
        return any(access.stride(self.roles.columns) not in (0, 1) for access in accesses)

    def _streaming_budget(self) -> UbBudget:
        return replace(self.budget, passes=len(self.passes) + 1)

    def _plain_variant(self) -> _Variant:
        if self.reduced_side is None:
            symbolic = self._bound(1) is None and self.roles.rows >= 0
            high = _SYMBOLIC_COLUMNS if symbolic else _MAX_TILE_ELEMENTS
            return _Variant(
                self._with_rows(max(self._widest_columns(self.budget, high), 1), self.budget)
            )
        length = self._bound(0)
        if length is not None and length <= MAX_REPEATS:
            high = min(self._bound(1) or _SYMBOLIC_COLUMNS, _SYMBOLIC_COLUMNS)
            if columns := self.budget.largest(lambda n: (max(length, 1), n), high, LANES):
                return _Variant((max(length, 1), min(columns, high)))
        # Wide enough for long runs in memory, unless that would leave cores without work.
        width = self._bound(1) or 2 * LANES
        outer = sizes.nominal(sizes.product(self.space.extents[a] for a in self.roles.outer))
        share = aligned(-(-width * outer // self.machine.vector_cores), LANES)
        columns = min(
            width,
            max(share, 2 * LANES),
            _STRIDED_COLUMNS if self._is_strided() else _SYMBOLIC_COLUMNS,
        )
        budget = self._streaming_budget()
        if not budget.fits(1, columns):
            columns = budget.largest(lambda fewer: (1, fewer), columns, LANES) or 1
        return _Variant(self._with_rows(columns, budget), streams=True)

    def _row_variants(self) -> list[_Variant]:
        bound, variants = self._bound(1), list[_Variant]()
        symbolic = not isinstance(self.space.extent(self.roles.columns), int)
        lengths = [n for n in _ROW_BUCKETS if symbolic and (bound is None or n < bound)]
        for length in (*lengths, *([] if bound is None else [max(bound, 1)])):
            if self.budget.fits(1, length):
                variants.append(_Variant(self._with_rows(length, self.budget)))
                if length >= (bound or 0) and bound is not None:
                    return variants
        # One pass with too little room for double buffering still beats two with it.
        tight = replace(
            self.budget, slots=1, capacity_bytes=int(_TIGHT * self.budget.capacity_bytes)
        )
        if bound is not None and tight.fits(1, bound):
            return [*variants, _Variant((1, bound))]
        budget = self._streaming_budget()
        columns = self._widest_columns(budget, _MAX_TILE_ELEMENTS)
        shape = self._with_rows(columns, budget) if columns else (0, 0)
        return [*variants, _Variant(shape, streams=True)]

    def _emit_variants(self, variants: Sequence[_Variant]) -> Int:
        first, *others = variants
        if not others:
            return self._emit_variant(first)
        blocks: list[Int] = []
        length = self.space.extent(self.roles.columns)
        self.kernel.body.branch(
            compute("sle", self.kernel.size(length), first.shape[1]),
            lambda: blocks.append(self._emit_variant(first)),
            lambda: blocks.append(self._emit_variants(others)),
        )
        fits = compute("sle", self.kernel.host.size(length), first.shape[1])
        return self.kernel.host.select(fits, blocks[0], blocks[-1])

    def _steps(self, variant: _Variant) -> tuple[list[Int], Int]:
        """On the host: steps that spread the items evenly over the cores, and the item count."""
        host, cores, shape = self.kernel.host, self.cores, variant.shape
        extents = [host.size(self.space.extent(axis)) for axis in self.axes]
        outer: Int = 1
        for axis in self.roles.outer:
            outer = outer * host.size(self.space.extents[axis])
        steps: list[Int] = list(shape)
        # The loop over a streamed axis overlaps its own transfers.
        each = 0 if variant.streams else outer * extents[0] * extents[1] // cores
        fewest_waves = minimum(each // _OVERLAPPED_ELEMENTS, _OVERLAPPED_WAVES)

        def tiles(side: int) -> Int:
            return 1 if side == self.reduced_side else ceil_div(extents[side], steps[side])

        for side, granule in ((0, 1 if shape[1] > 1 else 8), (1, LANES)):
            # Whole rows of a known length make faster code than a step chosen at launch.
            stays_whole = (
                side
                and extents[1] == shape[1] <= _WHOLE_ROW
                and not isinstance(outer * extents[0], int)
            )
            if side != self.reduced_side and not (self.forced or stays_whole) and shape[side] > 1:
                others = maximum(outer * tiles(1 - side), 1)
                waves = maximum(ceil_div(tiles(side) * others, cores), fewest_waves)
                wanted = maximum(tiles(side), waves * cores // others, 1)
                across = maximum(minimum(steps[1 - side], extents[1 - side]), 1)
                even = maximum(
                    ceil_div(extents[side], wanted), ceil_div(_MIN_ITEM_ELEMENTS, across)
                )
                steps[side] = minimum(round_up(maximum(even, 1), granule), shape[side])
        return steps, outer * tiles(0) * tiles(1)

    def _emit_variant(self, variant: _Variant) -> Int:
        host_steps, items = self._steps(variant)
        if not (variant.streams or self.forced):
            host_steps, items = align(
                self.kernel, self.space, self.roles, variant.shape, host_steps, items
            )
        # A step that is known now needs no more room than itself.
        rows, columns = (
            step if isinstance(step, int) else size
            for step, size in zip(host_steps, variant.shape, strict=True)
        )
        self.tile = rows, columns
        tiles = VectorTiles(self.space, self.roles, (rows, columns), host_steps, variant.streams)
        blocks = maximum(minimum(items, self.cores), 1)

        def emit_whole() -> None:
            top = tiles.frame(self.kernel)
            self._hoist(top, tiles)
            with tiles.walk(top) as (frame, _):
                if variant.streams:
                    self._stream(frame)
                else:
                    frame.bypasses = bypasses(frame, self.machine)
                    frame.store_all(self.space.stores)

        if variant.streams and not self.forced and self.reduced_side is not None:
            split = SplitRows(
                self.kernel, self.machine, tiles, self.reduced_side, self.passes, self.cores
            )
            if (shared := split.emit(items, emit_whole)) is not None:
                return maximum(blocks, shared)
        emit_whole()
        return blocks

    def _hoist(self, top: Frame, tiles: VectorTiles) -> None:
        """Load once what all of a core's tiles have in common, and widen it once if UB has room."""
        space, walked = self.space, set(self.roles.outer)
        for side, (axis, step) in enumerate(zip(self.axes, tiles.steps, strict=True)):
            if side == self.reduced_side:
                walked.update([axis] * tiles.streams)
            elif not isinstance(step, int) or (self._bound(side) or step + 1) > step:
                walked.add(axis)
        loads = [n for n in space.of_kind("load") if walked.isdisjoint(space.axes_of[n])]
        top.compute(loads)
        budget = self._streaming_budget() if tiles.streams else self.budget
        room = budget.capacity_bytes - budget.needed_bytes(*top.shape)
        for node in loads:
            element = space.nodes[node].element
            # The budget has two slots for a load, and this one needs only one.
            extra = (4 - element.size_bytes) * math.prod(top.shape_along(space.axes_of[node]))
            if element.is_float and (room := room - extra) >= 0:
                top.value(node, Element.F32)

    def _stream(self, frame: Frame) -> None:
        side = self.reduced_side
        assert side is not None
        stream = Stream(frame, side, 0, self.kernel.size(self.space.extent(self.axes[side])))
        for reductions in self.passes:
            for reduction, state in zip(reductions, stream.reduce(reductions), strict=True):
                reduction.finish(frame, state)
        stream.store()
