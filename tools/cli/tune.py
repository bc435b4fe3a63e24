"""The arguments of `sfumato tune`."""

from pathlib import Path
from typing import Annotated

import typer

from ...api.storage import files
from ...dialects.common.dimensions import parse_dimensions
from ..shared_options import Shared
from .options import Cache, Dims, LocalWorkers, Scheduler, Source, with_shared_options


@with_shared_options(without=("chips", "tp"))
def tune_command(
    shared: Shared,
    model: Source,
    output: Annotated[
        Path,
        typer.Option("--output", "-o", metavar="TUNED.json", help="If it is there, go on from it."),
    ],
    trials: Annotated[int, typer.Option(metavar="N", help="In all, the default included.")] = 32,
    scheduler: Scheduler = None,
    workers: LocalWorkers = None,
    cache: Cache = "cold",
    dims: Dims = None,
) -> None:
    """Search tiles, buffer slots, core counts and SuperKernel options for the shortest time."""
    from ...api.studies.setup import Setup
    from ...api.tuner.tune import run_search
    from ..printing.summary import standard_output
    from ..printing.tuning import print_tuning
    from ..progress import Status

    files.check_writable(output)
    with Status() as status:
        outcome = run_search(
            shared.load(model, status),
            Setup.of(shared.options),
            parse_dimensions(dims),
            cache,
            output,
            trials,
            scheduler,
            "auto" if workers is None else workers,
            status.counting("trial"),
        )
    print_tuning(outcome, standard_output())
