"""A compiled program, and what running it gives."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from xdsl.dialects.builtin import ModuleOp

from ..dialects.elements import Array
from ..errors import InputError
from ..passes.set_target import target_of
from .profiling.profile import Profile
from .saving import save_program

if TYPE_CHECKING:
    from ..frontends.llama.checkpoint import Checkpoint
    from ..runtime.executable import Executable
    from ..runtime.report import Report
    from .specialising import Specialiser


@dataclass(frozen=True)
class Result:
    outputs: dict[str, Array]
    """By the model's own names and types."""
    report: Report


class Program:
    """An aicore module with its weights. One program serves every size of its dimensions."""

    def __init__(
        self,
        module: ModuleOp,
        weights: Mapping[str, Array],
        checkpoint: Checkpoint | None = None,
        specialiser: Specialiser | None = None,
        source_files: Iterable[Path] = (),
    ):
        self.module, self.weights, self.checkpoint = module, weights, checkpoint
        self._specialiser = specialiser
        self.target = target_of(module)
        """As it is now. A later edit of its file does not change the program."""
        self.source_files = (*source_files, *self.target.files)
        """The files that it was made from, which nothing that it saves may replace."""

    def _for(
        self, inputs: Mapping[str, Array], dims: Mapping[str, int] | None
    ) -> tuple[Executable, Mapping[str, Array]]:
        _expect_mapping(inputs, "inputs", "arrays")
        _expect_mapping(dims or {}, "dims", "sizes")
        if self._specialiser is None or not self._specialiser.is_needed(inputs):
            return self._executable, inputs
        program, inputs = self._specialiser.program_for(inputs, dims or {})
        return program._executable, inputs

    def _expect_settled(self, takes_dims: bool = False) -> None:
        needs = self._specialiser and self._specialiser.model.needs
        if needs is not None and (needs.inputs or not takes_dims):
            raise needs.refusal()

    @cached_property
    def _executable(self) -> Executable:
        from ..runtime.executable import Executable  # numba is slow to import

        return Executable(self.module, self.target, self.weights)

    def run(
        self,
        inputs: Mapping[str, Array],
        check: bool = True,
        cache: str = "cold",
        on_progress: Callable[[int, int], None] | None = None,
        dims: Mapping[str, int] | None = None,
    ) -> Result:
        """Compute the outputs, check for races and time the run.

        Sizes come from the arrays, and `dims` gives those that no array shows.
        """
        executable, inputs = self._for(inputs, dims)
        return Result(*executable.run(inputs, check, cache, on_progress, dims))

    def session(self, check: bool = True) -> Session:
        self._expect_settled()
        return Session(self._executable, check)

    def time(
        self,
        dims: Mapping[str, int] | None = None,
        cache: str = "cold",
        on_progress: Callable[[int, int], None] | None = None,
    ) -> Report:
        """Time a run of these sizes, with no values, no weights and no race check."""
        return self._for({}, dims)[0].time(dims or {}, cache, on_progress)

    def profile(
        self,
        inputs: Mapping[str, Array] | None = None,
        dims: Mapping[str, int] | None = None,
        check: bool = True,
        cache: str = "cold",
        on_progress: Callable[[int, int], None] | None = None,
    ) -> Profile:
        """As `run` or, without `inputs`, as `time`, but it also records what each pipe did."""
        from ..runtime.timeline import Timeline

        (executable, left), timeline = self._for({} if inputs is None else inputs, dims), Timeline()
        if inputs is None:
            return Profile({}, executable.time(dims or {}, cache, on_progress, timeline), timeline)
        outputs, report = executable.run(left, check, cache, on_progress, dims, None, timeline)
        return Profile(outputs, report, timeline)

    def random_inputs(
        self, dims: Mapping[str, int] | None = None, seed: int = 0
    ) -> dict[str, Array]:
        from ..runtime.seeded import seeded_inputs

        self._expect_settled(takes_dims=True)
        return seeded_inputs(self.module, dims or {}, seed)

    def save(self, path: str | os.PathLike[str], locations: bool = False) -> None:
        """Write the IR as text and, if it has weights, NAME.weights.safetensors beside it."""
        self._expect_settled()
        has_weights = self.checkpoint is None or self.checkpoint.has_weights
        weights = self.weights if has_weights else None
        save_program(self.module, weights, Path(path), locations, self.source_files)


class Session:
    """Runs of one program, between which its states and L2 stay on the simulated chip.

    A state starts out never written, unless a run is given it as an input.
    """

    def __init__(self, executable: Executable, check: bool):
        from ..runtime.device import Device

        self._executable, self._check, self._device = executable, check, Device()

    def run(
        self,
        inputs: Mapping[str, Array],
        dims: Mapping[str, int] | None = None,
        on_progress: Callable[[int, int], None] | None = None,
    ) -> Result:
        """As `Program.run`, but the result has no states. `dims` must give their sizes."""
        _expect_mapping(inputs, "inputs", "arrays")
        return Result(
            *self._executable.run(inputs, self._check, "cold", on_progress, dims, self._device)
        )

    @property
    def states(self) -> dict[str, Array]:
        """Copies. What was never written is NaN, or -1 for integers."""
        return {name: state.values.copy() for name, state in self._device.states.items()}


def _expect_mapping(given: object, name: str, values: str) -> None:
    if not isinstance(given, Mapping):
        raise InputError(f"{name} must map names to {values}, not be a {type(given).__name__}")
