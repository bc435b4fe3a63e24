"""The operations that give a tensor: weights, constants and fresh global memory."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from xdsl.dialects.builtin import (
    ArrayAttr,
    BytesAttr,
    IndexType,
    IntAttr,
    StringAttr,
    UnitAttr,
)
from xdsl.ir import Attribute, SSAValue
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
from xdsl.traits import Pure

from ..common import sizes
from ..common.elements import Array, Element, ElementAttr
from ..common.emitter import aligned, ceil_div
from ..common.operations import AllocatesResult, SyntaxOp
from ..common.sizes import Shape
from ..common.syntax import (
    format_number,
    parse_integers,
    parse_number,
    parse_operand,
    print_parts,
    require,
)
from .types import ShapeAttr, TensorType, parse_result_type

_PARTS_OF_GROUPS = {"nibbles": Element.U8, "group_scales": Element.F16}


@dataclass(frozen=True)
class Quantization:
    part: str
    """`quantized`, `scales`, `nibbles` or `group_scales`."""
    element: Element
    axis: int

    @property
    def is_of_groups(self) -> bool:
        return self.part in _PARTS_OF_GROUPS

    def __str__(self) -> str:
        element = "" if self.is_of_groups else f" {self.element}"
        return f"{self.part}{element} axis {self.axis}"

    def attribute(self) -> Attribute:
        return ArrayAttr([StringAttr(self.part), ElementAttr(self.element), IntAttr(self.axis)])


@irdl_op_definition
class WeightOp(SyntaxOp):
    """A read-only tensor, named in the safetensors file of the module's `model.weights` attribute.

    It is converted to the result's element type when it is loaded, so no pass touches its data.
    With `packed [rows, columns]` it is a matrix, stored `transposed` or not, that is laid out as
    `tile.packed_view` describes.

    `quantized T axis N` is a stored matrix of floats as i8 or f8, with one row for each position
    along its axis N. Each row is divided by a scale that makes its largest magnitude 127 or 448,
    and `scales T axis N` gives those scales. In a stack of matrices, N counts each one's own axes.

    `nibbles axis N` and `group_scales axis N` are the same rows in 4 bits, as the operands of a
    `graph.widen_groups` whose result is still to be multiplied by `scales i8 axis N`. A group's
    largest magnitude gets the code 0, which stands for -8.

    `positions N` is a stored matrix whose rows are N runs of channels, one for each position of a
    window. It is loaded with its rows in the order that `graph.convolve` takes.

    A list of names, as in `["q", "k"] along 0`, stands for their arrays joined along that axis.
    All else applies to the joined array.

        %w = model.weight "dense.weight" : f16[384, 1536]
    """

    name = "model.weight"
    key = prop_def(StringAttr)
    further_keys = opt_prop_def(ArrayAttr[StringAttr])
    joined_axis = opt_prop_def(IntAttr)
    packed = opt_prop_def(ShapeAttr)
    transposed = opt_prop_def(UnitAttr)
    quantized = opt_prop_def(ArrayAttr[Attribute])
    positions = opt_prop_def(IntAttr)
    result = result_def(TensorType)
    traits = traits_def(Pure())

    def __init__(
        self,
        key: str,
        type: TensorType,
        packed: Shape = (),
        transposed: bool = False,
        quantization: Quantization | None = None,
    ):
        properties = {
            "key": StringAttr(key),
            "packed": ShapeAttr(packed) if packed else None,
            "transposed": UnitAttr() if transposed else None,
            "quantized": quantization and quantization.attribute(),
        }
        super().__init__(properties=properties, result_types=[type])

    @classmethod
    def joining(cls, keys: Sequence[str], axis: int, type: TensorType) -> Self:
        return cls(keys[0], type).joined_with(keys[1:], axis)

    def joined_with(self, keys: Sequence[str], axis: int) -> Self:
        if keys:
            self.further_keys = ArrayAttr(map(StringAttr, keys))
            self.joined_axis = IntAttr(axis)
        return self

    def loaded_as(
        self,
        type: TensorType,
        quantization: Quantization | None = None,
        packed: Shape = (),
        transposed: bool = False,
    ) -> WeightOp:
        """A new operation for the same stored arrays."""
        op = WeightOp(self.key.data, type, packed, transposed, quantization)
        op.positions = self.positions
        return op.joined_with(self.keys[1:], self.axis)

    @property
    def keys(self) -> list[str]:
        return [key.data for key in (self.key, *(self.further_keys or ()))]

    @property
    def axis(self) -> int:
        """The one along which the arrays of several keys are joined."""
        return 0 if self.joined_axis is None else self.joined_axis.data

    @property
    def label(self) -> str:
        return " + ".join(self.keys)

    @property
    def quantization(self) -> Quantization | None:
        match self.quantized and self.quantized.data:
            case (StringAttr() as part, ElementAttr() as element, IntAttr() as axis):
                return Quantization(part.data, element.data, axis.data)
            case _:
                return None

    def verify_(self) -> None:
        type = self.result.type
        how = self.quantization
        if how is not None and how.is_of_groups:
            rank = len(type.shape) - (how.part == "nibbles")
            require(
                type.element is _PARTS_OF_GROUPS[how.part]
                and how.axis in (0, 1)
                and rank in (2, 3),
                "nibbles are u8 [groups / 2, rows, group] and group_scales f16 [groups, rows], or "
                "stacks of those, along axis 0 or 1",
            )
        elif self.quantized is not None:
            require(
                how is not None
                and how.element in (Element.I8, Element.F8)
                and how.axis in (0, 1)
                and (how.part, type.element)
                in (("quantized", how.element), ("scales", Element.F32)),
                "a quantized weight is i8 or f8 along axis 0 or 1, and its scales are f32",
            )
        if self.positions is not None:
            require(
                self.positions.data > 0 and self.transposed is None,
                "a weight's positions must be one or more, and such a weight is not transposed",
            )
        if self.packed is not None:
            matrix = [size for size in self.packed.data if isinstance(size, int)]
            require(
                len(matrix) == len(self.packed.data) == 2, "a packed weight has two fixed sizes"
            )
            wanted = packed_type(type.element, *matrix)
            require(type == wanted, f"this packed weight is {wanted.short}, not {type.short}")

    @classmethod
    def parse_syntax(cls, parser: Parser) -> Self:
        axis = 0
        keys = parser.parse_optional_comma_separated_list(
            parser.Delimiter.SQUARE, parser.parse_str_literal
        )
        if keys:
            parser.parse_keyword("along")
            axis = parser.parse_integer(allow_negative=False)
        else:
            keys = [parser.parse_str_literal()]
        how = None
        parts = ("quantized", "scales", *_PARTS_OF_GROUPS)
        if (part := parser.parse_optional_keyword_in(parts)) is not None:
            element = Element.I8 if part in _PARTS_OF_GROUPS else parser.parse_str_enum(Element)
            parser.parse_keyword("axis")
            how = Quantization(part, element, parser.parse_integer())
        positions = parser.parse_integer() if parser.parse_optional_keyword("positions") else None
        packed = sizes.parse_shape(parser) if parser.parse_optional_keyword("packed") else ()
        transposed = bool(packed and parser.parse_optional_keyword("transposed"))
        op = cls(keys[0], parse_result_type(parser), packed, transposed, how)
        op.positions = None if positions is None else IntAttr(positions)
        return op.joined_with(keys[1:], axis)

    def print_syntax(self, printer: Printer) -> None:
        packed = "" if self.packed is None else f" packed {sizes.format_shape(self.packed.data)}"
        packed += "" if self.transposed is None else " transposed"
        how = f" {self.quantization}" if self.quantization else ""
        how += "" if self.positions is None else f" positions {self.positions.data}"
        names = str(self.key)
        if self.further_keys:
            names = f"[{', '.join(map(str, (self.key, *self.further_keys)))}] along {self.axis}"
        print_parts(printer, f" {names}{how}{packed} : {self.result.type.short}")


def is_plain_weight(value: SSAValue) -> bool:
    return isinstance(value.owner, WeightOp) and value.owner.packed is None


def packed_type(element: Element, rows: int, columns: int) -> TensorType:
    """Column blocks of 32 bytes, each with all the rows, padded with zeros to a multiple of 32."""
    width = 32 // element.size_bytes
    return TensorType.of(element, (ceil_div(columns, width), aligned(rows, 32), width))


@irdl_op_definition
class ConstantOp(SyntaxOp):
    """A small read-only tensor, with one number for each element in row-major order.

    %c = model.constant [1.0, 2.0, 3.0, 4.0] : f32[2, 2]
    """

    name = "model.constant"
    data = prop_def(BytesAttr)
    result = result_def(TensorType)
    traits = traits_def(Pure())

    def __init__(self, values: Array, type: TensorType):
        data = values.astype(np.float64 if type.element.is_float else np.int64).tobytes()
        super().__init__(properties={"data": BytesAttr(data)}, result_types=[type])

    @property
    def values(self) -> Array:
        """The flat values, as float64 or int64."""
        is_float = self.result.type.element.is_float
        return np.frombuffer(self.data.data, np.float64 if is_float else np.int64)

    def verify_(self) -> None:
        count = len(self.data.data) // 8
        type = self.result.type
        require(count == type.count, f"{type.short} needs {type.count} values, not {count}")

    @classmethod
    def parse_syntax(cls, parser: Parser) -> Self:
        values = parser.parse_comma_separated_list(
            parser.Delimiter.SQUARE, lambda: parse_number(parser)
        )
        return cls(np.array(values), parse_result_type(parser))

    def print_syntax(self, printer: Printer) -> None:
        values = ", ".join(format_number(value) for value in self.values.tolist())
        print_parts(printer, f" [{values}] : {self.result.type.short}")


@irdl_op_definition
class AllocOp(SyntaxOp):
    """Fresh global memory for a tensor that kernels write. Its bytes start out undefined.

    %y = model.alloc : f32[batch, 384]
    """

    name = "model.alloc"
    result = result_def(TensorType)
    traits = traits_def(AllocatesResult())

    def __init__(self, type: TensorType):
        super().__init__(result_types=[type])

    @classmethod
    def parse_syntax(cls, parser: Parser) -> Self:
        return cls(parse_result_type(parser))

    def print_syntax(self, printer: Printer) -> None:
        print_parts(printer, f" : {self.result.type.short}")


@irdl_op_definition
class PlaceOp(SyntaxOp):
    """A tensor at a byte offset in the workspace, a multiple of 512.

    The workspace is as large as its placed tensors need. Tensors may share bytes, but not two whose
    steps `during [first, last]` meet. That lets `superkernel-dataflow-sync` tell them apart.

        %t = model.place %offset : f32[batch, 384]
    """

    name = "model.place"
    offset = operand_def(IndexType)
    result = result_def(TensorType)
    traits = traits_def(AllocatesResult())

    during = opt_prop_def(ShapeAttr)

    ALIGNMENT_BYTES: ClassVar = 512

    def __init__(self, offset: SSAValue, type: TensorType, during: Sequence[int] = ()):
        properties = {"during": ShapeAttr(tuple(during)) if during else None}
        super().__init__(operands=[offset], result_types=[type], properties=properties)

    @property
    def steps(self) -> list[int]:
        return [step for step in (self.during.data if self.during else ()) if isinstance(step, int)]

    def verify_(self) -> None:
        require(self.during is None or len(self.steps) == 2, "during takes a first and a last step")

    @classmethod
    def parse_syntax(cls, parser: Parser) -> Self:
        offset = parse_operand(parser)
        during = parse_integers(parser) if parser.parse_optional_keyword("during") else ()
        return cls(offset, parse_result_type(parser), during)

    def print_syntax(self, printer: Printer) -> None:
        during = f" during {self.steps}" if self.during else ""
        print_parts(printer, " ", self.offset, f"{during} : {self.result.type.short}")
