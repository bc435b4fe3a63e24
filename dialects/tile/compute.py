"""Operations that make a tile from other tiles."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar, Self

from xdsl.dialects.builtin import Float64Type, FloatAttr, StringAttr, f64
from xdsl.ir import (
    SSAValue,
)
from xdsl.irdl import (
    irdl_op_definition,
    prop_def,
    traits_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import (
    Pure,
)

from ..common.elements import Element
from ..common.functions import FUNCTIONS, REDUCTIONS, define_operations
from ..common.operations import item_at, operand_at
from ..common.syntax import (
    Item,
    expect_indices,
    format_number,
    parse_item,
    parse_number,
    parse_operand,
    parse_operands,
    print_operands,
    print_parts,
    require,
)
from .types import SizedOp, TileOp, TileType, parse_type, tile_type


@irdl_op_definition
class SplatOp(TileOp):
    """A tile that is valid throughout and holds one number.

    %half = tile.splat 0.5 : f32[1, 1]
    """

    name = "tile.splat"
    value = prop_def(FloatAttr[Float64Type])
    traits = traits_def(Pure())

    def __init__(self, value: float, type: TileType):
        super().__init__([], [type], {"value": FloatAttr(float(value), f64)})

    @property
    def number(self) -> float:
        return self.value.value.data

    @classmethod
    def parse_syntax(cls, parser: Parser) -> Self:
        return cls(parse_number(parser), parse_type(parser))

    def print_syntax(self, printer: Printer) -> None:
        printer.print_string(f" {format_number(self.number)}")
        self.print_type(printer)


class ComputeOp(TileOp):
    """`%y = tile.NAME %a, %b : f32[16, 64]`"""

    traits = traits_def(Pure())
    source = operand_at(0)

    def __init__(self, operands: Sequence[SSAValue], type: TileType):
        super().__init__(operands, [type])

    def operand_tiles(self, count: int) -> list[TileType]:
        require(len(self.items) == count, f"{self.name} cannot take {len(self.items)} operands")
        return [tile_type(item) for item in self.items]

    def expect(self, element: Element, shape: Sequence[int]) -> None:
        type = TileType.of(element, shape)
        require(self.type == type, f"{self.name} gives {type.short}, not {self.type.short}")

    @classmethod
    def parse_syntax(cls, parser: Parser) -> Self:
        return cls(parse_operands(parser), parse_type(parser))

    def print_syntax(self, printer: Printer) -> None:
        print_operands(printer, self.operands)
        self.print_type(printer)


@irdl_op_definition
class FromIndexOp(ComputeOp):
    """An index as a one-element tile.

    %t = tile.from_index %n : i32[1, 1]
    """

    name = "tile.from_index"
    index = item_at(0)

    def verify_(self) -> None:
        require(len(self.items) == 1, "tile.from_index takes one index")
        expect_indices(self, self.items)
        self.expect(Element.I32, (1, 1))


@irdl_op_definition
class IotaOp(TileOp):
    """A single row or column of i32 that counts from 0.

    %columns = tile.iota : i32[1, 64]
    """

    name = "tile.iota"
    traits = traits_def(Pure())

    def __init__(self, type: TileType):
        super().__init__([], [type])

    def verify_(self) -> None:
        require(
            self.type.element is Element.I32 and 1 in self.type.shape,
            f"tile.iota gives one row or column of i32, not {self.type.short}",
        )

    @classmethod
    def parse_syntax(cls, parser: Parser) -> Self:
        return cls(parse_type(parser))

    def print_syntax(self, printer: Printer) -> None:
        self.print_type(printer)


def _fits(part: TileType, whole: TileType) -> bool:
    return all(a in (1, b) for a, b in zip(part.shape, whole.shape, strict=True))


class ElementwiseOp(ComputeOp):
    """Applies a function to tiles of one element type; an axis of size 1 broadcasts.

    A comparison gives 1 or 0 in that type, and `where` takes any other value than 0 as true.
    """

    lhs = operand_at(0)
    rhs = operand_at(1)

    FUNCTION: ClassVar[str]

    def verify_(self) -> None:
        function = FUNCTIONS[self.FUNCTION]
        tiles = self.operand_tiles(function.arity)
        element = tiles[-1].element
        require(
            all(tile.element == element for tile in tiles),
            f"{self.name} needs operands of one element type, not "
            f"{' and '.join(tile.short for tile in tiles)}; use tile.cast",
        )
        self.expect(element, [max(tile.shape[axis] for tile in tiles) for axis in (0, 1)])
        for tile in tiles:
            require(
                _fits(tile, self.type),
                f"{self.name} cannot combine {tile.short} with {self.type.short}",
            )
        require(
            element.is_float or (function.takes_integers and element is Element.I32),
            f"{self.name} does not take {element}; use tile.cast",
        )


ELEMENTWISE = define_operations("tile", ElementwiseOp, "f32[16, 64]")


@irdl_op_definition
class MaskOp(TileOp):
    """Keeps the f32 at row r and column c if `rows` * r + `columns` * c is at most a bound, and
    puts a number elsewhere. `columns` is 1 or -1.

    Only the columns that the boundary cuts or that lie beyond it cost any work.

        %y = tile.mask %x rows -1 columns 1 up_to %bound else -inf : f32[8, 1024]
    """

    name = "tile.mask"
    fill = prop_def(FloatAttr[Float64Type])
    traits = traits_def(Pure())
    source = operand_at(0)
    bound = item_at(3)

    def __init__(self, source: SSAValue, steps: Sequence[int], bound: Item, fill: float):
        super().__init__([source, *steps, bound], [source.type], {"fill": FloatAttr(fill, f64)})

    @property
    def steps(self) -> tuple[int, ...]:
        return self.numbers[1:3]

    def verify_(self) -> None:
        require(
            len(self.items) == 4 and tile_type(self.items[0]) == self.type,
            "tile.mask gives the type of its operand",
        )
        require(
            self.type.element is Element.F32 and self.type.shape[1] > 1,
            f"tile.mask takes rows of f32, not {self.type.short}",
        )
        require(self.steps[1] in (1, -1), f"columns of tile.mask is 1 or -1, not {self.steps[1]}")
        expect_indices(self, self.items[3:])

    @classmethod
    def parse_syntax(cls, parser: Parser) -> Self:
        source = parse_operand(parser)
        steps: list[int] = []
        for keyword in ("rows", "columns"):
            parser.parse_keyword(keyword)
            steps.append(parser.parse_integer())
        parser.parse_keyword("up_to")
        bound = parse_item(parser)
        parser.parse_keyword("else")
        fill = parse_number(parser)
        require(parse_type(parser) == source.type, "tile.mask gives the type of its operand")
        return cls(source, steps, bound, fill)

    def print_syntax(self, printer: Printer) -> None:
        print_parts(printer, " ", self.source, " rows {} columns {}".format(*self.steps))
        print_parts(printer, " up_to ", self.bound, f" else {format_number(self.fill.value.data)}")
        self.print_type(printer)


@irdl_op_definition
class CastOp(ComputeOp):
    """Converts each element: to the nearest float, or towards zero for an integer.

    A value that becomes a `bool` must be 0 or 1 already.

        %y = tile.cast %x : f16[16, 64]
    """

    name = "tile.cast"

    def verify_(self) -> None:
        self.expect(self.type.element, self.operand_tiles(1)[0].shape)


@irdl_op_definition
class TransposeOp(ComputeOp):
    """Swaps rows and columns.

    %y = tile.transpose %x : f32[64, 16]
    """

    name = "tile.transpose"

    def verify_(self) -> None:
        (tile,) = self.operand_tiles(1)
        self.expect(tile.element, tile.shape[::-1])


@irdl_op_definition
class BroadcastOp(SizedOp):
    """Repeats a tile along its axes of size 1.

    %y = tile.broadcast %row size [%m, %n] : f32[16, 64]
    """

    name = "tile.broadcast"
    traits = traits_def(Pure())
    source = operand_at(0)

    def verify_(self) -> None:
        tile = tile_type(self.items[0])
        require(
            tile.element == self.type.element and _fits(tile, self.type),
            f"tile.broadcast cannot turn {tile.short} into {self.type.short}",
        )
        expect_indices(self, self.size)

    @classmethod
    def parse_syntax(cls, parser: Parser) -> Self:
        return cls([parse_operand(parser)], cls.parse_size(parser), parse_type(parser))

    def print_syntax(self, printer: Printer) -> None:
        print_parts(printer, " ", self.source)
        self.print_size(printer)
        self.print_type(printer)


@irdl_op_definition
class ReduceOp(TileOp):
    """The `sum`, `max` or `min` of the valid elements, along each axis that the result cuts to 1.

    It takes f32 or i32.

        %y = tile.reduce sum %x : f32[16, 1]
    """

    name = "tile.reduce"
    kind = prop_def(StringAttr)
    traits = traits_def(Pure())
    source = operand_at(0)

    def __init__(self, kind: str, source: SSAValue, type: TileType):
        super().__init__([source], [type], {"kind": StringAttr(kind)})

    def verify_(self) -> None:
        require(self.kind.data in REDUCTIONS, f"the reductions are {', '.join(REDUCTIONS)}")
        tile = tile_type(self.items[0])
        require(
            tile.element == self.type.element and _fits(self.type, tile),
            f"tile.reduce cannot turn {tile.short} into {self.type.short}",
        )
        require(
            tile.element in (Element.F32, Element.I32),
            f"tile.reduce takes f32 or i32, not {tile.element}; use tile.cast",
        )

    @classmethod
    def parse_syntax(cls, parser: Parser) -> Self:
        return cls(parser.parse_identifier(), parse_operand(parser), parse_type(parser))

    def print_syntax(self, printer: Printer) -> None:
        print_parts(printer, f" {self.kind.data} ", self.source)
        self.print_type(printer)


@irdl_op_definition
class MatmulOp(ComputeOp):
    """a x b + c. The sum c and the result are f32, or i32 if a and b are i8.

    c is an earlier matmul's result that nothing else uses, a splat of 0, or a broadcast row.

        %d = tile.matmul %a, %b, %c : f32[128, 256]
    """

    name = "tile.matmul"
    lhs = operand_at(0)
    rhs = operand_at(1)
    accumulator = operand_at(2)

    def verify_(self) -> None:
        a, b, c = self.operand_tiles(3)
        require(
            a.element == b.element
            and (a.element.is_float or a.element is Element.I8)
            and a.shape[1] == b.shape[0],
            f"tile.matmul cannot multiply {a.short} by {b.short}",
        )
        self.expect(Element.F32 if a.element.is_float else Element.I32, (a.shape[0], b.shape[1]))
        require(c == self.type, f"tile.matmul cannot add {c.short} to {self.type.short}")
