"""Operations for windows that slide over an image: its patches, its padded lines, and shifts."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Self

from xdsl.dialects.builtin import Float64Type, FloatAttr, f64
from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, prop_def, traits_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import MemoryReadEffect, Pure

from ..common.elements import Element
from ..common.operations import item_at, operand_at
from ..common.syntax import (
    Item,
    expect_indices,
    format_number,
    parse_item,
    parse_items,
    parse_number,
    parse_operand,
    print_parts,
    require,
)
from ..common.windows import channel_block
from .memory import ViewOp
from .types import SizedOp, TileOp, TileType, parse_type, tile_type, view_type

_LISTS = {"pads": 4, "window": 2, "steps": 2, "dilations": 2}
"""The lists of a `tile.patches`, each with its length."""


def _expect_dense_view(op: TileOp, view: Item, rank: int) -> None:
    type = view_type(view)
    assert not isinstance(view, int)
    require(
        isinstance(view.owner, ViewOp)
        and (type.rank.data, type.element_attr.data) == (rank, op.type.element)
        and view.owner.strides[-1] == 1,
        f"{op.name} needs a tile.view of rank {rank} and of its own type, whose last stride is 1",
    )


@irdl_op_definition
class PatchesOp(SizedOp):
    """A matmul's left operand with a row for each place of a window on an image, line by line.

    The view is `[height, width, channels]`, and has at most `pixels` pixels. `pads` counts the
    zeros above it, to its left, below it and to its right. The rows start at the place `from`, and
    the columns are in the order of `graph.convolve`. The `size` must stay within that matrix.

        %a = tile.patches %image pixels 336 from %first pads [1, 1, 0, 1] window [3, 3]
            steps [1, 1] dilations [1, 1] : f16[128, 576]
    """

    name = "tile.patches"
    traits = traits_def(MemoryReadEffect())
    view = operand_at(0)
    first = item_at(2)

    @property
    def pixels(self) -> int:
        return self.numbers[1]

    @property
    def pads(self) -> list[Item]:
        return self.items[3:7]

    @property
    def window(self) -> tuple[int, ...]:
        return self.numbers[7:9]

    @property
    def steps(self) -> tuple[int, ...]:
        return self.numbers[9:11]

    @property
    def dilations(self) -> tuple[int, ...]:
        return self.numbers[11:13]

    @property
    def positions(self) -> int:
        """Of a window."""
        return self.window[0] * self.window[1]

    def verify_(self) -> None:
        _expect_dense_view(self, self.items[0], 3)
        expect_indices(self, self.items[1:])
        require(
            min(self.pixels, *self.window, *self.steps, *self.dilations) > 0,
            "the pixels, window, steps and dilations of tile.patches must be positive numbers",
        )
        columns = self.positions * channel_block(self.type.element)
        require(
            self.type.shape[1] % columns == 0,
            f"the columns of this tile.patches must be a multiple of {columns}",
        )

    @classmethod
    def parse_syntax(cls, parser: Parser) -> Self:
        items: list[Item] = [parse_operand(parser)]
        for keyword in ("pixels", "from"):
            parser.parse_keyword(keyword)
            items.append(parse_item(parser))
        for keyword, length in _LISTS.items():
            parser.parse_keyword(keyword)
            values = parse_items(parser)
            if len(values) != length:
                parser.raise_error(f"tile.patches takes {length} {keyword} values")
            items += values
        return cls(items, cls.parse_size(parser), parse_type(parser))

    def print_syntax(self, printer: Printer) -> None:
        print_parts(printer, " ", self.view, f" pixels {self.pixels} from ", self.first)
        print_parts(printer, " pads ", self.pads, f" window {list(self.window)}")
        printer.print_string(f" steps {list(self.steps)} dilations {list(self.dilations)}")
        self.print_size(printer)
        self.print_type(printer)


@irdl_op_definition
class PaddedLoadOp(SizedOp):
    """Loads all of a view of rank 2 into the rows from `at` on. The other rows hold a number.

    The `size` is its valid part. The view must fit that, and be as wide.

        %line = tile.padded_load %v at %margin else 0.0 size [%rows, 64] : f16[58, 64]
    """

    name = "tile.padded_load"
    fill = prop_def(FloatAttr[Float64Type])
    traits = traits_def(MemoryReadEffect())
    view = operand_at(0)
    row = item_at(1)

    def __init__(
        self, view: SSAValue, row: Item, padding: float, size: Sequence[Item] | None, type: TileType
    ):
        super().__init__([view, row], size, type)
        self.fill = FloatAttr(float(padding), f64)

    @property
    def padding(self) -> float:
        return self.fill.value.data

    def verify_(self) -> None:
        _expect_dense_view(self, self.items[0], 2)
        expect_indices(self, self.items[1:])
        require(
            self.type.element in (Element.F16, Element.BF16, Element.F32)
            and self.type.shape[1] > 1,
            "tile.padded_load gives two columns or more, of f16, bf16 or f32",
        )

    @classmethod
    def parse_syntax(cls, parser: Parser) -> Self:
        view = parse_operand(parser)
        parser.parse_keyword("at")
        row = parse_item(parser)
        parser.parse_keyword("else")
        return cls(view, row, parse_number(parser), cls.parse_size(parser), parse_type(parser))

    def print_syntax(self, printer: Printer) -> None:
        print_parts(printer, " ", self.view, " at ", self.row)
        printer.print_string(f" else {format_number(self.padding)}")
        self.print_size(printer)
        self.print_type(printer)


@irdl_op_definition
class RowsOp(TileOp):
    """Some rows of a tile that has two columns or more. It takes no instruction.

    %shifted = tile.rows %line from 2 : f32[56, 64]
    """

    name = "tile.rows"
    traits = traits_def(Pure())
    source = operand_at(0)

    def __init__(self, source: SSAValue, first: int, type: TileType):
        super().__init__([source, first], [type])

    @property
    def first(self) -> int:
        return self.numbers[1]

    def verify_(self) -> None:
        whole = tile_type(self.items[0])
        rows, columns = self.type.shape
        require(
            (whole.element, whole.shape[1]) == (self.type.element, columns)
            and columns > 1
            and 0 <= self.first <= whole.shape[0] - rows,
            f"tile.rows cannot take {self.type.short} from row {self.first} of {whole.short}",
        )

    @classmethod
    def parse_syntax(cls, parser: Parser) -> Self:
        source = parse_operand(parser)
        parser.parse_keyword("from")
        return cls(source, parser.parse_integer(), parse_type(parser))

    def print_syntax(self, printer: Printer) -> None:
        print_parts(printer, " ", self.source, f" from {self.first}")
        self.print_type(printer)
