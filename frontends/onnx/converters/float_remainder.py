"""ONNX's `Mod` of floats, which is exact."""

import math

import numpy as np
from xdsl.ir import SSAValue

from ...long_remainder import long_remainder
from ..values import Value, dtype_of, element_of
from .formula import Formula

_F32 = np.dtype(np.float32)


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
