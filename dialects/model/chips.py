"""The operations of a model that runs on several chips.

Every chip runs the same program, on its own part of the tensors. A *group* `among N` is N
neighbouring chips, and a chip's *rank* is its place in that group.
"""

from typing import Self

from xdsl.dialects.builtin import I64, IndexType, IntegerAttr, StringAttr, i64
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, prop_def, result_def, traits_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure

from ..common import sizes
from ..common.diagnostics import error_at
from ..common.elements import Element
from ..common.operations import AllocatesResult, SyntaxOp, parse_colon
from ..common.sizes import Size
from ..common.syntax import parse_operand, print_parts, require
from .types import ShapeAttr, TensorType, parse_result_type, tensor_type

MOST_CHIPS = 1024
_SPLIT_KINDS = ("weight", "input", "output")


def parse_setting(parser: Parser, keyword: str) -> int:
    parser.parse_keyword(keyword)
    return parser.parse_integer()


class InGroups(SyntaxOp):
    """An operation that means something for each group of chips."""

    group = prop_def(IntegerAttr[I64])

    @property
    def among(self) -> int:
        return self.group.value.data

    def verify_(self) -> None:
        require(
            0 < self.among <= MOST_CHIPS,
            f"{self.name} needs a group of 1 to {MOST_CHIPS} chips, not {self.among}",
        )

    def expect_groups_in(self, chips: int) -> None:
        if chips % self.among:
            raise error_at(
                self,
                f"{self.name} needs groups of {self.among} chips, but the program is for "
                f"{chips}\nhint: --chips must be a multiple of every group's size",
            )


@irdl_op_definition
class SplitOp(InGroups):
    """Says that a chip gets only a part of a `weight` or an `input`, or gives that of an `output`.

    The whole array is cut into equal parts along an axis, which go to the ranks in order. With
    fewer parts than chips, neighbours have the same one. The types in the IR are those of a part.

        model.split weight "k_proj.weight" axis 0 parts 4 among 8
    """

    name = "model.split"
    kind = prop_def(StringAttr)
    key = prop_def(StringAttr)
    axis = prop_def(IntegerAttr[I64])
    parts = prop_def(IntegerAttr[I64])

    def __init__(self, kind: str, key: str, axis: int, parts: int, among: int):
        numbers = {"axis": axis, "parts": parts, "group": among}
        properties: dict[str, Attribute] = {k: IntegerAttr(x, i64) for k, x in numbers.items()}
        super().__init__(
            properties={"kind": StringAttr(kind), "key": StringAttr(key), **properties}
        )

    def verify_(self) -> None:
        super().verify_()
        parts = self.parts.value.data
        require(self.kind.data in _SPLIT_KINDS, "model.split takes a weight, an input or an output")
        require(self.axis.value.data >= 0, "the axis of model.split is from 0 up")
        require(
            parts > 0 and self.among % parts == 0,
            f"{self.among} chips cannot share {parts} parts evenly",
        )

    @classmethod
    def parse_syntax(cls, parser: Parser) -> Self:
        kind = parser.parse_identifier()
        key = parser.parse_str_literal()
        return cls(kind, key, *(parse_setting(parser, x) for x in ("axis", "parts", "among")))

    def print_syntax(self, printer: Printer) -> None:
        printer.print_string(
            f" {self.kind.data} {self.key} axis {self.axis.value.data} "
            f"parts {self.parts.value.data} among {self.among}"
        )


@irdl_op_definition
class RankOp(InGroups):
    """This chip's place in its group, as an `index` for the host or as a read-only `i32[]`.

    %rank = model.rank among 8 : i32[]
    """

    name = "model.rank"
    result = result_def()
    traits = traits_def(Pure())

    def __init__(self, among: int, type: Attribute):
        super().__init__(properties={"group": IntegerAttr(among, i64)}, result_types=[type])

    @classmethod
    def as_tensor(cls, among: int) -> Self:
        return cls(among, TensorType.of(Element.I32, ()))

    def verify_(self) -> None:
        super().verify_()
        require(
            self.result.type in (IndexType(), TensorType.of(Element.I32, ())),
            "model.rank gives an index or an i32[]",
        )

    @classmethod
    def parse_syntax(cls, parser: Parser) -> Self:
        among = parse_setting(parser, "among")
        parse_colon(parser)
        if parser.parse_optional_keyword("index"):
            return cls(among, IndexType())
        return cls(among, TensorType.parse_short(parser))

    def print_syntax(self, printer: Printer) -> None:
        type = self.result.type
        shown = type.short if isinstance(type, TensorType) else "index"
        printer.print_string(f" among {self.among} : {shown}")


@irdl_op_definition
class WindowOp(InGroups):
    """Global memory that all the chips of a group can address. Its bytes start out undefined.

    Entry r of its first axis lies on the chip of rank r. A transfer stays within one entry, and
    crosses a link if that is another chip's.

        %window = model.window among 8 : f16[8, 16384]
    """

    name = "model.window"
    result = result_def(TensorType)
    traits = traits_def(AllocatesResult())

    def __init__(self, among: int, type: TensorType):
        super().__init__(properties={"group": IntegerAttr(among, i64)}, result_types=[type])

    def verify_(self) -> None:
        super().verify_()
        require(
            self.result.type.shape[:1] == (self.among,),
            f"a window among {self.among} chips has that size first, "
            f"unlike {self.result.type.short}",
        )

    @classmethod
    def parse_syntax(cls, parser: Parser) -> Self:
        return cls(parse_setting(parser, "among"), parse_result_type(parser))

    def print_syntax(self, printer: Printer) -> None:
        printer.print_string(f" among {self.among} : {self.result.type.short}")


@irdl_op_definition
class CountsOp(InGroups):
    """Says that row c of a tensor counts how often chip c's router has chosen each expert.

    That router has made `[rows, choices]`, and the chips of each group agree. As for
    `model.choices`, a timing run draws the counts from a seed, and any other run ignores this.

        model.counts %counts of [tokens, 8] among 2
    """

    name = "model.counts"
    tensor = operand_def(TensorType)
    choices = prop_def(ShapeAttr)

    def __init__(self, tensor: SSAValue, choices: tuple[Size, ...], among: int):
        properties = {"choices": ShapeAttr(choices), "group": IntegerAttr(among, i64)}
        super().__init__(operands=[tensor], properties=properties)

    def verify_(self) -> None:
        super().verify_()
        type = tensor_type(self.tensor)
        numbers = [x for x in (*type.shape, *self.choices.data[1:]) if isinstance(x, int)]
        require(
            type.element is Element.I32
            and len(type.shape) == len(self.choices.data) == 2
            and len(numbers) == 3
            and numbers[0] % self.among == 0
            and 0 < numbers[2] <= numbers[1] <= 2**16,
            "model.counts needs i32 [chips, experts] of [rows, choices], with at most as many "
            "choices as experts",
        )

    @classmethod
    def parse_syntax(cls, parser: Parser) -> Self:
        tensor = parse_operand(parser)
        parser.parse_keyword("of")
        return cls(tensor, sizes.parse_shape(parser), parse_setting(parser, "among"))

    def print_syntax(self, printer: Printer) -> None:
        choices = sizes.format_shape(self.choices.data)
        print_parts(printer, " ", self.tensor, f" of {choices} among {self.among}")
