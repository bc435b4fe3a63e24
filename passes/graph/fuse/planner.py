"""What fusion asks about a group of primitives: can it be one kernel, and should it?"""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import NamedTuple

from xdsl.dialects import func
from xdsl.ir import Operation, SSAValue

from ....analysis.cost.fusion import kernel_cycles
from ....analysis.cost.prices import further_kernel_cycles
from ....analysis.cost.trials import Dimensions, least_regret, trial_dimensions
from ....analysis.graph.axis_roles import Roles, assign_roles
from ....analysis.graph.indexing import NotFusable
from ....analysis.graph.space import Space
from ....analysis.graph.tracing_cache import TracingCache
from ....analysis.graph.ub_fit import fits_ub
from ....dialects import graph
from ....dialects.common.traversal import walk
from ....dialects.model import tensor_type
from ....targets import Target

_TRIAL_SIZES = 1, 64, 256
_DOUBT = 0.05
"""Vector kernels apart must win by this share. On large tensors, the wait between them is nothing
beside the estimate's error. And a cut for a small gain costs the fusions that would have followed.
"""


class Part(NamedTuple):
    space: Space
    roles: Roles


Plan = list[Part]
"""One part, or one for each part of a concat."""


class GroupPlanner:
    """Tells how a group would be tiled, or raises `NotFusable`."""

    def __init__(
        self, target: Target, cubes: int, function: func.FuncOp, weighs_costs: bool = True
    ):
        self.weighs_costs = weighs_costs
        self.target = target
        self.cubes = cubes
        self.boundary_cycles = further_kernel_cycles(target, cubes)
        self._cycles = cache(self._estimate)
        self.position = {op: index for index, op in enumerate(walk(function))}
        self.tracings = TracingCache()
        self.roles_of = cache(assign_roles)
        self.fits = cache(self._fits)

    def _fits(self, space: Space) -> bool:
        return fits_ub(space, self.roles_of(space), self.target)

    def plan(self, members: Iterable[Operation], outputs: Sequence[SSAValue]) -> Plan:
        plan = self.plan_of_any_size(members, outputs)
        if not all(self.fits(space) for space, _ in plan):
            raise NotFusable(f"no tile fits {self.target.memory.ub_bytes} bytes of ub")
        return plan

    def plan_of_any_size(self, members: Iterable[Operation], outputs: Sequence[SSAValue]) -> Plan:
        in_order = sorted(members, key=self.position.__getitem__)
        spaces, _ = self.tracings.describe(in_order, outputs)
        return [Part(space, self.roles_of(space)) for space in spaces]

    def is_faster_apart(self, joined: Plan, apart: Callable[[], Sequence[Plan]]) -> bool:
        """Whether the kernels `apart`, with the waits between them, beat the one that is `joined`.

        Sizes that have names are tried at several values.
        """
        if not self.weighs_costs:
            return False
        named = [extent for space, _ in joined for extent in space.extents]
        trials = trial_dimensions(named, _TRIAL_SIZES)
        if all(self.cycles(joined, trial) <= self.boundary_cycles for trial in trials):
            return False
        kernels = apart()
        named += [extent for plan in kernels for space, _ in plan for extent in space.extents]

        doubt = _DOUBT if all(space.dot is None for space, _ in joined) else 0.0

        def costs(dimensions: Dimensions) -> list[float]:
            plans = joined, *kernels
            one, *several = (self.cycles(x, dimensions) + self.boundary_cycles for x in plans)
            return [one * (1 - doubt), sum(several)]

        return least_regret(costs, trial_dimensions(named, _TRIAL_SIZES)) == 1

    def alone(self, op: graph.GraphOp) -> Plan:
        return self.plan_of_any_size([op], [op.result])

    def cycles(self, plan: Plan, dimensions: Dimensions) -> float:
        return sum(self._cycles(space, tuple(dimensions.items())) for space, _ in plan)

    def _estimate(self, space: Space, dimensions: tuple[tuple[str, int], ...]) -> float:
        return kernel_cycles(self.target, self.cubes, space, self.roles_of(space), dict(dimensions))

    def is_one_kernel(self, fusion: graph.FusionOp) -> bool:
        if all(tensor_type(value).count == 0 for value in fusion.outputs):
            return True
        try:
            self.plan(fusion.body.ops, fusion.yielded)
        except NotFusable:
            return False
        return True
