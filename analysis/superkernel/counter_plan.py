"""Decides which calls of a SuperKernel raise which counter, and which calls wait for it.

A set of calls is an integer here, with a bit for each call by its position.
"""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache

from xdsl.ir import SSAValue

from ...dialects.aicore import Unit, barriers
from ..footprints import Footprint
from .handovers import parameters_ahead_of_cube
from .sequence import Step, SuperKernel

NO_COUNTER = 0
"""Nothing raises this id, so a wait for it ends at once."""


@dataclass(eq=False)
class Signal:
    """One round of a counter. Every core of these calls raises it once."""

    steps: list[int]
    waiters: list[int]
    id: int = NO_COUNTER


@dataclass
class CallPlan:
    waits: dict[Unit, list[Signal]] = field(default_factory=dict[Unit, list[Signal]])
    """What each kind of core waits for before it touches global memory."""
    late_waits: list[Signal] = field(default_factory=list[Signal])
    """What the vector cores of a mix kernel have left to their cube core. They see it themselves
    before they raise, since one that had no work has heard nothing."""
    raises: Signal | None = None


@dataclass(frozen=True)
class CounterPlan:
    calls: list[CallPlan]
    finished: int
    """The last call's cores share the resets of the ids from 1 to this."""
    closing: list[Signal]
    """Its first core then waits for these, and resets the ids up to `highest`."""
    highest: int


def plan_counters(merged: SuperKernel, replaced: Collection[Step]) -> CounterPlan:
    """The barriers before the steps in `replaced` are gone. The other boundaries still hold."""
    return _Planner(merged, replaced).plan()


def _mask(steps: Sequence[int]) -> int:
    return sum(1 << step for step in set(steps))


