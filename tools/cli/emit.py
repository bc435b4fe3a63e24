"""The arguments of `sfumato emit`."""

from pathlib import Path
from typing import Annotated

import typer

from ...api.storage import files
from ...dialects.common.dimensions import parse_dimensions
from ..shared_options import Shared
from .options import Choose, Dims, Reset, Source, TuningFile, with_shared_options


@with_shared_options(without=("chips", "tp"))
def emit_command(
    shared: Shared,
    model: Source,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", help="A new or an empty folder.")
    ],
    inputs: Annotated[
        Path | None,
        typer.Option(metavar="IN.npz", help="The sample's inputs. Default: seeded random values."),
    ] = None,
    dims: Dims = None,
    tuning: TuningFile = None,
    choose: Choose = None,
    reset: Reset = None,
) -> None:
    """Write Ascend C for a 910B, with a host program and a sample. --dim sizes the sample."""
    from ...api.emitting.folder import check_folder
    from ...api.storage import npz
    from ...api.tuning.given import parse_flags
    from ...lowering.aicore_to_ascendc.sources import expect_back_end
    from ...targets import load_target
    from ..printing.summary import print_warnings, standard_output
    from ..progress import Status

    sizes = parse_dimensions(dims)
    files.protect(tuning)
    check_folder(output)
    arrays = None if inputs is None else npz.read_arrays(inputs)
    with Status() as status:
        loaded = shared.load(model, status)
        expect_back_end(load_target(shared.target_for(loaded)))
        choices = parse_flags(choose or ())
        program = shared.compile(loaded, status, tuning=tuning, choices=choices, reset=reset or ())
        status.start_simulating()
        status.say(f"simulating the sample, and writing {output}")
        report = program.emit(output, arrays, sizes)
    standard_output().print(
        f"Wrote {files.readable(str(output))} for {program.target.name}. The sample takes a "
        f"simulated {report.time_us:.2f} us with a warm L2, and has no race.",
        markup=False,
    )
    print_warnings(report.warnings)
