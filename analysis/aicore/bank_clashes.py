"""How much vector work would wait for a bank of UB, if a buffer had a given address."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from xdsl.ir import Operation, SSAValue

from ...dialects import aicore
from ...dialects.aicore.hardware import REPEAT_BYTES
from ...targets import Target
from ..live_ranges import LiveRange, lowest_address

BANK_ROW_BYTES = 2 * REPEAT_BYTES
"""One block in each bank group. A repeat takes half of the groups, and the next the other half."""

# The further cycles for each repeat, if a source lies in the same banks as the destination.
_BESIDE_THE_OTHER_SOURCE = 0.8
"""Two sources between them read every group in every cycle, so each write delays one."""
_OF_ANOTHER_WIDTH = 0.5
"""The reads and the writes of a cast drift in and out of step."""
_ALONE = 0.05
"""One collision puts the reads out of step with the writes, and there they stay."""
_SEARCH_ROUNDS = 2

Placed = Mapping[aicore.BufferOp, LiveRange]


@dataclass
class _Penalty:
    """The further cycles for each repeat that two buffers cost each other, over all their uses."""

    in_one_phase: float = 0.0
    """If they start in the same bank group."""
    in_one_span: float = 0.0
    """If they lie in the same banks."""


class BankClashes:
    def __init__(self, ops: Iterable[Operation], target: Target):
        self._span_bytes = target.vector.bank_span_bytes
        self._ub_bytes = target.memory.ub_bytes
        self._penalties: dict[SSAValue, dict[SSAValue, _Penalty]] = defaultdict(dict)
        for op in ops:
            if isinstance(op, aicore.VectorOp):
                self._add(op)

    def _between(self, a: SSAValue, b: SSAValue) -> _Penalty:
        penalty = self._penalties[a].setdefault(b, _Penalty())
        self._penalties[b][a] = penalty
        return penalty

    def _add(self, op: aicore.VectorOp) -> None:
        destination, *operands = op.buffers
        sources = list(dict.fromkeys(operands))
        for a, b in itertools.combinations(sources, 2):
            self._between(a, b).in_one_phase += 1
        if len(sources) > 1 and destination in sources:
            cycles = _BESIDE_THE_OTHER_SOURCE
        elif len(sources) > 1:
            # It takes both of them, so each bears half.
            cycles = _BESIDE_THE_OTHER_SOURCE / 2
        elif len({element.size_bytes for element in op.types}) > 1:
            cycles = _OF_ANOTHER_WIDTH
        else:
            cycles = _ALONE
        for source in sources:
            if source is not destination:
                self._between(destination, source).in_one_span += cycles

    def addresses_for(self, live_range: LiveRange, placed: Placed) -> list[int]:
        """The lowest free address from each span of banks on, in each of the two phases."""
        return [
            lowest_address(live_range, placed.values(), BANK_ROW_BYTES, start + phase)
            for start in range(0, self._ub_bytes, self._span_bytes)
            for phase in (0, REPEAT_BYTES)
        ]

    def best(
        self, op: aicore.BufferOp, live_range: LiveRange, addresses: Iterable[int], placed: Placed
    ) -> int:
        return min(
            addresses, key=lambda at: (self._cost(op, replace(live_range, address=at), placed), at)
        )

    def move_apart(self, placed: Placed, capacity: int) -> None:
        """Places each two buffers that clash anew, where that leaves less to wait for in all.

        A buffer that is placed first cannot know its partners' places, so first fit leaves some.
        """
        movable = [op for op in placed if op.address is None]
        position: dict[object, int] = {op: index for index, op in enumerate(movable)}
        pairs = sorted(
            (position[a], position[partner.owner])
            for a in movable
            for partner in self._penalties[a.result]
            if partner.owner in position and partner.owner is not a
        )
        for _ in range(_SEARCH_ROUNDS):
            for a, b in ((movable[first], movable[second]) for first, second in pairs):
                if self._cost(a, placed[a], {b: placed[b]}) > 0:
                    self._place_pair(a, b, placed, capacity)

    def _place_pair(
        self, a: aicore.BufferOp, b: aicore.BufferOp, placed: Placed, capacity: int
    ) -> None:
        others = {op: live_range for op, live_range in placed.items() if op not in (a, b)}

        def candidates(op: aicore.BufferOp, beside: Placed) -> list[LiveRange]:
            addresses = dict.fromkeys(self.addresses_for(placed[op], beside))
            last = capacity - placed[op].size_bytes
            return [replace(placed[op], address=at) for at in addresses if at <= last]

        def cost(pair: tuple[LiveRange, LiveRange]) -> float:
            return self._cost(a, pair[0], others) + self._cost(b, pair[1], {**others, a: pair[0]})

        pairs = [(placed[a], placed[b])]
        for first in candidates(a, others):
            pairs += [(first, second) for second in candidates(b, {**others, a: first})]
        first, second = min(pairs, key=cost)
        placed[a].address = first.address
        placed[b].address = second.address

    def _cost(self, op: aicore.BufferOp, own: LiveRange, placed: Placed) -> float:
        span = self._span_bytes
        total = 0.0
        for partner, penalty in self._penalties[op.result].items():
            if isinstance(partner.owner, aicore.BufferOp) and (other := placed.get(partner.owner)):
                in_one_phase = (other.address - own.address) % BANK_ROW_BYTES == 0
                quarters_in_one_span = sum(
                    (own.address + own.size_bytes * eighth // 8) // span
                    == (other.address + other.size_bytes * eighth // 8) // span
                    for eighth in (1, 3, 5, 7)
                )
                # A small buffer, such as a sum, may be read again for each part of a large one.
                small, large = sorted((op.size_bytes, partner.owner.size_bytes))
                size = small + large / 1024
                total += size * penalty.in_one_phase * in_one_phase
                total += size * penalty.in_one_span * quarters_in_one_span / 4
        return total
