"""What a model keeps at every level: its tensors, dimensions, weights and global memory.

These operations run on the host, before the first launch. A module holds one public `func.func`,
whose arguments and results are the model's inputs and outputs.
"""

from __future__ import annotations

import base64
import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import ClassVar, Self, cast

import numpy as np
from xdsl.dialects.builtin import (
    ArrayAttr,
    BytesAttr,
    IndexType,
    IntAttr,
    ModuleOp,
    StringAttr,
    UnitAttr,
)
from xdsl.ir import Attribute, Data, Dialect, ParametrizedAttribute, SSAValue, TypeAttribute
from xdsl.irdl import (
    irdl_attr_definition,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.parser import AttrParser, Parser
from xdsl.printer import Printer
from xdsl.traits import HasParent, Pure

from ..common import sizes
from ..common.diagnostics import error_at
from ..common.elements import Array, Element, ElementAttr
from ..common.operations import AllocatesResult, SyntaxOp, parse_colon
from ..common.sizes import Shape, Size
from ..common.syntax import (
    format_number,
    parse_integers,
    parse_number,
    parse_operand,
    print_parts,
    require,
)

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
    def shape_hash(self) -> int:
        return hash(self.data)

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Shape:
        with parser.in_angle_brackets():
            return sizes.parse_shape(parser)

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{sizes.format_shape(self.data)}>")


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
        return self.shape_attr.shape_hash ^ hash(self.element_attr.data)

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
        return f"{self.element}{sizes.format_shape(self.shape)}"

    @staticmethod
    def parse_short(parser: AttrParser) -> TensorType:
        element, shape = parser.parse_str_enum(Element), sizes.parse_shape(parser)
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


def is_plain_weight(value: SSAValue) -> bool:
    return isinstance(value.owner, WeightOp) and value.owner.packed is None


def parse_result_type(parser: Parser) -> TensorType:
    parse_colon(parser)
    return TensorType.parse_short(parser)


@dataclass(frozen=True)
class Quantization:
    part: str
    """`quantized` or `scales`."""
    element: Element
    axis: int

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
    and `scales T axis N` gives those scales.

        %w = model.weight "dense.weight" : f16[384, 1536]
    """

    name = "model.weight"
    key = prop_def(StringAttr)
    packed = opt_prop_def(ShapeAttr)
    transposed = opt_prop_def(UnitAttr)
    quantized = opt_prop_def(ArrayAttr[Attribute])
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

    @property
    def quantization(self) -> Quantization | None:
        match self.quantized and self.quantized.data:
            case (StringAttr() as part, ElementAttr() as element, IntAttr() as axis):
                return Quantization(part.data, element.data, axis.data)
            case _:
                return None

    def verify_(self) -> None:
        type, how = self.result.type, self.quantization
        if self.quantized is not None:
            require(
                how is not None
                and how.element in (Element.I8, Element.F8)
                and how.axis in (0, 1)
                and (how.part, type.element)
                in (("quantized", how.element), ("scales", Element.F32)),
                "a quantized weight is i8 or f8 along axis 0 or 1, and its scales are f32",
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
        key = parser.parse_str_literal()
        how = None
        if (part := parser.parse_optional_keyword_in(("quantized", "scales"))) is not None:
            element = parser.parse_str_enum(Element)
            parser.parse_keyword("axis")
            how = Quantization(part, element, parser.parse_integer())
        packed = sizes.parse_shape(parser) if parser.parse_optional_keyword("packed") else ()
        transposed = bool(packed and parser.parse_optional_keyword("transposed"))
        return cls(key, parse_result_type(parser), packed, transposed, how)

    def print_syntax(self, printer: Printer) -> None:
        packed = "" if self.packed is None else f" packed {sizes.format_shape(self.packed.data)}"
        packed += "" if self.transposed is None else " transposed"
        how = f" {q.part} {q.element} axis {q.axis}" if (q := self.quantization) else ""
        print_parts(printer, f" {self.key}{how}{packed} : {self.result.type.short}")


def packed_type(element: Element, rows: int, columns: int) -> TensorType:
    """Column blocks of 32 bytes, each with all the rows, padded with zeros to a multiple of 32."""
    width = 32 // element.size_bytes
    return TensorType.of(element, (-(-columns // width), -(-rows // 32) * 32, width))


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
        count, type = len(self.data.data) // 8, self.result.type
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


Model = Dialect(
    "model",
    [WeightOp, ConstantOp, SizeOp, RequireOp, WorkOp, ReferenceOp, AllocOp, PlaceOp],
    [ElementAttr, ShapeAttr, TensorType],
)
