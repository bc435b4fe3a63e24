import itertools
from collections.abc import Collection
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ...analysis.cost.prices import barrier_us
from ...analysis.module_target import cube_cores_of, target_of
from ...analysis.superkernel.sequence import superkernels
from ...dialects.aicore import Unit, barriers
from ...dialects.aicore.barriers import KINDS, Barrier
from ...targets import Target


@dataclass(frozen=True)
class ScopedSyncPass(ModulePass):
    """Make each barrier the cheapest one for the kinds of core that work before and after it.

        call @matmul                                      call @matmul
        vectors to cube; all cubes; cube to vectors  ->   all cubes
        call @matmul                                      call @matmul

    The target's costs decide which kind meets. On a 910B that is always the cube cores, because
    there are half as many. A SuperKernel of one kind, and a barrier that is not the whole one of
    `superkernel-merge`, stay as they are.
    """

    name = "superkernel-scoped-sync"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        target = target_of(op)
        cubes = cube_cores_of(op, target)
        whole = barriers.full(Unit.MIX)
        for merged in (merged for merged in superkernels(op) if merged.unit is Unit.MIX):
            steps = merged.steps
            starts = [0, *(i for i, step in enumerate(steps) if step.barrier == whole), len(steps)]
            kinds = [
                {k for step in steps[a:b] for k in step.kinds}
                for a, b in itertools.pairwise(starts)
            ]
            for start, (before, after) in zip(starts[1:], itertools.pairwise(kinds), strict=False):
                merged.set_barrier(steps[start], _cheapest(before, after, target, cubes))


def _cheapest(
    before: Collection[Unit], after: Collection[Unit], target: Target, cubes: int
) -> Barrier:
    cores = {Unit.CUBE: cubes, Unit.VECTOR: cubes * target.chip.vector_cores_per_cube}

    def from_hub(hub: Unit, sources: Collection[Unit]) -> float:
        other = barriers.other_kind(hub)
        hops = 1 + (other in sources) + (other in after)
        return barrier_us(target, cores[hub], hops)

    options = [(from_hub(hub, before), barriers.through(hub, before, after)) for hub in KINDS[::-1]]
    if len(before) == len(KINDS):
        options.append((max(from_hub(hub, ()) for hub in KINDS), barriers.side_by_side(after)))
    return min(options, key=lambda option: option[0])[1]
