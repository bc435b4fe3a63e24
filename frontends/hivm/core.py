"""Builds the code of one core, and keeps what each HIVM value has become."""

from __future__ import annotations

import math
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

from xdsl.dialects.builtin import i1
from xdsl.ir import Block, SSAValue

from ...dialects import aicore
from ...dialects.aicore import Memory, Pipe
from ...dialects.aicore.builder import NumberTooLarge
from ...dialects.aicore.hardware import BLOCK_BYTES
from ...dialects.common.elements import Element
from ...dialects.common.emitter import Index, Int, aligned, bounds, compute, item
from .ir import Op, Region, Unsupported, Value
from .views import View, width_of

Converter = Callable[["Core", Op], None]

_LIBRARY_FLAG_ID = 7
"""The vendor's compiler leaves this id to its library."""
_MAX_UNROLLED_TRIPS = 8
_TERMINATORS = ("scf.yield", "scf.condition", "func.return")


class Core(aicore.AICoreBuilder):
    """An integer or the bits of a float become an `Int`, and a memref becomes a `View`.

    Registers have 64 bits, so a narrower integer may have rubbish above its width. That does not
    harm a sum or a product. `scalar` removes it for the operations that it would harm.
    """

    def __init__(self, block: Block, converters: Mapping[str, Converter], free_ub_address: int):
        super().__init__(block.add_op)
        self.block_index: Int = 0
        """What `get_block_idx` gives."""
        self.sub_block_count = 1
        self.on_definition: dict[Value, Callable[[], None]] = {}
        self._converters = converters
        self._free_ub_address = free_ub_address
        self._known: dict[Value, Int | View] = {}
        self._wrapped: dict[tuple[Index, int], Int] = {}
        self._memories: dict[Memory, aicore.BufferOp] = {}

    # Operations and their values

    def convert(self, region: Region, arguments: Sequence[Int | View] = ()) -> list[Value]:
        """Returns the operands of the region's terminator."""
        for argument, meaning in zip(region.arguments, arguments, strict=True):
            self.define(argument, meaning)
        for op in region.ops:
            if op.name in _TERMINATORS:
                return op.operands
            if op.name not in self._converters:
                raise op.error(f"the vendor's {op.name} is not supported")
            self.location = op.location
            try:
                self._converters[op.name](self, op)
            except (Unsupported, NumberTooLarge) as reason:
                raise op.error(f"this {op.name} is not supported: {reason}") from None
            except (ValueError, LookupError, ArithmeticError):
                # The text was only read, not verified, so anything may be missing.
                raise op.error(f"this {op.name} has wrong operands or attributes") from None
        return []

    def define(self, value: Value, meaning: Int | View) -> None:
        self._known[value] = meaning
        if value in self.on_definition:
            self.on_definition[value]()

    def view(self, value: Value) -> View:
        meaning = self._known[value]
        if not isinstance(meaning, View):
            raise Unsupported(f"%{value.name} must be a memref")
        return meaning

    def views(self, op: Op, group: str) -> list[View]:
        return [self.view(value) for value in op.group(group)]

    def operand(self, value: Value) -> Int | View:
        return self.view(value) if value.is_memref else self.scalar(value)

    def raw(self, value: Value) -> Int:
        """Only the bits within the value's width are right."""
        meaning = self._known[value]
        if isinstance(meaning, View):
            raise Unsupported(f"%{value.name} must be a scalar")
        return self.select(meaning, 1, 0) if _is_condition(meaning) else meaning

    def scalar(self, value: Value | int) -> Int:
        """As a signed number, except that an i1 is 0 or 1."""
        if isinstance(value, int):
            return value
        return self.wrap(self.raw(value), width_of(value.type))

    def condition(self, value: Value) -> Int:
        meaning = self._known[value]
        if not isinstance(meaning, View) and _is_condition(meaning):
            return meaning
        return compute("ne", self.scalar(value), 0)

    def wrap(self, number: Int, width: int) -> Int:
        low, high = bounds(number)
        if width == 1:
            return number if low >= 0 and high <= 1 else compute("andi", number, 1)
        limit = 2 ** (width - 1)
        if -limit <= low and high < limit:
            return number
        if isinstance(number, int):
            return (number + limit) % (2 * limit) - limit
        if width == 64:
            # It may have wrapped, so its range no longer holds.
            may_wrap = any(math.isfinite(x) and not -limit <= x < limit for x in (low, high))
            return replace(number, low=-math.inf, high=math.inf) if may_wrap else number
        if (number, width) not in self._wrapped:
            result = compute("shrsi", compute("shli", number, 64 - width), 64 - width)
            assert isinstance(result, Index)
            # A power of two still divides it, which is what shows that an address is aligned.
            self._wrapped[number, width] = replace(result, divisor=math.gcd(number.divisor, limit))
        return self._wrapped[number, width]

    def all_of(self, conditions: Iterable[Int]) -> Int:
        result: Int = 1
        for condition in conditions:
            if condition == 0:
                return 0
            if isinstance(condition, Index):
                result = condition if result == 1 else compute("andi", result, condition)
        return result

    # Memory

    def memory(self, memory: Memory, end_bytes: int) -> SSAValue:
        """One buffer stands for all that is used of a memory, since HIVM selects addresses."""
        if memory not in self._memories:
            self._memories[memory] = self.emit(aicore.BufferOp(memory, 0, address=0), depth=0)
            self._memories[memory].result.name_hint = str(memory)
        self._memories[memory].grow_to(aligned(end_bytes, memory.alignment_bytes))
        return self._memories[memory].result

    def spare_ub(self, type: str, length: int) -> View:
        """Room above the vendor's buffers, for an expansion that differs from its library's."""
        start = aligned(self._free_ub_address, BLOCK_BYTES)
        buffer = self.memory(Memory.UB, start + length * width_of(type) // 8)
        return View(buffer, type, start, 0, (length,), (1,))

    def load(self, view: View) -> Index:
        """The view's first element."""
        element = Element.I8 if view.moved_as is Element.U8 else view.moved_as
        op = self.emit(aicore.ScalarLoadOp(element, view.buffer, item(view.start_bytes)))
        limit = 2 ** (view.width - 1)
        return self.index(op.result, -limit, limit - 1)

    def store(self, view: View, number: Int) -> None:
        number = self.wrap(number, view.width)
        if isinstance(number, int) and not -(2**31) <= number < 2**31:
            number = self.index(self.value(number))  # Only a register holds 64 bits.
        self.issue(aicore.ScalarStoreOp, [view.moved_as], [view.address], value=number)

    # The habits of the vendor's library

    def hand_over(self, source: Pipe, destination: Pipe) -> None:
        self.set_flag(source, destination, _LIBRARY_FLAG_ID)
        self.wait_flag(source, destination, _LIBRARY_FLAG_ID)

    @contextmanager
    def scalar_code_for(self, pipe: Pipe) -> Generator[None]:
        """Scalar accesses that take the place of an instruction of this pipe."""
        self.hand_over(pipe, Pipe.S)
        yield
        self.hand_over(Pipe.S, pipe)

    def trips(self, stop: Int, step: int = 1) -> Iterator[Int]:
        """The counter of a loop from 0. A short loop is unrolled, as a C++ compiler would do."""
        if isinstance(stop, int) and stop <= _MAX_UNROLLED_TRIPS * step:
            yield from range(0, stop, step)
        else:
            with self.loop(0, stop, step) as counter:
                yield counter

    def fold(self, stop: Int, initial: Int, step: Callable[[Int, Int], Int]) -> Int:
        """A loop from 0 that carries one number. `step` gets the counter and that number."""
        (result,) = self.fold_several(stop, [initial], lambda i, carried: [step(i, *carried)])
        return result

    def fold_several(
        self, stop: Int, initial: Sequence[Int], step: Callable[[Int, Sequence[Int]], Sequence[Int]]
    ) -> Sequence[Int]:
        if isinstance(stop, int) and stop <= _MAX_UNROLLED_TRIPS:
            for counter in range(stop):
                initial = step(counter, initial)
            return initial

        def body(counter: Int, registers: Sequence[SSAValue]) -> list[SSAValue]:
            return [self.value(x) for x in step(counter, [self.index(x) for x in registers])]

        results = self.carry(0, stop, 1, [self.value(x) for x in initial], body)
        return [self.index(result) for result in results]

    def positions(self, sizes: Sequence[Int]) -> Iterator[tuple[Int, ...]]:
        """The counters of a nest of loops. Only the innermost may be unrolled."""
        if not sizes:
            yield ()
        elif len(sizes) == 1:
            yield from ((counter,) for counter in self.trips(sizes[0]))
        else:
            with self.loop(0, sizes[0]) as counter:
                yield from ((counter, *inner) for inner in self.positions(sizes[1:]))


def _is_condition(meaning: Int) -> bool:
    """Whether it has aicore's type i1, on which there is no arithmetic."""
    return isinstance(meaning, Index) and meaning.value.type == i1
