from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...dialects.common.elements import Array
from .. import files

if TYPE_CHECKING:
    from ...runtime.report import Report
    from ...runtime.timeline import Timeline
    from .advice import Advice
    from .runs import KernelRun


class Profile:
    """A run with its timeline. `outputs` is empty if the run was only timed."""

    def __init__(
        self,
        outputs: dict[str, Array],
        report: Report,
        timeline: Timeline,
        citation: Mapping[str, Any],
        source_files: Sequence[Path] = (),
    ):
        self.outputs = outputs
        self.report = report
        self._timeline = timeline
        self._citation = citation
        self._source_files = source_files

    @cached_property
    def _runs(self) -> list[KernelRun]:
        from .runs import kernel_runs

        return kernel_runs(self._timeline)

    @cached_property
    def advice(self) -> list[Advice]:
        """For each kernel, starting with the one that takes most of the run."""
        from .advice import advise

        return advise(self._runs)

    @property
    def note(self) -> str | None:
        """What the timeline of a long run leaves out."""
        return self._timeline.note

    def save_trace(self, path: str | os.PathLike[str]) -> None:
        from .trace import trace_text

        with files.tracking(*self._source_files):
            files.write_text(Path(path), trace_text(self._timeline, self._runs, self._citation))

    def save_html(self, path: str | os.PathLike[str], title: str = "model") -> None:
        from .page import page_text

        text = page_text(title, self.report, self._timeline, self._runs, self.advice)
        with files.tracking(*self._source_files):
            files.write_text(Path(path), text)

    def save_csv(self, path: str | os.PathLike[str]) -> None:
        from .op_summary import op_summary

        with files.tracking(*self._source_files):
            files.write_table(Path(path), op_summary(self._runs))
