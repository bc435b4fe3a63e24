"""Converts a whole kernel."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import LocationAttr, ModuleOp, StringAttr
from xdsl.ir import Operation

from ....dialects.common.elements import Element
from ..blocks.builder import BlockBuilder
from ..blocks.liveness import remove_unused
from ..blocks.nodes import PROGRAM, Memory, Node
from ..blocks.statements import Body, Store, walk
from ..launch_module import GRID
from ..signature import ArrayArgument, Signature
from . import control, extensions, floats, integers, library, memory, reductions, shapes
from .state import (
    BlockType,
    Converter,
    Importer,
    Pointer,
    Unsupported,
    Value,
    attribute,
    integer_attribute,
    name_of,
)

PROGRAM_IDS = ("program.x", "program.y", "program.z")
_BARRIERS = ("gpu.barrier", "ttg.barrier")
_HINTS = ("llvm.intr.assume", "tt.assert", "tt.annotation", *_BARRIERS)
"""They change no value. Triton checks an assertion only when it is told to debug."""
_REFUSED = {
    "tt.atomic_cas": "tl.atomic_cas, which the chip does not have,",
    "tt.print": "tl.device_print",
    "tt.int_to_ptr": "making a pointer from an integer",
    "tt.elementwise_inline_asm": "inline assembly",
}


@dataclass(frozen=True)
class BlockKernel:
    name: str
    location: LocationAttr
    body: Body
    written: Collection[Memory]
    build: BlockBuilder
    has_barrier: bool
    has_wide_integers: bool
    """Whether some integer may need more than an i32, so that an overflow must be a fault."""


def _refuse(importer: Importer, op: Operation) -> Value:
    raise Unsupported(_REFUSED[name_of(op)])


def _program_id(importer: Importer, op: Operation) -> Node:
    return importer.build.parameter(PROGRAM_IDS[integer_attribute(op, "axis")], PROGRAM)


def _grid_size(importer: Importer, op: Operation) -> Node:
    return importer.build.parameter(GRID[integer_attribute(op, "axis")])


def _any_value(importer: Importer, op: Operation) -> Value:
    """Triton defines a variable this way before the loop that sets it."""
    zero = importer.build.constant(0)
    if "!tt.ptr" in str(op.results[0].type):
        return Pointer(zero, zero)
    return importer.build.constant(0, BlockType.of(op.results[0]).element)


_CONVERTERS: dict[str, Converter] = {
    **control.CONVERTERS,
    **extensions.CONVERTERS,
    **floats.CONVERTERS,
    **integers.CONVERTERS,
    **library.CONVERTERS,
    **memory.CONVERTERS,
    **reductions.CONVERTERS,
    **shapes.CONVERTERS,
    **dict.fromkeys(_HINTS, lambda importer, op: []),
    **dict.fromkeys(_REFUSED, _refuse),
    "tt.get_program_id": _program_id,
    "tt.get_num_programs": _grid_size,
    **dict.fromkeys(("ub.poison", "llvm.mlir.undef"), _any_value),
}


def import_kernel(module: ModuleOp, signature: Signature, name: str) -> BlockKernel:
    functions = {_text(op, "sym_name"): op for op in module.ops}
    entry = next(op for op in module.ops if _text(op, "sym_visibility") == "public")
    memories = [Memory(*pair) for pair in signature.memories.items()]

    def convert(written: Collection[Memory]) -> Importer:
        importer = Importer(_CONVERTERS, functions, memories, written)
        importer.build.location = entry.location
        importer.run(entry.regions[0].blocks[0], _arguments(importer.build, signature))
        return importer

    # A load is converted differently if anything writes its array, even further down.
    written = {x.memory for x in walk(convert(()).body) if isinstance(x, Store)}
    importer = convert(written)
    remove_unused(importer.body)
    has_barrier = any(name_of(op) in _BARRIERS for op in module.walk())
    return BlockKernel(
        name,
        entry.location,
        importer.body,
        written,
        importer.build,
        has_barrier,
        any(map(_gives_wide_integers, module.walk())),
    )


def _gives_wide_integers(op: Operation) -> bool:
    values = (*op.operands, *op.results)
    return name_of(op) == "arith.fptoui" or any("i64" in str(value.type) for value in values)


def _text(op: Operation, name: str) -> str:
    text = attribute(op, name)
    assert isinstance(text, StringAttr)
    return text.data


def _arguments(build: BlockBuilder, signature: Signature) -> Sequence[Value]:
    values: list[Value] = []
    for argument in signature.arguments:
        if isinstance(argument, ArrayArgument):
            number = list(signature.memories).index(argument.memory)
            start = (
                build.parameter(argument.start_name) if argument.is_shifted else build.constant(0)
            )
            values.append(Pointer(build.constant(number), start))
        elif argument.is_float:
            values.append(
                build.bitcast(
                    build.parameter(argument.name, is_negative=argument.is_negative), Element.F32
                )
            )
        elif argument.triton_type == "u1":
            values.append(build.apply("less", 0, build.parameter(argument.name)))
        else:
            values.append(build.parameter(argument.name, is_negative=argument.is_negative))
    return values
