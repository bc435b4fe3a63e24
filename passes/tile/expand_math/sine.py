"""The sine and cosine of any f32, from multiplications, additions and roundings alone.

The vector unit cannot branch on a value, so all arguments take the same steps. An argument is cut
into a multiple of 2^17 and a rest. The multiple is reduced as Payne and Hanek do it, with as many
bits of 1 / (2 pi) as the largest f32 needs. The rest is reduced as Cody and Waite do it.
"""

import itertools
import math
from fractions import Fraction

from xdsl.ir import SSAValue

from .arithmetic import Arithmetic

_SINE_P = tuple((-1) ** n / math.factorial(2 * n + 1) for n in range(6, -1, -1))
_PI_PARTS = (3.125, 0.0164794921875, 0.00011157989501953125, 1.581507273584748e-06)
"""The first three have 8 bits, so their products with up to 2^15 half turns are exact."""
_CUT = 2**17
MAX_SHORT_ARGUMENT = _CUT / 2
"""Up to here, the multiple is 0."""

_TURNS_PER_RADIAN = Fraction(0x28BE60DB9391054A7F09D5F47D4D377036D8A5664F10E410, 2**192)
_DIGIT_BITS = 12
"""Half the bits of an f32, so that the product of two digits is exact."""
_DIGITS = 10
_SCALE = 2**24
"""It moves from the multiple to the digits, so that the last of them is no subnormal number."""


def _digits_of_a_cut() -> list[float]:
    """The turns in `_CUT` radians, less whole ones: signed digits, and then all that is left."""
    rest = _TURNS_PER_RADIAN * _CUT
    rest -= round(rest)
    digits: list[float] = []
    for place in range(1, _DIGITS + 1):
        unit = Fraction(1, 2 ** (_DIGIT_BITS * place))
        digit = round(rest / unit) * unit
        digits.append(float(digit * _SCALE))
        rest -= digit
    return [*digits, float(rest * _SCALE)]


def _fraction(f: Arithmetic, x: SSAValue) -> SSAValue:
    """The distance of x from the nearest whole number, which is exact."""
    return f("sub", x, f("round", x))


def _whole(f: Arithmetic, x: SSAValue) -> SSAValue:
    """The nearest whole number. It is never -0, so subtracting it keeps the sign of a zero."""
    return f("add", f("round", x), 0.0)


def _cut(f: Arithmetic, x: SSAValue) -> tuple[SSAValue, SSAValue]:
    """A rest and a lag, both small, such that x is rest - lag, apart from whole turns."""
    count = f("mul", _whole(f, f("mul", x, 1 / _CUT)), 1 / _SCALE)
    # Veltkamp's split, into two numbers of 12 bits.
    spread = f("mul", count, 2.0**_DIGIT_BITS + 1)
    high = f("sub", spread, f("sub", spread, count))
    low = f("sub", count, high)

    *digits, tail = (-digit for digit in _digits_of_a_cut())
    turns = _fraction(f, f("mul", high, digits[0]))
    for earlier, digit in itertools.pairwise(digits):
        term = f("add", f("mul", high, digit), f("mul", low, earlier))
        turns = f("add", turns, _fraction(f, term))
    last = f("add", f("mul", high, tail), f("mul", low, digits[-1] + tail))
    lag = f("mul", _fraction(f, f("add", turns, last)), 2 * math.pi)

    multiple = f("mul", f("add", high, low), float(_CUT * _SCALE))
    return f("sub", x, multiple), lag


def sine(f: Arithmetic, x: SSAValue, phase: float, is_short: bool) -> SSAValue:
    """sin(x + phase * pi). `is_short` says that no finite x is beyond `MAX_SHORT_ARGUMENT`."""
    lag = None
    angle = x
    if not is_short:
        x, lag = _cut(f, x)
        angle = f("sub", x, lag)
    half_turns = f("round", f("add", f("mul", angle, 1 / math.pi), phase))
    # The sum is never -0, so the subtractions below keep the sign of a zero.
    multiple = f("add", half_turns, 0.0 - phase)
    for part in _PI_PARTS:
        x = f("sub", x, f("mul", multiple, part))
    if lag is not None:
        x = f("sub", x, lag)
    parity = f("abs", _fraction(f, f("mul", half_turns, 0.5)))
    x = f("mul", x, f("add", f("mul", parity, -4.0), 1.0))
    return f("mul", f.polynomial(f("mul", x, x), _SINE_P), x)
