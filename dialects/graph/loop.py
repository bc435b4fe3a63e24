"""A loop over tensors. Its body is a function, so that every pass treats it as it does a model."""

from collections.abc import Sequence
from typing import Self

from xdsl.dialects import func
from xdsl.dialects.builtin import SymbolRefAttr
from xdsl.ir import Operation, SSAValue
from xdsl.irdl import irdl_op_definition, prop_def, var_operand_def, var_result_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import SymbolTable

from ..common import sizes
from ..common.operations import SyntaxOp
from ..common.sizes import Size
from ..common.syntax import parse_operand, require
from ..model import ShapeAttr, TensorType, interface


@irdl_op_definition
class LoopOp(SyntaxOp):
    """Calls a function so many times. Each trip's results are the next one's `carrying` operands.

    The function takes those, and then the `reading` ones. Its attribute `model.trip` names a
    dimension that counts the trips from 1. Its slices and sizes may depend on that, but no shape
    may. A result that `model.updates` its argument is written in place, which is how a loop fills
    a tensor step by step. The host runs the loop, and launches the body's kernels for each trip.

        %h, %all = graph.loop @step trips [tokens] carrying (%h0, %empty) reading (%inputs)
    """

    name = "graph.loop"
    callee = prop_def(SymbolRefAttr)
    count = prop_def(ShapeAttr)
    inputs = var_operand_def(TensorType)
    outputs = var_result_def(TensorType)

    def __init__(
        self, body: str, trips: Size, carried: Sequence[SSAValue], read: Sequence[SSAValue]
    ):
        Operation.__init__(
            self,
            operands=[*carried, *read],
            result_types=[value.type for value in carried],
            properties={"callee": SymbolRefAttr(body), "count": ShapeAttr((trips,))},
        )

    @property
    def trips(self) -> Size:
        return self.count.data[0]

    @property
    def carried(self) -> Sequence[SSAValue]:
        return self.operands[: len(self.results)]

    @property
    def body(self) -> func.FuncOp:
        function = SymbolTable.lookup_symbol(self, self.callee)
        require(
            isinstance(function, func.FuncOp) and interface.text_of(function, interface.TRIP),
            f"graph.loop needs {self.callee} to be a function with the attribute {interface.TRIP}",
        )
        assert isinstance(function, func.FuncOp)
        return function

    @property
    def trip(self) -> str:
        """The dimension that counts the trips."""
        return interface.text_of(self.body, interface.TRIP) or ""

    def verify_(self) -> None:
        require(len(self.count.data) == 1, "graph.loop takes one count of trips")
        body = self.body
        require(
            body.function_type.inputs.data == self.operand_types
            and body.function_type.outputs.data == self.result_types
            and self.result_types == self.operand_types[: len(self.results)],
            f"{self.callee} must take the operands of graph.loop, and give those that it carries",
        )
        for op in body.walk():
            shapes = (x.type.shape for x in op.results if isinstance(x.type, TensorType))
            require(
                not any(self.trip in sizes.dimensions_of(size) for x in shapes for size in x),
                f"a shape in {self.callee} depends on the trip",
            )
        _expect_no_cycle(body, [])

    @classmethod
    def parse_syntax(cls, parser: Parser) -> Self:
        def parse_list(keyword: str) -> list[SSAValue]:
            parser.parse_keyword(keyword)
            return parser.parse_comma_separated_list(
                parser.Delimiter.PAREN, lambda: parse_operand(parser)
            )

        body = parser.parse_symbol_name().data
        parser.parse_keyword("trips")
        with parser.in_square_brackets():
            trips = sizes.parse(parser)
        return cls(body, trips, parse_list("carrying"), parse_list("reading"))

    def print_syntax(self, printer: Printer) -> None:
        printer.print_string(f" {self.callee} trips {sizes.format_shape(self.count.data)}")
        read = self.operands[len(self.results) :]
        for keyword, operands in (("carrying", self.carried), ("reading", read)):
            printer.print_string(f" {keyword} ")
            with printer.in_parens():
                printer.print_list(operands, printer.print_ssa_value)


def _expect_no_cycle(function: func.FuncOp, callers: list[func.FuncOp]) -> None:
    require(function not in callers, f"the loop @{function.sym_name.data} contains itself")
    for op in function.body.ops:
        if isinstance(op, LoopOp):
            _expect_no_cycle(op.body, [*callers, function])
