"""The values of vector instructions.

A batch of repeats is gathered into dense arrays, computed there, and scattered back. Floats are
computed in f32 and rounded once, which for one f16 operation is the correctly rounded result.
"""

import math

import numpy as np

from .. import codes as c
from .. import instruction_set as isa
from ..jit import as_f32, as_i32, as_i64, as_u8, as_u16, as_u32, compiled, move_bytes
from ..records import Instruction, Site, Span
from ..spans import full_lanes, repeats_and_lanes, row_size
from .formats import read_floats, read_integer, write_bits, write_floats, write_integer
from .overflows import flag_narrowed_floats, flag_wide_integers, mark_lanes

_BATCH = 16
_ARRAY_BYTES = _BATCH * c.REPEAT * 2
WORK_BYTES = 6 * _ARRAY_BYTES


@compiled
def _shuttle(span: Span, host: int, first: int, count: int, dense: int, inwards: bool) -> None:
    """Copy some repeats between their places in UB and a dense array."""
    if span.block_step == c.BLOCK and span.stride == span.size:
        size = (count - 1) * span.size + row_size(span, first + count - 1)
        at = host + first * span.stride
        move_bytes(dense if inwards else at, at if inwards else dense, size)
        return
    for repeat in range(count):
        size = row_size(span, first + repeat)
        at = host + (first + repeat) * span.stride
        packed = dense + repeat * span.size
        if span.block_step == c.BLOCK:
            move_bytes(packed if inwards else at, at if inwards else packed, size)
            continue
        for start in range(0, size, c.BLOCK):
            block = at + start // c.BLOCK * span.block_step
            part = packed + start
            if inwards and size - start >= c.BLOCK:
                move_bytes(part, block, c.BLOCK)
            else:
                move_bytes(
                    part if inwards else block,
                    block if inwards else part,
                    min(size - start, c.BLOCK),
                )


@compiled
def _compute_floats(opcode: int, to: int, left: int, right: int, count: int) -> None:
    y = as_f32(to)
    a = as_f32(left)
    b = as_f32(right)
    if opcode in (isa.VADD, isa.VADDS):
        for i in range(count):
            y[i] = a[i] + b[i]
    elif opcode == isa.VSUB:
        for i in range(count):
            y[i] = a[i] - b[i]
    elif opcode in (isa.VMUL, isa.VMULS):
        for i in range(count):
            y[i] = a[i] * b[i]
    elif opcode == isa.VDIV:
        for i in range(count):
            y[i] = a[i] / b[i]
    elif opcode in (isa.VMAX, isa.VMAXS, isa.VRELU):
        for i in range(count):
            y[i] = a[i] if (a[i] >= b[i]) | (a[i] != a[i]) else b[i]
    elif opcode in (isa.VMIN, isa.VMINS):
        for i in range(count):
            y[i] = a[i] if (a[i] <= b[i]) | (a[i] != a[i]) else b[i]
    elif opcode == isa.VABS:
        for i in range(count):
            y[i] = abs(a[i])
    elif opcode == isa.VSQRT:
        for i in range(count):
            y[i] = np.sqrt(a[i])
    elif opcode == isa.VEXP:
        for i in range(count):
            y[i] = np.exp(a[i])
    elif opcode == isa.VLN:
        for i in range(count):
            y[i] = np.log(a[i])


@compiled
def _round(to: int, source: int, count: int, rounding: int) -> None:
    for i in range(count):
        x = np.float64(as_f32(source)[i])
        if rounding == c.NEAREST_EVEN:
            whole = np.rint(x)
        elif rounding == c.DOWN:
            whole = np.floor(x)
        elif rounding == c.UP:
            whole = np.ceil(x)
        elif rounding == c.NEAREST_AWAY:
            whole = np.trunc(x + np.copysign(0.5, x))
        else:
            whole = np.trunc(x)
        as_f32(to)[i] = whole


@compiled
def _compute_integers(opcode: int, to: int, left: int, right: int, count: int, exact: int) -> None:
    """The i32 results wrap, as on the chip. `exact` receives them as i64."""
    for i in range(count):
        a = np.int64(as_i32(left)[i])
        b = np.int64(as_i32(right)[i])
        if opcode in (isa.VADD, isa.VADDS, isa.VSUB):
            result = a - b if opcode == isa.VSUB else a + b
        elif opcode in (isa.VMUL, isa.VMULS):
            result = a * b
        elif opcode == isa.VSHL:
            result = np.int64(np.int32(a << b))
        elif opcode == isa.VSHR:
            result = a >> b
        else:
            result = min(a, b) if opcode in (isa.VMIN, isa.VMINS) else max(a, b)
        as_i32(to)[i] = result
        as_i64(exact)[i] = result


@compiled
def _compute_bits(opcode: int, to: int, left: int, right: int, count: int) -> None:
    for i in range(count):
        a = as_u16(left)[i]
        if opcode == isa.VNOT:
            as_u16(to)[i] = ~a
        elif opcode == isa.VAND:
            as_u16(to)[i] = a & as_u16(right)[i]
        else:
            as_u16(to)[i] = a | as_u16(right)[i]


