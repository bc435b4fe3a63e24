"""Plans the addresses of a kernel's buffers from their lifetimes."""

from collections.abc import Mapping
from dataclasses import dataclass

from xdsl.dialects import scf
from xdsl.ir import Operation

from ...dialects import aicore
from ...dialects.aicore import Memory
from ...dialects.aicore.hardware import BLOCK_BYTES, SPILL_BYTES
from ...dialects.aicore.structure import is_in_mix_kernel
from ...dialects.common.traversal import users, walk
from ...targets import Target
from ..live_ranges import LiveRange, lowest_address
from .bank_clashes import BANK_ROW_BYTES, BankClashes


@dataclass
class DoesNotFit(Exception):
    buffer: aicore.BufferOp
    needed_bytes: int
    free_bytes: int
    largest_neighbour: aicore.BufferOp | None


def pipes_of(buffer: aicore.BufferOp) -> set[tuple[aicore.Unit, aicore.Pipe]]:
    return {(op.unit, op.pipe) for op in users(buffer.result) if isinstance(op, aicore.Instruction)}


def passes_between_cores(buffer: aicore.BufferOp) -> bool:
    """Scratch, or the goal of a direct transfer. Once split, only the writer's copy shows it."""
    return buffer.memory is Memory.SCRATCH or (
        is_in_mix_kernel(buffer)
        and any(
            isinstance(op, aicore.FixpipeToUbOp | aicore.UbToL1Op)
            and op.destination is buffer.result
            for op in users(buffer.result)
        )
    )


def is_handed_on(buffer: aicore.BufferOp) -> bool:
    """Whether one pipe gives it to another, or its core keeps it while the other kind answers."""
    pipes = pipes_of(buffer)
    block = buffer.parent
    if len(pipes) != 1 or block is None or buffer.memory is not Memory.UB:
        return len(pipes) > 1
    using = {block.find_ancestor_op_in_block(user) for user in users(buffer.result)}
    steps = list(block.ops)
    places = [index for index, step in enumerate(steps) if step in using]
    between = (op for step in steps[places[0] + 1 : places[-1]] for op in walk(step))
    return any(isinstance(op, aicore.FixpipeOp) for op in between)


def _is_one_of_several_phases(op: Operation) -> bool:
    """Whether it is one of several loops in a row that each pass tiles between the cores.

    Each of those ends by waiting for the other core, so sharing bytes between them costs little.
    """

    def declares_scratch(loop: Operation) -> bool:
        inside = loop.body.ops if isinstance(loop, scf.ForOp) else ()
        return any(isinstance(x, aicore.BufferOp) and x.memory is Memory.SCRATCH for x in inside)

    if op.parent is None or not declares_scratch(op):
        return False
    return sum(map(declares_scratch, op.parent.ops)) > 1


def is_synchronised(kernel: Operation) -> bool:
    return any(isinstance(op, aicore.FlagOp | aicore.PipeBarrierOp) for op in walk(kernel))


SPARE_UB_BYTES = BLOCK_BYTES + SPILL_BYTES
"""For `aicore-legalize`: a block for the address of a vsel's bits, and room for the rest."""


