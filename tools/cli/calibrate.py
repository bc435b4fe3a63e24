"""The arguments of `sfumato calibrate`."""

from pathlib import Path
from typing import Annotated

import typer


def calibrate_command(
    measured: Annotated[
        Path,
        typer.Argument(
            metavar="MEASURED.csv",
            help="A table of shapes or collectives, or msprof's op_summary or kernel_details.",
        ),
    ],
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="TARGET.toml",
            help="Fit a target's constants, save it, and report held-out errors.",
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
        typer.Option(
            "--long", help="Include the largest attentions and collectives, which are slow."
        ),
    ] = False,
) -> None:
    """Compare simulated with measured kernel times, and fit a target to them."""
    from ..calibration.command import calibrate

    calibrate(measured, target, chip, op or (), output, plot, json_file, long)
