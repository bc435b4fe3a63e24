"""Attention's probabilities as two i8 digits, so that the cube can multiply them by a cache of i8.

One digit would round the many small probabilities of a long context to 0. Two keep each to one
part in 64,000 of its row's largest.
"""

from collections.abc import Sequence

from xdsl.ir import SSAValue

from ....dialects.common.elements import Element
from ....dialects.graph.quantized import SMALLEST_SCALE
from ....dialects.tile.builder import TileBuilder

_LARGEST = 127.0
_BASE = 254.0
"""What rounding leaves is at most a half, and this many halves still fit i8."""


def in_digits(build: TileBuilder, weights: SSAValue) -> tuple[list[SSAValue], SSAValue]:
    """The high and the low digit, and for each row what one step of the high digit is worth."""
    f = build.apply
    largest = build.reduce("max", f("abs", weights), 1)
    unit = f("max", f("div", largest, _LARGEST), SMALLEST_SCALE)
    steps = f("div", weights, unit)
    high = f("round", steps)
    low = f("round", f("mul", f("sub", steps, high), _BASE))
    return [build.cast(digit, Element.I8) for digit in (high, low)], unit


def from_digits(build: TileBuilder, products: Sequence[SSAValue], unit: SSAValue) -> SSAValue:
    high, low = (build.cast(product, Element.F32) for product in products)
    return build.apply("mul", build.apply("add", high, build.apply("mul", low, 1 / _BASE)), unit)
