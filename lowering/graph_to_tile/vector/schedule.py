"""Emits elementwise work and reductions for the vector cores."""

import math
from collections.abc import Sequence

from xdsl.ir import SSAValue

from ....analysis.graph.indexing import Access
from ....analysis.planning.vector import L2_SHARES, VectorPlanner, VectorTiling
from ....dialects import graph
from ....dialects.common.elements import Element
from ....dialects.common.emitter import Int, compute, maximum, minimum
from ..frame import Frame
from ..kernel import KernelBuilder
from ..partial_reductions import partial_reduction
from .split_rows import SplitRows
from .streaming import Stream
from .tiles import VectorTiles


class VectorSchedule:
    def __init__(self, kernel: KernelBuilder, planner: VectorPlanner, schedule: graph.Schedule):
        self.kernel = kernel
        self.planner = planner
        self.schedule = schedule
        self.space = planner.space
        self.passes = [
            [partial_reduction(self.space, reduction) for reduction in reductions]
            for reductions in planner.passes
        ]

    def emit(self) -> Int:
        return self._emit_first_that_fits(self.planner.tilings(self.schedule))

    def _emit_first_that_fits(self, tilings: Sequence[VectorTiling]) -> Int:
        """The kernel branches on the length of its rows, and the host likewise for its blocks."""
        first, *others = tilings
        if not others:
            return self._emit_tiling(first)
        kernel = self.kernel
        length = self.planner.extents[1]
        blocks: list[Int] = []
        kernel.body.branch(
            compute("sle", kernel.size(length), first.shape[1]),
            lambda: blocks.append(self._emit_tiling(first)),
            lambda: blocks.append(self._emit_first_that_fits(others)),
        )
        fits = compute("sle", kernel.host.size(length), first.shape[1])
        return kernel.host.select(fits, blocks[0], blocks[-1])

    def _emit_tiling(self, tiling: VectorTiling) -> Int:
        tiles = VectorTiles(self.space, self.planner.roles, tiling.shape, tiling.steps)
        blocks = maximum(minimum(tiling.items, self.planner.cores), 1)

        def emit_unsplit() -> None:
            top = tiles.frame(self.kernel)
            self._hoist(top, tiling)
            with tiles.walk(top) as (frame, _):
                frame.bypasses = self._bypasses(frame, tiling)
                if tiling.streams:
                    self._stream(frame)
                else:
                    frame.store_all(self.space.stores)

        parts = self.planner.parts(self.schedule, tiling)
        if parts == 1:
            emit_unsplit()
            return blocks
        split = SplitRows(self.kernel, self.planner, tiles, self.passes, parts)
        return maximum(blocks, split.emit(tiling.items, emit_unsplit))

    def _hoist(self, top: Frame, tiling: VectorTiling) -> None:
        """Load once what all of a core's tiles have in common, and widen it once if UB has room."""
        space = self.space
        planner = self.planner
        walked = set(planner.roles.outer)
        for side, (axis, step) in enumerate(zip(planner.axes, tiling.steps, strict=True)):
            if side == planner.reduced_side:
                has_several_tiles = tiling.streams
            else:
                extent = planner.machine.bound(space.extent(axis))
                has_several_tiles = not (isinstance(step, int) and extent and extent <= step)
            if has_several_tiles:
                walked.add(axis)
        loads = [node for node in space.of_kind("load") if walked.isdisjoint(space.axes_of[node])]
        tables = [node for node in space.of_kind("table") if walked.isdisjoint(space.axes_of[node])]
        top.compute([*tables, *loads])

        budget = planner.finder.streaming_budget if tiling.streams else planner.finder.budget
        room = budget.capacity_bytes - budget.needed_bytes(*top.shape)
        for node in loads:
            element = space.nodes[node].element
            if element.is_float:
                # The budget has two slots for a load, and this one needs only one.
                room -= (4 - element.size_bytes) * math.prod(top.shape_along(space.axes_of[node]))
                if room >= 0:
                    top.value(node, Element.F32)

    def _bypasses(self, frame: Frame, tiling: VectorTiling) -> dict[tuple[SSAValue, Access], Int]:
        """For each pointer and access that may bypass L2, whether this tile's does."""
        kernel = self.kernel
        kept = kernel.parameter(self.planner.shares_kept_in_l2(self.schedule, tiling), "kept")
        if kept == L2_SHARES:
            return {}
        # The tiles that stay are spread evenly, so that HBM has work while the vector unit does.
        # The factor keeps neighbouring tiles apart.
        steps = dict(zip(frame.axes, frame.steps, strict=True))
        number = sum(at // steps.get(axis, 1) for axis, at in frame.position.items())
        turn = number * 13 % L2_SHARES
        reads = minimum(L2_SHARES - kept, 1)
        writes = kernel.body.select(compute("slt", turn, kept), 0, 1)
        bypasses: dict[tuple[SSAValue, Access], Int] = {}
        for load in self.planner.loads_read_once():
            bypasses[kernel.sources[load.source], load.access] = reads
        for store in self.space.stores:
            bypasses[kernel.outputs[store.output], store.access] = writes
        return bypasses

    def _stream(self, frame: Frame) -> None:
        side = self.planner.reduced_side
        assert side is not None
        stream = Stream(frame, side, 0, self.kernel.size(self.planner.extents[side]))
        for reductions in self.passes:
            for reduction, state in zip(reductions, stream.reduce(reductions), strict=True):
                reduction.finish(frame, state)
        stream.store()
