"""Stops a run that would pass the limit on instructions, as soon as its loops show that."""

from typing import Any

import numpy as np

from ..dialects.diagnostics import InputError, place
from .decode import Code
from .engine import codes as c
from .engine.records import Machine

MAX_INSTRUCTIONS = 2 * 10**9
_MARGIN = 100
"""An inner loop may be shorter on later trips, so a nest must look this many times too long."""


class LoopWatch:
    def __init__(self, code: Code, machine: Machine):
        self.code, self.machine = code, machine
        jumps: Any = np.flatnonzero(code.steps["operation"] == c.JUMP)
        self.ends = jumps[code.steps["result"][jumps] < jumps]
        self.tops = code.steps["result"][self.ends]

    def check(self) -> None:
        cores: Any = self.machine.cores
        running = np.flatnonzero(cores["active"] > cores["finished"])
        is_over = self.machine.progress["steps"][0] > MAX_INSTRUCTIONS
        # The core that the sequencer has just paused, or else any.
        for core in [*self.machine.ready[: self.machine.progress["ready"][0]][-1:], *running[:1]]:
            pc, registers = cores["pc"][core], self.machine.registers[core]
            loops = self.code.steps[np.sort(self.tops[(self.tops <= pc) & (pc <= self.ends)])]
            trips = [
                max(int(registers[x["b"]]) - int(registers[x["a"]]), 1) / max(registers[x["c"]], 1)
                for x in loops
            ]
            nest = np.prod(np.maximum(trips, 1))
            if trips and (
                is_over or max(trips) > MAX_INSTRUCTIONS or nest > _MARGIN * MAX_INSTRUCTIONS
            ):
                loop = self.code.operations[int(loops[int(np.argmax(trips))]["site"])]
                raise InputError(
                    f"{place(loop)}: stopped in this loop, which has {max(trips):.0f} trips to go; "
                    f"the limit is {MAX_INSTRUCTIONS} instructions in one run"
                )
        if is_over:
            raise InputError(f"stopped at the limit of {MAX_INSTRUCTIONS} instructions in one run")