class Layout:
    def __init__(self, kernel: aicore.KernelOp, target: Target):
        self.target = target
        ops = walk(kernel)
        self.buffers = [op for op in ops if isinstance(op, aicore.BufferOp)]
        self.needs_spare_ub = (
            not target.features.unaligned_copies
            or not target.features.extremes_without_index
            or any(isinstance(x, aicore.VselOp | aicore.VtransposeOp) for x in ops)
        )
        self.handed_on = set(filter(is_handed_on, self.buffers))
        self.start = {op: index for index, op in enumerate(ops)}
        self.end = dict(self.start)
        self._lifetimes: dict[tuple[aicore.BufferOp, bool], tuple[int, int]] = {}
        for op in reversed(ops):
            if (parent := op.parent_op()) in self.end and parent is not None:
                self.end[parent] = max(self.end[parent], self.end[op])
        # Flags that are already there know nothing of bytes that buffers would share.
        self.may_share = not is_synchronised(kernel)
        self.clashes = BankClashes(ops, target)

    def plan(
        self,
        memory: Memory,
        slots: Mapping[aicore.BufferOp, int] | None = None,
        may_lose_speed: bool = True,
    ) -> dict[aicore.BufferOp, int]:
        """Addresses for `memory`, as if some buffers had these `slots`.

        If the buffers do not fit, it stops staggering their banks. With `may_lose_speed`, it then
        also lets a buffer that one pipe hands to another share bytes with others in its loop. That
        plan is the final one, so it is also searched for fewer bank conflicts.
        """
        # Whether handed-on buffers keep their bytes to themselves, and whether banks are staggered.
        attempts = [(True, memory is Memory.UB), (True, False)]
        if may_lose_speed:
            attempts.append((False, False))
        failure: DoesNotFit | None = None
        for private, stagger in dict.fromkeys(attempts):
            live_ranges = {
                op: LiveRange(
                    op.total_bytes * (slots or {}).get(op, 1), *self._lifetime(op, private)
                )
                for op in self.buffers
                if op.memory is memory
            }
            try:
                self._place(live_ranges, memory, stagger)
            except DoesNotFit as error:
                failure = error
                continue
            if memory is Memory.UB and may_lose_speed:
                self.clashes.move_apart(live_ranges, self._capacity(memory))
            return {op: live_range.address for op, live_range in live_ranges.items()}
        assert failure is not None
        raise failure

    def _lifetime(self, op: aicore.BufferOp, private: bool) -> tuple[int, int]:
        if (op, private) not in self._lifetimes:
            self._lifetimes[op, private] = self._find_lifetime(op, private)
        return self._lifetimes[op, private]

    def _find_lifetime(self, op: aicore.BufferOp, private: bool) -> tuple[int, int]:
        block = op.parent
        assert block is not None
        if passes_between_cores(op) or not self.may_share:
            return 0, len(self.start)
        # A use inside a loop keeps the buffer alive for the whole of that loop.
        spans = [block.find_ancestor_op_in_block(user) or user for user in users(op.result)] or [op]
        if private and op in self.handed_on:
            outer = op.parent_op()
            while outer is not None:
                spans = [outer] if isinstance(outer, scf.ForOp) else spans
                outer = None if _is_one_of_several_phases(outer) else outer.parent_op()
        return min(self.start[s] for s in spans), max(self.end[s] for s in spans)

    def _capacity(self, memory: Memory) -> int:
        capacity = self.target.capacity_bytes(memory)
        if memory is Memory.UB and self.needs_spare_ub:
            return capacity - SPARE_UB_BYTES
        return capacity

    def _place(
        self, live_ranges: Mapping[aicore.BufferOp, LiveRange], memory: Memory, stagger: bool
    ) -> None:
        """Sets the address of each live range."""
        capacity = self._capacity(memory)
        placed = {
            op: live_range for op, live_range in live_ranges.items() if op.address is not None
        }
        for op, live_range in placed.items():
            live_range.address = op.address or 0
        for op, live_range in sorted(live_ranges.items(), key=lambda entry: -entry[1].size_bytes):
            if op in placed:
                continue
            if stagger:
                choices = self.clashes.addresses_for(live_range, placed)
                fitting = [at for at in choices if at + live_range.size_bytes <= capacity]
                live_range.address = self.clashes.best(op, live_range, fitting or choices, placed)
            else:
                alignment = BANK_ROW_BYTES if memory.is_global else memory.alignment_bytes
                live_range.address = lowest_address(live_range, placed.values(), alignment)
            if live_range.address + live_range.size_bytes > capacity:
                neighbours = [other for other in placed if placed[other].meets(live_range)]
                largest = max(neighbours, key=lambda other: other.total_bytes, default=None)
                raise DoesNotFit(
                    op, live_range.size_bytes, max(capacity - live_range.address, 0), largest
                )
            placed[op] = live_range
