"""Runs Triton's own frontend, and reads the IR that it gives, which is called TTIR.

This is the only file that depends on which Triton is installed. It needs no GPU and no NPU.
"""

import importlib
import inspect
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from xdsl.context import Context
from xdsl.dialects.builtin import Builtin, LocationAttr, ModuleOp, UnknownLoc
from xdsl.ir import Operation
from xdsl.utils.exceptions import ParseError

from ...errors import InputError
from ..parser import UnicodeParser
from .signature import Signature

_ALIAS_DEFINITION = re.compile(r"(?m)^(#loc\d*) = loc\((.*)\)$")
_ALIAS = re.compile(r"#loc\d*")
_USE = re.compile(r'loc\((?:"(?:[^"\\]|\\.)*"|[^()"]|\((?:"(?:[^"\\]|\\.)*"|[^()"])*\))*\)')
_PLACE = re.compile(r'"((?:[^"\\]|\\.)*)":(\d+):(\d+)')
_CONSTANT = re.compile(r'("arith.constant"\(\) <\{value = )(?:dense<([^>"]*)>|([^ }]+))[^}]*\}>')
_GPU_CAPABILITY = 89
"""The newest GPU for which Triton's frontend still writes descriptors as plain pointers."""
_OTHER_OPTIONS = {
    *("num_warps", "num_stages", "num_ctas", "maxnreg", "launch_pdl", "launch_cooperative_grid"),
    *("waves_per_eu", "matrix_instr_nonkdim", "kpack", "multibuffer", "all_blocks_parallel"),
}
"""Launches often have these, although the installed backend may not know them."""
_ANY_DOT: Mapping[str, object] = {
    "default_dot_input_precision": "ieee",
    "allowed_dot_input_precisions": ("ieee", "tf32", "tf32x3", "hf32"),
    "max_num_imprecise_acc_default": 0,
    "supported_fp8_dtypes": ("fp8e4nv", "fp8e5"),
    "deprecated_fp8_dtypes": (),
    "allow_fp8e4nv": True,
}


def installed_triton() -> Any:
    try:
        return importlib.import_module("triton")
    except ImportError as error:
        raise InputError(
            f"running a Triton kernel needs Triton ({error}); in a clone of sfumato, "
            "`pip install '.[triton]'` installs the vendor's. Upstream Triton works too"
        ) from None


def is_ascend_triton() -> bool:
    return "ascend" in importlib.import_module("triton.backends").backends


@dataclass(frozen=True)
class Frontend:
    """What Triton's frontend has made of a kernel, as Triton's own objects."""

    module: Any
    backend: Any
    options: Any


def run_frontend(
    function: Any,
    signature: Signature,
    constants: Mapping[str, object],
    options: Mapping[str, object] | None = None,
    takes_any_dot: bool = False,
) -> Frontend:
    """`function` is a `JITFunction`, and `options` are for the backend.

    With `takes_any_dot`, the limits of that backend on types and precisions are lifted.
    """
    triton = installed_triton()
    compiler: Any = importlib.import_module("triton.compiler.compiler")
    ir = triton._C.libtriton.ir
    target = _target(compiler)
    backend = compiler.make_backend(target)
    parsed = backend.parse_options(
        {"sanitize_overflow": False, "enable_fp_fusion": True, **(options or {})}
    )
    context = ir.context()
    ir.load_dialects(context)
    backend.load_dialects(context)

    given = {argument.name: argument.triton_type for argument in signature.arguments}
    types = {name: given.get(name, "constexpr") for name in function.arg_names}
    source = compiler.ASTSource(function, types, dict(constants))
    # The parameters of these two differ from one release of Triton to the next.
    hooks = _call_with_those_it_takes(backend.get_codegen_implementation, options=parsed)
    hooks["min_dot_size"] = _any_dot_size
    try:
        module = _call_with_those_it_takes(
            source.make_ir,
            target=target,
            options=SimpleNamespace(**vars(parsed) | _ANY_DOT) if takes_any_dot else parsed,
            codegen_fns=hooks,
            module_map=_module_map(backend),
            context=context,
        )
    except triton.TritonError as error:
        raise InputError(_describe(error, function)) from None
    return Frontend(module, backend, parsed)


def check_options(names: Iterable[str]) -> None:
    """A launch's keywords that are no parameters must be options of some backend."""
    compiler: Any = importlib.import_module("triton.compiler.compiler")
    unknown = set(names) - _OTHER_OPTIONS
    if unknown:
        options: object = compiler.make_backend(_target(compiler)).parse_options({})
        unknown -= set(dir(options))
    if unknown:
        raise InputError(
            f"'{min(unknown)}' is neither a parameter of the kernel nor an option of Triton"
        )


