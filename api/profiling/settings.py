"""How a profiled program was run, so that another program can be timed in the same way."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ...dialects.common.elements import Array

if TYPE_CHECKING:
    from ...runtime.reports.report import Report
    from ..program import Program


@dataclass(frozen=True)
class RunSettings:
    inputs: Mapping[str, Array] | None
    dims: Mapping[str, int]
    cache: str
    seed: int = 0
    skew: float = 0.0

    def time(self, program: Program, check: bool = False) -> Report:
        return program.time(
            self.dims, self.cache, inputs=self.inputs, seed=self.seed, skew=self.skew, check=check
        )

    def repeat(self, program: Program, computes_values: bool, check: bool) -> Report:
        """The report that the user would get, whether or not their run has a race check."""
        report = self.time(program, check)
        if computes_values and report.assumptions:
            # The time depends on values that a timing run lacks, such as a router's choices.
            inputs = self.inputs or program.random_inputs(self.dims, self.seed)
            return program.run(inputs, False, self.cache, dims=self.dims).report
        if check and not computes_values and report.chips > 1:
            return self.time(program)  # Without the check, one chip stands for all.
        return report
