"""xDSL's parser, extended to give every operation its line and to read back any string."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from typing import Any

from xdsl.context import Context
from xdsl.dialects import scf
from xdsl.dialects.builtin import (
    BytesAttr,
    FileLineColLoc,
    FusedLoc,
    IntAttr,
    NoneAttr,
    StringAttr,
    UnknownLoc,
)
from xdsl.ir import Block, Operation, SSAValue
from xdsl.parser import Parser, ParserState
from xdsl.utils.exceptions import DiagnosticException, ParseError
from xdsl.utils.lexer import Input, Token
from xdsl.utils.mlir_lexer import MLIRLexer, MLIRToken, MLIRTokenKind, StringLiteral

from ..dialects import model

MAX_NESTING = 64
_OPERAND_EXPECTED = ("operand expected", "Expected an operand.")
"""What xDSL says where it wants a value."""


class _UnicodeLexer(MLIRLexer):
    """xDSL prints a letter such as é as escaped bytes, and would read those back as no string."""

    def _lex_string_literal(self, start_pos: int) -> MLIRToken:
        token = super()._lex_string_literal(start_pos)
        if token.kind is not MLIRTokenKind.BYTES_LIT:
            return token
        try:
            StringLiteral.from_span(token.span).bytes_contents.decode()
        except UnicodeDecodeError:
            return token
        return Token(MLIRTokenKind.STRING_LIT, token.span)


class UnicodeParser(Parser):
    """Reads back every string that the printer writes."""

    def __init__(self, context: Context, text: str, name: str):
        super().__init__(context, text, name)
        self._parser_state = ParserState(_UnicodeLexer(Input(text, name)))

    def parse_operation(self) -> Operation:
        op = super().parse_operation()
        # In the generic form, bytes that happen to be UTF-8 look like a string.
        if isinstance(op, model.ConstantOp):
            data = op.properties.get("data")
            if isinstance(data, StringAttr):
                op.properties["data"] = BytesAttr(data.data.encode())
        return op


class LocatingParser(UnicodeParser):
    def __init__(self, context: Context, text: str, name: str, lines_before: int):
        # A file's name need not be valid Unicode, as a string in IR must.
        name = name.encode(errors="replace").decode()
        self.file = StringAttr(name)
        self.lines_before = lines_before
        self.depth = 0
        self.line_starts = [0, *(match.end() for match in re.finditer("\n", text))]
        self.names: dict[SSAValue, str] = {}
        super().__init__(context, text, name)

    def _register_ssa_definition(self, name: str, values: Sequence[SSAValue], span: Any) -> None:
        # A value's own name hint loses a suffix such as `_2`.
        self.names.update((value, name) for value in values if not name.isdigit())
        super()._register_ssa_definition(name, values, span)

    def location_at(self, position: int) -> FileLineColLoc:
        line = bisect_right(self.line_starts, position)
        column = position - self.line_starts[line - 1] + 1
        return FileLineColLoc(self.file, IntAttr(self.lines_before + line), IntAttr(column))

    def parse_unlocated_operation(self) -> Operation:
        return super().parse_operation()

    def parse_operation(self) -> Operation:
        start = self.pos
        self.depth += 1
        if self.depth > MAX_NESTING:
            self.raise_error(f"operations nest more than {MAX_NESTING} deep")
        try:
            op = self.parse_unlocated_operation()
        except (DiagnosticException, ValueError, OverflowError) as error:
            self.raise_error(str(error).split("\n")[0], start)
        except ParseError as error:
            token = self._current_token
            if token.kind is MLIRTokenKind.INTEGER_LIT and error.msg in _OPERAND_EXPECTED:
                self.raise_error(
                    f"expected a value here, not the number {token.text}; define one first, as in "
                    f"`%c{token.text} = arith.constant {token.text} : index`"
                )
            if "is not registered" not in error.msg or error.span.start < start:
                raise
            # xDSL points at the token after an unknown operation's name.
            self.raise_error(error.msg.replace("is not registered", "is unknown"), start)
        self.depth -= 1
        here = self.location_at(start)
        op.location = (
            here
            if isinstance(op.location, UnknownLoc)
            else FusedLoc((here, op.location), NoneAttr())
        )
        if isinstance(op, scf.IfOp) and not op.true_region.blocks:
            op.true_region.add_block(Block([scf.YieldOp()]))
        return op
