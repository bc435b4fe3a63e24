"""A plan as a picture: throughput against latency, with a line for each deployment."""

import importlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..storage import files
from ..studies.results import Row

_LABELS = ("target", "chips", "tp", "dtype", "quantize", "kv_dtype")


def deployment_of(row: Row, rows: Sequence[Row]) -> str:
    """In the words that tell it from the others."""
    varying = [name for name in _LABELS if len({other[name] for other in rows}) > 1]
    return ", ".join(f"{name} {row[name] or 'none'}" for name in varying or ["target"])


def save_plot(
    path: Path, rows: Sequence[Row], best: Row | None, limit_us: float | None, title: str
) -> None:
    from matplotlib.figure import Figure

    lines: dict[str, list[Row]] = {}
    for row in (row for row in rows if row["tokens_per_s"]):
        lines.setdefault(files.readable(deployment_of(row, rows)), []).append(row)

    def place(row: Row) -> tuple[float, float]:
        return row["time_per_token_us"] / 1e3, row["tokens_per_s"]

    with importlib.import_module("matplotlib").rc_context({"text.parse_math": False}):
        figure: Any = Figure(figsize=(9, 5), layout="constrained")
        axes = figure.add_subplot(title=f"{files.readable(title)}, with each point's batch")
        for label, own in lines.items():
            axes.plot(*zip(*map(place, own), strict=True), marker="o", label=label)
            for row in own:
                axes.annotate(
                    row["batch"], place(row), (5, -9), textcoords="offset points", fontsize=8
                )
        if limit_us is not None:
            axes.axvline(limit_us / 1e3, color="grey", linestyle="--", label="limit")
        if best is not None:
            axes.plot(*place(best), "k*", markersize=16, fillstyle="none", label="best")
        axes.set(xlabel="simulated time for each token (ms)", ylabel="simulated tokens a second")
        axes.set_xlim(left=0)
        axes.set_ylim(bottom=0)
        axes.grid(alpha=0.3)
        if lines:
            figure.legend(loc="outside right upper", fontsize="small")
        with files.writing(path) as file:
            figure.savefig(file, format=path.suffix[1:].lower(), dpi=120)
