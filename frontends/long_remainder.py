"""The exact remainder of floats, by long division.

`a - trunc(a / b) * b` in f32 is wrong once the product rounds. So the quotient is found 12 bits at
a time, and the divisor is split into two halves of 12 bits. Every product and difference is then
exact.
"""

from typing import TypeVar

from .formulas import Formulas

_Value = TypeVar("_Value")
_DIGIT_BITS = 12
_HUGE = 2.0**127
"""Operands stay below this, so that a product which is rounded up cannot overflow."""


def long_remainder(f: Formulas[_Value], dividend: _Value, divisor: _Value, bits: int) -> _Value:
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


def _shifted(f: Formulas[_Value], x: _Value, bits: int) -> _Value:
    """`x * 2 ** bits`, in factors that f32 holds."""
    while bits > 0:
        x = f("mul", x, 2.0 ** min(bits, 127))
        bits -= 127
    return x


def _take_digit(f: Formulas[_Value], rest: _Value, high: _Value, low: _Value) -> _Value:
    """Subtract the nearest multiple of `high + low`."""
    digit = f("round", f("div", rest, f("add", high, low)))
    return f("sub", f("sub", rest, f("mul", digit, high)), f("mul", digit, low))
