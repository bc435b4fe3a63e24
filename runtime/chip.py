"""Allocates the engine's state for a target."""

import mmap
from dataclasses import asdict
from typing import Any

import numpy as np

from ..dialects.aicore import Memory
from ..dialects.common.elements import Array, Element
from ..dialects.common.emitter import aligned
from ..targets import Target
from .decode import Code
from .engine import codes as c
from .engine import records
from .engine.checking import accesses
from .engine.checking.races import FLAGS_PER_CORE
from .engine.timing.costs import WORK_WORDS
from .engine.timing.memory_system import REQUEST_SLOTS
from .engine.values import execution
from .engine.values.vector_unit import WORK_BYTES
from .global_memory import GlobalMemory, host_address

SIDE_UNITS = (c.AICPU, c.SDMA)
"""Each is simulated as one more core, after the AI Cores."""
TRACE_LENGTH = 4096
_FIRST_POOL_NODES = 2**16


def core_count(target: Target) -> int:
    return target.max_blocks("cube") + target.max_blocks("vector") + len(SIDE_UNITS)


def _l2_sets(target: Target) -> int:
    memory = target.memory
    return max(int(memory.l2_bytes * memory.l2_usable_share) // (c.LINE * memory.l2_ways), 1)


def constants_of(target: Target) -> Any:
    sections = (
        target.chip,
        target.features,
        target.bandwidth,
        target.transfer,
        target.cube,
        target.vector,
        target.scalar,
        target.icache,
    )
    known: dict[str, Any] = {
        key: value for section in sections for key, value in asdict(section).items()
    }
    cube_sizes = [target.capacity_bytes(memory) for memory in list(Memory)[c.L1 :]]
    # A cube core has no UB and a vector core nothing else, so both start at byte 0.
    ub_start = sum(cube_sizes) * target.features.combined_core
    icache = target.icache
    bandwidth = target.bandwidth
    known.update(
        macs_per_cycle=[target.cube.macs_per_cycle(element) for element in Element],
        hbm_read_line_cycles=c.LINE / target.bytes_per_cycle(bandwidth.hbm_read_gb_per_s),
        hbm_write_line_cycles=c.LINE / target.bytes_per_cycle(bandwidth.hbm_write_gb_per_s),
        l2_bytes_per_cycle=target.bytes_per_cycle(bandwidth.l2_gb_per_s),
        l2_ways=target.memory.l2_ways,
        l2_sets=_l2_sets(target),
        icache_lines=np.clip(
            np.array([icache.cube_bytes, icache.vector_bytes]) // icache.line_bytes,
            1,
            records.ICACHE_LINES,
        ),
        cross_core_latency_cycles=target.cycles(target.sync.cross_core_latency_us),
        all_core_signal_cycles=target.cycles(target.sync.all_core_signal_us),
        event_latency_cycles=target.cycles(target.streams.event_latency_us),
        sdma_bytes_per_cycle=target.bytes_per_cycle(target.streams.sdma_gb_per_s),
        memory_start=[0, 0, ub_start, *np.cumsum([0, *cube_sizes[:-1]])],
        core_bytes=max(sum(cube_sizes), ub_start + target.memory.ub_bytes),
    )
    constants = records.Constants.zeros(1)
    for name in constants.dtype.names:
        constants[name] = known[name]
    return constants


def empty_l2(target: Target) -> Array:
    return np.zeros(_l2_sets(target) * target.memory.l2_ways, np.int32)


def new_machine(
    target: Target, code: Code, memory: GlobalMemory, tasks: int, l2: Array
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
        ready=np.zeros(cores, np.int64),
        events=records.Event.zeros(cores * (c.PIPES + 2) + 1),
        l2=l2,
        requests=records.Request.zeros(REQUEST_SLOTS),
        lines_read=np.zeros((memory.code_address - memory.state_address) // c.LINE, np.uint8),
        work=np.zeros(WORK_WORDS, np.int64),
        trace=records.Instruction.zeros(TRACE_LENGTH),
        recording=records.Occupancy.zeros(TRACE_LENGTH),
        scalar_runs=records.Occupancy.zeros(cores),
    )
    cubes = target.chip.cube_cores
    machine.cores["unit"][cubes:] = c.VECTOR
    machine.cores["index"] = [*range(cubes), *range(cores - cubes)]
    machine.cores["unit"][-len(SIDE_UNITS) :] = SIDE_UNITS
    machine.cores["index"][-len(SIDE_UNITS) :] = 0
    machine.tasks["start"] = np.inf
    machine.scalar_runs["core"] = range(cores)
    machine.scalar_runs["site"] = c.SCALAR_RUN
    machine.progress["scratch_buffer"] = memory.first_scratch
    machine.progress["code_address"] = memory.code_address
    machine.progress["read_only_line"] = memory.state_address // c.LINE
    return machine


def new_checker(target: Target, machine: records.Machine, memory: GlobalMemory) -> accesses.Checker:
    cores = core_count(target)
    agents = cores * c.PIPES
    tokens = cores * c.MODES * c.COUNTERS * c.ROUNDS
    blocks = [target.capacity_bytes(m) // m.alignment_bytes for m in list(Memory)[c.UB :]]
    return accesses.Checker(
        state=accesses.CheckerState.zeros(1),
        sites=machine.sites,
        buffers=machine.buffers,
        clocks=np.zeros((agents, agents), np.int32),
        counts=np.zeros(agents, np.int32),
        flags=accesses.FlagState.zeros(cores * FLAGS_PER_CORE),
        flag_clocks=_sparse((cores * FLAGS_PER_CORE, agents), np.int32),
        token_clocks=_sparse((tokens, agents), np.int32),
        token_waits=_sparse((tokens, cores), np.int64),
        event_clocks=_sparse((c.EVENT_IDS, agents), np.int32),
        first_block=np.array([0] * c.UB + list(np.cumsum([0, *blocks[:-1]]))),
        stamps=_sparse((cores * accesses.PLANES, sum(blocks)), np.int64),
        guests=np.full((cores, accesses.GUESTS), -1),
        heads=np.zeros((memory.writable_bytes // c.LINE + 1, 2), np.int32),
        nodes=np.zeros((_FIRST_POOL_NODES, accesses.NODE_WORDS), np.int32),
    )


def _sparse(shape: tuple[int, int], dtype: Any) -> Array:
    """Zeros of which few are ever touched. NumPy would ask for huge pages, and so pay for all."""
    pages = mmap.mmap(-1, shape[0] * shape[1] * np.dtype(dtype).itemsize)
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
            self._shadow = _sparse((1, size), np.uint8)  # Only an overflow would touch it.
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
