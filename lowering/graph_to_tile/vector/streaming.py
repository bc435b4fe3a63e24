"""Reduces rows that are longer than a tile, on one core or split between several."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from xdsl.ir import SSAValue

from ....dialects.common.elements import Element
from ....dialects.common.emitter import Int, minimum
from ..frame import Frame
from ..partial_reductions import PartialReduction, State, across_rows, across_tiles


@dataclass(frozen=True)
class Stream:
    """One frame's rows, over the stretch `start` to `stop` of the reduced axis."""

    frame: Frame
    side: int
    start: Int
    stop: Int

    def _compute_constant_part(self, roots: Sequence[int]) -> None:
        frame = self.frame
        space = self.frame.space
        needed = space.needed_for(roots, frame.values)
        frame.compute(index for index in needed if space.inner not in space.axes_of[index])

    def _part(self, at: Int) -> Frame:
        frame = self.frame
        count = minimum(self.frame.shape[self.side], self.stop - at)
        steps = (frame.steps[0], count) if self.side else (count, frame.steps[1])
        return replace(frame.at({frame.axes[self.side]: at}), steps=steps)

    def reduce(self, reductions: Sequence[PartialReduction]) -> list[State]:
        frame = self.frame
        step = self.frame.shape[self.side]
        self._compute_constant_part([reduction.source for reduction in reductions])
        shape = [1 if side == self.side else size for side, size in enumerate(frame.shape)]
        empty = [frame.build.splat(*value, shape) for r in reductions for value in r.empty]

        def add_part(at: Int, carried: Sequence[SSAValue]) -> list[SSAValue]:
            part = self._part(at)
            count = part.steps[self.side]
            return [
                value
                for r, state in zip(reductions, _states(reductions, carried), strict=True)
                for value in r.join(
                    part, [state, r.of_part(part, self.side, count)], across_tiles(part)
                )
            ]

        return _states(
            reductions, frame.kernel.body.carry(self.start, self.stop, step, empty, add_part)
        )

    def store(self, is_first: Int = 1) -> None:
        """The last pass. Of the cores that share a row, the first stores its reduced results."""
        frame = self.frame
        space = self.frame.space
        body = self.frame.kernel.body
        self._compute_constant_part([store.node for store in space.stores])
        long = [store for store in space.stores if space.inner in store.access.axes]
        if short := [store for store in space.stores if store not in long]:
            body.branch(is_first, lambda: frame.at({}).store_all(short))
        if long:
            with body.loop(self.start, self.stop, frame.shape[self.side]) as at:
                self._part(at).store_all(long)


def _states(reductions: Sequence[PartialReduction], values: Sequence[SSAValue]) -> list[State]:
    remaining = iter(values)
    return [[next(remaining) for _ in reduction.empty] for reduction in reductions]


@dataclass(frozen=True)
class Partials:
    """Where the cores that share an item's rows leave their states: `[slot, core, row]`.

    The array is f32, and holds the bits of an integer state.
    """

    frame: Frame
    side: int
    cores: int
    first: Int
    """The item's first core."""
    count: Int
    max_count: int

    def _view(self, slot: int) -> SSAValue:
        width = self.frame.shape[1 - self.side]
        return self.frame.kernel.partials(
            slot * self.cores * width, (self.cores, width), (width, 1)
        )

    def _flipped(self, value: SSAValue) -> SSAValue:
        return self.frame.build.transpose(value) if self.side else value

    def save(self, states: Sequence[State], first_slot: int, part: Int) -> None:
        values = [value for state in states for value in state]
        for slot, value in enumerate(values, first_slot):
            bits = self.frame.build.bitcast(self._flipped(value), Element.F32)
            self.frame.build.store(bits, self._view(slot), (self.first + part, 0))

    def join(self, reductions: Sequence[PartialReduction], first_slot: int) -> None:
        frame = self.frame
        width = self.frame.shape[1 - self.side]
        size = self.count, frame.extent(1 - self.side)
        slots = range(first_slot, first_slot + sum(len(r.empty) for r in reductions))
        loaded = [
            frame.build.load(self._view(s), (self.first, 0), (self.max_count, width), size)
            for s in slots
        ]
        for reduction, parts in zip(reductions, _states(reductions, loaded), strict=True):
            typed = [
                frame.build.bitcast(bits, element)
                for bits, (_, element) in zip(parts, reduction.empty, strict=True)
            ]
            state = reduction.join(frame, [typed], across_rows(frame))
            reduction.finish(frame, [self._flipped(value) for value in state])
