"""Splits a few long rows between the vector cores, with one launch for each pass over them."""

from collections.abc import Callable, Sequence

from ....analysis.planning.vector import VectorPlanner
from ....dialects.aicore.hardware import F32_LANES
from ....dialects.common.emitter import Int, bounds, ceil_div, compute, minimum, round_up
from ..kernel import KernelBuilder
from ..partial_reductions import PartialReduction
from .streaming import Partials, Stream
from .tiles import VectorTiles


class SplitRows:
    def __init__(
        self,
        kernel: KernelBuilder,
        planner: VectorPlanner,
        tiles: VectorTiles,
        passes: Sequence[Sequence[PartialReduction]],
        parts: Int,
    ):
        """`parts` is a host value: how many cores share each item."""
        assert planner.reduced_side is not None
        self.kernel = kernel
        self.planner = planner
        self.tiles = tiles
        self.passes = passes
        self.parts = parts
        self.side = planner.reduced_side
        self.cores = planner.machine.vector_cores

    def emit(self, items: Int, emit_unsplit: Callable[[], None]) -> Int:
        """Returns the blocks of each kernel. A launch with one part runs `emit_unsplit`'s code."""
        is_split = compute("sgt", self.parts, 1)
        blocks = self.kernel.host.select(is_split, minimum(items * self.parts, self.cores), 1)
        width = self.tiles.shape[1 - self.side]
        partial_count = self.planner.state_count(len(self.passes)) * self.cores * width
        for number in range(len(self.passes)):
            earlier = self.kernel.add_earlier(partial_count)
            earlier.blocks = blocks
            self._emit_pass(earlier, number, None)
        self._emit_pass(self.kernel, len(self.passes), emit_unsplit)
        return blocks

    def _emit_pass(
        self, kernel: KernelBuilder, number: int, otherwise: Callable[[], None] | None
    ) -> None:
        """The pass after the last reduction stores the results."""
        space = self.planner.space
        parts = kernel.parameter(self.parts, "parts")
        length = kernel.size(self.planner.extents[self.side])
        max_parts = min(int(bounds(self.parts)[1]), self.cores)
        is_last = number == len(self.passes)
        stores_rows = any(space.inner in store.access.axes for store in space.stores)

        def emit_split() -> None:
            share = round_up(ceil_div(length, parts), F32_LANES if self.side else 1)
            top = self.tiles.frame(kernel)
            working_parts = 1 if is_last and not stores_rows else parts
            with self.tiles.walk(top, working_parts) as (frame, (item, part)):
                partials = Partials(frame, self.side, self.cores, item * parts, parts, max_parts)
                for earlier in range(number):
                    partials.join(self.passes[earlier], self.planner.state_count(earlier))
                stream = Stream(frame, self.side, part * share, minimum((part + 1) * share, length))
                if is_last:
                    stream.store(compute("eq", part, 0))
                else:
                    states = stream.reduce(self.passes[number])
                    partials.save(states, self.planner.state_count(number), part)

        kernel.body.branch(compute("sgt", parts, 1), emit_split, otherwise)
