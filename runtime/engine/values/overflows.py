"""Finds results that do not fit their type, and marks them in the shadow.

An instruction also computes on padding, where stale bytes may well overflow. So an overflow only
counts once its mark has travelled with the values into a tensor in global memory.
"""

import numpy as np

from .. import codes as c
from ..jit import as_f32, as_i64, as_u8, as_u32, compiled
from ..records import Instruction, Span, Task
from ..spans import lane_address, run, run_count

_INFINITY = 0x7F800000
# The bits of the smallest f32 magnitude that each type rounds to infinity, or f8 to NaN.
_TOO_LARGE_FOR_F16 = 0x477FF000
_TOO_LARGE_FOR_BF16 = 0x7F7F8000
_TOO_LARGE_FOR_F8 = 0x43E80001
_I32_END = 2**31


@compiled
def flag_narrowed_floats(flags: int, source: int, element: int, count: int) -> int:
    """Sets a flag for each f32 that `element` cannot hold. Returns their mark, or DEFINED."""
    flag = as_u8(flags)
    found = False
    if element in (c.I32, c.I64):
        for i in range(count):
            value = as_f32(source)[i]
            fits = (value >= -_I32_END) & (value < _I32_END)
            flag[i] = not fits
            found |= not fits
        return c.INTEGER_OVERFLOW if found else c.DEFINED
    if element == c.F16:
        too_large = np.uint32(_TOO_LARGE_FOR_F16)
    elif element == c.BF16:
        too_large = np.uint32(_TOO_LARGE_FOR_BF16)
    elif element == c.F8:
        too_large = np.uint32(_TOO_LARGE_FOR_F8)
    else:
        return c.DEFINED
    for i in range(count):
        magnitude = np.uint32(as_u32(source)[i] & 0x7FFFFFFF)
        overflows = (magnitude >= too_large) & (magnitude < np.uint32(_INFINITY))
        flag[i] = overflows
        found |= overflows
    return c.FLOAT_OVERFLOW if found else c.DEFINED


@compiled
def flag_wide_integers(flags: int, source: int, count: int) -> int:
    """Sets a flag for each i64 that an i32 cannot hold. Returns their mark, or DEFINED."""
    found = False
    for i in range(count):
        value = as_i64(source)[i]
        overflows = (value < -_I32_END) | (value >= _I32_END)
        as_u8(flags)[i] = overflows
        found |= overflows
    return c.INTEGER_OVERFLOW if found else c.DEFINED


@compiled
def mark_lanes(
    span: Span, shadow: int, first: int, lanes: int, size: int, flags: int, count: int, mark: int
) -> None:
    """Mark the flagged elements of `size` bytes. They fill the rows of `span` from `first` on."""
    for i in range(count):
        if as_u8(flags)[i]:
            marks = as_u8(lane_address(span, shadow, first + i // lanes, i % lanes * size))
            for byte in range(size):
                marks[byte] = max(marks[byte], mark)


@compiled
def collect_stored_overflows(instruction: Instruction, task: Task, shadow: int) -> None:
    """Note the overflows that a store has put into a tensor, and take their marks away.

    Later kernels then read these bytes as ordinary values, and are not blamed for them.
    """
    span = instruction.spans[0]
    for index in range(run_count(span)):
        address, size = run(span, index)
        marks = as_u8(shadow + address - span.address)
        for i in range(size):
            if c.DEFINED < marks[i] < c.FIRST_READER:
                task.stored_overflow = max(task.stored_overflow, marks[i])
                marks[i] = c.DEFINED
