"""The summary that `sfumato run` prints, and the tables that all commands share."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from rich.console import Console
from rich.table import Table
from rich.text import Text

from ...runtime.reports.report import Report
from ...runtime.reports.summary import KERNEL_HEADINGS, overview, slowest_kernels

if TYPE_CHECKING:
    from ...api.verifying.verifier import Verification


def standard_output() -> Console:
    """In a pipe or a file, lines are not folded to a terminal's width."""
    return Console(highlight=False, width=None if sys.stdout.isatty() else 160)


def print_rows(rows: Mapping[str, str], console: Console) -> None:
    grid = Table.grid(padding=(0, 2))
    for name, value in rows.items():
        grid.add_row(Text(name), Text(value))
    console.print(grid)


def print_table(
    headings: Mapping[str, bool], rows: Iterable[Sequence[str]], console: Console
) -> None:
    """Each heading says whether its column holds numbers."""
    table = Table(box=None, pad_edge=False)
    for heading, is_number in headings.items():
        table.add_column(heading, justify="right" if is_number else "left")
    for row in rows:
        table.add_row(*map(Text, row))
    console.print(table)


def print_warnings(warnings: Iterable[str]) -> None:
    for warning in warnings:
        print(f"warning: {warning}", file=sys.stderr)


def _verified(verification: Verification) -> str:
    parts = [f"the evaluator agrees on {verification.tensors} of the stored tensors"]
    if verification.unchecked_elements:
        parts.append(
            f"rounding could give {verification.unchecked_elements} of their "
            f"{verification.elements} elements any value"
        )
    if verification.unmatched_tensors:
        parts.append(f"{verification.unmatched_tensors} more are not in the program by name")
    return "; ".join(parts)


def print_summary(
    report: Report, console: Console, verification: Verification | None = None
) -> None:
    rows = overview(report)
    if verification is not None:
        rows["verified"] = _verified(verification)
    print_rows(rows, console)
    if not report.kernels:
        return
    table = Table(box=None, pad_edge=False)
    name, time, pipe, node = KERNEL_HEADINGS
    table.add_column(name, no_wrap=True)
    table.add_column(time, justify="right", no_wrap=True)
    table.add_column(pipe, no_wrap=True)
    table.add_column(node, overflow="fold")
    for cells in slowest_kernels(report):
        table.add_row(*map(Text, cells))
    console.print()
    console.print(table)
