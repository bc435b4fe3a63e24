from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from ...dialects import aicore
from ...errors import InputError
from ..editing import repeats, users
from ..per_kernel import expect_kernels, family_of, parse_per_kernel
from ..set_target import target_of
from .layout import DoesNotFit, Layout, is_synchronised

MAX_SLOTS = 4


@dataclass(frozen=True)
class DoubleBufferPass(ModulePass):
    """Give two slots to each buffer that one pipe hands to another inside a loop, or that a vector
    core keeps while it waits for the cube.

        scf.for ... {                        scf.for ... {
          %t = aicore.buffer ub 8192    ->     %slot = aicore.rotate 2
                                               %t = aicore.buffer ub 8192 slot %slot

    One trip's transfer can then overlap the last trip's work. Where a memory has no room for all,
    results in a branch keep one slot, and then the largest buffers. Buffers with an address, and
    kernels that have flags already, are left alone. `slots="gelu=3"` gives the kernel of that name
    from 1 to 4 slots instead.
    """

    name = "aicore-double-buffer"

    slots: tuple[str, ...] = ()

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        target, given = target_of(op), parse_per_kernel("slots", self.slots)
        kernels = [kernel for kernel in op.ops if isinstance(kernel, aicore.KernelOp)]
        expect_kernels("slots", given, {family_of(kernel.sym_name.data) for kernel in kernels})
        for kernel in kernels:
            (slots,) = given.get(family_of(kernel.sym_name.data), (2,))
            if slots > MAX_SLOTS:
                raise InputError(f"slots must be from 1 to {MAX_SLOTS}, not {slots}")
            if slots > 1 and not is_synchronised(kernel):
                _give_slots(_choose(Layout(kernel, target), slots), slots)


def _choose(layout: Layout, slots: int) -> list[aicore.BufferOp]:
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
                layout.plan(memory, dict.fromkeys(doubled, slots), thrifty=False)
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


def _give_slots(buffers: list[aicore.BufferOp], slots: int) -> None:
    rotations: dict[Block, aicore.RotateOp] = {}
    for op in buffers:
        assert op.parent is not None
        if op.parent not in rotations:
            rotations[op.parent] = rotation = aicore.RotateOp(slots)
            rotation.location, rotation.result.name_hint = op.location, "slot"
            Rewriter.insert_op(rotation, InsertPoint.at_start(op.parent))
        doubled = aicore.BufferOp(op.memory, op.size_bytes, rotations[op.parent].result)
        doubled.location = op.location
        Rewriter.replace_op(op, doubled)
