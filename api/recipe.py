"""How a program was compiled, so that a profile can show the steps and try other options."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp
    from xdsl.passes import ModulePass

    from .program import Program
    from .tuning.file import Tuning


@dataclass(frozen=True)
class Stages:
    """The model on its way down. A level above the one at which it was given is None."""

    steps: Sequence[ModulePass]
    graph: ModuleOp | None
    """With the schedules that were carried out."""
    tile: ModuleOp | None


@dataclass(frozen=True)
class Recipe:
    source: ModuleOp
    options: Mapping[str, Any]
    """The keywords of `compile` that differ from their defaults."""
    tuning: Tuning | None
    has_optional_plugins: bool
    """Whether plugins edit the pipeline, and define nothing that the model may need."""
    compile: Callable[..., Program]
    """Takes such keywords, and compiles the same model with them."""
    stages: Callable[[], Stages]
    """Runs the upper passes again, since keeping each stage would slow every compilation."""
