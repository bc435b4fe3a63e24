"""The options that several commands share."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

from ..shared_options import Shared

Source = Annotated[
    str,
    typer.Argument(
        metavar="MODEL", help="An .onnx, .mlir or .pt2 file, a model folder or a hub id."
    ),
]
Target = Annotated[
    str | None,
    typer.Option(
        metavar="CHIP", help="910b1 to 910b4, 310p, 950, a3, or a TOML file. Default: 910b2."
    ),
]
Dtype = Annotated[
    str | None, typer.Option(metavar="TYPE", help="Store floats as f32, f16 or bf16.")
]
Quantize = Annotated[
    str | None, typer.Option(metavar="SCHEME", help="Quantise weights: w8a16, w8a8, fp8 or w4a16.")
]
KvDtype = Annotated[
    str | None, typer.Option(metavar="TYPE", help="Store a language model's cache as i8.")
]
Cores = Annotated[
    int | None, typer.Option(metavar="N", help="Use only N cube cores and their vector cores.")
]
Chips = Annotated[int | None, typer.Option(metavar="N", help="Split the model over N chips.")]
Tp = Annotated[
    int | None,
    typer.Option(metavar="N", help="The chips of one replica. Default: all of --chips."),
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
PluginFiles = Annotated[
    list[Path] | None,
    typer.Option("--plugin", metavar="FILE.py", help="Add its passes, operations and families."),
]
Operations = Annotated[
    list[str] | None,
    typer.Option(
        "--operation", metavar="TYPE=FILE.mlir", help="Define an ONNX type by graph or tile IR."
    ),
]
Constants = Annotated[
    Path | None, typer.Option(metavar="FILE.npz", help="Bind these inputs of an ONNX model.")
]
TuningFile = Annotated[
    Path | None, typer.Option("--tuning", metavar="TUNED.json", help="From `sfumato tune`.")
]
Choose = Annotated[
    list[str] | None,
    typer.Option(metavar="KERNEL:KEY=N", help="Set one kernel's tile=AxB, cores=N or slots=N."),
]
Reset = Annotated[
    list[str] | None,
    typer.Option(metavar="WHAT", help="Drop the IR's own schedules, or its addresses in UB."),
]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="A Dask scheduler. Default: a local cluster.")
]
LocalWorkers = Annotated[
    int | None,
    typer.Option("--workers", metavar="N", help="Of the local cluster. Default: one a processor."),
]


PrintPipeline = Annotated[
    bool, typer.Option("--print-pipeline", help="Print the passes, as `sfumato-opt -p` takes them.")
]
PrintIrAfter = Annotated[
    list[str] | None, typer.Option(metavar="PASS", help="Print the IR after this pass, or `all`.")
]
TimePasses = Annotated[bool, typer.Option("--time-passes", help="Print each pass's own time.")]

_SHARED: dict[str, Any] = {
    "target": Target,
    "dtype": Dtype,
    "quantize": Quantize,
    "kv_dtype": KvDtype,
    "cores": Cores,
    "chips": Chips,
    "tp": Tp,
    "disable": Disable,
    "scopes": Scopes,
    "plugin_files": PluginFiles,
    "operations": Operations,
    "constants": Constants,
}
_Command = Callable[..., None]


def with_shared_options(*, without: tuple[str, ...] = ()) -> Callable[[_Command], _Command]:
    """Show Typer an option for each field of `Shared`, in the place of the parameter `shared`."""
    names = [name for name in _SHARED if name not in without]
    added = [
        inspect.Parameter(
            name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=_SHARED[name]
        )
        for name in names
    ]

    def decorate(command: _Command) -> _Command:
        @wraps(command)
        def gathering(**arguments: Any) -> None:
            shared = Shared(**{name: arguments.pop(name) for name in names})
            command(shared=shared, **arguments)

        own = [x for x in inspect.signature(command).parameters.values() if x.name != "shared"]
        gathering.__dict__["__signature__"] = inspect.Signature([*own, *added])
        return gathering

    return decorate
