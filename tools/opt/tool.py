"""xDSL's opt tool, with source lines in its errors and no tracebacks."""

import sys
from argparse import ArgumentParser
from contextlib import suppress
from pathlib import Path
from typing import IO

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.utils.exceptions import ArgSpecParseError, DiagnosticException
from xdsl.xdsl_opt_main import xDSLOptMain

from ...analysis.module_target import target_name_of, target_of
from ...api.citation import version
from ...api.compiling.applying import PassRunner, verify_after
from ...api.compiling.inspection import Inspection
from ...api.compiling.plugins import Plugins
from ...api.storage import files
from ...dialects.aicore import check_capacity
from ...dialects.common.verification import verify
from ...dialects.model import interface
from ...errors import InputError, first_line_of
from ...frontends.any_mlir import parse
from ...frontends.excerpts import showing_source
from ...frontends.mlir import add_operations
from ...frontends.text_file import decoded
from ...targets import load_target
from ..universe import UNIVERSE
from .ascendc import AscendCTarget
from .expectations import unmet_expectations
from .listing import list_passes

_OWN_MEANINGS = {
    "verify_diagnostics": "Check the errors against the `expected-error` comments, as mlir-opt.",
    "parsing_diagnostics": "Print each chunk's error in the place of its IR, and exit with 0.",
    "passes": "The passes to apply, separated by commas. See --list-passes.",
}
"""The help for those of xDSL's flags that work differently here."""


class Opt(xDSLOptMain):
    def register_all_arguments(self, arg_parser: ArgumentParser) -> None:
        super().register_all_arguments(arg_parser)
        arg_parser.add_argument(
            "--plugin",
            action="append",
            type=Path,
            metavar="FILE.py",
            help="Also know the passes and operations that this file defines.",
        )
        arg_parser.add_argument(
            "--list-passes",
            action="store_true",
            help="Print sfumato's and the plugins' passes, with their options.",
        )
        arg_parser.add_argument(
            "--print-pipeline",
            action="store_true",
            help="Print the passes on standard error, with default-pipeline spelt out.",
        )
        arg_parser.add_argument(
            "--print-ir-after",
            action="append",
            metavar="PASS",
            help="Print the IR after this pass, or after `all`, on standard error.",
        )
        # It takes the place of the flag that prints xDSL's version.
        ours = arg_parser.add_argument_group(conflict_handler="resolve")
        ours.add_argument("-v", "--version", action="version", version=f"sfumato {version()}")
        for action in arg_parser._actions:  # pyright: ignore[reportPrivateUsage]
            action.help = _OWN_MEANINGS.get(action.dest, action.help)

    def register_all_targets(self) -> None:
        super().register_all_targets()
        self.available_targets[AscendCTarget.name] = lambda: AscendCTarget

    def setup_pipeline(self) -> None:
        plugins = Plugins.read(self.args.plugin)
        add_operations(self.ctx, plugins.ir_operations)
        self.plugin_passes = plugins.passes
        for step in plugins.passes:
            if step.name in self.available_passes:
                raise InputError(f"there is a pass named {step.name} already")
            self.register_pass(step.name, lambda step=step: step)
        try:
            super().setup_pipeline()
        except ArgSpecParseError as error:
            raise InputError(str(error)) from None
        except (ValueError, TypeError) as error:
            raise InputError(f"cannot build the pipeline '{self.args.passes}': {error}") from None

    def get_input_stream(self) -> tuple[IO[bytes], str]:
        stream, extension = super().get_input_stream()
        return stream, extension.lower()

    def apply_passes(self, prog: ModuleOp) -> None:
        if not self.args.disable_verify:
            verify(prog)
            check_capacity(prog, target_of(prog))
        after = self.args.print_ir_after or ()
        inspection = Inspection(self.args.print_pipeline, tuple(after), self.args.time_passes)
        PassRunner(self.ctx, inspection, after_pass=self._after_pass).run(
            self.pipeline.passes, prog
        )

    def _after_pass(self, step: ModulePass, module: ModuleOp) -> None:
        if self.args.print_between_passes:
            print(f"IR after {step.name}:\n{module}\n")
        if not self.args.disable_verify:
            verify_after(step, module)
            check_capacity(module, target_of(module))

    def output_resulting_program(self, prog: ModuleOp) -> str:
        if self.args.target in ("mlir", AscendCTarget.name):
            return super().output_resulting_program(prog)
        try:
            return super().output_resulting_program(prog)
        except (Exception, ArgSpecParseError) as error:  # xDSL's other printers know only its IR.
            raise InputError(
                f"cannot print this IR as {self.args.target}: {first_line_of(error)}"
            ) from None

    def run(self) -> None:
        if self.args.list_passes:
            ours = [load() for load in UNIVERSE.all_passes.values()]
            print(list_passes([*ours, *self.plugin_passes]))
            return
        output = None if self.args.output_file in (None, "-") else Path(self.args.output_file)
        files.protect(Path(self.args.input_file or "/dev/stdin"), *self.args.plugin or ())
        files.check_outputs(output)
        try:
            chunks, _ = self.prepare_input()
        except OSError as error:
            raise InputError(f"cannot read {self.args.input_file}: {error.strerror}") from None
        except ValueError:
            raise InputError(
                f"cannot tell what {self.args.input_file} is: IR text ends in .mlir"
            ) from None
        results: list[str] = []
        failures: list[str] = []
        for chunk, lines_before in chunks:
            with chunk:
                text = decoded(chunk.read(), self.get_input_name())
            result, unmet = self._outcome_of(text, lines_before)
            results.append(result)
            failures += unmet
        if failures:
            sys.exit("\n".join(f"error: {failure}" for failure in failures))
        printed = "// -----\n".join(results)
        if output is None:
            sys.stdout.write(printed)
        else:
            files.write_text(output, printed)

    def _outcome_of(self, text: str, lines_before: int) -> tuple[str, list[str]]:
        """What to print for one chunk, and how it fails `--verify-diagnostics`."""
        name = self.get_input_name()
        result = ""
        message = None
        with showing_source(text, name, lines_before):
            try:
                module = parse(text, name, self.ctx, lines_before)
                self._protect_files_of(module)
                self.apply_passes(module)
                self._protect_files_of(module)
                result = self.output_resulting_program(module)
            except (InputError, DiagnosticException) as error:
                if not (self.args.verify_diagnostics or self.args.parsing_diagnostics):
                    raise InputError(str(error)) from None
                message = str(error)
        if self.args.verify_diagnostics:
            return result, unmet_expectations(text, name, lines_before, message)
        return (result if message is None else f"error: {message}\n"), []

    def _protect_files_of(self, module: ModuleOp) -> None:
        """Declare the weights and the target file that the IR names as inputs."""
        weights = interface.text_of(module, interface.WEIGHTS)
        if weights is not None:
            files.protect(Path(self.args.input_file or "").parent / weights)
        target_files: tuple[Path, ...] = ()
        with suppress(InputError):  # Whatever needs the target reports what is wrong with it.
            target_files = load_target(target_name_of(module)).files
        files.protect(*target_files)
