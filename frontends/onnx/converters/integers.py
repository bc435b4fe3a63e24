"""Exact integer division, powers and roots, which the vector unit lacks.

The chip computes integers in 32 bits and faults on an overflow, even in the operand that a `where`
drops. So no step here overflows unless the result does. Floats only give estimates, which integer
arithmetic then corrects.
"""

from collections.abc import Sequence

import numpy as np
from xdsl.ir import SSAValue

from ....dialects import graph
from ....dialects.common import sizes
from ....errors import InputError
from .. import size_arithmetic
from ..values import Value, dtype_of, element_of, is_symbolic, known_sizes, map_sizes, shape_of
from ..wide_integers import INT32_MAX
from .formula import Formula

_F32 = np.dtype(np.float32)
_I32 = np.dtype(np.int32)
_I64 = np.dtype(np.int64)
_JUST_BELOW_ONE = 1 - 2**-21
"""This outweighs the four roundings of a quotient in f32, so an estimate is never too large."""
_LARGEST_ROOT = 46340
_OVERFLOWING_EXPONENT = 32


def fault_where(f: Formula, condition: Value, x: Value) -> Value:
    """The integers `x`, but the run faults in this node if the condition holds anywhere."""
    cast = f.values.cast
    largest_or_overflow = f("add", cast(f.values.tensor(condition), _I32), INT32_MAX)
    return f("min", x, cast(largest_or_overflow, dtype_of(x)))


