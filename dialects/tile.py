"""Kernels over two-dimensional tiles, with no memories, pipes or flags.

A tile's type gives its capacity. At run time it has a valid part, which starts at its first row
and column: a load stops at the edge of its view, an operation gives the part that is valid in all
its operands, and a store writes only that. So tails need no code of their own.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar, Self, cast

from xdsl.dialects.builtin import Float64Type, FloatAttr, IndexType, IntAttr, StringAttr, f64
from xdsl.ir import (
    Attribute,
    Block,
    Dialect,
    ParametrizedAttribute,
    Region,
    SSAValue,
    TypeAttribute,
)
from xdsl.irdl import (
    irdl_attr_definition,
    irdl_op_definition,
    prop_def,
    region_def,
    result_def,
    traits_def,
)
from xdsl.parser import AttrParser, Parser
from xdsl.printer import Printer
from xdsl.traits import (
    MemoryAllocEffect,
    MemoryReadEffect,
    MemoryWriteEffect,
    NoTerminator,
    Pure,
    RecursiveMemoryEffect,
)

from .elements import Element, ElementAttr
from .functions import FUNCTIONS, REDUCTIONS, define_operations
from .kernels import InvocationBase, KernelBase
from .model import TensorType
from .syntax import (
    Item,
    SlottedOp,
    format_number,
    parse_body,
    parse_integers,
    parse_item,
    parse_items,
    parse_number,
    parse_operand,
    parse_operands,
    parse_parameters,
    print_body,
    print_operands,
    print_parts,
    require,
)


@irdl_attr_definition
class PointerType(ParametrizedAttribute, TypeAttribute):
    """A kernel's parameter for a tensor in global memory: `!tile.ptr<f32>`."""

    name = "tile.ptr"
    element_attr: ElementAttr

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        with parser.in_angle_brackets():
            return [ElementAttr(parser.parse_str_enum(Element))]

    def print_parameters(self, printer: Printer) -> None:
        printer.print_string(f"<{self.element_attr.data}>")


@irdl_attr_definition
class ViewType(ParametrizedAttribute, TypeAttribute):
    """A strided window on global memory, with its element type and rank: `!tile.view<f32, 2>`."""

    name = "tile.view"
    element_attr: ElementAttr
    rank: IntAttr

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        with parser.in_angle_brackets():
            element = parser.parse_str_enum(Element)
            parser.parse_punctuation(",")
            return [ElementAttr(element), IntAttr(parser.parse_integer())]

    def print_parameters(self, printer: Printer) -> None:
        printer.print_string(f"<{self.element_attr.data}, {self.rank.data}>")


@irdl_attr_definition
class TileType(ParametrizedAttribute, TypeAttribute):
    """A tile of at most this many rows and columns: `!tile.tile<f32[16, 512]>`."""

    name = "tile.tile"
    element_attr: ElementAttr
    rows_attr: IntAttr
    columns_attr: IntAttr

    @staticmethod
    def of(element: Element, shape: Sequence[int]) -> TileType:
        return TileType(ElementAttr(element), IntAttr(shape[0]), IntAttr(shape[1]))

    @property
    def element(self) -> Element:
        return self.element_attr.data

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows_attr.data, self.columns_attr.data

    @property
    def short(self) -> str:
        return f"{self.element}{list(self.shape)}"

    @staticmethod
    def parse_short(parser: AttrParser) -> TileType:
        element, shape = parser.parse_str_enum(Element), parse_integers(parser)
        if len(shape) != 2 or min(shape) < 1:
            parser.raise_error(f"a tile has two positive sizes, not {shape}")
        return TileType.of(element, shape)

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        with parser.in_angle_brackets():
            return cls.parse_short(parser).parameters

    def print_parameters(self, printer: Printer) -> None:
        printer.print_string(f"<{self.short}>")


def tile_type(value: Item) -> TileType:
    require(
        not isinstance(value, int) and isinstance(value.type, TileType),
        f"expected a tile, not {value if isinstance(value, int) else value.type}",
    )
    return cast(TileType, cast(SSAValue, value).type)


def _view_type(value: Item) -> ViewType:
    is_view = not isinstance(value, int) and isinstance(value.type, ViewType)
    require(is_view, "expected the result of a tile.view or tile.scratch")
    return cast(ViewType, cast(SSAValue, value).type)


def _expect_indices(items: Sequence[Item]) -> None:
    for item in items:
        if not isinstance(item, int):
            require(item.type == IndexType(), f"expected an index, not {item.type}")


