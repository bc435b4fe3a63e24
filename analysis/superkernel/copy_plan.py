"""Finds the small calls that are cheaper to repeat beside each reader than to wait for."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.ir import SSAValue

from ...dialects import aicore
from ...dialects.aicore import Unit
from ...dialects.common.emitter import ceil_div
from ...dialects.common.traversal import walk
from ...dialects.model import tensor_type
from ...targets import Target
from ..cost.prices import barrier_us, counter_us, load_latency_cycles, raise_us, short_kernel_cycles
from .byte_ranges import ByteRuns, Unknown, regions_of
from .sequence import Step, SuperKernel

_MAX_BLOCKS = 4
"""A copy runs the producer's blocks one after the other, which takes too long with more."""
_BOUND_TO_ITS_PLACE = (
    aicore.SubBlockIdOp,
    aicore.SetCrossFlagOp,
    aicore.WaitCrossFlagOp,
    aicore.NotifyOp,
    aicore.WaitEventOp,
    aicore.CounterOp,
)


@dataclass(frozen=True)
class Copies:
    """How a producer is repeated."""

    producer: Step
    blocks: int
    """The producer's own."""
    readers: Sequence[Step]
    tensors: Sequence[SSAValue]
    """The producer's results that they read."""
    count: int
    is_for_groups: bool
    """Whether the vector cores of a group share a copy with their cube core."""


