"""The exact remainder of floats, by long division.

`a - trunc(a / b) * b` in f32 is wrong once the product rounds. So the quotient is found 12 bits at
a time, and the divisor is split into two halves of 12 bits. Every product and difference is then
exact.
"""

import math

import numpy as np
from xdsl.ir import SSAValue

from .formula import Formula
from .values import Value, dtype_of, element_of

_F32 = np.dtype(np.float32)
_DIGIT_BITS = 12
_HUGE = 2.0**127
"""Operands stay below this, so that a product which is rounded up cannot overflow."""


def remainder(f: Formula, a: Value, b: Value) -> Value:
    """The remainder that has the sign of `a`, as C's `fmod` gives it."""
    if not isinstance(a, SSAValue) and not isinstance(b, SSAValue):
        return np.asarray(np.fmod(a, b))
    cast = f.values.cast
    x = cast(a, _F32)
    dividend = f("abs", x)
    divisor = f("abs", cast(b, _F32))
    rest = long_remainder(f, dividend, divisor, _quotient_bits(a, b))
    signed = f("where", f("less", x, 0), f("neg", rest), rest)
    return cast(f("where", f("less", dividend, divisor), x, signed), dtype_of(a))


def modulo(f: Formula, a: Value, b: Value) -> Value:
    """The remainder that has the sign of `b`, even if it is zero."""
    rest = remainder(f, a, b)
    sign = f.sign(b)
    moved = f("where", f("less", f("mul", rest, sign), 0), f("add", rest, b), rest)
    return f("where", f("equal", rest, 0), f("mul", sign, 0), moved)


def _quotient_bits(a: Value, b: Value) -> int:
    """How many bits the quotient may have."""
    limits = element_of(a).float_limits
    smallest = limits.smallest_subnormal
    if not isinstance(b, SSAValue):
        magnitudes = np.abs(b.astype(np.float64))
        smallest = float(magnitudes.min(initial=limits.largest, where=magnitudes > 0))
    return math.ceil(math.log2(limits.largest / smallest))


def long_remainder(f: Formula, dividend: Value, divisor: Value, bits: int) -> Value:
    """For `dividend >= divisor >= 0` in f32, whose quotient is below `2 ** bits`."""
    # Splitting a huge divisor would overflow, so both operands are scaled down first.
    scale = f("where", f("less", divisor, 2.0**100), 1, 2.0**-28)
    divisor = f("mul", divisor, scale)
    rest = f("mul", dividend, scale)
    # A huge dividend is halved, and its remainder is doubled and reduced once more.
    factor = f("where", f("less", rest, _HUGE), 1, 2)
    rest = f("div", rest, factor)
    # This is Veltkamp's splitting.
    spread = f("mul", divisor, 2**_DIGIT_BITS + 1)
    high = f("sub", spread, f("sub", spread, divisor))
    low = f("sub", divisor, high)
    for shift in reversed(range(0, bits, _DIGIT_BITS)):
        shifted_high = _shifted(f, high, shift)
        reduced = _take_digit(f, rest, shifted_high, _shifted(f, low, shift))
        rest = f("where", f("less", shifted_high, _HUGE), reduced, rest)
    rest = _take_digit(f, f("mul", rest, factor), high, low)
    # Digits are rounded to the nearest, so the rest may be negative.
    rest = f("add", rest, f("where", f("less", rest, 0), divisor, 0))
    return f("div", rest, scale)


def _shifted(f: Formula, x: Value, bits: int) -> Value:
    """`x * 2 ** bits`, in factors that f32 holds."""
    while bits > 0:
        x = f("mul", x, 2.0 ** min(bits, 127))
        bits -= 127
    return x


def _take_digit(f: Formula, rest: Value, high: Value, low: Value) -> Value:
    """Subtract the nearest multiple of `high + low`."""
    digit = f("round", f("div", rest, f("add", high, low)))
    return f("sub", f("sub", rest, f("mul", digit, high)), f("mul", digit, low))
