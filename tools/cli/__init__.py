"""The `sfumato` command. Heavy imports wait until a command needs them."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from ...api import files
from ...api.gc_thresholds import until_exit
from ...targets import load_target
from ..exits import reporting_errors
from ..plugins import blaming_plugins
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
    Shared,
    Source,
    Target,
    TuningFile,
    parse_dimensions,
)

app = typer.Typer(
    help="Compile a model for an Ascend NPU, and run, check and time it on a simulated chip.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@app.command("compile")
def compile_command(
    model: Source,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="OUT.mlir", help="Weights go beside it.")
    ],
    to: Annotated[str, typer.Option(metavar="LEVEL", help="graph, tile or aicore.")] = "aicore",
    locations: Annotated[
        bool, typer.Option("--locations", help="Print where each operation came from.")
    ] = False,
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
    tuning: TuningFile = None,
) -> None:
    """Write a model's IR, which `sfumato run` runs. --dim fixes a dimension for good."""
    from ..progress import Status

    files.check_outputs(output)
    files.protect(tuning)
    shared = Shared(target, dtype, quantize, cores, disable, scopes, plugins, operations, constants)
    with Status() as status:
        program = shared.compile(
            shared.load(model, status), status, dims=parse_dimensions(dims), to=to, tuning=tuning
        )
        status.say(f"writing {output}")
        program.save(output, locations)


