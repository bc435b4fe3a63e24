"""The discrete-event loop.

Only the memory system needs requests in order of time, so each core runs ahead on its own until
all that it can do waits for memory or for another core.
"""

from .. import codes as c
from .. import instruction_set as isa
from ..jit import compiled, entry_point
from ..records import Machine
from .counters import ENDS, GOES_ON, serve_counter
from .cross_core import wake
from .events import schedule, take_earliest
from .icache import FETCH, PRELOAD, serve_miss, serve_preload, wait_for_code
from .pipes import queued, retire, run_pipe
from .recording import is_nearly_full
from .scalar_unit import run_scalar
from .transfers import UNFINISHED, serve_transfer


@compiled
def _advance(machine: Machine, number: int) -> int:
    core = machine.cores[number]
    progress = machine.progress[0]
    moved = core.active == 1
    while moved:
        status = run_scalar(machine, number)
        if status != c.RUNNING:
            return status
        moved = False
        for index in range(c.PIPES):
            pipe = core.pipes[index]
            if pipe.head < pipe.tail and not pipe.awaits_memory:
                moved |= run_pipe(machine, number, index)
                if progress.fault.kind != c.NO_FAULT:
                    return c.FAULTED
    return c.RUNNING


@compiled
def _serve_memory(machine: Machine) -> None:
    now, number, index = take_earliest(machine)
    core = machine.cores[number]
    if index == PRELOAD:
        serve_preload(machine, number, now)
        return
    if index == FETCH:
        core.fetching = 0
        wait_for_code(machine, core, serve_miss(machine, number, now))
    else:
        instruction = queued(machine, number, index, core.pipes[index].head)
        opcode = machine.sites[instruction.site].opcode
        if isa.IS_COUNTER[opcode]:
            outcome, free_at = serve_counter(machine, instruction, now)
            if outcome == GOES_ON:
                schedule(machine, free_at, number, index)
            if outcome != ENDS:
                return
            latency = 0.0
            if opcode == isa.WAIT_COUNTER:
                instruction.started = core.working_since = free_at
        else:
            free_at, latency = serve_transfer(machine, core, instruction, now)
            if latency == UNFINISHED:
                schedule(machine, free_at, number, index)
                return
        core.pipes[index].awaits_memory = 0
        retire(machine, instruction, free_at, latency)
    wake(machine, number)


@entry_point
def run_launch(machine: Machine) -> int:
    """Go on until the launch ends or faults, or the trace must be emptied."""
    progress = machine.progress[0]
    while progress.ready or progress.events:
        if is_nearly_full(machine):
            return c.PAUSED
        if not progress.ready:
            _serve_memory(machine)
            continue
        progress.ready -= 1
        number = machine.ready[progress.ready]
        machine.cores[number].is_ready = 0
        status = _advance(machine, number)
        if status != c.RUNNING:
            wake(machine, number)
            return status
    for number in range(len(machine.cores)):
        core = machine.cores[number]
        if core.active and not (core.finished and core.pipes[c.S].head == core.pipes[c.S].tail):
            return c.STUCK
    return c.FINISHED
