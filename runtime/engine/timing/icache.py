"""Each core's LRU ICache, and its two ways of filling: on a miss, and ahead of time."""

from ..codes import CODE_ROUTE, CODE_WAIT, PIPES
from ..jit import compiled
from ..records import PRELOAD_QUEUE, Core, Machine, Site
from .events import schedule
from .memory_system import next_send, send_requests
from .recording import record_scalar

FETCH = PIPES
PRELOAD = PIPES + 1
"""They stand for the pipe in the memory system's events."""
LAUNCHED = -1
"""The line that a core is on before its first step."""
_ASKED_FOR = -1.0


@compiled
def _find(core: Core, line: int) -> int:
    at = 0
    while at < core.icache_used and core.icache[at] != line:
        at += 1
    return at


@compiled
def touch(machine: Machine, core: Core, line: int) -> float:
    """Make `line` the newest entry. Gives when it is there, or a negative number if unknown."""
    capacity = machine.constants[0].icache_lines[core.unit]
    at = _find(core, line)
    ready = core.icache_ready[at] if at < core.icache_used else _ASKED_FOR
    if at == core.icache_used:
        core.icache_used = min(core.icache_used + 1, capacity)
    for index in range(min(at, capacity - 1), 0, -1):
        core.icache[index] = core.icache[index - 1]
        core.icache_ready[index] = core.icache_ready[index - 1]
    core.icache[0] = line
    core.icache_ready[0] = ready
    return ready


@compiled
def go_to_line(machine: Machine, number: int, line: int) -> bool:
    """Returns False if the line must be fetched first."""
    core = machine.cores[number]
    ready = touch(machine, core, line)
    if core.code_line == LAUNCHED:
        # A launch brings the line of the entry point with it.
        ready = core.icache_ready[0] = 0.0
    core.code_line = line
    wait_for_code(machine, number, ready)
    return ready >= 0


@compiled
def wait_for_code(machine: Machine, number: int, ready: float) -> None:
    core = machine.cores[number]
    if ready > core.time:
        if machine.progress[0].keeps_recording:
            record_scalar(machine, number, CODE_WAIT, core.time, ready)
        machine.tasks[core.task].fetch_wait += ready - core.time
        core.time = ready


@compiled
def _fetch(machine: Machine, number: int, line: int, now: float) -> float:
    """Fill one ICache line. Returns when it is there."""
    constants = machine.constants[0]
    address = machine.progress[0].code_address + line * constants.line_bytes
    task = machine.tasks[machine.cores[number].task]
    port = machine.ports[number, FETCH]
    route = constants.routes[CODE_ROUTE]
    send_requests(machine, task, port, route, now, now, address, 1, 0, constants.line_bytes, 0, 0)
    return port.answered_at


@compiled
def serve_miss(machine: Machine, number: int, now: float) -> float:
    """When the scalar unit can go on. A preload may have asked for the line before it did."""
    core = machine.cores[number]
    if touch(machine, core, core.code_line) < 0:
        machine.tasks[core.task].icache_misses += 1
        core.icache_ready[0] = _fetch(machine, number, core.code_line, now)
    return core.icache_ready[0]


@compiled
def copy_offset(core: Core, site: Site) -> int:
    """The lines from a sub-kernel's first copy to the one that this core runs."""
    return core.index % site.copies * site.code_lines


@compiled
def start_preload(machine: Machine, number: int, first: int, count: int) -> None:
    """A preload is only a hint, so one that finds the queue full is dropped."""
    core = machine.cores[number]
    if count > 0 and core.preloads_asked - core.preloads_done < PRELOAD_QUEUE:
        preload = core.preloads[core.preloads_asked % PRELOAD_QUEUE]
        preload.line = first
        preload.end = first + count
        preload.time = core.time
        if core.preloads_asked == core.preloads_done:
            schedule(machine, core.time, number, PRELOAD)
        core.preloads_asked += 1


@compiled
def serve_preload(machine: Machine, number: int, now: float) -> None:
    """One line. The next follows as soon as the port is free."""
    core = machine.cores[number]
    preload = core.preloads[core.preloads_done % PRELOAD_QUEUE]
    if touch(machine, core, preload.line) < 0:
        core.icache_ready[0] = _fetch(machine, number, preload.line, now)
        now = next_send(machine.ports[number, FETCH])
    preload.line += 1
    core.preloads_done += preload.line == preload.end
    if core.preloads_done < core.preloads_asked:
        asked = core.preloads[core.preloads_done % PRELOAD_QUEUE].time
        schedule(machine, max(now, asked), number, PRELOAD)
