"""The `sfumato` command. Heavy imports wait until a command needs them."""

from __future__ import annotations

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..errors import InputError
from .exits import reporting_errors

if TYPE_CHECKING:
    from .program import Program
    from .progress import Status

app = typer.Typer(
    help="Compile a model for an Ascend NPU, and run, check and time it on a simulated chip.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Source = Annotated[
    str, typer.Argument(metavar="MODEL", help="An .onnx or .mlir file, a model folder or a hub id.")
]
Target = Annotated[
    str | None,
    typer.Option(metavar="CHIP", help="910b1 to 910b4, 310p, 950, or a TOML file. Default: 910b2."),
]
Dtype = Annotated[
    str | None, typer.Option(metavar="TYPE", help="Store floats as f32, f16 or bf16.")
]
Quantize = Annotated[
    str | None, typer.Option(metavar="SCHEME", help="Store weights in 8 bits: w8a16, w8a8 or fp8.")
]
Cores = Annotated[
    int | None, typer.Option(metavar="N", help="Use only N cube cores and their vector cores.")
]
Dims = Annotated[
    list[str] | None, typer.Option("--dim", metavar="NAME=N", help="The size of a named dimension.")
]
Disable = Annotated[
    list[str] | None,
    typer.Option(metavar="A,B", help="Turn switches off; `sfumato compare` lists them."),
]
Scopes = Annotated[
    list[str] | None,
    typer.Option(
        "--superkernel",
        metavar="NODES",
        help="Merge only the nodes that match, such as 'layer.0/*'.",
    ),
]
Cache = Annotated[
    str, typer.Option(metavar="STATE", help="L2 starts cold, or warm from a previous run.")
]


def _dimensions(entries: list[str] | None) -> dict[str, int]:
    from ..passes.graph.fix_dimensions import parse_dimension

    dimensions: dict[str, int] = {}
    for name, size in map(parse_dimension, entries or ()):
        if dimensions.setdefault(name, size) != size:
            raise InputError(f"dimension '{name}' is given twice, as {dimensions[name]} and {size}")
    return dimensions


def _options(
    target: str | None,
    dtype: str | None,
    quantize: str | None,
    cores: int | None,
    scopes: list[str] | None,
) -> dict[str, Any]:
    settings = {"target": target, "dtype": dtype, "quantize": quantize, "cores": cores}
    return {**settings, "superkernels": scopes or ()}


def _compile(status: Status, model: str, **options: Any) -> Program:
    status.say(f"loading {model}")
    from .compiler import compile

    return compile(model, on_pass=lambda step: status.say(f"compiling: {step.name}"), **options)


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
) -> None:
    """Write a model's IR, which `sfumato run` runs. --dim fixes a dimension for good."""
    from . import files
    from .progress import Status

    files.check_writable(output)
    with Status() as status:
        options = _options(target, dtype, quantize, cores, scopes)
        program = _compile(
            status, model, disable=disable or (), dims=_dimensions(dims), to=to, **options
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
    error: Annotated[
        bool, typer.Option("--error", help="Also run without --quantize, and compare the outputs.")
    ] = False,
    against: Annotated[
        str | None, typer.Option(metavar="MODEL", help="The same, against another model.")
    ] = None,
    target: Target = None,
    dtype: Dtype = None,
    quantize: Quantize = None,
    cores: Cores = None,
    dims: Dims = None,
    disable: Disable = None,
    scopes: Scopes = None,
) -> None:
    """Compile a model, then compute its values, check it for races and time it."""
    from ..dialects import binding, interface
    from . import files
    from .against import measure, print_against
    from .compiler import choose
    from .progress import Status
    from .summary import print_summary, standard_output

    if time_only and output is not None:
        raise InputError("--time-only computes no values, so there is nothing for --output")
    if error and quantize is None and against is None:
        raise InputError("--error needs --quantize; for a model that is quantised, use --against")
    if time_only and (error or against is not None):
        raise InputError("--time-only computes no values, so there is no error to report")
    for path in filter(None, (output, json_file)):
        files.check_writable(path)
    cache, dimensions = choose("cache state", cache, ("cold", "warm")), _dimensions(dims)
    arrays = files.read_arrays(inputs) if inputs is not None else None
    with Status() as status:
        options = _options(target, dtype, quantize, cores, scopes)
        program = _compile(status, model, disable=disable or (), **options)
        if arrays is not None:
            dimensions = binding.bind_inputs(program.module, arrays, dimensions)[1]
        elif not time_only:
            arrays = program.random_inputs(dimensions)
        status.start_simulating()
        comparison = None
        if arrays is None or time_only:
            report = program.time(dimensions, cache, status.counting("simulating kernel"))
        else:
            result = program.run(
                arrays, check, cache, status.counting("simulating kernel"), dimensions
            )
            report = result.report
            if output is not None:
                files.write_arrays(output, result.outputs)
            if error or against is not None:
                plain = {**options, "quantize": None, "disable": disable or ()}
                baseline = _compile(status, against or model, **plain).run(
                    arrays, False, cache, dims=dimensions
                )
                ports = interface.outputs(interface.entry_function(program.module))
                states = {port.name for port in ports if port.updates}
                comparison = measure(result, baseline, against or "the unquantised model", states)
    if json_file is not None:
        saved = report.to_dict() | ({"against": comparison.to_dict()} if comparison else {})
        files.write_text(json_file, json.dumps(saved, indent=2) + "\n")
    print_summary(report, standard_output())
    if comparison is not None:
        print_against(comparison, standard_output())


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
) -> None:
    """Time a model with each optimisation on and off."""
    from ..frontends.load import load
    from . import files
    from .compare import compare, print_comparison
    from .compiler import choose
    from .progress import Status
    from .summary import standard_output

    if json_file is not None:
        files.check_writable(json_file)
    cache, dimensions = choose("cache state", cache, ("cold", "warm")), _dimensions(dims)
    with Status() as status:
        status.say(f"loading {model}")
        options = _options(target, dtype, quantize, cores, scopes)
        comparison = compare(
            load(model), dimensions, cache, options, disable or (), sensitivity, status.say
        )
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
) -> None:
    """Continue prompts greedily on the simulated chip, with one launch for each token."""
    from . import files
    from .transcript import generate_aloud, print_timing

    if json_file is not None:
        files.check_writable(json_file)
    options = _options(target, dtype, quantize, cores, scopes)
    generation = generate_aloud(
        model,
        prompts,
        max_new_tokens=max_new_tokens,
        chat=chat,
        check=check,
        dims=_dimensions(dims),
        disable=disable or (),
        **options,
    )
    if json_file is not None:
        files.write_text(json_file, json.dumps(generation.to_dict(), indent=2) + "\n")
    print_timing(generation)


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
    from .calibration.command import calibrate

    calibrate(measured, target, chip, op or (), output, plot, json_file, long)


def main() -> None:
    with reporting_errors():
        app()
