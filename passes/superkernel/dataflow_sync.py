from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ...analysis.module_target import target_of
from ...analysis.superkernel.reach import Reach, Reaches
from ...analysis.superkernel.sequence import Step, SuperKernel, superkernels
from ...dialects.aicore import Unit, barriers

_MAX_OPEN_STEPS = 16
"""Each call is compared with all since the last barrier, so this bounds the work."""


@dataclass(frozen=True)
class DataflowSyncPass(ModulePass):
    """Keep a barrier only where a core needs what a core of another group has touched.

        call @query; barrier                  call @query; pipe_barrier all
        call @key; barrier               ->   call @key; barrier
        call @attention                       call @attention

    Between independent calls each core only drains its own pipes, so cube and vector kernels run
    side by side. Where sizes are fixed, the pass runs each core's scalar code to find its regions.
    Then a core that reads only its own output needs no more either, and a dependence within a cube
    core's group gets that group's flags. Run it before the passes that change barriers.
    """

    name = "superkernel-dataflow-sync"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        sharers = target_of(op).chip.vector_cores_per_cube
        for merged in superkernels(op):
            if all(
                step.barrier == barriers.full(merged.unit) or step.has_notify
                for step in merged.steps[1:]
            ):
                _relax(merged, Reaches(merged, sharers))


def _relax(merged: SuperKernel, reaches: Reaches) -> None:
    ordered: dict[Step, Reach] = {merged.steps[0]: Reach.CORE}
    """The calls since the last barrier, and how far each is ordered already."""
    for step in merged.steps[1:]:
        needed = Reach.CHIP if step.has_notify or len(ordered) >= _MAX_OPEN_STEPS else Reach.CORE
        for earlier in reversed(ordered):
            if (
                needed is not Reach.CHIP
                and (reach := reaches.between(earlier, step)) > ordered[earlier]
            ):
                needed = max(needed, reach)
        if needed is Reach.CORE:
            merged.set_barrier(step, {})
        elif needed is Reach.GROUP and merged.unit is Unit.MIX:
            merged.set_barrier(step, barriers.WITHIN_GROUPS)
            ordered = dict.fromkeys(ordered, Reach.GROUP)
        else:
            ordered = {}
        ordered[step] = Reach.CORE
