"""Rewrites within one level.

A pass is registered by its place: passes/graph/sink_concat.py defines `SinkConcatPass`, whose name
is `graph-sink-concat`. A pass with helpers of its own is a package of that name.
"""

import importlib
import pkgutil
from pathlib import Path
from typing import Any

_LEVELS = ("graph", "tile", "aicore", "superkernel")


def _modules() -> list[str]:
    folder = Path(__file__).parent
    found = [name for _, name, is_package in pkgutil.iter_modules([folder]) if not is_package]
    for level in _LEVELS:
        found += [f"{level}.{name}" for _, name, _ in pkgutil.iter_modules([folder / level])]
    return found


def _class_name(module: str) -> str:
    words = module.rpartition(".")[2].title().replace("_", "")
    return words.replace("Icache", "ICache") + "Pass"


_MODULE_OF = {_class_name(module): module for module in _modules()}
CLASS_NAMES = {
    module.replace(".", "-").replace("_", "-"): name for name, module in _MODULE_OF.items()
}
"""For each pass's name, that of its class."""
__all__ = sorted(_MODULE_OF)  # pyright: ignore[reportUnsupportedDunderAll]


def __getattr__(name: str) -> Any:
    """A pass is imported on first use, so that `sfumato-opt` loads only those that it runs."""
    if name not in _MODULE_OF:
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    return getattr(importlib.import_module(f"{__name__}.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
