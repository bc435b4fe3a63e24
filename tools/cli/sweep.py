"""The arguments of `sfumato sweep`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from ..shared_options import Shared
from .options import Cache, LocalWorkers, Scheduler, Source, with_shared_options


def _axis(name: str, metavar: str, help: str) -> Any:
    return typer.Option(name, metavar=metavar, help=help)


@with_shared_options(without=("target", "dtype", "quantize", "cores", "chips", "tp"))
def sweep_command(
    shared: Shared,
    model: Source,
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
    scheduler: Scheduler = None,
    workers: LocalWorkers = None,
    cache: Cache = "cold",
    extrapolate: Annotated[
        bool, typer.Option("--extrapolate", help="Time only a few of the repeated layers.")
    ] = False,
) -> None:
    """Time a model at every point of a grid, into a table and a plot."""
    from ..sweeping.command import sweep_aloud

    given = {"dim": dims, "target": target, "dtype": dtype, "quantize": quantize, "cores": cores}
    given |= {"chips": chips, "tp": tp, "switch": switch, "set": changes}
    axes = {name: texts or [] for name, texts in given.items()}
    sweep_aloud(model, shared, axes, cache, output, plot, scheduler, workers, extrapolate)
