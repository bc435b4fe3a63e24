"""Runs a core's scalar code, which issues every other instruction to its pipe."""

from .. import codes as c
from .. import instruction_set as isa
from ..jit import compiled
from ..records import Core, Machine, Span, Step
from ..spans import fail, resolve
from ..values.formats import read_bits
from .cross_core import group_of, label_signal
from .events import schedule
from .icache import FETCH, copy_offset, go_to_line, start_preload
from .pipes import publish, queued
from .recording import is_nearly_full, room_in_the_recording, spend
from .scalar_floats import float_function

_BLOCKED = -1
_NOT_YET = -1
"""The value is there once the trace so far has run."""


@compiled
def _binary(operation: int, a: int, b: int) -> int:
    if operation <= c.MUL:
        return a + b if operation == c.ADD else a - b if operation == c.SUB else a * b
    if operation <= c.CEIL_DIV:
        if operation == c.CEIL_DIV:
            return -(-a // b)
        quotient = a // b
        if operation != c.FLOOR_DIV and quotient < 0 and quotient * b != a:
            quotient += 1
        return a - quotient * b if operation == c.REM else quotient
    if operation <= c.MAX:
        return min(a, b) if operation == c.MIN else max(a, b)
    if operation <= c.XOR:
        return a & b if operation == c.AND else a | b if operation == c.OR else a ^ b
    if operation <= c.SHIFT_RIGHT:
        return a << (b & 63) if operation == c.SHIFT_LEFT else a >> (b & 63)
    if operation <= c.NE:
        return int((a == b) == (operation == c.EQ))
    return int(
        a < b
        if operation == c.LT
        else a <= b
        if operation == c.LE
        else a > b
        if operation == c.GT
        else a >= b
    )


@compiled
def _host_address(machine: Machine, core: Core, span: Span) -> int:
    """Where a scalar load finds its value. It is 0 if the run has no values there."""
    progress = machine.progress[0]
    if span.memory <= c.SCRATCH:
        buffer = machine.buffers[span.buffer]
        if (buffer.writable or span.memory == c.SCRATCH) and progress.traced:
            return _NOT_YET
        return buffer.host + span.address - buffer.address if buffer.host else 0
    if core.pending_start < span.address + span.size and span.address < core.pending_stop:
        return _NOT_YET
    if not machine.tasks[core.task].computes_values:
        return 0
    constants = machine.constants[0]
    start = span.buffer * constants.core_bytes + constants.memory_start[c.UB]
    return progress.chip + start + span.address


@compiled
def _issue(machine: Machine, number: int, step: Step) -> int:
    constants = machine.constants[0]
    core = machine.cores[number]
    site = machine.sites[step.site]
    pipe = core.pipes[site.pipe]
    if pipe.tail - pipe.head == constants.queue_depth:
        return _BLOCKED
    if is_nearly_full(machine):
        return c.PAUSED
    instruction = queued(machine, number, site.pipe, pipe.tail)
    instruction.site = step.site
    instruction.core = number
    instruction.task = core.task
    instruction.program = core.program
    if not resolve(machine, instruction, group_of(machine, number)):
        return c.FAULTED
    if site.opcode == isa.SCALAR_LOAD:
        at = _host_address(machine, core, instruction.spans[0])
        if at == _NOT_YET:
            return c.PAUSED
        machine.registers[number, step.result] = read_bits(at, site.element) if at else 0
    elif site.opcode == isa.SET_CROSS:
        label_signal(machine, instruction)
    task = machine.tasks[core.task]
    task.sets += site.opcode == isa.SET_FLAG
    task.barriers += isa.IS_BARRIER[site.opcode] and step.operation == c.ISSUE
    # The slot is free once the instruction that last held it has started.
    if instruction.started > core.time:
        core.last_entry = instruction.entry
    spend(machine, number, max(core.time, instruction.started), step.cycles)
    instruction.entry = core.last_entry
    instruction.issued = core.time
    pipe.tail += 1
    publish(machine, number)
    return c.RUNNING


@compiled
def _cores_in_block(machine: Machine, core: Core, unit: int) -> int:
    return (
        machine.constants[0].vector_cores_per_cube if unit == c.MIX and core.unit == c.VECTOR else 1
    )


@compiled
def enter(machine: Machine, core: Core, unit: int, first: int, blocks: int) -> bool:
    """Take this core's place in a kernel on `blocks` blocks from `first` on, if it has one."""
    pair = _cores_in_block(machine, core, unit)
    if not first <= core.index // pair < first + blocks:
        return False
    core.block_id = core.index // pair - first
    core.sub_block_id = core.index % pair
    core.block_count = blocks
    return True


@compiled
def _call(machine: Machine, number: int, step: Step) -> bool:
    progress = machine.progress[0]
    core = machine.cores[number]
    blocks = machine.registers[number, step.a]
    limit = progress.launch_blocks
    if step.b == c.VECTOR and progress.launch_unit == c.MIX:
        limit *= machine.constants[0].vector_cores_per_cube
    first = machine.registers[number, machine.sites[step.site].first_block]
    if first < 0 or first + blocks > limit:
        return fail(progress.fault, c.TOO_MANY_BLOCKS, step.site, number, blocks, first, limit)
    if enter(machine, core, step.b, first, blocks):
        core.return_pc = core.pc
        core.pc = step.result
        core.task = progress.launch_task + step.c
        core.code_offset = copy_offset(core, machine.sites[step.site])
        core.working_since = core.time
        core.follows_cube = step.b == c.MIX and core.unit == c.VECTOR
    return True


@compiled
def _execute(machine: Machine, number: int, step: Step) -> bool:
    """One operation that stays in the scalar unit. False if it faults."""
    progress = machine.progress[0]
    core = machine.cores[number]
    operation = step.operation
    registers = machine.registers
    if operation == c.CALL:
        return _call(machine, number, step)
    a = registers[number, step.a]
    b = registers[number, step.b]
    if operation <= c.GE:
        if b == 0 and c.DIV <= operation <= c.CEIL_DIV:
            return fail(progress.fault, c.DIVISION_BY_ZERO, step.site, number, 0, 0, 0)
        registers[number, step.result] = _binary(operation, a, b)
    elif operation == c.SELECT:
        registers[number, step.result] = b if a else registers[number, step.c]
    elif operation == c.MOVE:
        registers[number, step.result] = a
    elif operation == c.MULTIPLY_ADD:
        registers[number, step.result] = a * b + registers[number, step.c]
    elif operation == c.ROTATE:
        registers[number, step.result] = a + 1 if a + 1 < b else 0
    elif operation == c.WRAP:
        if not -b * step.c <= a < b:
            return fail(progress.fault, c.BAD_INDEX, step.site, number, a, 0, b)
        registers[number, step.result] = a + b if a < 0 else a
    elif operation == c.FLOAT:
        registers[number, step.result] = float_function(step.c, a, b)
    elif operation == c.EXIT_LOOP:
        if a >= b:
            core.pc = step.result
        elif registers[number, step.c] <= 0:
            return fail(
                progress.fault, c.BAD_STEP, step.site, number, registers[number, step.c], 0, 0
            )
    elif operation == c.JUMP or operation == c.JUMP_UNLESS:
        if operation == c.JUMP or not a:
            core.pc = step.result
    elif operation == c.PRELOAD:
        site = machine.sites[step.site]
        block = core.index // _cores_in_block(machine, core, step.c)
        if 0 <= block - registers[number, site.first_block] < a:
            first = site.first_line + copy_offset(core, site)
            start_preload(machine, number, first, min(b, site.code_lines))
    elif operation == c.RETURN:
        task = machine.tasks[core.task]
        if not core.follows_cube:
            task.start = min(task.start, core.working_since)
        task.end = max(task.end, core.time)
        core.pc = core.return_pc
        core.task = progress.launch_task
        core.code_offset = 0
        core.program = 0
        enter(machine, core, progress.launch_unit, 0, progress.launch_blocks)
    else:
        identity = core.block_id if operation == c.BLOCK_ID else core.block_count
        registers[number, step.result] = (
            core.sub_block_id if operation == c.SUB_BLOCK_ID else identity
        )
    return True


@compiled
def run_scalar(machine: Machine, number: int) -> int:
    """Run ahead of the pipes until something blocks. Returns RUNNING, PAUSED or FAULTED."""
    progress = machine.progress[0]
    core = machine.cores[number]
    own = core.pipes[c.S]
    room = room_in_the_recording(machine)
    while not (core.finished or core.fetching) and own.head == own.tail:
        step = machine.code[core.pc]
        task = machine.tasks[core.task]
        if progress.steps >= progress.pause_at_step or progress.recorded >= room:
            return c.PAUSED
        line = step.code_line + core.code_offset
        is_new_line = line != core.code_line and core.unit <= c.VECTOR
        if is_new_line and not go_to_line(machine, number, line):
            core.fetching = 1
            schedule(machine, core.time, number, FETCH)
            break
        if step.operation == c.PROGRAM:
            core.program = machine.registers[number, step.a] + 1
            task.grid[0] = machine.registers[number, step.b]
            task.grid[1] = machine.registers[number, step.c]
            core.pc += 1
            continue
        if step.operation >= c.ISSUE:
            status = _issue(machine, number, step)
            if status != c.RUNNING:
                return c.RUNNING if status == _BLOCKED else status
            core.pc += 1
            core.finished = step.operation == c.END
        else:
            core.pc += 1
            spend(machine, number, core.time, step.cycles)
            if not _execute(machine, number, step):
                return c.FAULTED
        task.instructions += 1
        progress.steps += 1
    return c.RUNNING
