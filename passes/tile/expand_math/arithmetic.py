"""Emits arithmetic on tiles, ahead of the operation that it replaces."""

from collections.abc import Sequence

from xdsl.ir import Operation, SSAValue

from ....dialects.common.editing import inserter_before
from ....dialects.tile.builder import TileBuilder


class Arithmetic(TileBuilder):
    """Calling it applies a function, so that a formula reads as `f("add", x, 1)`."""

    def __init__(self, op: Operation):
        super().__init__(inserter_before(op), op.location)

    def __call__(self, function: str, *operands: SSAValue | float) -> SSAValue:
        return self.apply(function, *operands)

    def polynomial(self, x: SSAValue, coefficients: Sequence[float]) -> SSAValue:
        """By Horner's rule. The coefficient of the highest power comes first."""
        first, second, *rest = coefficients
        total = self("add", x if first == 1 else self("mul", x, first), second)
        for coefficient in rest:
            total = self("add", self("mul", total, x), coefficient)
        return total
