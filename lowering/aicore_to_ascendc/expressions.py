"""C++ expressions on 64-bit integers, with the parentheses that they need and no more."""

from __future__ import annotations

import math
from dataclasses import dataclass
from enum import IntEnum, auto

from ...dialects.common import scalars
from ...dialects.common.elements import Element
from .text import call


class Precedence(IntEnum):
    """From the loosest. C++ has several levels for `OTHER`, which readers tend to mix up."""

    CHOICE = auto()
    OTHER = auto()
    SUM = auto()
    PRODUCT = auto()
    ATOM = auto()


_OPERATORS = {
    "addi": ("+", Precedence.SUM),
    "subi": ("-", Precedence.SUM),
    "muli": ("*", Precedence.PRODUCT),
    "divsi": ("/", Precedence.PRODUCT),
    "remsi": ("%", Precedence.PRODUCT),
    "andi": ("&", Precedence.OTHER),
    "ori": ("|", Precedence.OTHER),
    "xori": ("^", Precedence.OTHER),
    "eq": ("==", Precedence.OTHER),
    "ne": ("!=", Precedence.OTHER),
    "slt": ("<", Precedence.OTHER),
    "sle": ("<=", Precedence.OTHER),
    "sgt": (">", Precedence.OTHER),
    "sge": (">=", Precedence.OTHER),
}
_FUNCTIONS = {
    "floordivsi": "FloorDiv",
    "ceildivsi": "CeilDiv",
    "minsi": "Min",
    "maxsi": "Max",
    "shli": "ShiftLeft",
    "shrsi": "ShiftRight",
}
"""support/scalar.h defines them."""
_NEUTRAL = {"addi": 0, "subi": 0, "muli": 1, "divsi": 1, "floordivsi": 1, "ceildivsi": 1}


@dataclass(frozen=True)
class Expression:
    text: str
    precedence: Precedence = Precedence.ATOM
    number: int | None = None
    is_narrow: bool = False
    """Whether its C++ type is `int`, in which a product could overflow."""
    parts: tuple[str, Expression, Expression] | None = None
    """The kind of its outermost operation, and the operands."""

    def __str__(self) -> str:
        return self.text

    @property
    def is_simple(self) -> bool:
        return self.number is not None or self.text.isidentifier()

    def __add__(self, other: Expression | int) -> Expression:
        return binary("addi", self, other)

    def __sub__(self, other: Expression | int) -> Expression:
        return binary("subi", self, other)

    def __mul__(self, other: Expression | int) -> Expression:
        return binary("muli", self, other)

    def divided_by(self, divisor: int) -> Expression:
        """It must be a multiple of `divisor`."""
        return self._cancelled(divisor) or binary("divsi", self, divisor)

    def in_units(self, unit: int) -> Expression:
        """How many units it takes to hold this much."""
        return self._cancelled(unit) or binary("ceildivsi", self, unit)

    def rounded_up(self, unit: int) -> Expression:
        return self if self._cancelled(unit) else self.in_units(unit) * unit

    def _cancelled(self, divisor: int) -> Expression | None:
        """The quotient with no division in it, if its constants are multiples of `divisor`."""
        if self.number is not None:
            return None if self.number % divisor else literal(self.number // divisor)
        if self.parts is None or self.parts[0] not in ("addi", "subi", "muli"):
            return None
        kind, left, right = self.parts
        new_left = left._cancelled(divisor)
        new_right = right._cancelled(divisor)
        if kind == "muli" and new_right is not None:
            return left * new_right
        if kind == "muli" and new_left is not None:
            return new_left * right
        if new_left is None or new_right is None:
            return None
        return binary(kind, new_left, new_right)

    def within(self, precedence: int) -> str:
        """Its text as an operand that must bind at least so tightly."""
        return self.text if self.precedence >= precedence else f"({self.text})"


def literal(number: int) -> Expression:
    # The minus is an operator, and 2**63 by itself does not fit.
    text = "INT64_MIN" if number == -(2**63) else str(number)
    return Expression(text, number=number, is_narrow=abs(number) < 2**31)


def float_literal(number: float) -> str:
    rounded = Element.F32.rounded(number)
    if math.isnan(rounded):
        return '__builtin_nanf("")'
    if math.isinf(rounded):
        return "__builtin_inff()" if rounded > 0 else "-__builtin_inff()"
    return f"{Element.F32.dtype.type(rounded)!s}f"


def binary(kind: str, a: Expression, other: Expression | int) -> Expression:
    """`kind` is a key of `scalars.BINARY`."""
    b = literal(other) if isinstance(other, int) else other
    divides_by_zero = kind in scalars.DIVISIONS and b.number == 0
    if a.number is not None and b.number is not None and not divides_by_zero:
        return literal(scalars.wrapped(scalars.BINARY[kind](a.number, b.number)))
    if kind in _NEUTRAL and b.number == _NEUTRAL[kind]:
        return a
    if kind in ("addi", "muli") and a.number == _NEUTRAL[kind]:
        return b
    if kind == "subi" and a == b:
        return literal(0)
    if kind in _FUNCTIONS:
        return Expression(call(_FUNCTIONS[kind], a, b))
    symbol, precedence = _OPERATORS[kind]
    if precedence is Precedence.OTHER:
        text = f"{a.within(Precedence.SUM)} {symbol} {b.within(Precedence.SUM)}"
        return Expression(text, precedence, is_narrow=True)
    left = call("int64_t", a) if a.is_narrow and b.is_narrow else a.within(precedence)
    return Expression(f"{left} {symbol} {b.within(precedence + 1)}", precedence, parts=(kind, a, b))


def choice(condition: Expression, a: Expression, b: Expression) -> Expression:
    first, second, third = (x.within(Precedence.OTHER) for x in (condition, a, b))
    is_narrow = a.is_narrow and b.is_narrow
    return Expression(f"{first} ? {second} : {third}", Precedence.CHOICE, is_narrow=is_narrow)
