"""Stops a run that would pass the limit on instructions, as soon as its loops show that."""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ...dialects.common import scalars
from ...dialects.common.control import early_exit
from ...dialects.common.diagnostics import InputError, place
from ..engine import codes as c
from ..engine.records import Machine
from ..program.decode import Code

MAX_INSTRUCTIONS = 2 * 10**9
_MARGIN = 100
"""If a nest's inner trip counts vary, it stops once their product is this many times the limit."""
_BINARY = list(scalars.BINARY.values())
_HAVE_A_TARGET = (c.JUMP, c.JUMP_UNLESS, c.EXIT_LOOP, c.CALL)
"""Their `result` is a step to go to, and not a register."""

Known = dict[int, int]
"""The registers whose values are certain."""


class _Step(NamedTuple):
    operation: int
    result: int
    a: int
    b: int
    c: int


class _Outlook(NamedTuple):
    """What one core still has to do in the loops that it is in."""

    loops: list[tuple[int, int]]
    """For each loop, its trips after the current one and its first step."""
    certain_steps: int
    nest_trips: int
    """The product of the loops' remaining trips."""


class LoopWatch:
    def __init__(self, code: Code, machine: Machine):
        self.code = code
        self.machine = machine
        jumps: Any = np.flatnonzero(code.steps["operation"] == c.JUMP)
        self.ends = jumps[code.steps["result"][jumps] < jumps]
        self.tops = code.steps["result"][self.ends]

    @cached_property
    def steps(self) -> list[_Step]:
        return [_Step(*step[:5]) for step in self.code.steps.tolist()]

    def check(self) -> None:
        cores: Any = self.machine.cores
        running = np.flatnonzero(cores["active"] > cores["finished"]).tolist()
        done = int(self.machine.progress["steps"][0])
        # The cores of one kind share the work evenly, so a first look at one of each will do.
        samples = {int(cores["unit"][core]): core for core in running}.values()
        outlooks = [self._outlook(core) for core in samples]
        if done + len(running) * sum(o.certain_steps for o in outlooks) > MAX_INSTRUCTIONS:
            outlooks = [self._outlook(core) for core in running]
        certain = done + sum(outlook.certain_steps for outlook in outlooks)
        suspected = max((outlook.nest_trips for outlook in outlooks), default=0)
        longest = max((loop for outlook in outlooks for loop in outlook.loops), default=None)
        if certain <= MAX_INSTRUCTIONS and suspected <= _MARGIN * MAX_INSTRUCTIONS:
            return
        limit = f"the limit is {MAX_INSTRUCTIONS} instructions in one run"
        if longest is None:
            raise InputError(f"stopped after {done} instructions; {limit}")
        count, top = longest
        loop = self.code.operations[int(self.code.steps["site"][top])]
        raise InputError(
            f"{place(loop)}: stopped in this loop, which has {count + 1} trips to go; {limit}"
        )

    def _outlook(self, core: int) -> _Outlook:
        pc = self.machine.cores["pc"][core]
        registers: list[int] = self.machine.registers[core].tolist()
        loops: list[tuple[int, int]] = []
        certain_steps = 0
        enclosing: list[int] = self.tops[(self.tops <= pc) & (pc <= self.ends)].tolist()
        for top in filter(self._runs_to_its_end, enclosing):
            head = self.steps[top]
            later_trips = max(
                _trips(registers[head.a], registers[head.b], registers[head.c]) - 1, 0
            )
            loops.append((later_trips, top))
            if later_trips:
                certain_steps += later_trips * self._count_trip(top, dict(enumerate(registers)))
        return _Outlook(loops, certain_steps, math.prod(trips + 1 for trips, _ in loops))

    def _runs_to_its_end(self, top: int) -> bool:
        return early_exit(self.code.operations[int(self.code.steps["site"][top])]) is None

    def _count_trip(self, top: int, known: Known) -> int:
        """The steps that any trip of the loop at `top` runs, whatever its counter is."""
        end = self.steps[top].result
        self._forget(top, end, known)
        count = 1 + self._count(top + 1, end, known)
        self._forget(top, end, known)
        return count

    def _count(self, start: int, stop: int, known: Known) -> int:
        """The steps from `start` to `stop` that surely run. Branches count for nothing."""
        count = 0
        pc = start
        while pc < stop:
            step = self.steps[pc]
            count += 1
            following = pc + 1
            if step.operation == c.EXIT_LOOP:
                following = step.result
                is_counted = step.a in known and step.b in known and step.c in known
                trips = 0
                if is_counted and self._runs_to_its_end(pc):
                    trips = _trips(known[step.a], known[step.b], known[step.c])
                count += trips * self._count_trip(pc, known)
            elif step.operation == c.JUMP_UNLESS:
                following = self._end_of_branch(step.result)
                self._forget(pc, following, known)
            elif step.operation == c.MOVE and step.a in known:
                known[step.result] = known[step.a]
            elif step.operation <= c.GE and step.a in known and known.get(step.b):
                # The second operand may be a divisor, so a 0 there counts as unknown.
                known[step.result] = _BINARY[step.operation](known[step.a], known[step.b])
            else:
                self._forget(pc, following, known)
            pc = following
        return count

    def _end_of_branch(self, otherwise: int) -> int:
        """If a branch has a second part, its first part ends in a jump over that."""
        last = self.steps[otherwise - 1]
        if last.operation == c.JUMP and last.result >= otherwise:
            return last.result
        return otherwise

    def _forget(self, start: int, stop: int, known: Known) -> None:
        """Drop the registers that these steps write. Register 0 stands in for no result."""
        for step in self.steps[start:stop]:
            if step.operation not in _HAVE_A_TARGET and step.result != 0:
                known.pop(step.result, None)


def _trips(start: int, stop: int, step: int) -> int:
    return max((stop - start + step - 1) // step, 0) if step > 0 else 0
