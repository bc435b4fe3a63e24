"""sfumato: a research compiler and simulated chip for Huawei's Ascend NPUs.

docs/using.md lists the public names. Everything else is private.
"""

import importlib
from typing import TYPE_CHECKING, Any

from .frontends.triton.no_device import allow_autotune_without_a_device

if TYPE_CHECKING:
    from . import analysis, dialects, lowering, passes
    from .api.compiler import compile
    from .api.generating.generation import Generation, generate
    from .api.pass_testing.judge_pass import judge_pass
    from .api.planning.plan import plan
    from .api.profiling.advising.advice import Advice
    from .api.profiling.profile import Profile
    from .api.program import Program, Result, Session
    from .api.simulating.launcher import simulate
    from .api.studies.comparing import compare
    from .api.studies.results import Results
    from .api.sweeping.sweep import sweep
    from .api.tuner.tune import tune
    from .errors import Fault, InputError
    from .frontends.building import ModelBuilder
    from .frontends.huggingface.decoder import Decoder
    from .frontends.huggingface.experts import Mixture
    from .frontends.load import load, parse
    from .frontends.loaded import Model
    from .runtime.reports.report import KernelReport, Report

__all__ = [
    "Advice",
    "Decoder",
    "Fault",
    "Generation",
    "InputError",
    "KernelReport",
    "Mixture",
    "Model",
    "ModelBuilder",
    "Profile",
    "Program",
    "Report",
    "Result",
    "Results",
    "Session",
    "analysis",
    "compare",
    "compile",
    "dialects",
    "generate",
    "judge_pass",
    "load",
    "lowering",
    "parse",
    "passes",
    "plan",
    "simulate",
    "sweep",
    "tune",
]

# Imported on first use, so that the commands start quickly.
_HOMES = {
    "judge_pass": "api.pass_testing.judge_pass",
    "plan": "api.planning.plan",
    "Results": "api.studies.results",
    "tune": "api.tuner.tune",
    "sweep": "api.sweeping.sweep",
    "compare": "api.studies.comparing",
    "ModelBuilder": "frontends.building",
    "parse": "frontends.load",
    "Fault": "errors",
    "InputError": "errors",
    "Decoder": "frontends.huggingface.decoder",
    "Mixture": "frontends.huggingface.experts",
    "load": "frontends.load",
    "Model": "frontends.loaded",
    "KernelReport": "runtime.reports.report",
    "Report": "runtime.reports.report",
    "compile": "api.compiler",
    "Program": "api.program",
    "Profile": "api.profiling.profile",
    "Advice": "api.profiling.advising.advice",
    "Result": "api.program",
    "Session": "api.program",
    "Generation": "api.generating.generation",
    "generate": "api.generating.generation",
    "simulate": "api.simulating.launcher",
}


allow_autotune_without_a_device()


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return importlib.import_module("sfumato.api.citation").version()
    if name in _HOMES:
        return getattr(importlib.import_module(f"sfumato.{_HOMES[name]}"), name)
    if name in __all__:
        return importlib.import_module(f"sfumato.{name}")
    raise AttributeError(f"module 'sfumato' has no attribute '{name}'")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
