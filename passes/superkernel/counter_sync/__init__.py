from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ....analysis.module_target import cube_cores_of, target_of
from ....analysis.superkernel.counter_plan import plan_counters
from ....analysis.superkernel.handovers import prepares_an_operand
from ....analysis.superkernel.sequence import Step, SuperKernel, superkernels
from ....dialects.aicore import Unit, barriers
from ....dialects.aicore.hardware import COUNTER_IDS
from ....targets import Target
from .choice import BarrierPrices
from .writer import Writer


@dataclass(frozen=True)
class CounterSyncPass(ModulePass):
    """Replace barriers by counters, so that a core waits only for the calls whose results it needs.

        call @norm blocks 1              call @norm blocks 1
        barrier                    ->    its core: pipe_barrier all; raise_counter id 1
        call @matmul blocks 12           expect_counter id 1 raises 1
                                         its cores: wait_counter id 1
                                         call @matmul blocks 12

    A call waits for those that write what it touches, or read what it writes, unless another wait
    implies that. The cores of a call may raise several counters between them, so that a core of
    the next waits only for those whose regions meet its own. A barrier stays where the target makes
    it cheaper, and at a notify.

    The layers of a model count on in the same counters, and the last call's cores reset them.
    Vector cores that prepare an operand get their group's flags for the scratch, and so need not
    wait for a counter until they touch a result.

    It leaves combined cores alone, which have no atomic scalar store, and a SuperKernel that would
    need more counters than a launch has. Run it after `superkernel-dataflow-sync`, and before the
    other passes that change barriers.
    """

    name = "superkernel-counter-sync"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        target = target_of(op)
        for merged in superkernels(op):
            if merged.unit is not Unit.COMBINED and merged.has_plain_boundaries:
                replaced = BarrierPrices(
                    merged, target, cube_cores_of(op, target)
                ).barriers_to_replace()
                if replaced:
                    _replace(merged, replaced, target)


def _replace(merged: SuperKernel, replaced: Sequence[Step], target: Target) -> None:
    prepares = cache(prepares_an_operand)
    before = {step: step.barrier for step in merged.steps}
    for step in replaced:
        merged.set_barrier(step, {})
    scratch_is_in_use = False
    for step in merged.steps:
        scratch_is_in_use &= not step.follows_barrier
        if scratch_is_in_use and prepares(step.callee):
            merged.set_barrier(step, barriers.WITHIN_GROUPS)
        scratch_is_in_use |= len(step.kinds) > 1

    plan = plan_counters(merged, set(replaced), target)
    if plan.highest_id < COUNTER_IDS:
        Writer(merged, target).write(plan)
        return
    for step, barrier in before.items():
        if barrier is not None:
            merged.set_barrier(step, barrier)
