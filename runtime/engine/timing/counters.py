"""Counters in global memory. Each raise, poll and reset is a request to L2, like any other."""

from .. import codes as c
from .. import instruction_set as isa
from ..jit import compiled
from ..records import Instruction, Machine
from .memory_system import send_requests

GOES_ON, ENDS, NEVER_ENDS = range(3)
"""What becomes of an instruction after one of its requests."""


@compiled
def _send(machine: Machine, instruction: Instruction, now: float, writes: int) -> float:
    """Returns when the answer comes."""
    port = machine.ports[instruction.core, c.S]
    send_requests(
        machine,
        machine.tasks[instruction.task],
        port,
        machine.constants[0].routes[c.COUNTER_ROUTE],
        now,
        now,
        machine.progress[0].counter_address + instruction.fields[c.FLAG_ID] * c.LINE,
        1,
        0,
        c.COUNTER_BYTES,
        writes,
        0,
    )
    return port.answered_at


@compiled
def _has_its_count(machine: Machine, wait: Instruction) -> bool:
    return machine.tallies[wait.fields[c.FLAG_ID]].value >= wait.fields[c.COUNT]


@compiled
def _can_anything_change(machine: Machine) -> bool:
    """False if all that is left to happen is polls that will fail, which is a deadlock."""
    for number in range(machine.progress[0].events):
        event = machine.events[number]
        if event.pipe != c.S:
            return True
        head = machine.cores[event.core].pipes[c.S].head
        other = machine.queues[event.core, c.S, head % machine.constants[0].queue_depth]
        if machine.sites[other.site].opcode != isa.WAIT_COUNTER or _has_its_count(machine, other):
            return True
    return False


@compiled
def serve_counter(machine: Machine, instruction: Instruction, now: float) -> tuple[int, float]:
    """Send the instruction's next request. Returns what becomes of it, and when.

    The count changes, or is seen, when the request reaches L2.
    """
    opcode = machine.sites[instruction.site].opcode
    tally = machine.tallies[instruction.fields[c.FLAG_ID]]
    pipe = machine.cores[instruction.core].pipes[c.S]
    task = machine.tasks[instruction.task]
    if opcode == isa.WAIT_COUNTER:
        answered = _send(machine, instruction, now, 0)
        task.polls += 1
        if _has_its_count(machine, instruction):
            task.barrier_wait += answered - instruction.started
            return ENDS, answered
        again = answered + instruction.fields[c.PAUSE]
        return GOES_ON if _can_anything_change(machine) else NEVER_ENDS, again
    if opcode == isa.RESET_COUNTER:
        tally.value = 0
        return ENDS, _send(machine, instruction, now, 1)
    # An atomic store goes through the data cache, which fetches its line and then writes it back.
    pipe.row += 1
    if pipe.row == 1:
        return GOES_ON, _send(machine, instruction, now, 0)
    tally.value += 1
    tally.site = instruction.site
    tally.core = instruction.core
    return ENDS, _send(machine, instruction, now, 1)
