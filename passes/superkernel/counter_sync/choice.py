"""Decides at which boundaries a counter costs less than a barrier."""

from collections.abc import Sequence
from itertools import pairwise

from ....analysis.cost.prices import (
    barrier_us,
    closing_counters_us,
    counter_us,
    flags_launch_us,
    opening_counters_us,
)
from ....analysis.superkernel.sequence import (
    Step,
    SuperKernel,
)
from ....dialects.aicore import Unit
from ....dialects.common.emitter import bounds, ceil_div
from ....dialects.common.scalar_facts import ScalarFacts
from ....targets import Target


class BarrierPrices:
    def __init__(self, merged: SuperKernel, target: Target, cubes: int):
        self.merged = merged
        self.target = target
        self.cubes = cubes
        self.facts = ScalarFacts()

    def block_range(self, step: Step) -> tuple[float, float]:
        blocks = step.call.blocks
        low, high = bounds(self.facts.of(self.merged.outside.get(blocks, blocks)))
        is_vector = step.kinds == (Unit.VECTOR,)
        return low, min(high, self.cubes * (self.sharers if is_vector else 1))

    @property
    def sharers(self) -> int:
        return self.target.chip.vector_cores_per_cube

    def barriers_to_replace(self) -> list[Step]:
        """The steps whose barrier costs more than a counter would."""
        phases = self.merged.phases()
        gains = {after[0]: self.gain_us(before, after) for before, after in pairwise(phases)}
        replaced = {step: gain for step, gain in gains.items() if gain > 0}
        last = phases[-1][0]
        if last in replaced:
            # A last barrier would let the counters be reset without a further wait.
            replaced[last] -= closing_counters_us(self.target)
            needs_no_flags = self.merged.unit is not Unit.MIX and len(replaced) == len(gains)
            if needs_no_flags:
                # Only a launch with cross-core flags has the dearer start of a mix launch.
                replaced[last] += flags_launch_us(self.target)
            if replaced[last] <= 0:
                del replaced[last]
        is_worth_it = sum(replaced.values()) > opening_counters_us(self.target)
        return list(replaced) if is_worth_it else []

    def gain_us(self, before: Sequence[Step], after: Sequence[Step]) -> float:
        # A call on no blocks would not pass on what it has waited for.
        if after[0].has_notify or any(self.block_range(x)[0] < 1 for x in (*before, *after)):
            return 0.0
        raisers = max(
            self.block_range(x)[1] * (self.sharers if len(x.kinds) > 1 else 1) for x in before
        )
        pollers = max(self.block_range(x)[1] for x in after)
        # A barrier goes across the cube cores, with a hop up from and down to any vector cores.
        hops = 1
        if self.merged.unit is Unit.MIX:
            hops += sum(any(Unit.VECTOR in x.kinds for x in side) for side in (before, after))
        # Idle cores have signalled long before, and about half of the working ones too.
        queued = max(map(self.signals_of, before)) // 2
        return barrier_us(self.target, queued, hops) - counter_us(self.target, raisers, pollers)

    def signals_of(self, step: Step) -> int:
        """At a barrier of a mix SuperKernel, each cube core signals for its group."""
        blocks = int(self.block_range(step)[1])
        if self.merged.unit is Unit.MIX and step.kinds == (Unit.VECTOR,):
            return ceil_div(blocks, self.sharers)
        return blocks
