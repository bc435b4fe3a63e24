"""The in-order queues of a core, and the trace that they leave."""

from .. import codes as c
from .. import instruction_set as isa
from ..jit import compiled
from ..records import Core, Instruction, Machine, Site, Span, Task
from ..spans import extent, round_up, useful_rows
from .costs import local_cost
from .cross_core import notify, send_signal
from .data_cache import is_in_data_cache
from .events import schedule
from .network import owner_of
from .recording import hold_until, next_id, record
from .transfers import global_span


@compiled
def flag_index(site: Site, instruction: Instruction) -> int:
    is_set = site.opcode == isa.SET_FLAG
    source, destination = (site.pipe, site.other_pipe) if is_set else (site.other_pipe, site.pipe)
    return (source * c.PIPES + destination) * c.FLAG_IDS + instruction.fields[c.FLAG_ID]


@compiled
def _set_slot(core: Core, flag: int, sets_ago: int) -> int:
    """Where the times of a flag's set are kept. The latest set is 1 ago."""
    return flag * c.PENDING_SETS + (core.flag_sets[flag] - sets_ago) % c.PENDING_SETS


@compiled
def queued(machine: Machine, core: int, pipe: int, number: int) -> Instruction:
    return machine.queues[core, pipe, number % machine.constants[0].queue_depth]


@compiled
def _note_pending(machine: Machine, written: Span) -> None:
    owner = machine.cores[written.buffer]
    if owner.pending_stop == 0 or written.address < owner.pending_start:
        owner.pending_start = written.address
    owner.pending_stop = max(owner.pending_stop, written.address + extent(written))


@compiled
def _publish_one(machine: Machine, core: Core, instruction: Instruction) -> bool:
    site = machine.sites[instruction.site]
    progress = machine.progress[0]
    if isa.IS_FLAG[site.opcode]:
        flag = flag_index(site, instruction)
        if site.opcode == isa.WAIT_FLAG and core.flag_published[flag] == 0:
            return False
        core.flag_published[flag] += 1 if site.opcode == isa.SET_FLAG else -1
    if progress.keeps_trace and site.opcode != isa.PREFETCH:
        machine.trace[progress.traced] = instruction
        progress.traced += 1
        if site.memory[0] == c.UB and isa.WRITES_FIRST_OPERAND[site.opcode]:
            _note_pending(machine, instruction.spans[0])
    return True


@compiled
def publish(machine: Machine, number: int) -> None:
    """Append queued instructions to the trace, in an order that the chip could run them in.

    That is program order, except that what stands behind a wait is held back until its set is out.
    Instructions of the scalar pipe, and cross-core waits, go out when they complete.
    """
    core = machine.cores[number]
    again = True
    while again:
        moved = held = False
        for index in range(1, c.PIPES):
            pipe = core.pipes[index]
            while pipe.published < pipe.tail:
                instruction = queued(machine, number, index, pipe.published)
                is_blocking = (
                    machine.sites[instruction.site].opcode == isa.WAIT_CROSS
                    and pipe.published >= pipe.head
                )
                if is_blocking or not _publish_one(machine, core, instruction):
                    held = True
                    break
                pipe.published += 1
                moved = True
        again = moved and held


