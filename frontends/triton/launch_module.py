"""Wraps a kernel in a module that launches it once, on arrays and scalars of any size.

A program takes numbers only as named dimensions, which cannot be negative. So a negative scalar
comes as its magnitude, and one of 64 bits in two halves.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp, UnitAttr
from xdsl.ir import Block, Region

from ...dialects import aicore, tile
from ...dialects.common import sizes
from ...dialects.common.diagnostics import place
from ...dialects.common.elements import Element
from ...dialects.common.emitter import Int, item, minimum, product
from ...dialects.common.syntax import Item
from ...dialects.model import HostBuilder, SizeOp, TensorType, interface
from .signature import ScalarArgument, Signature

GRID = ("grid.x", "grid.y", "grid.z")
_HALF = 2**32


def launch_module(
    kernel: tile.KernelOp | aicore.KernelOp,
    signature: Signature,
    written: Collection[str],
    parts: int = 1,
    max_blocks: int | None = None,
) -> ModuleOp:
    """Each memory is an input, and each of those that are `written` is an output too.

    The launch has a block for each of the `parts` of each program, up to `max_blocks`.
    """
    inputs = [
        interface.Port(name, TensorType.of(element, [sizes.dimension(_length_name(name))]), element)
        for name, element in signature.memories.items()
    ]
    block = Block(arg_types=[port.type for port in inputs])
    host = HostBuilder(block.add_op)
    host.location = kernel.location
    dimensions = [_length_name(name) for name in signature.memories]

    def dimension(name: str) -> Int:
        dimensions.append(name)
        return host.index(host.emit(SizeOp(sizes.dimension(name))).result, 0, math.inf)

    scalars: list[Int] = []
    for name in signature.scalar_names:
        argument = _scalar_argument(signature, name)
        names = _dimension_names(argument)
        magnitude = dimension(names[0])
        if len(names) == 2:
            magnitude = magnitude + dimension(names[1]) * _HALF
        scalars.append(0 - magnitude if argument.is_negative else magnitude)
    grid = [dimension(name) for name in GRID]

    blocks = product(grid) * parts
    arguments: list[Item] = [*block.args, *map(item, scalars), *map(item, grid)]
    name = kernel.sym_name.data
    if isinstance(kernel, tile.KernelOp):
        host.emit(tile.LaunchOp(name, arguments, item(blocks), [place(kernel)]))
    else:
        blocks = blocks if max_blocks is None else minimum(blocks, max_blocks)
        host.emit(aicore.LaunchOp(name, arguments, item(blocks), [place(kernel)]))

    states = [(port, x) for port, x in zip(inputs, block.args, strict=True) if port.name in written]
    host.emit(func.ReturnOp(*(argument for _, argument in states)))
    outputs = [replace(port, updates=port.name) for port, _ in states]
    function = func.FuncOp("main", ((), ()), Region(block))
    function.location = kernel.location
    interface.set_ports(function, inputs, outputs)
    module = ModuleOp([kernel, function])
    module.location = kernel.location
    if isinstance(kernel, tile.KernelOp) and Element.I64 in signature.memories.values():
        module.attributes[interface.WIDE_INTEGERS] = UnitAttr()
    # Only a dimension whose default is 0 may be 0.
    interface.set_default_dimensions(module, dict.fromkeys(dimensions, 0))
    return module


def dimensions_for(
    signature: Signature,
    lengths: Mapping[str, int],
    scalars: Mapping[str, int],
    grid: Sequence[int],
) -> dict[str, int]:
    """The named dimensions of one run. `lengths` counts the elements of each memory."""
    dimensions = {_length_name(name): length for name, length in lengths.items()}
    for name in signature.scalar_names:
        names = _dimension_names(_scalar_argument(signature, name))
        high, low = divmod(abs(scalars[name]), _HALF)
        dimensions.update(zip(names, (low, high), strict=False))
    return dimensions | dict(zip(GRID, grid, strict=True))


def _length_name(memory: str) -> str:
    return f"{memory}.length"


def _scalar_argument(signature: Signature, name: str) -> ScalarArgument:
    """The start of a shifted array is not among the kernel's own arguments."""
    own = (x for x in signature.arguments if isinstance(x, ScalarArgument) and x.name == name)
    return next(own, ScalarArgument(name, "i64"))


def _dimension_names(argument: ScalarArgument) -> list[str]:
    name = f"{argument.name}.bits" if argument.is_float else argument.name
    if argument.is_negative:
        name = f"{name}.negated"
    return [name, f"{name}.high"] if argument.triton_type in ("i64", "u64") else [name]
