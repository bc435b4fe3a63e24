"""Converts `affine.apply`, `affine.min` and `affine.max`.

xDSL cannot read their maps, since the vendor's compiler multiplies and divides by symbols.
"""

import re
from collections.abc import Mapping

from ...dialects.common.emitter import Int, bounds, ceil_div, compute, maximum, minimum
from .core import Converter, Core
from .ir import Op

_TOKEN = re.compile(r"\w+|\S")
_FACTOR_OPERATORS = ("*", "floordiv", "ceildiv", "mod")


def _modulo(a: Int, b: Int) -> Int:
    """It is never negative, unlike a remainder."""
    if bounds(a)[0] >= 0:
        return compute("remsi", a, b)
    is_power_of_two = isinstance(b, int) and b.bit_count() == 1
    return compute("andi", a, b - 1) if is_power_of_two else a - a // b * b


class _Evaluator:
    def __init__(self, text: str, names: Mapping[str, Int]):
        self.tokens: list[str] = _TOKEN.findall(text)
        self.names = names

    def take(self, *wanted: str) -> str | None:
        return self.tokens.pop(0) if self.tokens and self.tokens[0] in wanted else None

    def parenthesised(self) -> list[Int]:
        if not self.take("("):
            raise ValueError
        results = [self.sum()]
        while self.take(","):
            results.append(self.sum())
        if not self.take(")"):
            raise ValueError
        return results

    def sum(self) -> Int:
        total = self.product()
        while sign := self.take("+", "-"):
            total = total + self.product() if sign == "+" else total - self.product()
        return total

    def product(self) -> Int:
        total = self.factor()
        while operator := self.take(*_FACTOR_OPERATORS):
            other = self.factor()
            if operator == "*":
                total = total * other
            elif operator == "floordiv":
                total = total // other
            elif operator == "ceildiv":
                total = ceil_div(total, other)
            else:
                total = _modulo(total, other)
        return total

    def factor(self) -> Int:
        if self.take("-"):
            return 0 - self.factor()
        if self.tokens[0] == "(":
            (inner,) = self.parenthesised()
            return inner
        token = self.tokens.pop(0)
        return int(token) if token.isdecimal() else self.names[token]


def _convert(core: Core, op: Op) -> None:
    parameters, results = op.attributes["map"].removeprefix("affine_map").split("->")
    names = zip(re.findall(r"\w+", parameters), map(core.scalar, op.operands), strict=True)
    first, *others = _Evaluator(results, dict(names)).parenthesised()
    pick = maximum if op.name == "affine.max" else minimum
    core.define(op.results[0], pick(first, *others))


CONVERTERS: dict[str, Converter] = dict.fromkeys(
    ("affine.apply", "affine.min", "affine.max"), _convert
)
