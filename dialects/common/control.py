"""Operations on control flow that the tile and aicore dialects both have."""

from typing import Self

from xdsl.dialects import scf
from xdsl.dialects.builtin import i1
from xdsl.ir import Operation, SSAValue
from xdsl.parser import Parser
from xdsl.printer import Printer

from .operations import SlottedOp, item_at, operand_at
from .syntax import (
    Item,
    expect_indices,
    parse_item,
    parse_items,
    parse_operand,
    print_parts,
    require,
)

MAX_PROGRAMS = 2**31 - 2
UNBOUNDED = 2**62
"""The end of a loop that only a `continue_if` stops."""


class ContinueIfBase(SlottedOp):
    condition = operand_at(0)

    def __init__(self, condition: SSAValue):
        super().__init__([condition])

    def verify_(self) -> None:
        require(
            len(self.items) == 1 and self.operand_types == (i1,), f"{self.name} takes one condition"
        )
        loop = self.parent_op()
        require(
            isinstance(loop, scf.ForOp) and early_exit(loop) is self,
            f"{self.name} must stand directly in an scf.for, and only once",
        )

    @classmethod
    def parse_syntax(cls, parser: Parser) -> Self:
        return cls(parse_operand(parser))

    def print_syntax(self, printer: Printer) -> None:
        print_parts(printer, " ", self.condition)


def early_exit(loop: Operation) -> ContinueIfBase | None:
    """The operation that may end this loop before its counter does."""
    body = loop.regions[0].block
    return next((op for op in body.ops if isinstance(op, ContinueIfBase)), None)


class ProgramBase(SlottedOp):
    number = item_at(0)

    def __init__(self, number: Item, size_x: Item, size_y: Item):
        super().__init__([number, size_x, size_y])

    def verify_(self) -> None:
        require(len(self.items) == 3, f"{self.name} takes a number and two sizes")
        expect_indices(self, self.items)

    @classmethod
    def parse_syntax(cls, parser: Parser) -> Self:
        number = parse_item(parser)
        parser.parse_keyword("of")
        sizes = parse_items(parser)
        if len(sizes) != 2:
            parser.raise_error("give the sizes of the grid's first two axes")
        return cls(number, *sizes)

    def print_syntax(self, printer: Printer) -> None:
        print_parts(printer, " ", self.number, " of ", self.items[1:])