def _parse_pointer(parser: Parser) -> SSAValue:
    pointer = parse_operand(parser)
    if not isinstance(pointer.type, PointerType):
        parser.raise_error(f"a view needs a !tile.ptr, not {pointer.type}")
    return pointer


def _parse_type(parser: Parser) -> TileType:
    parser.parse_punctuation(":")
    return TileType.parse_short(parser)


@irdl_op_definition
class KernelOp(KernelBase):
    """A kernel. Every block of a launch runs its body, and `tile.grid` shares the work out.

    Its parameters are pointers and indices.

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
    def parse(cls, parser: Parser) -> Self:
        name = parser.parse_symbol_name().data
        return cls(name, parse_body(parser, parse_parameters(parser)).detach_block(0))

    def print(self, printer: Printer) -> None:
        self.print_signature_and_body(printer)


@irdl_op_definition
class LaunchOp(InvocationBase):
    """Runs a kernel on at most `blocks` blocks, once all earlier launches have finished.

    A block is one vector core or, if the kernel has a matmul, a cube core with its vector cores.

        tile.launch @scale(%x, %y, %n) blocks 48 nodes ["Mul_3"]
    """

    name = "tile.launch"
    KERNEL: ClassVar = KernelOp

    def accepts(self, parameter: Attribute, argument: SSAValue) -> bool:
        if isinstance(argument.type, TensorType):
            return parameter == PointerType(argument.type.element_attr)
        return parameter == argument.type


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
        _expect_indices([*self.items, *self.body.block.args])
        require(
            all(step > 0 for step in self.steps if isinstance(step, int)),
            "the steps of tile.grid must be positive",
        )

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        indices = parser.parse_comma_separated_list(
            parser.Delimiter.PAREN,
            lambda: parser.parse_argument(expect_type=False).resolve(IndexType()),
        )
        parser.parse_keyword("to")
        bounds = parse_items(parser)
        parser.parse_keyword("step")
        return cls(bounds, parse_items(parser), parse_body(parser, indices).detach_block(0))

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        with printer.in_parens():
            printer.print_list(self.body.block.args, printer.print_ssa_value)
        print_parts(printer, " to ", self.bounds, " step ", self.steps)
        print_body(printer, self.body)


@irdl_op_definition
class ViewOp(SlottedOp):
    """A window of rank 2 or more on a pointer. The offset and strides count elements.

    %v = tile.view %x[0] shape [%rows, 384] strides [384, 1]
    """

    name = "tile.view"
    result = result_def(ViewType)
    traits = traits_def(Pure())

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
        _expect_indices(self.items[1:])

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        pointer = _parse_pointer(parser)
        with parser.in_square_brackets():
            offset = parse_item(parser)
        parser.parse_keyword("shape")
        shape = parse_items(parser)
        parser.parse_keyword("strides")
        return cls(pointer, offset, shape, parse_items(parser))

    def print(self, printer: Printer) -> None:
        print_parts(printer, " ", self.operands[0], [self.offset])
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

    def __init__(self, pointer: SSAValue, shape: Sequence[int]):
        element = cast(PointerType, pointer.type).element_attr
        super().__init__([pointer, *shape], [ViewType(element, IntAttr(2))])

    @property
    def shape(self) -> tuple[int, ...]:
        return self.literals.get_values()[1:]

    def verify_(self) -> None:
        require(
            self.operand_types == (PointerType(self.result.type.element_attr),)
            and len(self.shape) == 2,
            "tile.packed_view needs a pointer to its element type, and two fixed sizes",
        )

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        pointer = _parse_pointer(parser)
        parser.parse_keyword("shape")
        return cls(pointer, parse_integers(parser))

    def print(self, printer: Printer) -> None:
        print_parts(printer, " ", self.operands[0], f" shape {list(self.shape)}")


@irdl_op_definition
class ScratchOp(SlottedOp):
    """A view of fresh memory for one run of the enclosing body.

    Tiles pass through it between a matmul and the other operations. After a store of a tile of its
    own shape in the same body, it reaches only as far as that tile's valid part.

        %s = tile.scratch : f32[128, 256]
    """

    name = "tile.scratch"
    result = result_def(ViewType)
    traits = traits_def(MemoryAllocEffect())

    def __init__(self, type: TileType):
        super().__init__(type.shape, [ViewType(type.element_attr, IntAttr(2))])

    @property
    def holds(self) -> TileType:
        return TileType.of(self.result.type.element_attr.data, self.literals.get_values())

    def verify_(self) -> None:
        require(not self.operands and len(self.items) == 2, "tile.scratch has two fixed sizes")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return cls(_parse_type(parser))

    def print(self, printer: Printer) -> None:
        printer.print_string(f" : {self.holds.short}")


class TileOp(SlottedOp):
    """An operation that gives one tile."""

    result = result_def(TileType)

    @property
    def type(self) -> TileType:
        return self.result.type

    def print_type(self, printer: Printer) -> None:
        printer.print_string(f" : {self.type.short}")


class SizedOp(TileOp):
    """Ends in an optional `size [rows, columns]`, which limits the result's valid part."""

    def __init__(self, items: Sequence[Item], size: Sequence[Item] | None, type: TileType):
        super().__init__([*items, *(size or type.shape)], [type])

    @property
    def size(self) -> list[Item]:
        return self.items[-2:]

    @staticmethod
    def parse_size_and_type(parser: Parser) -> tuple[list[Item] | None, TileType]:
        size = parse_items(parser) if parser.parse_optional_keyword("size") else None
        if size is not None and len(size) != 2:
            parser.raise_error("a size is [rows, columns]")
        return size, _parse_type(parser)

    def print_type(self, printer: Printer) -> None:
        if self.size != list(self.type.shape):
            print_parts(printer, " size ", self.size)
        super().print_type(printer)


