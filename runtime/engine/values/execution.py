"""Executes a trace on byte-addressed memories."""

from typing import Any, NamedTuple

from .. import codes as c
from .. import instruction_set as isa
from ..jit import Record, as_i64, compiled, entry_point, fill_bytes, move_bytes
from ..records import Instruction, Site, Span, Task, Violation
from ..spans import fail, run, run_count
from .atomics import join_values
from .cube_unit import multiply, store_sums
from .definedness import follow, is_tainted, worst_mark
from .formats import read_floats, write_bits
from .gathers import gather
from .moves import move, pad_rows
from .overflows import collect_stored_overflows
from .partial_stores import add_block, negate_halves
from .vector_unit import execute

ADDRESS_BYTES = 2 * c.OPERANDS * 8


class Hosts(Record):
    """Host addresses, and what is done beside computing values."""

    chip: int
    chip_shadow: int
    work: int
    follows_marks: int
    """Without a check for undefined bytes, this is 0 until the first overflow."""
    finds_overflows: int
    has_overflowed: int
    fault: Violation


class Memories(NamedTuple):
    constants: Any
    hosts: Any
    sites: Any
    buffers: Any
    tasks: Any
    readers: Any
    """For each mark in a shadow, the site that it names."""
    captures: Any


@compiled
def _locate(memories: Memories, site: Site, instruction: Instruction, addresses: int) -> None:
    """Write each operand's host address, and after those each one's shadow."""
    constants = memories.constants[0]
    hosts = memories.hosts[0]
    at = as_i64(addresses)
    for index in range(site.operands):
        span = instruction.spans[index]
        if span.memory <= c.SCRATCH:
            buffer = memories.buffers[span.buffer]
            host = buffer.host
            shadow = buffer.shadow
            offset = span.address - buffer.address
        else:
            host = hosts.chip
            shadow = hosts.chip_shadow
            offset = (
                span.buffer * constants.core_bytes
                + constants.memory_start[span.memory]
                + span.address
            )
        at[index] = host + offset
        at[c.OPERANDS + index] = shadow + offset if shadow else 0


@compiled
def _compute(site: Site, instruction: Instruction, hosts: Hosts, addresses: int, work: int) -> bool:
    """Returns whether the instruction marked an overflow."""
    at = as_i64(addresses)
    last = site.operands - 1
    if isa.IS_VECTOR[site.opcode]:
        return execute(site, instruction, addresses, work, hosts.finds_overflows == 1)
    if site.opcode == isa.FIXPIPE:
        return store_sums(site, instruction, addresses, work, hosts.finds_overflows == 1)
    if site.pipe == c.M:
        bias = at[last] if site.memory[last] == c.BIAS else 0
        multiply(site, instruction, at[0], at[1], at[2], bias, work)
    elif site.opcode == isa.SCALAR_STORE:
        write_bits(at[0], site.element, instruction.fields[c.SWITCH])
    elif site.atomic:
        join_values(site, instruction, at[0], at[1], work)
    elif site.opcode == isa.VGATHER:
        gather(site, instruction, addresses, hosts.follows_marks == 1, hosts.fault)
    elif site.opcode == isa.ADD_BLOCK:
        add_block(instruction.spans[0], at[0], at[1])
    elif site.opcode == isa.VNEGATE_HALVES:
        negate_halves(at[0], at[1], instruction.spans[0].size)
    elif site.opcode == isa.LOAD_BIAS and site.element == c.I32:
        move_bytes(at[0], at[1], instruction.spans[0].size)
    elif site.opcode == isa.LOAD_BIAS:
        read_floats(at[0], at[1], site.element, instruction.fields[c.COUNT])
    else:
        move(site, instruction, at[0], at[1])
        if site.has_bits:
            pad_rows(site, instruction, at[0])
    return False


@compiled
def _capture(memories: Memories, span: Span, task: Task) -> None:
    """Copy the bytes just stored into this task's captures, which `--verify` and `--dump` read."""
    buffer = memories.buffers[span.buffer]
    for number in range(task.first_capture, task.first_capture + task.captures):
        capture = memories.captures[number]
        if capture.buffer != span.buffer:
            continue
        for index in range(run_count(span)):
            address, size = run(span, index)
            offset = address - buffer.address
            move_bytes(capture.values + offset, buffer.host + offset, size)
            fill_bytes(capture.written + offset, 1, size)


@compiled
def _check_scalar_load(memories: Memories, instruction: Instruction, shadow: int) -> None:
    fault = memories.hosts[0].fault
    span = instruction.spans[0]
    if not is_tainted(span, shadow, memories.readers, instruction.site):
        return
    mark = worst_mark(shadow, span.size)
    if mark < c.FIRST_READER:
        # The scalar unit carries no marks, so this is the last chance to report an overflow.
        task = memories.tasks[instruction.task]
        task.stored_overflow = max(task.stored_overflow, mark)
    elif fault.kind == c.NO_FAULT:
        fail(
            fault,
            c.UNDEFINED_SCALAR,
            instruction.site,
            instruction.core,
            span.address,
            span.address + span.size,
            0,
        )
        fault.memory = span.memory
        fault.buffer = span.buffer
        fault.task = instruction.task
        fault.program = instruction.program


@entry_point
def execute_trace(memories: Memories, trace: Any, count: int) -> None:
    hosts = memories.hosts[0]
    addresses = hosts.work
    shadows = hosts.work + ADDRESS_BYTES // 2
    work = hosts.work + ADDRESS_BYTES
    for position in range(count):
        instruction = trace[position]
        site = memories.sites[instruction.site]
        task = memories.tasks[instruction.task]
        if isa.IS_SYNC[site.opcode] or not task.computes_values:
            continue
        if instruction.spans[0].rows == 0 or site.opcode == isa.LOAD_MASK:
            continue
        _locate(memories, site, instruction, addresses)
        if site.opcode == isa.SCALAR_LOAD:
            _check_scalar_load(memories, instruction, as_i64(shadows)[0])
            continue
        if hosts.follows_marks:
            follow(site, instruction, task, addresses, shadows, memories.readers, work)
        if _compute(site, instruction, hosts, addresses, work):
            hosts.has_overflowed = hosts.follows_marks = 1
        if site.memory[0] == c.GM:
            if hosts.has_overflowed:
                collect_stored_overflows(instruction, task, as_i64(shadows)[0])
            _capture(memories, instruction.spans[0], task)
