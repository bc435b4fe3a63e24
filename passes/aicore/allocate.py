from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from ...analysis.aicore.buffer_layout import DoesNotFit, Layout
from ...analysis.module_target import target_of
from ...dialects import aicore
from ...dialects.common.diagnostics import InputError, kibibytes, place
from ...targets import Target


class MemoryFull(InputError):
    """A caller that chose the tiles may try again with smaller ones."""

    def __init__(self, message: str, memory: aicore.Memory = aicore.Memory.UB):
        super().__init__(message)
        self.memory = memory


@dataclass(frozen=True)
class AllocatePass(ModulePass):
    """Give each buffer an address. Buffers that are never live together share bytes.

        %t = aicore.buffer ub 8192   ->   %t = aicore.buffer ub 8192 at 16640

    A buffer is live from its first use to its last, and through all of any loop that uses it. In
    UB, an instruction's two sources start half a row of banks apart, and its result goes to other
    banks, where there is room. Addresses that are given stay, and nothing is shared in a kernel
    that has flags already.

    `again` also replaces the given addresses in UB, and gives each buffer bytes of its own. If a
    kernel's buffers overlap there, it may rely on that, so it keeps its addresses.
    """

    name = "aicore-allocate"

    again: bool = False

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        target = target_of(op)
        for kernel in op.ops:
            if not isinstance(kernel, aicore.KernelOp):
                continue
            if self.again:
                _place_ub_again(kernel, target)
            layout = Layout(kernel, target)
            addresses: dict[aicore.BufferOp, int] = {}
            for memory in dict.fromkeys(buffer.memory for buffer in layout.buffers):
                try:
                    addresses.update(layout.plan(memory))
                except DoesNotFit as failure:
                    raise _overflow(failure, kernel, target) from None
            for buffer, address in addresses.items():
                _move(buffer, address)


def _move(buffer: aicore.BufferOp, address: int | None) -> aicore.BufferOp:
    placed = aicore.BufferOp(buffer.memory, buffer.size_bytes, buffer.slot, address)
    placed.location = buffer.location
    Rewriter.replace_op(buffer, placed)
    return placed


def movable_buffers(kernel: aicore.KernelOp) -> list[aicore.BufferOp]:
    """Its buffers in UB, if each has an address and bytes of its own."""
    buffers = [op for op in kernel.walk() if isinstance(op, aicore.BufferOp)]
    in_ub = [op for op in buffers if op.memory is aicore.Memory.UB]
    reached = 0
    for buffer in sorted(in_ub, key=lambda op: op.address or 0):
        if buffer.address is None or buffer.address < reached:
            return []
        reached = buffer.address + buffer.total_bytes
    return in_ub


def _place_ub_again(kernel: aicore.KernelOp, target: Target) -> None:
    given = {buffer: buffer.address for buffer in movable_buffers(kernel)}
    if not given:
        return
    before = {_move(buffer, None): address for buffer, address in given.items()}
    layout = Layout(kernel, target)
    layout.may_share = False  # No pass follows that would order the uses of shared bytes.
    try:
        addresses = layout.plan(aicore.Memory.UB)
    except DoesNotFit:
        addresses = before
    for buffer, address in addresses.items():
        _move(buffer, address)


def _overflow(failure: DoesNotFit, kernel: aicore.KernelOp, target: Target) -> InputError:
    buffer = failure.buffer
    message = (
        f"a buffer of @{kernel.sym_name.data} needs {kibibytes(failure.needed_bytes)} of "
        f"{buffer.memory}, but only {failure.free_bytes} of {target.capacity_bytes(buffer.memory)} "
        f"bytes are free on {target.name}"
    )
    if (other := failure.largest_neighbour) is not None:
        message += (
            f"\n{place(other)}: note: the largest live buffer has {kibibytes(other.total_bytes)}"
        )
    if place(kernel) != place(buffer):
        message += f"\n{place(kernel)}: note: the kernel, or its fusion and schedule, stands here"
    return MemoryFull(f"{place(buffer)}: {message}\nhint: use a smaller tile", buffer.memory)
