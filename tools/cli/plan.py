"""The arguments of `sfumato plan`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from ...api.storage import files
from ..shared_options import Shared
from .options import LocalWorkers, Scheduler, with_shared_options

_Listed = list[str] | None


def _listed(name: str, metavar: str, help: str) -> Any:
    return typer.Option(name, metavar=metavar, help=help)


@with_shared_options(
    without=("target", "dtype", "quantize", "kv_dtype", "chips", "tp", "operations", "constants")
)
def plan_command(
    shared: Shared,
    model: Annotated[
        str, typer.Argument(metavar="MODEL", help="A config.json, its folder or a hub id.")
    ],
    prompt_tokens: Annotated[int, typer.Option(metavar="N", help="Of each request.")],
    new_tokens: Annotated[int, typer.Option(metavar="N", help="That each request generates.")],
    max_us_per_token: Annotated[
        float | None, typer.Option(metavar="T", help="The best row must meet it.")
    ] = None,
    max_us_to_first_token: Annotated[
        float | None, typer.Option(metavar="T", help="The same for the first token.")
    ] = None,
    batch: Annotated[
        _Listed, _listed("--batch", "N,N", "Default: 1, 2, 4 up to 256, and the largest that fits.")
    ] = None,
    target: Annotated[_Listed, _listed("--target", "A,B", "Chips or TOML files.")] = None,
    chips: Annotated[_Listed, _listed("--chips", "N,N", "Counts of chips.")] = None,
    tp: Annotated[_Listed, _listed("--tp", "N,N", "Chips of one replica.")] = None,
    dtype: Annotated[_Listed, _listed("--dtype", "A,B", "Storage types.")] = None,
    quantize: Annotated[_Listed, _listed("--quantize", "A,B", "Schemes, or none.")] = None,
    kv_dtype: Annotated[_Listed, _listed("--kv-dtype", "A,B", "i8, or none.")] = None,
    prefill_tokens: Annotated[
        int, typer.Option(metavar="N", help="The most tokens of prompts in one step.")
    ] = 4096,
    extrapolate: Annotated[
        bool, typer.Option(help="Time a long step from a few of its layers.")
    ] = True,
    json_file: Annotated[
        Path | None, typer.Option("--json", metavar="FILE", help="Save the rows and the best.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="TABLE.csv", help="Save the rows.")
    ] = None,
    plot: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Throughput against latency: .png, .svg or .pdf."),
    ] = None,
    scheduler: Scheduler = None,
    workers: LocalWorkers = None,
) -> None:
    """From a language model's config: which batches fit, how fast each is, and which is best."""
    from ...api.planning.plan import plan
    from ...api.studies.cluster import local_workers
    from ..printing.plan import print_plan
    from ..printing.summary import standard_output
    from ..progress import Status

    files.check_outputs(json_file, output)
    shared.protect(model)
    options = shared.options | {"target": target, "chips": chips, "tp": tp}
    options |= {"dtype": dtype, "quantize": quantize, "kv_dtype": kv_dtype}
    with files.together(), Status() as status:
        status.say("compiling, and finding the batches that fit")
        results = plan(
            model,
            prompt_tokens,
            new_tokens,
            batch=batch,
            max_us_per_token=max_us_per_token,
            max_us_to_first_token=max_us_to_first_token,
            prefill_tokens=prefill_tokens,
            extrapolate=extrapolate,
            plot=plot,
            scheduler=scheduler,
            workers=local_workers() if workers is None else workers,
            on_progress=status.counting("timing step"),
            **options,
        )
        if json_file is not None:
            files.write_json(json_file, results.to_dict())
        if output is not None:
            files.write_table(output, results)
    print_plan(results, standard_output())
