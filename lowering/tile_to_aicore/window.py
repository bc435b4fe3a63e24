"""A window on global memory, as transfers address it."""

from dataclasses import dataclass, replace
from typing import TypeVar

from xdsl.ir import SSAValue

from ...dialects.aicore.builder import ByteAddress
from ...dialects.common.elements import Element
from ...dialects.common.emitter import Int

_T = TypeVar("_T")


def swapped(pair: tuple[_T, _T]) -> tuple[_T, _T]:
    return pair[1], pair[0]


@dataclass(frozen=True)
class Window:
    """Rows and columns of global memory. The offset and strides count elements."""

    buffer: SSAValue
    element: Element
    offset: Int
    strides: tuple[Int, Int]
    extents: tuple[Int, Int]
    bypass: Int = 0
    atomic: str | None = None
    """The function by which a store joins its values with those that are there."""
    is_ordered: bool = False
    """Whether a later run of a store may write the same bytes."""
    store_number: int | None = None
    """It ties the copies together that stand for one store."""

    @property
    def start(self) -> ByteAddress:
        return self.buffer, self.offset * self.element.size_bytes

    def stride_bytes(self, side: int) -> Int:
        return self.strides[side] * self.element.size_bytes

    def transposed(self) -> "Window":
        return replace(self, strides=swapped(self.strides), extents=swapped(self.extents))

    def row(self, row: Int) -> "Window":
        return replace(
            self, offset=self.offset + row * self.strides[0], extents=(1, self.extents[1])
        )

    def columns(self, first: Int, count: Int) -> "Window":
        return replace(
            self, offset=self.offset + first * self.strides[1], extents=(self.extents[0], count)
        )