def _check_access(op: SlottedOp, view: Item, position: Sequence[Item], element: Element) -> None:
    type = _view_type(view)
    require(
        len(position) == type.rank.data,
        f"{op.name} needs {type.rank.data} indices for this view, not {len(position)}",
    )
    require(
        type.element_attr.data == element,
        f"{op.name} has a tile of {element} and a view of {type.element_attr.data}",
    )
    _expect_indices(position)


@irdl_op_definition
class LoadOp(SizedOp):
    """Reads the tile that starts at a position of a view and spans its last two axes.

    %t = tile.load %v[%i, 0] size [%step, 384] : f32[16, 384]
    """

    name = "tile.load"
    traits = traits_def(MemoryReadEffect())

    @property
    def position(self) -> list[Item]:
        return self.items[1:-2]

    def verify_(self) -> None:
        _check_access(self, self.items[0], self.position, self.type.element)
        _expect_indices(self.size)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return cls([parse_operand(parser), *parse_items(parser)], *cls.parse_size_and_type(parser))

    def print(self, printer: Printer) -> None:
        print_parts(printer, " ", self.items[0], self.position)
        self.print_type(printer)


@irdl_op_definition
class GatherOp(SizedOp):
    """A load in which each row moves on by `stride` elements times an index of its own.

    Row r takes its index from row r of a column of i32 or i64. A negative index counts back from
    `limit`, and one outside it is a fault.

        %t = tile.gather %table[%i, 0] by %ids[%i, 0] stride 384 limit 30522 : f32[16, 384]
    """

    name = "tile.gather"
    traits = traits_def(MemoryReadEffect())

    @property
    def _rank(self) -> int:
        return _view_type(self.items[0]).rank.data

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
        _check_access(self, self.items[0], self.position, self.type.element)
        element = _view_type(self.indices).element_attr.data
        require(element in (Element.I32, Element.I64), f"indices are i32 or i64, not {element}")
        _check_access(self, self.indices, self.indices_position, element)
        _expect_indices(self.items[-4:])

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        items = [parse_operand(parser), *parse_items(parser)]
        parser.parse_keyword("by")
        items += [parse_operand(parser), *parse_items(parser)]
        for keyword in ("stride", "limit"):
            parser.parse_keyword(keyword)
            items.append(parse_item(parser))
        return cls(items, *cls.parse_size_and_type(parser))

    def print(self, printer: Printer) -> None:
        print_parts(printer, " ", self.items[0], self.position)
        print_parts(printer, " by ", self.indices, self.indices_position)
        print_parts(printer, " stride ", self.stride, " limit ", self.limit)
        self.print_type(printer)


