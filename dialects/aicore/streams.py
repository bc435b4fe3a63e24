"""Tasks beside the AI Cores, on the AICPU and the SDMA engine, and the events that order them."""

from collections.abc import Sequence
from typing import ClassVar, Self

from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import irdl_op_definition, prop_def
from xdsl.parser import Parser
from xdsl.printer import Printer

from ..common.elements import Element
from ..common.kernels import InvocationBase
from ..common.syntax import Item, parse_item, print_parts, require
from .hardware import EVENT_IDS, PIPES, Memory, Pipe, PipeAttr, Unit, memory_of
from .instruction import Field, Instruction, Role, each_of
from .structure import KernelOp, accepts_tensor, require_in_kernel, unit_around
from .sync import SyncOp

ON_HOST, IN_ORDER, BESIDE = "on_host", "in_order", "beside"


@irdl_op_definition
class TaskOp(InvocationBase):
    """Runs an `aicpu` or `sdma` kernel, on one block.

    `in_order` runs it between the launches before and after it. `on_host` does so too, but its
    data go to the host and back. `beside` starts it on another stream together with the next
    launch, so that only events order the two. A launch has at most one of each kind beside it.

        aicore.task beside @tiling(%lengths, %plan) blocks 1
    """

    name = "aicore.task"
    KERNEL: ClassVar = KernelOp
    timing = prop_def(StringAttr)

    def __init__(
        self,
        callee: str,
        arguments: Sequence[Item],
        blocks: Item = 1,
        nodes: Sequence[str] = (),
        timing: str = IN_ORDER,
    ):
        super().__init__(callee, arguments, blocks, nodes)
        self.timing = StringAttr(timing)

    def accepts(self, parameter: Attribute, argument: SSAValue) -> bool:
        return accepts_tensor(parameter, argument)

    def verify_(self) -> None:
        super().verify_()
        kernel = self.find_kernel()
        assert isinstance(kernel, KernelOp)
        require(unit_around(self) is None, "a kernel cannot start a task")
        require(
            not kernel.unit.data.is_core and self.blocks == 1,
            "aicore.task runs an aicpu or sdma kernel, on 1 block",
        )
        require(
            self.timing.data in (ON_HOST, IN_ORDER, BESIDE),
            f"a task runs {ON_HOST}, {IN_ORDER} or {BESIDE}, not {self.timing.data}",
        )

    @classmethod
    def parse_syntax(cls, parser: Parser) -> Self:
        timing = parser.parse_identifier()
        op = super().parse_syntax(parser)
        op.timing = StringAttr(timing)
        return op

    def print_syntax(self, printer: Printer) -> None:
        printer.print_string(f" {self.timing.data}")
        super().print_syntax(printer)


@irdl_op_definition
class NotifyOp(SyncOp):
    """Writes an event's word in global memory, once all earlier work of the pipe is complete.

    Events start out clear in each launch, and only one notify may set each.

        aicore.notify mte2 id 3
    """

    name = "aicore.notify"
    pipe = prop_def(PipeAttr)

    def __init__(self, pipe: Pipe, id: Item):
        super().__init__([id], properties={"pipe": PipeAttr(pipe)})

    def verify_(self) -> None:
        unit = self.single_unit()
        require(self.pipe.data in PIPES[unit], f"a {unit} core has no pipe {self.pipe.data}")
        self.expect_id(EVENT_IDS)

    @classmethod
    def parse_syntax(cls, parser: Parser) -> Self:
        pipe = parser.parse_str_enum(Pipe)
        parser.parse_keyword("id")
        return cls(pipe, parse_item(parser))

    def print_syntax(self, printer: Printer) -> None:
        print_parts(printer, f" {self.pipe.data} id ", self.id)


@irdl_op_definition
class WaitEventOp(SyncOp):
    """Polls an event's word, and issues nothing until it is set. Any number of cores may wait.

    aicore.wait_event id 3
    """

    name = "aicore.wait_event"

    def __init__(self, id: Item):
        super().__init__([id])

    def verify_(self) -> None:
        require_in_kernel(self)
        self.expect_id(EVENT_IDS)

    @classmethod
    def parse_syntax(cls, parser: Parser) -> Self:
        parser.parse_keyword("id")
        return cls(parse_item(parser))

    def print_syntax(self, printer: Printer) -> None:
        print_parts(printer, " id ", self.id)


@irdl_op_definition
class ScalarStoreOp(Instruction):
    """The scalar unit writes one element to global memory or UB, and waits for it.

    The value of a float is its bits. In global memory, an AI Core writes back its whole cache line
    of 64 bytes, so the store races with any other core's access to that line. In a mix kernel such
    a store stands inside `aicore.on`. An i64 may have 64 bits, if it is a run-time value.

        aicore.scalar_store i32 %plan[4] value=%splits
    """

    name = "aicore.scalar_store"
    PIPE: ClassVar = Pipe.S
    TYPES: ClassVar = each_of(*Element)
    ROLES: ClassVar = (Role("destination", (Memory.GM, Memory.UB)),)
    FIELDS: ClassVar = (Field("value", 2**31 - 1, low=-(2**31)),)

    @property
    def unit(self) -> Unit:
        if memory_of(self.destination) is Memory.UB:
            return Unit.VECTOR
        return unit_around(self) or Unit.AICPU

    def alignment_of(self, role: Role, memory: Memory) -> int:
        return self.types[0].size_bytes if memory is Memory.UB and self.types else 1

    def check(self) -> None:
        require(
            self.unit not in (Unit.MIX, Unit.SDMA),
            f"{self.name} needs one scalar unit, which the body of a {self.unit} kernel is not",
        )


@irdl_op_definition
class PrefetchOp(Instruction):
    """The SDMA engine pulls `rows` runs of `bytes` bytes, `stride` apart, into L2.

    It changes no value, so it races with nothing.

        aicore.prefetch %weight rows=96 bytes=4096 stride=12288
    """

    name = "aicore.prefetch"
    WRITES: ClassVar = False
    PIPE: ClassVar = Pipe.MTE2
    ROLES: ClassVar = (Role("source", (Memory.GM,)),)
    FIELDS: ClassVar = (
        Field("rows", 2**32 - 1, default=1),
        Field("bytes", 2**32 - 1),
        Field("stride", 2**40, default=0),
    )

    @property
    def unit(self) -> Unit:
        return Unit.SDMA

    def check(self) -> None:
        require(unit_around(self) is Unit.SDMA, f"{self.name} runs only in an sdma kernel")


STREAMS: list[type[Operation]] = [TaskOp, NotifyOp, WaitEventOp, ScalarStoreOp, PrefetchOp]