class _Planner:
    def __init__(self, merged: SuperKernel, replaced: Collection[Step]):
        self.merged = merged
        self.steps = merged.steps
        self.replaced = replaced
        self.ahead_of_cube = cache(parameters_ahead_of_cube)
        written = {x for step in self.steps for x in merged.footprint(step).writes}
        self.footprints = [
            Footprint(own.reads & written, own.writes) for own in map(merged.footprint, self.steps)
        ]
        self.known: list[int] = []
        """For each call, the calls that all its cores know to be over when they end."""
        self.needs: list[dict[Unit, list[int]]] = []
        """For each call, the calls that each kind of its cores waits for."""
        self.known_to_cores: dict[Hashable, int] = {}

    def plan(self) -> CounterPlan:
        after_barrier = 0
        phase = 0
        for number, step in enumerate(self.steps):
            if step in self.replaced:
                phase = number
            elif step.follows_barrier:
                after_barrier = phase = number
            # The calls of one phase are independent, or were ordered by an earlier pass.
            self._add(number, range(after_barrier, phase))

        last = len(self.steps) - 1
        unseen: list[int] = []
        if any(needs for own in self.needs[after_barrier:] for needs in own.values()):
            unseen, _ = self._latest(range(len(self.steps)), self.known[last])
        signals = self._signals(unseen)
        finished, highest = self._give_ids(list(dict.fromkeys(signals.values())), self.known[last])

        def of(needs: Sequence[int]) -> list[Signal]:
            return list(dict.fromkeys(signals[need] for need in sorted(needs)))

        calls: list[CallPlan] = []
        for number, needs in enumerate(self.needs):
            call = CallPlan({kind: of(own) for kind, own in needs.items()}, [], signals.get(number))
            if len(needs) > 1:
                seen = call.waits[Unit.VECTOR]
                call.late_waits = [x for x in call.waits[Unit.CUBE] if x not in seen]
            calls.append(call)
        return CounterPlan(calls, finished, of(unseen), highest)

    def _latest(self, candidates: Sequence[int], known: int) -> tuple[list[int], int]:
        """The fewest calls to wait for so that all are over, and what is known after that."""
        chosen: list[int] = []
        for candidate in reversed(candidates):
            if not known >> candidate & 1:
                chosen.append(candidate)
                known |= self.known[candidate] | 1 << candidate
        return chosen, known

    def _add(self, number: int, earlier: range) -> None:
        step = self.steps[number]
        cores = step.cores
        before = self.known_to_cores.get(cores, 0) | (1 << earlier.start) - 1
        own = self.footprints[number]
        is_mix = len(step.kinds) > 1
        has_group_flags = step.barrier == barriers.WITHIN_GROUPS
        needs, known = self._needs(own, is_mix and not has_group_flags, earlier, before)
        by_kind = dict.fromkeys(step.kinds, needs)

        # A vector core's flag from its cube core also tells it what the cube core has waited for.
        positions = self.ahead_of_cube(step.callee) if is_mix and not has_group_flags else None
        if positions is not None:
            arguments = step.call.arguments
            ahead = {self.merged.outside.get(arguments[at]) for at in positions}
            tensors = frozenset(x for x in ahead if isinstance(x, SSAValue))
            part = Footprint(own.reads & tensors, own.writes & tensors)
            by_kind[Unit.VECTOR], _ = self._needs(part, False, earlier, before)

        self.needs.append(by_kind)
        self.known.append(known)
        is_one_core = not is_mix and self.merged.number(step.call.blocks) == 1
        self.known_to_cores[cores] = known | is_one_core << number

    def _needs(
        self, own: Footprint, uses_scratch: bool, earlier: range, known: int
    ) -> tuple[list[int], int]:
        needs: list[int] = []
        for other in reversed(earlier if own.touched or uses_scratch else ()):
            if known >> other & 1:
                continue
            shares_scratch = uses_scratch and len(self.steps[other].kinds) > 1
            if shares_scratch or own.may_conflict_with(self.footprints[other]):
                needs.append(other)
                known |= self.known[other] | 1 << other
        return needs, known

    def _signals(self, closing: Sequence[int]) -> dict[int, Signal]:
        """Calls for which the same cores wait share a signal, which saves those cores polls."""
        waiters: defaultdict[int, list[tuple[int, Unit | None]]] = defaultdict(list)
        for number, by_kind in enumerate(self.needs):
            for kind, needs in by_kind.items():
                for need in needs:
                    waiters[need].append((number, kind))
        for need in closing:
            waiters[need].append((len(self.steps), None))
        shared: dict[Hashable, Signal] = {}
        signals: dict[int, Signal] = {}
        for step in sorted(waiters):
            key = tuple(waiters[step])
            signals[step] = shared.setdefault(key, Signal([], [number for number, _ in key]))
            signals[step].steps.append(step)
        return signals

    def _give_ids(self, signals: Sequence[Signal], known_at_end: int) -> tuple[int, int]:
        """Returns how many counters have no use left at the last call, and how many there are.

        A counter serves the calls of one kernel. So the layers of a model use the same ids, and
        the cores that poll for one kernel do not hold up those that raise for another.
        """
        pools: defaultdict[Hashable, list[list[Signal]]] = defaultdict(list)
        for signal in signals:
            pool = pools[self.steps[signal.steps[0]].callee]
            rounds = next(self._free(pool, signal), None)
            if rounds is None:
                pool.append(rounds := [])
            rounds.append(signal)

        def is_finished(rounds: list[Signal]) -> bool:
            users = _mask([step for x in rounds for step in (*x.steps, *x.waiters)])
            return users & ~known_at_end == 0

        counters = [rounds for pool in pools.values() for rounds in pool]
        counters.sort(key=lambda rounds: not is_finished(rounds))
        for id, rounds in enumerate(counters, start=NO_COUNTER + 1):
            for signal in rounds:
                signal.id = id
        return sum(map(is_finished, counters)), len(counters)

    def _free(self, pool: Sequence[list[Signal]], signal: Signal) -> Iterator[list[Signal]]:
        """The counters whose last round has no wait left, and is over before this one begins."""
        for rounds in pool:
            last = rounds[-1]
            is_over = all(_mask(last.steps) & ~self.known[step] == 0 for step in signal.steps)
            if is_over and max(last.waiters) < signal.steps[0]:
                yield rounds
