import bisect
from collections.abc import Mapping
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from ...analysis.aicore.buffer_layout import DoesNotFit, Layout, is_synchronised, pipes_of
from ...analysis.kernel_options import expect_kernels, parse_per_kernel
from ...analysis.module_target import target_of
from ...dialects import aicore
from ...dialects.common.traversal import repeats, users
from ...errors import InputError

MAX_SLOTS = 4
_LOAD_AND_STORE = {(aicore.Unit.VECTOR, aicore.Pipe.MTE2), (aicore.Unit.VECTOR, aicore.Pipe.MTE3)}
_STREAM_SLOTS = 6
"""A hand-over through L2 and its answer take as long as several steps of a matmul."""
_SMALL_SCRATCH_BYTES = 256 * 1024
"""Below this, a trip's work is shorter than its way to the other core and back."""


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
    from 1 to 4 slots instead; a memory without room for that many takes fewer. Scratch through
    which the vector cores stream an operand to the cube takes six slots. If small tiles go
    back and forth between the cores, all that waits meanwhile takes three. A buffer that is only
    loaded and stored takes four.
    """

    name = "aicore-double-buffer"

    slots: tuple[str, ...] = ()

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        target = target_of(op)
        given = parse_per_kernel("slots", self.slots)
        kernels = [kernel for kernel in op.ops if isinstance(kernel, aicore.KernelOp)]
        expect_kernels("slots", given, {kernel.family_name for kernel in kernels})
        for kernel in kernels:
            (slots,) = given.get(kernel.family_name, (2,))
            if slots > MAX_SLOTS:
                raise InputError(f"slots must be from 1 to {MAX_SLOTS}, not {slots}")
            if slots > 1 and not is_synchronised(kernel):
                _give_slots(_choose(Layout(kernel, target), slots))


def _choose(layout: Layout, maximum: int) -> dict[aicore.BufferOp, int]:
    wanted = [
        op
        for op in layout.buffers
        if op.address is None and op.rotation is None and op.parent and repeats(op.parent)
        if op in layout.handed_on
    ]
    chosen: dict[aicore.BufferOp, int] = {}
    for memory in dict.fromkeys(op.memory for op in wanted):
        doubled = sorted(
            (op for op in wanted if op.memory is memory),
            key=lambda op: (_is_occasional(op), op.size_bytes),
        )
        doubled = _as_many_as_fit(layout, memory, doubled)
        slots = next(
            (n for n in range(maximum, 2, -1) if _fits(layout, memory, dict.fromkeys(doubled, n))),
            2,
        )
        chosen |= {op: _STREAM_SLOTS if _streams_to_cube(op) else slots for op in doubled}
    # A buffer that goes straight from a load to a store is held for the latencies of both.
    passed_on = {**chosen, **{op: MAX_SLOTS for op in chosen if pipes_of(op) == _LOAD_AND_STORE}}
    if maximum == 2 and passed_on != chosen and _fits(layout, aicore.Memory.UB, passed_on):
        chosen = passed_on
    if maximum == 2 and _answers_quickly(wanted):
        waiting = [
            op for op in chosen if op.memory is aicore.Memory.SCRATCH or len(pipes_of(op)) == 1
        ]
        deeper = {**chosen, **dict.fromkeys(waiting, 3)}
        if _fits(layout, aicore.Memory.UB, deeper):
            return deeper
    return chosen


def _as_many_as_fit(
    layout: Layout, memory: aicore.Memory, buffers: list[aicore.BufferOp]
) -> list[aicore.BufferOp]:
    """The first few of the buffers, for which there is room to have two slots."""

    def is_too_many(count: int) -> bool:
        return not _fits(layout, memory, dict.fromkeys(buffers[:count], 2))

    if not is_too_many(len(buffers)):
        return buffers
    return buffers[: bisect.bisect_left(range(1, len(buffers)), True, key=is_too_many)]


def _answers_quickly(buffers: list[aicore.BufferOp]) -> bool:
    """Whether small tiles go from the cube to the vector cores, back, and to them again."""
    scratch = [op for op in buffers if op.memory is aicore.Memory.SCRATCH]
    by_block: dict[Block | None, list[aicore.BufferOp]] = {}
    for op in scratch:
        by_block.setdefault(op.parent, []).append(op)
    return any(
        len(own) >= 3 and sum(op.size_bytes for op in own) <= _SMALL_SCRATCH_BYTES
        for own in by_block.values()
    ) and not any(map(_streams_to_cube, scratch))


def _fits(layout: Layout, memory: aicore.Memory, slots: Mapping[aicore.BufferOp, int]) -> bool:
    try:
        layout.plan(memory, slots, may_lose_speed=False)
    except DoesNotFit:
        return False
    return True


def _streams_to_cube(buffer: aicore.BufferOp) -> bool:
    """Whether it is scratch in a loop in which the vector cores only write such."""
    assert buffer.parent is not None
    beside = (op for op in buffer.parent.walk() if isinstance(op, aicore.BufferOp))
    scratch = [op for op in beside if op.memory is aicore.Memory.SCRATCH]
    streamed = {(aicore.Unit.VECTOR, aicore.Pipe.MTE3), (aicore.Unit.CUBE, aicore.Pipe.MTE2)}
    return buffer in scratch and all(pipes_of(op) == streamed for op in scratch)


def _is_occasional(buffer: aicore.BufferOp) -> bool:
    return isinstance(buffer.parent_op(), scf.IfOp) and not any(
        isinstance(user, aicore.CopyOp) and user.pipe is aicore.Pipe.MTE2
        for user in users(buffer.result)
    )


def _give_slots(buffers: dict[aicore.BufferOp, int]) -> None:
    rotations: dict[tuple[Block, int], aicore.RotateOp] = {}
    for op, slots in buffers.items():
        assert op.parent is not None
        if (op.parent, slots) not in rotations:
            rotations[op.parent, slots] = rotation = aicore.RotateOp(slots)
            rotation.location = op.location
            rotation.result.name_hint = "slot"
            Rewriter.insert_op(rotation, InsertPoint.at_start(op.parent))
        doubled = aicore.BufferOp(op.memory, op.size_bytes, rotations[op.parent, slots].result)
        doubled.location = op.location
        Rewriter.replace_op(op, doubled)
