"""The `sfumato` command.

Each subcommand's file declares its arguments. It imports the code that does the work only when it
runs, so that `--help` and a mistyped option are quick.
"""

from typing import Annotated

import typer

from ...api.compiling.gc_thresholds import until_exit
from ...api.compiling.plugins import blaming_plugins
from ...api.storage import files
from ..exits import reporting_errors
from .calibrate import calibrate_command
from .compare import compare_command
from .compile import compile_command
from .conformance import conformance_command
from .emit import emit_command
from .generate import generate_command
from .pass_test import pass_test_command
from .plan import plan_command
from .run import run_command
from .sweep import sweep_command
from .tune import tune_command

app = typer.Typer(
    help="Compile a model for an Ascend NPU, and run, check and time it on a simulated chip.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from ...api.citation import version

        print(f"sfumato {version()}")
        raise typer.Exit


@app.callback()
def _own_options(  # pyright: ignore[reportUnusedFunction]
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    pass


app.command("compile")(compile_command)
app.command("run")(run_command)
app.command("emit")(emit_command)
app.command("compare")(compare_command)
app.command("generate")(generate_command)
app.command("tune")(tune_command)
app.command("sweep")(sweep_command)
app.command("test-pass")(pass_test_command)
app.command("plan")(plan_command)
app.command("conformance")(conformance_command)
app.command("calibrate")(calibrate_command)


def main() -> None:
    with until_exit(), reporting_errors(), blaming_plugins(), files.tracking():
        app()
