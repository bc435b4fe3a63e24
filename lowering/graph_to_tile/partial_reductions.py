"""Reductions that are computed part by part, along a loop or on several cores, and then joined."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce

from xdsl.ir import SSAValue

from ...analysis.graph.one_pass import Powers, Reduction, Squares
from ...analysis.graph.space import Space
from ...dialects.common.elements import Element, compute_element
from ...dialects.common.emitter import Int
from ...dialects.common.functions import REDUCTIONS, reduction_identity
from ...dialects.graph.attention import LOWEST_F32
from .frame import Frame

State = Sequence[SSAValue]
Fold = Callable[[str, Sequence[SSAValue]], SSAValue]
"""Takes a kind of reduction over parts, which are separate tiles or else the rows of one."""


def across_tiles(frame: Frame) -> Fold:
    return lambda kind, parts: reduce(partial(frame.build.apply, REDUCTIONS[kind]), parts)


def across_rows(frame: Frame) -> Fold:
    return lambda kind, parts: frame.build.reduce(kind, parts[0], 0)


def finite(frame: Frame, peak: SSAValue) -> SSAValue:
    """A part that is all -inf must give powers of 0, and -inf less -inf is NaN."""
    return frame.build.apply("max", peak, frame.build.splat(LOWEST_F32, Element.F32))


def power(frame: Frame, x: SSAValue, shift: SSAValue) -> SSAValue:
    return frame.build.apply("exp", frame.build.apply("sub", x, shift))


def weighted_sum(frame: Frame, parts: State, factors: State, fold: Fold) -> SSAValue:
    return fold(
        "sum", [frame.build.apply("mul", x, f) for x, f in zip(parts, factors, strict=True)]
    )


class PartialReduction(ABC):
    """One or two reductions, with a few values for each row as their state."""

    @property
    @abstractmethod
    def source(self) -> int:
        """The node that a part is reduced from."""

    @property
    @abstractmethod
    def empty(self) -> list[tuple[float, Element]]: ...

    @abstractmethod
    def of_part(self, frame: Frame, side: int, count: Int) -> State: ...

    @abstractmethod
    def join(self, frame: Frame, parts: Sequence[State], fold: Fold) -> State: ...

    @abstractmethod
    def finish(self, frame: Frame, state: State) -> None:
        """Give the results their values in `frame`."""


@dataclass(frozen=True)
class _Plain(PartialReduction):
    space: Space
    node: int

    @property
    def source(self) -> int:
        return self.space.nodes[self.node].arguments[0]

    @property
    def empty(self) -> list[tuple[float, Element]]:
        node = self.space.nodes[self.node]
        return [(reduction_identity(node.function, node.element), compute_element(node.element))]

    def of_part(self, frame: Frame, side: int, count: Int) -> State:
        return [frame.reduce(self.node)]

    def join(self, frame: Frame, parts: Sequence[State], fold: Fold) -> State:
        return [fold(self.space.nodes[self.node].function, [state[0] for state in parts])]

    def finish(self, frame: Frame, state: State) -> None:
        frame.values[self.node] = state[0]


@dataclass(frozen=True)
class _OnlineSoftmax(PartialReduction):
    """The maximum, and the sum of powers against it."""

    powers: Powers
    total: int

    @property
    def source(self) -> int:
        return self.powers.scores

    @property
    def empty(self) -> list[tuple[float, Element]]:
        return [(reduction_identity("max", Element.F32), Element.F32), (0.0, Element.F32)]

    def of_part(self, frame: Frame, side: int, count: Int) -> State:
        scores = frame.value(self.source, Element.F32)
        peak = frame.build.reduce("max", scores, side)
        return [peak, frame.build.reduce("sum", power(frame, scores, finite(frame, peak)), side)]

    def join(self, frame: Frame, parts: Sequence[State], fold: Fold) -> State:
        peaks, totals = zip(*parts, strict=True)
        peak = fold("max", peaks)
        shift = finite(frame, peak)
        return [peak, weighted_sum(frame, totals, [power(frame, x, shift) for x in peaks], fold)]

    def finish(self, frame: Frame, state: State) -> None:
        frame.values[self.powers.peak] = state[0]
        shift = frame.value(self.powers.shift, Element.F32)
        frame.values[self.total] = frame.build.apply("mul", state[1], power(frame, state[0], shift))


@dataclass(frozen=True)
class _Welford(PartialReduction):
    """The count, the mean, and the sum of squares about that mean."""

    squares: Squares
    spread: int

    @property
    def source(self) -> int:
        return self.squares.values

    @property
    def empty(self) -> list[tuple[float, Element]]:
        return [(0.0, Element.F32)] * 3

    def of_part(self, frame: Frame, side: int, count: Int) -> State:
        values = frame.value(self.source, Element.F32)
        number = frame.number(count, Element.F32)
        mean = frame.build.apply("div", frame.build.reduce("sum", values, side), number)
        distances = frame.build.apply("sub", values, mean)
        return [
            number,
            mean,
            frame.build.reduce("sum", frame.build.apply("mul", distances, distances), side),
        ]

    def join(self, frame: Frame, parts: Sequence[State], fold: Fold) -> State:
        f = frame.build.apply
        (counts, means, spreads) = zip(*parts, strict=True)
        count = fold("sum", counts)
        # Distances from one of the means are exact, where products of the means would round.
        # That one must be finite, or an infinite mean would become NaN.
        near = f(
            "min", finite(frame, fold("max", means)), frame.build.splat(-LOWEST_F32, Element.F32)
        )
        excess = weighted_sum(frame, [f("sub", x, near) for x in means], counts, fold)
        mean = f("add", near, f("div", excess, f("max", count, frame.build.splat(1, Element.F32))))
        about = [
            self._about(frame, state, mean) for state in zip(counts, means, spreads, strict=True)
        ]
        return [count, mean, fold("sum", about)]

    @staticmethod
    def _about(frame: Frame, state: State, centre: SSAValue) -> SSAValue:
        f = frame.build.apply
        distance = frame.build.apply("sub", state[1], centre)
        return f("add", state[2], f("mul", f("mul", distance, state[0]), distance))

    def finish(self, frame: Frame, state: State) -> None:
        frame.values[self.squares.total] = frame.build.apply("mul", state[1], state[0])
        centre = frame.value(self.squares.centre, Element.F32)
        frame.values[self.spread] = self._about(frame, state, centre)


def partial_reduction(space: Space, reduction: Reduction) -> PartialReduction:
    if isinstance(reduction.pair, Powers):
        return _OnlineSoftmax(reduction.pair, reduction.node)
    if isinstance(reduction.pair, Squares):
        return _Welford(reduction.pair, reduction.node)
    return _Plain(space, reduction.node)
