"""A model with its options, in a form that a worker on another machine can compile and time."""

from __future__ import annotations

import hashlib
import io
import tempfile
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from xdsl.passes import ModulePass
from xdsl.printer import Printer

from ...dialects.common.elements import Array
from ...dialects.common.verification import verify
from ...dialects.model import interface
from ...errors import InputError
from ...frontends.custom import composites
from ...frontends.loaded import Model
from ...frontends.mlir import new_context
from ...frontends.parser import UnicodeParser
from ...frontends.weights_file import DIGEST
from ...lowering import default_pipeline
from ...passes.set_target import SetTargetPass
from ...targets import Target
from ...targets.loader import target_text
from ..compiler import compile
from ..compiling.plugins import Plugins
from ..program import Program
from ..storage.files import write_text
from .steering_weights import steering_weights


@dataclass(frozen=True)
class Bundle:
    """Timing reads no weights but those that may steer the program."""

    ir: str
    weights: Mapping[str, Array] = field(compare=False)
    plugins: Plugins
    digest: str
    """Of the weights, which cannot be compared directly."""

    @classmethod
    def of(cls, model: Model, plugins: Plugins, target: str, cores: int | None) -> Bundle:
        module = model.module.clone()
        text = io.StringIO()
        SetTargetPass(target, cores).apply(new_context(), module)
        for key in (interface.WEIGHTS, DIGEST, interface.TARGET):
            module.attributes.pop(key, None)
        Printer(text, print_debuginfo=True).print_op(module)
        weights: dict[str, Array] = {}
        with suppress(InputError):  # Timing needs no weights file.
            keys = sorted(key for key in steering_weights(module) if key in model.weights)
            weights = {key: model.weights[key] for key in keys}
        digest = hashlib.sha256(b"".join(array.tobytes() for array in weights.values()))
        return cls(text.getvalue(), weights, plugins, digest.hexdigest())


@dataclass(frozen=True)
class Job:
    bundle: Bundle
    target: str
    """A built-in chip's name, perhaps with changes, or the text of a target file."""
    dtype: str | None = None
    quantize: str | None = None
    cores: int | None = None
    disable: tuple[str, ...] = ()
    superkernels: tuple[str, ...] = ()
    cache: str = "cold"
    kv_dtype: str | None = None
    chips: int | None = None
    tp: int | None = None

    @property
    def plugins(self) -> Plugins:
        return self.bundle.plugins

    @property
    def is_built_in(self) -> bool:
        return "\n" not in self.target

    @property
    def model(self) -> Model:
        return _parsed(self.bundle)

    @property
    def options(self) -> dict[str, Any]:
        """For `compile`, in the process that asks."""
        return {
            "target": self.target if self.is_built_in else _target_file(self.target),
            "dtype": self.dtype,
            "quantize": self.quantize,
            "kv_dtype": self.kv_dtype,
            "cores": self.cores,
            "chips": self.chips,
            "tp": self.tp,
            "disable": self.disable,
            "superkernels": self.superkernels,
            "plugins": self.plugins,
        }

    @property
    def program(self) -> Program:
        """A worker keeps the last few that it has compiled."""
        return _compiled(self)

    def message_of(self, error: InputError) -> str:
        """A worker has the target in a file whose name means nothing to the user."""
        if self.is_built_in:
            return str(error)
        return str(error).replace(str(self.options["target"]), "the target")

    def pipeline(self, disable: Iterable[str]) -> list[ModulePass]:
        off = (*self.disable, *disable)
        target = self.options["target"]
        steps = default_pipeline(
            target,
            off,
            self.cores,
            self.superkernels,
            self.quantize,
            self.kv_dtype,
            self.chips,
            self.tp,
        )
        return self.plugins.edit(steps)


def portable(target: Target) -> str:
    return target_text(target) if target.files else target.name


@lru_cache(maxsize=2)
def _parsed(bundle: Bundle) -> Model:
    context = new_context(composites(bundle.plugins.operations))
    module = UnicodeParser(context, bundle.ir, "the model").parse_module()
    verify(module)
    return Model(module, bundle.weights)


@lru_cache(maxsize=4)
def _compiled(job: Job) -> Program:
    return compile(job.model, **job.options)


@cache
def _folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="sfumato-")


@cache
def _target_file(text: str) -> Path:
    path = Path(_folder().name, f"{hashlib.sha256(text.encode()).hexdigest()[:12]}.toml")
    write_text(path, text)
    return path


def can_be_checked(chips: int | None) -> bool:
    """Whether the race check covers a program on so many chips."""
    from ...runtime.checks.race_check import MAX_CHECKED_CHIPS  # numba is slow to import

    return (chips or 1) <= MAX_CHECKED_CHIPS
