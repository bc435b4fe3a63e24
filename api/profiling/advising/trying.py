"""Compiles and times the suggested edits, and keeps those that gain."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce

from xdsl.dialects.builtin import ModuleOp

from ....errors import Fault, InputError
from ....passes.aicore.double_buffer import DoubleBufferPass
from ...recipe import Recipe
from ...tuning.choices import KernelChoice, first_choosing_pass
from ...tuning.scoring import family_times, fits, kernels_alone
from ...tuning.tunables import Tunable
from ..settings import RunSettings
from .advice import Advice, advice_for, lossy_suggestions, mending_suggestions
from .edits import Edit, choose_flag
from .mistakes import most_gain_us, schedule_text
from .subject import Kernel, Subject
from .suggestion import Suggestion
from .switches import cheaper_launches

_MAX_MENDS = 4
_ROUNDS = 6
_MAX_SCHEDULES = 3
_SMALL_KERNEL = 0.01
_SMALLEST_GAIN = 0.002
"""These two are shares of the run's time."""


@dataclass(frozen=True)
class _Tried:
    suggestion: Suggestion
    time_us: float


def try_advice(
    subject: Subject, settings: RunSettings, on_progress: Callable[[int, int], None] | None
) -> list[Advice]:
    """In the order of `advise`: mends, schedules, all of those together, and narrower types."""
    if subject.recipe is None:
        raise InputError("advice can be tried only on a program that `compile` has made")
    mends = _with_distinct_edits(mending_suggestions(subject))[:_MAX_MENDS]
    lossy = _with_distinct_edits(lossy_suggestions(subject))
    smaller = list(cheaper_launches(subject))
    planned = len(mends) + len(smaller) + _ROUNDS + _MAX_SCHEDULES + 1 + len(lossy)
    trials = _Trials(subject, subject.recipe, settings, planned, on_progress)

    kept = trials.gaining(mends)
    # Schedules next to a mistake are not worth a search. The user tries again once it is mended.
    schedules: list[Suggestion] = []
    if not kept:
        schedules = trials.better_schedules()
        kept = trials.gaining([*schedules[:_MAX_SCHEDULES], *smaller])
    kept += trials.together(kept, schedules[_MAX_SCHEDULES:])
    kept += trials.gaining(lossy)
    return [advice_for(subject, tried.suggestion, tried.time_us) for tried in kept]


def _with_distinct_edits(suggestions: Sequence[Suggestion]) -> list[Suggestion]:
    kept: list[Suggestion] = []
    for suggestion in suggestions:
        if suggestion.edit is not None and all(x.edit != suggestion.edit for x in kept):
            kept.append(suggestion)
    return kept


