"""Rolls statements that repeat, as those of a model's layers do, into loops.

The parts that may differ between two repeats are marked as holes. Statements are alike if their
text is the same outside the holes. A hole's column is what it holds in each repeat.

    Add(weights[0]);             for (int64_t repeat = 0; repeat < 3; ++repeat) {
    Add(weights[2]);      ->         Add(weights[repeat * 2]);
    Add(weights[4]);             }
"""

import itertools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from operator import itemgetter

import numpy as np

from .expressions import Expression
from .text import block, comment

_HOLE = re.compile("\x01([^\x01]*)\x01")
_NUMBERED = re.compile(r"(\w+\[|)(\d+)(\]|)")
_MAX_PERIOD = 2000
_MIN_STATEMENTS_SAVED = 4

Fill = Callable[[Sequence[str]], str]
"""Gives the text for a hole from its column. Outside a loop, a column has one entry."""


@dataclass(frozen=True)
class Statement:
    lines: Sequence[str]
    comment: Sequence[str] = field(default=())
    """It does not count when statements are compared. A loop shows that of its first repeat."""

    @property
    def pattern(self) -> str:
        return _HOLE.sub("\x01", "\n".join(self.lines))

    @property
    def holes(self) -> list[str]:
        return _HOLE.findall("\n".join(self.lines))


def hole(text: object) -> str:
    return f"\x01{text}\x01"


def loop(count: int, body: Sequence[str]) -> list[str]:
    return block(f"for (int64_t repeat = 0; repeat < {count}; ++repeat)", body)


def formula(column: Sequence[str]) -> str | None:
    """One text for a column that stays the same, or whose number or index rises in even steps."""
    if len(set(column)) == 1:
        return column[0]
    matches = [match for entry in column if (match := _NUMBERED.fullmatch(entry))]
    if len(matches) < len(column) or len({match[1] for match in matches}) > 1:
        return None
    numbers = [int(match[2]) for match in matches]
    steps = {b - a for a, b in itertools.pairwise(numbers)}
    if len(steps) > 1:
        return None
    before, _, after = matches[0].groups()
    index = Expression("repeat") * steps.pop() + numbers[0]
    return f"{before}{index}{after}" if before else f"({index})"


def listed(statements: Sequence[Statement], fill: Fill = itemgetter(0)) -> list[str]:
    """Their lines, with no loop."""
    return [line for statement in statements for line in _filled([statement], fill)]


def rolled(statements: Sequence[Statement], fill: Fill) -> list[str]:
    numbers: dict[str, int] = {}
    patterns = [numbers.setdefault(x.pattern, len(numbers)) for x in statements]
    found = _best_repetition(patterns)
    if found is None:
        return listed(statements, fill)
    start, period, count = found
    stop = start + period * count
    before = rolled(statements[:start], fill)
    body: list[str] = []
    if any(statement.comment for statement in statements[start : start + period]):
        body += comment("The comments name the nodes of the first repeat.")
    for first in range(start, start + period):
        body += _filled(statements[first:stop:period], fill)
    return [*before, *loop(count, body), *rolled(statements[stop:], fill)]


def _filled(repeats: Sequence[Statement], fill: Fill) -> list[str]:
    columns = iter(zip(*(statement.holes for statement in repeats), strict=True))
    lines = [_HOLE.sub(lambda _: fill(next(columns)), line) for line in repeats[0].lines]
    return [*repeats[0].comment, *lines]


def _best_repetition(patterns: Sequence[int]) -> tuple[int, int, int] | None:
    """The start, period and count of the repetition whose loop saves the most statements."""
    array = np.array(patterns)
    best = None
    most_saved = _MIN_STATEMENTS_SAVED - 1
    for period in range(1, min(len(array) // 2, _MAX_PERIOD) + 1):
        # Between two neighbouring breaks, each statement is like the one a period later.
        breaks = np.flatnonzero(np.r_[True, array[:-period] != array[period:], True])
        lengths = np.diff(breaks) - 1
        longest = int(lengths.argmax())
        saved = int(lengths[longest]) // period * period
        if saved > most_saved:
            most_saved = saved
            best = int(breaks[longest]), period, saved // period + 1
    return best
