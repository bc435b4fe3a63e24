"""Puts each kernel's diagnosis together with the best suggestion for it."""

from dataclasses import dataclass, field
from functools import reduce
from typing import Any

from ...citation import as_json
from ..totals import path_causes
from .diagnosis import Bound, largest_part, path_shares
from .edits import flags_for
from .mistakes import mistakes, most_gain_us, schedule_text
from .narrowing import narrower_types
from .subject import Kernel, Subject
from .suggestion import Cause, Suggestion
from .switches import switches_that_are_off

WHOLE = "the whole program"
_WORTH_SAYING = 0.01
"""Of the run's time."""


@dataclass(frozen=True)
class Advice:
    """docs/profiling.md gives the meaning of each field."""

    kernel: str
    nodes: list[str]
    runs: int
    time_us: float
    bound: Bound
    share: float
    finding: str
    remedy: str
    path: dict[str, float]
    cause: Cause = "none"
    max_gain_us: float = 0.0
    options: dict[str, Any] | None = None
    dims: dict[str, int] = field(default_factory=dict[str, int])
    flags: list[str] | None = None
    tried_us: float | None = None

    @property
    def is_by_hand(self) -> bool:
        """Whether it takes a change to the model or the kernel, which `--try` cannot make."""
        return self.options is None and self.cause != "schedule"

    def to_dict(self) -> dict[str, Any]:
        return as_json(vars(self))


def advise(subject: Subject) -> list[Advice]:
    """One for each kernel, and one for each switch that is off."""
    mends = mending_suggestions(subject)
    narrowing = lossy_suggestions(subject)
    chosen: list[Suggestion] = []
    for mend in mends:
        if mend.kernel is None:
            chosen.append(mend)
        elif all(x.kernel is not mend.kernel for x in chosen):
            own = [x for x in mends if x.kernel is mend.kernel]
            chosen.append(reduce(Suggestion.and_also, own))
    for kernel in subject.kernels:
        if all(x.kernel is not kernel for x in chosen):
            own = next((x for x in narrowing if x.kernel is kernel), None)
            chosen.append(own or _what_is_left(subject, kernel))
    return [advice_for(subject, suggestion) for suggestion in chosen]


def mending_suggestions(subject: Subject) -> list[Suggestion]:
    """Those that name a mistake. The likeliest to matter comes first."""
    found = list(switches_that_are_off(subject))
    found += [x for kernel in subject.kernels for x in mistakes(subject, kernel)]

    def mended_us(own: Suggestion) -> float:
        """One edit may mend several kernels."""
        return sum(x.loss_us for x in found if x is own or (x.edit and x.edit == own.edit))

    floor_us = _WORTH_SAYING * subject.report.time_us
    worthwhile = [x for x in found if mended_us(x) >= floor_us]
    return sorted(worthwhile, key=lambda x: (-mended_us(x), -x.loss_us))


def lossy_suggestions(subject: Subject) -> list[Suggestion]:
    return [x for kernel in subject.kernels for x in narrower_types(subject, kernel)]


def _what_is_left(subject: Subject, kernel: Kernel) -> Suggestion:
    """Nothing is plainly wrong. A guess at a better tile is as a rule slower, so none is made."""
    finding = kernel.diagnosis.finding
    tunable = kernel.tunable
    gain_us = most_gain_us(subject, kernel)

    def suggestion(cause: Cause, evidence: str, remedy: str) -> Suggestion:
        remedy = f"{remedy} {finding.in_target}".strip()
        return Suggestion(cause, kernel, evidence, remedy, None, 0.0, gain_us)

    if tunable is None and subject.stages.graph is not None:
        return suggestion("none", "", "No option changes this kernel.")
    if tunable is None or tunable.schedule is None:
        return suggestion("none", "", finding.by_hand)
    evidence = schedule_text(kernel)
    if subject.is_tuned:
        return suggestion("none", evidence, "It is tuned already.")
    remedy = "--try times the schedules next to this one."
    if subject.report.chips == 1:
        remedy += " `sfumato tune` searches further, and writes a file for --tuning."
    return suggestion("schedule", evidence, remedy)


def advice_for(subject: Subject, suggestion: Suggestion, tried_us: float | None = None) -> Advice:
    report = subject.report
    edit = suggestion.edit
    options = None if edit is None else edit.applied_to(subject.options)
    dims = {**report.dims, **(edit.dims if edit else {})}
    remedy = suggestion.remedy
    if edit is not None and edit.outdates_tuning(subject.options):
        remedy += " The tuning file then no longer fits, so leave it out."
    what: dict[str, Any] = {
        "remedy": remedy,
        "cause": suggestion.cause,
        "max_gain_us": suggestion.max_gain_us,
        "options": options,
        "dims": dims,
        "flags": None if options is None else flags_for(options, dims),
        "tried_us": tried_us,
    }
    kernel = suggestion.kernel
    if kernel is None:
        path = path_shares(path_causes(subject.recorder), report.time_us)
        bound, share = largest_part(path)
        runs = len(report.kernels)
        evidence = suggestion.evidence
        return Advice(WHOLE, [], runs, report.time_us, bound, share, evidence, path=path, **what)
    finding = kernel.diagnosis.finding
    return Advice(
        kernel.name,
        kernel.typical.row.nodes,
        len(kernel.runs),
        kernel.time_us,
        finding.bound,
        finding.share,
        f"{finding.text} {suggestion.evidence}".strip(),
        path=kernel.diagnosis.path,
        **what,
    )
