"""Passes values through selects, branches and loops, which in aicore carry only integers."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from xdsl.ir import SSAValue

from ...dialects.aicore.hardware import BLOCK_BYTES
from ...dialects.common.emitter import Int, divisor
from .core import Core
from .ir import MemRefType, Unsupported, Value
from .views import View, width_of


def select_view(core: Core, condition: Int, a: View, b: View) -> View:
    _expect_one_buffer(a, b)

    def select_each(of_a: Sequence[Int], of_b: Sequence[Int]) -> tuple[Int, ...]:
        return tuple(core.select(condition, x, y) for x, y in zip(of_a, of_b, strict=True))

    return replace(
        a,
        base_bytes=core.select(condition, a.base_bytes, b.base_bytes),
        offset=core.select(condition, a.offset, b.offset),
        sizes=select_each(a.sizes, b.sizes),
        strides=select_each(a.strides, b.strides),
    )


def _expect_one_buffer(a: View, b: View) -> None:
    if a.buffer is not b.buffer:
        raise Unsupported("it chooses between two arguments' memories at run time")


class Carrier:
    """Turns values into registers and back. A memref may move, but it must keep its layout.

    It learns each layout from the first values that it packs, which must come before any unpacking.
    """

    def __init__(self, core: Core):
        self.core = core
        self._types: list[str] = []
        self._layouts: dict[int, View] = {}

    def pack(self, values: Sequence[Value]) -> list[SSAValue]:
        types = [value.type for value in values]
        if self._types and len(types) != len(self._types):
            raise Unsupported("its regions give different numbers of values")
        self._types = types
        numbers: list[Int] = []
        for position, value in enumerate(values):
            if value.is_memref:
                numbers += self._numbers_of(position, value)
            else:
                numbers.append(self.core.scalar(value))
        return [self.core.value(number) for number in numbers]

    def unpack(self, registers: Sequence[SSAValue]) -> list[Int | View]:
        remaining = iter(registers)
        return [self._meaning(position, remaining) for position in range(len(self._types))]

    def _numbers_of(self, position: int, value: Value) -> list[Int]:
        view = self.core.view(value)
        layout = self._layouts.setdefault(position, view)
        _expect_one_buffer(view, layout)
        if (view.sizes, view.strides) != (layout.sizes, layout.strides):
            raise Unsupported(f"the sizes or strides of %{value.name} change at run time")
        if divisor(view.base_bytes) % _base_alignment(layout):
            raise Unsupported(f"%{value.name} may not start at a block")
        if MemRefType.of(value.type).has_dynamic_offset:
            return [view.base_bytes, view.offset]
        return [view.base_bytes]

    def _meaning(self, position: int, registers: Iterator[SSAValue]) -> Int | View:
        core = self.core
        type = self._types[position]
        if position not in self._layouts:
            limit = 2 ** (width_of(type) - 1)
            low, high = (0, 1) if type == "i1" else (-limit, limit - 1)
            return core.index(next(registers), low, high)
        layout = self._layouts[position]
        base_bytes = core.index(next(registers), multiple=_base_alignment(layout))
        if MemRefType.of(type).has_dynamic_offset:
            return replace(layout, base_bytes=base_bytes, offset=core.index(next(registers)))
        return replace(layout, base_bytes=base_bytes)


def _base_alignment(view: View) -> int:
    return 1 if view.memory.is_global else BLOCK_BYTES
