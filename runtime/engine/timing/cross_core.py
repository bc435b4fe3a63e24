"""Cross-core flags and events: who signals whom, and when a signal arrives.

Cores are numbered with the cube cores first, so senders and receivers are ranges.
"""

from .. import codes as c
from ..jit import compiled
from ..records import Instruction, Machine
from ..spans import fail
from .recording import next_id


@compiled
def wake(machine: Machine, core: int) -> None:
    if not machine.cores[core].is_ready:
        machine.cores[core].is_ready = 1
        machine.ready[machine.progress[0].ready] = core
        machine.progress[0].ready += 1


@compiled
def group_of(machine: Machine, core: int) -> int:
    state = machine.cores[core]
    return (
        state.index
        if state.unit == c.CUBE
        else state.index // machine.constants[0].vector_cores_per_cube
    )


@compiled
def _parties(machine: Machine, core: int, mode: int, id: int) -> tuple[int, int, int, int]:
    """The first sender and how many there are, then the same for the receivers."""
    constants = machine.constants[0]
    progress = machine.progress[0]
    cubes = constants.cube_cores
    pair = constants.vector_cores_per_cube
    group = group_of(machine, core)
    is_cube = machine.cores[core].unit == c.CUBE
    vectors = cubes + group * pair
    if mode == 0:
        count = progress.launch_blocks * (
            pair if progress.launch_unit == c.MIX and not is_cube else 1
        )
        return 0 if is_cube else cubes, count, 0 if is_cube else cubes, count
    if mode == 1:
        return vectors, pair, vectors, pair
    if mode == c.ONE_VECTOR:
        return (core, 1, vectors + id // c.CROSS_FLAG_IDS, 1) if is_cube else (core, 1, group, 1)
    return (group, 1, vectors, pair) if is_cube else (vectors, pair, group, 1)


@compiled
def _token(first_sender: int, mode: int, id: int, round: int) -> int:
    return ((first_sender * c.MODES + mode) * c.COUNTERS + id) * c.ROUNDS + round % c.ROUNDS


@compiled
def label_signal(machine: Machine, instruction: Instruction) -> None:
    """At issue: tell the race check which meeting this set belongs to."""
    fields = instruction.fields
    signals = machine.signals[instruction.core, fields[c.MODE], fields[c.FLAG_ID]]
    sender, _, receiver, receivers = _parties(
        machine, instruction.core, fields[c.MODE], fields[c.FLAG_ID]
    )
    fields[c.TOKEN] = _token(sender, fields[c.MODE], fields[c.FLAG_ID], signals.issued)
    fields[c.ROUND] = signals.issued
    fields[c.FIRST_RECEIVER] = receiver
    fields[c.RECEIVERS] = receivers
    signals.issued += 1


@compiled
def _meeting_time(
    machine: Machine, first: int, count: int, mode: int, id: int, round: int
) -> float:
    """In mode 0 one unit takes the signals in turn, so each waits for all that came before it."""
    constants = machine.constants[0]
    service = constants.all_core_signal_cycles if mode == 0 else 0.0
    done = 0.0
    for sender in range(first, first + count):
        arrival = machine.signals[sender, mode, id].times[round % c.ROUNDS]
        behind = 0
        for other in range(first, first + count):
            behind += machine.signals[other, mode, id].times[round % c.ROUNDS] >= arrival
        done = max(done, arrival + behind * service)
    return done + constants.cross_core_latency_cycles


@compiled
def send_signal(machine: Machine, instruction: Instruction, time: float) -> bool:
    """False if a counter overflows."""
    core = instruction.core
    mode = instruction.fields[c.MODE]
    id = instruction.fields[c.FLAG_ID]
    own = machine.signals[core, mode, id]
    fault = machine.progress[0].fault
    round = own.sent
    if round - own.delivered >= c.CROSS_FLAG_MAX_COUNT:
        return fail(fault, c.COUNTER_OVERFLOW, instruction.site, core, id, 0, 0)
    own.times[round % c.ROUNDS] = time
    own.entries[round % c.ROUNDS] = next_id(machine)
    own.site = instruction.site
    own.sent += 1
    first, count, first_receiver, receivers = _parties(machine, core, mode, id)
    for sender in range(first, first + count):
        if machine.signals[sender, mode, id].sent <= round:
            return True
    arrival = _meeting_time(machine, first, count, mode, id, round)
    last = own
    for sender in range(first, first + count):
        signals = machine.signals[sender, mode, id]
        signals.delivered += 1
        if signals.times[round % c.ROUNDS] > last.times[round % c.ROUNDS]:
            last = signals
    own_id = id
    state = machine.cores[core]
    if mode == c.ONE_VECTOR:
        which = state.index % machine.constants[0].vector_cores_per_cube
        own_id = id % c.CROSS_FLAG_IDS if state.unit == c.CUBE else id + which * c.CROSS_FLAG_IDS
    for receiver in range(first_receiver, first_receiver + receivers):
        counter = machine.counters[receiver, own_id]
        if counter.raised - counter.lowered >= c.CROSS_FLAG_MAX_COUNT:
            return fail(fault, c.COUNTER_OVERFLOW, instruction.site, core, id, 0, 0)
        counter.times[counter.raised % c.ROUNDS] = arrival
        counter.tokens[counter.raised % c.ROUNDS] = _token(first, mode, id, round)
        counter.entries[counter.raised % c.ROUNDS] = last.entries[round % c.ROUNDS]
        counter.sent[counter.raised % c.ROUNDS] = last.times[round % c.ROUNDS]
        counter.raised += 1
        counter.site = instruction.site
        wake(machine, receiver)
    return True


@compiled
def notify(machine: Machine, instruction: Instruction, time: float) -> bool:
    """False if the event is set already."""
    id = instruction.fields[c.FLAG_ID]
    word = machine.words[id]
    fault = machine.progress[0].fault
    if word.is_set:
        fault.other_site = word.site
        return fail(fault, c.NOTIFIED_TWICE, instruction.site, instruction.core, id, 0, 0)
    word.is_set = 1
    word.site = instruction.site
    word.entry = next_id(machine)
    word.time = time + machine.constants[0].event_latency_cycles
    for core in range(len(machine.cores)):
        if machine.cores[core].active:
            wake(machine, core)
    return True
