"""The scalar unit's arithmetic on floats. Its registers hold a float as its bits."""

from enum import auto
from typing import Self

from xdsl.dialects.builtin import StringAttr, i1
from xdsl.irdl import irdl_op_definition, prop_def, result_def, traits_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure
from xdsl.utils.str_enum import StrEnum

from ..common.operations import SlottedOp
from ..common.syntax import INDEX, Item, expect_indices, parse_item, print_parts, require
from .structure import require_in_kernel, unit_around


class FloatFunction(StrEnum):
    ADD = auto()
    SUB = auto()
    MUL = auto()
    DIV = auto()
    MAX = auto()
    MIN = auto()
    EQ = auto()
    LT = auto()
    LE = auto()
    SQRT = auto()
    FROM_INTEGER = auto()
    TO_INTEGER = auto()
    FROM_F16 = auto()
    TO_F16 = auto()

    @property
    def is_comparison(self) -> bool:
        return self in (FloatFunction.EQ, FloatFunction.LT, FloatFunction.LE)

    @property
    def operand_count(self) -> int:
        is_unary = self is FloatFunction.SQRT or self.startswith(("from_", "to_"))
        return 1 if is_unary else 2


@irdl_op_definition
class ScalarFloatOp(SlottedOp):
    """One f32 operation of a core's scalar unit. Each float is its bits, as a signed integer.

    - `add`, `sub`, `mul`, `div` and `sqrt` round to the nearest f32.
    - `max` and `min` give NaN if either operand is NaN.
    - `eq`, `lt` and `le` give an i1, which is false if either operand is NaN.
    - `from_integer`, `from_f16` and `to_f16` round to the nearest float.
    - `to_integer` rounds towards zero and saturates to 64 bits. NaN becomes 0.

        %sum = aicore.scalar_float add %a, %b
    """

    name = "aicore.scalar_float"
    function_name = prop_def(StringAttr)
    result = result_def()
    traits = traits_def(Pure())

    def __init__(self, function: FloatFunction, *operands: Item):
        result_type = i1 if function.is_comparison else INDEX
        super().__init__(operands, [result_type], {"function_name": StringAttr(str(function))})

    @property
    def function(self) -> FloatFunction:
        return FloatFunction(self.function_name.data)

    def verify_(self) -> None:
        name = self.function_name.data
        require(name in list(FloatFunction), f"{self.name} has no function '{name}'")
        count = self.function.operand_count
        operands = "one operand" if count == 1 else "two operands"
        require(len(self.items) == count, f"{self.name} {name} takes {operands}")
        expect_indices(self, self.items)
        result_type = i1 if self.function.is_comparison else INDEX
        require(self.result.type == result_type, f"{self.name} {name} gives an {result_type}")
        require_in_kernel(self)
        unit = unit_around(self)
        require(unit is not None and unit.is_core, f"{self.name} runs only on an AI Core")

    @classmethod
    def parse_syntax(cls, parser: Parser) -> Self:
        function = parser.parse_str_enum(FloatFunction)
        items = parser.parse_comma_separated_list(parser.Delimiter.NONE, lambda: parse_item(parser))
        return cls(function, *items)

    def print_syntax(self, printer: Printer) -> None:
        printer.print_string(f" {self.function_name.data}")
        for index, item in enumerate(self.items):
            print_parts(printer, ", " if index else " ", item)