@app.command("run")
def run_command(
    model: Source,
    inputs: Annotated[
        Path | None, typer.Option(metavar="IN.npz", help="Default: seeded random values.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="OUT.npz", help="Save the outputs.")
    ] = None,
    time_only: Annotated[
        bool, typer.Option("--time-only", help="Compute no values and skip the race check.")
    ] = False,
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
    tuning: TuningFile = None,
) -> None:
    """Compile a model, then compute its values, check it for races and time it."""
    from .baseline import choose_baseline
    from .run import Outputs, Request, run

    shared = Shared(target, dtype, quantize, cores, disable, scopes, plugins, operations, constants)
    baseline = choose_baseline(model, against, error, dtype, quantize)
    dimensions = parse_dimensions(dims)
    request = Request(
        model, shared, tuning, dimensions, inputs, time_only, check, verify, cache, baseline
    )
    run(request, Outputs(output, json_file, trace, html, csv, dump, advice))


@app.command("compare")
def compare_command(
    model: Source,
    json_file: Annotated[
        Path | None, typer.Option("--json", metavar="FILE", help="Save the whole comparison.")
    ] = None,
    sensitivity: Annotated[
        bool, typer.Option(help="Also halve and double the constants that each gain rests on.")
    ] = True,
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
    """Time a model with each optimisation on and off."""
    from ...api.compiler import choose
    from ..progress import Status
    from .compare import compare, print_comparison
    from .summary import standard_output

    files.check_outputs(json_file)
    cache, dimensions = choose("cache state", cache, ("cold", "warm")), parse_dimensions(dims)
    shared = Shared(target, dtype, quantize, cores, disable, scopes, plugins, operations, constants)
    with Status() as status:
        loaded, options = shared.load(model, status).settled({}, dimensions), shared.options
        off = options.pop("disable")
        comparison = compare(loaded, dimensions, cache, options, off, sensitivity, status.say)
    if json_file is not None:
        files.write_text(json_file, json.dumps(comparison.to_dict(), indent=2) + "\n")
    print_comparison(comparison, standard_output())


@app.command("generate")
def generate_command(
    model: Annotated[
        str,
        typer.Argument(metavar="MODEL", help="A Llama, Mistral or Qwen2 folder or hub id."),
    ],
    prompts: Annotated[
        list[str],
        typer.Option("--prompt", metavar="TEXT", help="Repeat it to run several as one batch."),
    ],
    max_new_tokens: Annotated[
        int | None, typer.Option(metavar="N", help="For each prompt. Default: 32.")
    ] = None,
    chat: Annotated[
        bool, typer.Option("--chat", help="Put each prompt into the model's chat template.")
    ] = False,
    check: Annotated[bool, typer.Option(help="Check for races and undefined values.")] = True,
    json_file: Annotated[
        Path | None,
        typer.Option("--json", metavar="FILE", help="Save the tokens, the text and the reports."),
    ] = None,
    target: Target = None,
    dtype: Dtype = None,
    quantize: Quantize = None,
    cores: Cores = None,
    dims: Dims = None,
    disable: Disable = None,
    scopes: Scopes = None,
    plugins: PluginFiles = None,
    tuning: TuningFile = None,
) -> None:
    """Continue prompts greedily on the simulated chip, with one launch for each token."""
    from .generate import generate_aloud, print_timing

    files.check_outputs(json_file)
    shared = Shared(target, dtype, quantize, cores, disable, scopes, plugins)
    shared.protect(model)
    files.protect(tuning)
    generation = generate_aloud(
        model,
        prompts,
        max_new_tokens=max_new_tokens,
        chat=chat,
        check=check,
        dims=parse_dimensions(dims),
        tuning=tuning,
        **shared.options,
    )
    if json_file is not None:
        files.write_text(json_file, json.dumps(generation.to_dict(), indent=2) + "\n")
    print_timing(generation)


@app.command("tune")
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


def _axis(name: str, metavar: str, help: str) -> Any:
    return typer.Option(name, metavar=metavar, help=help)


@app.command("sweep")
def sweep_command(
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
    switch: Annotated[list[str] | None, _axis("--switch", "A,B", "Try these on and off.")] = None,
    changes: Annotated[
        list[str] | None,
        _axis("--set", "KEY=V,V", "A target's constant, such as memory.l2_bytes=0.5x,1x."),
    ] = None,
    scheduler: Scheduler = None,
    workers: LocalWorkers = None,
    cache: Cache = "cold",
    disable: Disable = None,
    scopes: Scopes = None,
    plugins: PluginFiles = None,
    operations: Operations = None,
    constants: Constants = None,
) -> None:
    """Time a model at every point of a grid, into a table and a plot."""
    from ..sweeping.command import sweep_aloud

    shared = Shared(None, None, None, None, disable, scopes, plugins, operations, constants)
    given = {"dim": dims, "target": target, "dtype": dtype, "quantize": quantize, "cores": cores}
    given |= {"switch": switch, "set": changes}
    axes = {name: texts or [] for name, texts in given.items()}
    sweep_aloud(model, shared, axes, cache, output, plot, scheduler, workers)


@app.command("conformance")
def conformance_command(
    op: Annotated[
        list[str] | None, typer.Option(metavar="A,B", help="Only tests of these operations alone.")
    ] = None,
    sample: Annotated[
        int | None, typer.Option(metavar="N", help="Only so many, evenly spread.")
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="TABLE.md", help="Save a table of the operations."),
    ] = None,
    target: Target = None,
) -> None:
    """Run ONNX's own node tests through the compiler and the simulated chip."""
    from .conformance import conformance

    if target is not None:
        files.protect(*load_target(target).files)
    conformance(op or (), sample, output, target)


@app.command("calibrate")
def calibrate_command(
    measured: Annotated[
        Path,
        typer.Argument(
            metavar="MEASURED.csv",
            help="A table of shapes, or msprof's op_summary or kernel_details.",
        ),
    ],
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="TARGET.toml", help="Fit a target's constants and save it."
        ),
    ] = None,
    target: Annotated[
        str | None,
        typer.Option(metavar="CHIP", help="Simulate on this target. Default: by each row's label."),
    ] = None,
    chip: Annotated[
        str | None, typer.Option(metavar="LABEL", help="Take only this source's rows.")
    ] = None,
    op: Annotated[
        list[str] | None, typer.Option(metavar="A,B", help="Take only these operations.")
    ] = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Save a plot: .png, .svg or .pdf.")
    ] = None,
    json_file: Annotated[
        Path | None, typer.Option("--json", metavar="FILE", help="Save each row's result.")
    ] = None,
    long: Annotated[
        bool,
        typer.Option("--long", help="Include the largest attentions, which take minutes each."),
    ] = False,
) -> None:
    """Compare simulated with measured kernel times, and fit a target to them."""
    from ..calibration.command import calibrate

    calibrate(measured, target, chip, op or (), output, plot, json_file, long)


def main() -> None:
    with until_exit(), reporting_errors(), blaming_plugins(), files.tracking():
        app()
