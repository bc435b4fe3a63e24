"""How much of a profile's time was compared, and where the rest went."""

from collections.abc import Sequence
from dataclasses import dataclass

from rich.console import Console
from rich.table import Table
from rich.text import Text

from ...runtime.reports.summary import counted
from .measurements import Measurement, Omission


@dataclass(frozen=True)
class Gap:
    """The tasks of one operation that were left out for one reason."""

    operation: str
    reason: str
    tasks: int
    time_us: float
    share: float | None
    """Of the compute time. It is None for tasks that are not compute."""


@dataclass(frozen=True)
class Coverage:
    compute_us: float
    """The time of all tasks on the AI Cores, with their repeats and without communication."""
    kept_us: float
    kept_share: float
    left_out: list[Gap]


def coverage_of(kept: Sequence[Measurement], omissions: Sequence[Omission]) -> Coverage:
    kept_us = sum(row.total_us for row in kept)
    compute_us = kept_us + sum(entry.time_us for entry in omissions if entry.is_compute)
    groups: dict[tuple[str, str, bool], list[Omission]] = {}
    for entry in omissions:
        groups.setdefault((entry.operation, entry.reason, entry.is_compute), []).append(entry)
    gaps: list[Gap] = []
    for (operation, reason, is_compute), entries in groups.items():
        time_us = sum(entry.time_us for entry in entries)
        share = time_us / compute_us if is_compute else None
        gaps.append(Gap(operation, reason, sum(entry.tasks for entry in entries), time_us, share))
    gaps.sort(key=lambda gap: (gap.share is None, -gap.time_us))
    return Coverage(compute_us, kept_us, kept_us / compute_us, gaps)


def print_coverage(coverage: Coverage, console: Console) -> None:
    console.print(
        Text(
            f"\nKept {coverage.kept_share:.1%} of the compute time: {coverage.kept_us:,.0f} of "
            f"{coverage.compute_us:,.0f} us on the AI Cores."
        )
    )
    table = Table(box=None, pad_edge=False)
    table.add_column("left out", overflow="fold")
    table.add_column("tasks", justify="right")
    table.add_column("share", justify="right")
    table.add_column("reason", overflow="fold")
    others: dict[str, list[Gap]] = {}
    for gap in coverage.left_out:
        if gap.share is None:
            others.setdefault(gap.reason, []).append(gap)
        else:
            table.add_row(Text(gap.operation), str(gap.tasks), f"{gap.share:.1%}", Text(gap.reason))
    if table.rows:
        console.print()
        console.print(table)
    if others:
        console.print()
    for reason, gaps in others.items():
        tasks = counted(sum(gap.tasks for gap in gaps), "task")
        time_us = sum(gap.time_us for gap in gaps)
        console.print(Text(f"not counted as compute: {tasks}, {time_us:,.0f} us: {reason}"))