class _Trials:
    def __init__(
        self,
        subject: Subject,
        recipe: Recipe,
        settings: RunSettings,
        planned: int,
        on_progress: Callable[[int, int], None] | None,
    ):
        self.subject = subject
        self.recipe = recipe
        self.settings = settings
        self.planned = planned
        self.on_progress = on_progress
        self.started = 0

    def _start(self) -> None:
        self.started += 1
        if self.on_progress is not None:
            self.on_progress(self.started, max(self.planned, self.started))

    def _time(self, edit: Edit) -> float | None:
        """None if the program is refused, or has a race or another fault."""
        self._start()
        report = self.subject.report
        computes_values = report.values == "all"
        settings = self.settings
        if edit.dims:
            settings = replace(settings, inputs=None, dims={**report.dims, **edit.dims})
        try:
            program = self.recipe.compile(**edit.applied_to(self.recipe.options))
            try:
                return settings.repeat(program, computes_values, check=True).time_us
            except Fault:
                if not self._races_anyway:
                    raise
                return settings.repeat(program, computes_values, check=False).time_us
        except (InputError, Fault):
            return None

    @cached_property
    def _races_anyway(self) -> bool:
        """If it was profiled without a check, it may have a race that is no edit's fault."""
        if self.subject.report.race_check == "clean":
            return False
        try:
            self.settings.time(self.recipe.compile(**self.recipe.options), check=True)
        except Fault:
            return True
        return False

    @property
    def _smallest_gain_us(self) -> float:
        return _SMALLEST_GAIN * self.subject.report.time_us

    def _is_faster(self, time_us: float, than_us: float) -> bool:
        return than_us - time_us > self._smallest_gain_us

    def gaining(self, suggestions: Sequence[Suggestion]) -> list[_Tried]:
        """The fastest comes first."""
        found: list[_Tried] = []
        for suggestion in suggestions:
            assert suggestion.edit is not None
            time_us = self._time(suggestion.edit)
            if time_us is not None and self._is_faster(time_us, self.subject.report.time_us):
                found.append(_Tried(suggestion, time_us))
        return sorted(found, key=lambda tried: tried.time_us)

    def together(self, kept: Sequence[_Tried], untried: Sequence[Suggestion]) -> list[_Tried]:
        """`untried` are the schedules that looked better, but were too many to be timed alone."""
        suggestions = [*(tried.suggestion for tried in kept), *untried]
        edits = [x.edit for x in suggestions if x.edit is not None and x.edit.keeps_the_model]
        if len(edits) < 2:
            return []
        edit = reduce(Edit.then, edits)
        time_us = self._time(edit)
        best_us = min([self.subject.report.time_us, *(tried.time_us for tried in kept)])
        if time_us is None or not self._is_faster(time_us, best_us):
            return []
        evidence = "These edits gain more together than the best one does alone."
        remedy = f"Make {len(edits)} edits together."
        suggestion = Suggestion("several", None, evidence, remedy, edit, 0.0, self.subject.room_us)
        return [_Tried(suggestion, time_us)]

    def better_schedules(self) -> list[Suggestion]:
        """Each round changes all kernels at once, and judges each by its own time."""
        floor_us = _SMALL_KERNEL * self.subject.report.time_us
        kernels: dict[str, tuple[Kernel, Tunable]] = {}
        for kernel in self.subject.kernels:
            if kernel.tunable is not None and kernel.time_us >= floor_us:
                kernels.setdefault(kernel.tunable.name, (kernel, kernel.tunable))
        if not kernels:
            return []
        given = family_times(self.subject.report, self._module)
        best = {name: (given.get(name, 0.0), KernelChoice()) for name in kernels}
        seen = {name: {KernelChoice()} for name in kernels}
        for _ in range(_ROUNDS):
            choices: dict[str, KernelChoice] = {}
            for name, (kernel, tunable) in kernels.items():
                nearby = self._near(kernel, tunable, best[name][1])
                if (choice := next((x for x in nearby if x not in seen[name]), None)) is not None:
                    choices[name] = choice
                    seen[name].add(choice)
            for name, time_us in self._screen(choices).items():
                if time_us < best[name][0]:
                    best[name] = time_us, choices[name]
        gains = {name: given.get(name, 0.0) - time_us for name, (time_us, _) in best.items()}
        return [
            self._schedule(*kernels[name], best[name][1])
            for name in sorted(gains, key=gains.__getitem__, reverse=True)
            if gains[name] > self._smallest_gain_us
        ]

    def _near(self, kernel: Kernel, tunable: Tunable, around: KernelChoice) -> list[KernelChoice]:
        # `neighbours` halves the most cores that it could use, but a small kernel uses fewer.
        used = replace(tunable, cores=kernel.diagnosis.used_cores) if tunable.tile else tunable
        nearby = [*used.neighbours(around)]
        if tunable.schedule is not None and tunable.schedule.tile != tunable.preferred:
            nearby.insert(0, replace(around, tile=tunable.preferred))
        has_slots = "double-buffer" not in self.recipe.options.get("disable", ())
        return [choice for choice in nearby if has_slots or choice.slots is None]

    def _screen(self, choices: Mapping[str, KernelChoice]) -> dict[str, float]:
        """The time of each kernel whose choice fits."""
        if not choices:
            return {}
        self._start()
        try:
            return self._family_times(choices)
        except Fault:
            return {}
        except InputError:
            fitting = {name: x for name, x in choices.items() if self._fits(name, x)}
            return self._screen(fitting) if len(fitting) < len(choices) else {}

    def _family_times(self, choices: Mapping[str, KernelChoice]) -> dict[str, float]:
        program = self.recipe.compile(**Edit(choices=choices).applied_to(self.recipe.options))
        report = self.settings.time(program)
        module = program.specialised(self.settings.inputs or {}, self.settings.dims).module
        times = family_times(report, module)
        return {name: times[name] for name in choices if name in times}

    @property
    def _module(self) -> ModuleOp:
        module = self.subject.runs[0].op.parent_op()
        assert isinstance(module, ModuleOp)
        return module

    @cached_property
    def _alone(self) -> dict[str, ModuleOp]:
        fused = self.subject.stages.graph
        return {} if fused is None else kernels_alone(fused)

    def _fits(self, name: str, choice: KernelChoice) -> bool:
        # The user's slots name kernels that are not there when one is compiled alone.
        steps = [
            DoubleBufferPass() if step.name == DoubleBufferPass.name else step
            for step in self.subject.stages.steps
        ]
        alone = self._alone.get(name)
        return alone is None or fits(alone, steps[first_choosing_pass(steps) :], choice)

    def _schedule(self, kernel: Kernel, tunable: Tunable, choice: KernelChoice) -> Suggestion:
        remedy = f"Add {choose_flag(tunable.name, choice)}."
        edit = Edit(choices={tunable.name: choice})
        gain_us = most_gain_us(self.subject, kernel)
        return Suggestion("schedule", kernel, schedule_text(kernel), remedy, edit, 0.0, gain_us)
