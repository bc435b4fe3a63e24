"""What a core's scalar unit does besides arithmetic: identities, loads and checks of indices."""

from typing import Self

from xdsl.dialects import builtin
from xdsl.dialects.builtin import IndexType
from xdsl.ir import Operation, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import (
    MemoryReadEffect,
    Pure,
)

from ..common.control import ContinueIfBase, ProgramBase
from ..common.elements import Element, ElementAttr
from ..common.operations import SlottedOp, item_at, operand_at
from ..common.syntax import (
    INDEX,
    Item,
    expect_indices,
    parse_item,
    parse_operand,
    print_parts,
    require,
)
from .hardware import BufferType, Memory, Unit
from .structure import require_unit


class IdentityOp(IRDLOperation):
    result = result_def(IndexType)
    traits = traits_def(Pure())
    assembly_format = "attr-dict"

    def __init__(self) -> None:
        Operation.__init__(self, result_types=[INDEX])


@irdl_op_definition
class BlockIdOp(IdentityOp):
    """Which block of the launch or call this core belongs to, from 0.

    %id = aicore.block_id
    """

    name = "aicore.block_id"


@irdl_op_definition
class BlockCountOp(IdentityOp):
    """How many blocks the launch or call has.

    %count = aicore.block_count
    """

    name = "aicore.block_count"


@irdl_op_definition
class SubBlockIdOp(IdentityOp):
    """Which of its block's vector cores this is, in a mix kernel. 0 everywhere else.

    %half = aicore.sub_block_id
    """

    name = "aicore.sub_block_id"


@irdl_op_definition
class ContinueIfOp(ContinueIfBase):
    """If the condition is false, this trip of the `scf.for` around it is the last one.

    The trip still runs to its end. That makes a `while` loop.

        aicore.continue_if %more
    """

    name = "aicore.continue_if"


@irdl_op_definition
class ProgramOp(ProgramBase):
    """Says that the instructions that follow belong to this program of a Triton grid.

    Programs are numbered with the first axis fastest, and the sizes are those of the first two
    axes. Nothing orders two programs, so they race even if one core runs both. Faults name the
    program's ids. It takes no time.

        aicore.program %number of [%size_x, %size_y]
    """

    name = "aicore.program"


@irdl_op_definition
class ScalarLoadOp(SlottedOp):
    """The scalar pipe reads one element of global memory or UB at a byte offset, and waits for it.

    A float gives its bits, as a signed integer of its width. A read of global memory bypasses the
    data cache, unless it is `cached`. That cache does not see stores, so a cached read of a tensor
    that kernels may write is a fault.

        %id = aicore.scalar_load i64 %ids[%offset] cached
    """

    name = "aicore.scalar_load"
    element = prop_def(ElementAttr)
    cached = opt_prop_def(builtin.UnitAttr)
    result = result_def(IndexType)
    buffer = operand_at(0)
    offset = item_at(1)
    traits = traits_def(MemoryReadEffect())

    def __init__(self, element: Element, buffer: SSAValue, offset: Item):
        super().__init__([buffer, offset], [IndexType()], {"element": ElementAttr(element)})

    @property
    def reads_ub(self) -> bool:
        return self.buffer.type == BufferType.of(Memory.UB)

    @property
    def reads_own_results(self) -> bool:
        return self.buffer.type != BufferType.of(Memory.GM)

    def verify_(self) -> None:
        require(
            len(self.items) == 2
            and self.items[0] in self.operands[:1]
            and self.buffer.type
            in [BufferType.of(x) for x in (Memory.GM, Memory.SCRATCH, Memory.UB)],
            "aicore.scalar_load reads from gm, scratch or ub",
        )
        require(
            self.cached is None or not self.reads_own_results, "only a load from gm can be cached"
        )
        require_unit(self, Unit.VECTOR if self.reads_ub else Unit.MIX)
        expect_indices(self, self.items[1:])

    @classmethod
    def parse_syntax(cls, parser: Parser) -> Self:
        element = parser.parse_str_enum(Element)
        buffer = parse_operand(parser)
        with parser.in_square_brackets():
            load = cls(element, buffer, parse_item(parser))
        if parser.parse_optional_keyword("cached"):
            load.cached = builtin.UnitAttr()
        return load

    def print_syntax(self, printer: Printer) -> None:
        print_parts(printer, f" {self.element.data} ", self.buffer, [self.offset])
        if self.cached is not None:
            printer.print_string(" cached")


class IndexCheck(SlottedOp):
    result = result_def(IndexType)
    index = item_at(0)
    limit = item_at(1)

    def __init__(self, index: Item, limit: Item):
        super().__init__([index, limit], [IndexType()])

    def verify_(self) -> None:
        require(len(self.items) == 2, f"{self.name} takes an index and a limit")
        expect_indices(self, self.items)

    @classmethod
    def parse_syntax(cls, parser: Parser) -> Self:
        index = parse_item(parser)
        parser.parse_punctuation(",")
        return cls(index, parse_item(parser))

    def print_syntax(self, printer: Printer) -> None:
        print_parts(printer, " ", self.index, ", ", self.limit)


@irdl_op_definition
class WrapIndexOp(IndexCheck):
    """An index into an axis: a negative one counts from the end, one outside it is a fault.

    %row = aicore.wrap_index %id, 30522
    """

    name = "aicore.wrap_index"


@irdl_op_definition
class CheckIndexOp(IndexCheck):
    """The index as it is. It is a fault unless it is from 0 to below the limit.

    %block = aicore.check_index %entry, 512
    """

    name = "aicore.check_index"


SCALARS: list[type[Operation]] = [
    BlockIdOp,
    BlockCountOp,
    SubBlockIdOp,
    ContinueIfOp,
    ProgramOp,
    ScalarLoadOp,
    WrapIndexOp,
    CheckIndexOp,
]
