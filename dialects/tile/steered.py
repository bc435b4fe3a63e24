"""Accesses whose addresses depend on values in memory, or on a loop of their own."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Self, cast

from xdsl.dialects.builtin import IndexType, UnitAttr
from xdsl.ir import (
    Block,
    Region,
    SSAValue,
)
from xdsl.irdl import (
    irdl_op_definition,
    lazy_traits_def,
    opt_prop_def,
    region_def,
    result_def,
    traits_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import (
    HasParent,
    IsTerminator,
    MemoryReadEffect,
    MemoryWriteEffect,
    Pure,
    RecursiveMemoryEffect,
)

from ..common.elements import Element
from ..common.operations import SlottedOp, item_at, operand_at
from ..common.syntax import (
    ABSENT,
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
from .memory import LoadOp, LocalOp, check_access
from .types import SizedOp, TileOp, TileType, parse_type, tile_type, view_type


def _expect_global(op: SlottedOp, view: Item) -> None:
    require(
        isinstance(view, int) or not isinstance(view.owner, LocalOp),
        f"{op.name} cannot use a tile.local",
    )


def _check_indices(op: SlottedOp, view: Item, position: Sequence[Item]) -> None:
    element = view_type(view).element_attr.data
    require(element in (Element.I32, Element.I64), f"indices are i32 or i64, not {element}")
    check_access(op, view, position, element)


def _parse_by_rows(parser: Parser) -> list[Item]:
    items = [parse_operand(parser), *parse_items(parser)]
    parser.parse_keyword("by")
    items += [parse_operand(parser), *parse_items(parser)]
    for keyword in ("stride", "limit"):
        parser.parse_keyword(keyword)
        items.append(parse_item(parser))
    return items


@irdl_op_definition
class GatherOp(SizedOp):
    """A load in which each row moves on by `stride` elements times an index of its own.

    Row r takes its index from row r of a column of i32 or i64. A negative index counts back from
    `limit`, and one outside it is a fault.

        %t = tile.gather %table[%i, 0] by %ids[%i, 0] stride 384 limit 30522 : f32[16, 384]
    """

    name = "tile.gather"
    traits = traits_def(MemoryReadEffect())
    view = operand_at(0)

    @property
    def _rank(self) -> int:
        return view_type(self.items[0]).rank.data

    @property
    def position(self) -> list[Item]:
        return self.items[1 : 1 + self._rank]

    @property
    def indices(self) -> Item:
        return self.items[1 + self._rank]

    @property
    def indices_position(self) -> list[Item]:
        return self.items[2 + self._rank : -4]

    @property
    def stride(self) -> Item:
        return self.items[-4]

    @property
    def limit(self) -> Item:
        return self.items[-3]

    def verify_(self) -> None:
        check_access(self, self.items[0], self.position, self.type.element)
        _check_indices(self, self.indices, self.indices_position)
        _expect_global(self, self.items[0])
        expect_indices(self, self.items[-4:])

    @classmethod
    def parse_syntax(cls, parser: Parser) -> Self:
        return cls(_parse_by_rows(parser), cls.parse_size(parser), parse_type(parser))

    def print_syntax(self, printer: Printer) -> None:
        print_parts(printer, " ", self.view, self.position)
        print_parts(printer, " by ", self.indices, self.indices_position)
        print_parts(printer, " stride ", self.stride, " limit ", self.limit)
        self.print_size(printer)
        self.print_type(printer)


@irdl_op_definition
class ScatterOp(SlottedOp):
    """A store in which each row moves on by `stride` elements times an index of its own.

    A row with a negative index is left out. An index from `limit` on is a fault, and two rows
    with one index are a race. They are not with `atomic max`, where each i32 keeps the largest of
    its old and its new values.

        tile.scatter %t, %cache[%i, 0] by %slots[%i, 0] stride 1024 limit 65536
    """

    name = "tile.scatter"
    atomic_max = opt_prop_def(UnitAttr)
    traits = traits_def(MemoryWriteEffect())
    value = operand_at(0)
    view = operand_at(1)

    def __init__(self, items: Sequence[Item], keeps_larger: bool = False):
        super().__init__(items)
        if keeps_larger:
            self.atomic_max = UnitAttr()

    @property
    def _rank(self) -> int:
        return view_type(self.items[1]).rank.data

    @property
    def position(self) -> list[Item]:
        return self.items[2 : 2 + self._rank]

    @property
    def indices(self) -> Item:
        return self.items[2 + self._rank]

    @property
    def indices_position(self) -> list[Item]:
        return self.items[3 + self._rank : -2]

    @property
    def stride(self) -> Item:
        return self.items[-2]

    @property
    def limit(self) -> Item:
        return self.items[-1]

    def verify_(self) -> None:
        check_access(self, self.items[1], self.position, tile_type(self.items[0]).element)
        _check_indices(self, self.indices, self.indices_position)
        _expect_global(self, self.items[1])
        expect_indices(self, self.items[-2:])
        require(
            self.atomic_max is None or tile_type(self.value).element is Element.I32,
            "only a tile.scatter of i32 can be atomic",
        )

    @classmethod
    def parse_syntax(cls, parser: Parser) -> Self:
        value = parse_operand(parser)
        parser.parse_punctuation(",")
        items = [value, *_parse_by_rows(parser)]
        is_atomic = parser.parse_optional_keyword("atomic") is not None
        if is_atomic:
            parser.parse_keyword("max")
        return cls(items, is_atomic)

    def print_syntax(self, printer: Printer) -> None:
        print_parts(printer, " ", self.value, ", ", self.view, self.position)
        print_parts(printer, " by ", self.indices, self.indices_position)
        print_parts(printer, " stride ", self.stride, " limit ", self.limit)
        if self.atomic_max is not None:
            printer.print_string(" atomic max")


@irdl_op_definition
class LookupOp(TileOp):
    """For each index, the entry in that column of the table's row. A single row serves for all.

    The indices are i32, and the table's elements have 16 or 32 bits. Neither is a single column. An
    index outside the table's valid part is a fault. The table is the part of an axis of `of`
    entries that starts at `from`, which matters only for the words of that fault.

        %y = tile.lookup %table, %indices from 0 of 32 : f16[8, 1024]
    """

    name = "tile.lookup"
    traits = traits_def(Pure())
    table = operand_at(0)
    indices = operand_at(1)
    first = item_at(2)
    entries = item_at(3)

    def __init__(
        self, table: SSAValue, indices: SSAValue, first: Item, entries: Item, type: TileType
    ):
        super().__init__([table, indices, first, entries], [type])

    def verify_(self) -> None:
        table, indices = map(tile_type, self.items[:2])
        expect_indices(self, self.items[2:])
        rows, columns = self.type.shape
        require(
            indices.element is Element.I32
            and table.element is self.type.element
            and table.element.size_bytes in (2, 4)
            and {table.shape[0], indices.shape[0], 1} == {rows, 1}
            and indices.shape[1] == columns
            and not any(type.shape[1] == 1 < type.shape[0] for type in (table, self.type)),
            f"tile.lookup cannot take {indices.short} from {table.short} into {self.type.short}",
        )

    @classmethod
    def parse_syntax(cls, parser: Parser) -> Self:
        table = parse_operand(parser)
        parser.parse_punctuation(",")
        indices = parse_operand(parser)
        parser.parse_keyword("from")
        first = parse_item(parser)
        parser.parse_keyword("of")
        return cls(table, indices, first, parse_item(parser), parse_type(parser))

    def print_syntax(self, printer: Printer) -> None:
        print_parts(printer, " ", self.table, ", ", self.indices)
        print_parts(printer, " from ", self.first, " of ", self.entries)
        self.print_type(printer)


@irdl_op_definition
class IndexOp(SlottedOp):
    """One integer of a view, as an index. With `below`, it is a fault unless it is from 0 to
    below that limit.

        %page = tile.index %table[%sequence, %entry] below 512
    """

    name = "tile.index"
    result = result_def(IndexType)
    traits = traits_def(MemoryReadEffect())
    view = operand_at(0)

    def __init__(self, address: Sequence[Item], limit: Item = ABSENT):
        super().__init__([*address, limit], [IndexType()])

    @property
    def position(self) -> list[Item]:
        return self.items[1:-1]

    @property
    def limit(self) -> Item:
        return self.items[-1]

    def verify_(self) -> None:
        element = view_type(self.items[0]).element_attr.data
        require(not element.is_float, f"tile.index takes integers, not {element}")
        check_access(self, self.items[0], self.position, element)
        expect_indices(self, self.items[-1:])

    @classmethod
    def parse_syntax(cls, parser: Parser) -> Self:
        address = [parse_operand(parser), *parse_items(parser)]
        return cls(
            address, parse_item(parser) if parser.parse_optional_keyword("below") else ABSENT
        )

    def print_syntax(self, printer: Printer) -> None:
        print_parts(printer, " ", self.view, self.position)
        if self.limit != ABSENT:
            print_parts(printer, " below ", self.limit)


@irdl_op_definition
class StoreIndexOp(SlottedOp):
    """Writes an index to a view of i32. It makes its kernel one for `tile.tiling`, with no tiles.

    tile.store_index %splits, %plan[0, 0]
    """

    name = "tile.store_index"
    traits = traits_def(MemoryWriteEffect())
    value = item_at(0)
    view = item_at(1)

    @property
    def position(self) -> list[Item]:
        return self.items[2:]

    def verify_(self) -> None:
        expect_indices(self, self.items[:1])
        check_access(self, self.items[1], self.position, Element.I32)

    @classmethod
    def parse_syntax(cls, parser: Parser) -> Self:
        value = parse_item(parser)
        parser.parse_punctuation(",")
        return cls([value, parse_operand(parser), *parse_items(parser)])

    def print_syntax(self, printer: Printer) -> None:
        print_parts(printer, " ", self.value, ", ", self.view, self.position)


@irdl_op_definition
class YieldOp(SlottedOp):
    """Ends the body of a `tile.stack`, and gives its piece.

    tile.yield %piece
    """

    name = "tile.yield"
    traits = lazy_traits_def(lambda: (IsTerminator(), HasParent(StackOp)))

    @classmethod
    def parse_syntax(cls, parser: Parser) -> Self:
        return cls([parse_operand(parser)])

    def print_syntax(self, printer: Printer) -> None:
        print_parts(printer, " ", self.items[0])


@irdl_op_definition
class StackOp(TileOp):
    """A matmul's operand that is loaded in pieces, such as pages or heads.

    The body runs for each first row of a piece, and yields a load of contiguous rows. Together the
    pieces must fill the rows up to the bound, and be equally wide.

        %k = tile.stack (%row) to %rows step 16 : f16[128, 64] {
          %piece = tile.load ...
          tile.yield %piece
        }
    """

    name = "tile.stack"
    body = region_def("single_block")
    traits = traits_def(RecursiveMemoryEffect())
    bound = item_at(0)
    step = item_at(1)

    def __init__(self, bound: Item, step: Item, type: TileType, body: Block):
        super().__init__([bound, step], [type], regions=[Region(body)])

    @property
    def piece(self) -> LoadOp:
        last = self.body.block.last_op
        owner = last.operands[0].owner if isinstance(last, YieldOp) and last.operands else None
        require(
            isinstance(owner, LoadOp) and owner.parent is self.body.block,
            "tile.stack must end in a tile.yield of a load in its body",
        )
        return cast(LoadOp, owner)

    def verify_(self) -> None:
        require(len(self.items) == 2 and len(self.body.block.args) == 1, "tile.stack has one index")
        expect_indices(self, [*self.items, *self.body.block.args])
        piece = self.piece.type
        require(
            (piece.element, piece.shape[1]) == (self.type.element, self.type.shape[1]),
            f"tile.stack cannot make {self.type.short} out of {piece.short}",
        )

    @classmethod
    def parse_syntax(cls, parser: Parser) -> Self:
        with parser.in_parens():
            row = parser.parse_argument(expect_type=False).resolve(IndexType())
        parser.parse_keyword("to")
        bound = parse_item(parser)
        parser.parse_keyword("step")
        step = parse_item(parser)
        type = parse_type(parser)
        return cls(bound, step, type, parse_body(parser, [row]).detach_block(0))

    def print_syntax(self, printer: Printer) -> None:
        print_parts(printer, " (", self.body.block.args[0], ") to ", self.bound)
        print_parts(printer, " step ", self.step)
        self.print_type(printer)
        print_body(printer, self.body)
