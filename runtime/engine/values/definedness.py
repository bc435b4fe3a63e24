"""Follows bytes that were never written through every instruction, in a shadow of each memory.

Reading such bytes is normal, since instructions work on whole blocks and fractals. It is a fault
only if one of them reaches an output or steers scalar code. The marks of overflows travel the
same way; see overflows.py.
"""

from typing import Any

import numpy as np

from .. import codes as c
from .. import instruction_set as isa
from ..jit import as_i64, as_u8, compiled, fill_bytes
from ..records import Instruction, Site, Span, Task
from ..spans import extent, lane_address, repeats_and_lanes, round_up, row_size, run, run_count
from .atomics import join_marks
from .cube_unit import SUM_ROW
from .gathers import gather_marks
from .moves import move
from .vector_unit import mask_bit


@compiled
def worst_mark(shadow: int, size: int) -> Any:
    marks = as_u8(shadow)
    worst = np.uint8(c.DEFINED)
    for i in range(size):
        worst = max(worst, marks[i])
    return worst


@compiled
def _mark_of(readers: Any, site: int) -> int:
    for mark in range(c.FIRST_READER, c.UNKNOWN_READER):
        if readers[mark] in (site, -1):
            readers[mark] = site
            return mark
    return c.UNKNOWN_READER


@compiled
def is_tainted(span: Span, shadow: int, readers: Any, site: int) -> bool:
    """Whether any byte is undefined. Those that nobody has read yet now name `site`."""
    tainted = False
    for index in range(run_count(span) if shadow else 0):
        address, size = run(span, index)
        at = shadow + address - span.address
        worst = worst_mark(at, size)
        tainted |= worst != c.DEFINED
        if worst == c.NEVER_WRITTEN:
            marks = as_u8(at)
            mark = _mark_of(readers, site)
            for i in range(size):
                marks[i] = mark if marks[i] == c.NEVER_WRITTEN else marks[i]
    return tainted


