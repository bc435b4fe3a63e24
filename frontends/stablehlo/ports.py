"""The names of a StableHLO function's inputs, outputs and dynamic sizes."""

import re
from collections.abc import Mapping

from xdsl.dialects import func
from xdsl.dialects.builtin import StringAttr
from xdsl.ir import BlockArgument

from ...dialects.common import sizes
from ...dialects.common.diagnostics import origin_name
from ...dialects.common.kernels import unused_name
from ...dialects.model import TensorType
from ...dialects.model.interface import Port
from ..onnx.values import element_for
from .literals import parse_type, text_of

_WRAPPED = "_wrapped_jax_export_main"
_SPECIFICATION = re.compile(r"specifications: (.*?)\. Obtained")
_SHAPE = re.compile(r"\.shape = \(((?:[^()]|\([^()]*\))*)\)")


def _plain(path: str) -> str:
    """`params.w` for JAX's `params['w']`."""
    return ".".join(re.findall(r"\w+", path))


def _input_name(argument: BlockArgument, functions: Mapping[str, func.FuncOp]) -> str:
    """An export with symbolic sizes wraps the user's function, which is the one that has names."""
    named = [argument]
    for use in argument.uses:
        callee = use.operation.properties.get("callee")
        if callee is not None and text_of(callee) == f"@{_WRAPPED}" and _WRAPPED in functions:
            named += functions[_WRAPPED].args[use.index : use.index + 1]
    names = (origin_name(x.location) for x in named)
    written = next((_plain(name) for name in names if name and _plain(name)), None)
    return written or argument.name_hint or f"arg{argument.index}"


def _symbolic_shapes(function: func.FuncOp) -> list[list[str]]:
    """JAX states them only in the messages of its assertions, for the inputs that have any."""
    for op in function.body.block.ops:
        message = op.properties.get("error_message") or op.attributes.get("error_message")
        if message is not None and (match := _SPECIFICATION.search(text_of(message))):
            shapes = (re.sub(r"\([^()]*\)", "()", shape) for shape in _SHAPE.findall(match[1]))
            return [[x.strip() for x in shape.split(",") if x.strip()] for shape in shapes]
    return []


def input_ports(function: func.FuncOp, functions: Mapping[str, func.FuncOp]) -> list[Port]:
    """A dynamic size has the name of JAX's symbol, or else is called after its input and axis."""
    types = [parse_type(str(argument.type)) for argument in function.body.block.args]
    dynamic = [extents for _, extents in types if None in extents]
    stated = [x for x in _symbolic_shapes(function) if not all(size.isdigit() for size in x)]
    if list(map(len, stated)) != list(map(len, dynamic)):
        stated = [[""] * len(extents) for extents in dynamic]
    symbols = iter(stated)
    ports: list[Port] = []
    for argument, (dtype, extents) in zip(function.body.block.args, types, strict=True):
        name = unused_name(_input_name(argument, functions), {port.name for port in ports})
        own = next(symbols) if None in extents else []
        shape = [
            sizes.dimension(own[axis] if own[axis].isidentifier() else f"{name}_{axis}")
            if extent is None
            else extent
            for axis, extent in enumerate(extents)
        ]
        type = TensorType.of(element_for(dtype), shape)
        ports.append(Port(name, type, type.element))
    return ports


def output_names(function: func.FuncOp) -> list[str]:
    """The keys of a dictionary that JAX returns, or else `output0` and so on."""
    names: list[str] = []
    for number in range(len(function.function_type.outputs)):
        info = (
            function.res_attrs.data[number].data.get("jax.result_info")
            if function.res_attrs
            else None
        )
        path = _plain(info.data.removeprefix("result")) if isinstance(info, StringAttr) else ""
        has_a_key = any(character.isalpha() for character in path)
        names.append(unused_name(path if has_a_key else f"output{number}", set(names)))
    return names
