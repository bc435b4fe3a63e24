from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from ...dialects import aicore
from ..editing import repeats, users
from ..set_target import target_of
from .layout import DoesNotFit, Layout, is_synchronised


@dataclass(frozen=True)
class DoubleBufferPass(ModulePass):
    """Give two slots to each buffer that one pipe hands to another inside a loop, or that a vector
    core keeps while it waits for the cube.

        scf.for ... {                        scf.for ... {
          %t = aicore.buffer ub 8192    ->     %slot = aicore.rotate 2
                                               %t = aicore.buffer ub 8192 slot %slot

    One trip's transfer can then overlap the last trip's work. Where a memory has no room for all,
    results in a branch keep one slot, and then the largest buffers. Buffers with an address, and
    kernels that have flags already, are left alone.
    """

    name = "aicore-double-buffer"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        target = target_of(op)
        for kernel in op.ops:
            if isinstance(kernel, aicore.KernelOp) and not is_synchronised(kernel):
                _give_two_slots(_choose(Layout(kernel, target)))


def _choose(layout: Layout) -> list[aicore.BufferOp]:
    wanted = [
        op
        for op in layout.buffers
        if op.address is None and op.rotation is None and op.parent and repeats(op.parent)
        if op in layout.handed_on
    ]
    chosen: list[aicore.BufferOp] = []
    for memory in dict.fromkeys(op.memory for op in wanted):
        doubled = sorted(
            (op for op in wanted if op.memory is memory),
            key=lambda op: (_is_occasional(op), op.size_bytes),
        )
        while doubled:
            try:
                layout.plan(memory, doubled, thrifty=False)
                break
            except DoesNotFit:
                doubled.pop()
        chosen += doubled
    return chosen


def _is_occasional(buffer: aicore.BufferOp) -> bool:
    return isinstance(buffer.parent_op(), scf.IfOp) and not any(
        isinstance(user, aicore.CopyOp) and user.pipe is aicore.Pipe.MTE2
        for user in users(buffer.result)
    )


def _give_two_slots(buffers: list[aicore.BufferOp]) -> None:
    rotations: dict[Block, aicore.RotateOp] = {}
    for op in buffers:
        assert op.parent is not None
        if op.parent not in rotations:
            rotations[op.parent] = rotation = aicore.RotateOp(2)
            rotation.location, rotation.result.name_hint = op.location, "slot"
            Rewriter.insert_op(rotation, InsertPoint.at_start(op.parent))
        doubled = aicore.BufferOp(op.memory, op.size_bytes, rotations[op.parent].result)
        doubled.location = op.location
        Rewriter.replace_op(op, doubled)
