"""An emitter that also knows buffers, instructions and windows on global memory."""

from collections.abc import Generator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TypeVar

from xdsl.ir import SSAValue

from ...dialects import aicore
from ...dialects.aicore import Memory
from ...dialects.common.elements import Element
from ...dialects.common.emitter import Emitter, Int, aligned, item
from ...dialects.common.syntax import ABSENT

Location = tuple[SSAValue, Int]
"""A buffer and a byte offset."""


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

    @property
    def start(self) -> Location:
        return self.buffer, self.offset * self.element.size_bytes

    def stride_bytes(self, side: int) -> Int:
        return self.strides[side] * self.element.size_bytes

    def transposed(self) -> "Window":
        return replace(self, strides=swapped(self.strides), extents=swapped(self.extents))

    def row(self, row: Int) -> "Window":
        return replace(
            self, offset=self.offset + row * self.strides[0], extents=(1, self.extents[1])
        )


class NumberTooLarge(Exception):
    """A number that is known at compile time does not fit the scalar unit's 64 bits."""


def fitting(number: Int) -> Int:
    if isinstance(number, int) and not ABSENT < number < 2**63:
        raise NumberTooLarge(f"leads to the number {number}, which does not fit 64 bits")
    return number


class CoreEmitter(Emitter):
    def value(self, x: Int) -> SSAValue:
        is_register_value = isinstance(x, int) and -(2**63) <= x < 0
        return super().value(x if is_register_value else fitting(x))

    def buffer(self, memory: Memory, size_bytes: int) -> SSAValue:
        # Whole rows of banks, so that both slots of a large buffer meet the same ones.
        granule = 512 if size_bytes >= 2048 or memory.is_global else memory.alignment_bytes
        result = self.emit(aicore.BufferOp(memory, aligned(size_bytes, granule))).result
        result.name_hint = f"{memory}_"
        return result

    def issue(
        self,
        instruction: type[aicore.Instruction],
        elements: Sequence[Element],
        locations: Sequence[Location],
        scalar: float | None = None,
        **fields: Int,
    ) -> None:
        addresses = [(buffer, item(fitting(offset))) for buffer, offset in locations]
        items = {name: item(fitting(value)) for name, value in fields.items()}
        self.emit(instruction(elements, addresses, scalar, **items))

    @contextmanager
    def disjoint(self) -> Generator[None]:
        with self.block() as block:
            yield
        ops = [op for op in block.ops if isinstance(op, aicore.Instruction) or op.regions]
        if len(ops) > 1 or any(op.regions for op in ops):
            self.emit(aicore.DisjointOp(block))
        else:
            for op in list(block.ops):
                op.detach()
                self.emit(op)

    @contextmanager
    def disjoint_loop(self, start: Int, stop: Int, step: int = 1) -> Generator[Int]:
        with self.disjoint(), self.loop(start, stop, step) as counter:
            yield counter
