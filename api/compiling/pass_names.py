"""Every pass by its name, and a pipeline from its text."""

import importlib
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from xdsl.passes import ModulePass, PassPipeline
from xdsl.utils.exceptions import ArgSpecParseError

from ...errors import InputError
from ...passes import CLASS_NAMES

_PATHS = {
    **{name: f"passes.{class_name}" for name, class_name in CLASS_NAMES.items()},
    "default-pipeline": "api.compiling.default_pipeline.DefaultPipelinePass",
    "convert-stablehlo-to-graph": "frontends.stablehlo.convert.StableHloToGraphPass",
    "convert-graph-to-tile": "lowering.graph_to_tile.convert.GraphToTilePass",
    "convert-tile-to-aicore": "lowering.tile_to_aicore.convert.TileToAICorePass",
}


def imported(path: str) -> Any:
    """What a dotted path within sfumato names."""
    module, _, name = path.rpartition(".")
    return getattr(importlib.import_module(f"sfumato.{module}"), name)


PASSES: dict[str, Callable[[], type[ModulePass]]] = {
    name: partial(imported, path) for name, path in _PATHS.items()
}
"""A pass is imported only when it is asked for."""


def parse_pipeline(text: str, further: Iterable[type[ModulePass]] = ()) -> list[ModulePass]:
    """As `sfumato-opt -p` reads it, with xDSL's own passes and the `further` ones."""
    from xdsl.transforms import get_all_passes

    known = get_all_passes() | PASSES
    for step in further:
        known[step.name] = lambda step=step: step
    try:
        return list(PassPipeline.parse_spec(known, text).passes)
    except ArgSpecParseError as error:
        raise InputError(str(error)) from None
    except (ValueError, TypeError) as error:
        raise InputError(f"cannot build the pipeline '{text}': {error}") from None
