"""A compiled program, and what running it gives."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from xdsl.dialects.builtin import ModuleOp

from ..analysis.module_target import target_of
from ..dialects.common.elements import Array
from ..dialects.model import interface
from ..errors import Fault, InputError
from ..frontends.torch_tensors import as_arrays, like_inputs
from .citation import citation
from .profiling.profile import Profile
from .profiling.settings import RunSettings
from .storage import files, npz
from .storage.saving import save_program

if TYPE_CHECKING:
    from ..dialects.model.memory import MemoryReport
    from ..frontends.huggingface.checkpoint import Checkpoint
    from ..runtime.executable import Executable
    from ..runtime.recording.recorder import Recorder
    from ..runtime.reports.report import Report
    from .recipe import Recipe
    from .specialising import Specialiser
    from .verifying.verifier import Verification


@dataclass(frozen=True)
class Result:
    outputs: dict[str, Array]
    """By the model's own names and types. They are torch's tensors if any input was one."""
    report: Report

    def _repr_html_(self) -> str:
        from ..runtime.reports.summary import report_html

        return report_html(self.report)


@dataclass(frozen=True)
class Execution:
    """A run with values, and the outcome of verifying it if that was asked for."""

    result: Result
    verification: Verification | None = None
    mismatch: Fault | None = None


class Program:
    """An aicore module with its weights. One program serves every size of its dimensions."""

    def __init__(
        self,
        module: ModuleOp,
        weights: Mapping[str, Array],
        checkpoint: Checkpoint | None = None,
        specialiser: Specialiser | None = None,
        source_files: Iterable[Path] = (),
        warnings: Iterable[str] = (),
        options: Mapping[str, object] | None = None,
        recipe: Recipe | None = None,
    ):
        self._recipe = recipe
        self._options = options or {}
        self._warnings = tuple(warnings)
        self.module = module
        self.weights = weights
        self.checkpoint = checkpoint
        self._specialiser = specialiser
        self.target = target_of(module)
        """As it is now. A later edit of its file does not change the program."""
        self.source_files = (*source_files, *self.target.files)
        """The files that it was made from, which nothing that it saves may replace."""

    def citation(self, **options: object) -> dict[str, Any]:
        """The version, the target's digest, and the options of `compile` with these of a run."""
        return citation({**self._options, **options}, self.target)

    def _for(
        self, inputs: Mapping[str, Array], dims: Mapping[str, int] | None
    ) -> tuple[Program, Mapping[str, Array]]:
        """The program that serves these inputs, and the inputs that it has not bound."""
        _expect_mapping(inputs, "inputs", "arrays")
        _expect_mapping(dims or {}, "dims", "sizes")
        inputs = as_arrays(inputs)
        if self._specialiser is None or not self._specialiser.is_needed(inputs, dims):
            return self, inputs
        return self._specialiser.program_for(inputs, dims or {})

    def specialised(self, inputs: Mapping[str, Array], dims: Mapping[str, int]) -> Program:
        """Itself, unless the model's operations depend on these. It is not public."""
        return self._for(inputs, dims)[0]

    def _expect_settled(self, takes_dims: bool = False) -> None:
        needs = self._specialiser and self._specialiser.model.needs
        if needs is not None and (needs.inputs or not takes_dims):
            raise needs.refusal()

    def _expect_one_chip(self, action: str) -> None:
        chips, _ = interface.chip_counts(self.module)
        if chips > 1:
            raise InputError(
                f"a program for {chips} chips cannot be {action}; compile it without --chips"
            )

    @cached_property
    def _executable(self) -> Executable:
        from ..runtime.executable import Executable  # numba is slow to import

        return Executable(self.module, self.target, self.weights, self._warnings)

    @cached_property
    def _reference(self) -> ModuleOp:
        from .verifying.verifier import reference_of

        return reference_of(self.module)

    def run(
        self,
        inputs: Mapping[str, Array],
        check: bool = True,
        cache: str = "cold",
        on_progress: Callable[[int, int], None] | None = None,
        dims: Mapping[str, int] | None = None,
        verify: bool = False,
        dump: str | os.PathLike[str] | None = None,
    ) -> Result:
        """Compute the outputs, check for races and time the run.

        Sizes come from the arrays, and `dims` gives those that no array shows. `verify` compares
        each kernel's results with the evaluator's, and raises a Fault that names the first to
        differ. `dump` saves every tensor in global memory to an .npz file, even if one does differ.
        """
        with files.tracking(*self.source_files):
            dump_path = None if dump is None else Path(dump)
            files.check_outputs(dump_path)
            run = self.execute(inputs, check, cache, on_progress, dims, verify, dump_path)
        if run.mismatch is not None:
            raise run.mismatch
        return run.result

    def execute(
        self,
        inputs: Mapping[str, Array],
        check: bool,
        cache: str,
        on_progress: Callable[[int, int], None] | None,
        dims: Mapping[str, int] | None,
        verify: bool = False,
        dump: Path | None = None,
        recorder: Recorder | None = None,
    ) -> Execution:
        """What `run`, `profile` and the command share. It is not public."""
        from ..runtime.captures import Captures

        program, arrays = self._for(inputs, dims)
        if verify or dump:
            program._expect_one_chip("verified" if verify else "dumped")
        reference = program._reference if verify else None
        captures = Captures() if verify or dump else None
        executable = program._executable
        outputs, report = executable.run(
            arrays, check, cache, on_progress, dims, None, recorder, captures
        )
        result = Result(like_inputs(outputs, inputs), report)
        if captures is not None and dump is not None:
            npz.write_arrays(dump, captures.by_name())
        if captures is None or reference is None:
            return Execution(result)
        from .verifying.verifier import verify_run

        try:
            passed = verify_run(
                program.module, reference, program.weights, program.target, captures
            )
        except Fault as mismatch:
            return Execution(result, mismatch=mismatch)
        return Execution(result, verification=passed)

    def session(self, check: bool = True) -> Session:
        self._expect_settled()
        return Session(self._executable, check)

    def time(
        self,
        dims: Mapping[str, int] | None = None,
        cache: str = "cold",
        on_progress: Callable[[int, int], None] | None = None,
        inputs: Mapping[str, Array] | None = None,
        recorder: Recorder | None = None,
        *,
        extrapolate: bool = False,
        seed: int = 0,
        skew: float = 0.0,
        check: bool = False,
    ) -> Report:
        """Time a run with only the values that steer the program. `check` adds the race check.

        The values come from `inputs`, or else from those of `random_inputs(dims, seed)`.
        A router's choices always come from `seed`, and `skew` makes some experts more popular.
        With `extrapolate`, only a few of the repeated layers are simulated.
        """
        from ..runtime.time_only.routing import Routing

        routing = Routing(seed, skew)
        if extrapolate and recorder is not None:
            raise InputError("a profile needs every layer, so it cannot be extrapolated")
        program, left = self._for({} if inputs is None else inputs, dims)
        given = None if inputs is None else left
        return program._executable.time(
            dims or {}, cache, on_progress, recorder, given, routing, extrapolate, check
        )

    def profile(
        self,
        inputs: Mapping[str, Array] | None = None,
        dims: Mapping[str, int] | None = None,
        check: bool = True,
        cache: str = "cold",
        on_progress: Callable[[int, int], None] | None = None,
    ) -> Profile:
        """As `run` or, without `inputs`, as `time`, but it also records what each pipe did."""
        from ..runtime.recording.recorder import Recorder

        recorder = Recorder()
        if inputs is None:
            result = Result({}, self.time(dims, cache, on_progress, recorder=recorder))
        else:
            result = self.execute(inputs, check, cache, on_progress, dims, recorder=recorder).result
        cited = self.citation(dims=result.report.dims, cache=cache)
        return self.profile_of(result, recorder, RunSettings(inputs, dims or {}, cache), cited)

    def profile_of(
        self, result: Result, recorder: Recorder, settings: RunSettings, cited: Mapping[str, Any]
    ) -> Profile:
        """What `profile` and the command share. It is not public."""
        recipe = self.specialised(settings.inputs or {}, settings.dims)._recipe
        return Profile(
            result.outputs, result.report, recorder, settings, recipe, cited, self.source_files
        )

    def memory(self, dims: Mapping[str, int] | None = None) -> MemoryReport:
        """What `report.memory` would be, without a run. It may be more than the chip has."""
        return self._for({}, dims)[0]._executable.memory_for(dims or {})

    def random_inputs(
        self, dims: Mapping[str, int] | None = None, seed: int = 0
    ) -> dict[str, Array]:
        from ..runtime.time_only.seeded import seeded_inputs

        self._expect_settled(takes_dims=True)
        # A size of 0, or one of 1 that broadcasts, may be valid only in a program for that run.
        is_settled = self._specialiser is None or self._specialiser.model.needs is None
        program = self._for({}, dims)[0] if is_settled and dims else self
        return seeded_inputs(program.module, dims or {}, seed)

    def save(self, path: str | os.PathLike[str], locations: bool = False) -> None:
        """Write the IR as text and, if it has weights, NAME.weights.safetensors beside it."""
        self._expect_settled()
        has_weights = self.checkpoint is None or self.checkpoint.has_weights
        weights = self.weights if has_weights else None
        save_program(self.module, weights, Path(path), locations, self.source_files)

    def emit(
        self,
        folder: str | os.PathLike[str],
        inputs: Mapping[str, Array] | None = None,
        dims: Mapping[str, int] | None = None,
    ) -> Report:
        """Write Ascend C for a 910B, with a host program, the weights and a sample.

        The sample is `inputs`, or else `random_inputs(dims)`, with the outputs of a checked run.
        It returns that run's report. It warns if the source does not serve other sizes too.
        """
        from ..lowering.aicore_to_ascendc.sources import expect_back_end
        from .emitting.folder import check_folder, write_folder
        from .emitting.project import project_contents

        expect_back_end(self.target)
        self._expect_one_chip("emitted")
        with files.tracking(*self.source_files):
            check_folder(Path(folder))
            program, inputs = self._for(
                self.random_inputs(dims) if inputs is None else inputs, dims
            )
            contents, report = project_contents(program._executable, inputs, dims)
            write_folder(Path(folder), contents)
        if program is not self:
            note = (
                "the model's operations depend on this sample, so the source serves only its shapes"
            )
            return replace(report, warnings=[*report.warnings, note])
        return report


class Session:
    """Runs of one program, between which its states and L2 stay on the simulated chip.

    A state starts out never written, unless a run is given it as an input.
    """

    def __init__(self, executable: Executable, check: bool):
        from ..runtime.state.device import Device

        self._executable = executable
        self._check = check
        self._device = Device()

    def run(
        self,
        inputs: Mapping[str, Array],
        dims: Mapping[str, int] | None = None,
        on_progress: Callable[[int, int], None] | None = None,
    ) -> Result:
        """As `Program.run`, but the result has no states. `dims` must give their sizes."""
        _expect_mapping(inputs, "inputs", "arrays")
        outputs, report = self._executable.run(
            as_arrays(inputs), self._check, "cold", on_progress, dims, self._device
        )
        return Result(like_inputs(outputs, inputs), report)

    @property
    def states(self) -> dict[str, Array]:
        """Copies. What was never written is NaN, or -1 for integers."""
        return self._executable.states_on(self._device)


def _expect_mapping(given: object, name: str, values: str) -> None:
    if not isinstance(given, Mapping):
        raise InputError(f"{name} must map names to {values}, not be a {type(given).__name__}")
