"""C++ for the floats that scalar code holds as bits. support/core.h has the functions."""

from collections.abc import Sequence

from ...dialects.aicore import FloatFunction
from ...dialects.common.elements import Element
from .expressions import Expression, Precedence
from .tensors import C_TYPES
from .text import call

_FORMULAS = {
    FloatFunction.ADD: "Bits(AsFloat({0}) + AsFloat({1}))",
    FloatFunction.SUB: "Bits(AsFloat({0}) - AsFloat({1}))",
    FloatFunction.MUL: "Bits(AsFloat({0}) * AsFloat({1}))",
    FloatFunction.DIV: "Bits(AsFloat({0}) / AsFloat({1}))",
    FloatFunction.MAX: "Bits(FloatMax(AsFloat({0}), AsFloat({1})))",
    FloatFunction.MIN: "Bits(FloatMin(AsFloat({0}), AsFloat({1})))",
    FloatFunction.EQ: "AsFloat({0}) == AsFloat({1})",
    FloatFunction.LT: "AsFloat({0}) < AsFloat({1})",
    FloatFunction.LE: "AsFloat({0}) <= AsFloat({1})",
    FloatFunction.SQRT: "Bits(__builtin_sqrtf(AsFloat({0})))",
    FloatFunction.FROM_INTEGER: "Bits(float({0}))",
    FloatFunction.TO_INTEGER: "ToInteger(AsFloat({0}))",
    FloatFunction.FROM_F16: "Bits(float(AsHalf({0})))",
    FloatFunction.TO_F16: "Bits(half(AsFloat({0})))",
}
_FROM_BITS = {Element.F32: "AsFloat", Element.F16: "AsHalf", Element.BF16: "uint16_t"}


def float_expression(function: FloatFunction, operands: Sequence[Expression]) -> Expression:
    text = _FORMULAS[function].format(*operands)
    if function.is_comparison:
        return Expression(text, Precedence.OTHER, is_narrow=True)
    return Expression(text)


def element_of_bits(element: Element, bits: Expression) -> str:
    """A bf16 stays its bits, since the 910B moves it as those."""
    return call(_FROM_BITS.get(element, C_TYPES[element].name), bits)
