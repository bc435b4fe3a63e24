"""Plans what the SDMA engine pulls into L2 beside a SuperKernel, and when."""

import itertools
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from xdsl.ir import SSAValue

from ...dialects import aicore, model
from ...dialects.aicore import Unit
from ...dialects.common.sizes import Size
from ...dialects.common.traversal import walk
from ...dialects.model import tensor_type
from ...targets import Target
from ..cost.links import phase_us
from ..cost.prices import (
    barrier_us,
    handover_cycles,
    launch_us,
    short_kernel_cycles,
)
from .sequence import Step, SuperKernel

_WINDOW_SHARE = 1 / 3
"""Of L2, for what has been fetched and not used yet. Activations need the rest."""
_CALL_SHARE = 0.6
"""Of the window, for a part of one call's weights. The calls just before it need the rest."""
_LARGEST_WINDOW_SHARE = 0.56
"""Of L2. Where the engine streams, the window grows to hold a call and some of those around it."""
_STREAMED_CALL_SHARE = 0.6
_SMALL_CALL_SHARE = 0.01
_LONGEST_WAIT_SHARE = 0.05
"""Of all the weights, for one streamed call. Nothing overlaps the first wait for the engine."""
_HANDOVERS_PER_STEERED_CALL = 6
"""A guess for a mix kernel that follows a table: its loads and hand-overs wait for each other."""
_HANDOVERS_PER_CACHE = 2
"""A cache that HBM delivers in so long is fetched whole, though some of its blocks may be empty."""
_SMALL_BYTES = 2**14
"""Such a tensor is fetched whole even beside a gather, which may be why the kernel reads it."""


@dataclass(frozen=True)
class Fetches:
    """What the engine fetches for one call."""

    step: Step
    after: Step | None
    """The engine starts once this call has issued its loads."""
    wanted_bytes: dict[SSAValue, int]
    """For each weight or input."""
    caches: list[SSAValue]
    """Each is fetched whole, if the launch finds it no larger than `small_cache_bytes`."""
    passing_bytes: Size
    """What else goes through L2 before they are used."""
    room_bytes: int
    """How much may pass without evicting them."""
    is_awaited: bool
    """Whether the call waits until all is there."""


def small_cache_bytes(target: Target) -> int:
    handover_us = handover_cycles(target) / target.chip.clock_mhz
    return int(_HANDOVERS_PER_CACHE * handover_us * _bytes_per_idle_us(target))


def _bytes_per_idle_us(target: Target) -> float:
    """The engine goes on while the cores read what it has fetched, which adds to the rate."""
    per_us = 1e3 * min(target.bandwidth.hbm_read_gb_per_s, target.streams.sdma_gb_per_s)
    return per_us / max(1 - per_us / (1e3 * target.bandwidth.l2_gb_per_s), 0.5)


def plan_fetches(merged: SuperKernel, target: Target, cubes: int) -> list[Fetches]:
    return _Planner(merged, target, cubes).plan()


