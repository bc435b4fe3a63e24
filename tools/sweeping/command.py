from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from rich.console import Console

from ...api import files
from ...api.files import PLOT_FORMATS, Cell
from ...api.options import choose
from ...dialects.graph.fusion import forget_schedules
from ...dialects.model import binding
from ...targets import load_target
from ..cluster import connect
from ..progress import Status
from ..shared_options import Shared
from ..summary import print_table, standard_output
from .grid import MEASURES, parse_axes, points_of, sweep, varying
from .plot import default_plot, save_plot


def sweep_aloud(
    source: str,
    shared: Shared,
    given: Mapping[str, Sequence[str]],
    cache: str,
    table: Path,
    plot: Path | None,
    scheduler: str | None,
    local_workers: int | None,
    extrapolate: bool,
) -> None:
    files.check_outputs(table, plot)
    if plot is not None:
        choose("plot format", plot.suffix[1:], PLOT_FORMATS)
    with Status() as status:
        model = shared.load(source, status)
        axes = parse_axes(given, shared.target_for(model))
        for name in (name for axis in axes if axis.kind == "target" for name in axis.values):
            files.protect(*load_target(name).files)
        model = model.settled(
            {}, {a.name: a.values[0] for a in axes if a.kind == "dim" and not a.values[1:]}
        )
        if given["target"] or given["cores"] or given["set"]:
            model = replace(model, module=model.module.clone())
            forget_schedules(model.module)
        points = points_of(axes, shared.job(model, cache))
        binding.check_dimension_values(model.module, points[0].dims)
        status.say("starting the workers")
        with connect(scheduler, local_workers, len(points)) as workers:
            rows = sweep(points, workers, status.counting("point"), extrapolate)
        title = files.readable(Path(source).name)
        beside = None if plot is not None or files.is_stream(table) else default_plot(table)
        with files.together():
            if plot is not None:
                save_plot(plot, rows, title)
            if beside is not None:
                save_plot(beside, rows, title, companion_of=table)
            files.write_table(table, rows)
    console = standard_output()
    print_sweep(rows, console)
    if beside is not None and beside != table.with_suffix(".png"):
        console.print(
            f"\nnote: the plot is in {beside}, since its usual name is taken", markup=False
        )


def print_sweep(rows: Sequence[Mapping[str, Cell]], console: Console) -> None:
    names = varying(rows)
    headings = dict.fromkeys((*names, "simulated us", "bound us"), True)
    headings["bottleneck"] = False
    if any(row["error"] for row in rows):
        headings["error"] = False
    lines: list[list[str]] = []
    for row in rows:
        cells = [str(row[name]) for name in names]
        if row["error"]:
            cells += ["-", "-", "-", str(row["error"]).splitlines()[0]]
        else:
            cells += [f"{row[name]:.2f}" for name in MEASURES[:2]]
            cells.append(f"{row['bottleneck']} {row['bottleneck_share']:.0%}")
        lines.append(cells)
    print_table(headings, lines, console)
