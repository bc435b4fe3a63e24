"""Between floats and the 8-bit numbers that stand for them."""

from typing import ClassVar

import numpy as np
from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition

from ..common.elements import QUANTIZED_RANGES, Element
from ..common.syntax import require
from ..model import TensorType
from .builder import GraphBuilder, element_of, shape_of
from .composites import CompositeOp
from .primitives import GraphOp, broadcast_shape

SMALLEST_SCALE = float(np.finfo(np.float32).tiny)


class _ScaledOp(CompositeOp):
    """Its operands are the values, a scale and, optionally, a zero point."""

    ARITY: ClassVar = range(2, 4)

    def expect_types(self, real: Element, stored: Element, kinds: tuple[Element, ...]) -> None:
        require(
            real.is_float and stored in kinds and self.input_type(1).element.is_float,
            f"{self.name} is between floats and {', '.join(kinds)}, with a float scale",
        )
        for zero in self.operands[2:]:
            require(element_of(zero) is stored, f"the zero point of {self.name} must be {stored}")
        shape = broadcast_shape([shape_of(operand) for operand in self.operands])
        require(shape is not None, f"the operands of {self.name} do not broadcast")
        self.expect_shape(shape or ())


@irdl_op_definition
class QuantizeOp(_ScaledOp):
    """x / scale, rounded to the nearest and to even at a tie, plus the zero point, and saturated.

    %q = graph.quantize %x, %scale, %zero : u8[2, 3]
    """

    name = "graph.quantize"

    def verify_(self) -> None:
        GraphOp.verify_(self)
        self.expect_types(self.input_type().element, self.type.element, tuple(QUANTIZED_RANGES))

    def decompose(self, build: GraphBuilder) -> SSAValue:
        (x, scale, *zeros) = self.operands
        f = build.apply
        element = self.type.element
        steps = f("div", x, scale) if element.is_float else f("round", f("div", x, scale))
        for zero in zeros:
            steps = f("add", steps, build.cast(zero, Element.F32))
        low, high = QUANTIZED_RANGES[element]
        return build.cast(f("min", f("max", steps, low), high), element)


@irdl_op_definition
class DequantizeOp(_ScaledOp):
    """(q - zero point) * scale.

    %x = graph.dequantize %q, %scale, %zero : f32[2, 3]
    """

    name = "graph.dequantize"

    def verify_(self) -> None:
        GraphOp.verify_(self)
        kinds = (*QUANTIZED_RANGES, Element.I32)
        self.expect_types(self.type.element, self.input_type().element, kinds)

    def decompose(self, build: GraphBuilder) -> SSAValue:
        stored, scale, *zeros = self.operands
        steps = build.cast(stored, Element.F32)
        for zero in zeros:
            steps = build.apply("sub", steps, build.cast(zero, Element.F32))
        return build.apply("mul", steps, scale)


def quantized_rows(build: GraphBuilder, x: SSAValue, element: Element) -> list[SSAValue]:
    """Each row in 8 bits, and its scale, which maps the top of the range to its largest value."""
    f = build.apply
    largest = build.reduce("max", f("abs", x), -1)
    scale = f("max", f("div", largest, QUANTIZED_RANGES[element][1]), SMALLEST_SCALE)
    return [build.add(QuantizeOp([x, scale], TensorType.of(element, shape_of(x)))), scale]


QUANTIZED: list[type[GraphOp]] = [QuantizeOp, DequantizeOp]
