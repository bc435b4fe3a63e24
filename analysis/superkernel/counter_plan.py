"""Decides which calls of a SuperKernel raise which counter, and which calls wait for it.

A set of calls is an integer here, with a bit for each call by its position.
"""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TypeAlias

from xdsl.ir import SSAValue

from ...dialects.aicore import Unit, barriers
from ...dialects.model import PlaceOp
from ...targets import Target
from ..cost.prices import further_poll_us, raise_queue_us
from ..footprints import Footprint
from .bands import Band, choose_bands
from .handovers import parameters_ahead_of_cube
from .reach import Reaches
from .sequence import Step, SuperKernel

NO_COUNTER = 0
"""Nothing raises this id, so a wait for it ends at once."""
EVERY_BLOCK = -1


@dataclass(eq=False)
class CounterRound:
    """One round of a counter. Each core of these calls, or of a band of one, raises it once."""

    steps: list[int]
    waiting_calls: list[int]
    id: int = NO_COUNTER
    sub_block: int | None = None
    """If it is set, only that vector core of each group raises. The cube core goes with 0."""


PerBlock: TypeAlias = dict[CounterRound, int]
"""Gives each block of a call at most one signal. The blocks that have it are a mask of bits."""


@dataclass
class CallPlan:
    waits: dict[Unit, list[PerBlock]]
    """What each kind of core waits for before it touches global memory."""
    late_waits: list[PerBlock]
    """The waits that a mix kernel's vector cores leave to their cube core. They repeat them before
    they raise, since a vector core without work never gets the cube core's flag."""
    raises: PerBlock


@dataclass(frozen=True)
class CounterPlan:
    calls: list[CallPlan]
    last_finished_id: int
    """The last call's cores share the resets of the ids from 1 to this."""
    closing: list[PerBlock]
    """Its first core then waits for these, and resets the ids up to `highest_id`."""
    highest_id: int


def plan_counters(merged: SuperKernel, replaced: Collection[Step], target: Target) -> CounterPlan:
    """The barriers before the steps in `replaced` are gone. The other boundaries still hold."""
    return _Planner(merged, replaced, target).plan()


def _mask(steps: Sequence[int]) -> int:
    return sum(1 << step for step in set(steps))


def _calls_before(number: int) -> int:
    return (1 << number) - 1


def _footprints_that_can_conflict(merged: SuperKernel) -> list[Footprint]:
    """Each call's, without the weights and inputs that no call writes.

    A tensor of the workspace stays even if an earlier launch wrote it, since a call of this one may
    reuse its bytes.
    """
    footprints = [merged.footprint(step) for step in merged.steps]
    changing = {x for own in footprints for x in own.writes}
    changing |= {x for own in footprints for x in own.reads if isinstance(x.owner, PlaceOp)}
    return [Footprint(own.reads & changing, own.writes) for own in footprints]


def _in_turns(waiters: dict[CounterRound, int]) -> list[PerBlock]:
    """A block polls one counter at a time. Each turn has every block's next one."""
    turns: list[PerBlock] = []
    while any(waiters.values()):
        turn: PerBlock = {}
        busy = 0
        for signal, blocks in waiters.items():
            if blocks & ~busy:
                turn[signal] = blocks & ~busy
            waiters[signal] = blocks & busy
            busy |= blocks
        turns.append(turn)
    return turns


