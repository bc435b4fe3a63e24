"""The group of primitives that becomes one kernel."""

from collections.abc import Sequence
from typing import Self

from xdsl.dialects import func
from xdsl.dialects.builtin import ArrayAttr, DenseArrayBase, IntegerType, ModuleOp, StringAttr
from xdsl.dialects.utils import AbstractYieldOperation
from xdsl.ir import Attribute, Block, Region, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    lazy_traits_def,
    opt_attr_def,
    prop_def,
    region_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import HasParent, IsolatedFromAbove, IsTerminator, Pure

from ..common.syntax import (
    parse_body,
    parse_names,
    parse_operand,
    print_body,
    print_names,
    print_parts,
    require,
)
from ..model import TensorType
from .group_codes import WidenGroupsOp
from .groups import MatmulRunsOp
from .images import IMAGES
from .indexed import INDEXED
from .primitives import PRIMITIVES
from .schedule import Schedule, ScheduleAttr, Schedules, as_schedules
from .windows import WindowsOp

_FUSABLE = (*PRIMITIVES, WindowsOp, *IMAGES, *INDEXED, MatmulRunsOp, WidenGroupsOp)


@irdl_op_definition
class YieldOp(AbstractYieldOperation[Attribute]):
    """Ends a fusion and gives its results.

    graph.yield %y : !model.tensor<f32[2, 3]>
    """

    name = "graph.yield"
    traits = lazy_traits_def(lambda: (IsTerminator(), Pure(), HasParent(FusionOp)))


@irdl_op_definition
class FusionOp(IRDLOperation):
    """Primitives that run as one kernel. Only its operands and results are in global memory.

    `nodes` names the model's operations that it holds, for reports. The attribute `schedule` says
    how it is tiled. The parts of a concat may have a list of schedules, with one for each. The
    attribute `packed` lists the operands that are weights to be packed for the cube.

        %y = graph.fusion (%a = %x) nodes ["Exp_0"]
            attributes {schedule = #graph.schedule<vector, tile = [1, 6]>} {
          %e = graph.exp %a : f32[2, 3]
          graph.yield %e : !model.tensor<f32[2, 3]>
        }
    """

    name = "graph.fusion"
    inputs = var_operand_def(TensorType)
    outputs = var_result_def(TensorType)
    nodes = prop_def(ArrayAttr[StringAttr])
    schedule = opt_attr_def(ScheduleAttr | ArrayAttr[ScheduleAttr])
    packed = opt_attr_def(DenseArrayBase[IntegerType])
    body = region_def("single_block")
    traits = traits_def(Pure(), IsolatedFromAbove())

    def __init__(self, inputs: Sequence[SSAValue], body: Block, nodes: Sequence[str]):
        last = body.last_op
        super().__init__(
            operands=[inputs],
            result_types=[last.operand_types if isinstance(last, YieldOp) else ()],
            properties={"nodes": ArrayAttr(map(StringAttr, nodes))},
            regions=[Region(body)],
        )

    @property
    def yielded(self) -> Sequence[SSAValue]:
        last = self.body.block.last_op
        return last.operands if isinstance(last, YieldOp) else ()

    @property
    def schedules(self) -> list[Schedule]:
        """None, one for the whole fusion, or one for each part of its concat."""
        if self.schedule is None:
            return []
        if isinstance(self.schedule, ScheduleAttr):
            return [self.schedule.data]
        return [part.data for part in self.schedule]

    def set_schedules(self, given: Schedules) -> None:
        schedules = as_schedules(given)
        if len(set(schedules)) == 1:
            self.schedule = ScheduleAttr(schedules[0])
        else:
            self.schedule = ArrayAttr(map(ScheduleAttr, schedules))

    def verify_(self) -> None:
        for schedule in self.schedules:
            rule = schedule.broken_rule()
            require(rule is None, str(rule))
        require(
            self.yielded and tuple(value.type for value in self.yielded) == self.result_types,
            "graph.fusion must end in a graph.yield of its results",
        )
        require(
            self.body.block.arg_types == self.operand_types,
            "graph.fusion needs one block argument for each operand, of the same type",
        )
        for op in self.body.ops:
            require(
                isinstance(op, (YieldOp, *_FUSABLE)),
                f"graph.fusion holds only primitives, not {op.name}",
            )

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def parse_binding() -> tuple[Parser.Argument, SSAValue]:
            argument = parser.parse_argument(expect_type=False)
            parser.parse_punctuation("=")
            value = parse_operand(parser)
            return argument.resolve(value.type), value

        bindings = parser.parse_comma_separated_list(parser.Delimiter.PAREN, parse_binding)
        nodes = parse_names(parser)
        attributes = parser.parse_optional_attr_dict_with_keyword()
        body = parse_body(parser, [argument for argument, _ in bindings])
        op = cls([value for _, value in bindings], body.detach_block(0), nodes)
        if attributes is not None:
            op.attributes.update(attributes.data)
        return op

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        with printer.in_parens():
            printer.print_list(
                zip(self.body.block.args, self.operands, strict=True),
                lambda binding: print_parts(printer, binding[0], " = ", binding[1]),
            )
        print_names(printer, self.nodes)
        printer.print_op_attributes(self.attributes, print_keyword=True)
        print_body(printer, self.body)


WORKING_CORES = "graph.working_cores"
"""On a function: how many cube cores, with their vector cores, its kernels use, or `"auto"`."""


def forget_schedules(module: ModuleOp) -> None:
    """Remove the choices that were made for one target, so that they are made again."""
    for function in module.ops:
        function.attributes.pop(WORKING_CORES, None)
        for op in function.walk() if isinstance(function, func.FuncOp) else ():
            if isinstance(op, FusionOp):
                op.schedule = None
