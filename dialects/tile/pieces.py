"""Accesses to a part of a tile, for addresses and masks that no single view describes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Self

from xdsl.dialects.builtin import Float64Type, FloatAttr, IndexType, StringAttr, UnitAttr, f64
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.irdl import irdl_op_definition, opt_prop_def, region_def, result_def, traits_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import MemoryReadEffect, MemoryWriteEffect, NoTerminator, Pure

from ..common.elements import Element
from ..common.functions import ATOMIC_ELEMENTS, ATOMICS
from ..common.operations import SlottedOp, item_at, operand_at
from ..common.syntax import (
    Item,
    expect_indices,
    format_number,
    parse_body,
    parse_item,
    parse_items,
    parse_number,
    parse_operand,
    print_body,
    print_parts,
    require,
)
from .memory import ViewOp, check_access
from .types import SizedOp, TileType, expect_representable, parse_type, tile_type


def _expect_no_column(op: Operation, type: TileType) -> None:
    rows, columns = type.shape
    require(rows == 1 or columns > 1, f"{op.name} cannot take a single column; transpose it")


def _check_plain_view(op: SlottedOp, view: SSAValue, place: Sequence[Item], type: TileType) -> None:
    require(isinstance(view.owner, ViewOp), f"{op.name} takes the result of a tile.view")
    check_access(op, view, place, type.element)


def _parse_place(parser: Parser, keyword: str) -> list[Item]:
    parser.parse_keyword(keyword)
    place = parse_items(parser)
    if len(place) != 2:
        parser.raise_error("a place in a tile is [row, column]")
    return place


@irdl_op_definition
class AssembleOp(SizedOp):
    """A tile that its body fills, with `tile.piece` and `tile.put`. No two of them may overlap.

    They must stay within its `size`. Without `else`, they must fill that, and it is the valid part.
    With `else`, the rest of the tile holds that number, and the whole tile is valid.

        %t = tile.assemble size [16, %n] else 0.0 : f32[16, 64] { ... }
    """

    name = "tile.assemble"
    fill = opt_prop_def(FloatAttr[Float64Type])
    body = region_def("single_block")
    traits = traits_def(NoTerminator(), MemoryReadEffect())

    def __init__(
        self, size: Sequence[Item] | None, type: TileType, padding: float | None, body: Block
    ):
        super().__init__([], size, type)
        self.add_region(Region(body))
        if padding is not None:
            self.fill = FloatAttr(float(padding), f64)

    @property
    def padding(self) -> float | None:
        return None if self.fill is None else self.fill.value.data

    def verify_(self) -> None:
        expect_indices(self, self.size)
        _expect_no_column(self, self.type)
        if self.padding is not None:
            expect_representable(self, self.padding, self.type.element)
        for op in self.body.walk():
            makes_a_tile = any(isinstance(result.type, TileType) for result in op.results)
            stores = op.has_trait(MemoryWriteEffect) and not isinstance(op, AssemblingOp)
            require(
                not makes_a_tile and not stores,
                f"the body of tile.assemble has scalar code and pieces, but no {op.name}",
            )

    @classmethod
    def parse_syntax(cls, parser: Parser) -> Self:
        size = cls.parse_size(parser)
        padding = parse_number(parser) if parser.parse_optional_keyword("else") else None
        return cls(size, parse_type(parser), padding, parse_body(parser).detach_block(0))

    def print_syntax(self, printer: Printer) -> None:
        self.print_size(printer)
        if self.padding is not None:
            printer.print_string(f" else {format_number(self.padding)}")
        self.print_type(printer)
        print_body(printer, self.body)


class AssemblingOp(SlottedOp):
    """Fills a part of the tile of the `tile.assemble` around it."""

    traits = traits_def(MemoryWriteEffect())

    @property
    def place(self) -> list[Item]:
        return self.items[1:]

    @property
    def assembly(self) -> AssembleOp:
        around = self.parent_op()
        while around is not None and not isinstance(around, AssembleOp):
            around = around.parent_op()
        require(around is not None, f"{self.name} must stand inside a tile.assemble")
        assert around is not None
        return around


@irdl_op_definition
class PieceOp(AssemblingOp):
    """Loads all of a view of rank 2 into the tile that is being assembled.

    A piece moves fast if its rows are contiguous and start at a multiple of 32 bytes in the tile.
    Otherwise the scalar unit moves its elements one by one.

        tile.piece %v at [%row, 0]
    """

    name = "tile.piece"
    view = operand_at(0)

    def verify_(self) -> None:
        _check_plain_view(self, self.view, self.place, self.assembly.type)

    @classmethod
    def parse_syntax(cls, parser: Parser) -> Self:
        return cls([parse_operand(parser), *_parse_place(parser, "at")])

    def print_syntax(self, printer: Printer) -> None:
        print_parts(printer, " ", self.view, " at ", self.place)


@irdl_op_definition
class PutOp(AssemblingOp):
    """Puts an index into the tile of i32 that is being assembled. It must fit 32 bits.

    tile.put %quotient at [0, %column]
    """

    name = "tile.put"
    value = item_at(0)

    def verify_(self) -> None:
        expect_indices(self, self.items)
        element = self.assembly.type.element
        require(element is Element.I32, f"tile.put fills a tile of i32, not of {element}")

    @classmethod
    def parse_syntax(cls, parser: Parser) -> Self:
        return cls([parse_item(parser), *_parse_place(parser, "at")])

    def print_syntax(self, printer: Printer) -> None:
        print_parts(printer, " ", self.value, " at ", self.place)


@irdl_op_definition
class ElementOp(SlottedOp):
    """One valid element of a tile of i32, as an index. Scalar code waits for the tile.

    %best = tile.element %t[0, %column]
    """

    name = "tile.element"
    result = result_def(IndexType)
    traits = traits_def(Pure())
    source = operand_at(0)

    def __init__(self, source: SSAValue, place: Sequence[Item]):
        super().__init__([source, *place], [IndexType()])

    @property
    def place(self) -> list[Item]:
        return self.items[1:]

    def verify_(self) -> None:
        require(len(self.place) == 2, "a place in a tile is [row, column]")
        expect_indices(self, self.place)
        element = tile_type(self.items[0]).element
        require(element is Element.I32, f"tile.element takes i32, not {element}; use tile.cast")

    @classmethod
    def parse_syntax(cls, parser: Parser) -> Self:
        return cls(parse_operand(parser), parse_items(parser))

    def print_syntax(self, printer: Printer) -> None:
        print_parts(printer, " ", self.source, self.place)


@irdl_op_definition
class StorePartOp(SlottedOp):
    """Fills a view of rank 2 with the valid elements of a tile from a place on.

    With `atomic add`, `max` or `min`, it joins them with what is there. With `ordered`, a later
    run of the store may write the same bytes, and wins.

        tile.store_part %t from [%row, 0], %v atomic add
    """

    name = "tile.store_part"
    atomic = opt_prop_def(StringAttr)
    ordered = opt_prop_def(UnitAttr)
    traits = traits_def(MemoryReadEffect(), MemoryWriteEffect())
    value = operand_at(0)
    view = operand_at(1)

    def __init__(
        self,
        value: SSAValue,
        view: SSAValue,
        place: Sequence[Item],
        atomic: str | None = None,
        is_ordered: bool = False,
    ):
        super().__init__([value, view, *place])
        if atomic is not None:
            self.atomic = StringAttr(atomic)
        if is_ordered:
            self.ordered = UnitAttr()

    @property
    def place(self) -> list[Item]:
        return self.items[2:]

    @property
    def function(self) -> str | None:
        return None if self.atomic is None else self.atomic.data

    def verify_(self) -> None:
        type = tile_type(self.items[0])
        _expect_no_column(self, type)
        _check_plain_view(self, self.view, self.place, type)
        if self.function is not None:
            require(self.function in ATOMICS, f"the atomic functions are {', '.join(ATOMICS)}")
            require(type.element in ATOMIC_ELEMENTS, f"a store of {type.element} cannot be atomic")

    @classmethod
    def parse_syntax(cls, parser: Parser) -> Self:
        value = parse_operand(parser)
        place = _parse_place(parser, "from")
        parser.parse_punctuation(",")
        view = parse_operand(parser)
        atomic = parser.parse_identifier() if parser.parse_optional_keyword("atomic") else None
        return cls(value, view, place, atomic, parser.parse_optional_keyword("ordered") is not None)

    def print_syntax(self, printer: Printer) -> None:
        print_parts(printer, " ", self.value, " from ", self.place, ", ", self.view)
        if self.function is not None:
            printer.print_string(f" atomic {self.function}")
        if self.ordered is not None:
            printer.print_string(" ordered")
