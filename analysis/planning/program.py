"""Gives each fusion of a function its planners, on the cores that the function uses."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import cycle, islice
from typing import Literal

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp, StringAttr

from ...dialects import graph
from ...dialects.common.diagnostics import error_at
from ...dialects.common.emitter import Int
from ...dialects.graph.fusion import WORKING_CORES
from ...dialects.model import interface, is_plain_weight, tensor_type
from ...dialects.model.builder import HostBuilder
from ...errors import InputError
from ..cost.cores import cubes_worth_joining
from ..graph.fusions import blaming, fusions_of, sources_of, trace_fusion
from ..module_target import cube_cores_of, target_of
from .attention import AttentionPlanner
from .machine import Machine
from .matmul import MatmulPlanner, Packing, packings
from .planner import Planner
from .vector import VectorPlanner


class ProgramPlanning:
    def __init__(self, function: func.FuncOp, host: HostBuilder | None = None):
        """`host` gets the scalar code for what a launch decides. By default that is discarded."""
        module = function.parent_op()
        assert isinstance(module, ModuleOp)
        self.function = function
        self.traced = {fusion: trace_fusion(fusion) for fusion in fusions_of(function)}
        target = target_of(module)
        self.whole_machine = Machine(
            host=host or HostBuilder(lambda op: None),
            target=target,
            cube_cores=cube_cores_of(module, target),
            upper_bounds=interface.upper_bounds(function),
            program=Counter(space for traced in self.traced.values() for space in traced.spaces),
            has_states=bool(interface.states(function)),
        )

    @cached_property
    def machine(self) -> Machine:
        """With the cores that the function's `graph.working_cores` leaves."""
        working = self.function.attributes.get(WORKING_CORES)
        if working is None:
            return self.whole_machine
        if working == StringAttr("auto"):
            if len(self.traced) == 1 and not self._has_a_prologue_or_epilogue():
                return replace(self.whole_machine, spares_cores=True)
            return self.whole_machine.narrowed_to(self.cubes_worth_joining())
        count = interface.integer_of(working)
        if count is None or count < 1:
            raise error_at(self.function, f'{WORKING_CORES} must be "auto" or a positive number')
        return self.whole_machine.narrowed_to(count)

    def _has_a_prologue_or_epilogue(self) -> bool:
        """Such a matmul starts both kinds of core, and its own planner counts only the cubes."""
        return any(
            space.kind == "matmul"
            and MatmulPlanner(self.whole_machine, space, roles, {}).needs_both_kinds_of_core
            for traced in self.traced.values()
            for space, roles in zip(traced.spaces, traced.roles, strict=True)
        )

    def cubes_worth_joining(self) -> Int:
        # Independent kernels need no barrier between them, so only the longest chain counts.
        depths: dict[object, int] = {}
        for fusion in self.traced:
            depths[fusion] = 1 + max((depths.get(x.owner, 0) for x in fusion.operands), default=0)
        barriers = max(depths.values(), default=1) - 1
        machine = self.whole_machine
        return cubes_worth_joining(
            machine.host, machine.target, machine.cube_cores, machine.program, barriers
        )

    def planner(
        self, fusion: graph.FusionOp, part: int = 0, cores: int | Literal["auto"] = "auto"
    ) -> "VectorPlanner | MatmulPlanner | AttentionPlanner":
        traced = self.traced[fusion]
        space = traced.spaces[part]
        roles = traced.roles[part]
        machine = self.machine
        if cores != "auto":
            machine = self.whole_machine.limited_to(cores, space.kind)
        if space.kind == "vector":
            return VectorPlanner(machine, space, roles)
        if space.kind == "matmul":
            return MatmulPlanner(machine, space, roles, self.packed(fusion))
        return AttentionPlanner(machine, space, roles)

    def packable(self, fusion: graph.FusionOp) -> dict[int, Packing]:
        """The weights that could be packed, by their number among the sources."""
        traced = self.traced[fusion]
        if not traced.spaces or traced.spaces[0].kind != "matmul":
            return {}
        weights = {
            source: tensor_type(value).count
            for source, value in enumerate(sources_of(fusion, traced))
            if is_plain_weight(value)
        }
        return packings(traced.spaces[0], traced.roles[0], weights)

    def packed(self, fusion: graph.FusionOp) -> dict[int, Packing]:
        """Those that the attribute `packed` lists. Without it, all of them."""
        packable = self.packable(fusion)
        if fusion.packed is None:
            return packable
        by_position = {self.traced[fusion].sources[source]: source for source in packable}
        positions = fusion.packed.get_values()
        for position in positions:
            if position not in by_position:
                raise InputError(f"operand {position} is no weight that only a matmul reads whole")
        return {by_position[position]: packable[by_position[position]] for position in positions}

    def choice_key(self, fusion: graph.FusionOp) -> tuple[Hashable, ...]:
        """Fusions with equal keys have equal planners."""
        traced = self.traced[fusion]
        is_weight = tuple(map(is_plain_weight, sources_of(fusion, traced)))
        return traced, is_weight, fusion.packed

    def chosen(
        self, fusion: graph.FusionOp, cores: int | Literal["auto"] = "auto"
    ) -> list[graph.Schedule]:
        """The cost model's schedule for each of the fusion's spaces."""
        schedules: list[graph.Schedule] = []
        with blaming(fusion):
            for part in range(len(self.traced[fusion].spaces)):
                planner: Planner = self.planner(fusion, part, cores)
                schedule = planner.choose()
                schedules.append(schedule if cores == "auto" else replace(schedule, cores=cores))
        return schedules

    def refusal(self, fusion: graph.FusionOp, schedules: Sequence[graph.Schedule]) -> str | None:
        """Why these schedules do not suit the fusion. A single one stands for all its spaces."""
        spaces = self.traced[fusion].spaces
        if len(schedules) not in (1, len(spaces)):
            return f"the fusion has {len(spaces)} parts, not {len(schedules)}"
        for part, (space, schedule) in enumerate(zip(spaces, cycle(schedules), strict=False)):
            if (rule := schedule.broken_rule()) is not None:
                return rule
            if schedule.kind != space.kind:
                return f"the fusion needs the kind {space.kind}, not {schedule.kind}"
            try:
                self.planner(fusion, part, schedule.cores).check(schedule)
            except InputError as reason:
                return str(reason)
        return None

    def scheduled_parts(
        self, fusion: graph.FusionOp, schedules: Sequence[graph.Schedule]
    ) -> list[graph.Schedule]:
        """A schedule for each of the fusion's spaces, once `schedules` are found to suit it."""
        if (reason := self.refusal(fusion, schedules)) is not None:
            raise error_at(fusion, f"this schedule cannot be carried out: {reason}")
        return list(islice(cycle(schedules), len(self.traced[fusion].spaces)))
