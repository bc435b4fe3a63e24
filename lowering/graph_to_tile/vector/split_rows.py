"""Splits a few long rows between the vector cores, with one launch for each pass over them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ....dialects.common.elements import Element
from ....dialects.common.emitter import (
    Index,
    Int,
    aligned,
    bounds,
    ceil_div,
    compute,
    maximum,
    minimum,
    round_up,
)
from ..kernel import KernelBuilder, Machine
from ..partial_reductions import PartialReduction
from .streaming import Partials, Stream
from .tiles import VectorTiles

_CYCLES_PER_NODE = 3 / 64
"""For each element, on a vector core."""
_LAUNCH_CYCLES = 6000
"""A barrier between all the vector cores, and the trip of the states through memory."""
_UNKNOWN_ROWS_FACTOR = 2
"""How many times over splitting must pay if the idle launches may be all that comes of it."""
_MAX_STATE_BYTES = 16384


@dataclass(frozen=True)
class SplitRows:
    kernel: KernelBuilder
    machine: Machine
    tiles: VectorTiles
    side: int
    passes: Sequence[Sequence[PartialReduction]]
    cores: Int
    """On the host: how many to use."""

    def _parts(self, items: Int) -> Int:
        """On the host: how many cores share each item."""
        tiles, space, cores = self.tiles, self.tiles.space, self.machine.vector_cores
        assert space.inner is not None
        length, width = (
            self.kernel.host.size(space.extents[space.inner]),
            tiles.shape[1 - self.side],
        )
        is_float = all(e is Element.F32 for p in self.passes for r in p for _, e in r.empty)
        if not is_float or not (isinstance(items, int) or isinstance(length, int)):
            return 1
        long = sum(space.inner in axes for axes in space.axes_of) + len(space.stores)
        across = (
            (1 if isinstance(tiles.steps[1 - self.side], Index) else width)
            if self.side
            else aligned(width, 64)
        )
        worthwhile = (
            _LAUNCH_CYCLES
            * len(self.passes)
            * (1 if isinstance(items, int) else _UNKNOWN_ROWS_FACTOR)
        )
        shortest = int(2 * worthwhile / (long * across * _CYCLES_PER_NODE)) + 1
        pays = minimum(length // shortest, 1)
        most_parts = min(
            cores, _MAX_STATE_BYTES // (4 * aligned(width, 32) * self._slots(len(self.passes)))
        )
        return maximum(
            minimum(self.cores // maximum(items, 1), most_parts, ceil_div(length, 64)) * pays, 1
        )

    def _slots(self, passes: int) -> int:
        return sum(len(r.empty) for reductions in self.passes[:passes] for r in reductions)

    def emit(self, items: Int, emit_whole: Callable[[], None]) -> Int | None:
        """Returns the blocks of the last kernel, or None if it would never pay."""
        parts = self._parts(items)
        if parts == 1:
            return None
        host, cores, width = (
            self.kernel.host,
            self.machine.vector_cores,
            self.tiles.shape[1 - self.side],
        )
        blocks = host.select(compute("sgt", parts, 1), minimum(items * parts, cores), 1)
        for number in range(len(self.passes)):
            earlier = self.kernel.add_earlier(self._slots(len(self.passes)) * cores * width)
            earlier.blocks = blocks
            self._emit_pass(earlier, number, parts, None)
        self._emit_pass(self.kernel, len(self.passes), parts, emit_whole)
        return blocks

    def _emit_pass(
        self, kernel: KernelBuilder, number: int, on_host: Int, otherwise: Callable[[], None] | None
    ) -> None:
        space, side, cores = self.tiles.space, self.side, self.machine.vector_cores
        assert space.inner is not None
        parts, length = kernel.parameter(on_host, "parts"), kernel.size(space.extents[space.inner])
        height = min(int(bounds(on_host)[1]), cores)
        is_last = number == len(self.passes)
        has_long = any(space.inner in store.access.axes for store in space.stores)

        def emit_split() -> None:
            share = round_up(ceil_div(length, parts), 64 if side else 1)
            top = self.tiles.frame(kernel)
            with self.tiles.walk(top, parts if has_long or not is_last else 1) as (
                frame,
                (item, part),
            ):
                partials = Partials(frame, side, cores, item * parts, parts, height)
                for earlier in range(number):
                    partials.join(self.passes[earlier], self._slots(earlier))
                stream = Stream(frame, side, part * share, minimum((part + 1) * share, length))
                if is_last:
                    stream.store(compute("eq", part, 0))
                else:
                    partials.save(stream.reduce(self.passes[number]), self._slots(number), part)

        kernel.body.branch(compute("sgt", parts, 1), emit_split, otherwise)
