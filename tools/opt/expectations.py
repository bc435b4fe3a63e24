"""Checks the `expected-error` comments of `--verify-diagnostics`, in mlir-opt's syntax."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from ...errors import InputError

_START = re.compile(r"//.*?\bexpected-(error|warning|note|remark)(?=-re\b|\s*[@{]|\s*$)")
_REST = re.compile(r"(-re)?\s*(?:@([+-]\d{1,9}|above|below|unknown))?\s*\{\{(.*)\}\}\s*$")


@dataclass(frozen=True)
class Expectation:
    written_on: int
    severity: str
    line: int | None
    """Where the diagnostic must be. None is for one that has no place in the file."""
    text: str
    pattern: re.Pattern[str]


def unmet_expectations(text: str, name: str, lines_before: int, error: str | None) -> list[str]:
    """A message for each expectation that `error` does not meet, and for an unexpected error.

    Compilation stops at its first error, so one chunk of IR can meet only one expectation.
    """
    expectations = _parse(text.split("\n"), name, lines_before)
    failures: list[str] = []
    if error is not None:
        place = re.search(rf"{re.escape(name)}:(\d+):\d+", error)
        line = None if place is None else int(place[1])
        met = [
            expectation
            for expectation in expectations
            if expectation.severity == "error"
            and expectation.line == line
            and expectation.pattern.search(error)
        ]
        if met:
            expectations.remove(met[0])
        else:
            failures.append(f"unexpected error: {error}")
    for unmet in expectations:
        where = "" if unmet.line is None else f" on line {unmet.line}"
        failures.append(
            f'{name}:{unmet.written_on}: expected {unmet.severity} "{unmet.text}" was not '
            f"produced{where}"
        )
    return failures


def _parse(lines: Sequence[str], name: str, lines_before: int) -> list[Expectation]:
    expectations: list[Expectation] = []
    for index, line in enumerate(lines):
        start = _START.search(line)
        if start is None:
            continue
        number = lines_before + index + 1
        rest = _REST.match(line, start.end())
        if rest is None:
            raise InputError(
                f"{name}:{number}: write an expectation as `// expected-error @+1 {{{{text}}}}`"
            )
        is_regex, designator, wanted = rest.groups()
        try:
            pattern = re.compile(_as_regex(wanted) if is_regex else re.escape(wanted))
        except re.error as reason:
            raise InputError(f"{name}:{number}: bad regular expression: {reason}") from None
        offset = _offset(lines, index, designator)
        target = None if offset is None else number + offset
        expectations.append(Expectation(number, start[1], target, wanted, pattern))
    return expectations


def _offset(lines: Sequence[str], index: int, designator: str | None) -> int | None:
    """The distance from the comment on `lines[index]` to the line that it is about."""
    if designator == "unknown":
        return None
    if designator not in ("above", "below"):
        return int(designator or 0)
    direction = 1 if designator == "below" else -1
    offset = direction
    while 0 <= index + offset < len(lines) and _START.search(lines[index + offset]):
        offset += direction
    return offset


def _as_regex(wanted: str) -> str:
    """In `expected-error-re`, only what stands in further double braces is a regular expression."""
    parts = re.split(r"\{\{(.*?)\}\}", wanted)
    return "".join(
        f"(?:{part})" if index % 2 else re.escape(part) for index, part in enumerate(parts)
    )