class _Planner:
    def __init__(self, merged: SuperKernel, target: Target, cubes: int):
        self.merged = merged
        self.target = target
        self.cubes = cubes
        self.follows_a_table = cache(_follows_a_table)
        self.meets_peers = cache(_meets_peers)
        windows = (x.owner for x in merged.outside.values() if isinstance(x, SSAValue))
        self.chips = min((x.among for x in windows if isinstance(x, model.WindowOp)), default=1)
        seen = {x for step in merged.steps for x in merged.footprint(step).writes}
        self.sizes = {step: self._fresh_reads(step, seen) for step in merged.steps}
        self.most_streamed = self._most_streamed_bytes()
        totals = [sum(sizes.values()) for sizes in self.sizes.values()]
        streamed = [total for total in totals if total <= self.most_streamed]
        needed = max(max(streamed, default=0) / _STREAMED_CALL_SHARE, _largest_pair(streamed))
        share = max(_WINDOW_SHARE, needed / target.memory.l2_bytes)
        self.window = share * target.memory.l2_bytes
        self.room = int(target.memory.l2_bytes * (target.memory.l2_usable_share - share))

    def _most_streamed_bytes(self) -> float:
        """The engine streams only if it can take every call of the layers, and keep up with HBM.

        It must also have room for the next call's weights while a call runs, or the two take turns.
        """
        target = self.target
        totals = [sum(sizes.values()) for sizes in self.sizes.values()]
        window = _LARGEST_WINDOW_SHARE * target.memory.l2_bytes
        most = min(_STREAMED_CALL_SHARE * window, _LONGEST_WAIT_SHARE * sum(totals))
        is_fast = target.streams.sdma_gb_per_s >= target.bandwidth.hbm_read_gb_per_s
        streamed = [total for total in totals if total <= most]
        is_most_of_it = 2 * sum(streamed) > sum(totals) > target.memory.l2_bytes
        return most if is_fast and is_most_of_it and _largest_pair(streamed) <= window else 0

    def _idle_us_before(self, step: Step) -> float:
        target = self.target
        idle_us = 0.0
        if step.follows_barrier or step.follows_counter:
            # A counter is quicker, but to fetch too much costs less than to fetch too little.
            idle_us += barrier_us(target, self.cubes)
        if self.meets_peers(step.callee):
            idle_us += phase_us(target, self.chips, 0)
        if self._is_steered_mix(step):
            idle_us += _HANDOVERS_PER_STEERED_CALL * handover_cycles(target) / target.chip.clock_mhz
        return idle_us

    def _is_steered_mix(self, step: Step) -> bool:
        return len(step.kinds) > 1 and self.follows_a_table(step.callee)

    def plan(self) -> list[Fetches]:
        merged = self.merged
        target = self.target
        per_us = _bytes_per_idle_us(target)
        if self.most_streamed:
            per_us = 1e3 * target.bandwidth.hbm_read_gb_per_s
        shortest_call_us = (
            short_kernel_cycles(target, loads=2, instructions=3) / target.chip.clock_mhz
        )
        most_credit = _CALL_SHARE * _WINDOW_SHARE * target.memory.l2_bytes
        # The cores start one after another, and half of them are running before HBM is in full use.
        is_mix = merged.unit is Unit.MIX
        idle_us = launch_us(target, self.cubes / 2 if is_mix else 0, is_mix)
        credit = max(idle_us - target.streams.task_start_us, 0) * per_us
        """What HBM could have delivered by now, beyond what is planned."""

        planned: list[Fetches] = []
        after = None
        passing: dict[Step, set[SSAValue]] = {}
        """For each call since `after`, the other tensors that it touches."""
        unused: dict[Step, int] = {}
        """The bytes that each call has in the window."""
        for step in merged.steps:
            credit = min(credit + self._idle_us_before(step) * per_us, most_credit)
            sizes = self.sizes[step]
            total = sum(sizes.values())
            is_awaited = credit < total <= self.most_streamed
            fetched = total if is_awaited else min(total, credit)
            if sum(unused.values()) + fetched > self.window:
                # Making room for more than this call saves events, but would stop a stream.
                goal = self.window if self.most_streamed else most_credit
                while unused and sum(unused.values()) + fetched > goal:
                    del unused[after := next(iter(unused))]
                while after in passing:
                    del passing[next(iter(passing))]

            caches = self._caches_of(step)
            if sizes or caches:
                wanted = {
                    tensor: size if size <= _SMALL_BYTES else int(size * fetched / total)
                    for tensor, size in sizes.items()
                }
                passing_bytes = _total_bytes(set[SSAValue]().union(*passing.values()))
                planned.append(
                    Fetches(step, after, wanted, caches, passing_bytes, self.room, is_awaited)
                )
            touched = merged.footprint(step).touched - sizes.keys()
            passing[step] = {
                x for x in touched if not isinstance(x.owner, model.WeightOp | model.WindowOp)
            }

            if fetched < total:
                after = step
                passing = {}
                unused = {}
                credit = 0
                continue
            if total:
                unused[step] = total
            if is_awaited:
                credit = total * target.bandwidth.hbm_read_gb_per_s / target.bandwidth.l2_gb_per_s
            else:
                credit += shortest_call_us * per_us - total
        return planned

    def _caches_of(self, step: Step) -> list[SSAValue]:
        """The states of the model that attention reads through a block table."""
        if not self._is_steered_mix(step):
            return []
        own = self.merged.footprint(step)
        tensors = (self.merged.outside.get(x) for x in step.call.arguments)
        states = (x for x in tensors if isinstance(x, SSAValue) and x in self.merged.states)
        return [x for x in dict.fromkeys(states) if x in own.reads and x not in own.writes]

    def _fresh_reads(self, step: Step, seen: set[SSAValue]) -> dict[SSAValue, int]:
        """The sizes of the weights and inputs that a call is the first to read."""
        reads = self.merged.footprint(step).reads
        picks = self.follows_a_table(step.callee)
        sizes: dict[SSAValue, int] = {}
        for tensor in (self.merged.outside.get(x, x) for x in step.call.arguments):
            if isinstance(tensor, SSAValue) and tensor in reads and tensor not in seen:
                size = tensor_type(tensor).size_bytes
                is_given = not isinstance(tensor.owner, model.PlaceOp | model.AllocOp)
                if (
                    is_given
                    and isinstance(size, int)
                    and 0 < size <= (_SMALL_BYTES if picks else size)
                ):
                    sizes[tensor] = size
                    seen.add(tensor)
        return sizes


def _largest_pair(totals: Sequence[int]) -> int:
    """The most bytes of two calls in a row, with the small calls between them."""
    is_large = [total > _SMALL_CALL_SHARE * max(totals) for total in totals]
    places = list(itertools.compress(range(len(totals)), is_large))
    pairs = itertools.pairwise(places)
    return max((sum(totals[first : last + 1]) for first, last in pairs), default=0)


def _total_bytes(tensors: set[SSAValue]) -> Size:
    """Tensors of the workspace take turns in it, so each place counts once."""
    places = {
        (x.owner.offset if isinstance(x.owner, model.PlaceOp) else x, tensor_type(x).size_bytes)
        for x in tensors
    }
    # Rounding the counts up leaves few different sums for the launch to work out.
    counts = Counter(size for _, size in places)
    terms = (size * (1 << (counts[size] - 1).bit_length()) for size in sorted(counts, key=str))
    return sum(terms, 0)


def _follows_a_table(kernel: aicore.KernelOp) -> bool:
    return any(isinstance(op, aicore.ScalarLoadOp) for op in walk(kernel))


def _meets_peers(kernel: aicore.KernelOp) -> bool:
    return kernel.runs_operation(aicore.WaitPeerOp.name)
