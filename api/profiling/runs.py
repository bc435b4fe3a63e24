"""Joins each row of a report to its counters, its part of the critical path and its IR."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...dialects import aicore
from ...dialects.common.elements import Array
from ...runtime.engine import codes as c
from ...runtime.recording.entries import CAUSES, LAUNCH
from ...runtime.recording.recorder import Recorder
from ...runtime.recording.timeline import Timeline
from ...runtime.reports.report import KernelReport, has_row, kernel_rows


@dataclass(frozen=True)
class KernelRun:
    """On chip 0, whose rows the report has."""

    timeline: Timeline
    task: int
    row: KernelReport
    path_us: Array
    """For each of `CAUSES`, the time that the critical path spends in this run, on any chip."""

    @property
    def counters(self) -> Any:
        return self.timeline.tasks[self.task]

    @property
    def op(self) -> aicore.KernelOp:
        return self.timeline.code.kernels[self.timeline.labels[self.task].symbol].op

    @property
    def is_on_cores(self) -> bool:
        return aicore.Unit(self.row.unit).is_core

    def busy_cycles(self, unit: int) -> Array:
        """For each pipe, summed over the cores of one kind."""
        return self.counters["busy"].reshape(-1, c.PIPES)[unit]


def tasks_with_rows(timeline: Timeline) -> list[int]:
    """The others are SuperKernels, whose own instructions lie between their kernels."""
    return [n for n, label in enumerate(timeline.labels) if has_row(timeline.tasks[n], label)]


def kernel_runs(recorder: Recorder) -> list[KernelRun]:
    """In the order of the program, with AICPU and SDMA tasks."""
    timeline = recorder.timelines[0]
    steps = recorder.path[recorder.path["cause"] != LAUNCH]
    cycles = np.zeros((len(recorder.fullest.labels), len(CAUSES)))
    np.add.at(cycles, (steps["task"], steps["cause"]), steps["end"] - steps["start"])
    path_us = cycles / timeline.target.chip.clock_mhz
    rows = kernel_rows(timeline.tasks, timeline.labels, timeline.target)
    return [
        KernelRun(timeline, task, row, path_us[task])
        for task, row in zip(tasks_with_rows(timeline), rows, strict=True)
    ]


def lanes(rows: Sequence[KernelReport]) -> list[int]:
    """A lane for each row, such that those of one lane do not overlap. Tasks come last."""
    ends: list[float] = []
    chosen = [0] * len(rows)
    first = 0
    is_task = [not aicore.Unit(row.unit).is_core for row in rows]
    for index in sorted(range(len(rows)), key=lambda n: (is_task[n], rows[n].start_us)):
        row = rows[index]
        if is_task[index] and not first:
            first = len(ends)
        lane = next((n for n in range(first, len(ends)) if ends[n] <= row.start_us), len(ends))
        ends[lane : lane + 1] = [row.start_us + row.time_us]
        chosen[index] = lane
    return chosen


def on_chip_bytes(kernel: aicore.KernelOp) -> dict[str, int]:
    """For each memory, the bytes that any buffer covers."""
    used: dict[str, int] = {}
    reached: dict[str, int] = {}
    buffers = (op for op in kernel.walk() if isinstance(op, aicore.BufferOp))
    for op in sorted(buffers, key=lambda op: op.address or 0):
        if not op.memory.is_global:
            memory = str(op.memory)
            start = op.address or 0
            end = max(start + op.total_bytes, reached.get(memory, 0))
            used[memory] = used.get(memory, 0) + end - max(start, reached.get(memory, 0))
            reached[memory] = end
    return used
