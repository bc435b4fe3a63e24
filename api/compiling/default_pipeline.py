from collections.abc import Sequence
from dataclasses import dataclass, replace

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ...dialects.common.dimensions import parse_dimensions
from ...lowering import GraphToTilePass, TileToAICorePass
from .applying import PipelinePass
from .options import Options
from .pipeline import passes_for


@dataclass(frozen=True)
class DefaultPipelinePass(PipelinePass):
    """Apply the passes of `sfumato compile`, from the level that the IR is at.

        sfumato-opt m.mlir -p 'default-pipeline{to=tile target="910b4" dims="batch=8","seq=128"}'

    The options mean what they mean to that command. `--print-pipeline` shows the passes.
    """

    name = "default-pipeline"

    to: str = "aicore"
    target: str | None = None
    dtype: str | None = None
    quantize: str | None = None
    disable: tuple[str, ...] = ()
    cores: int | None = None
    dims: tuple[str, ...] = ()
    superkernels: tuple[str, ...] = ()
    kv_dtype: str | None = None
    chips: int | None = None
    tp: int | None = None

    def expand(self, module: ModuleOp) -> list[ModulePass]:
        options = Options.checked(
            target=self.target,
            dtype=self.dtype,
            quantize=self.quantize,
            kv_dtype=self.kv_dtype,
            disable=self.disable,
            cores=self.cores,
            dims=parse_dimensions(self.dims),
            to=self.to,
            superkernels=self.superkernels,
            chips=self.chips,
            tp=self.tp,
        )
        return passes_for(module, options)


def spelt_out(steps: Sequence[ModulePass], module: ModuleOp, target: str) -> list[ModulePass]:
    """Puts its passes in the place of `default-pipeline`, so that a plugin can edit them.

    One that follows a lowering or another pipeline stays, since its passes depend on their result.
    """
    for at, step in enumerate(steps):
        if isinstance(step, DefaultPipelinePass):
            own = replace(step, target=step.target or target).expand(module)
            return [*steps[:at], *own, *steps[at + 1 :]]
        if isinstance(step, GraphToTilePass | TileToAICorePass):
            break
    return list(steps)