def ttir_of(function: Any, signature: Signature, constants: Mapping[str, object]) -> str:
    """In MLIR's generic form, with calls inlined, and with a place in the user's own source."""
    libtriton = installed_triton()._C.libtriton
    module = run_frontend(function, signature, constants, takes_any_dot=True).module
    manager = libtriton.ir.pass_manager(module.context)
    libtriton.passes.common.add_inliner(manager)
    for name in ("add_rewrite_tensor_pointer", "add_rewrite_tensor_descriptor_to_pointer"):
        if hasattr(libtriton.passes.ttir, name):
            getattr(libtriton.passes.ttir, name)(manager)
    libtriton.passes.common.add_canonicalizer(manager)
    libtriton.passes.common.add_symbol_dce(manager)
    takes_name = ": str" in manager.run.__doc__  # Newer releases name each run.
    manager.run(module, *(["sfumato"] if takes_name else []))
    # Triton has no switch for the generic form, but MLIR prints an invalid module in it.
    module.set_attr("invalid", libtriton.ir.builder(module.context).get_bool_attr(True))
    return with_user_places(module.str())


def with_user_places(text: str) -> str:
    """Replace each location by the innermost place in it that is outside Triton's own files."""
    definitions = dict(_ALIAS_DEFINITION.findall(text))
    own_folder = str(Path(installed_triton().__file__).parent) + "/"

    def places(location: str) -> list[re.Match[str]]:
        found = list(_PLACE.finditer(location))
        for alias in _ALIAS.findall(_PLACE.sub("", location)):
            found += places(definitions[alias])
        return found

    def resolved(use: re.Match[str]) -> str:
        users = (place for place in places(use[0]) if not place[1].startswith(own_folder))
        return next((f"loc({place[0]})" for place in users), "loc(unknown)")

    return _USE.sub(resolved, _ALIAS_DEFINITION.sub("", text).strip())


class _GenericParser(UnicodeParser):
    """Every operation but the module stays unregistered, so no version of a dialect matters."""

    def __init__(self, text: str):
        context = Context(allow_unregistered=True)
        context.load_dialect(Builtin)
        super().__init__(context, text, "<ttir>")


def parse_generic(text: str) -> ModuleOp:
    """A constant's value becomes a string, since xDSL misreads a dense float in hexadecimal."""
    text = _CONSTANT.sub(lambda match: f'{match[1]}"{match[2] or match[3]}"}}>', text)
    try:
        return _GenericParser(text).parse_module()
    except ParseError as error:
        raise InputError(f"cannot read the IR that Triton gave: {error.msg}") from None


def location_of(op: Operation) -> LocationAttr:
    """Its own, or else that of the nearest operation that uses it or stands around it."""
    users = (use.operation for result in op.results for use in result.uses)
    for other in (op, *users):
        if not isinstance(other.location, UnknownLoc):
            return other.location
    parent = op.parent_op()
    return op.location if parent is None else location_of(parent)


def _target(compiler: Any) -> Any:
    if is_ascend_triton():
        return compiler.GPUTarget("npu", "Ascend910B1", 0)
    return compiler.GPUTarget("cuda", _GPU_CAPABILITY, 32)


def _module_map(backend: Any) -> Mapping[str, Any]:
    """Says which backend's library stands for `triton.language.extra.libdevice`."""
    if not is_ascend_triton():
        return backend.get_module_map()
    library = importlib.import_module("triton.language.extra.ascend.libdevice")
    return {"triton.language.extra.libdevice": library}


def _any_dot_size(lhs: object, rhs: object) -> tuple[int, int, int]:
    return 1, 1, 1


def _call_with_those_it_takes(function: Any, **arguments: object) -> Any:
    names = inspect.signature(function).parameters
    return function(**{name: value for name, value in arguments.items() if name in names})


def _describe(error: BaseException, function: Any) -> str:
    """Triton's message shows the line. For an error in a callee, each cause shows another."""
    code = function.fn.__code__
    node = getattr(error, "node", None)
    first_line = code.co_firstlineno
    source, _ = inspect.getsourcelines(function.fn)
    decorators = next(i for i, line in enumerate(source) if line.lstrip().startswith("def "))
    line = first_line + decorators + getattr(node, "lineno", 1) - 1
    column = getattr(node, "col_offset", 0) + 1
    while error.__cause__ is not None:
        error = error.__cause__
    reason = getattr(error, "error_message", None) or str(error) or type(error).__name__
    return f"{code.co_filename}:{line}:{column}: Triton refuses this: {reason}"
