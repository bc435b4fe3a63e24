"""The operations that state a model's sizes, requirements, work, choices and reference."""

from __future__ import annotations

import base64
import zlib
from collections.abc import Sequence
from typing import Self

from xdsl.dialects.builtin import (
    I64,
    ArrayAttr,
    IndexType,
    IntegerAttr,
    ModuleOp,
    StringAttr,
    UnitAttr,
    i64,
)
from xdsl.ir import SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import HasParent, Pure

from ..common import sizes
from ..common.diagnostics import error_at
from ..common.elements import Element, ElementAttr
from ..common.operations import SyntaxOp
from ..common.sizes import Shape, Size
from ..common.syntax import parse_operand, print_parts, require
from .types import ShapeAttr, TensorType, tensor_type


@irdl_op_definition
class SizeOp(SyntaxOp):
    """The value of a size expression in this run.

    %rows = model.size [batch*seq]
    """

    name = "model.size"
    expression = prop_def(ShapeAttr)
    result = result_def(IndexType)
    traits = traits_def(Pure())

    def __init__(self, size: Size):
        super().__init__(properties={"expression": ShapeAttr((size,))}, result_types=[IndexType()])

    @property
    def size(self) -> Size:
        return self.expression.data[0]

    def verify_(self) -> None:
        require(len(self.expression.data) == 1, "model.size takes exactly one size")

    @classmethod
    def parse_syntax(cls, parser: Parser) -> Self:
        with parser.in_square_brackets():
            return cls(sizes.parse(parser))

    def print_syntax(self, printer: Printer) -> None:
        print_parts(printer, f" [{self.size}]")


@irdl_op_definition
class RequireOp(SyntaxOp):
    """Refuses a run unless the first size is at most the second. The text says who needs that.

    model.require [seq, 512] "node 'positions'"
    """

    name = "model.require"
    bounds = prop_def(ShapeAttr)
    reason = prop_def(StringAttr)

    def __init__(self, low: Size, high: Size, reason: str):
        super().__init__(
            properties={"bounds": ShapeAttr((low, high)), "reason": StringAttr(reason)}
        )

    def verify_(self) -> None:
        require(len(self.bounds.data) == 2, "model.require takes exactly two sizes")

    @classmethod
    def parse_syntax(cls, parser: Parser) -> Self:
        with parser.in_square_brackets():
            low = sizes.parse(parser)
            parser.parse_punctuation(",")
            high = sizes.parse(parser)
        return cls(low, high, parser.parse_str_literal())

    def print_syntax(self, printer: Printer) -> None:
        print_parts(printer, f" {sizes.format_shape(self.bounds.data)} {self.reason}")


@irdl_op_definition
class WorkOp(SyntaxOp):
    """Matmul work that the model needs, however it is compiled. Only the report uses it.

    Its sizes are `[macs, rows, keys, key_bytes]`. Each pair of a row and a key takes `macs`
    multiply-adds, and each key `key_bytes` of inputs and weights. A pair counts only if
    `constant + per_row * row + per_key * key` is at least 0 for each limit, where `per_key` is 1 or
    -1. With `at_most`, a mask that is data may hide any of the pairs.

        model.work f16 [2048, seq, seq, 4096] limit [0, 1, -1]
    """

    name = "model.work"
    element = prop_def(ElementAttr)
    counts = prop_def(ShapeAttr)
    limits = prop_def(ArrayAttr[ShapeAttr])
    at_most = opt_prop_def(UnitAttr)

    def __init__(self, element: Element, counts: Shape, limits: Sequence[Shape], at_most: bool):
        properties = {
            "element": ElementAttr(element),
            "counts": ShapeAttr(counts),
            "limits": ArrayAttr(map(ShapeAttr, limits)),
            "at_most": UnitAttr() if at_most else None,
        }
        super().__init__(properties=properties)

    def verify_(self) -> None:
        require(len(self.counts.data) == 4, "model.work takes [macs, rows, keys, key_bytes]")
        for limit in self.limits:
            require(
                len(limit.data) == 3 and limit.data[2] in (1, -1),
                "a limit of model.work is [constant, per_row, per_key], and per_key is 1 or -1",
            )

    @classmethod
    def parse_syntax(cls, parser: Parser) -> Self:
        element = parser.parse_str_enum(Element)
        counts = sizes.parse_shape(parser)
        limits: list[Shape] = []
        while parser.parse_optional_keyword("limit"):
            limits.append(sizes.parse_shape(parser))
        return cls(element, counts, limits, parser.parse_optional_keyword("at_most") is not None)

    def print_syntax(self, printer: Printer) -> None:
        printer.print_string(f" {self.element.data} {sizes.format_shape(self.counts.data)}")
        for limit in self.limits:
            printer.print_string(f" limit {sizes.format_shape(limit.data)}")
        if self.at_most is not None:
            printer.print_string(" at_most")


@irdl_op_definition
class ChoicesOp(SyntaxOp):
    """Says that each row of a tensor holds different choices below a limit, as a router's does.

    A timing run does not compute them, which would take every value and weight before them. It
    draws them from a seed. Any other run ignores this operation.

        model.choices %experts below 128
    """

    name = "model.choices"
    tensor = operand_def(TensorType)
    limit = prop_def(IntegerAttr[I64])

    def __init__(self, tensor: SSAValue, limit: int):
        super().__init__(operands=[tensor], properties={"limit": IntegerAttr(limit, i64)})

    def verify_(self) -> None:
        type = tensor_type(self.tensor)
        width = type.shape[-1] if type.shape else None
        require(
            type.element in (Element.I32, Element.I64)
            and isinstance(width, int)
            and 0 < width <= self.limit.value.data <= 2**16,
            f"model.choices needs rows of i32 or i64 that are no longer than its limit, which is "
            f"at most 65536; not {type.short} below {self.limit.value.data}",
        )

    @classmethod
    def parse_syntax(cls, parser: Parser) -> Self:
        tensor = parse_operand(parser)
        parser.parse_keyword("below")
        return cls(tensor, parser.parse_integer())

    def print_syntax(self, printer: Printer) -> None:
        print_parts(printer, " ", self.tensor, f" below {self.limit.value.data}")


@irdl_op_definition
class ReferenceOp(SyntaxOp):
    """The IR that this module's kernels were lowered from, which `run --verify` evaluates.

    It is IR text, compressed by zlib and written in base 64. So a pass or a text editor that
    changes a kernel does not change its reference too.

        model.reference "eJxLKs3MKcnM08vNTynNSVWo5qoFAEVzBs8="
    """

    name = "model.reference"
    encoded = prop_def(StringAttr)
    traits = traits_def(HasParent(ModuleOp))

    def __init__(self, encoded: str):
        super().__init__(properties={"encoded": StringAttr(encoded)})

    @classmethod
    def of_text(cls, text: str) -> Self:
        return cls(base64.b64encode(zlib.compress(text.encode())).decode())

    def decoded(self, max_bytes: int) -> bytes:
        try:
            return zlib.decompressobj().decompress(base64.b64decode(self.encoded.data), max_bytes)
        except (ValueError, zlib.error):
            raise error_at(self, "this model.reference is damaged") from None

    @classmethod
    def parse_syntax(cls, parser: Parser) -> Self:
        return cls(parser.parse_str_literal())

    def print_syntax(self, printer: Printer) -> None:
        printer.print_string(f" {self.encoded}")
