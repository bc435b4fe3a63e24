"""Views of memory, and the checked accesses through them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from xdsl.ir import Operation

from ...common.diagnostics import error_at
from ...common.elements import Array, Element
from ...model import packed_type
from ..memory import FreshViewOp, PackedViewOp
from .tiles import dtype_of


@dataclass
class Memory:
    """The elements of a tensor, in one dimension."""

    elements: Array
    label: str
    is_written: bool = False

    def expect_inside(self, op: Operation, first: int, last: int) -> None:
        if first < 0 or last >= len(self.elements):
            outside = first if first < 0 else last
            raise error_at(
                op,
                f"{op.name} reaches element {outside} of {self.label}, "
                f"which has {len(self.elements)} elements",
            )


@dataclass(frozen=True)
class View:
    memory: Memory
    offset: int
    shape: Sequence[int]
    strides: Sequence[int]

    def extents(self, position: Sequence[int], size: Sequence[int]) -> tuple[int, int]:
        """How many of the wanted rows and columns lie before the view's edges."""
        rows = min(size[0], self.shape[-2] - position[-2])
        columns = min(size[1], self.shape[-1] - position[-1])
        return max(rows, 0), max(columns, 0)

    def moved(self, elements: int) -> "View":
        return replace(self, offset=self.offset + elements)

    def window(self, op: Operation, position: Sequence[int], extents: Sequence[int]) -> Array:
        """The rows and columns from a position on. The array shares the view's memory."""
        elements = self.memory.elements
        if 0 in extents:
            return np.empty(extents, elements.dtype)
        start = self.offset
        for index, stride in zip(position, self.strides, strict=True):
            start += index * stride
        first = start
        last = start
        byte_strides: list[int] = []
        for extent, stride in zip(extents, self.strides[-2:], strict=True):
            first += min((extent - 1) * stride, 0)
            last += max((extent - 1) * stride, 0)
            byte_strides.append(stride * elements.itemsize if extent > 1 else 0)
        self.memory.expect_inside(op, first, last)
        start_byte = start * elements.itemsize
        return np.ndarray(tuple(extents), elements.dtype, elements, start_byte, byte_strides)

    def read(self, op: Operation, position: Sequence[int], size: Sequence[int]) -> Array:
        window = self.window(op, position, self.extents(position, size))
        # Memory that the launch cannot change needs no copy.
        return window.copy() if self.memory.is_written else window

    def write(self, op: Operation, position: Sequence[int], values: Array) -> None:
        rows, columns = self.extents(position, values.shape)
        self.window(op, position, (rows, columns))[...] = values[:rows, :columns]


def fresh_memory(op: Operation, element: Element, count: int) -> Memory:
    """Floats start as NaN, so that reading them too early shows."""
    elements = np.full(count, np.nan if element.is_float else 0, dtype_of(element))
    return Memory(elements, f"a {op.name}", True)


def fresh_view(op: FreshViewOp) -> View:
    rows, columns = op.holds.shape
    memory = fresh_memory(op, op.holds.element, rows * columns)
    return View(memory, 0, (rows, columns), (columns, 1))


def unpacked_view(op: PackedViewOp, packed: Memory) -> View:
    """A view of the row-major matrix that a packed one stands for."""
    type = packed_type(op.result.type.element_attr.data, *op.shape)
    blocks, height, width = (size for size in type.shape if isinstance(size, int))
    count = blocks * height * width
    packed.expect_inside(op, 0, count - 1)
    matrix = packed.elements[:count].reshape(blocks, height, width).swapaxes(0, 1)
    return View(Memory(matrix.reshape(-1), packed.label), 0, op.shape, (blocks * width, 1))
