"""Registers the dialects and passes with xDSL, for `sfumato-opt` and plain `xdsl-opt` alike."""

from functools import partial

from xdsl.universe import Universe

from ..api.compiling.pass_names import PASSES, imported

DIALECTS = {"model": "Model", "graph": "Graph", "tile": "Tile", "aicore": "AICore"}

UNIVERSE = Universe(
    all_dialects={
        name: partial(imported, f"dialects.{name}.{value}") for name, value in DIALECTS.items()
    },
    all_passes=PASSES,
)
