"""The primitive operations of the graph level, to which every composite decomposes."""

from __future__ import annotations

import importlib
from collections.abc import Sequence
from typing import ClassVar, Self, cast

from xdsl.dialects.builtin import (
    I64,
    DenseArrayBase,
    Float64Type,
    FloatAttr,
    IntegerAttr,
    IntegerType,
    StringAttr,
    f64,
    i64,
)
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import Parser
from xdsl.pattern_rewriter import RewritePattern
from xdsl.printer import Printer
from xdsl.traits import HasCanonicalizationPatternsTrait, Pure
from xdsl.utils.exceptions import VerifyException
from xdsl.utils.hints import isa

from ..common import sizes
from ..common.elements import Element, compute_element
from ..common.functions import FUNCTIONS, REDUCTIONS, define_operations
from ..common.operations import SyntaxOp, operand_at
from ..common.sizes import Shape, Size, format_shape
from ..common.syntax import (
    format_number,
    integers,
    parse_integers,
    parse_number,
    parse_operands,
    print_operands,
    require,
)
from ..model import ShapeAttr, TensorType, parse_result_type, tensor_type


def broadcast_shape(shapes: Sequence[Shape]) -> Shape | None:
    """NumPy's broadcasting rule; None if the shapes disagree."""
    rank = max(map(len, shapes))
    result: list[Size] = []
    for column in zip(*((1,) * (rank - len(shape)) + shape for shape in shapes), strict=True):
        if len(distinct := {size for size in column if size != 1}) > 1:
            return None
        result.append(distinct.pop() if distinct else 1)
    return tuple(result)


def same_kind(a: Element, b: Element) -> bool:
    """Float types mix freely: they only say how a tensor is rounded when it is stored."""
    return a == b or (a.is_float and b.is_float)


def with_size(shape: Shape, axis: int, size: Size) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])


Setting = int | float | str | Sequence[int] | ShapeAttr


def _attribute(setting: Setting) -> Attribute:
    if isinstance(setting, int):
        return IntegerAttr(setting, i64)
    if isinstance(setting, float):
        return FloatAttr(setting, f64)
    if isinstance(setting, str):
        return StringAttr(setting)
    return setting if isinstance(setting, ShapeAttr) else integers(setting)


class _Folds(HasCanonicalizationPatternsTrait):
    @classmethod
    def get_canonicalization_patterns(cls) -> tuple[RewritePattern, ...]:
        # The patterns build graph operations, so their module imports this one.
        folding = importlib.import_module(".folding", __package__)
        return (folding.FoldPattern(),)


