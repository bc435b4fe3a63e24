"""ONNX's integer arithmetic on sizes, which are numbers or expressions in named dimensions."""

import operator
from collections.abc import Callable
from typing import Any

from ...dialects.common import sizes
from ...dialects.common.sizes import Size
from ...errors import InputError
from .refusals import NeedsSizes

UNBOUNDED = 2**31 - 1
"""No size is larger. Exporters write this number, or a larger one, for "no bound"."""


_MAX_FUNCTIONS = 8
"""Comparing two sizes takes time that is exponential in their minima, maxima and quotients."""


def expect_simple(size: Size) -> None:
    if sizes.function_count(size) > _MAX_FUNCTIONS:
        raise NeedsSizes("it computes a size whose formula is too long to reason about")


def _sign(divisor: Size) -> int:
    if divisor == 0:
        raise InputError("it divides an integer by zero")
    if sizes.surely_at_most(1, divisor):
        return 1
    if sizes.surely_at_most(divisor, -1):
        return -1
    raise NeedsSizes(f"it divides by the size {divisor}, which may be zero")


def truncating_divide(a: Size, b: Size) -> Size:
    """The quotient, rounded towards zero. `//` on sizes rounds down."""
    if _sign(b) < 0:
        return -truncating_divide(a, -b)
    if (exact := sizes.exact_quotient(a, b)) is not None:
        return exact
    if sizes.surely_at_most(0, a):
        return a // b
    if sizes.surely_at_most(a, 0):
        return -(-a // b)
    # The dividend stands twice below, so nested quotients would double in length at each level.
    if not sizes.is_polynomial(a):
        raise NeedsSizes(f"it divides the size {a}, which may be negative")
    return sizes.maximum(a, 0) // b - sizes.maximum(-a, 0) // b


def truncating_remainder(a: Size, b: Size) -> Size:
    """The remainder that has the sign of `a`."""
    return a - truncating_divide(a, b) * b


def modulo(a: Size, b: Size) -> Size:
    """The remainder that has the sign of `b`."""
    if _sign(b) < 0:
        return -modulo(-a, -b)
    if sizes.surely_at_most(0, a):
        return a - a // b * b
    remainder = truncating_remainder(a, b)
    is_negative = sizes.minimum(sizes.maximum(-remainder, 0), 1)
    return remainder + is_negative * b


def _is_at_most(a: Size, b: Size) -> bool | None:
    """None if the answer depends on the dimensions."""
    if isinstance(a, int) and isinstance(b, int):
        return a <= b
    if isinstance(a, int) and abs(a) >= UNBOUNDED:
        return a < 0
    if isinstance(b, int) and abs(b) >= UNBOUNDED:
        return b > 0
    if sizes.surely_at_most(a, b):
        return True
    return False if sizes.surely_at_most(b + 1, a) else None


def _minimum(a: Size, b: Size) -> Size:
    is_first = _is_at_most(a, b)
    if is_first is None:
        return sizes.minimum(a, b)
    return a if is_first else b


def _maximum(a: Size, b: Size) -> Size:
    is_second = _is_at_most(a, b)
    if is_second is None:
        return sizes.maximum(a, b)
    return b if is_second else a


def _less_equal(a: Size, b: Size) -> bool:
    holds = _is_at_most(a, b)
    if holds is None:
        raise NeedsSizes("it compares sizes whose order depends on the dimensions")
    return holds


def _less(a: Size, b: Size) -> bool:
    return not _less_equal(b, a)


def _equal(a: Size, b: Size) -> bool:
    if _is_at_most(a, b) is False or _is_at_most(b, a) is False:
        return False
    return _less_equal(a, b) and _less_equal(b, a)


def _magnitude(a: Size) -> Size:
    return sizes.maximum(a, -a)


def _relu(a: Size) -> Size:
    return sizes.maximum(a, 0)


def _where(condition: bool, a: Size, b: Size) -> Size:
    return a if condition else b


ON_SIZES: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "neg": operator.neg,
    "abs": _magnitude,
    "relu": _relu,
    "where": _where,
    "min": _minimum,
    "max": _maximum,
    "less_equal": _less_equal,
    "less": _less,
    "equal": _equal,
}
"""The graph's elementwise functions that fold on sizes."""
