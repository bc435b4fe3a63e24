"""A sweep's table as a picture."""

import importlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..storage import files
from ..storage.files import Cell
from .grid import varying

_LEGEND_LINES = 24
_HEADER_BYTES = 4096
"""A PNG file has its comments before its pixels."""
_DASHES = ("-", "--", ":", "-.")


def _mark(table: Path) -> str:
    """The comment by which a later sweep knows that a picture is this table's own."""
    return f"sfumato sweep made this plot for {table.name!a}."


def default_plot(table: Path) -> Path:
    def is_own(picture: Path) -> bool:
        try:
            with picture.open("rb") as file:
                return _mark(table).encode() in file.read(_HEADER_BYTES)
        except OSError:
            return False

    return files.companion(table, table.stem, ".png", is_own)


def save_plot(
    path: Path, rows: Sequence[Mapping[str, Cell]], title: str, companion_of: Path | None = None
) -> None:
    """Time against the numeric axis with most values, and a line for each choice of the others.
    With no such axis, a bar for each point."""
    from matplotlib.figure import Figure

    names = varying(rows)
    timed = [row for row in rows if not row["error"]]
    numeric = [name for name in names if all(type(row[name]) in (int, float) for row in rows)]
    across = max(numeric, key=lambda name: len({row[name] for row in rows}), default=None)
    groups: dict[str, list[Any]] = {}
    for row in timed:
        label = ", ".join(f"{name}: {row[name]}" for name in names if name != across)
        groups.setdefault(files.readable(label), []).append(row)
    with importlib.import_module("matplotlib").rc_context({"text.parse_math": False}):
        figure: Any = Figure(figsize=(9, 5), layout="constrained")
        axes = figure.add_subplot(title=files.readable(title))
        if across is None:
            bars = axes.barh(list(groups), [group[0]["time_us"] for group in groups.values()])
            axes.bar_label(bars, fmt="%.1f", padding=3)
            axes.set(xlabel="simulated time (µs)")
            axes.invert_yaxis()
        else:
            _lines(axes, across, groups)
        metadata = None if companion_of is None else {"Comment": _mark(companion_of)}
        with files.writing(path) as file:
            figure.savefig(file, format=path.suffix[1:].lower(), dpi=120, metadata=metadata)


def _lines(axes: Any, across: str, groups: Mapping[str, list[Any]]) -> None:
    lines: list[Any] = []
    for number, group in enumerate(groups.values()):
        pairs = sorted((row[across], row["time_us"]) for row in group)
        style = _DASHES[number // 10 % len(_DASHES)]
        lines += axes.plot(*zip(*pairs, strict=True), marker="o", linestyle=style)
    xs, ys = ({row[key] for g in groups.values() for row in g} for key in (across, "time_us"))
    axes.set(xlabel=across, ylabel="simulated time (µs)")
    for values, scale, axis in (
        (xs, axes.set_xscale, axes.xaxis),
        (ys, axes.set_yscale, axes.yaxis),
    ):
        if 0 < 16 * min(values) <= max(values):
            scale("log")
            axis.set_major_formatter("{x:,.10g}")
            axis.set_minor_formatter("")
    if len(xs) <= 12:
        axes.set_xticks(sorted(xs), [f"{x:,.10g}" for x in sorted(xs)])
    if axes.get_yscale() == "linear":
        axes.set_ylim(bottom=0)
    axes.grid(alpha=0.3)
    if 1 < len(groups) <= _LEGEND_LINES:
        axes.figure.legend(lines, list(groups), loc="outside right upper", fontsize="small")
