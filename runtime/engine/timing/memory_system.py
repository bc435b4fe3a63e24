"""L2 and HBM, which all cores share. Requests are served in the order of simulated time."""

from typing import Any

import numpy as np

from .. import codes as c
from .. import instruction_set as isa
from ..jit import compiled
from ..records import Constants, Core, Instruction, Machine, Site, Span, Task
from .costs import global_path

CHUNK_BYTES = 8192
"""A transfer asks for this much at a time, so long ones share the bandwidth with short ones."""
REQUEST_SLOTS = 2**14
_SECTORS = c.LINE // c.SECTOR
_HIT, _MISS, _MISS_EVICTS_DIRTY = range(3)


@compiled
def schedule(machine: Machine, time: float, core: int, pipe: int) -> None:
    """Add to the binary heap of waiting requests."""
    progress = machine.progress[0]
    events = machine.events
    at = progress.events
    progress.events += 1
    while at and events[(at - 1) // 2].time > time:
        events[at] = events[(at - 1) // 2]
        at = (at - 1) // 2
    events[at].time = time
    events[at].core = core
    events[at].pipe = pipe


@compiled
def take_earliest(machine: Machine) -> tuple[float, int, int]:
    progress = machine.progress[0]
    events = machine.events
    earliest = events[0].time, events[0].core, events[0].pipe
    progress.events -= 1
    last = progress.events
    at = 0
    while 2 * at + 1 < last:
        child = 2 * at + 1
        child += child + 1 < last and events[child + 1].time < events[child].time
        if events[child].time >= events[last].time:
            break
        events[at] = events[child]
        at = child
    events[at] = events[last]
    return earliest


@compiled
def _look_up(constants: Constants, l2: Any, line: int, writes: int, bypass: int) -> int:
    """A set-associative LRU cache. An entry is twice (line + 1), plus 1 if it is dirty."""
    sets = constants.l2_sets
    ways = constants.l2_ways
    # Each stretch of memory starts at a set of its own, so that no stride meets only a few.
    stretch = np.uint32(line) // np.uint32(sets)
    first = (
        np.int64(np.uint32(line + (np.uint32(stretch * 2654435761) >> 7)) % np.uint32(sets)) * ways
    )
    tag = line + 1
    way = 0
    while way < ways - 1 and l2[first + way] >> 1 != tag:
        way += 1
    entry = l2[first + way]
    hit = entry >> 1 == tag
    if bypass and not hit:
        return _MISS
    for index in range(first + way, first, -1):
        l2[index] = l2[index - 1]
    l2[first] = tag << 1 | writes | (entry & 1 if hit else 0)
    return _HIT if hit else _MISS_EVICTS_DIRTY if entry & 1 else _MISS


@compiled
def _request(
    machine: Machine,
    task: Task,
    now: float,
    rates: tuple[float, float, float],
    address: int,
    rows: int,
    stride: int,
    size: int,
    writes: int,
    bypass: int,
    is_needed: bool,
) -> tuple[float, int]:
    """When these rows have passed, and whether any missed L2.

    `rates` are the port's bytes per cycle for hits and for misses, and its least cycles for a
    request. Only what `is_needed` counts towards the lower bound.
    """
    constants = machine.constants[0]
    progress = machine.progress[0]
    l2 = machine.l2
    requests = machine.requests
    lines_read = machine.lines_read
    done = now
    port_cycles = 0.0
    missed = 0
    requested = 0
    byte_cycles = 1 / rates[0]
    miss_cycles = 1 / rates[1]
    request_cycles = rates[2]
    for row in range(rows):
        first = (address + row * stride) // c.SECTOR
        last = (address + row * stride + size - 1) // c.SECTOR
        for line in range(first // _SECTORS, last // _SECTORS + 1):
            part = (min(last + 1, (line + 1) * _SECTORS) - max(first, line * _SECTORS)) * c.SECTOR
            cycles = max(part * byte_cycles, request_cycles)
            outcome = _look_up(constants, l2, line, writes, bypass)
            slot = requests[(line ^ line >> 14) & (REQUEST_SLOTS - 1)]
            ready = max(now, slot.free_at) if slot.line == line else now
            fetches = outcome != _HIT and not writes
            evicts = outcome == _MISS_EVICTS_DIRTY or (
                outcome == _MISS and writes == 1 and bypass == 1
            )
            # L2 fills and evicts whole lines. What passes it by is only what was asked for.
            moved = part if bypass else c.LINE
            if fetches or evicts:
                line_cycles = (
                    fetches * constants.hbm_read_line_cycles
                    + evicts * constants.hbm_write_line_cycles
                )
                line_cycles *= moved / c.LINE
                progress.hbm_free_at = max(progress.hbm_free_at, now) + line_cycles
                task.hbm_cycles += line_cycles
                ready = max(ready, progress.hbm_free_at)
                task.hbm_bytes += (int(fetches) + int(evicts)) * moved
            if fetches:
                # A core has few requests in flight, so the slower answers also come less often.
                missed = 1
                cycles = max(cycles, moved * miss_cycles)
            slot.line = line
            slot.free_at = ready + constants.same_line_cycles
            done = max(done, ready)
            port_cycles = port_cycles + cycles
            requested = requested + part
            unwritten = line - progress.read_only_line
            if is_needed and 0 <= unwritten < len(lines_read) and not lines_read[unwritten]:
                lines_read[unwritten] = 1
                progress.compulsory_lines += 1
    progress.l2_free_at = max(progress.l2_free_at, now) + requested / constants.l2_bytes_per_cycle
    return max(done, progress.l2_free_at, now + port_cycles), missed


@compiled
def global_span(machine: Machine, instruction: Instruction) -> Span:
    return instruction.spans[0 if instruction.spans[0].memory <= c.SCRATCH else 1]


@compiled
def _may_bypass(site: Site) -> bool:
    return not isa.IS_SCALAR_ACCESS[site.opcode] and site.opcode != isa.PREFETCH


@compiled
def serve_transfer(
    machine: Machine, core: Core, instruction: Instruction, now: float
) -> tuple[float, float]:
    """Move one chunk. Returns when the pipe can go on and, after the last chunk, the latency."""
    constants: Constants = machine.constants[0]
    site: Site = machine.sites[instruction.site]
    pipe = core.pipes[site.pipe]
    task = machine.tasks[instruction.task]
    span = global_span(machine, instruction)
    writes = int(isa.WRITES_FIRST_OPERAND[site.opcode] and site.memory[0] <= c.SCRATCH)
    bypass = instruction.fields[c.BYPASS] if _may_bypass(site) else 0
    rows = span.rows
    size = span.size
    if span.stride == size:
        rows, size = 1, rows * size
    rate, latency = global_path(constants, site)
    address = span.address + pipe.row * span.stride + pipe.row_offset
    if size > CHUNK_BYTES:
        count = 1
        part = min(size - pipe.row_offset, CHUNK_BYTES - address % c.LINE)
    else:
        count = min(rows - pipe.row, CHUNK_BYTES // max(size, c.SECTOR))
        part = size
    miss_rate = (
        constants.nd2nz_miss_bytes_per_cycle
        if site.opcode == isa.ND2NZ
        else constants.miss_bytes_per_cycle
    )
    is_needed = site.opcode != isa.PREFETCH
    rates = (rate, miss_rate, constants.request_cycles) if is_needed else (rate, rate, 0.0)
    done = now
    # An atomic store reads its lines before it writes them.
    for is_write in range(0 if site.atomic else writes, writes + 1):
        served, missed = _request(
            machine,
            task,
            now,
            rates,
            address,
            count,
            span.stride,
            part,
            is_write,
            bypass,
            is_needed,
        )
        done = max(done, served)
        pipe.missed |= missed
    pipe.row_offset += part
    if pipe.row_offset == size:
        pipe.row = pipe.row + count
        pipe.row_offset = 0
    if pipe.row < rows:
        return done, -1.0
    task.gm_bytes += rows * size * is_needed
    done = max(done, instruction.started + constants.min_gm_cycles)
    return done, latency + pipe.missed * constants.hbm_latency_cycles


@compiled
def fetch_code(machine: Machine, core: Core, line: int, now: float) -> tuple[float, float]:
    """Fill one ICache line. Returns when the port is free again, and when the line is there."""
    constants = machine.constants[0]
    address = machine.progress[0].code_address + line * constants.line_bytes
    task = machine.tasks[core.task]
    rates = constants.fill_bytes_per_cycle, constants.miss_bytes_per_cycle, constants.request_cycles
    done, missed = _request(
        machine, task, now, rates, address, 1, 0, constants.line_bytes, 0, 0, False
    )
    return done, done + constants.load_latency_cycles + missed * constants.hbm_latency_cycles
