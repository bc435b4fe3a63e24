"""Emits the tile kernel: its parameters, and the grid that deals out the programs."""

import math
from dataclasses import dataclass

from xdsl.dialects.builtin import IndexType, UnitAttr
from xdsl.ir import Block

from ....dialects import tile
from ....dialects.common.control import MAX_PROGRAMS
from ....dialects.common.editing import remove_dead_code
from ....dialects.common.elements import ElementAttr
from ....dialects.common.emitter import Int, item, product
from ....dialects.tile.structure import WRAPPING_INTEGERS
from ..blocks.nodes import Dot, Memory
from ..importing.kernel import PROGRAM_IDS, BlockKernel
from ..launch_module import GRID
from ..signature import ScalarArgument, Signature
from .accesses import Accesses
from .context import Context
from .cube import Cube
from .ignored_lanes import IgnoredLanes
from .scalar_code import ScalarCode
from .splitting import Axes, split
from .statements import VECTOR_CORE, Statements
from .tiles import Tiles
from .windows import Limits


@dataclass(frozen=True)
class TiledKernel:
    op: tile.KernelOp
    parts: int
    """The work items that each program has become."""


def tile_kernel(
    source: BlockKernel, signature: Signature, limits: Limits, vector_cores_per_cube: int
) -> TiledKernel:
    """The kernel has the parameters that signature.py describes."""
    memories = [Memory(*pair) for pair in signature.memories.items()]
    scalar_names = [*signature.scalar_names, *GRID]
    pointer_types = [tile.PointerType(ElementAttr(memory.element)) for memory in memories]
    block = Block(arg_types=[*pointer_types, *[IndexType()] * len(scalar_names)])
    for argument, name in zip(block.args, [*signature.memories, *scalar_names], strict=True):
        if name.isascii():
            argument.name_hint = name.replace(".", "_")
    emit = tile.TileBuilder(block.add_op, source.location)
    parameters: dict[str, Int] = {
        name: emit.index(argument, *_range_of(signature, name))
        for name, argument in zip(scalar_names, block.args[len(memories) :], strict=True)
    }

    axes = Axes(source.body, source.has_barrier)
    cores = vector_cores_per_cube if any(isinstance(node, Dot) for node in axes.nodes) else 1
    split(axes, limits, cores)
    core = emit.index(emit.emit(tile.VectorCoreOp(cores)).result, 0, cores - 1) if cores > 1 else 0
    context = Context(
        emit,
        source.build,
        limits,
        axes,
        IgnoredLanes(source.body, source.build),
        dict(zip(memories, block.args, strict=False)),
        parameters | {VECTOR_CORE: core},
        cores,
        core,
    )
    context.scalars = ScalarCode(context)
    context.tiles = Tiles(context)
    context.accesses = Accesses(context)
    context.cube = Cube(context)
    _emit_programs(context, source)
    remove_dead_code(block)
    kernel = tile.KernelOp(source.name, block)
    kernel.location = source.location
    if not source.has_wide_integers:
        kernel.attributes[WRAPPING_INTEGERS] = UnitAttr()
    return TiledKernel(kernel, math.prod(axis.parts for axis in context.parts))


def _range_of(signature: Signature, name: str) -> tuple[float, float]:
    if name in GRID:
        return 1, MAX_PROGRAMS
    argument = next((x for x in signature.arguments if x.name == name), None)
    if not isinstance(argument, ScalarArgument):
        return 0, math.inf
    end = math.inf if argument.triton_type in ("i64", "u64") else 2**31
    return (-end, -1) if argument.is_negative else (0, end - 1)


def _emit_programs(context: Context, source: BlockKernel) -> None:
    emit = context.emit
    size_x, size_y, size_z = (context.parameters[name] for name in GRID)
    split_axes = [axis for axis in context.axes.all if axis.parts > 1]

    def mark(program: Int) -> None:
        emit.emit(tile.ProgramOp(item(program), item(size_x), item(size_y)))

    # What all programs load alike is loaded once, and a fault there is as much the first one's.
    mark(0)
    counts = [product([size_x, size_y, size_z]), *(axis.parts for axis in split_axes)]
    with emit.grid(counts, [1] * len(counts)) as (program, *parts):
        mark(program)
        context.parts = dict(zip(split_axes, parts, strict=True))
        layer = program // size_x
        ids = program % size_x, layer % size_y, layer // size_y
        context.parameters |= zip(PROGRAM_IDS, ids, strict=True)
        Statements(context, source.body).emit_body(source.body)