@compiled
def _follow_vector(
    site: Site, instruction: Instruction, task: Task, shadows: Any, mask: int
) -> None:
    opcode = site.opcode
    spans = instruction.spans
    repeats, lanes, last = repeats_and_lanes(site, instruction)
    size = c.ELEMENT_BYTES[site.element]
    result_size = c.ELEMENT_BYTES[site.result_element]
    for repeat in range(repeats):
        row_mark = bits = 0
        for lane in range(last if repeat == repeats - 1 else lanes):
            mark = as_u8(lane_address(spans[1], shadows[1], repeat, lane * size))[0]
            if site.operands > 2:
                other = as_u8(lane_address(spans[2], shadows[2], repeat, lane * size))[0]
                if opcode != isa.VSEL:
                    mark = max(mark, other)
                elif mask_bit(spans[3], shadows[3], repeat, lane):
                    # One bit cannot say why a comparison's result is in doubt.
                    mark = task.compared_overflow or c.UNKNOWN_READER
                elif not mask_bit(spans[3], mask, repeat, lane):
                    mark = other
            row_mark = max(row_mark, mark)
            if isa.IS_COMPARISON[opcode]:
                if mark < c.FIRST_READER:
                    task.compared_overflow = max(task.compared_overflow, mark)
                # The shadow of a mask has one bit for each lane, as the mask has.
                bits = (bits if lane % 8 else 0) | int(mark != c.DEFINED) << (lane % 8)
                as_u8(shadows[0] + repeat * spans[0].stride)[lane // 8] = bits
            elif not isa.IS_REDUCTION[opcode]:
                marks = as_u8(lane_address(spans[0], shadows[0], repeat, lane * result_size))
                for i in range(result_size):
                    marks[i] = mark
        if isa.IS_REDUCTION[opcode]:
            fill_bytes(shadows[0] + repeat * spans[0].stride, row_mark, spans[0].size)


@compiled
def _follow_bitwise(site: Site, instruction: Instruction, shadows: Any) -> None:
    """Byte by byte, since the two bytes of a lane may be parts of a mask."""
    spans = instruction.spans
    last = site.operands - 1
    for repeat in range(spans[0].rows):
        for offset in range(row_size(spans[0], repeat)):
            mark = as_u8(lane_address(spans[1], shadows[1], repeat, offset))[0]
            other = as_u8(lane_address(spans[last], shadows[last], repeat, offset))[0]
            as_u8(lane_address(spans[0], shadows[0], repeat, offset))[0] = max(mark, other)


@compiled
def _follow_mmad(
    site: Site, instruction: Instruction, shadows: Any, tainted: int, work: int
) -> None:
    fields = instruction.fields
    size = c.ELEMENT_BYTES[site.element]
    pitch = round_up(fields[c.ROWS], 16)
    blocks = round_up(fields[c.COLUMNS], 16) // 16
    fractals = round_up(fields[c.DEPTH] * size, c.BLOCK) // c.BLOCK
    rows = as_u8(work)
    columns = as_u8(work + pitch)
    last = site.operands - 1
    fill_bytes(work, 0, pitch + blocks * SUM_ROW)
    for fractal in range(fractals):
        for row in range(pitch if tainted & 2 else 0):
            at = shadows[1] + (row // 16 * fractals + fractal) * c.FRACTAL + row % 16 * c.BLOCK
            rows[row] = max(rows[row], worst_mark(at, c.BLOCK))
        for block in range(blocks if tainted & 4 else 0):
            marks = as_u8(shadows[2] + (fractal * blocks + block) * c.FRACTAL)
            for i in range(c.FRACTAL // size):
                column = block * SUM_ROW + i % 16 * 4
                columns[column] = max(columns[column], marks[i * size])
    for i in range(blocks * SUM_ROW):
        columns[i] = columns[i - i % 4]
    if instruction.spans[last].memory == c.BIAS and tainted >> last & 1:
        for i in range(blocks * SUM_ROW):
            columns[i] = max(columns[i], as_u8(shadows[last])[i])
    for block in range(blocks):
        column_marks = as_u8(work + pitch + block * SUM_ROW)
        for row in range(pitch):
            marks = as_u8(shadows[0] + (block * pitch + row) * SUM_ROW)
            mark = rows[row]
            for i in range(SUM_ROW):
                marks[i] = max(marks[i], column_marks[i], mark)


@compiled
def _follow_conversion(site: Site, instruction: Instruction, shadows: Any) -> None:
    result = instruction.spans[0]
    source = instruction.spans[1]
    size = c.ELEMENT_BYTES[site.element]
    result_size = c.ELEMENT_BYTES[site.result_element]
    if site.opcode == isa.LOAD_BIAS:
        for i in range(result.size):
            as_u8(shadows[0])[i] = as_u8(shadows[1])[i // 4 * size]
        return
    for row in range(result.rows):
        marks = as_u8(shadows[0] + row * result.stride)
        for column in range(instruction.fields[c.COLUMNS]):
            mark = as_u8(shadows[1] + column // 16 * source.stride + row * SUM_ROW)[column % 16 * 4]
            for i in range(result_size):
                marks[column * result_size + i] = mark


@compiled
def _define(span: Span, shadow: int) -> None:
    for index in range(run_count(span)):
        address, size = run(span, index)
        fill_bytes(shadow + address - span.address, c.DEFINED, size)


@compiled
def follow(
    site: Site,
    instruction: Instruction,
    task: Task,
    hosts: int,
    shadows_at: int,
    readers: Any,
    work: int,
) -> None:
    """Update the result's shadow. This comes before the values, which may overwrite a mask."""
    shadows = as_i64(shadows_at)
    spans = instruction.spans
    opcode = site.opcode
    tainted = 0
    for index in range(1, site.operands):
        if index == 3 and opcode == isa.VSEL:
            tainted |= int(worst_mark(shadows[3], extent(spans[3])) != c.DEFINED) << 3
        else:
            tainted |= (
                int(is_tainted(spans[index], shadows[index], readers, instruction.site)) << index
            )
    if site.pipe == c.M:
        if instruction.fields[c.SWITCH]:
            _define(spans[0], shadows[0])
        if tainted:
            _follow_mmad(site, instruction, shadows, tainted, work)
    elif site.atomic:
        join_marks(instruction, shadows[0], shadows[1])
    elif not tainted:
        _define(spans[0], shadows[0])
    elif opcode == isa.VGATHER:
        gather_marks(site, instruction, hosts)
    elif isa.IS_BITWISE[opcode]:
        _follow_bitwise(site, instruction, shadows)
    elif isa.IS_VECTOR[opcode]:
        _follow_vector(site, instruction, task, shadows, as_i64(hosts)[3])
    elif opcode in (isa.LOAD_BIAS, isa.FIXPIPE):
        _follow_conversion(site, instruction, shadows)
    else:
        move(site, instruction, shadows[0], shadows[1])
