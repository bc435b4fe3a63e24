"""The arguments of `sfumato compare`."""

from pathlib import Path
from typing import Annotated

import typer

from ...api.storage import files
from ...dialects.common.dimensions import parse_dimensions
from ..shared_options import Shared
from .options import Cache, Dims, Source, with_shared_options


@with_shared_options()
def compare_command(
    shared: Shared,
    model: Source,
    json_file: Annotated[
        Path | None, typer.Option("--json", metavar="FILE", help="Save the whole comparison.")
    ] = None,
    sensitivity: Annotated[
        bool, typer.Option(help="Also halve and double the constants that each gain rests on.")
    ] = True,
    cache: Cache = "cold",
    dims: Dims = None,
) -> None:
    """Time a model with each optimisation on and off."""
    from ...api.studies.comparing import compare
    from ..printing.comparison import print_comparison
    from ..printing.summary import standard_output
    from ..progress import Status

    files.check_outputs(json_file)
    dimensions = parse_dimensions(dims)
    with Status() as status:
        comparison = compare(
            shared.load(model, status),
            dimensions,
            cache=cache,
            sensitivity=sensitivity,
            on_progress=status.counting("switch"),
            **shared.options,
        )
    if json_file is not None:
        files.write_json(json_file, comparison.to_dict())
    print_comparison(comparison, standard_output())