@compiled
def _count_lines(task: Task, span: Span) -> None:
    rows, size = (1, span.rows * span.size) if span.stride == span.size else (span.rows, span.size)
    task.aligned_lines += rows * (round_up(size, c.LINE) // c.LINE)
    for row in range(rows):
        within = (span.address + row * span.stride) % c.LINE
        task.gm_lines += round_up(within + size, c.LINE) // c.LINE


@compiled
def _record(machine: Machine, instruction: Instruction, free_at: float, latency: float) -> None:
    site = machine.sites[instruction.site]
    core = machine.cores[instruction.core]
    pipe = core.pipes[site.pipe]
    start = instruction.started
    link = 0
    done = max(free_at, pipe.trails_until) + latency
    if isa.IS_FLAG[site.opcode]:
        link = flag_index(site, instruction)
        if site.opcode == isa.SET_FLAG:
            start = core.flag_time[_set_slot(core, link, 1)]
        link = link * len(machine.cores) + instruction.core
    elif isa.IS_SYNC[site.opcode]:
        is_in_memory = (
            isa.IS_EVENT[site.opcode] or isa.IS_COUNTER[site.opcode] or isa.IS_PEER[site.opcode]
        )
        link = instruction.fields[c.FLAG_ID if is_in_memory else c.TOKEN]
        start = max(start, pipe.done_at) if site.opcode in (isa.SET_CROSS, isa.NOTIFY) else start
    elif isa.IS_SCALAR_ACCESS[site.opcode] or site.pipe in (c.MTE2, c.MTE3, c.FIX):
        span = global_span(instruction)
        is_global = site.memory[0] <= c.SCRATCH or (
            site.operands > 1 and site.memory[1] <= c.SCRATCH
        )
        if is_global and span.rows and owner_of(machine, span) != machine.progress[0].chip_number:
            link = owner_of(machine, span) + 1
        elif is_global and site.opcode != isa.PREFETCH:
            _count_lines(machine.tasks[instruction.task], span)
    end = free_at
    if isa.IS_SYNC[site.opcode]:
        end = done = max(free_at, start)

    id = next_id(machine)
    entry = record(
        machine, instruction.core, site.pipe, instruction.site, instruction.task, start, end
    )
    entry.link = link
    entry.cause = pipe.cause
    entry.reached = pipe.reached
    entry.since = min(pipe.since, end)
    entry.done = done
    entry.busy_from = done if isa.IS_SYNC[site.opcode] else min(max(start, pipe.done_at), done)
    instruction.entry = pipe.last_entry = id
    ready = (free_at if isa.IS_SYNC[site.opcode] else max(free_at, pipe.trails_until)) + latency
    if ready > pipe.done_at:
        pipe.slowest_entry = id
    if site.pipe == c.S and max(ready, pipe.done_at) > core.time:
        core.last_entry = pipe.slowest_entry


@compiled
def retire(machine: Machine, instruction: Instruction, free_at: float, latency: float) -> None:
    site = machine.sites[instruction.site]
    core = machine.cores[instruction.core]
    pipe = core.pipes[site.pipe]
    task = machine.tasks[instruction.task]
    if machine.progress[0].keeps_recording:
        _record(machine, instruction, free_at, latency)
    if not isa.IS_SYNC[site.opcode]:
        free_at = max(free_at, pipe.trails_until)
        # As msprof counts it, a pipe is busy while any of its instructions is under way.
        busy_from = max(instruction.started, pipe.done_at)
        task.busy[core.unit * c.PIPES + site.pipe] += max(free_at + latency - busy_from, 0.0)
        pipe.last_started = instruction.started
        task.end = max(task.end, free_at + latency)
    pipe.free_at, pipe.done_at = free_at, max(pipe.done_at, free_at + latency)
    pipe.head += 1
    if site.pipe == c.S:
        core.time = max(core.time, pipe.done_at)
        _publish_one(machine, core, instruction)
        publish(machine, instruction.core)
    elif site.opcode == isa.WAIT_CROSS:
        publish(machine, instruction.core)


@compiled
def _synchronise(
    machine: Machine, core: Core, site: Site, instruction: Instruction, start: float
) -> float:
    """When the pipe can go on after this instruction, or a negative number while it is blocked."""
    pipe = core.pipes[site.pipe]
    done = max(start, pipe.done_at)
    if site.opcode in (isa.SET_FLAG, isa.BARRIER, isa.DRAIN, isa.SET_CROSS, isa.NOTIFY):
        hold_until(pipe, done, pipe.slowest_entry, done)
    if site.opcode == isa.SET_FLAG:
        flag = flag_index(site, instruction)
        core.flag_count[flag] += 1
        core.flag_site[flag] = instruction.site
        core.flag_sets[flag] += 1
        slot = _set_slot(core, flag, 1)
        core.flag_trails_until[slot] = done
        core.flag_entry[slot] = next_id(machine)
        first_block = max(
            pipe.last_started + machine.constants[0].head_cycles,
            instruction.issued,
        )
        core.flag_time[slot] = min(first_block, done) if site.per_block else done
        if site.pipe == c.S or site.other_pipe == c.S:
            core.flag_time[slot] += machine.constants[0].flag_latency_cycles
    elif site.opcode == isa.WAIT_FLAG:
        flag = flag_index(site, instruction)
        if core.flag_count[flag] == 0:
            return -1.0
        slot = _set_slot(core, flag, core.flag_count[flag])
        core.flag_count[flag] -= 1
        hold_until(pipe, core.flag_time[slot], core.flag_entry[slot], core.flag_time[slot])
        pipe.trails_until = max(pipe.trails_until, core.flag_trails_until[slot])
        return max(start, core.flag_time[slot])
    elif site.opcode == isa.BARRIER:
        return done
    elif site.opcode == isa.DRAIN:
        for index in range(1, c.PIPES):
            if core.pipes[index].head < core.pipes[index].tail:
                return -1.0
            other = core.pipes[index]
            if other.done_at > done:
                done = other.done_at
                hold_until(pipe, done, other.slowest_entry, done)
        return done
    elif site.opcode == isa.SET_CROSS:
        return start if send_signal(machine, instruction, done) else -1.0
    elif site.opcode == isa.NOTIFY:
        return start if notify(machine, instruction, done) else -1.0
    elif site.opcode == isa.EXPECT_COUNTER:
        id = instruction.fields[c.FLAG_ID]
        machine.expected[instruction.core, id] += instruction.fields[c.COUNT]
    elif site.opcode == isa.WAIT_COUNTER:
        return start  # It expects no raises.
    elif site.opcode == isa.WAIT_EVENT:
        word = machine.words[instruction.fields[c.FLAG_ID]]
        if not word.is_set:
            return -1.0
        hold_until(
            pipe, word.time, word.entry, word.time - machine.constants[0].event_latency_cycles
        )
        # Even a word that is set already takes one load to see.
        seen = max(start + machine.constants[0].routes[c.SCALAR_ROUTE].latency_cycles, word.time)
        if machine.constants[0].combined_core and core.unit == c.CUBE:
            machine.tasks[instruction.task].barrier_wait += seen - start
            core.working_since = seen
        return seen
    else:
        counter = machine.counters[instruction.core, instruction.fields[c.FLAG_ID]]
        if counter.raised == counter.lowered:
            return -1.0
        slot = counter.lowered % c.ROUNDS
        counter.lowered += 1
        instruction.fields[c.TOKEN] = counter.tokens[slot]
        hold_until(pipe, counter.times[slot], counter.entries[slot], counter.sent[slot])
        if c.FIRST_BARRIER_ID <= instruction.fields[c.FLAG_ID] < c.CROSS_FLAG_IDS:
            machine.tasks[instruction.task].barrier_wait += max(counter.times[slot] - start, 0.0)
            core.working_since = max(start, counter.times[slot])
        return max(start, counter.times[slot])
    return start


@compiled
def _goes_to_a_counter(machine: Machine, site: Site, instruction: Instruction) -> bool:
    """A wait also notes the count that it asks for."""
    if site.opcode == isa.WAIT_COUNTER:
        count = machine.expected[instruction.core, instruction.fields[c.FLAG_ID]]
        instruction.fields[c.COUNT] = count
        return count > 0
    return site.opcode == isa.RAISE_COUNTER or site.opcode == isa.RESET_COUNTER


@compiled
def run_pipe(machine: Machine, number: int, index: int) -> bool:
    """Start instructions until one must wait. Returns whether any left the queue."""
    core = machine.cores[number]
    constants = machine.constants[0]
    pipe = core.pipes[index]
    before = pipe.head
    while pipe.head < pipe.tail and not pipe.awaits_memory:
        instruction = queued(machine, number, index, pipe.head)
        site = machine.sites[instruction.site]
        start = instruction.started = max(instruction.issued, pipe.free_at)
        pipe.reached = pipe.since = start
        pipe.cause = pipe.last_entry if pipe.free_at > instruction.issued else instruction.entry
        is_counting = isa.IS_COUNTER[site.opcode] and _goes_to_a_counter(machine, site, instruction)
        if is_counting or isa.IS_PEER[site.opcode]:
            pipe.awaits_memory = 1
            pipe.row = 0
            schedule(machine, start, number, index)
        elif isa.IS_SYNC[site.opcode]:
            free_at = _synchronise(machine, core, site, instruction, start)
            if free_at < 0:
                break
            instruction.started = free_at
            retire(machine, instruction, free_at, 0.0)
        elif site.memory[0] > c.SCRATCH and (site.operands == 1 or site.memory[1] > c.SCRATCH):
            task = machine.tasks[instruction.task]
            fields = instruction.fields
            cycles, latency = local_cost(machine, site, instruction)
            if site.opcode == isa.MMAD:
                macs = useful_rows(instruction) * fields[c.COLUMNS] * fields[c.DEPTH]
                task.macs += macs
                task.cube_cycles += macs / constants.macs_per_cycle[site.element]
            retire(machine, instruction, start + cycles, latency)
        elif global_span(instruction).rows == 0:
            retire(machine, instruction, start, 0.0)
        elif site.is_cached and is_in_data_cache(machine, instruction):
            retire(machine, instruction, start, constants.cached_load_cycles)
        else:
            pipe.awaits_memory = 1
            pipe.row = 0
            pipe.row_offset = 0
            schedule(machine, start, number, index)
    return pipe.head != before
