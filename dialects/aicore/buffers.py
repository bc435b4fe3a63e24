"""Buffers in a core's memories, and the slots that they rotate through."""

from typing import Self

from xdsl.dialects.builtin import IndexType
from xdsl.ir import Operation
from xdsl.irdl import (
    irdl_op_definition,
    result_def,
    traits_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer

from ..common.operations import AllocatesResult, SlottedOp, item_at
from ..common.scalar_facts import HasRange
from ..common.syntax import (
    ABSENT,
    Item,
    integers,
    parse_operand,
    print_parts,
    require,
)
from ..common.traversal import walk
from .hardware import BufferType, Memory, Unit
from .structure import is_in_mix_kernel, require_unit


@irdl_op_definition
class RotateOp(SlottedOp, HasRange):
    """Gives 0, 1, ... up to one below its period and then starts again, one step each time it runs.

    Each core counts for itself, from 0 at the start of the kernel.

        %slot = aicore.rotate 2
    """

    name = "aicore.rotate"
    result = result_def(IndexType)
    traits = traits_def(AllocatesResult())

    def __init__(self, period: int):
        super().__init__([period], [IndexType()])

    @property
    def period(self) -> int:
        return self.numbers[0]

    def result_range(self) -> tuple[float, float]:
        return 0, self.period - 1

    def verify_(self) -> None:
        require(len(self.literals) == 1 and self.period > 0, "the period must be at least 1")

    @classmethod
    def parse_syntax(cls, parser: Parser) -> Self:
        return cls(parser.parse_integer())

    def print_syntax(self, printer: Printer) -> None:
        printer.print_string(f" {self.period}")


@irdl_op_definition
class BufferOp(SlottedOp):
    """Names bytes of an on-chip memory or of scratch. Its contents last for one run of its block.

    `at` is the aligned byte address, which `aicore-allocate` fills in. With `slot`, which must come
    from an `aicore.rotate`, there is one copy for each slot, one after another.

        %t = aicore.buffer ub 8192 slot %slot at 16384
    """

    name = "aicore.buffer"
    result = result_def(BufferType)
    traits = traits_def(AllocatesResult())
    slot = item_at(2)

    def __init__(
        self, memory: Memory, size_bytes: int, slot: Item = ABSENT, address: int | None = None
    ):
        items = [size_bytes, ABSENT if address is None else address, slot]
        super().__init__(items, [BufferType.of(memory)])

    @property
    def memory(self) -> Memory:
        return self.result.type.memory.data

    @property
    def size_bytes(self) -> int:
        return self.numbers[0]

    def grow_to(self, size_bytes: int) -> None:
        self.literals = integers([max(size_bytes, self.size_bytes), *self.numbers[1:]])

    @property
    def address(self) -> int | None:
        address = self.numbers[1]
        return None if address == ABSENT else address

    @property
    def rotation(self) -> RotateOp | None:
        owner = self.operands[0].owner if self.operands else None
        return owner if isinstance(owner, RotateOp) else None

    @property
    def total_bytes(self) -> int:
        return self.size_bytes * (self.rotation.period if self.rotation else 1)

    def verify_(self) -> None:
        require(self.memory is not Memory.GM, "gm buffers are a kernel's parameters")
        # The other kind of core names these too, as the goal of a direct transfer.
        is_shared = self.memory in (Memory.UB, Memory.L1) and is_in_mix_kernel(self)
        require_unit(self, Unit.MIX if is_shared else self.memory.unit)
        require(
            len(self.items) == 3 and (self.rotation is not None or self.slot == ABSENT),
            "a buffer's slot must be the result of an aicore.rotate",
        )
        alignment = self.memory.alignment_bytes
        for what, value in (("size", self.size_bytes), ("address", self.address or 0)):
            require(
                value >= 0 and value % alignment == 0,
                f"the {what} of a buffer in {self.memory} must be a multiple of {alignment} bytes, "
                f"not {value}",
            )

    @classmethod
    def parse_syntax(cls, parser: Parser) -> Self:
        memory = parser.parse_str_enum(Memory)
        size_bytes = parser.parse_integer()
        slot = parse_operand(parser) if parser.parse_optional_keyword("slot") else ABSENT
        address = parser.parse_integer() if parser.parse_optional_keyword("at") else None
        return cls(memory, size_bytes, slot, address)

    def print_syntax(self, printer: Printer) -> None:
        printer.print_string(f" {self.memory} {self.size_bytes}")
        if self.operands:
            print_parts(printer, " slot ", self.slot)
        if self.address is not None:
            printer.print_string(f" at {self.address}")


def scratch_end(root: Operation) -> int:
    """The first address of scratch above all the buffers in a kernel or a module."""
    buffers = (op for op in walk(root) if isinstance(op, BufferOp) and op.memory is Memory.SCRATCH)
    return max(((op.address or 0) + op.total_bytes for op in buffers), default=0)


def share_bytes(a: BufferOp, b: BufferOp) -> bool:
    start = a.address or 0
    other = b.address or 0
    meet = start < other + b.total_bytes and other < start + a.total_bytes
    return a is not b and a.memory is b.memory and meet


BUFFERS: list[type[Operation]] = [BufferOp, RotateOp]
