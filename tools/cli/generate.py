"""The arguments of `sfumato generate`."""

from pathlib import Path
from typing import Annotated

import typer

from ...api.storage import files
from ...dialects.common.dimensions import parse_dimensions
from ..shared_options import Shared
from .options import Dims, TuningFile, with_shared_options


@with_shared_options(without=("operations", "constants"))
def generate_command(
    shared: Shared,
    model: Annotated[
        str,
        typer.Argument(metavar="MODEL", help="A language model's folder or hub id."),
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
    temperature: Annotated[
        float | None, typer.Option(metavar="T", help="Sample, from the scores over T. 0 is greedy.")
    ] = None,
    top_k: Annotated[
        int | None, typer.Option(metavar="K", help="Sample from the best K tokens. 0 keeps all.")
    ] = None,
    top_p: Annotated[
        float | None, typer.Option(metavar="P", help="Sample from the best that make up P.")
    ] = None,
    seed: Annotated[
        int | None, typer.Option(metavar="N", help="Sample with this seed. Default: a new one.")
    ] = None,
    check: Annotated[bool, typer.Option(help="Check for races and undefined values.")] = True,
    json_file: Annotated[
        Path | None,
        typer.Option("--json", metavar="FILE", help="Save the tokens, the text and the reports."),
    ] = None,
    dims: Dims = None,
    tuning: TuningFile = None,
) -> None:
    """Continue prompts on the simulated chip, with one launch for each token."""
    from ..transcript import generate_aloud, print_timing

    files.check_outputs(json_file)
    shared.protect(model)
    files.protect(tuning)
    generation = generate_aloud(
        model,
        prompts,
        shared.plugins.families,
        max_new_tokens=max_new_tokens,
        chat=chat,
        check=check,
        dims=parse_dimensions(dims),
        tuning=tuning,
        temperature=temperature,
        top_k=top_k,
        top_p=top_p,
        seed=seed,
        **shared.options,
    )
    if json_file is not None:
        files.write_json(json_file, generation.to_dict())
    print_timing(generation)
