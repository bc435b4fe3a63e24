"""All that is known of a profiled run and of how its program was compiled."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ....dialects.model.layout import Layout
from ....runtime.recording.recorder import Recorder
from ....runtime.reports.report import Report
from ....targets import Target
from ...recipe import Recipe, Stages
from ...tuning.tunables import Tunable, tunables
from ..runs import KernelRun
from .diagnosis import Diagnosis, diagnose


@dataclass(frozen=True)
class Kernel:
    """All runs of one kernel."""

    name: str
    runs: Sequence[KernelRun]
    tunable: Tunable | None

    @cached_property
    def time_us(self) -> float:
        return sum(run.row.time_us for run in self.runs)

    @cached_property
    def typical(self) -> KernelRun:
        """The run that the critical path spends most time in stands for all."""
        return max(self.runs, key=lambda run: (run.path_us.sum(), run.row.time_us))

    @cached_property
    def diagnosis(self) -> Diagnosis:
        return diagnose(self.typical)

    def total(self, counter: str) -> float:
        return sum(float(run.counters[counter]) for run in self.runs)


@dataclass(frozen=True)
class Subject:
    report: Report
    recorder: Recorder
    runs: Sequence[KernelRun]
    recipe: Recipe | None
    """None for a `Program` that was not made by `compile`."""

    @property
    def target(self) -> Target:
        return self.recorder.timelines[0].target

    @property
    def options(self) -> Mapping[str, Any]:
        return {} if self.recipe is None else self.recipe.options

    @cached_property
    def stages(self) -> Stages:
        return Stages((), None, None) if self.recipe is None else self.recipe.stages()

    @cached_property
    def kernels(self) -> list[Kernel]:
        """The costliest comes first."""
        upper = self.stages.graph or self.stages.tile
        by_family: dict[str, Tunable] = {}
        if upper is not None:
            own_dims = Layout(upper).own_dimensions(self.report.dims)
            by_family = {tunable.name: tunable for tunable in tunables(upper, own_dims)}
        groups: dict[str, list[KernelRun]] = {}
        for run in self.runs:
            if run.is_on_cores and run.row.time_us > 0:
                groups.setdefault(run.row.name, []).append(run)
        kernels = (
            Kernel(name, runs, by_family.get(runs[0].op.family_name))
            for name, runs in groups.items()
        )
        return sorted(kernels, key=lambda kernel: -kernel.time_us)

    @property
    def is_tuned(self) -> bool:
        """Whether a search has timed its tuning file's choices at these sizes."""
        tuning = self.recipe and self.recipe.tuning
        return bool(tuning and tuning.best_trial and tuning.dims == self.report.dims)

    @property
    def room_us(self) -> float:
        """No edit that keeps the model's types and sizes can gain more."""
        return max(self.report.time_us - self.report.bound_us, 0.0)