@compiled
def _fold_lanes(opcode: int, row: int, lanes: int) -> float:
    """Neighbours in pairs, as a tree."""
    values = as_f32(row)
    if lanes == 0:
        return 0.0 if opcode == isa.VCADD else -math.inf if opcode == isa.VCMAX else math.inf
    while lanes > 1:
        for i in range(lanes // 2):
            a = values[2 * i]
            b = values[2 * i + 1]
            keeps_a = a != a or (a >= b if opcode == isa.VCMAX else a <= b)
            values[i] = a + b if opcode == isa.VCADD else a if keeps_a else b
        if lanes % 2:
            values[lanes // 2] = values[lanes - 1]
        lanes = (lanes + 1) // 2
    return values[0]


@compiled
def _extreme_lane(opcode: int, row: int, lanes: int) -> int:
    """The first lane that holds what `_fold_lanes` gives."""
    values = as_f32(row)
    best = 0
    for lane in range(lanes):
        if values[lane] != values[lane]:
            return lane
        if values[lane] > values[best] if opcode == isa.VCMAX else values[lane] < values[best]:
            best = lane
    return best


@compiled
def _store_pairs(site: Site, to: int, values: int, lane_numbers: int, count: int) -> None:
    size = c.ELEMENT_BYTES[site.element]
    for i in range(count):
        move_bytes(to + 2 * i * size, values + i * size, size)
        write_bits(to + (2 * i + 1) * size, site.element, as_i32(lane_numbers)[i])


@compiled
def _holds(opcode: int, a: float, b: float) -> bool:
    if opcode in (isa.VCMP_EQ, isa.VCMP_NE):
        return (a == b) == (opcode == isa.VCMP_EQ)
    if opcode in (isa.VCMP_LT, isa.VCMP_LE):
        return a < b if opcode == isa.VCMP_LT else a <= b
    return a > b if opcode == isa.VCMP_GT else a >= b


@compiled
def mask_bit(span: Span, host: int, repeat: int, lane: int) -> int:
    return as_u8(host + repeat * span.stride)[lane // 8] >> (lane % 8) & 1


@compiled
def _compare(
    site: Site, span: Span, host: int, first: int, lanes: int, count: int, left: int, right: int
) -> None:
    for i in range(count):
        holds = _holds(site.opcode, as_f32(left)[i], as_f32(right)[i])
        if site.element == c.I32:
            holds = as_i32(left)[i] == as_i32(right)[i]
        repeat, lane = divmod(i, lanes)
        byte = as_u8(host + (first + repeat) * span.stride + lane // 8)
        byte[0] = (byte[0] if lane % 8 else 0) | int(holds) << (lane % 8)


@compiled
def _fill(site: Site, to: int, value: float, count: int) -> None:
    if site.element == c.I32:
        for i in range(count):
            as_i32(to)[i] = int(value)
        return
    as_f32(to)[0] = value
    # The instruction holds its scalar in its own type.
    write_floats(to + 4, to, site.element, 1)
    read_floats(to, to + 4, site.element, 1)
    bits = as_u32(to)[0]
    for i in range(count):
        as_u32(to)[i] = bits


@compiled
def _fill_with_bits(site: Site, to: int, bits: int, count: int) -> None:
    """A vdup stores them as they are. Any other instruction computes on the f32 or i32."""
    if c.ELEMENT_BYTES[site.element] == 2:
        if site.opcode == isa.VDUP:
            for i in range(count):
                as_u16(to)[i] = bits
            return
        write_bits(to + 4, site.element, bits)
        read_floats(to, to + 4, site.element, 1)
        bits = as_i32(to)[0]
    for i in range(count):
        as_i32(to)[i] = bits


@compiled
def _load(
    site: Site, span: Span, host: int, first: int, repeats: int, count: int, to: int, raw: int
) -> None:
    """Gather an operand as f32, or as i32 if that is what it holds."""
    widens = c.ELEMENT_BYTES[site.element] != 4
    _shuttle(span, host, first, repeats, raw if widens else to, True)
    if widens:
        read_floats(to, raw, site.element, count)


@compiled
def _convert(site: Site, to: int, source: int, count: int, spare: int, rounding: int) -> None:
    if c.I8 <= site.element <= c.BOOL and c.I8 <= site.result_element <= c.BOOL:
        for i in range(count):
            write_integer(to, site.result_element, i, read_integer(source, site.element, i))
    else:
        read_floats(spare, source, site.element, count)
        if rounding != c.TO_ZERO:
            _round(spare, spare, count, rounding)
        write_floats(to, spare, site.result_element, count)


@compiled
def _flag_conversion(site: Site, flags: int, source: int, floats: int, count: int) -> int:
    """`floats` is the source as f32, which `_convert` has left there unless both are integers."""
    if site.element == c.I64 and site.result_element == c.I32:
        return flag_wide_integers(flags, source, count)
    if c.I8 <= site.element <= c.BOOL and c.I8 <= site.result_element <= c.BOOL:
        return c.DEFINED
    return flag_narrowed_floats(flags, floats, site.result_element, count)


@compiled
def _select(
    site: Site, mask: Span, host: int, first: int, lanes: int, count: int, a: int, b: int
) -> None:
    """Leaves the result in a."""
    for i in range(count):
        if not mask_bit(mask, host, first + i // lanes, i % lanes):
            if c.ELEMENT_BYTES[site.element] == 4:
                as_u32(a)[i] = as_u32(b)[i]
            else:
                as_u16(a)[i] = as_u16(b)[i]


@compiled
def execute(
    site: Site, instruction: Instruction, hosts: int, work: int, finds_overflows: bool
) -> bool:
    """`hosts` points at the host address of each operand, and after those at each one's shadow.

    Returns whether it marked an overflow.
    """
    opcode = site.opcode
    spans = instruction.spans
    at = as_i64(hosts)
    repeats, lanes, last = repeats_and_lanes(site, instruction)
    y = work
    a = work + _ARRAY_BYTES
    b = work + 2 * _ARRAY_BYTES
    raw = work + 3 * _ARRAY_BYTES
    spare = work + 4 * _ARRAY_BYTES
    flags = work + 5 * _ARRAY_BYTES
    batch = 1 if spans[0].stride == 0 else _BATCH
    is_reduction = isa.IS_REDUCTION[opcode]
    overflowed = False
    fields = instruction.fields
    with_index = is_reduction and fields[c.WITH_INDEX] == 1
    scalars = y if opcode == isa.VDUP else b
    batch_lanes = min(repeats, batch) * full_lanes(site)
    if site.has_bits:
        _fill_with_bits(site, scalars, fields[c.BITS], batch_lanes)
    elif site.has_scalar or isa.TAKES_SCALAR[opcode] or opcode == isa.VDUP:
        value = site.scalar if site.has_scalar or opcode != isa.VDUP else fields[c.SWITCH]
        _fill(site, scalars, value, batch_lanes)
    for first in range(0, repeats, batch):
        rows = min(batch, repeats - first)
        count = (rows - 1) * lanes + (last if first + rows == repeats else lanes)
        result = y
        mark = c.DEFINED
        if opcode in (isa.VCOPY, isa.VCONV, isa.VSEL) or isa.IS_BITWISE[opcode]:
            for index in range(1, min(site.operands, 3)):
                _shuttle(spans[index], at[index], first, rows, work + index * _ARRAY_BYTES, True)
        else:
            for index in range(1, site.operands):
                dense = work + index * _ARRAY_BYTES
                _load(site, spans[index], at[index], first, rows, count, dense, raw)
        if isa.IS_COMPARISON[opcode]:
            _compare(site, spans[0], at[0], first, lanes, count, a, b)
            continue
        if opcode == isa.VCOPY:
            result = a
        elif opcode == isa.VDUP and site.has_bits:
            result = y
        elif isa.IS_BITWISE[opcode]:
            _compute_bits(opcode, y, a, b, count)
        elif opcode == isa.VSEL:
            _select(site, spans[3], at[3], first, lanes, count, a, b)
            result = a
        elif opcode == isa.VCONV:
            _convert(site, y, a, count, spare, fields[c.ROUNDING])
            if finds_overflows:
                mark = _flag_conversion(site, flags, a, spare, count)
        elif site.element == c.I32 and not is_reduction:
            if opcode != isa.VDUP:
                _compute_integers(opcode, y, a, b, count, spare)
                if finds_overflows:
                    mark = flag_wide_integers(flags, spare, count)
        else:
            if is_reduction:
                for row in range(rows):
                    used = min(lanes, count - row * lanes)
                    if with_index:
                        as_i32(b)[row] = _extreme_lane(opcode, a + row * lanes * 4, used)
                    as_f32(y)[row] = _fold_lanes(opcode, a + row * lanes * 4, used)
                count = rows
            elif opcode == isa.VROUND:
                _round(y, a, count, fields[c.ROUNDING])
            elif opcode != isa.VDUP:
                _compute_floats(opcode, y, a, b, count)
            if c.ELEMENT_BYTES[site.element] != 4:
                write_floats(raw, y, site.element, count)
                result = raw
                if finds_overflows:
                    mark = flag_narrowed_floats(flags, y, site.element, count)
        if with_index:
            _store_pairs(site, spare, result, b, rows)
            result = spare
        _shuttle(spans[0], at[0], first, rows, result, False)
        is_meant = mark == c.INTEGER_OVERFLOW and site.may_wrap
        if mark != c.DEFINED and not is_meant:
            size = c.ELEMENT_BYTES[site.result_element]
            per_row = 1 if is_reduction else lanes
            mark_lanes(spans[0], at[c.OPERANDS], first, per_row, size, flags, count, mark)
            overflowed = True
    return overflowed