class GraphOp(SyntaxOp):
    """A pure operation with one result: `%y = graph.NAME %a, %b SETTING VALUE ... : f32[2, 3]`."""

    inputs = var_operand_def(TensorType)
    result = result_def(TensorType)
    traits = traits_def(Pure(), _Folds())
    source = operand_at(0)

    ARITY: ClassVar[range] = range(1, 2)
    SETTINGS: ClassVar[dict[str, type]] = {}
    """The properties in printed order, each with the Python type of its value."""
    OPTIONAL: ClassVar[tuple[str, ...]] = ()

    def __init__(self, inputs: Sequence[SSAValue], type: TensorType, **settings: Setting):
        properties = {key: _attribute(value) for key, value in settings.items()}
        Operation.__init__(self, operands=inputs, result_types=[type], properties=properties)

    @property
    def type(self) -> TensorType:
        return cast(TensorType, self.results[0].type)

    def input_type(self, index: int = 0) -> TensorType:
        return tensor_type(self.operands[index])

    def check(self) -> None:
        """The operation's own rules, checked once the number of operands is known to be right."""

    def verify_(self) -> None:
        count = len(self.operands)
        require(count in self.ARITY, f"{self.name} cannot take {count} operands")
        self.check()

    def expect_shape(self, shape: Shape) -> None:
        if self.type.shape != shape:
            raise VerifyException(
                f"{self.name} gives the shape {format_shape(shape)}, "
                f"not {format_shape(self.type.shape)}"
            )

    def expect_kind(self, operands: Sequence[SSAValue]) -> None:
        for operand in operands:
            element = tensor_type(operand).element
            require(
                same_kind(element, self.type.element),
                f"{self.name} cannot turn {element} into {self.type.element}; use graph.cast",
            )

    def expect_axis(self, axis: int) -> int:
        rank = len(self.input_type().shape)
        require(0 <= axis < rank, f"{self.name} has axis {axis}, but its operand has rank {rank}")
        return axis

    @classmethod
    def parse_syntax(cls, parser: Parser) -> Self:
        operands = parse_operands(parser) if cls.ARITY.start else []
        settings: dict[str, Setting] = {}
        for key, kind in cls.SETTINGS.items():
            if key in cls.OPTIONAL:
                if parser.parse_optional_keyword(key) is None:
                    continue
            elif operands:
                parser.parse_keyword(key)
            if kind is int:
                settings[key] = parser.parse_integer()
            elif kind is float:
                settings[key] = parse_number(parser)
            elif kind is str:
                settings[key] = parser.parse_identifier()
            elif kind is ShapeAttr:
                settings[key] = ShapeAttr(sizes.parse_shape(parser))
            else:
                settings[key] = parse_integers(parser)
        return cls(operands, parse_result_type(parser), **settings)

    def print_syntax(self, printer: Printer) -> None:
        if self.operands:
            print_operands(printer, self.operands)
        for key in (key for key in self.SETTINGS if key in self.properties):
            label = f" {key}" if self.operands else ""
            printer.print_string(f"{label} {_format_setting(self.properties[key])}")
        printer.print_string(f" : {self.type.short}")


def _format_setting(attribute: Attribute) -> str:
    if isa(attribute, IntegerAttr):
        return str(attribute.value.data)
    if isa(attribute, FloatAttr):
        return format_number(attribute.value.data)
    if isinstance(attribute, StringAttr):
        return attribute.data
    if isinstance(attribute, ShapeAttr):
        return format_shape(attribute.data)
    assert isa(attribute, DenseArrayBase[IntegerType])
    return format_shape(attribute.get_values())


class AlongAxis(GraphOp):
    axis = prop_def(IntegerAttr[I64])

    @property
    def along(self) -> int:
        return self.axis.value.data


@irdl_op_definition
class SplatOp(GraphOp):
    """A tensor whose elements all have one value. Kernels hold it at full precision.

    %half = graph.splat 0.5 : f32[]
    """

    name = "graph.splat"
    value = prop_def(FloatAttr[Float64Type])
    ARITY: ClassVar = range(1)
    SETTINGS: ClassVar = {"value": float}

    @property
    def number(self) -> float:
        return self.value.value.data

    def check(self) -> None:
        require(
            self.type.element.is_float or self.number.is_integer(),
            f"{self.type.element} cannot hold {self.number}",
        )


@irdl_op_definition
class SizeOp(GraphOp):
    """The value of a size expression, as an i64 scalar.

    %n = graph.size [seq] : i64[]
    """

    name = "graph.size"
    expression = prop_def(ShapeAttr)
    ARITY: ClassVar = range(1)
    SETTINGS: ClassVar = {"expression": ShapeAttr}

    def check(self) -> None:
        require(
            len(self.expression.data) == 1 and self.type == TensorType.of(Element.I64, ()),
            "graph.size turns exactly one size into an i64[]",
        )


class ElementwiseOp(GraphOp):
    """Applies a function to each element. Operands broadcast as in NumPy."""

    lhs = operand_at(0)
    rhs = operand_at(1)

    FUNCTION: ClassVar[str]

    def verify_(self) -> None:
        function = FUNCTIONS[self.FUNCTION]
        count = len(self.operands)
        require(count == function.arity, f"{self.name} cannot take {count} operands")
        shapes = [tensor_type(operand).shape for operand in self.operands]
        shape = broadcast_shape(shapes)
        require(shape is not None, f"{' and '.join(map(format_shape, shapes))} do not broadcast")
        self.expect_shape(shape or ())
        element = self.input_type(-1).element
        require(
            function.takes_integers or element.is_float, f"{self.name} needs floats, not {element}"
        )
        if function.is_comparison:
            require(
                same_kind(self.input_type().element, element) and self.type.element == Element.BOOL,
                f"{self.name} compares two operands of one type and gives bool",
            )
        elif self.FUNCTION == "where":
            require(self.input_type().element == Element.BOOL, "graph.where needs a bool condition")
            self.expect_kind(self.operands[1:])
        else:
            self.expect_kind(self.operands)


