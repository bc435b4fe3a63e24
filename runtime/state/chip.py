"""Allocates the engine's state for a target."""

import mmap
import sys
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...dialects.common.elements import Array
from ...dialects.common.emitter import aligned
from ...targets import Target
from ..engine import codes as c
from ..engine import instruction_set as isa
from ..engine import records
from ..engine.timing.banks import REMEMBERED_SWEEPS, WORK_WORDS
from ..engine.timing.memory_system import RECENT_LINES
from ..engine.values import execution
from ..engine.values.vector_unit import WORK_BYTES
from ..program.decode import Code
from .constants import constants_of, l2_sets
from .global_memory import GlobalMemory, host_address
from .links import Links

SIDE_UNITS = (c.AICPU, c.SDMA)
"""Each is simulated as one more core, after the AI Cores."""
TRACE_LENGTH = 4096
NO_LINE = -1
_NO_RESERVE = 0x4000 if sys.platform == "linux" else 0
"""Linux's MAP_NORESERVE, without which it refuses a mapping that is larger than its memory."""


def core_count(target: Target) -> int:
    return target.max_blocks("cube") + target.max_blocks("vector") + len(SIDE_UNITS)


@dataclass(frozen=True)
class Caches:
    """What L2 and the ICaches hold. A run changes it in place, so that the next can find it."""

    l2: Array
    icaches: Array
    """For each core, the lines of `code` that it holds, newest first, and then NO_LINE."""
    code: Code

    @staticmethod
    def empty(target: Target, code: Code) -> "Caches":
        l2 = np.zeros(l2_sets(target) * target.memory.l2_ways, np.int32)
        return Caches(l2, np.full((core_count(target), records.ICACHE_LINES), NO_LINE), code)

    def for_code(self, code: Code) -> "Caches":
        """Another program finds the data in L2, but none of its own code in the ICaches."""
        if code is self.code:
            return self
        return Caches(self.l2, np.full_like(self.icaches, NO_LINE), code)

    def copy(self) -> "Caches":
        return Caches(self.l2.copy(), self.icaches.copy(), self.code)

    def keep_icaches_of(self, machine: records.Machine) -> None:
        cores = machine.cores
        is_used = np.arange(records.ICACHE_LINES) < cores["icache_used"][:, None]
        self.icaches[:] = np.where(is_used, cores["icache"], NO_LINE)


def new_machine(
    target: Target,
    code: Code,
    memory: GlobalMemory,
    tasks: int,
    caches: Caches,
    links: Links,
    number: int,
) -> records.Machine:
    cores = core_count(target)
    machine = records.Machine(
        constants=constants_of(target),
        progress=records.Progress.zeros(1),
        code=code.steps,
        sites=code.sites,
        buffers=memory.table,
        tasks=records.Task.zeros(tasks),
        cores=records.Core.zeros(cores),
        registers=np.tile(code.registers, (cores, 1)),
        queues=records.Instruction.zeros(cores, c.PIPES, target.scalar.queue_depth),
        signals=records.Signals.zeros(cores, c.MODES, c.COUNTERS),
        counters=records.Counter.zeros(cores, c.COUNTERS),
        words=records.Word.zeros(c.EVENT_IDS),
        tallies=records.Tally.zeros(c.COUNTER_IDS),
        expected=np.zeros((cores, c.COUNTER_IDS), np.int64),
        mailboxes=links.mailboxes,
        paths=links.paths,
        link_ports=links.ports,
        link_bytes=np.zeros((2, links.chips), np.int64),
        ready=np.zeros(cores, np.int64),
        events=records.Event.zeros(cores * (c.PIPES + 2) + 1),
        ports=sparse_zeros((cores, c.PIPES + 1), records.Port.dtype()),
        data_caches=np.zeros((cores, target.scalar.cache_bytes // c.DATA_CACHE_LINE), np.int64),
        l2=caches.l2,
        slices=np.zeros(target.memory.l2_slices),
        sweeps=records.Sweep.zeros(REMEMBERED_SWEEPS),
        requests=records.Request.zeros(RECENT_LINES),
        lines_read=np.zeros((memory.code_address - memory.state_address) // c.LINE, np.uint8),
        work=np.zeros(WORK_WORDS, np.int64),
        trace=records.Instruction.zeros(TRACE_LENGTH),
        recording=records.Occupancy.zeros(TRACE_LENGTH),
    )
    cubes = target.chip.cube_cores
    machine.cores["unit"][cubes:] = c.VECTOR
    machine.cores["index"] = [*range(cubes), *range(cores - cubes)]
    machine.cores["unit"][-len(SIDE_UNITS) :] = SIDE_UNITS
    machine.cores["index"][-len(SIDE_UNITS) :] = 0
    machine.cores["icache"] = caches.icaches
    machine.cores["icache_used"] = (caches.icaches != NO_LINE).sum(axis=1)
    machine.ports["core"] = np.arange(cores)[:, None]
    machine.tasks["start"] = np.inf
    machine.progress["scratch_buffer"] = memory.first_scratch
    machine.progress["code_address"] = memory.code_address
    machine.progress["counter_address"] = memory.code_address + aligned(code.size_bytes, c.LINE)
    machine.progress["read_only_line"] = memory.state_address // c.LINE
    machine.progress["chip_number"] = number
    machine.progress["has_peers"] = np.any(isa.IS_PEER[code.sites["opcode"]]) or links.chips > 1
    machine.progress["stands_for_all"] = not links.simulates_all
    return machine


def sparse_zeros(shape: tuple[int, int], dtype: Any) -> Array:
    """Zeros of which few are ever touched. NumPy would ask for huge pages, and so pay for all."""
    size = shape[0] * shape[1] * np.dtype(dtype).itemsize
    pages = mmap.mmap(-1, size, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _NO_RESERVE)
    return np.frombuffer(pages, dtype).reshape(shape)


class OnChipMemories:
    """Every core's poisoned memories, and what keeps their arrays alive.

    `room` has the arrays of an earlier run like this one, or is empty and gets them.
    """

    def __init__(
        self,
        target: Target,
        machine: records.Machine,
        check: bool,
        finds_overflows: bool,
        room: list[Array],
        captures: Array,
    ):
        size = core_count(target) * int(machine.constants["core_bytes"][0])
        widened = 4 * (target.memory.l0a_bytes + target.memory.l0b_bytes)
        self._work = np.zeros(execution.ADDRESS_BYTES + WORK_BYTES + widened + 2**16, np.uint8)
        if not room:
            room += [np.empty(size, np.uint8), np.empty(size, np.uint8)]
        self._bytes, self._shadow = room
        self._bytes.fill(c.POISON)
        if check:
            self._shadow.fill(c.NEVER_WRITTEN)
        else:
            self._shadow = sparse_zeros((1, size), np.uint8)  # Only an overflow would touch it.
        hosts = execution.Hosts.zeros(1)
        hosts["chip"] = machine.progress["chip"] = host_address(self._bytes)
        hosts["work"] = aligned(host_address(self._work), 64)
        hosts["chip_shadow"] = host_address(self._shadow)
        hosts["follows_marks"] = check
        hosts["finds_overflows"] = finds_overflows
        readers = np.full(c.NEVER_WRITTEN + 1, -1, np.int64)
        self.state = execution.Memories(
            machine.constants,
            hosts,
            machine.sites,
            machine.buffers,
            machine.tasks,
            readers,
            captures,
        )
