"""Views of memory, and plain loads and stores."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Self, cast

from xdsl.dialects.builtin import Float64Type, FloatAttr, IntAttr, f64
from xdsl.ir import (
    SSAValue,
)
from xdsl.irdl import (
    irdl_op_definition,
    opt_prop_def,
    result_def,
    traits_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import (
    MemoryReadEffect,
    MemoryWriteEffect,
    Pure,
)

from ..common.elements import Element, ElementAttr
from ..common.operations import AllocatesResult, SlottedOp, item_at, operand_at, parse_colon
from ..common.syntax import (
    Item,
    expect_indices,
    format_number,
    parse_integers,
    parse_item,
    parse_items,
    parse_number,
    parse_operand,
    print_parts,
    require,
)
from .types import (
    MAX_TILE_ELEMENTS,
    PointerType,
    SizedOp,
    TileType,
    ViewType,
    expect_representable,
    parse_type,
    tile_type,
    view_type,
)


def _parse_pointer(parser: Parser) -> SSAValue:
    pointer = parse_operand(parser)
    if not isinstance(pointer.type, PointerType):
        parser.raise_error(f"a view needs a !tile.ptr, not {pointer.type}")
    return pointer


@irdl_op_definition
class ViewOp(SlottedOp):
    """A window of rank 2 or more on a pointer. The offset and strides count elements.

    %v = tile.view %x[0] shape [%rows, 384] strides [384, 1]
    """

    name = "tile.view"
    result = result_def(ViewType)
    traits = traits_def(Pure())
    pointer = operand_at(0)

    def __init__(
        self, pointer: SSAValue, offset: Item, shape: Sequence[Item], strides: Sequence[Item]
    ):
        element = cast(PointerType, pointer.type).element_attr
        type = ViewType(element, IntAttr(len(shape)))
        super().__init__([pointer, offset, *shape, *strides], [type])

    @property
    def offset(self) -> Item:
        return self.items[1]

    @property
    def shape(self) -> list[Item]:
        return self.items[2 : 2 + self.result.type.rank.data]

    @property
    def strides(self) -> list[Item]:
        return self.items[2 + self.result.type.rank.data :]

    def verify_(self) -> None:
        require(
            len(self.shape) == len(self.strides) >= 2,
            "tile.view needs at least two sizes, and one stride for each",
        )
        require(
            self.operands and self.operands[0].type == PointerType(self.result.type.element_attr),
            "tile.view needs a pointer to its element type",
        )
        expect_indices(self, self.items[1:])

    @classmethod
    def parse_syntax(cls, parser: Parser) -> Self:
        pointer = _parse_pointer(parser)
        with parser.in_square_brackets():
            offset = parse_item(parser)
        parser.parse_keyword("shape")
        shape = parse_items(parser)
        parser.parse_keyword("strides")
        return cls(pointer, offset, shape, parse_items(parser))

    def print_syntax(self, printer: Printer) -> None:
        print_parts(printer, " ", self.pointer, [self.offset])
        print_parts(printer, " shape ", self.shape, " strides ", self.strides)


@irdl_op_definition
class PackedViewOp(SlottedOp):
    """A matrix that lies in memory as the cube wants it, so that plain copies load it.

    It is cut into column blocks of 32 bytes. Each has all the rows, padded with zeros to a multiple
    of 32. Only a matmul's operands load from it, from a column that starts a block.

        %v = tile.packed_view %w shape [384, 1536]
    """

    name = "tile.packed_view"
    result = result_def(ViewType)
    traits = traits_def(Pure())
    pointer = operand_at(0)

    def __init__(self, pointer: SSAValue, shape: Sequence[int]):
        element = cast(PointerType, pointer.type).element_attr
        super().__init__([pointer, *shape], [ViewType(element, IntAttr(2))])

    @property
    def shape(self) -> tuple[int, ...]:
        return self.numbers[1:]

    def verify_(self) -> None:
        require(
            self.operand_types == (PointerType(self.result.type.element_attr),)
            and len(self.shape) == 2,
            "tile.packed_view needs a pointer to its element type, and two fixed sizes",
        )

    @classmethod
    def parse_syntax(cls, parser: Parser) -> Self:
        pointer = _parse_pointer(parser)
        parser.parse_keyword("shape")
        return cls(pointer, parse_integers(parser))

    def print_syntax(self, printer: Printer) -> None:
        print_parts(printer, " ", self.pointer, f" shape {list(self.shape)}")


@irdl_op_definition
class UncachedOp(SlottedOp):
    """The same view. If the index is 1, what passes through it is not kept in L2.

    %once = tile.uncached %v if 1
    """

    name = "tile.uncached"
    result = result_def(ViewType)
    traits = traits_def(Pure())
    view = operand_at(0)
    condition = item_at(1)

    def __init__(self, view: SSAValue, condition: Item):
        super().__init__([view, condition], [view.type])

    def verify_(self) -> None:
        require(
            len(self.items) == 2
            and self.operands
            and isinstance(self.operands[0].owner, ViewOp | PackedViewOp),
            "tile.uncached takes the result of a tile.view or tile.packed_view, and an index",
        )
        expect_indices(self, self.items[1:])

    @classmethod
    def parse_syntax(cls, parser: Parser) -> Self:
        view = parse_operand(parser)
        view_type(view)
        parser.parse_keyword("if")
        return cls(view, parse_item(parser))

    def print_syntax(self, printer: Printer) -> None:
        print_parts(printer, " ", self.view, " if ", self.condition)


def is_packed(view: SSAValue) -> bool:
    owner = view.owner
    return isinstance(owner.view.owner if isinstance(owner, UncachedOp) else owner, PackedViewOp)


class FreshViewOp(SlottedOp):
    result = result_def(ViewType)
    traits = traits_def(AllocatesResult())

    def __init__(self, type: TileType):
        super().__init__(type.shape, [ViewType(type.element_attr, IntAttr(2))])

    @property
    def holds(self) -> TileType:
        return TileType.of(self.result.type.element_attr.data, self.numbers)

    def verify_(self) -> None:
        require(not self.operands and len(self.items) == 2, f"{self.name} has two fixed sizes")

    @classmethod
    def parse_syntax(cls, parser: Parser) -> Self:
        return cls(parse_type(parser))

    def print_syntax(self, printer: Printer) -> None:
        printer.print_string(f" : {self.holds.short}")


@irdl_op_definition
class ScratchOp(FreshViewOp):
    """A view of fresh memory for one run of the enclosing body.

    Tiles pass through it between a matmul and the other operations. After a store of a tile of its
    own shape in the same body, it reaches only as far as that tile's valid part.

        %s = tile.scratch : f32[128, 256]
    """

    name = "tile.scratch"


@irdl_op_definition
class LocalOp(FreshViewOp):
    """A view of f32 that each vector core has for itself, for one run of the enclosing body.

    It holds what a loop updates a few rows at a time. Loads and stores start at column 0, and
    their tiles are as wide as it is. A matmul cannot use it.

        %totals = tile.local : f32[128, 64]
    """

    name = "tile.local"

    def verify_(self) -> None:
        super().verify_()
        require(self.holds.element is Element.F32, "tile.local holds f32")


@irdl_op_definition
class WorkspaceOp(SlottedOp):
    """A pointer to fresh memory for one run of the enclosing body. A block's cores share it.

    It is like `tile.scratch`, but a `tile.view` can give it any shape and strides.

        %w = tile.workspace 4096 : f32
    """

    name = "tile.workspace"
    result = result_def(PointerType)
    traits = traits_def(AllocatesResult())

    def __init__(self, element: Element, count: int):
        super().__init__([count], [PointerType(ElementAttr(element))])

    @property
    def element(self) -> Element:
        return self.result.type.element_attr.data

    @property
    def count(self) -> int:
        return self.numbers[0]

    def verify_(self) -> None:
        require(
            not self.operands and 0 < self.count <= MAX_TILE_ELEMENTS,
            f"tile.workspace has a fixed number of elements, from 1 to {MAX_TILE_ELEMENTS}",
        )

    @classmethod
    def parse_syntax(cls, parser: Parser) -> Self:
        count = parser.parse_integer()
        parse_colon(parser)
        return cls(parser.parse_str_enum(Element), count)

    def print_syntax(self, printer: Printer) -> None:
        printer.print_string(f" {self.count} : {self.element}")


def check_local_access(op: SlottedOp, view: Item, position: Sequence[Item], type: TileType) -> None:
    if not isinstance(view, int) and isinstance(local := view.owner, LocalOp):
        require(
            position[1] == 0 and type.shape[1] == local.holds.shape[1],
            f"{op.name} must take whole rows of a tile.local",
        )


def check_access(op: SlottedOp, view: Item, position: Sequence[Item], element: Element) -> None:
    type = view_type(view)
    require(
        len(position) == type.rank.data,
        f"{op.name} needs {type.rank.data} indices for this view, not {len(position)}",
    )
    require(
        type.element_attr.data == element,
        f"{op.name} has a tile of {element} and a view of {type.element_attr.data}",
    )
    expect_indices(op, position)


@irdl_op_definition
class LoadOp(SizedOp):
    """Reads the tile that starts at a position of a view and spans its last two axes.

    It reads as far as its `size` and the edge of the view allow, and that is its valid part. With
    `else`, the rest of the tile holds that number, and the whole tile is valid.

        %t = tile.load %v[%i, 0] size [%step, 384] : f32[16, 384]
        %u = tile.load %v[%i, %j] else -inf : f32[16, 64]
    """

    name = "tile.load"
    fill = opt_prop_def(FloatAttr[Float64Type])
    traits = traits_def(MemoryReadEffect())
    view = operand_at(0)

    def __init__(
        self,
        items: Sequence[Item],
        size: Sequence[Item] | None,
        type: TileType,
        padding: float | None = None,
    ):
        super().__init__(items, size, type)
        if padding is not None:
            self.fill = FloatAttr(float(padding), f64)

    @property
    def padding(self) -> float | None:
        return None if self.fill is None else self.fill.value.data

    @property
    def position(self) -> list[Item]:
        return self.items[1:-2]

    def verify_(self) -> None:
        check_access(self, self.items[0], self.position, self.type.element)
        check_local_access(self, self.items[0], self.position, self.type)
        expect_indices(self, self.size)
        if self.padding is not None:
            expect_representable(self, self.padding, self.type.element)

    @classmethod
    def parse_syntax(cls, parser: Parser) -> Self:
        address = [parse_operand(parser), *parse_items(parser)]
        size = cls.parse_size(parser)
        padding = parse_number(parser) if parser.parse_optional_keyword("else") else None
        return cls(address, size, parse_type(parser), padding)

    def print_syntax(self, printer: Printer) -> None:
        print_parts(printer, " ", self.view, self.position)
        self.print_size(printer)
        if self.padding is not None:
            printer.print_string(f" else {format_number(self.padding)}")
        self.print_type(printer)


@irdl_op_definition
class StoreOp(SlottedOp):
    """Writes the valid part of a tile, as far as the view reaches.

    Different runs of one store must not overlap.

        tile.store %t, %v[%i, 0]
    """

    name = "tile.store"
    traits = traits_def(MemoryWriteEffect())
    value = operand_at(0)
    view = operand_at(1)

    @property
    def resizes_scratch(self) -> bool:
        """Whether its view is a `tile.scratch` that afterwards ends where the stored tile does."""
        value, view = self.operands[:2]
        return (
            isinstance(view.owner, ScratchOp)
            and view.owner.holds == value.type
            and view.owner.parent is self.parent
            and self.position == [0, 0]
        )

    @property
    def position(self) -> list[Item]:
        return self.items[2:]

    def verify_(self) -> None:
        check_access(self, self.items[1], self.position, tile_type(self.items[0]).element)
        check_local_access(self, self.items[1], self.position, tile_type(self.items[0]))

    @classmethod
    def parse_syntax(cls, parser: Parser) -> Self:
        value = parse_operand(parser)
        parser.parse_punctuation(",")
        return cls([value, parse_operand(parser), *parse_items(parser)])

    def print_syntax(self, printer: Printer) -> None:
        print_parts(printer, " ", self.value, ", ", self.view, self.position)
