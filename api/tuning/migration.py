"""Fits the choices of an older tuning file to the kernels that its model has now."""

from dataclasses import replace

from xdsl.dialects.builtin import ModuleOp

from ...analysis.graph.fusions import kernel_names
from ...analysis.planning.program import ProgramPlanning
from ...dialects import graph, tile
from ...dialects.model import interface
from .choices import Choices


def still_fitting(choices: Choices, fused: ModuleOp) -> tuple[Choices, list[str]]:
    """The choices that `fused` can take, and the names of the kernels whose choices it cannot.

    Since such a file was written, nested concats have become one kernel, and some gathers have
    become lookups.
    """
    fitting = {op.family_name for op in fused.ops if isinstance(op, tile.KernelOp)}
    names = kernel_names(fused)
    for function in interface.functions(fused):
        planning = ProgramPlanning(function)
        for fusion, traced in planning.traced.items():
            if (choice := choices.kernels.get(names.get(fusion, ""))) is None:
                continue
            schedules = [graph.Schedule(traced.spaces[0].kind, choice.tile or ())]
            if choice.tile is None or planning.refusal(fusion, schedules) is None:
                fitting.add(names[fusion])
    kept = {name: choice for name, choice in choices.kernels.items() if name in fitting}
    return replace(choices, kernels=kept), sorted(choices.kernels.keys() - fitting)