class CopyPlanner:
    def __init__(self, merged: SuperKernel, target: Target, has_counters: bool):
        self.merged = merged
        self.target = target
        self.has_counters = has_counters and merged.unit is not Unit.COMBINED
        self.sharers = target.chip.vector_cores_per_cube

    def plan(self, before: Sequence[Step], after: Sequence[Step]) -> Copies | None:
        """For the last call before a barrier, if copies of it would make that barrier needless.

        `before` and `after` are the calls as far as the next barrier on either side.
        """
        merged = self.merged
        *others, producer = before
        blocks = merged.number(producer.call.blocks)
        is_on_vector_cores = producer.kinds in ((Unit.VECTOR,), (Unit.COMBINED,))
        if blocks is None or not 1 <= blocks <= _MAX_BLOCKS or not is_on_vector_cores:
            return None
        if self._others_need_the_barrier(others, [producer, *after]):
            return None
        own = merged.footprint(producer)
        overwrites_its_input = bool(own.reads & own.writes)
        if overwrites_its_input or any(merged.footprint(x).writes & own.touched for x in after):
            return None

        readers = [step for step in after if merged.footprint(step).reads & own.writes]
        given = [merged.outside.get(x) for x in producer.call.arguments]
        read = {x for step in readers for x in merged.footprint(step).reads & own.writes}
        tensors = [x for x in dict.fromkeys(given) if isinstance(x, SSAValue) and x in read]
        is_for_groups = any(step.kinds != producer.kinds for step in after)
        counts = [self._copies_for(step, is_for_groups) for step in readers]
        if not readers or None in counts:
            return None
        count = max(count or 0 for count in counts)
        copies = Copies(producer, blocks, readers, tensors, count, is_for_groups)
        if not self._can_be_repeated(copies) or not all(
            _tensors_are_only_addresses(x) for x in (producer, *readers)
        ):
            return None
        regions = self._regions(producer, blocks)
        if regions is None or not all(self._fills(x, producer, regions) for x in tensors):
            return None
        return copies if self._gain_us(copies, regions) > 0 else None

    def _others_need_the_barrier(self, others: Sequence[Step], later: Sequence[Step]) -> bool:
        footprint = self.merged.footprint
        return any(footprint(x).may_conflict_with(footprint(y)) for x in others for y in later)

    def _copies_for(self, reader: Step, is_for_groups: bool) -> int | None:
        """There is a copy for each core or group, up to the reader's last."""
        first = self.merged.number(reader.call.first_block)
        blocks = self.merged.number(reader.call.blocks)
        if first is None or blocks is None:
            return None
        is_shared = is_for_groups and reader.kinds == (Unit.VECTOR,)
        return ceil_div(first + blocks, self.sharers if is_shared else 1)

    def _can_be_repeated(self, copies: Copies) -> bool:
        producer = copies.producer
        if any(isinstance(op, _BOUND_TO_ITS_PLACE) for op in walk(producer.callee)):
            return False
        instructions = (op for op in walk(producer.callee) if isinstance(op, aicore.Instruction))
        return copies.count > 0 and not any(
            op.adds_to_destination and aicore.memory_of(op.destination).is_global
            for op in instructions
        )

    def _regions(self, producer: Step, blocks: int) -> list[ByteRuns] | None:
        arguments = [self.merged.number(x) for x in producer.call.arguments]
        kind = producer.kinds[0]
        try:
            return [
                region
                for block in range(blocks)
                for region in regions_of(producer.callee, arguments, kind, (block, blocks, 0))
            ]
        except Unknown:
            return None

    def _fills(self, tensor: SSAValue, producer: Step, regions: Sequence[ByteRuns]) -> bool:
        """A copy can stand for the tensor only if no byte of that comes from another call."""
        given = [self.merged.outside.get(x) for x in producer.call.arguments]
        stores = (x for x in regions if x.writes and given[x.parameter] is tensor)
        filled = 0
        for start, stop in sorted(run for region in stores for run in region.runs()):
            if start <= filled:
                filled = max(filled, stop)
        return filled == tensor_type(tensor).size_bytes

    def _wait_us(self, raisers: int, pollers: int, hops: int) -> float:
        # A combined core polls for every core of the launch, where a flag only queues behind some.
        signals = raisers // 2
        if self.merged.unit is Unit.COMBINED:
            signals = self.merged.number(self.merged.launch.blocks) or self.target.chip.cube_cores
        at_a_barrier = barrier_us(self.target, signals, hops)
        if not self.has_counters:
            return at_a_barrier
        return min(at_a_barrier, counter_us(self.target, raisers, pollers))

    def _gain_us(self, copies: Copies, regions: Sequence[ByteRuns]) -> float:
        target = self.target
        members = self.sharers if copies.is_for_groups else 1
        is_mix = self.merged.unit is Unit.MIX
        saved = self._wait_us(copies.blocks, copies.count, hops=2 if is_mix else 1)
        if copies.is_for_groups:
            saved -= barrier_us(target, cores=0)
        if copies.producer is not self.merged.steps[0]:
            # All the copies now wait for what the producer alone waited for.
            saved -= self._wait_us(1, copies.count * members, 1) - self._wait_us(1, 1, 1)
        if self.has_counters:
            # A later call that reads the result, or reuses the input's bytes, has them all raise.
            saved -= raise_us(target)

        moved = sum(region.rows * region.size for region in regions)
        stored = sum(region.rows * region.size for region in regions if region.writes)
        port_cycles = 1 / target.transfer.gm_to_ub_bytes_per_cycle
        instructions = sum(isinstance(x, aicore.Instruction) for x in walk(copies.producer.callee))
        block_cycles = short_kernel_cycles(target, 1, instructions)
        block_cycles += moved / copies.blocks * port_cycles
        further_blocks = ceil_div(copies.blocks, members) - 1
        # The first copy stores twice, and a vector core can no longer miss L2 while it waits.
        cycles = further_blocks * block_cycles + stored * port_cycles
        if any(Unit.CUBE not in step.kinds for step in copies.readers):
            cycles += load_latency_cycles(target)
        traffic_us = copies.count * moved / target.bandwidth.l2_gb_per_s / 1e3
        return saved - cycles / target.cycles(1) - traffic_us


def _tensors_are_only_addresses(step: Step) -> bool:
    """Whether each use of a tensor is an instruction's address, to which a base can be added."""
    tensors = (x for x in step.callee.body.block.args if isinstance(x.type, aicore.BufferType))
    return all(isinstance(use.operation, aicore.Instruction) for x in tensors for use in x.uses)