class _Planner:
    def __init__(self, merged: SuperKernel, replaced: Collection[Step], target: Target):
        self.merged = merged
        self.target = target
        self.reaches = Reaches(merged, target.chip.vector_cores_per_cube)
        self.steps = merged.steps
        self.replaced = replaced
        self.ahead_of_cube = cache(parameters_ahead_of_cube)
        self.footprints = _footprints_that_can_conflict(merged)
        self.over_for_each_core: list[int] = []
        """For each call, the calls that all its cores know to be over when they end."""
        self.over_once_ended: list[int] = []
        """For each call, the calls that are over once all its cores have ended. It differs from the
        list above only with bands, where each core has waited for just a part of a call."""
        self.bands: dict[int, tuple[int, Sequence[Band]]] = {}
        """For a call whose blocks raise several counters: the waiter that gains, and the bands."""
        self.awaited: set[int] = set()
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
            self._plan_waits(number, range(after_barrier, phase))

        last = len(self.steps) - 1
        unseen: list[int] = []
        if any(needs for own in self.needs[after_barrier:] for needs in own.values()):
            unseen, _ = self._latest(range(len(self.steps)), self.over_for_each_core[last])
        signals = self._signals(unseen)
        in_order = dict.fromkeys(signal for own in signals.values() for signal in own)
        finished, highest = self._give_ids(list(in_order), self.over_for_each_core[last])

        calls: list[CallPlan] = []
        for number, needs in enumerate(self.needs):
            waits = {kind: self._waits(number, own, signals) for kind, own in needs.items()}
            late_waits: list[PerBlock] = []
            if len(needs) > 1:
                late_waits = [x for x in waits[Unit.CUBE] if x not in waits[Unit.VECTOR]]
            calls.append(CallPlan(waits, late_waits, signals.get(number, {})))
        return CounterPlan(calls, finished, self._waits(last + 1, unseen, signals), highest)

    def _waits(
        self, waiter: int, needs: Sequence[int], signals: dict[int, PerBlock]
    ) -> list[PerBlock]:
        waits: list[PerBlock] = []
        for need in sorted(needs):
            banded_for, bands = self.bands.get(need, (None, ()))
            if banded_for == waiter:
                masks = (band.waiters for band in bands)
                waits += _in_turns(dict(zip(signals[need], masks, strict=True)))
            else:
                whole = ({signal: EVERY_BLOCK} for signal in signals[need])
                waits += [wait for wait in whole if wait not in waits]
        return waits

    def _latest(self, candidates: Sequence[int], known: int) -> tuple[list[int], int]:
        """The fewest calls to wait for so that all are over, and what is known after that."""
        chosen: list[int] = []
        for candidate in reversed(candidates):
            if not known >> candidate & 1:
                chosen.append(candidate)
                known |= self.over_once_ended[candidate] | 1 << candidate
        return chosen, known

    def _plan_waits(self, number: int, earlier: range) -> None:
        step = self.steps[number]
        cores = step.cores
        before = self.known_to_cores.get(cores, 0) | _calls_before(earlier.start)
        own = self.footprints[number]
        is_mix = len(step.kinds) > 1
        has_group_flags = step.barrier == barriers.WITHIN_GROUPS
        uses_scratch = is_mix and not has_group_flags
        needs, implied = self._needs(own, uses_scratch, earlier, before)
        known = implied
        if len(needs) == 1 and self._splits_into_bands(
            needs[0], number, uses_scratch, earlier, before
        ):
            known = before | self.over_for_each_core[needs[0]]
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
        self.awaited.update(*by_kind.values())
        self.over_for_each_core.append(known)
        self.over_once_ended.append(implied)
        is_one_core = not is_mix and self.merged.number(step.call.blocks) == 1
        # A single core also knows that its own call is over.
        self.known_to_cores[cores] = known | _mask([number]) if is_one_core else known

    def _splits_into_bands(
        self, raiser: int, waiter: int, uses_scratch: bool, earlier: range, before: int
    ) -> bool:
        """Give the raiser bands, if part of it is all that each block of the waiter needs."""
        if waiter == len(self.steps) - 1:
            # One core would have to reset the bands' counters in turn, after all the work.
            return False
        known = before | self.over_for_each_core[raiser] | 1 << raiser
        others, _ = self._needs(self.footprints[waiter], uses_scratch, earlier, known)
        if others or raiser in self.awaited:
            return False
        pair = self.steps[raiser], self.steps[waiter]
        bands = choose_bands(self.reaches, *pair, self.target)
        if len(bands) > 1:
            self.bands[raiser] = waiter, bands
        return len(bands) > 1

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
                known |= self.over_once_ended[other] | 1 << other
        return needs, known

    def _signals(self, closing: Sequence[int]) -> dict[int, PerBlock]:
        """Calls for which the same cores wait share a signal, which saves those cores polls."""
        waiters: defaultdict[int, list[tuple[int, Unit | None]]] = defaultdict(list)
        for number, by_kind in enumerate(self.needs):
            for kind, needs in by_kind.items():
                for need in needs:
                    waiters[need].append((number, kind))
        for need in closing:
            waiters[need].append((len(self.steps), None))
        shared: dict[Hashable, CounterRound] = {}
        signals: dict[int, PerBlock] = {}
        for step in sorted(waiters):
            key = tuple(waiters[step])
            numbers = [number for number, _ in key]
            if step in self.bands:
                _, bands = self.bands[step]
                signals[step] = {CounterRound([step], numbers): band.raisers for band in bands}
            elif self._is_crowded(step):
                sub_blocks = range(self.target.chip.vector_cores_per_cube)
                own = (
                    CounterRound([step], numbers, sub_block=sub_block) for sub_block in sub_blocks
                )
                signals[step] = dict.fromkeys(own, EVERY_BLOCK)
            else:
                signal = shared.setdefault(key, CounterRound([], numbers))
                signal.steps.append(step)
                signals[step] = {signal: EVERY_BLOCK}
        return signals

    def _is_crowded(self, number: int) -> bool:
        """Whether the vector cores of a mix call queue longer for one line than a poll takes."""
        step = self.steps[number]
        if len(step.kinds) == 1 or step is self.steps[-1]:
            return False
        if self.merged.states:
            # A decoder's step has so few rows that its cores seldom end together.
            return False
        blocks = self.merged.number(step.call.blocks) or self.target.chip.cube_cores
        return raise_queue_us(self.target, blocks) > further_poll_us(self.target)

    def _give_ids(self, signals: Sequence[CounterRound], known_at_end: int) -> tuple[int, int]:
        """Returns how many counters have no use left at the last call, and how many there are.

        A counter serves the calls of one kernel. So the layers of a model use the same ids, and
        the cores that poll for one kernel do not hold up those that raise for another.
        """
        pools: defaultdict[Hashable, list[list[CounterRound]]] = defaultdict(list)
        for signal in signals:
            pool = pools[self.steps[signal.steps[0]].callee]
            rounds = next(self._free(pool, signal), None)
            if rounds is None:
                pool.append(rounds := [])
            rounds.append(signal)

        def is_finished(rounds: list[CounterRound]) -> bool:
            users = _mask([step for x in rounds for step in (*x.steps, *x.waiting_calls)])
            return users & ~known_at_end == 0

        counters = [rounds for pool in pools.values() for rounds in pool]
        counters.sort(key=lambda rounds: not is_finished(rounds))
        for id, rounds in enumerate(counters, start=NO_COUNTER + 1):
            for signal in rounds:
                signal.id = id
        return sum(map(is_finished, counters)), len(counters)

    def _free(
        self, pool: Sequence[list[CounterRound]], signal: CounterRound
    ) -> Iterator[list[CounterRound]]:
        """The counters whose last round has no wait left, and is over before this one begins."""
        for rounds in pool:
            last = rounds[-1]
            is_over = all(
                _mask(last.steps) & ~self.over_for_each_core[step] == 0 for step in signal.steps
            )
            if is_over and max(last.waiting_calls) < signal.steps[0]:
                yield rounds
