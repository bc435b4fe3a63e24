from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from ...dialects.common.elements import Array
from ..storage import files
from .settings import RunSettings

if TYPE_CHECKING:
    from ...runtime.recording.recorder import Recorder
    from ...runtime.reports.report import Report
    from ..recipe import Recipe
    from .advising.advice import Advice
    from .advising.subject import Subject
    from .runs import KernelRun
    from .side_by_side import OtherRun, SideBySide
    from .totals import Total

Other: TypeAlias = "Profile | Report | OtherRun | str | os.PathLike[str]"
"""Another run. A path names a file from `sfumato run --json`."""


class Profile:
    """A run with its timeline. `outputs` is empty if the run was only timed."""

    def __init__(
        self,
        outputs: dict[str, Array],
        report: Report,
        recorder: Recorder,
        settings: RunSettings,
        recipe: Recipe | None,
        citation: Mapping[str, Any],
        source_files: Sequence[Path] = (),
    ):
        self.outputs = outputs
        self.report = report
        self._recorder = recorder
        self._settings = settings
        self._recipe = recipe
        self._citation = citation
        self._source_files = source_files

    @cached_property
    def _runs(self) -> list[KernelRun]:
        from .runs import kernel_runs

        return kernel_runs(self._recorder)

    @cached_property
    def _subject(self) -> Subject:
        from .advising.subject import Subject

        return Subject(self.report, self._recorder, self._runs, self._recipe)

    @cached_property
    def by_kernel(self) -> list[Total]:
        """The longest on the critical path comes first."""
        from .totals import kernel_of, totals

        return sorted(totals(self._recorder, self._runs, kernel_of), key=lambda x: -x.path_us)

    @cached_property
    def by_layer(self) -> list[Total]:
        from .totals import layer_of, totals

        return totals(self._recorder, self._runs, layer_of)

    @cached_property
    def critical_path(self) -> dict[str, float]:
        """The microseconds of the run by what they were spent on, the most first."""
        causes: dict[str, float] = {}
        for total in self.by_kernel:
            for cause, time_us in total.causes.items():
                causes[cause] = causes.get(cause, 0.0) + time_us
        return dict(sorted(causes.items(), key=lambda entry: -entry[1]))

    @cached_property
    def advice(self) -> list[Advice]:
        """What bounds each kernel, and what to try. The most promising comes first."""
        from .advising.advice import advise

        return advise(self._subject)

    def try_advice(self, on_progress: Callable[[int, int], None] | None = None) -> list[Advice]:
        """Compile and time the edits. Those that gain become `advice`, and are returned."""
        from .advising.trying import try_advice

        self.advice = try_advice(self._subject, self._settings, on_progress)
        return self.advice

    def beside(self, other: Other) -> SideBySide:
        """What each kernel has gained or lost since the other run."""
        from .side_by_side import side_by_side

        return side_by_side(self.report, _read(other))

    @property
    def note(self) -> str | None:
        """What the timeline of a long run leaves out."""
        return next(filter(None, (x.note for x in self._recorder.timelines)), None)

    def save_trace(self, path: str | os.PathLike[str]) -> None:
        from .trace import trace_text

        with files.tracking(*self._source_files):
            files.write_text(Path(path), trace_text(self._recorder, self.note, self._citation))

    def save_html(
        self, path: str | os.PathLike[str], title: str = "model", beside: Other | None = None
    ) -> None:
        from .page.document import page_text

        other = None if beside is None else _read(beside)
        text = page_text(title, self._subject, self.advice, self.note, other)
        with files.tracking(*self._source_files):
            if isinstance(beside, str | os.PathLike):
                files.protect(Path(beside))
            files.write_text(Path(path), text)

    def save_csv(self, path: str | os.PathLike[str]) -> None:
        from .op_summary import op_summary

        with files.tracking(*self._source_files):
            files.write_table(Path(path), op_summary(self._runs))


def _read(other: Other) -> OtherRun:
    from .side_by_side import other_run

    return other_run(other.report if isinstance(other, Profile) else other)
