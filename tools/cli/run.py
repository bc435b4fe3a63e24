"""The arguments of `sfumato run`."""

from pathlib import Path
from typing import Annotated

import typer

from ...dialects.common.dimensions import parse_dimensions
from ..shared_options import Shared
from .options import (
    Cache,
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
def run_command(
    shared: Shared,
    model: Source,
    inputs: Annotated[
        Path | None, typer.Option(metavar="IN.npz", help="Default: seeded random values.")
    ] = None,
    grid: Annotated[
        str | None,
        typer.Option(metavar="N[,N,N]", help="Launch a file of the vendor's HIVM on this grid."),
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="OUT.npz", help="Save the outputs.")
    ] = None,
    time_only: Annotated[
        bool, typer.Option("--time-only", help="Compute no values and skip the race check.")
    ] = False,
    extrapolate: Annotated[
        bool,
        typer.Option("--extrapolate", help="Time only, and from a few of the repeated layers."),
    ] = False,
    seed: Annotated[
        int, typer.Option(metavar="N", min=0, help="For random inputs, and a timing run's routing.")
    ] = 0,
    skew: Annotated[
        float, typer.Option(metavar="S", help="In a timing run, expert n has the weight 1 / n^S.")
    ] = 0.0,
    check: Annotated[bool, typer.Option(help="Check for races and undefined values.")] = True,
    cache: Cache = "cold",
    json_file: Annotated[
        Path | None, typer.Option("--json", metavar="FILE", help="Save the whole report.")
    ] = None,
    trace: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Save a Chrome trace, for Perfetto.")
    ] = None,
    html: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Save a page with the timeline.")
    ] = None,
    csv: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Save the kernels as msprof's op_summary.")
    ] = None,
    advice: Annotated[
        bool, typer.Option("--advice", help="Say what bounds the slow kernels, and what to try.")
    ] = False,
    try_advice: Annotated[
        bool, typer.Option("--try", help="Compile and time the advice, and keep what gains.")
    ] = False,
    beside: Annotated[
        Path | None,
        typer.Option(metavar="RUN.json", help="Compare kernel by kernel with a run's --json."),
    ] = None,
    error: Annotated[
        bool,
        typer.Option("--error", help="Also run without --quantize or else --dtype, and compare."),
    ] = False,
    against: Annotated[
        str | None, typer.Option(metavar="MODEL", help="The same, against another model.")
    ] = None,
    verify: Annotated[
        bool, typer.Option("--verify", help="Compare each kernel's results with the evaluator's.")
    ] = False,
    dump: Annotated[
        Path | None, typer.Option(metavar="FILE.npz", help="Save every tensor in global memory.")
    ] = None,
    dims: Dims = None,
    tuning: TuningFile = None,
    choose: Choose = None,
    reset: Reset = None,
    print_pipeline: PrintPipeline = False,
    print_ir_after: PrintIrAfter = None,
    time_passes: TimePasses = False,
) -> None:
    """Compile a model, then compute its values, check it for races and time it."""
    from ...api.compiling.inspection import Inspection
    from ...api.tuning.given import parse_flags
    from ..running.baseline import choose_baseline
    from ..running.command import Outputs, Request, run
    from ..running.hivm import parse_grid

    request = Request(
        source=model,
        shared=shared,
        tuning=tuning,
        choices=parse_flags(choose or ()),
        reset=reset or (),
        dims=parse_dimensions(dims),
        inputs=inputs,
        grid=None if grid is None else parse_grid(grid),
        time_only=time_only or extrapolate,
        extrapolate=extrapolate,
        seed=seed,
        skew=skew,
        check=check,
        verify=verify,
        cache=cache,
        baseline=choose_baseline(
            model, against, error, shared.dtype, shared.quantize or shared.kv_dtype
        ),
        inspection=Inspection(print_pipeline, tuple(print_ir_after or ()), time_passes),
    )
    run(request, Outputs(output, json_file, trace, html, csv, dump, advice, try_advice, beside))
