"""Rewrites between levels, and the default pipeline."""

from .graph_to_tile.convert import GraphToTilePass
from .pipeline import SWITCHES, default_pipeline
from .tile_to_aicore.convert import TileToAICorePass

__all__ = ["SWITCHES", "GraphToTilePass", "TileToAICorePass", "default_pipeline"]
