"""Functions that the dialects lack, spelt out in those that they have."""

import math
from abc import ABC, abstractmethod
from typing import Generic, TypeVar

_Value = TypeVar("_Value")
_ARCTANGENT = tuple((-1) ** n / (2 * n + 1) for n in range(4, -1, -1))
_SMALL = 0.1


class Formulas(ABC, Generic[_Value]):
    @abstractmethod
    def __call__(self, function: str, *operands: _Value | float) -> _Value:
        """Apply an elementwise function. Plain numbers take the type of the values."""

    def floor(self, x: _Value) -> _Value:
        nearest = self("round", x)
        return self("where", self("less", x, nearest), self("sub", nearest, 1), nearest)

    def with_sign_of(self, x: _Value, magnitude: _Value) -> _Value:
        """For an odd function, whose magnitude is 0 where `x` is. A zero keeps its sign."""
        positive = self("where", self("equal", x, 0), x, magnitude)
        return self("where", self("less", x, 0), self("neg", magnitude), positive)

    def polynomial(self, x: _Value, *coefficients: float) -> _Value:
        total: _Value | float = coefficients[0]
        for coefficient in coefficients[1:]:
            total = self("add", self("mul", x, total), coefficient)
        assert not isinstance(total, int | float)
        return total

    def exp_minus_one(self, x: _Value) -> _Value:
        series = self("mul", x, self.polynomial(x, 1 / 120, 1 / 24, 1 / 6, 1 / 2, 1))
        is_small = self("less", self("abs", x), _SMALL)
        return self("where", is_small, series, self("sub", self("exp", x), 1))

    def log_one_plus(self, x: _Value) -> _Value:
        ratio = self("div", x, self("add", x, 2))
        series = self("mul", ratio, self.polynomial(self("mul", ratio, ratio), 2 / 5, 2 / 3, 2))
        is_small = self("less", self("abs", x), _SMALL)
        return self("where", is_small, series, self("log", self("add", x, 1)))

    def hypotenuse(self, x: _Value) -> _Value:
        return self("sqrt", self("add", self("mul", x, x), 1))

    def arctangent(self, x: _Value) -> _Value:
        """Halving the angle three times leaves one for which a short series is exact."""
        tangent = self("max", self("min", x, 1e12), -1e12)
        for _ in range(3):
            tangent = self("div", tangent, self("add", self.hypotenuse(tangent), 1))
        series = self.polynomial(self("mul", tangent, tangent), *(8 * c for c in _ARCTANGENT))
        return self("mul", tangent, series)

    def arcsine(self, x: _Value) -> _Value:
        cosine = self("sqrt", self("mul", self("sub", 1, x), self("add", x, 1)))
        return self.arctangent(self("div", x, cosine))

    def arccosine(self, x: _Value) -> _Value:
        half_tangent = self("sqrt", self("div", self("sub", 1, x), self("add", x, 1)))
        return self("mul", self.arctangent(half_tangent), 2)

    def sinh(self, x: _Value) -> _Value:
        # By halves, since exp overflows before sinh does.
        half = self.exp_minus_one(self("mul", self("abs", x), 0.5))
        inverse = self("div", 1, self("add", half, 1))
        sine = self("mul", self("mul", half, self("add", inverse, 1)), 0.5)
        return self.with_sign_of(x, self("mul", sine, self("add", self("add", half, 1), inverse)))

    def cosh(self, x: _Value) -> _Value:
        half = self("exp", self("mul", self("abs", x), 0.5))
        large = self("mul", self("mul", half, 0.5), half)
        return self("add", large, self("div", 0.25, large))

    def _log_of_sum(self, size: _Value, less_one: _Value) -> _Value:
        """log(1 + less_one), which for a huge `size` is that of twice it."""
        huge = self("add", self("log", size), math.log(2))
        return self("where", self("less", 1e8, size), huge, self.log_one_plus(less_one))

    def arsinh(self, x: _Value) -> _Value:
        size = self("abs", x)
        rest = self("div", self("mul", x, x), self("add", self.hypotenuse(x), 1))
        return self.with_sign_of(x, self._log_of_sum(size, self("add", size, rest)))

    def arcosh(self, x: _Value) -> _Value:
        above = self("sub", x, 1)
        root = self("mul", self("sqrt", above), self("sqrt", self("add", x, 1)))
        return self._log_of_sum(x, self("add", above, root))

    def artanh(self, x: _Value) -> _Value:
        size = self("abs", x)
        doubled = self.log_one_plus(self("div", self("add", size, size), self("sub", 1, size)))
        return self.with_sign_of(x, self("mul", doubled, 0.5))