@irdl_op_definition
class StoreOp(SlottedOp):
    """Writes the valid part of a tile, as far as the view reaches.

    Different runs of one store must not overlap.

        tile.store %t, %v[%i, 0]
    """

    name = "tile.store"
    traits = traits_def(MemoryWriteEffect())

    @property
    def position(self) -> list[Item]:
        return self.items[2:]

    def verify_(self) -> None:
        _check_access(self, self.items[1], self.position, tile_type(self.items[0]).element)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        value = parse_operand(parser)
        parser.parse_punctuation(",")
        return cls([value, parse_operand(parser), *parse_items(parser)])

    def print(self, printer: Printer) -> None:
        print_parts(printer, " ", self.items[0], ", ", self.items[1], self.position)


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
    def parse(cls, parser: Parser) -> Self:
        return cls(parse_number(parser), _parse_type(parser))

    def print(self, printer: Printer) -> None:
        printer.print_string(f" {format_number(self.number)}")
        self.print_type(printer)


class ComputeOp(TileOp):
    """`%y = tile.NAME %a, %b : f32[16, 64]`"""

    traits = traits_def(Pure())

    def __init__(self, operands: Sequence[SSAValue], type: TileType):
        super().__init__(operands, [type])

    def operand_tiles(self, count: int) -> list[TileType]:
        require(len(self.items) == count, f"{self.name} cannot take {len(self.items)} operands")
        return [tile_type(item) for item in self.items]

    def expect(self, element: Element, shape: Sequence[int]) -> None:
        type = TileType.of(element, shape)
        require(self.type == type, f"{self.name} gives {type.short}, not {self.type.short}")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return cls(parse_operands(parser), _parse_type(parser))

    def print(self, printer: Printer) -> None:
        print_operands(printer, self.operands)
        self.print_type(printer)


@irdl_op_definition
class FromIndexOp(ComputeOp):
    """An index as a one-element tile.

    %t = tile.from_index %n : i32[1, 1]
    """

    name = "tile.from_index"

    def verify_(self) -> None:
        require(len(self.items) == 1, "tile.from_index takes one index")
        _expect_indices(self.items)
        self.expect(Element.I32, (1, 1))


def _fits(part: TileType, whole: TileType) -> bool:
    return all(a in (1, b) for a, b in zip(part.shape, whole.shape, strict=True))


class ElementwiseOp(ComputeOp):
    """Applies a function to tiles of one element type; an axis of size 1 broadcasts.

    A comparison gives 1 or 0 in that type, and `where` takes any other value than 0 as true.
    """

    FUNCTION: ClassVar[str]

    def verify_(self) -> None:
        function = FUNCTIONS[self.FUNCTION]
        tiles = self.operand_tiles(function.arity)
        element = tiles[-1].element
        self.expect(element, [max(tile.shape[axis] for tile in tiles) for axis in (0, 1)])
        for tile in tiles:
            require(
                tile.element == element and _fits(tile, self.type),
                f"{self.name} cannot combine {tile.short} with {self.type.short}",
            )
        require(
            element.is_float or (function.takes_integers and element is Element.I32),
            f"{self.name} does not take {element}; use tile.cast",
        )


ELEMENTWISE = define_operations("tile", ElementwiseOp, "f32[16, 64]")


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

    def verify_(self) -> None:
        tile = tile_type(self.items[0])
        require(
            tile.element == self.type.element and _fits(tile, self.type),
            f"tile.broadcast cannot turn {tile.short} into {self.type.short}",
        )
        _expect_indices(self.size)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return cls([parse_operand(parser)], *cls.parse_size_and_type(parser))

    def print(self, printer: Printer) -> None:
        print_parts(printer, " ", self.items[0])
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
    def parse(cls, parser: Parser) -> Self:
        return cls(parser.parse_identifier(), parse_operand(parser), _parse_type(parser))

    def print(self, printer: Printer) -> None:
        print_parts(printer, f" {self.kind.data} ", self.items[0])
        self.print_type(printer)


@irdl_op_definition
class MatmulOp(ComputeOp):
    """a x b + c. The sum c and the result are f32, or i32 if a and b are i8.

    c is an earlier matmul's result that nothing else uses, a splat of 0, or a broadcast row.

        %d = tile.matmul %a, %b, %c : f32[128, 256]
    """

    name = "tile.matmul"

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


Tile = Dialect(
    "tile",
    [
        KernelOp,
        LaunchOp,
        GridOp,
        ViewOp,
        PackedViewOp,
        ScratchOp,
        LoadOp,
        GatherOp,
        StoreOp,
        SplatOp,
        FromIndexOp,
        *ELEMENTWISE.values(),
        CastOp,
        TransposeOp,
        BroadcastOp,
        ReduceOp,
        MatmulOp,
    ],
    [PointerType, ViewType, TileType],
)
