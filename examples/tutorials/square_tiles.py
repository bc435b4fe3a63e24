"""Schedules each matmul with the best square tile. See docs/tutorial-schedule.md."""

from dataclasses import dataclass
from functools import partial

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from sfumato import analysis
from sfumato.dialects import graph
from sfumato.passes import ChooseSchedulesPass

SIDES = (16, 32, 64, 128, 256)


@dataclass(frozen=True)
class SquareTiles(ModulePass):
    """Give each matmul of fixed sizes the square tile that the cost model prefers."""

    name = "square-tiles"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        costs = analysis.CostModel(op)
        squares = [graph.Schedule("matmul", (side, side, 128)) for side in SIDES]
        for fusion in op.walk():
            if isinstance(fusion, graph.FusionOp) and is_fixed_matmul(fusion):
                fitting = [x for x in squares if costs.refusal(fusion, x) is None]
                fusion.set_schedules([min(fitting, key=partial(costs.time_us, fusion))])


def is_fixed_matmul(fusion: graph.FusionOp) -> bool:
    return any(
        space.kind == "matmul" and all(isinstance(x, int) for x in space.extents + space.batch)
        for space in analysis.iteration_spaces(fusion)
    )


def pipeline(passes: list[ModulePass]) -> list[ModulePass]:
    at = passes.index(ChooseSchedulesPass())
    return [*passes[:at], SquareTiles(), *passes[at:]]
