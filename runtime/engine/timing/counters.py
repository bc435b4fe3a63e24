"""Counters in global memory. Each raise, poll and reset is a request to L2, like any other."""

from .. import codes as c
from .. import instruction_set as isa
from ..jit import compiled
from ..records import Instruction, Machine
from .memory_system import send_requests
from .network import has_arrived, mailbox_of, raise_peer
from .recording import hold_until, next_id

GOES_ON, ENDS, NEVER_ENDS = range(3)
"""What becomes of an instruction after one of its requests."""


@compiled
def _send(machine: Machine, instruction: Instruction, line: int, now: float, writes: int) -> float:
    """Returns when the answer comes."""
    port = machine.ports[instruction.core, c.S]
    send_requests(
        machine,
        machine.tasks[instruction.task],
        port,
        machine.constants[0].routes[c.COUNTER_ROUTE],
        now,
        now,
        machine.progress[0].counter_address + line * c.LINE,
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
def can_anything_change(machine: Machine, expects_peers: bool) -> bool:
    """False if all that is left to happen is polls that will fail.

    With `expects_peers`, another chip is taken to send the raises that are still missing.
    """
    for number in range(machine.progress[0].events):
        event = machine.events[number]
        if event.pipe != c.S:
            return True
        head = machine.cores[event.core].pipes[c.S].head
        other = machine.queues[event.core, c.S, head % machine.constants[0].queue_depth]
        opcode = machine.sites[other.site].opcode
        if opcode == isa.WAIT_PEER:
            box = mailbox_of(machine, other)
            if expects_peers or box.raised > box.taken:
                return True
        elif opcode != isa.WAIT_COUNTER or _has_its_count(machine, other):
            return True
    return False


@compiled
def serve_peer(machine: Machine, instruction: Instruction, now: float) -> tuple[int, float]:
    """As `serve_counter`. A wait notes the how-manyth raise it has taken."""
    if machine.sites[instruction.site].opcode == isa.RAISE_PEER:
        return ENDS, raise_peer(machine, instruction, now)
    # A core's counters for its peers share a line, which lies behind those of the launch.
    answered = _send(machine, instruction, c.COUNTER_IDS + instruction.core, now, 0)
    box = mailbox_of(machine, instruction)
    if not has_arrived(box, now):
        return GOES_ON, max(answered, now + 1)
    slot = max(box.taken, box.raised - c.PENDING_SETS) % c.PENDING_SETS
    pipe = machine.cores[instruction.core].pipes[c.S]
    hold_until(pipe, box.arrivals[slot], box.entries[slot], box.sent[slot])
    box.taken += 1
    instruction.fields[c.COUNT] = box.taken
    return ENDS, answered


@compiled
def serve_counter(machine: Machine, instruction: Instruction, now: float) -> tuple[int, float]:
    """Send the instruction's next request. Returns what becomes of it, and when.

    The count changes, or is seen, when the request reaches L2.
    """
    opcode = machine.sites[instruction.site].opcode
    id = instruction.fields[c.FLAG_ID]
    tally = machine.tallies[id]
    pipe = machine.cores[instruction.core].pipes[c.S]
    task = machine.tasks[instruction.task]
    if opcode == isa.WAIT_COUNTER:
        answered = _send(machine, instruction, id, now, 0)
        task.polls += 1
        if _has_its_count(machine, instruction):
            hold_until(pipe, tally.time, tally.entry, tally.time)
            task.barrier_wait += answered - instruction.started
            return ENDS, answered
        again = answered + instruction.fields[c.PAUSE]
        return GOES_ON if can_anything_change(machine, True) else NEVER_ENDS, again
    if opcode == isa.RESET_COUNTER:
        tally.value = 0
        return ENDS, _send(machine, instruction, id, now, 1)
    # An atomic store goes through the data cache, which fetches its line and then writes it back.
    pipe.row += 1
    if pipe.row == 1:
        return GOES_ON, _send(machine, instruction, id, now, 0)
    tally.value += 1
    tally.site = instruction.site
    tally.core = instruction.core
    tally.entry = next_id(machine)
    tally.time = now
    return ENDS, _send(machine, instruction, id, now, 1)
