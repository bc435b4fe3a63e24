"""Executes a trace on byte-addressed memories."""

from typing import Any, NamedTuple

from . import codes as c
from .cube_unit import multiply, store_sums
from .definedness import follow, is_tainted
from .formats import read_floats
from .jit import Record, as_i32, as_i64, compiled, entry_point, move_bytes
from .moves import move
from .records import Instruction, Site, Violation
from .vector_unit import execute

ADDRESS_BYTES = 2 * c.OPERANDS * 8


class Hosts(Record):
    """Host addresses. Without `chip_shadow`, definedness is not followed."""

    chip: int
    chip_shadow: int
    work: int
    fault: Violation


class Memories(NamedTuple):
    constants: Any
    hosts: Any
    sites: Any
    buffers: Any
    tasks: Any
    readers: Any
    """For each mark in a shadow, the site that it names."""


@compiled
def _locate(memories: Memories, site: Site, instruction: Instruction, addresses: int) -> None:
    """Write each operand's host address, and after those each one's shadow."""
    constants, hosts, at = memories.constants[0], memories.hosts[0], as_i64(addresses)
    for index in range(site.operands):
        span = instruction.spans[index]
        if span.memory <= c.SCRATCH:
            buffer = memories.buffers[span.buffer]
            host, shadow, offset = buffer.host, buffer.shadow, span.address - buffer.address
        else:
            host, shadow = hosts.chip, hosts.chip_shadow
            offset = (
                span.buffer * constants.core_bytes
                + constants.memory_start[span.memory]
                + span.address
            )
        at[index], at[c.OPERANDS + index] = host + offset, shadow + offset if shadow else 0


@compiled
def _compute(site: Site, instruction: Instruction, addresses: int, work: int) -> None:
    at, last = as_i64(addresses), site.operands - 1
    if site.opcode >= c.VADD:
        execute(site, instruction, addresses, work)
    elif site.pipe == c.M:
        multiply(
            site,
            instruction,
            at[0],
            at[1],
            at[2],
            at[last] if site.memory[last] == c.BIAS else 0,
            work,
        )
    elif site.opcode == c.SCALAR_STORE:
        as_i32(at[0])[0] = instruction.fields[c.SWITCH]
    elif site.opcode == c.FIXPIPE:
        store_sums(site, instruction, at[0], at[1], work)
    elif site.opcode == c.LOAD_BIAS and site.element == c.I32:
        move_bytes(at[0], at[1], instruction.spans[0].size)
    elif site.opcode == c.LOAD_BIAS:
        read_floats(at[0], at[1], site.element, instruction.fields[c.COUNT])
    else:
        move(site, instruction, at[0], at[1])


@entry_point
def execute_trace(memories: Memories, trace: Any, count: int) -> None:
    hosts = memories.hosts[0]
    addresses, shadows, work = (
        hosts.work,
        hosts.work + ADDRESS_BYTES // 2,
        hosts.work + ADDRESS_BYTES,
    )
    for position in range(count):
        instruction = trace[position]
        site = memories.sites[instruction.site]
        if site.opcode < c.SCALAR_LOAD or not memories.tasks[instruction.task].computes_values:
            continue
        if instruction.spans[0].rows == 0:
            continue
        _locate(memories, site, instruction, addresses)
        if site.opcode != c.SCALAR_LOAD:
            if hosts.chip_shadow:
                follow(site, instruction, addresses, shadows, memories.readers, work)
            _compute(site, instruction, addresses, work)
        elif is_tainted(
            instruction.spans[0], as_i64(shadows)[0], memories.readers, instruction.site
        ):
            fault, span = hosts.fault, instruction.spans[0]
            if fault.kind == c.NO_FAULT:
                fault.kind, fault.site, fault.core = (
                    c.UNDEFINED_SCALAR,
                    instruction.site,
                    instruction.core,
                )
                fault.buffer, fault.start, fault.stop = (
                    span.buffer,
                    span.address,
                    span.address + span.size,
                )
