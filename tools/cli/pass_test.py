"""The arguments of `sfumato test-pass`."""

from pathlib import Path
from typing import Annotated

import typer

from ...api.storage import files
from ...dialects.common.dimensions import parse_dimensions
from ...errors import Fault, InputError
from ..shared_options import Shared
from .options import Dims, with_shared_options


@with_shared_options()
def pass_test_command(
    shared: Shared,
    models: Annotated[
        list[str] | None, typer.Argument(metavar="[MODEL]...", help="Default: the built-in suite.")
    ] = None,
    dims: Dims = None,
    random_graphs: Annotated[
        int, typer.Option(metavar="N", help="How many the built-in suite has.")
    ] = 12,
    seed: Annotated[int, typer.Option(metavar="N", help="Of the first random graph.")] = 0,
    reduce: Annotated[
        bool, typer.Option(help="Save a small graph for each kind of failure.")
    ] = True,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", help="Where those graphs go.")
    ] = Path(),
    json_file: Annotated[
        Path | None, typer.Option("--json", metavar="FILE", help="Save the rows.")
    ] = None,
) -> None:
    """Judge a plugin's passes: their values, their races, and the time with and without them."""
    from ...api.pass_testing.judge_pass import judge_pass
    from ...api.pass_testing.judging import REFUSED
    from ..printing.pass_test import failures, print_pass_test
    from ..printing.summary import standard_output
    from ..progress import Status

    if not shared.plugin_files:
        raise InputError("name the plugin to judge, as in `--plugin my_pass.py`")
    files.check_outputs(json_file)
    files.protect(*shared.plugin_files)
    with Status() as status:
        results = judge_pass(
            models=[shared.load(source, status) for source in models or ()],
            dims=parse_dimensions(dims),
            random_graphs=random_graphs,
            seed=seed,
            output=output if reduce else None,
            on_progress=status.counting("model"),
            **shared.options,
        )
    if json_file is not None:
        files.write_json(json_file, results.to_dict())
    print_pass_test(results, standard_output())
    if failed := failures(results):
        summary = f"{len(failed)} of {len(results)} models fail with the plugins"
        faults = [row["verdict"] for row in failed if row["verdict"] != REFUSED]
        raise Fault(summary, faults[0]) if faults else InputError(summary)
