"""The element types that every level shares."""

from enum import auto
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from xdsl.dialects.utils import EnumAttribute
from xdsl.ir import SpacedOpaqueSyntaxAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.utils.str_enum import StrEnum

Array: TypeAlias = NDArray[Any]


class Element(StrEnum):
    """How one value is stored. A `bool` takes one byte, which holds 0 or 1."""

    F32 = auto()
    F16 = auto()
    BF16 = auto()
    I8 = auto()
    U8 = auto()
    I32 = auto()
    I64 = auto()
    BOOL = auto()

    @property
    def size_bytes(self) -> int:
        return _SIZE_BYTES[self]

    @property
    def is_float(self) -> bool:
        return self in (Element.F32, Element.F16, Element.BF16)

    @property
    def dtype(self) -> np.dtype[Any]:
        if self is Element.BF16:
            import ml_dtypes

            return np.dtype(ml_dtypes.bfloat16)
        return np.dtype(_NUMPY_NAMES[self])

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
}
_SIZE_BYTES = dict(zip(_NUMPY_NAMES, (4, 2, 2, 1, 1, 4, 8, 1), strict=True))


@irdl_attr_definition
class ElementAttr(EnumAttribute[Element], SpacedOpaqueSyntaxAttribute):
    name = "model.element"
