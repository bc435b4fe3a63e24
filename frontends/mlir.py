"""Reads IR text so that every operation knows its line."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from xdsl.context import Context
from xdsl.dialects import arith, func, scf
from xdsl.dialects.builtin import (
    Builtin,
    BytesAttr,
    FileLineColLoc,
    FusedLoc,
    IntAttr,
    ModuleOp,
    NoneAttr,
    StringAttr,
    UnknownLoc,
)
from xdsl.ir import Block, Operation, SSAValue
from xdsl.parser import Parser, ParserState
from xdsl.utils.exceptions import DiagnosticException, ParseError
from xdsl.utils.lexer import Input, Token
from xdsl.utils.mlir_lexer import MLIRLexer, MLIRToken, MLIRTokenKind, StringLiteral

from ..dialects import aicore, graph, model, tile
from ..dialects.common.verification import verify
from ..dialects.model import interface
from ..errors import InputError
from .custom import Definitions, composites
from .excerpts import showing_source
from .indices import with_valid_range
from .loaded import Model, digest_of
from .migration import migrate
from .text_file import read_text
from .weights_file import DIGEST, weights_of

MAX_NESTING = 64
_COMMENT_OR_STRING = re.compile(
    r'//.*|"(?:[^"\\\n\v\f]|\\["nt\\]|\\[0-9a-fA-F]{2})*+"|(?P<broken>")'
)
_OPERAND_EXPECTED = ("operand expected", "Expected an operand.")
"""What xDSL says where it wants a value."""
_HIVM_LINE = re.compile(r"(?m)^[^/\n]*(?:hivm\.hir\.\w|#hivm\.func_core_type<)")
_MODULE_HEADER = re.compile(r"(?m)^builtin\.module attributes .*\{$")
_NOT_FINGERPRINTED = re.compile(rf'(?m)^[ \t]*//.*|, {DIGEST} = "\w*"')


def new_context(further: Iterable[type[Operation]] = ()) -> Context:
    context = Context()
    for dialect in (
        Builtin,
        func.Func,
        arith.Arith,
        scf.Scf,
        model.Model,
        graph.Graph,
        tile.Tile,
        aicore.AICore,
    ):
        context.load_dialect(dialect)
    add_operations(context, further)
    return context


def add_operations(context: Context, operations: Iterable[type[Operation]]) -> None:
    for op in operations:
        if context.get_optional_op(op.name) is not None:
            raise InputError(f"there is an operation named {op.name} already")
        context.load_op(op)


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


class _LocatingParser(UnicodeParser):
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

    def parse_operation(self) -> Operation:
        start = self.pos
        self.depth += 1
        if self.depth > MAX_NESTING:
            self.raise_error(f"operations nest more than {MAX_NESTING} deep")
        try:
            op = super().parse_operation()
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


def parse(text: str, name: str, context: Context | None = None, lines_before: int = 0) -> ModuleOp:
    """Parse, without verifying."""
    return _parse(text, name, context, lines_before)[0]


def _parse(
    text: str, name: str, context: Context | None, lines_before: int
) -> tuple[ModuleOp, dict[SSAValue, str]]:
    # xDSL's lexer takes exponential time to give up on a broken string.
    for match in _COMMENT_OR_STRING.finditer(text):
        if match["broken"]:
            raise InputError(
                f"{_place(text, match.start(), name, lines_before)}: this string has no "
                "end, or an unknown escape"
            )
    try:
        parser = _LocatingParser(context or new_context(), text, name, lines_before)
        module = parser.parse_module()
    except ParseError as error:
        raise InputError(
            f"{_place(text, error.span.start, name, lines_before)}: {error.msg}"
        ) from None
    except RecursionError:
        raise InputError(f"{name}: brackets nest too deeply") from None
    except (DiagnosticException, ValueError) as error:
        raise InputError(f"{name}: {str(error).splitlines()[0]}") from None
    if isinstance(module.location, UnknownLoc):
        module.location = parser.location_at(0)
    return module, parser.names


def _place(text: str, position: int, name: str, lines_before: int) -> str:
    line = lines_before + text.count("\n", 0, position) + 1
    column = position - text.rfind("\n", 0, position)
    return f"{name}:{line}:{column}"


def is_hivm(text: str) -> bool:
    """Whether it is the vendor's IR, which frontends/hivm reads."""
    return _HIVM_LINE.search(text) is not None


def load_mlir(path: Path, operations: Definitions) -> Model:
    model = model_of_text(read_text(path), str(path), operations)
    weights = weights_of(model.module, path)
    return replace(
        model, weights=model.weights if weights is None else weights, files=(path.absolute(),)
    )


def model_of_text(text: str, name: str, operations: Definitions) -> Model:
    if is_hivm(text):
        raise InputError(
            f"{name} holds the vendor's HIVM; launch it with "
            "`sfumato run FILE --grid N --inputs IN.npz`"
        )
    with showing_source(text, name):
        module, names = _parse(text, name, new_context(composites(operations)), 0)
        verify(module)
    digest = digest_of(*_NOT_FINGERPRINTED.sub("", text).encode().split())
    return replace(model_of_module(module, names), source_digest=digest)


def model_of_module(module: ModuleOp, names: Mapping[SSAValue, str]) -> Model:
    """It takes over a verified module. `names` are for the ports that have no `model.name`."""
    migrate(module)
    function = interface.entry_function(module)
    inputs = map(with_valid_range, interface.inputs(function, names), function.body.block.args)
    interface.set_ports(function, list(inputs), interface.outputs(function, names))
    interface.states(function)
    return Model(module, {})


def read_module_attributes(path: Path) -> ModuleOp:
    """An empty module with the attributes of the one in this file, whose body is not parsed."""
    text = read_text(path)
    header = _MODULE_HEADER.search(text)
    return parse(f"{header[0] if header else 'builtin.module {'}}}", str(path))
