"""Takes MLIR that is either our own IR or StableHLO. The StableHLO frontend is slow to import."""

import re
from functools import partial
from pathlib import Path

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp, UnregisteredOp

from ..dialects.common.verification import verify
from . import mlir
from .custom import Definitions
from .excerpts import showing_source
from .loaded import Model
from .text_file import read_text

_STABLEHLO_LINE = re.compile(
    r'(?m)^[^/"\n]*?[\s="](?:stablehlo|chlo)\.\w|^[^/\n]*\bjax\.result_info'
)


def parse(text: str, name: str, context: Context | None = None, lines_before: int = 0) -> ModuleOp:
    if not _STABLEHLO_LINE.search(text):
        return mlir.parse(text, name, context, lines_before)
    from .stablehlo.parser import StableHloParser

    new_parser = partial(StableHloParser, text, name, lines_before)
    return mlir.parse_with(new_parser, text, name, lines_before)[0]


def load_file(path: Path, operations: Definitions) -> Model:
    return mlir.with_files(model_of_text(read_text(path), str(path), operations), path)


def model_of_text(text: str, name: str, operations: Definitions) -> Model:
    if not _STABLEHLO_LINE.search(text):
        return mlir.model_of_text(text, name, operations)
    with showing_source(text, name):
        module = parse(text, name)
        verify(module)
        return mlir.with_digest(model_of_module(module), text)


def model_of_module(module: ModuleOp) -> Model:
    """It takes over a verified module."""
    if not _is_stablehlo(module):
        return mlir.model_of_module(module, {})
    from .stablehlo.convert import model_of_stablehlo

    return model_of_stablehlo(module)


def _is_stablehlo(module: ModuleOp) -> bool:
    """JAX writes no operation at all for a function that returns its argument."""
    functions = (op for op in module.ops if isinstance(op, func.FuncOp))
    is_from_jax = any("jax.result_info" in x.data for f in functions for x in f.res_attrs or ())
    return is_from_jax or any(isinstance(op, UnregisteredOp) for op in module.walk())
