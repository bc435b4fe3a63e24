"""The discrete-event loop.

Only the memory system needs requests in order of time, so each core runs ahead on its own until
all that it can do waits for memory or for another core.
"""

import numpy as np

from .. import codes as c
from .. import instruction_set as isa
from ..jit import compiled, entry_point
from ..records import Machine
from .counters import ENDS, GOES_ON, can_anything_change, serve_counter, serve_peer
from .cross_core import wake
from .events import schedule, take_earliest
from .icache import FETCH, PRELOAD, serve_miss, serve_preload, wait_for_code
from .network import mailbox_of, owner_of
from .pipes import queued, retire, run_pipe
from .recording import is_nearly_full
from .scalar_unit import run_scalar
from .transfers import UNFINISHED, global_span, serve_transfer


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
        wait_for_code(machine, number, serve_miss(machine, number, now))
    else:
        instruction = queued(machine, number, index, core.pipes[index].head)
        opcode = machine.sites[instruction.site].opcode
        if isa.IS_COUNTER[opcode] or isa.IS_PEER[opcode]:
            if isa.IS_PEER[opcode]:
                outcome, free_at = serve_peer(machine, instruction, now)
            else:
                outcome, free_at = serve_counter(machine, instruction, now)
            if outcome == GOES_ON:
                schedule(machine, free_at, number, index)
            if outcome != ENDS:
                return
            latency = 0.0
            if opcode == isa.WAIT_PEER:
                instruction.started = free_at
            elif opcode == isa.WAIT_COUNTER:
                instruction.started = core.working_since = free_at
        else:
            free_at, latency = serve_transfer(machine, core, instruction, now)
            if latency == UNFINISHED:
                schedule(machine, free_at, number, index)
                return
        core.pipes[index].awaits_memory = 0
        retire(machine, instruction, free_at, latency)
    wake(machine, number)


@compiled
def _is_ahead_of_peers(machine: Machine) -> bool:
    """Whether the next request depends on what other chips have not been simulated to do yet."""
    progress = machine.progress[0]
    event = machine.events[0]
    if event.pipe >= c.PIPES:
        return False
    head = machine.cores[event.core].pipes[event.pipe].head
    instruction = queued(machine, event.core, event.pipe, head)
    opcode = machine.sites[instruction.site].opcode
    is_late = event.time > progress.horizon
    progress.is_blocked = 0
    if opcode != isa.WAIT_PEER:
        is_transfer = is_late and not isa.IS_SYNC[opcode]
        return is_transfer and owner_of(machine, global_span(instruction)) != progress.chip_number
    box = mailbox_of(machine, instruction)
    is_alone = progress.horizon == np.inf
    if box.raised > box.taken or not (is_late or is_alone):
        return False
    progress.is_blocked = not can_anything_change(machine, False)
    return is_late or progress.is_blocked == 1


@entry_point
def run_launch(machine: Machine) -> int:
    """Go on until the launch ends or faults, the trace must be emptied, or the chip is ahead."""
    progress = machine.progress[0]
    while progress.ready or progress.events:
        if is_nearly_full(machine):
            return c.PAUSED
        if not progress.ready:
            if progress.has_peers and _is_ahead_of_peers(machine):
                return c.AHEAD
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