ELEMENTWISE = define_operations("graph", ElementwiseOp, "f32[2, 3]")


@irdl_op_definition
class CastOp(GraphOp):
    """Converts each element: to the nearest float, towards zero for an integer, `!= 0` for bool.

    %y = graph.cast %x : f16[2, 3]
    """

    name = "graph.cast"

    def check(self) -> None:
        self.expect_shape(self.input_type().shape)


@irdl_op_definition
class ReduceOp(AlongAxis):
    """The `sum`, `max` or `min` along one axis, which stays in the result with size 1.

    %y = graph.reduce %x kind sum axis 1 : f32[2, 1]
    """

    name = "graph.reduce"
    kind = prop_def(StringAttr)
    SETTINGS: ClassVar = {"kind": str, "axis": int}

    def check(self) -> None:
        require(
            self.kind.data in REDUCTIONS,
            f"graph.reduce has kind {self.kind.data}; the kinds are {', '.join(REDUCTIONS)}",
        )
        self.expect_shape(with_size(self.input_type().shape, self.expect_axis(self.along), 1))
        self.expect_kind(self.operands)


class ProductOp(GraphOp):
    """Work for the cube, which multiplies its first two operands."""

    lhs = operand_at(0)
    rhs = operand_at(1)

    @property
    def sums_element(self) -> Element:
        return compute_element(self.input_type().element)

    def expect_cube_types(self, result: Element) -> None:
        a = self.input_type(0).element
        b = self.input_type(1).element
        floats = a.is_float and result.is_float
        require(
            a == b and (floats or (a, result) == (Element.I8, Element.I32)),
            f"{self.name} takes two operands of one float type, or i8 into i32; "
            f"not {a} and {b} into {result}",
        )


@irdl_op_definition
class MatmulOp(ProductOp):
    """`[..., m, k] x [..., k, n]`, with the leading axes broadcast.

    Both operands have one element type. Floats are summed in f32; i8 is summed in i32 and gives it.

        %y = graph.matmul %a, %b : f32[batch, 8, 16]
    """

    name = "graph.matmul"
    ARITY: ClassVar = range(2, 3)

    def check(self) -> None:
        a = self.input_type(0)
        b = self.input_type(1)
        batch = broadcast_shape([a.shape[:-2], b.shape[:-2]])
        require(
            min(len(a.shape), len(b.shape)) >= 2
            and a.shape[-1] == b.shape[-2]
            and batch is not None,
            f"graph.matmul cannot multiply {a.short} by {b.short}",
        )
        self.expect_shape((*(batch or ()), a.shape[-2], b.shape[-1]))
        self.expect_cube_types(self.type.element)


@irdl_op_definition
class GatherOp(AlongAxis):
    """Picks entries of the first operand along an axis, as `numpy.take` does.

    Indices are i32 or i64. A negative one counts from the end; one outside the axis is a fault.

        %rows = graph.gather %table, %ids axis 0 : f32[batch, seq, 384]
    """

    name = "graph.gather"
    table = operand_at(0)
    indices = operand_at(1)
    ARITY: ClassVar = range(2, 3)
    SETTINGS: ClassVar = {"axis": int}

    def check(self) -> None:
        table = self.input_type(0)
        indices = self.input_type(1)
        axis = self.expect_axis(self.along)
        require(
            indices.element in (Element.I32, Element.I64),
            f"graph.gather needs i32 or i64 indices, not {indices.element}",
        )
        self.expect_shape((*table.shape[:axis], *indices.shape, *table.shape[axis + 1 :]))
        self.expect_kind(self.operands[:1])


