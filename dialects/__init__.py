"""The dialects `graph`, `tile` and `aicore`, and `model`, which all three levels share."""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from . import aicore, graph, model, tile

__all__ = ["aicore", "graph", "model", "tile"]


def __getattr__(name: str) -> ModuleType:
    # Defining a dialect takes time, and most passes need only one.
    if name in __all__:
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
