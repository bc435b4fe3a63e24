"""Operations on the bits of a tile's elements."""

from __future__ import annotations

from typing import Self

from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, traits_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure

from ..common.elements import Element
from ..common.operations import operand_at
from ..common.syntax import parse_operand, print_parts, require
from .compute import ComputeOp
from .types import TileOp, TileType, parse_type, tile_type


@irdl_op_definition
class BitcastOp(ComputeOp):
    """The same bits as another type of the same width.

    %bits = tile.bitcast %x : i32[16, 64]
    """

    name = "tile.bitcast"

    def verify_(self) -> None:
        (tile,) = self.operand_tiles(1)
        self.expect(self.type.element, tile.shape)
        elements = tile.element, self.type.element
        require(
            tile.element.size_bytes == self.type.element.size_bytes <= 4
            and Element.BOOL not in elements,
            f"tile.bitcast cannot turn {tile.element} into {self.type.element}",
        )


class BitwiseOp(ComputeOp):
    """Joins two tiles of i32 bit by bit. An axis of size 1 broadcasts."""

    def verify_(self) -> None:
        a, b = self.operand_tiles(2)
        self.expect(Element.I32, list(map(max, a.shape, b.shape)))
        for tile in (a, b):
            sizes = zip(tile.shape, self.type.shape, strict=True)
            require(
                tile.element is Element.I32 and all(size in (1, whole) for size, whole in sizes),
                f"{self.name} cannot combine {tile.short} with {self.type.short}",
            )


@irdl_op_definition
class AndOp(BitwiseOp):
    """The bits that are set in both i32. An axis of size 1 broadcasts.

    %y = tile.and %a, %b : i32[16, 64]
    """

    name = "tile.and"


@irdl_op_definition
class OrOp(BitwiseOp):
    """The bits that are set in either i32. An axis of size 1 broadcasts.

    %y = tile.or %a, %b : i32[16, 64]
    """

    name = "tile.or"


@irdl_op_definition
class ShiftOp(TileOp):
    """Shifts each i32 left by up to 31 bits. A negative count shifts right, and keeps the sign.

    %y = tile.shift %x by -4 : i32[16, 64]
    """

    name = "tile.shift"
    traits = traits_def(Pure())
    source = operand_at(0)

    def __init__(self, source: SSAValue, count: int, type: TileType):
        super().__init__([source, count], [type])

    @property
    def count(self) -> int:
        return self.numbers[1]

    def verify_(self) -> None:
        tile = tile_type(self.items[0])
        require(
            tile == self.type and tile.element is Element.I32,
            f"tile.shift takes and gives one type of i32, not {tile.short} and {self.type.short}",
        )
        require(abs(self.count) < 32, f"tile.shift moves at most 31 bits, not {abs(self.count)}")

    @classmethod
    def parse_syntax(cls, parser: Parser) -> Self:
        source = parse_operand(parser)
        parser.parse_keyword("by")
        return cls(source, parser.parse_integer(), parse_type(parser))

    def print_syntax(self, printer: Printer) -> None:
        print_parts(printer, " ", self.source, f" by {self.count}")
        self.print_type(printer)