class ViewOp(GraphOp):
    """Rearranges elements without computing. Fusion folds it into addresses."""

    def verify_(self) -> None:
        super().verify_()
        self.expect_kind(self.operands)


@irdl_op_definition
class ReshapeOp(ViewOp):
    """The same elements, in the same row-major order, under another shape.

    %y = graph.reshape %x : f32[batch, seq, 12, 32]
    """

    name = "graph.reshape"

    def check(self) -> None:
        require(
            self.input_type().count == self.type.count,
            f"graph.reshape cannot turn {self.input_type().short} into {self.type.short}",
        )


@irdl_op_definition
class BroadcastOp(ViewOp):
    """Repeats the operand along new leading axes and along its axes of size 1.

    %y = graph.broadcast %x : f32[batch, 4, 16]
    """

    name = "graph.broadcast"

    def check(self) -> None:
        require(
            broadcast_shape([self.input_type().shape, self.type.shape]) == self.type.shape,
            f"graph.broadcast cannot turn {self.input_type().short} into {self.type.short}",
        )


@irdl_op_definition
class TransposeOp(ViewOp):
    """Axis i of the result is axis `order[i]` of the operand.

    %y = graph.transpose %x order [0, 2, 1] : f32[batch, 16, 8]
    """

    name = "graph.transpose"
    order = prop_def(DenseArrayBase[IntegerType])
    SETTINGS: ClassVar = {"order": list}

    def check(self) -> None:
        order = self.order.get_values()
        shape = self.input_type().shape
        require(
            sorted(order) == list(range(len(shape))),
            f"{list(order)} is not an order of {len(shape)} axes",
        )
        self.expect_shape(tuple(shape[axis] for axis in order))


@irdl_op_definition
class SliceOp(ViewOp):
    """Along each axis, every `steps`-th element from `starts` on, as many as the result has.

    Steps are positive, and the slice stays inside the operand.

        %y = graph.slice %x starts [0, 1] steps [1, 2] : f32[batch, 8]
    """

    name = "graph.slice"
    starts = prop_def(ShapeAttr)
    steps = prop_def(DenseArrayBase[IntegerType])
    SETTINGS: ClassVar = {"starts": ShapeAttr, "steps": list}

    def check(self) -> None:
        whole = self.input_type().shape
        starts = self.starts.data
        steps = self.steps.get_values()
        require(
            len(whole) == len(starts) == len(steps) == len(self.type.shape)
            and all(step > 0 for step in steps),
            "graph.slice needs one start, one positive step and one result size for each axis",
        )
        for limit, start, step, count in zip(whole, starts, steps, self.type.shape, strict=True):
            last = start + (count - 1) * step
            outside = sizes.surely_at_most(limit, last) or sizes.surely_at_most(start, -1)
            require(
                count == 0 or not outside,
                f"graph.slice takes elements {start} to {last} of an axis of size {limit}",
            )


@irdl_op_definition
class ConcatOp(AlongAxis):
    """Joins its operands along an axis. They agree on every other axis.

    %y = graph.concat %a, %b axis 1 : f32[batch, 32]
    """

    name = "graph.concat"
    ARITY: ClassVar = range(1, 2**16)
    SETTINGS: ClassVar = {"axis": int}

    def check(self) -> None:
        axis = self.expect_axis(self.along)
        first = self.input_type().shape
        total: Size = 0
        for shape in (tensor_type(operand).shape for operand in self.operands):
            require(
                len(shape) == len(first) and with_size(shape, axis, 1) == with_size(first, axis, 1),
                f"graph.concat cannot join {format_shape(first)} and {format_shape(shape)} "
                f"along axis {axis}",
            )
            total = total + shape[axis]
        self.expect_shape(with_size(first, axis, total))
        self.expect_kind(self.operands)


PRIMITIVES: list[type[GraphOp]] = [
    SplatOp,
    SizeOp,
    *ELEMENTWISE.values(),
    CastOp,
    ReduceOp,
    MatmulOp,
    GatherOp,
    ReshapeOp,
    BroadcastOp,
    TransposeOp,
    SliceOp,
    ConcatOp,
]
