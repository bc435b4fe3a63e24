"""ONNX's functions that the graph level lacks, spelt out in those that it has."""

import numpy as np

from ...formulas import Formulas
from ..node import Node
from ..values import Value, dtype_of, is_float

Operand = Value | float
_F32 = np.dtype(np.float32)


class Formula(Formulas[Value]):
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

    def sign(self, x: Value) -> Value:
        if dtype_of(x).kind == "u":
            return self("min", x, 1)
        if not is_float(x):
            return self("max", self("min", x, 1), -1)
        negative = self("where", self("less", x, 0), -1, self("abs", x))
        return self("where", self("less", 0, x), 1, negative)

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
