"""The element types that every level shares."""

import importlib
from enum import auto
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from xdsl.dialects.utils import EnumAttribute
from xdsl.ir import SpacedOpaqueSyntaxAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.utils.str_enum import StrEnum

Array: TypeAlias = NDArray[Any]


class FloatLimits(NamedTuple):
    largest: float
    smallest_subnormal: float
    epsilon: float
    """The distance from 1 to the next float."""


class Element(StrEnum):
    """How one value is stored. A `bool` takes one byte, which holds 0 or 1.

    `f8` is e4m3: it reaches 448, and what lies beyond is NaN.
    """

    F32 = auto()
    F16 = auto()
    BF16 = auto()
    I8 = auto()
    U8 = auto()
    I32 = auto()
    I64 = auto()
    BOOL = auto()
    F8 = auto()

    @property
    def size_bytes(self) -> int:
        return _SIZE_BYTES[self]

    @property
    def is_float(self) -> bool:
        return self in (Element.F32, Element.F16, Element.BF16, Element.F8)

    @property
    def dtype(self) -> np.dtype[Any]:
        if self in (Element.BF16, Element.F8):
            import ml_dtypes

            return np.dtype(getattr(ml_dtypes, _NUMPY_NAMES[self]))
        return np.dtype(_NUMPY_NAMES[self])

    @property
    def float_limits(self) -> FloatLimits:
        info: Any = importlib.import_module("ml_dtypes").finfo(self.dtype)
        return FloatLimits(float(info.max), float(info.smallest_subnormal), float(info.eps))

    def rounded(self, number: float) -> float:
        """The float of this type that is nearest to `number`."""
        with np.errstate(over="ignore"):
            return float(np.array(number, np.float64).astype(self.dtype))

    @staticmethod
    def of(dtype: np.dtype[Any]) -> "Element | None":
        return next((e for e, name in _NUMPY_NAMES.items() if name == dtype.name), None)


_NUMPY_NAMES = {
    Element.F32: "float32",
    Element.F16: "float16",
    Element.BF16: "bfloat16",
    Element.I8: "int8",
    Element.U8: "uint8",
    Element.I32: "int32",
    Element.I64: "int64",
    Element.BOOL: "bool",
    Element.F8: "float8_e4m3fn",
}
_SIZE_BYTES = dict(zip(_NUMPY_NAMES, (4, 2, 2, 1, 1, 4, 8, 1, 1), strict=True))
QUANTIZED_RANGES = {Element.I8: (-128, 127), Element.U8: (0, 255), Element.F8: (-448, 448)}


@irdl_attr_definition
class ElementAttr(EnumAttribute[Element], SpacedOpaqueSyntaxAttribute):
    name = "model.element"


def compute_element(element: Element) -> Element:
    return Element.F32 if element.is_float or element is Element.BOOL else Element.I32
