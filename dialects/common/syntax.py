"""Pieces of custom syntax that the dialects share."""

import math
import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import TypeAlias

from xdsl.dialects.builtin import ArrayAttr, DenseArrayBase, IndexType, IntegerType, StringAttr, i64
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.parser import AttrParser, Parser, UnresolvedOperand
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

Item: TypeAlias = int | SSAValue
"""A slot of an operation: a number written in place, or a value."""

INDEX = IndexType()
OPERAND = -(2**63)
"""Among an operation's literals, the mark of a slot that holds an operand."""
ABSENT = OPERAND + 1
"""The item of an optional slot that was left out."""

_EXPONENT_WITHOUT_POINT = re.compile(r"\d+[eE][+-]?\d+")


def require(condition: object, message: str) -> None:
    if not condition:
        raise VerifyException(message)


def expect_indices(op: Operation, items: Sequence[Item]) -> None:
    for item in items:
        if not isinstance(item, int) and not isinstance(item.type, IndexType):
            raise VerifyException(f"{op.name} expected an index, not {item.type}")


def integers(values: Iterable[int]) -> DenseArrayBase[IntegerType]:
    return _integers(tuple(values))


@lru_cache(maxsize=4096)
def _integers(values: tuple[int, ...]) -> DenseArrayBase[IntegerType]:
    return DenseArrayBase.from_list(i64, values)


def _defined_value(parser: Parser, operand: UnresolvedOperand) -> SSAValue:
    """No operation here has forward references, so operands need no types in the text."""
    values = parser.ssa_values.get(operand.operand_name, ())
    if operand.index >= len(values):
        parser.raise_error(f"%{operand.operand_name} is not defined here", operand.span)
    return values[operand.index]


def parse_operand(parser: Parser) -> SSAValue:
    return _defined_value(parser, parser.parse_unresolved_operand("expected a value such as %x"))


def parse_item(parser: Parser) -> Item:
    if (operand := parser.parse_optional_unresolved_operand()) is not None:
        return _defined_value(parser, operand)
    number = parser.parse_integer(False, True, " or a value")
    if not ABSENT < number < 2**63:
        parser.raise_error(f"{number} does not fit 64 bits")
    return number


def parse_items(parser: Parser) -> list[Item]:
    return parser.parse_comma_separated_list(parser.Delimiter.SQUARE, lambda: parse_item(parser))


def print_item(printer: Printer, item: Item) -> None:
    if isinstance(item, int):
        printer.print_string(str(item))
    else:
        printer.print_ssa_value(item)


def print_items(printer: Printer, items: Iterable[Item]) -> None:
    with printer.in_square_brackets():
        printer.print_list(items, lambda item: print_item(printer, item))


def print_parts(printer: Printer, *parts: str | Item | list[Item]) -> None:
    """Print text as it is, items by name or number, and lists of items in brackets."""
    for part in parts:
        if isinstance(part, str):
            printer.print_string(part)
        elif isinstance(part, list):
            print_items(printer, part)
        else:
            print_item(printer, part)


def parse_operands(parser: Parser) -> list[SSAValue]:
    return parser.parse_comma_separated_list(parser.Delimiter.NONE, lambda: parse_operand(parser))


def print_operands(printer: Printer, operands: Iterable[SSAValue]) -> None:
    printer.print_string(" ")
    printer.print_list(operands, printer.print_ssa_value)


def parse_integers(parser: AttrParser) -> list[int]:
    return parser.parse_comma_separated_list(parser.Delimiter.SQUARE, parser.parse_integer)


def parse_number(parser: AttrParser) -> float:
    """Parse a decimal number, `inf`, `-inf` or `nan`."""
    sign = -1.0 if parser.parse_optional_punctuation("-") else 1.0
    if (word := parser.parse_optional_keyword_in(("inf", "nan"))) is not None:
        return sign * float(word)
    # MLIR's lexer would take 1e-6 for a whole number and a word.
    if (match := _EXPONENT_WITHOUT_POINT.match(parser.lexer.input.content, parser.pos)) is not None:
        parser._resume_from(match.end())  # pyright: ignore[reportPrivateUsage]
        return sign * float(match[0])
    return sign * float(parser.parse_number())


def format_number(value: float) -> str:
    """The shortest text that `parse_number` reads back as `value`."""
    text = repr(value)
    # MLIR's lexer wants a point in every float.
    return text.replace("e", ".0e") if math.isfinite(value) and "." not in text else text


def parse_body(parser: Parser, arguments: Sequence[Parser.Argument] = ()) -> Region:
    """Parse a region that has exactly one block, even if it is empty."""
    region = parser.parse_region(arguments)
    if len(region.blocks) != 1:
        parser.raise_error("this region must have exactly one block")
    return region


def print_body(printer: Printer, region: Region) -> None:
    printer.print_string(" ")
    printer.print_region(region, print_entry_block_args=False, print_empty_block=False)


def parse_parameters(parser: Parser) -> list[Parser.Argument]:
    return parser.parse_comma_separated_list(parser.Delimiter.PAREN, parser.parse_argument)


def print_parameters(printer: Printer, block: Block) -> None:
    with printer.in_parens():
        printer.print_list(block.args, lambda value: print_parts(printer, value, f": {value.type}"))


def parse_names(parser: Parser) -> list[str]:
    """Parse the optional `nodes ["a", "b"]` that leads from a kernel back to the model."""
    if parser.parse_optional_keyword("nodes") is None:
        return []
    return parser.parse_comma_separated_list(parser.Delimiter.SQUARE, parser.parse_str_literal)


def print_names(printer: Printer, names: ArrayAttr[StringAttr]) -> None:
    if names.data:
        printer.print_string(" nodes ")
        printer.print_attribute(names)
