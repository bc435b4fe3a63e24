"""xDSL's opt tool, with source lines in its errors and no tracebacks."""

import sys
from argparse import ArgumentParser
from collections.abc import Generator
from contextlib import contextmanager, suppress
from itertools import pairwise
from pathlib import Path
from typing import IO

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.utils.exceptions import ArgSpecParseError, DiagnosticException
from xdsl.xdsl_opt_main import xDSLOptMain

from ...analysis.module_target import target_name_of, target_of
from ...api import files
from ...api.applying import recording_assumptions, verify_after
from ...dialects.aicore import check_capacity
from ...dialects.common.verification import verify
from ...dialects.model import interface
from ...errors import InputError
from ...frontends.excerpts import showing_source
from ...frontends.mlir import add_operations, decoded, parse
from ...targets import load_target
from ..plugins import Plugins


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

    def setup_pipeline(self) -> None:
        plugins = Plugins.read(self.args.plugin)
        add_operations(self.ctx, plugins.ir_operations)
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
        # xDSL's own verification would dump the whole module.
        self.verifies = not self.args.disable_verify
        self.args.disable_verify = True

    def get_input_stream(self) -> tuple[IO[bytes], str]:
        stream, extension = super().get_input_stream()
        return stream, extension.lower()

    def apply_passes(self, prog: ModuleOp) -> None:
        steps = self.pipeline.passes
        self._check(prog, None)
        for before, step in pairwise([None, *steps, None]):
            if self.pipeline.callback is not None:
                self.pipeline.callback(before, prog, step)
            if step is not None:
                with recording_assumptions(prog), _blaming_xdsl(step):
                    step.apply(self.ctx, prog)
                self._check(prog, step)

    def _check(self, module: ModuleOp, after: ModulePass | None) -> None:
        if not self.verifies:
            return
        if after is None:
            verify(module)
        else:
            verify_after(after, module)
        check_capacity(module, target_of(module))

    def output_resulting_program(self, prog: ModuleOp) -> str:
        if self.args.target == "mlir":
            return super().output_resulting_program(prog)
        try:
            return super().output_resulting_program(prog)
        except (Exception, ArgSpecParseError) as error:  # xDSL's other printers know only its IR.
            raise InputError(
                f"cannot print this IR as {self.args.target}: {_summary(error)}"
            ) from None

    def run(self) -> None:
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
        for chunk, first_line in chunks:
            with chunk:
                results.append(self._result_for(chunk.read(), first_line))
        text = "// -----\n".join(results)
        if output is None:
            sys.stdout.write(text)
        else:
            files.write_text(output, text)

    def _result_for(self, data: bytes, first_line: int) -> str:
        name = self.get_input_name()
        with showing_source(decoded(data, name), name, first_line):
            try:
                module = parse(data, name, self.ctx, first_line)
                self._protect_files_of(module)
                self.apply_passes(module)
                self._protect_files_of(module)
                return self.output_resulting_program(module)
            except (InputError, DiagnosticException) as error:
                if not (self.args.verify_diagnostics or self.args.parsing_diagnostics):
                    raise InputError(str(error)) from None
                return f"error: {error}\n"

    def _protect_files_of(self, module: ModuleOp) -> None:
        """Declare the weights and the target file that the IR names as inputs."""
        weights = interface.text_of(module, interface.WEIGHTS)
        if weights is not None:
            files.protect(Path(self.args.input_file or "").parent / weights)
        target_files: tuple[Path, ...] = ()
        with suppress(InputError):  # Whatever needs the target reports what is wrong with it.
            target_files = load_target(target_name_of(module)).files
        files.protect(*target_files)


def _summary(error: BaseException) -> str:
    lines = str(error).strip().splitlines()
    return lines[0] if lines else type(error).__name__


@contextmanager
def _blaming_xdsl(step: ModulePass) -> Generator[None]:
    """xDSL's own passes fail in many ways on IR that they were not written for."""
    try:
        yield
    except (InputError, DiagnosticException):
        raise
    except Exception as error:
        if not type(step).__module__.startswith("xdsl."):
            raise
        raise InputError(f"xDSL's pass '{step.name}' failed: {_summary(error)}") from None
