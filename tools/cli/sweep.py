"""The arguments of `sfumato sweep`."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from ...api.storage import files
from ...errors import InputError
from ..shared_options import Shared
from .options import Cache, LocalWorkers, Scheduler, with_shared_options


def _named(option: str, entries: Iterable[str] | None) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for entry in entries or ():
        name, _, text = entry.rpartition("=")
        if not name.strip() or not text.strip(" ,;"):
            raise InputError(f"{option} takes NAME=VALUE,VALUE, not '{entry}'")
        found.setdefault(name.strip(), []).append(text)
    return found


def _axis(name: str, metavar: str, help: str) -> Any:
    return typer.Option(name, metavar=metavar, help=help)


@with_shared_options(
    without=("target", "dtype", "quantize", "cores", "chips", "tp", "plugin_files")
)
def sweep_command(
    shared: Shared,
    models: Annotated[list[str], typer.Argument(metavar="MODEL...", help="Several are an axis.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="TABLE.csv", help="A row for each point.")
    ],
    plot: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help=".png, .svg or .pdf. Default: TABLE.png beside it."),
    ] = None,
    dims: Annotated[list[str] | None, _axis("--dim", "NAME=N,N", "A dimension's sizes.")] = None,
    target: Annotated[list[str] | None, _axis("--target", "A,B", "Chips or TOML files.")] = None,
    dtype: Annotated[list[str] | None, _axis("--dtype", "A,B", "Storage types.")] = None,
    quantize: Annotated[list[str] | None, _axis("--quantize", "A,B", "Schemes, or none.")] = None,
    cores: Annotated[list[str] | None, _axis("--cores", "N,N", "Counts of cube cores.")] = None,
    chips: Annotated[list[str] | None, _axis("--chips", "N,N", "Counts of chips.")] = None,
    tp: Annotated[list[str] | None, _axis("--tp", "N,N", "Chips of one replica.")] = None,
    switch: Annotated[list[str] | None, _axis("--switch", "A,B", "Try these on and off.")] = None,
    changes: Annotated[
        list[str] | None,
        _axis("--set", "KEY=V,V", "A target's constant, such as memory.l2_bytes=0.5x,1x."),
    ] = None,
    plugins: Annotated[
        list[str] | None,
        _axis(
            "--plugin", "A.py,B.py", "One file is for every point. A list, with none, is an axis."
        ),
    ] = None,
    check: Annotated[bool, typer.Option(help="Check each point for races.")] = True,
    scheduler: Scheduler = None,
    workers: LocalWorkers = None,
    cache: Cache = "cold",
    extrapolate: Annotated[
        bool, typer.Option("--extrapolate", help="Time only a few of the repeated layers.")
    ] = False,
) -> None:
    """Time models at every point of a grid, into a table and a plot."""
    from ...api.compiling.options import choose
    from ...api.sweeping.grid import values_of
    from ...api.sweeping.plot import default_plot, save_plot
    from ...api.sweeping.sweep import sweep
    from ...targets import load_target
    from ..printing.summary import standard_output
    from ..printing.sweep import print_sweep
    from ..progress import Status

    files.check_outputs(output, plot)
    if plot is not None:
        choose("plot format", plot.suffix[1:], files.PLOT_FORMATS)
    lists = [values_of(entry) for entry in plugins or ()]
    alternatives = [path for paths in lists if len(paths) > 1 for path in paths]
    common = [Path(paths[0]) for paths in lists if len(paths) == 1 and paths[0] is not None]
    every_plugin = [*common, *(Path(path) for path in alternatives if path is not None)]
    for name in filter(None, values_of(target)):
        files.protect(*load_target(name).files)
    options = replace(shared, plugin_files=common).options
    options |= {"target": target, "dtype": dtype, "quantize": quantize}
    options |= {"cores": cores, "chips": chips, "tp": tp}
    with Status() as status:
        loader = replace(shared, plugin_files=every_plugin)
        loaded = {source: loader.load(source, status) for source in models}
        status.say("starting the workers")
        rows = sweep(
            loaded,
            _named("--dim", dims),
            switch=switch or (),
            set=_named("--set", changes),
            plugin=alternatives or None,
            cache=cache,
            extrapolate=extrapolate,
            check=check,
            scheduler=scheduler,
            workers="auto" if workers is None else workers,
            on_progress=status.counting("point"),
            **options,
        )
        title = ", ".join(Path(source).name for source in loaded)
        beside = None if plot is not None or files.is_stream(output) else default_plot(output)
        with files.together():
            if plot is not None:
                save_plot(plot, rows, title)
            if beside is not None:
                save_plot(beside, rows, title, companion_of=output)
            files.write_table(output, rows)
    console = standard_output()
    print_sweep(rows, console)
    if beside is not None and beside != output.with_suffix(".png"):
        console.print(
            f"\nnote: the plot is in {beside}, since its usual name is taken", markup=False
        )
