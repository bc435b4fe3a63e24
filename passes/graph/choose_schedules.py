from collections.abc import Hashable
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ...analysis.graph.fusions import fusions_of
from ...analysis.planning.program import ProgramPlanning
from ...dialects import graph
from ...dialects.model import interface


@dataclass(frozen=True)
class ChooseSchedulesPass(ModulePass):
    """Give each fusion the schedule that the cost model prefers.

        graph.fusion (...) { matmul }   ->   graph.fusion (...) attributes {schedule =
                                               #graph.schedule<matmul, tile = [128, 256, 256]>}

    A choice that depends on named sizes is written as `auto`, and each launch makes it. A fusion
    that has a schedule keeps it. So a pass of your own that runs before this one replaces it for
    the fusions that it schedules. Run `graph-fuse` first.
    """

    name = "graph-choose-schedules"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in interface.functions(op):
            if all(fusion.schedule is not None for fusion in fusions_of(function)):
                continue
            planning = ProgramPlanning(function)
            chosen: dict[Hashable, list[graph.Schedule]] = {}
            for fusion, traced in planning.traced.items():
                if fusion.schedule is not None or not traced.spaces:
                    continue
                key = planning.choice_key(fusion)
                if key not in chosen:
                    chosen[key] = planning.chosen(fusion)
                fusion.set_schedules(chosen[key])
