"""The kernels of benchmarks/published, whose authors published both their source and their times.

They have the authors' tiles, buffers and flags, so they test the simulator alone. The manifest in
that folder describes each field of a case.
"""

import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

from xdsl.dialects.builtin import ModuleOp

from ... import passes
from ...api.compiler import compile
from ...api.program import Program
from ...dialects.model import interface
from ...frontends.mlir import new_context
from ...runtime.engine import codes as c
from ...runtime.executable import Executable
from ...runtime.recording.recorder import Recorder
from ...runtime.reports.report import cores_of
from ...targets import Target, load_target

FOLDER = Path(__file__).parents[2] / "benchmarks" / "published"
_PIPES = {
    "aic_mac": (c.CUBE, c.M),
    "aic_scalar": (c.CUBE, c.S),
    "aic_mte1": (c.CUBE, c.MTE1),
    "aic_mte2": (c.CUBE, c.MTE2),
    "aic_fixpipe": (c.CUBE, c.FIX),
    "aiv_vec": (c.VECTOR, c.V),
    "aiv_scalar": (c.VECTOR, c.S),
    "aiv_mte2": (c.VECTOR, c.MTE2),
    "aiv_mte3": (c.VECTOR, c.MTE3),
}
"""The kind of core and the pipe that each of msprof's names stands for."""


@dataclass(frozen=True)
class Timing:
    time_us: float
    busy_us: Mapping[str, float]


@dataclass(frozen=True)
class Case:
    family: str
    name: str
    source: str
    file: str
    dims: Mapping[str, int]
    target: str
    cache: str
    time_us: float
    busy_us: Mapping[str, float] = field(default_factory=dict[str, float])
    baseline: Mapping[str, int] | None = None
    unit_flags: bool = False
    vector_cores: int | None = None
    improves_on: Sequence[str] = ()
    scored: bool = True

    @property
    def label(self) -> str:
        return f"{self.family}/{self.name}"

    def resized(self, **dims: int) -> "Case":
        return replace(self, dims={**self.dims, **dims})

    def program(self) -> Program:
        """The kernel in legal form, with the case's dimensions as its defaults."""
        program = compile(FOLDER / self.file, self.target)
        module = program.module
        if self.unit_flags:
            passes.UnitFlagsPass().apply(new_context(), module)
        interface.set_default_dimensions(
            module, {**interface.default_dimensions(module), **self.dims}
        )
        return program

    def simulate(self, target: Target | None = None) -> Timing:
        """What the authors' method of measuring would show, on their chip or on `target`."""
        target = target or load_target(self.target)
        timing = self.time(self.program().module, target)
        if self.baseline is None:
            return timing
        empty = self.time(self.resized(**self.baseline).program().module, target)
        busy_us = {name: us - empty.busy_us[name] for name, us in timing.busy_us.items()}
        return Timing(timing.time_us - empty.time_us, busy_us)

    def time(self, module: ModuleOp, target: Target) -> Timing:
        # A report merges the pipes that both kinds of core have, while a timeline keeps them apart.
        recorder = Recorder()
        report = Executable(module, target, {}).time({}, self.cache, recorder=recorder)
        (kernel,) = report.kernels
        cube_cores, vector_cores = cores_of(kernel.unit, kernel.blocks, target)
        cores = {c.CUBE: cube_cores, c.VECTOR: self.vector_cores or vector_cores}
        cycles = recorder.timelines[0].tasks["busy"].sum(axis=0).reshape(-1, c.PIPES)
        busy_us = {
            name: float(cycles[unit, pipe]) / cores[unit] / target.chip.clock_mhz
            for name, (unit, pipe) in _PIPES.items()
            if cores[unit]
        }
        return Timing(report.time_us, busy_us)


@cache
def cases() -> dict[str, Case]:
    """Every case by its label, in the manifest's order."""
    manifest = tomllib.loads((FOLDER / "manifest.toml").read_text(encoding="utf-8"))
    found = [_case(family, entry) for family in manifest["family"] for entry in family["case"]]
    return {case.label: case for case in found}


def _case(family: Mapping[str, Any], entry: Mapping[str, Any]) -> Case:
    fields: dict[str, Any] = {**family, **entry, "family": family["name"]}
    del fields["case"]
    fields["dims"] = {**family.get("dims", {}), **entry["dims"]}
    if shares := fields.pop("busy_share", None):
        fields["busy_us"] = {name: share * entry["time_us"] for name, share in shares.items()}
    return Case(**fields)
