from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, StringAttr, UnitAttr
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from ....analysis.footprints import may_share_bytes
from ....analysis.module_target import target_of
from ....analysis.superkernel.copy_plan import Copies, CopyPlanner
from ....analysis.superkernel.sequence import RECOMPUTED, Step, SuperKernel, superkernels
from ....dialects import aicore, model
from ....dialects.aicore import Unit, barriers
from ....dialects.aicore.hardware import LINE_BYTES
from ....dialects.common.editing import erase_unused, inserter_before
from ....dialects.common.elements import Element
from ....dialects.common.emitter import aligned
from ....dialects.common.kernels import unused_symbol
from ....dialects.common.syntax import Item
from ....dialects.model import tensor_type
from .variants import copying_kernel, reading_kernel


@dataclass(frozen=True)
class RecomputePass(ModulePass):
    """Repeat a small vector call on the cores of its readers, which then need not wait for it.

        call @norm(%x, %n) blocks 1          call @norm.copied(%x, %n, %copies) blocks 48
        barrier                        ->    // the flags of each group
        call @matmul(%n, %w) blocks 24       call @matmul.own_copy(%copies, %w, 0) blocks 24

    Each vector core gets a copy of the result or, if a cube core reads it, each group does. That
    happens only if it costs less than the wait, and if no other call needs the barrier. With
    `counters`, the wait is priced as a counter, since `superkernel-counter-sync` is to follow.

    It leaves alone a call whose sizes are named, and one that writes only part of a tensor. Run it
    after `superkernel-dataflow-sync`, and before the other passes that change barriers.
    """

    name = "superkernel-recompute"

    counters: bool = True

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        target = target_of(op)
        for merged in superkernels(op):
            if not merged.has_plain_boundaries:
                continue
            originals = {step.callee for step in merged.steps}
            planner = CopyPlanner(merged, target, self.counters)
            copier = _Copier(op, merged, target.chip.vector_cores_per_cube)
            before, *later = merged.phases()
            for after in later:
                copies = None if after[0].has_notify else planner.plan(before, after)
                if copies is None:
                    before = after
                else:
                    copier.apply(copies, after)
                    before = [*before, *after]
            if copier.variants:
                erase_unused(op, originals)


class _Copier:
    def __init__(self, module: ModuleOp, merged: SuperKernel, sharers: int):
        self.module = module
        self.merged = merged
        self.sharers = sharers
        self.variants: dict[Hashable, aicore.KernelOp] = {}

    def apply(self, copies: Copies, after: Sequence[Step]) -> None:
        merged = self.merged
        producer = copies.producer
        members = self.sharers if copies.is_for_groups else 1
        buffers = {tensor: self.allocate(tensor, copies.count) for tensor in copies.tensors}

        strides = self.strides(producer, copies.tensors)
        callee = self.variant(producer, "copied", copying_kernel, strides, copies.blocks, members)
        given = self.with_copies(producer, buffers)
        arguments = [*producer.call.arguments, *(given[at] for at in strides)]
        self.redirect(producer, callee, arguments, copies.count * members, 0)

        for reader in copies.readers:
            sharing = members if reader.kinds == (Unit.VECTOR,) else 1
            strides = self.strides(reader, copies.tensors)
            callee = self.variant(reader, "own_copy", reading_kernel, strides, sharing)
            call = reader.call
            arguments = [*self.with_copies(reader, buffers), call.first_block]
            self.redirect(reader, callee, arguments, call.blocks, call.first_block)

        merged.set_barrier(after[0], barriers.WITHIN_GROUPS if copies.is_for_groups else {})
        self.separate(producer, after)

    def with_copies(self, step: Step, buffers: dict[SSAValue, SSAValue]) -> list[Item]:
        """The call's arguments, with a buffer of copies in place of each tensor that has one."""
        arguments = list(step.call.arguments)
        for at, argument in enumerate(arguments):
            tensor = self.merged.outside.get(argument)
            if isinstance(tensor, SSAValue) and tensor in buffers:
                arguments[at] = buffers[tensor]
        return arguments

    def redirect(
        self,
        step: Step,
        callee: aicore.KernelOp,
        arguments: Sequence[Item],
        blocks: Item,
        first: Item,
    ) -> None:
        self.merged.replace_call(step, callee.sym_name.data, arguments, blocks, first)
        step.callee = callee

    def allocate(self, tensor: SSAValue, count: int) -> SSAValue:
        buffer = model.AllocOp(model.TensorType.of(Element.I8, (count, _stride(tensor))))
        buffer.location = self.merged.launch.location
        inserter_before(self.merged.launch)(buffer)
        return self.merged.pass_in(buffer.result, "copies")

    def strides(self, step: Step, tensors: Sequence[SSAValue]) -> dict[int, int]:
        given = (self.merged.outside.get(x) for x in step.call.arguments)
        return {
            at: _stride(x) for at, x in enumerate(given) if isinstance(x, SSAValue) and x in tensors
        }

    def variant(
        self,
        step: Step,
        suffix: str,
        build: Callable[..., aicore.KernelOp],
        strides: dict[int, int],
        *numbers: int,
    ) -> aicore.KernelOp:
        key = step.callee, suffix, tuple(strides.items()), numbers
        if key not in self.variants:
            kernel = build(step.callee, *numbers, strides)
            name = unused_symbol(self.module, f"{step.callee.sym_name.data}.{suffix}")
            kernel.sym_name = StringAttr(name)
            kernel.family = StringAttr(step.callee.family_name)
            kernel.attributes[RECOMPUTED] = UnitAttr()
            inserter_before(step.callee)(kernel)
            self.variants[key] = kernel
        return self.variants[key]

    def separate(self, producer: Step, after: Sequence[Step]) -> None:
        """Some copies now run beside the later calls, so their tensors must not share bytes."""
        own = self.merged.footprint(producer)
        later = [self.merged.footprint(step) for step in after]
        given = dict.fromkeys(self.merged.outside.get(x) for x in producer.call.arguments)
        for tensor in (x for x in given if isinstance(x, SSAValue) and x in own.touched):
            others = (y for x in later for y in (x.touched if tensor in own.writes else x.writes))
            if any(other is not tensor and may_share_bytes(tensor, other) for other in others):
                self.merged.give_own_memory(tensor)


def _stride(tensor: SSAValue) -> int:
    size = tensor_type(tensor).size_bytes
    assert isinstance(size, int)
    return aligned(size, LINE_BYTES)
