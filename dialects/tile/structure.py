"""Kernels, launches and grids."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar, Self

from xdsl.dialects.builtin import IndexType
from xdsl.ir import (
    Attribute,
    Block,
    Region,
    SSAValue,
)
from xdsl.irdl import (
    irdl_op_definition,
    region_def,
    result_def,
    traits_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import (
    MemoryWriteEffect,
    NoTerminator,
    Pure,
    RecursiveMemoryEffect,
)

from ..common.control import ContinueIfBase, ProgramBase
from ..common.diagnostics import error_at
from ..common.kernels import InvocationBase, KernelBase
from ..common.operations import SlottedOp, item_at, operand_at
from ..common.syntax import (
    Item,
    expect_indices,
    parse_body,
    parse_item,
    parse_items,
    parse_operand,
    print_body,
    print_parts,
    require,
)
from ..model import TensorType
from .types import PointerType

WRAPPING_INTEGERS = "tile.wrapping_integers"


@irdl_op_definition
class KernelOp(KernelBase):
    """A kernel. Every block of a launch runs its body, and `tile.grid` shares the work out.

    Its parameters are pointers and indices. An i32 that overflows is a fault, unless the kernel has
    the attribute `tile.wrapping_integers`.

        tile.kernel @scale(%x: !tile.ptr<f32>, %y: !tile.ptr<f32>, %n: index) { ... }
    """

    name = "tile.kernel"

    def verify_(self) -> None:
        for type in self.body.block.arg_types:
            require(
                isinstance(type, PointerType | IndexType),
                f"a kernel's parameter is a !tile.ptr or an index, not {type}",
            )

    @classmethod
    def parse_syntax(cls, parser: Parser) -> Self:
        return cls.parse_signature_and_body(parser)

    def print_syntax(self, printer: Printer) -> None:
        self.print_signature_and_body(printer)


class _Invocation(InvocationBase):
    KERNEL: ClassVar = KernelOp

    def accepts(self, parameter: Attribute, argument: SSAValue) -> bool:
        if isinstance(argument.type, TensorType):
            return parameter == PointerType(argument.type.element_attr)
        return parameter == argument.type


@irdl_op_definition
class LaunchOp(_Invocation):
    """Runs a kernel on at most `blocks` blocks, once all earlier launches have finished.

    A block is one vector core or, if the kernel has a matmul, a cube core with its vector cores.

        tile.launch @scale(%x, %y, %n) blocks 48 nodes ["Mul_3"]
    """

    name = "tile.launch"


@irdl_op_definition
class TilingOp(_Invocation):
    """Runs a kernel of scalar code, which works a tiling out from tensor values, once.

    It takes no AI Core, and runs after all earlier launches and before all later ones.

        tile.tiling @splits(%lengths, %plan) blocks 1
    """

    name = "tile.tiling"


@irdl_op_definition
class GridOp(SlottedOp):
    """Independent work items: each index goes from 0 to below its bound, by a positive step.

    Items are dealt to the blocks in turn, the last index fastest. A grid inside a grid deals its
    items to the vector cores of one block.

        tile.grid (%i, %j) to [%rows, 4096] step [16, 512] { ... }
    """

    name = "tile.grid"
    body = region_def("single_block")
    traits = traits_def(NoTerminator(), RecursiveMemoryEffect())

    def __init__(self, bounds: Sequence[Item], steps: Sequence[Item], body: Block):
        super().__init__([*bounds, *steps], regions=[Region(body)])

    @property
    def bounds(self) -> list[Item]:
        return self.items[: len(self.body.block.args)]

    @property
    def steps(self) -> list[Item]:
        return self.items[len(self.body.block.args) :]

    def verify_(self) -> None:
        require(
            len(self.items) == 2 * len(self.body.block.args),
            "tile.grid needs one bound and one step for each index",
        )
        expect_indices(self, [*self.items, *self.body.block.args])
        require(
            all(step > 0 for step in self.steps if isinstance(step, int)),
            "the steps of tile.grid must be positive",
        )

    @classmethod
    def parse_syntax(cls, parser: Parser) -> Self:
        indices = parser.parse_comma_separated_list(
            parser.Delimiter.PAREN,
            lambda: parser.parse_argument(expect_type=False).resolve(IndexType()),
        )
        parser.parse_keyword("to")
        bounds = parse_items(parser)
        parser.parse_keyword("step")
        return cls(bounds, parse_items(parser), parse_body(parser, indices).detach_block(0))

    def print_syntax(self, printer: Printer) -> None:
        printer.print_string(" ")
        with printer.in_parens():
            printer.print_list(self.body.block.args, printer.print_ssa_value)
        print_parts(printer, " to ", self.bounds, " step ", self.steps)
        print_body(printer, self.body)


@irdl_op_definition
class VectorCoreOp(SlottedOp):
    """The number of the vector core, in a block that must have exactly so many.

    In a kernel that has this operation, each vector core does every store that it reaches, so the
    kernel must give the cores different work. What a matmul loads must not depend on the number.

        %core = tile.vector_core of 2
    """

    name = "tile.vector_core"
    result = result_def(IndexType)
    traits = traits_def(Pure())

    def __init__(self, count: int):
        super().__init__([count], [IndexType()])

    @property
    def count(self) -> int:
        return self.numbers[0]

    def expect_count(self, count: int) -> None:
        if count != self.count:
            raise error_at(
                self,
                f"this kernel shares its work between {self.count} vector cores, but its blocks "
                f"have {count} on this target; compile the kernel for it",
            )

    @classmethod
    def parse_syntax(cls, parser: Parser) -> Self:
        parser.parse_keyword("of")
        return cls(parser.parse_integer())

    def print_syntax(self, printer: Printer) -> None:
        printer.print_string(f" of {self.count}")


@irdl_op_definition
class ContinueIfOp(ContinueIfBase):
    """If the condition is false, this trip of the `scf.for` around it is the last one.

    The trip still runs to its end. That makes a `while` loop.

        tile.continue_if %more
    """

    name = "tile.continue_if"


@irdl_op_definition
class ProgramOp(ProgramBase):
    """Says which program of a Triton grid the operations after it belong to.

    It becomes `aicore.program`, which lets the race check tell the programs apart.

        tile.program %number of [%size_x, %size_y]
    """

    name = "tile.program"


@irdl_op_definition
class MeetOp(SlottedOp):
    """Waits until the block of this number on every other chip of a group has come here too.

    What any of them has stored in the window before, all may read afterwards. This chip has the
    given rank, among so many chips from the first on.

        tile.meet %window rank %rank from %first among 8
    """

    name = "tile.meet"
    window = operand_at(0)
    rank = item_at(1)
    first_chip = item_at(2)
    among = item_at(3)
    traits = traits_def(MemoryWriteEffect())

    def verify_(self) -> None:
        require(
            len(self.items) == 4
            and bool(self.operands)
            and isinstance(self.window.type, PointerType),
            "tile.meet needs a pointer, a rank, a first chip and a number of chips",
        )
        expect_indices(self, self.items[1:])

    @classmethod
    def parse_syntax(cls, parser: Parser) -> Self:
        items: list[Item] = [parse_operand(parser)]
        for keyword in ("rank", "from", "among"):
            parser.parse_keyword(keyword)
            items.append(parse_item(parser))
        return cls(items)

    def print_syntax(self, printer: Printer) -> None:
        print_parts(printer, " ", self.window, " rank ", self.rank)
        print_parts(printer, " from ", self.first_chip, " among ", self.among)
