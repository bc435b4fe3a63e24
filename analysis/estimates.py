"""The cost model, for passes that choose schedules."""

from collections.abc import Mapping

from xdsl.dialects.builtin import ModuleOp

from ..dialects import graph
from ..dialects.common.diagnostics import error_at
from ..dialects.common.emitter import known
from ..dialects.graph.schedule import Schedules, as_schedules
from ..dialects.model import HostBuilder, binding, interface
from ..errors import InputError
from .cost.prices import launch_us
from .planning.program import ProgramPlanning
from .planning.vector import VectorPlanner


class CostModel:
    """Checks schedules and estimates times, for one module's fusions on its target and cores.

    `dims` gives the named dimensions for which times are estimated. Schedules may change while
    the model is in use. After any other change to the fusions, make a new one.
    """

    def __init__(self, module: ModuleOp, dims: Mapping[str, int] | None = None):
        self._module = module
        self._dims = dims or {}
        self._for_any_sizes: dict[graph.FusionOp, ProgramPlanning] = {}
        self._for_dims: dict[graph.FusionOp, ProgramPlanning] = {}

    def choice(self, fusion: graph.FusionOp) -> list[graph.Schedule]:
        """What `graph-choose-schedules` would write: a schedule for each iteration space."""
        return self._planning(fusion, with_dims=False).chosen(fusion)

    def refusal(self, fusion: graph.FusionOp, schedule: Schedules) -> str | None:
        """Why the schedule does not suit the fusion or fit the core, or None if it does.

        A vector kernel's buffers are estimated, so one that only just fits may be refused.
        """
        planning = self._planning(fusion, with_dims=False)
        schedules = as_schedules(schedule)
        if (reason := planning.refusal(fusion, schedules)) is not None:
            return reason
        try:
            for part, checked in enumerate(planning.scheduled_parts(fusion, schedules)):
                planner = planning.planner(fusion, part, checked.cores)
                if isinstance(planner, VectorPlanner):
                    planner.expect_room_for_all_buffers(checked)
        except InputError as error:
            return str(error)
        return None

    def time_us(self, fusion: graph.FusionOp, schedule: Schedules = ()) -> float:
        """The fusion's time as a launch of its own, with a cold L2.

        Without `schedule`, that is with its own schedule or, if it has none, with `choice`.
        """
        planning = self._planning(fusion, with_dims=True)
        schedules = as_schedules(schedule) or fusion.schedules or self.choice(fusion)
        cycles = 0.0
        blocks = 0
        is_mix = False
        for part, checked in enumerate(planning.scheduled_parts(fusion, schedules)):
            planner = planning.planner(fusion, part, checked.cores)
            cycles += planner.cycles(checked)
            blocks = max(blocks, known(planner.blocks(checked)))
            is_mix |= planner.needs_both_kinds_of_core
        if blocks == 0:
            return 0.0
        target = planning.machine.target
        is_mix &= not target.features.combined_core
        return cycles / target.chip.clock_mhz + launch_us(target, blocks, is_mix)

    def _planning(self, fusion: graph.FusionOp, with_dims: bool) -> ProgramPlanning:
        plannings = self._for_dims if with_dims else self._for_any_sizes
        if not plannings:
            dims = binding.bind_dimensions(self._module, self._dims) if with_dims else None
            for function in interface.functions(self._module):
                planning = ProgramPlanning(function, HostBuilder(lambda op: None, dims))
                plannings.update(dict.fromkeys(planning.traced, planning))
        if fusion not in plannings:
            raise error_at(fusion, "this CostModel does not know this fusion; make a new one")
        return plannings[fusion]
