"""Pointers, views and tiles, and what all operations that give a tile share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import cast

import numpy as np
from xdsl.dialects.builtin import IntAttr
from xdsl.ir import (
    Attribute,
    Operation,
    ParametrizedAttribute,
    SSAValue,
    TypeAttribute,
)
from xdsl.irdl import (
    irdl_attr_definition,
    result_def,
)
from xdsl.parser import AttrParser, Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from ..common.elements import Element, ElementAttr
from ..common.operations import SlottedOp, parse_colon
from ..common.syntax import Item, parse_integers, parse_items, print_parts, require

MAX_TILE_ELEMENTS = 2**32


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

    def verify(self) -> None:
        require(
            self.shape[0] * self.shape[1] <= MAX_TILE_ELEMENTS,
            f"a tile has at most {MAX_TILE_ELEMENTS} elements, so it cannot be {self.short}",
        )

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
        element = parser.parse_str_enum(Element)
        shape = parse_integers(parser)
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
    if isinstance(value, int) or not isinstance(value.type, TileType):
        found = value if isinstance(value, int) else value.type
        raise VerifyException(f"expected a tile, not {found}")
    return value.type


def view_type(value: Item) -> ViewType:
    is_view = not isinstance(value, int) and isinstance(value.type, ViewType)
    require(is_view, "expected the result of a tile.view or tile.scratch")
    return cast(ViewType, cast(SSAValue, value).type)


def expect_representable(op: Operation, number: float, element: Element) -> None:
    """A float type rounds any number, but an integer type must hold it exactly."""
    if element.is_float:
        return
    if element is Element.BOOL:
        low = 0
        high = 1
    else:
        limits = np.iinfo(element.dtype)
        low = limits.min
        high = limits.max
    require(
        number.is_integer() and low <= number <= high,
        f"{op.name} of {element} takes a whole number from {low} to {high}, not {number!r}",
    )


def parse_type(parser: Parser) -> TileType:
    parse_colon(parser)
    return TileType.parse_short(parser)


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
    def parse_size(parser: Parser) -> list[Item] | None:
        size = parse_items(parser) if parser.parse_optional_keyword("size") else None
        if size is not None and len(size) != 2:
            parser.raise_error("a size is [rows, columns]")
        return size

    def print_size(self, printer: Printer) -> None:
        if self.size != list(self.type.shape):
            print_parts(printer, " size ", self.size)