def divide(f: Formula, a: Value, b: Value) -> Value:
    """The quotient, rounded towards zero."""
    if isinstance(a, SSAValue) or isinstance(b, SSAValue):
        quotient, _ = _divide_on_chip(f, a, b)
        return f.values.cast(quotient, dtype_of(a))
    if is_symbolic(a) or is_symbolic(b):
        return map_sizes(size_arithmetic.truncating_divide, [a, b], element_of(a))
    _refuse_zero(b)
    return np.asarray((a - np.fmod(a, b)) // b, a.dtype)


def remainder(f: Formula, a: Value, b: Value) -> Value:
    """The remainder that has the sign of `a`."""
    if isinstance(a, SSAValue) or isinstance(b, SSAValue):
        _, rest = _divide_on_chip(f, a, b)
        return f.values.cast(rest, dtype_of(a))
    if is_symbolic(a) or is_symbolic(b):
        return map_sizes(size_arithmetic.truncating_remainder, [a, b], element_of(a))
    _refuse_zero(b)
    return np.asarray(np.fmod(a, b))


def modulo(f: Formula, a: Value, b: Value) -> Value:
    """The remainder that has the sign of `b`."""
    has_sizes = is_symbolic(a) or is_symbolic(b)
    if has_sizes and not isinstance(a, SSAValue) and not isinstance(b, SSAValue):
        return map_sizes(size_arithmetic.modulo, [a, b], element_of(a))
    rest = remainder(f, a, b)
    if dtype_of(a).kind == "u":
        return rest
    b = _without_symbols(f, b)
    signs_differ = f("less", f("mul", f.sign(rest), f.sign(b)), 0)
    return f("add", rest, f("where", signs_differ, b, 0))


def _without_symbols(f: Formula, x: Value) -> Value:
    return f.values.tensor(x) if is_symbolic(x) else x


def _refuse_zero(divisor: Value) -> None:
    if not isinstance(divisor, SSAValue) and (divisor == 0).any():
        raise InputError("it divides an integer by zero")


def _negated_magnitude(f: Formula, x: Value) -> Value:
    """-|x|, which fits 32 bits even where |x| does not."""
    return f("sub", f("min", x, 0), f("max", x, 0))


def _divide_on_chip(f: Formula, a: Value, b: Value) -> tuple[Value, Value]:
    """The truncated quotient and its remainder, as i64."""
    cast = f.values.cast
    _refuse_zero(b)
    _note_divisor(f, b)
    a = cast(_without_symbols(f, a), _I64)
    b = cast(_without_symbols(f, b), _I64)
    rest = _negated_magnitude(f, a)
    divisor = f("min", _negated_magnitude(f, b), -1)
    if isinstance(b, SSAValue):
        divisor = fault_where(f, f("equal", b, 0), divisor)
    negated_quotient: Value = np.zeros((), _I64)
    # The first estimate is short by less than 2000, and the second by at most 1.
    for _ in range(2):
        ratio = f("div", cast(rest, _F32), cast(divisor, _F32))
        estimate = cast(f("mul", ratio, _JUST_BELOW_ONE), _I64)
        rest = f("sub", rest, f("mul", estimate, divisor))
        negated_quotient = f("sub", negated_quotient, estimate)
    last = cast(f("less_equal", rest, divisor), _I64)
    rest = f("sub", rest, f("mul", last, divisor))
    negated_quotient = f("sub", negated_quotient, last)
    negated_sign = f("neg", f.sign(a))
    quotient = f("mul", negated_quotient, f("mul", negated_sign, f.sign(b)))
    return quotient, f("mul", rest, negated_sign)


def _note_divisor(f: Formula, divisor: Value) -> None:
    while isinstance(divisor, SSAValue):
        f.values.divisors.add(divisor)
        if not isinstance(divisor.owner, graph.ViewOp | graph.CastOp):
            return
        divisor = divisor.owner.source


def mean(f: Formula, x: Value, axes: Sequence[int]) -> Value:
    """The mean, rounded towards zero. Dividing each term first keeps the sums small."""
    values = f.values
    count = known_sizes(sizes.product(shape_of(x)[axis] for axis in axes))
    wide = values.cast(x, _I64)
    if not isinstance(x, SSAValue):
        return values.cast(divide(f, values.reduce("sum", wide, axes), count), dtype_of(x))
    quotients, remainders = _divide_on_chip(f, wide, count)
    carry, rest = _divide_on_chip(f, values.reduce("sum", remainders, axes), count)
    whole = f("add", values.reduce("sum", quotients, axes), carry)
    # A rest of the opposite sign puts the mean nearer to zero than `whole`.
    signs_differ = f("less", f("mul", f.sign(whole), f.sign(rest)), 0)
    return values.cast(f("add", whole, f("where", signs_differ, f.sign(rest), 0)), dtype_of(x))


def power(f: Formula, base: Value, exponent: Value) -> Value:
    """By repeated squaring. A negative exponent gives 0, unless the base is 1 or -1."""
    exponent = f.values.cast(_without_symbols(f, exponent), _I64)
    if isinstance(base, np.ndarray) and isinstance(exponent, np.ndarray) and not is_symbolic(base):
        # Constants fold in their own type, which may have 64 bits.
        truncated = np.power(base.astype(np.float64), np.minimum(exponent, 0)).astype(base.dtype)
        return np.asarray(np.power(base, np.maximum(exponent, 0)) * truncated, base.dtype)
    # Past 32 only 0, 1 and -1 have a power that fits, and the exponent's parity settles that.
    parity = f("abs", remainder(f, exponent, np.array(2)))
    left = f("min", f("max", exponent, parity), f("add", parity, _OVERFLOWING_EXPONENT))
    result: Value = np.ones((), dtype_of(base))
    # From the highest bit down, no product is larger than the result.
    for weight in (32, 16, 8, 4, 2, 1):
        has_bit = f("less_equal", weight, left)
        left = f("sub", left, f("mul", f.values.cast(has_bit, _I64), weight))
        result = f("mul", result, result)
        if isinstance(has_bit, SSAValue) or has_bit.any() or weight == 1:
            result = f("mul", result, f("where", has_bit, base, 1))
    is_negative = f("less", exponent, 0)
    if not isinstance(is_negative, SSAValue) and not is_negative.any():
        return result
    base = _without_symbols(f, base)
    is_large = f.negated(f("equal", base, f.sign(base)))
    return f("where", f("min", is_negative, is_large), 0, result)


def square_root(f: Formula, x: Value) -> Value:
    """The root of integers that are not negative, rounded down."""
    cast = f.values.cast
    x = _without_symbols(f, x)
    nearest = f("min", f("round", f("sqrt", cast(x, _F32))), _LARGEST_ROOT)
    root = cast(nearest, dtype_of(x))
    return f("sub", root, cast(f("less", x, f("mul", root, root)), dtype_of(x)))
