"""Converts runs of elements between memory and the f32 or i64 that the engine computes in.

NumPy's own f16 casts are slow. These use integer arithmetic, which the compiler vectorises.
"""

from typing import Any

import numpy as np

from .. import codes as c
from ..jit import (
    as_f32,
    as_i8,
    as_i32,
    as_i64,
    as_u8,
    as_u16,
    as_u32,
    bits_of_float,
    compiled,
    float_of_bits,
    move_bytes,
)

_u32 = np.uint32
_REBIAS = (127 - 15) << 23
_F16_EXPONENT = 0x7C00 << 13
_INFINITY = 0x7F800000


@compiled
def widen_f16(half: Any) -> Any:
    shifted = _u32((half & 0x7FFF) << 13)
    exponent = _u32(shifted & _F16_EXPONENT)
    bits = _u32(shifted + (2 * _REBIAS if exponent == _F16_EXPONENT else _REBIAS))
    subnormal = bits_of_float(float_of_bits(_u32(bits + (1 << 23))) - np.float32(2.0**-14))
    return _u32((subnormal if exponent == 0 else bits) | _u32((half & 0x8000) << 16))


@compiled
def narrow_f16(bits: Any) -> Any:
    magnitude = _u32(bits & 0x7FFFFFFF)
    normal = _u32(magnitude - _REBIAS + 0xFFF + (magnitude >> 13 & 1)) >> 13
    # Adding 0.5 leaves a subnormal's rounded bits at the bottom of the sum.
    subnormal = _u32(bits_of_float(float_of_bits(magnitude) + np.float32(0.5)) - 0x3F000000)
    half = _u32(subnormal if magnitude < (113 << 23) else normal)
    half = _u32((0x7E00 if magnitude > _INFINITY else 0x7C00) if magnitude >= (143 << 23) else half)
    return half | _u32(bits >> 16 & 0x8000)


@compiled
def _narrow_bf16(bits: Any) -> Any:
    rounded = _u32(bits + 0x7FFF + (bits >> 16 & 1))
    return _u32(bits | 0x400000 if _u32(bits & 0x7FFFFFFF) > _INFINITY else rounded) >> 16


@compiled
def _widen_f8(byte: Any) -> Any:
    magnitude = _u32(byte & 0x7F)
    normal = _u32((magnitude << 20) + (120 << 23))
    subnormal = bits_of_float(np.float32(magnitude) * np.float32(2.0**-9))
    bits = _u32(0x7FC00000 if magnitude == 0x7F else subnormal if magnitude < 8 else normal)
    return _u32(bits | _u32(byte & 0x80) << 24)


@compiled
def _narrow_f8(bits: Any) -> Any:
    magnitude = _u32(bits & 0x7FFFFFFF)
    normal = _u32(magnitude - (120 << 23) + 0x7FFFF + (magnitude >> 20 & 1)) >> 20
    subnormal = _u32(bits_of_float(float_of_bits(magnitude) + np.float32(2.0**14)) - 0x46800000)
    byte = _u32(subnormal if magnitude < (121 << 23) else min(normal, 0x7F))
    return byte | _u32(bits >> 24 & 0x80)


@compiled
def read_floats(to: int, source: int, element: int, count: int) -> None:
    bits = as_u32(to)
    floats = as_f32(to)
    halves = as_u16(source)
    if element == c.F32:
        move_bytes(to, source, count * 4)
    elif element == c.F16:
        for i in range(count):
            bits[i] = widen_f16(halves[i])
    elif element == c.BF16:
        for i in range(count):
            bits[i] = _u32(halves[i]) << 16
    elif element == c.I8:
        for i in range(count):
            floats[i] = as_i8(source)[i]
    elif element == c.F8:
        for i in range(count):
            bits[i] = _widen_f8(as_u8(source)[i])
    else:
        for i in range(count):
            floats[i] = read_integer(source, element, i)


@compiled
def write_floats(to: int, source: int, element: int, count: int) -> None:
    bits = as_u32(source)
    halves = as_u16(to)
    if element == c.F32:
        move_bytes(to, source, count * 4)
    elif element == c.F16:
        for i in range(count):
            halves[i] = narrow_f16(bits[i])
    elif element == c.BF16:
        for i in range(count):
            halves[i] = _narrow_bf16(bits[i])
    elif element == c.F8:
        for i in range(count):
            as_u8(to)[i] = _narrow_f8(bits[i])
    else:
        width = 8 * c.ELEMENT_BYTES[element]
        low = 0.0 if element == c.U8 else -(2.0 ** (width - 1))
        high = min(low + 2.0**width - 1, 2.0**63 - 1024)
        for i in range(count):
            value = as_f32(source)[i]
            write_integer(to, element, i, int(min(max(value, low), high)) if value == value else 0)


@compiled
def read_integer(source: int, element: int, index: int) -> int:
    if element == c.I32:
        return as_i32(source)[index]
    if element == c.I64:
        return as_i64(source)[index]
    return int(as_i8(source)[index]) if element == c.I8 else int(as_u8(source)[index])


@compiled
def write_integer(to: int, element: int, index: int, value: int) -> None:
    if element == c.I32:
        as_i32(to)[index] = value
    elif element == c.I64:
        as_i64(to)[index] = value
    else:
        as_u8(to)[index] = value


@compiled
def read_bits(at: int, element: int) -> int:
    """An element as the scalar unit holds it. A float is a signed integer of its width."""
    size = c.ELEMENT_BYTES[element]
    if size == 2:
        return (as_u16(at)[0] ^ 0x8000) - 0x8000
    if c.I8 <= element <= c.BOOL:
        return read_integer(at, element, 0)
    return read_integer(at, c.I32 if size == 4 else c.I8, 0)


@compiled
def write_bits(at: int, element: int, bits: int) -> None:
    for index in range(c.ELEMENT_BYTES[element]):
        as_u8(at)[index] = bits >> (8 * index) & 0xFF
