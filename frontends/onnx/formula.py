"""Functions that the graph level lacks, spelt out in those that it has."""

import math

import numpy as np

from .node import Node
from .values import Value, dtype_of, is_float

Operand = Value | float
_F32 = np.dtype(np.float32)
_ARCTANGENT = tuple((-1) ** n / (2 * n + 1) for n in range(4, -1, -1))
_SMALL = 0.1


class Formula:
    """Applies functions to values and plain numbers, which take the type of the values."""

    def __init__(self, node: Node):
        self.values = node.values
        self.get = node.attributes.get

    def __call__(self, function: str, *operands: Operand) -> Value:
        typed = operands[1:] if function == "where" else operands
        arrays = [x for x in typed if not isinstance(x, int | float)]
        dtype = dtype_of(arrays[0]) if arrays else _F32
        given = [np.array(x, dtype) if isinstance(x, int | float) else x for x in operands]
        return self.values.apply(function, *given)

    def negated(self, condition: Value) -> Value:
        return self("equal", condition, False)

    def floor(self, x: Value) -> Value:
        nearest = self("round", x)
        return self("where", self("less", x, nearest), self("sub", nearest, 1), nearest)

    def sign(self, x: Value) -> Value:
        if dtype_of(x).kind == "u":
            return self("min", x, 1)
        if not is_float(x):
            return self("max", self("min", x, 1), -1)
        negative = self("where", self("less", x, 0), -1, self("abs", x))
        return self("where", self("less", 0, x), 1, negative)

    def with_sign_of(self, x: Value, magnitude: Value) -> Value:
        """For an odd function, whose magnitude is 0 where `x` is. A zero keeps its sign."""
        positive = self("where", self("equal", x, 0), x, magnitude)
        return self("where", self("less", x, 0), self("neg", magnitude), positive)

    def polynomial(self, x: Value, *coefficients: float) -> Value:
        total: Operand = coefficients[0]
        for coefficient in coefficients[1:]:
            total = self("add", self("mul", x, total), coefficient)
        assert not isinstance(total, int | float)
        return total

    def exp_minus_one(self, x: Value) -> Value:
        series = self("mul", x, self.polynomial(x, 1 / 120, 1 / 24, 1 / 6, 1 / 2, 1))
        is_small = self("less", self("abs", x), _SMALL)
        return self("where", is_small, series, self("sub", self("exp", x), 1))

    def log_one_plus(self, x: Value) -> Value:
        ratio = self("div", x, self("add", x, 2))
        series = self("mul", ratio, self.polynomial(self("mul", ratio, ratio), 2 / 5, 2 / 3, 2))
        is_small = self("less", self("abs", x), _SMALL)
        return self("where", is_small, series, self("log", self("add", x, 1)))

    def softplus(self, x: Value) -> Value:
        return self(
            "add", self("relu", x), self.log_one_plus(self("exp", self("neg", self("abs", x))))
        )

    def elu(self, x: Value, alpha: float, width: float = 1) -> Value:
        below = self("mul", self.exp_minus_one(self("mul", x, 1 / width)), alpha)
        return self("where", self("less", x, 0), below, x)

    def leaky_relu(self, x: Value, alpha: float) -> Value:
        scaled = self("mul", x, alpha)
        if 0 < alpha <= 1:
            return self("max", x, scaled)
        return self("where", self("less", x, 0), scaled, x)

    def shrink(self, x: Value, threshold: float, bias: float) -> Value:
        above = self("where", self("less", threshold, x), self("sub", x, bias), 0)
        return self("where", self("less", x, -threshold), self("add", x, bias), above)

    def hard_sigmoid(self, x: Value, alpha: float, beta: float) -> Value:
        return self("min", self("relu", self("add", self("mul", x, alpha), beta)), 1)

    def hypotenuse(self, x: Value) -> Value:
        return self("sqrt", self("add", self("mul", x, x), 1))

    def arctangent(self, x: Value) -> Value:
        """Halving the angle three times leaves one for which a short series is exact."""
        tangent = self("max", self("min", x, 1e12), -1e12)
        for _ in range(3):
            tangent = self("div", tangent, self("add", self.hypotenuse(tangent), 1))
        series = self.polynomial(self("mul", tangent, tangent), *(8 * c for c in _ARCTANGENT))
        return self("mul", tangent, series)

    def sinh(self, x: Value) -> Value:
        # By halves, since exp overflows before sinh does.
        half = self.exp_minus_one(self("mul", self("abs", x), 0.5))
        inverse = self("div", 1, self("add", half, 1))
        sine = self("mul", self("mul", half, self("add", inverse, 1)), 0.5)
        return self.with_sign_of(x, self("mul", sine, self("add", self("add", half, 1), inverse)))

    def cosh(self, x: Value) -> Value:
        half = self("exp", self("mul", self("abs", x), 0.5))
        large = self("mul", self("mul", half, 0.5), half)
        return self("add", large, self("div", 0.25, large))

    def _log_of_sum(self, size: Value, less_one: Value) -> Value:
        """log(1 + less_one), which for a huge `size` is that of twice it."""
        huge = self("add", self("log", size), math.log(2))
        return self("where", self("less", 1e8, size), huge, self.log_one_plus(less_one))

    def arsinh(self, x: Value) -> Value:
        size = self("abs", x)
        rest = self("div", self("mul", x, x), self("add", self.hypotenuse(x), 1))
        return self.with_sign_of(x, self._log_of_sum(size, self("add", size, rest)))

    def arcosh(self, x: Value) -> Value:
        above = self("sub", x, 1)
        root = self("mul", self("sqrt", above), self("sqrt", self("add", x, 1)))
        return self._log_of_sum(x, self("add", above, root))

    def artanh(self, x: Value) -> Value:
        size = self("abs", x)
        doubled = self.log_one_plus(self("div", self("add", size, size), self("sub", 1, size)))
        return self.with_sign_of(x, self("mul", doubled, 0.5))
