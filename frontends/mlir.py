"""Reads IR text so that every operation knows its line."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from xdsl.context import Context
from xdsl.dialects import arith, func, scf
from xdsl.dialects.builtin import (
    Builtin,
    ModuleOp,
    UnknownLoc,
)
from xdsl.ir import Operation, SSAValue
from xdsl.utils.exceptions import DiagnosticException, ParseError

from ..dialects import aicore, graph, model, tile
from ..dialects.common.verification import verify
from ..dialects.model import interface
from ..errors import InputError
from .custom import Definitions, composites
from .excerpts import showing_source
from .indices import with_valid_range
from .loaded import Model, digest_of
from .migration import migrate
from .parser import LocatingParser
from .text_file import read_text
from .weights_file import DIGEST, weights_of

_COMMENT_OR_STRING = re.compile(
    r'//.*|"(?:[^"\\\n\v\f]|\\["nt\\]|\\[0-9a-fA-F]{2})*+"|(?P<broken>")'
)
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


def parse(text: str, name: str, context: Context | None = None, lines_before: int = 0) -> ModuleOp:
    """Parse, without verifying."""
    new_parser = partial(LocatingParser, context or new_context(), text, name, lines_before)
    return parse_with(new_parser, text, name, lines_before)[0]


def parse_with(
    new_parser: Callable[[], LocatingParser], text: str, name: str, lines_before: int
) -> tuple[ModuleOp, dict[SSAValue, str]]:
    """Also gives the names that the values have in the text."""
    # xDSL's lexer takes exponential time to give up on a broken string.
    for match in _COMMENT_OR_STRING.finditer(text):
        if match["broken"]:
            raise InputError(
                f"{_place(text, match.start(), name, lines_before)}: this string has no "
                "end, or an unknown escape"
            )
    try:
        parser = new_parser()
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
    return with_files(model_of_text(read_text(path), str(path), operations), path)


def with_files(model: Model, path: Path) -> Model:
    """With the file that it was read from, and the weights that lie beside that."""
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
        new_parser = partial(LocatingParser, new_context(composites(operations)), text, name, 0)
        module, names = parse_with(new_parser, text, name, 0)
        verify(module)
        loaded = model_of_module(module, names)
    return with_digest(loaded, text)


def with_digest(loaded: Model, text: str) -> Model:
    digest = digest_of(*_NOT_FINGERPRINTED.sub("", text).encode().split())
    return replace(loaded, source_digest=digest)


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
