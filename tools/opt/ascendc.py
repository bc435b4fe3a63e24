"""`sfumato-opt -t ascendc`."""

from dataclasses import dataclass
from typing import IO

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.utils.target import Target


@dataclass(frozen=True)
class AscendCTarget(Target):
    name = "ascendc"

    def emit(self, ctx: Context, module: ModuleOp, output: IO[str]) -> None:
        from ...lowering.aicore_to_ascendc.sources import kernel_source

        output.write(kernel_source(module))
