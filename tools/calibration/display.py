"""Tables and plots of simulated against measured time."""

import importlib
import math
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from rich.console import Console
from rich.table import Table
from rich.text import Text

from ...api.storage import files
from ...dialects.common.emitter import ceil_div
from ...runtime.reports.summary import counted
from .comparison import Comparison

_WIDTH, _HEIGHT = 64, 16


def grouped(comparisons: Sequence[Comparison], by: str) -> dict[str, list[Comparison]]:
    groups: dict[str, list[Comparison]] = {}
    for entry in comparisons:
        groups.setdefault(getattr(entry.row, by), []).append(entry)
    return dict(sorted(groups.items()))


def print_errors(comparisons: Sequence[Comparison], console: Console) -> None:
    table = Table("source", "operation", box=None, pad_edge=False)
    for title in ("rows", "median error", "90th percentile", "largest", "median bias"):
        table.add_column(title, justify="right")
    for chip, of_chip in grouped(comparisons, "chip").items():
        operations = grouped(of_chip, "op")
        for op, entries in (
            *operations.items(),
            *([("all", of_chip)] if len(operations) > 1 else []),
        ):
            errors = np.array([entry.error for entry in entries])
            sizes = (f"{size:.1%}" for size in np.quantile(np.abs(errors), (0.5, 0.9, 1)))
            table.add_row(
                Text(chip), Text(op), str(len(entries)), *sizes, f"{np.median(errors):+.1%}"
            )
    console.print(
        "Simulated against measured time. A negative bias means that simulation is faster.\n"
    )
    console.print(table)


def print_targets(comparisons: Sequence[Comparison], console: Console) -> None:
    for source, entries in grouped(comparisons, "chip").items():
        chips = {f"{x.target.name} at {x.target.chip.clock_mhz:g} MHz" for x in entries}
        console.print(Text(f"simulated {source} on {' and '.join(sorted(chips))}"))


def print_skipped(reasons: Sequence[str], console: Console) -> None:
    for reason, count in Counter(reasons).most_common():
        console.print(Text(f"left out {counted(count, 'row')}: {reason}"))


def print_scatter(comparisons: Sequence[Comparison], console: Console) -> None:
    """The ratio, from a quarter to four times, over the measured time. Each source has a letter."""
    times = [math.log(entry.row.duration_us) for entry in comparisons]
    low = min(times)
    high = max(times)
    grid = [["-" if row == _HEIGHT // 2 else " "] * _WIDTH for row in range(_HEIGHT + 1)]
    letters = {
        chip: chr(ord("a") + index % 26) for index, chip in enumerate(grouped(comparisons, "chip"))
    }
    for entry, time in zip(comparisons, times, strict=True):
        row = round(_HEIGHT / 2 - min(max(math.log2(1 + entry.error), -2), 2) * _HEIGHT / 4)
        grid[row][round((time - low) / (high - low or 1) * (_WIDTH - 1))] = letters[entry.row.chip]
    labels = dict(
        zip(range(0, _HEIGHT + 1, _HEIGHT // 4), ("4", "2", "1", "1/2", "1/4"), strict=True)
    )
    lines = [
        f"{labels.get(index, ''):>4} |{''.join(row)}".rstrip() for index, row in enumerate(grid)
    ]
    axis = f"      {math.exp(low):<{_WIDTH // 2}.4g}{math.exp(high):>{_WIDTH // 2}.4g} us measured"
    legend = "      " + ", ".join(f"{letter}: {chip}" for chip, letter in letters.items())
    console.print(Text("\n".join(["", "simulated / measured", *lines, axis, legend, ""])))


def save_plot(comparisons: Sequence[Comparison], path: Path) -> None:
    sources = grouped(comparisons, "chip")
    columns = min(len(sources), 3)
    rows = ceil_div(len(sources), columns)
    figure: Any = importlib.import_module("matplotlib.figure").Figure(
        (4.6 * columns, 4.6 * rows), layout="constrained"
    )
    operations = list(grouped(comparisons, "op"))
    for index, (chip, entries) in enumerate(sources.items()):
        axes = figure.add_subplot(
            rows,
            columns,
            index + 1,
            xscale="log",
            yscale="log",
            xlabel="measured, us",
            ylabel="simulated before any fit, us",
        )
        axes.set_title(chip, parse_math=False)
        for op, points in grouped(entries, "op").items():
            style = operations.index(op)
            axes.scatter(
                [p.row.duration_us for p in points],
                [p.simulated_us for p in points],
                14,
                f"C{style % 10}",
                marker="o^s"[style // 10 % 3],
                label=op,
            )
        axes.axline((10, 10), (100, 100), color="grey", linewidth=0.8)
        axes.legend(fontsize="small")
    with files.writing(path) as file:
        figure.savefig(file, format=path.suffix[1:].lower())
