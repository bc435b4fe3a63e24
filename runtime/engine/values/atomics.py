"""Copies that join their values with those in global memory."""

from .. import codes as c
from ..jit import as_f32, as_i32, as_u8, compiled
from ..records import Instruction, Site
from .formats import read_floats, write_floats

_BATCH = 1024


@compiled
def _join_integers(atomic: int, to: int, source: int, count: int) -> None:
    for i in range(count):
        a = as_i32(to)[i]
        b = as_i32(source)[i]
        if atomic == c.ATOMIC_ADD:
            as_i32(to)[i] = a + b
        else:
            as_i32(to)[i] = max(a, b) if atomic == c.ATOMIC_MAX else min(a, b)


@compiled
def _join_floats(site: Site, to: int, source: int, count: int, work: int) -> None:
    old = as_f32(work)
    new = as_f32(work + 4 * _BATCH)
    read_floats(work, to, site.element, count)
    read_floats(work + 4 * _BATCH, source, site.element, count)
    for i in range(count):
        is_better = new[i] > old[i] if site.atomic == c.ATOMIC_MAX else new[i] < old[i]
        if site.atomic == c.ATOMIC_ADD:
            old[i] += new[i]
        elif is_better or new[i] != new[i]:
            old[i] = new[i]
    write_floats(to, work, site.element, count)


@compiled
def join_values(site: Site, instruction: Instruction, to: int, source: int, work: int) -> None:
    result = instruction.spans[0]
    size = c.ELEMENT_BYTES[site.element]
    for row in range(result.rows):
        for start in range(0, result.size, _BATCH * size):
            count = min((result.size - start) // size, _BATCH)
            old = to + row * result.stride + start
            new = source + row * instruction.spans[1].stride + start
            if site.element == c.I32:
                _join_integers(site.atomic, old, new, count)
            else:
                _join_floats(site, old, new, count, work)


@compiled
def join_marks(instruction: Instruction, to: int, source: int) -> None:
    result = instruction.spans[0]
    for row in range(result.rows):
        old = as_u8(to + row * result.stride)
        new = as_u8(source + row * instruction.spans[1].stride)
        for i in range(result.size):
            old[i] = max(old[i], new[i])
