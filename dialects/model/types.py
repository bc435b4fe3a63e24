"""The type of a tensor, and the attribute for its shape."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import cast

from xdsl.ir import Attribute, Data, ParametrizedAttribute, SSAValue, TypeAttribute
from xdsl.irdl import (
    irdl_attr_definition,
)
from xdsl.parser import AttrParser, Parser
from xdsl.printer import Printer

from ..common import sizes
from ..common.elements import Element, ElementAttr
from ..common.operations import parse_colon
from ..common.sizes import Shape, Size
from ..common.syntax import require

MAX_RANK = 32
MAX_ELEMENTS = 2**48


@irdl_attr_definition
class ShapeAttr(Data[Shape]):
    """A list of sizes: `#model.shape<[batch, 2*seq, 384]>`."""

    name = "model.shape"

    @cached_property
    def count(self) -> Size:
        return sizes.product(self.data)

    @cached_property
    def text(self) -> str:
        return sizes.format_shape(self.data)

    @cached_property
    def shape_hash(self) -> int:
        return hash(self.data)

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Shape:
        with parser.in_angle_brackets():
            return sizes.parse_shape(parser)

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{self.text}>")


@irdl_attr_definition
class TensorType(ParametrizedAttribute, TypeAttribute):
    """A row-major tensor: `!model.tensor<f32[batch, 384]>`. Operations write just `f32[...]`."""

    name = "model.tensor"
    element_attr: ElementAttr
    shape_attr: ShapeAttr

    def verify(self) -> None:
        require(
            len(self.shape) <= MAX_RANK, f"rank {len(self.shape)} is over the limit of {MAX_RANK}"
        )
        if math.prod(size or 1 for size in self.shape if isinstance(size, int)) > MAX_ELEMENTS:
            require(False, f"{self.short} is over the limit of {MAX_ELEMENTS} elements")

    @staticmethod
    def of(element: Element, shape: Sequence[Size]) -> TensorType:
        return _tensor_type(element, tuple(shape))

    def __hash__(self) -> int:
        """Types are most of each key by which equal work is recognised, so this must be quick."""
        return self.shape_attr.shape_hash

    @property
    def element(self) -> Element:
        return self.element_attr.data

    @property
    def shape(self) -> Shape:
        return self.shape_attr.data

    @property
    def count(self) -> Size:
        return self.shape_attr.count

    @property
    def size_bytes(self) -> Size:
        return self.count * self.element.size_bytes

    @property
    def short(self) -> str:
        return f"{self.element}{self.shape_attr.text}"

    @staticmethod
    def parse_short(parser: AttrParser) -> TensorType:
        element = parser.parse_str_enum(Element)
        shape = sizes.parse_shape(parser)
        if any(isinstance(size, int) and size < 0 for size in shape):
            parser.raise_error(f"the shape {sizes.format_shape(shape)} has a negative size")
        return TensorType.of(element, shape)

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        with parser.in_angle_brackets():
            return cls.parse_short(parser).parameters

    def print_parameters(self, printer: Printer) -> None:
        printer.print_string(f"<{self.short}>")


@lru_cache(maxsize=4096)
def _tensor_type(element: Element, shape: Shape) -> TensorType:
    return TensorType(ElementAttr(element), ShapeAttr(shape))


def tensor_type(value: SSAValue) -> TensorType:
    return cast(TensorType, value.type)


def parse_result_type(parser: Parser) -> TensorType:
    parse_colon(parser)
    return TensorType.parse_short(parser)
