"""Runs the blocks of a launch one after another."""

from collections.abc import Sequence
from typing import cast

import numpy as np
from xdsl.ir import SSAValue

from ...common.diagnostics import error_at
from ...common.elements import Array
from ..compute import MatmulOp
from ..memory import StoreOp, UncachedOp, ViewOp
from ..pieces import StorePartOp
from ..steered import ScatterOp, StoreIndexOp
from ..structure import LaunchOp, TilingOp, VectorCoreOp
from .kernel import KernelInterpreter
from .vector_cores import run_on_each_core
from .views import Memory


def run_launch(
    op: LaunchOp | TilingOp,
    arguments: Sequence[int | Array],
    blocks: int,
    vector_cores_per_cube: int = 2,
) -> None:
    """Run a kernel, and change the arrays that it writes in place.

    `arguments` follows the kernel's parameters: an int for an index, and for a tensor an array of
    float64, int64 or bool. A packed weight comes in its packed layout. Arithmetic is in float64
    and int64, and only `tile.cast` rounds. `vector_cores_per_cube` is the target's. It matters to a
    kernel with a matmul and a `tile.local`, since each vector core has a local of its own.
    """
    kernel = op.find_kernel()
    if kernel is None:
        raise error_at(op, f"there is no tile.kernel named {op.callee}")
    body = kernel.body.block
    written = {
        id(argument)
        for parameter, argument in zip(body.args, arguments, strict=True)
        if is_written(parameter)
    }
    memories: dict[int, Memory] = {}
    values: list[int | Memory] = []
    for parameter, argument in zip(body.args, arguments, strict=True):
        if isinstance(argument, np.ndarray):
            label = f"%{parameter.name_hint or parameter.index}"
            memory = Memory(np.ascontiguousarray(argument).ravel(), label, id(argument) in written)
            values.append(memories.setdefault(id(argument), memory))
        else:
            values.append(int(argument))

    has_matmul = any(isinstance(inner, MatmulOp) for inner in kernel.walk())
    if isinstance(op, TilingOp):
        blocks = min(blocks, 1)
    vector_cores = vector_cores_per_cube if has_matmul else 1
    if any(isinstance(inner, VectorCoreOp) for inner in kernel.walk()):
        run_on_each_core(body, blocks, vector_cores, values)
    else:
        with np.errstate(all="ignore"):
            KernelInterpreter(body, blocks, vector_cores).run_blocks(values)

    # An array that is not contiguous was copied above.
    for argument in arguments:
        is_copy = isinstance(argument, np.ndarray) and not argument.flags.c_contiguous
        if is_copy and id(argument) in written:
            array = cast(Array, argument)
            array[...] = memories[id(array)].elements.reshape(array.shape)


def is_written(pointer: SSAValue) -> bool:
    """Whether a kernel may store through this parameter or view."""
    for use in pointer.uses:
        user = use.operation
        if isinstance(user, StoreOp | StorePartOp | ScatterOp | StoreIndexOp):
            if user.view is pointer:
                return True
        elif isinstance(user, ViewOp | UncachedOp) and is_written(user.result):
            return True
    return False
