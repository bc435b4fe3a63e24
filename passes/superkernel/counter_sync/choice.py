"""Decides at which boundaries a counter costs less than a barrier."""

import itertools
from collections.abc import Sequence

from ....analysis.cost.prices import (
    barrier_us,
    closing_counters_us,
    counter_us,
    flags_launch_us,
)
from ....analysis.superkernel.sequence import (
    Step,
    SuperKernel,
)
from ....dialects.aicore import Unit
from ....dialects.common.emitter import bounds
from ....dialects.common.scalar_facts import ScalarFacts
from ....targets import Target


class Choice:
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

    def dearer_barriers(self) -> list[Step]:
        """The steps whose barrier costs more than a counter would."""
        phases = self.merged.phases()
        gains = {
            after[0]: self.gain_us(*pair)
            for pair in itertools.pairwise(phases)
            for after in pair[1:]
        }
        replaced = [step for step, gain in gains.items() if gain > 0]
        if replaced and replaced[-1] is phases[-1][0]:
            # A last barrier would let the counters be reset without a further wait.
            gain = gains[replaced[-1]] - closing_counters_us(self.target)
            if self.merged.unit is not Unit.MIX and len(replaced) == len(gains):
                gain += flags_launch_us(self.target)
            if gain <= 0:
                replaced.pop()
        return replaced

    def gain_us(self, before: Sequence[Step], after: Sequence[Step]) -> float:
        # A call on no blocks would not pass on what it has waited for.
        if after[0].has_notify or any(self.block_range(x)[0] < 1 for x in (*before, *after)):
            return 0.0
        raisers = max(
            self.block_range(x)[1] * (self.sharers if len(x.kinds) > 1 else 1) for x in before
        )
        pollers = max(self.block_range(x)[1] for x in after)
        if self.merged.unit is Unit.MIX:
            meeting = self.cubes
            hops = 1 + sum(any(Unit.VECTOR in x.kinds for x in side) for side in (before, after))
        else:
            meeting = max(self.block_range(step)[1] for step in self.merged.steps)
            hops = 1
        # Cores arrive at different times, so about half of their signals are served already.
        return barrier_us(self.target, int(meeting) // 2, hops) - counter_us(
            self.target, raisers, pollers
        )
