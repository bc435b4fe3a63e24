"""Builds the code of a core: its buffers, instructions and flags."""

from collections.abc import Generator, Sequence
from contextlib import contextmanager

from xdsl.ir import SSAValue

from ..common.elements import Element
from ..common.emitter import Emitter, Int, aligned, item
from ..common.syntax import ABSENT
from .buffers import BufferOp
from .hardware import Memory, Pipe
from .instruction import Instruction
from .structure import DisjointOp
from .sync import PipeBarrierOp, SetFlagOp, WaitFlagOp

ByteAddress = tuple[SSAValue, Int]
"""A buffer and a byte offset."""


class NumberTooLarge(Exception):
    """A number that is known at compile time does not fit the scalar unit's 64 bits."""


def fitting(number: Int) -> Int:
    if isinstance(number, int) and not ABSENT < number < 2**63:
        raise NumberTooLarge(f"leads to the number {number}, which does not fit 64 bits")
    return number


class AICoreBuilder(Emitter):
    """Hands each new operation, at `location`, to `insert`.

    An `Int` is a Python integer or a run-time index, such as one from `loop` or `index(value)`.
    """

    def value(self, x: Int) -> SSAValue:
        is_register_value = isinstance(x, int) and -(2**63) <= x < 0
        return super().value(x if is_register_value else fitting(x))

    def buffer(self, memory: Memory, size_bytes: int) -> SSAValue:
        # Whole rows of banks, so that both slots of a large buffer meet the same ones.
        granule = 512 if size_bytes >= 2048 or memory.is_global else memory.alignment_bytes
        result = self.emit(BufferOp(memory, aligned(size_bytes, granule))).result
        result.name_hint = f"{memory}_"
        return result

    def issue(
        self,
        instruction: type[Instruction],
        elements: Sequence[Element],
        addresses: Sequence[ByteAddress],
        scalar: float | None = None,
        **fields: Int,
    ) -> Instruction:
        slots = [(buffer, item(fitting(offset))) for buffer, offset in addresses]
        items = {name: item(fitting(value)) for name, value in fields.items()}
        return self.emit(instruction(elements, slots, scalar, **items))

    def set_flag(self, source: Pipe, destination: Pipe, id: Int) -> None:
        self.emit(SetFlagOp(source, destination, item(id)))

    def wait_flag(self, source: Pipe, destination: Pipe, id: Int) -> None:
        self.emit(WaitFlagOp(source, destination, item(id)))

    def pipe_barrier(self, pipe: Pipe) -> None:
        self.emit(PipeBarrierOp(pipe))

    @contextmanager
    def disjoint(self) -> Generator[None]:
        with self.block() as block:
            yield
        ops = [op for op in block.ops if isinstance(op, Instruction) or op.regions]
        if len(ops) > 1 or any(op.regions for op in ops):
            self.emit(DisjointOp(block))
        else:
            for op in list(block.ops):
                op.detach()
                self.emit(op)

    @contextmanager
    def disjoint_loop(self, start: Int, stop: Int, step: int = 1) -> Generator[Int]:
        with self.disjoint(), self.loop(start, stop, step) as counter:
            yield counter
