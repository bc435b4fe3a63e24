"""The arguments of `sfumato conformance`."""

from pathlib import Path
from typing import Annotated

import typer

from ...api.storage import files
from ...targets import load_target
from .options import Target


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
    from ..conformance import conformance

    if target is not None:
        files.protect(*load_target(target).files)
    conformance(op or (), sample, output, target)
