"""The way of a request from a core's port through a slice of L2 to HBM, and back.

A port sends requests in order, and keeps a limited number in flight. The slices and HBM serve all
ports' requests in the order of simulated time.
"""

import numpy as np

from .. import codes as c
from ..jit import compiled
from ..records import Machine, Port, Route, Task
from . import l2, load

RECENT_LINES = 2**14
"""For so many lines, the last request is remembered."""
_SECTORS = c.LINE // c.SECTOR


@compiled
def next_send(port: Port) -> float:
    """When the port is free, and the oldest of its requests in flight has been answered."""
    return max(port.free_at, port.answers[port.oldest])


@compiled
def _serve_from_hbm(
    machine: Machine,
    task: Task,
    port: Port,
    now: float,
    line: int,
    read_bytes: int,
    written_bytes: int,
) -> float:
    """Returns when HBM has moved these bytes. A read pays for opening another page."""
    constants = machine.constants[0]
    progress = machine.progress[0]
    cycles = written_bytes * constants.hbm_write_byte_cycles
    if read_bytes:
        page = line // constants.hbm_page_lines + 1
        cycles += read_bytes * constants.hbm_read_byte_cycles
        if page != port.open_page:
            cycles += constants.hbm_page_cycles
        port.open_page = page
    task.hbm_bytes += read_bytes + written_bytes
    task.hbm_cycles += cycles
    load.add_work(constants, progress.hbm_load, cycles)
    progress.hbm_free_at = max(progress.hbm_free_at, now) + cycles
    return progress.hbm_free_at


@compiled
def _count_compulsory(machine: Machine, first_line: int, last_line: int) -> None:
    """The lower bound counts each line of the inputs and weights once."""
    progress = machine.progress[0]
    first = max(first_line - progress.read_only_line, 0)
    stop = min(last_line + 1 - progress.read_only_line, len(machine.lines_read))
    for line in range(first, stop):
        if not machine.lines_read[line]:
            machine.lines_read[line] = 1
            progress.compulsory_lines += 1


@compiled
def send_requests(
    machine: Machine,
    task: Task,
    port: Port,
    route: Route,
    started: float,
    now: float,
    address: int,
    rows: int,
    stride: int,
    size: int,
    writes: int,
    bypass: int,
) -> None:
    """Sends a request for each line that a row touches. The port notes when they are answered.

    `started` is when their instruction did. All of them join the slices' and HBM's queues at
    `now`, so callers send a few at a time.
    """
    constants = machine.constants[0]
    progress = machine.progress[0]
    slices = machine.slices
    l2_load = load.level(constants, progress.l2_load, now)
    hbm_load = load.level(constants, progress.hbm_load, now)
    latency = route.latency_cycles
    if not writes:
        latency *= 1 + constants.l2_latency_growth * l2_load**2
    miss_latency = route.miss_cycles * (1 + constants.hbm_latency_growth * hbm_load**2)
    l2_cycles = 0.0
    port_wait = 0.0
    # This loop is most of a timing run, and is faster on local copies of the port's fields.
    free_at = max(port.free_at, started)
    oldest = port.oldest
    answered_at = port.answered_at

    for row in range(rows):
        first = (address + row * stride) // c.SECTOR
        last = (address + row * stride + size - 1) // c.SECTOR
        for line in range(first // _SECTORS, last // _SECTORS + 1):
            part = (min(last + 1, (line + 1) * _SECTORS) - max(first, line * _SECTORS)) * c.SECTOR
            sent = max(free_at, port.answers[oldest])
            port_wait += sent - free_at
            free_at = sent + max(part * route.byte_cycles, route.request_cycles)

            # A line serves one core at a time, and its slice stands still meanwhile.
            previous = machine.requests[np.uint64(line ^ line >> 14) % np.uint64(RECENT_LINES)]
            service = part * constants.slice_byte_cycles
            served = free_at
            arrives_at = 0.0
            if previous.line == line and previous.served_at > sent:
                arrives_at = previous.arrives_at
                if previous.core != port.core:
                    service = max(service, constants.same_line_cycles)
                    if arrives_at > sent:
                        service = max(service, constants.same_miss_cycles)
                served = max(served, previous.served_at + service)
            slice = l2.slice_of(constants, line)
            slices[slice] = max(slices[slice], now) + service
            served = max(served, slices[slice])
            l2_cycles += service

            outcome = l2.look_up(constants, machine.l2, line, writes, bypass)
            if outcome != l2.HIT:
                # L2 fills and evicts whole lines. What bypasses it is only what was asked for.
                moved = part if bypass else c.LINE
                read_bytes = 0 if writes else moved
                is_written = outcome == l2.MISS_EVICTS_DIRTY or (writes and bypass)
                written_bytes = moved if is_written else 0
                from_hbm = max(free_at, slices[slice])
                if read_bytes or written_bytes:
                    moved_at = _serve_from_hbm(
                        machine, task, port, now, line, read_bytes, written_bytes
                    )
                    from_hbm = max(from_hbm, moved_at)
                if read_bytes:
                    from_hbm += miss_latency
                    arrives_at = from_hbm
                served = max(served, from_hbm)
            previous.line = line
            previous.core = port.core
            previous.served_at = served
            previous.arrives_at = arrives_at

            port.answers[oldest] = served + latency
            oldest = oldest + 1 if oldest + 1 < route.requests_in_flight else 0
            answered_at = max(answered_at, served + latency)
        if route.carries_data:
            _count_compulsory(machine, first // _SECTORS, last // _SECTORS)

    port.free_at = free_at
    port.oldest = oldest
    port.answered_at = answered_at
    if route.carries_data and not writes:
        task.request_wait += port_wait
    task.l2_cycles += l2_cycles / constants.l2_slices
    load.add_work(constants, progress.l2_load, l2_cycles / constants.l2_slices)
