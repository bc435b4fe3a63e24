"""Stops a run that would pass the limit on instructions, as soon as its loops show that."""

import math
from typing import Any

import numpy as np

from ..dialects import scalars
from ..dialects.diagnostics import InputError, place
from .decode import Code
from .engine import codes as c
from .engine.records import Machine

MAX_INSTRUCTIONS = 2 * 10**9
_MARGIN = 100
"""If an inner loop's trips change from one time to the next, its nest is stopped only once it looks
this many times too long."""
_BINARY = list(scalars.BINARY.values())

Known = dict[int, int]
"""The registers whose values are certain."""


class LoopWatch:
    def __init__(self, code: Code, machine: Machine):
        self.code = code
        self.machine = machine
        jumps: Any = np.flatnonzero(code.steps["operation"] == c.JUMP)
        self.ends = jumps[code.steps["result"][jumps] < jumps]
        self.tops = code.steps["result"][self.ends]

    def check(self) -> None:
        cores: Any = self.machine.cores
        running = np.flatnonzero(cores["active"] > cores["finished"]).tolist()
        done = int(self.machine.progress["steps"][0])
        certain = done
        suspected = 0
        longest: tuple[int, int] | None = None
        for core in running:
            pc = cores["pc"][core]
            tops = np.sort(self.tops[(self.tops <= pc) & (pc <= self.ends)]).tolist()
            registers = self.machine.registers[core]
            trips = [self._trips_after_this(top, registers) for top in tops]
            for top, count in zip(tops, trips, strict=True):
                longest = max(longest or (count, top), (count, top))
                if count:
                    certain += count * self._certain_steps_of_a_trip(top, registers)
            suspected = max(suspected, math.prod(count + 1 for count in trips))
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

    def _trips_after_this(self, top: int, registers: Any) -> int:
        counter, stop, step = (int(registers[self.code.steps[field][top]]) for field in "abc")
        return max(_trips(counter, stop, step) - 1, 0)

    def _certain_steps_of_a_trip(self, top: int, registers: Any) -> int:
        end = int(self.code.steps["result"][top])
        body = self.code.steps[top:end]
        read = np.unique(np.concatenate([body[field] for field in "abc"]))
        read = read[read < len(registers)]  # A call's operands are not all registers.
        known: Known = dict(zip(read.tolist(), registers[read].tolist(), strict=True))
        return self._count_trip(top, end, known)

    def _count_trip(self, top: int, end: int, known: Known) -> int:
        """The steps that any trip of the loop runs, whatever its counter is."""
        self._forget(top, end, known)
        return 1 + self._count(top + 1, end, dict(known))

    def _count(self, start: int, stop: int, known: Known) -> int:
        """The steps from `start` to `stop` that surely run. Branches count for nothing."""
        count = 0
        pc = start
        while pc < stop:
            operation, result, a, b, third = self.code.steps[pc].item()[:5]
            count += 1
            following = pc + 1
            if operation == c.EXIT_LOOP:
                following = result
                is_counted = a in known and b in known and third in known
                trips = _trips(known[a], known[b], known[third]) if is_counted else 0
                count += trips * self._count_trip(pc, following, known)
            elif operation == c.JUMP_UNLESS:
                following = self._end_of_branch(result)
                self._forget(pc, following, known)
            elif operation == c.MOVE and a in known:
                known[result] = known[a]
            elif operation <= c.GE and a in known and known.get(b):
                known[result] = _BINARY[operation](known[a], known[b])
            else:
                self._forget(pc, following, known)
            pc = following
        return count

    def _end_of_branch(self, otherwise: int) -> int:
        """If a branch has a second part, its first part ends in a jump over that."""
        last = self.code.steps[otherwise - 1]
        if last["operation"] == c.JUMP and last["result"] >= otherwise:
            return int(last["result"])
        return otherwise

    def _forget(self, start: int, stop: int, known: Known) -> None:
        steps = self.code.steps[start:stop]
        has_target = np.isin(steps["operation"], (c.JUMP, c.JUMP_UNLESS, c.EXIT_LOOP, c.CALL))
        # Register 0 holds the number 0, and stands in where a step has no result.
        for register in steps["result"][~has_target & (steps["result"] != 0)].tolist():
            known.pop(register, None)


def _trips(start: int, stop: int, step: int) -> int:
    return max((stop - start + step - 1) // step, 0) if step > 0 else 0
