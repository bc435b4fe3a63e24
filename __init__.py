"""sfumato: a research compiler and simulated chip for Huawei's Ascend NPUs.

docs/using.md lists the public names. Everything else is private.
"""

import importlib
from typing import TYPE_CHECKING, Any

from .frontends.triton.no_device import allow_autotune_without_a_device

if TYPE_CHECKING:
    from . import analysis, dialects, lowering, passes
    from .api.compiler import compile
    from .api.generation import Generation, generate
    from .api.profiling.advice import Advice
    from .api.profiling.profile import Profile
    from .api.program import Program, Result, Session
    from .api.simulating.launcher import simulate
    from .errors import Fault, InputError
    from .frontends.huggingface.decoder import Decoder
    from .frontends.huggingface.experts import Mixture
    from .frontends.load import load
    from .frontends.loaded import Model
    from .runtime.report import KernelReport, Report

__all__ = [
    "Advice",
    "Decoder",
    "Fault",
    "Generation",
    "InputError",
    "KernelReport",
    "Mixture",
    "Model",
    "Profile",
    "Program",
    "Report",
    "Result",
    "Session",
    "analysis",
    "compile",
    "dialects",
    "generate",
    "load",
    "lowering",
    "passes",
    "simulate",
]

# Imported on first use, so that the commands start quickly.
_HOMES = {
    "Fault": "errors",
    "InputError": "errors",
    "Decoder": "frontends.huggingface.decoder",
    "Mixture": "frontends.huggingface.experts",
    "load": "frontends.load",
    "Model": "frontends.loaded",
    "KernelReport": "runtime.report",
    "Report": "runtime.report",
    "compile": "api.compiler",
    "Program": "api.program",
    "Profile": "api.profiling.profile",
    "Advice": "api.profiling.advice",
    "Result": "api.program",
    "Session": "api.program",
    "Generation": "api.generation",
    "generate": "api.generation",
    "simulate": "api.simulating.launcher",
}


allow_autotune_without_a_device()


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(f"sfumato.{_HOMES[name]}"), name)
    if name in __all__:
        return importlib.import_module(f"sfumato.{name}")
    raise AttributeError(f"module 'sfumato' has no attribute '{name}'")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
