"""What the vector cores of a mix kernel do before they have heard from their cube core."""

from xdsl.ir import Block, BlockArgument, Operation

from ...dialects import aicore
from ...dialects.aicore import Memory, Unit
from ...dialects.aicore.sync import CUBE_AND_VECTORS
from ...dialects.common.traversal import walk


def programs_of(kernel: aicore.KernelOp) -> dict[Unit, Block]:
    """Each kind of core's own part of a sub-kernel, if it is divided that plainly."""
    if kernel.unit.data is not Unit.MIX:
        return {kernel.unit.data: kernel.body.block}
    ops = list(kernel.body.ops)
    parts = {op.unit.data: op.body.block for op in ops if isinstance(op, aicore.OnOp)}
    return parts if len(parts) == len(ops) else {}


def has_heard_from_cube(op: Operation) -> bool:
    """Whether a cross-core wait that stops the whole core comes before `op` on every path."""
    earlier: Operation | None = op
    while earlier is not None and not isinstance(earlier, aicore.OnOp):
        if isinstance(earlier, aicore.WaitCrossFlagOp) and earlier.pipe is None:
            return True
        earlier = earlier.prev_op or earlier.parent_op()
    return False


def parameters_ahead_of_cube(kernel: aicore.KernelOp) -> set[int] | None:
    """The positions of the tensors that the vector cores may touch before they hear from the cube.

    It is None if they may also touch scratch, or if the kernel's flags are of another kind.
    """
    vector = programs_of(kernel).get(Unit.VECTOR)
    sets = (op for op in walk(kernel) if isinstance(op, aicore.SetCrossFlagOp))
    if vector is None or any(op.mode != CUBE_AND_VECTORS for op in sets):
        return None
    positions: set[int] = set()
    for op in vector.walk():
        shared = [x for x in op.operands if isinstance(x.type, aicore.BufferType)]
        shared = [x for x in shared if aicore.memory_of(x).is_global]
        if shared and not has_heard_from_cube(op):
            if not all(isinstance(x, BlockArgument) for x in shared):
                return None
            positions.update(x.index for x in shared if isinstance(x, BlockArgument))
    return positions


def prepares_an_operand(kernel: aicore.KernelOp) -> bool:
    """Whether the vector cores fill scratch before they read any, as when they widen a weight."""
    vector = programs_of(kernel).get(Unit.VECTOR)
    if kernel.unit.data is not Unit.MIX or vector is None:
        return False
    for op in vector.walk():
        if isinstance(op, aicore.Instruction) and Memory.SCRATCH in map(
            aicore.memory_of, op.buffers
        ):
            return aicore.memory_of(op.destination) is Memory.SCRATCH
    return False
