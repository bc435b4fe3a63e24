"""The arguments of `sfumato compile`."""

from pathlib import Path
from typing import Annotated

import typer

from ...api.storage import files
from ...dialects.common.dimensions import parse_dimensions
from ...errors import InputError
from ..shared_options import Shared
from .options import (
    Choose,
    Dims,
    PrintIrAfter,
    PrintPipeline,
    Reset,
    Source,
    TimePasses,
    TuningFile,
    with_shared_options,
)


@with_shared_options()
def compile_command(
    shared: Shared,
    model: Source,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="OUT.mlir", help="Weights go beside it."),
    ] = None,
    to: Annotated[str, typer.Option(metavar="LEVEL", help="graph, tile or aicore.")] = "aicore",
    locations: Annotated[
        bool, typer.Option("--locations", help="Print where each operation came from.")
    ] = False,
    dims: Dims = None,
    tuning: TuningFile = None,
    choose: Choose = None,
    reset: Reset = None,
    print_pipeline: PrintPipeline = False,
    print_ir_after: PrintIrAfter = None,
    time_passes: TimePasses = False,
) -> None:
    """Write a model's IR, which `sfumato run` runs. --dim fixes a dimension for good."""
    from ...api.tuning.given import parse_flags
    from ..progress import Status

    if output is None and not (print_pipeline or print_ir_after or time_passes):
        raise InputError("give the file to write, as in `-o OUT.mlir`")
    files.check_outputs(output)
    files.protect(tuning)
    with Status() as status:
        program = shared.compile(
            shared.load(model, status),
            status,
            dims=parse_dimensions(dims),
            to=to,
            tuning=tuning,
            choices=parse_flags(choose or ()),
            reset=reset or (),
            print_pipeline=print_pipeline,
            print_ir_after=print_ir_after or (),
            time_passes=time_passes,
        )
        if output is not None:
            status.say(f"writing {output}")
            program.save(output, locations)
