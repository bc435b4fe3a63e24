"""Registers the dialects and passes with xDSL, for `sfumato-opt` and plain `xdsl-opt` alike."""

import importlib
from collections.abc import Callable
from typing import Any

from xdsl.universe import Universe

from ..passes import CLASS_NAMES

DIALECTS = {"model": "Model", "graph": "Graph", "tile": "Tile", "aicore": "AICore"}
PASSES = {
    **{name: f"passes.{class_name}" for name, class_name in CLASS_NAMES.items()},
    "default-pipeline": "api.default_pipeline.DefaultPipelinePass",
    "convert-graph-to-tile": "lowering.graph_to_tile.convert.GraphToTilePass",
    "convert-tile-to-aicore": "lowering.tile_to_aicore.convert.TileToAICorePass",
}


def _loader(path: str) -> Callable[[], Any]:
    module, _, name = path.rpartition(".")
    return lambda: getattr(importlib.import_module(f"sfumato.{module}"), name)


UNIVERSE = Universe(
    all_dialects={name: _loader(f"dialects.{name}.{value}") for name, value in DIALECTS.items()},
    all_passes={name: _loader(path) for name, path in PASSES.items()},
)
