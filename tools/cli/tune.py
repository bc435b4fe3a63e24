"""The arguments of `sfumato tune`."""

from pathlib import Path
from typing import Annotated

import typer

from ...dialects.common.dimensions import parse_dimensions
from ..shared_options import Shared
from .options import (
    Cache,
    Constants,
    Cores,
    Dims,
    Disable,
    Dtype,
    LocalWorkers,
    Operations,
    PluginFiles,
    Quantize,
    Scheduler,
    Scopes,
    Source,
    Target,
)


def tune_command(
    model: Source,
    output: Annotated[
        Path,
        typer.Option("--output", "-o", metavar="TUNED.json", help="If it is there, go on from it."),
    ],
    trials: Annotated[int, typer.Option(metavar="N", help="In all, the default included.")] = 32,
    scheduler: Scheduler = None,
    workers: LocalWorkers = None,
    cache: Cache = "cold",
    target: Target = None,
    dtype: Dtype = None,
    quantize: Quantize = None,
    cores: Cores = None,
    dims: Dims = None,
    disable: Disable = None,
    scopes: Scopes = None,
    plugins: PluginFiles = None,
    operations: Operations = None,
    constants: Constants = None,
) -> None:
    """Search tiles, buffer slots, core counts and SuperKernel options for the shortest time."""
    from ..cluster import expect_extra

    expect_extra("optuna")
    from ..tuning.command import tune_aloud

    shared = Shared(target, dtype, quantize, cores, disable, scopes, plugins, operations, constants)
    tune_aloud(model, shared, parse_dimensions(dims), cache, output, trials, scheduler, workers)
