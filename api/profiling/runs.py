"""Joins each row of a report to its counters, its entries in the timeline and its IR."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ...dialects import aicore
from ...dialects.common.elements import Array
from ...runtime.engine import codes as c
from ...runtime.report import KernelReport, has_row, kernel_rows
from ...runtime.timeline import SUMMARY, Timeline


@dataclass(frozen=True)
class KernelRun:
    timeline: Timeline
    task: int
    row: KernelReport
    entries: Array
    """Its work, without sets and waits."""

    @property
    def counters(self) -> Any:
        return self.timeline.tasks[self.task]

    @property
    def op(self) -> aicore.KernelOp:
        return self.timeline.code.kernels[self.timeline.labels[self.task].symbol].op

    @property
    def is_on_cores(self) -> bool:
        return aicore.Unit(self.row.unit).is_core

    @cached_property
    def first_block(self) -> Array:
        """Single instructions. A long run may have only the first of them, or none."""
        entries = self.entries
        return entries[self.timeline.in_first_block[entries["core"]] & (entries["site"] != SUMMARY)]

    def busy_cycles(self, unit: int) -> Array:
        """For each pipe, summed over the cores of one kind."""
        return self.counters["busy"].reshape(-1, c.PIPES)[unit]


def kernel_runs(timeline: Timeline) -> list[KernelRun]:
    """In the order of the program, with AICPU and SDMA tasks."""
    work = timeline.entries[timeline.is_work(timeline.entries)]
    work = work[np.argsort(work["task"], kind="stable")]
    starts = np.searchsorted(work["task"], np.arange(len(timeline.labels) + 1))
    tasks = [n for n, label in enumerate(timeline.labels) if has_row(timeline.tasks[n], label)]
    rows = kernel_rows(timeline.tasks, timeline.labels, timeline.target)
    return [
        KernelRun(timeline, task, row, work[starts[task] : starts[task + 1]])
        for task, row in zip(tasks, rows, strict=True)
    ]


def lanes(runs: list[KernelRun]) -> list[int]:
    """A lane for each run, such that those of one lane do not overlap. Tasks come last."""
    ends: list[float] = []
    chosen = [0] * len(runs)
    first = 0
    for index, run in sorted(
        enumerate(runs), key=lambda x: (not x[1].is_on_cores, x[1].row.start_us)
    ):
        start = float(run.counters["start"])
        first = first if run.is_on_cores else first or len(ends)
        lane = next((n for n in range(first, len(ends)) if ends[n] <= start), len(ends))
        ends[lane : lane + 1] = [max(float(run.counters["end"]), start)]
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
