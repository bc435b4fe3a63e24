"""Emits f32 arithmetic on tiles of one shape, ahead of the operation that it replaces."""

from collections.abc import Sequence

from xdsl.ir import Operation, SSAValue

from ....dialects import tile
from ....dialects.common.editing import inserter_before
from ....dialects.common.elements import Element
from ....dialects.tile import TileType


class Arithmetic:
    def __init__(self, op: tile.ElementwiseOp):
        self.insert = inserter_before(op)
        self.location = op.location
        self.shape = op.type.shape

    def emit(self, op: Operation) -> SSAValue:
        op.location = self.location
        self.insert(op)
        return op.results[0]

    def cast(self, x: SSAValue, element: Element) -> SSAValue:
        type = TileType.of(element, self.shape)
        return x if x.type == type else self.emit(tile.CastOp([x], type))

    def __call__(self, function: str, *operands: SSAValue | float) -> SSAValue:
        scalar = TileType.of(Element.F32, (1, 1))
        values = [
            x if isinstance(x, SSAValue) else self.emit(tile.SplatOp(x, scalar)) for x in operands
        ]
        return self.emit(tile.ELEMENTWISE[function](values, TileType.of(Element.F32, self.shape)))

    def polynomial(self, x: SSAValue, coefficients: Sequence[float]) -> SSAValue:
        """By Horner's rule. The coefficient of the highest power comes first."""
        first, second, *rest = coefficients
        total = self("add", x if first == 1 else self("mul", x, first), second)
        for coefficient in rest:
            total = self("add", self("mul", total, x), coefficient)
        return total
