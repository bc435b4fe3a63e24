"""xDSL's opt tool, with source lines in its errors and no tracebacks."""

import sys
from argparse import ArgumentParser
from pathlib import Path
from typing import IO

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass, PassPipeline
from xdsl.utils.exceptions import ArgSpecParseError, DiagnosticException
from xdsl.xdsl_opt_main import xDSLOptMain

from ..dialects.aicore import check_capacity
from ..dialects.verification import verify
from ..errors import InputError
from ..frontends.mlir import add_operations, parse
from ..passes.set_target import target_of
from . import files
from .plugins import Plugins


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
        report, verifies = self.pipeline.callback, not self.args.disable_verify
        self.args.disable_verify = True

        def between(before: ModulePass | None, module: ModuleOp, after: ModulePass | None) -> None:
            if verifies:
                verify(module)
                check_capacity(module, target_of(module))
            if report is not None:
                report(before, module, after)

        self.pipeline = PassPipeline(self.pipeline.passes, between)
        self.check = between

    def parse_chunk(self, chunk: IO[bytes], file_extension: str, start_offset: int = 0) -> ModuleOp:
        return parse(chunk.read(), self.get_input_name(), self.ctx, start_offset)

    def run(self) -> None:
        try:
            chunks, extension = self.prepare_input()
        except OSError as error:
            raise InputError(f"cannot read {self.args.input_file}: {error.strerror}") from None
        except ValueError:
            raise InputError(
                f"cannot tell what {self.args.input_file} is: IR text ends in .mlir"
            ) from None
        results: list[str] = []
        for chunk, offset in chunks:
            try:
                with chunk:
                    module = self.parse_chunk(chunk, extension, offset)
                if not self.pipeline.passes:
                    self.check(None, module, None)
                self.apply_passes(module)
                results.append(self.output_resulting_program(module))
            except (InputError, DiagnosticException) as error:
                if not (self.args.verify_diagnostics or self.args.parsing_diagnostics):
                    raise InputError(str(error)) from None
                results.append(f"error: {error}\n")
        text = "// -----\n".join(results)
        if self.args.output_file is None:
            sys.stdout.write(text)
        else:
            files.write_text(Path(self.args.output_file), text)
