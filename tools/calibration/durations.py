"""Reads a duration as a spreadsheet of any country writes it."""

import math
import re
from collections.abc import Iterable

_OTHER_MARK = {".": ",", ",": "."}
_AMBIGUOUS = re.compile(r"[1-9]\d{0,2}(?P<mark>[.,])\d{3}")
"""Its mark may be the decimal one, or separate thousands."""


def _compact(text: str) -> str:
    """The number without its unit, and without spaces or apostrophes between its digits."""
    return (
        re.sub(r"[\s'\u2019]", "", text)
        .lower()
        .replace("\u00b5", "u")
        .replace("\u03bc", "u")
        .removesuffix("us")
    )


def _value(number: str, mark: str) -> float | None:
    """What `number` means if `mark` is the decimal mark, or None if it is no number then."""
    separator = _OTHER_MARK[mark]
    grouped = rf"[1-9]\d{{0,2}}(?:[{separator}]\d{{2,3}})*[{separator}]\d{{3}}"
    if not re.fullmatch(
        rf"\+?(?=[{mark}]?\d)(?:{grouped}|\d*)(?:[{mark}]\d*)?(?:e[+-]?\d+)?", number
    ):
        return None
    return float(number.replace(separator, "").replace(mark, "."))


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The decimal mark that these cells show. It is a point if none does, and None if both do."""
    shown: set[str] = set()
    for number in map(_compact, cells):
        possible = [mark for mark in _OTHER_MARK if _value(number, mark) is not None]
        if len(possible) == 1:
            shown.update(possible)
    if len(shown) > 1:
        return None
    return shown.pop() if shown else "."


def parse_duration(text: str, mark: str | None) -> float:
    """`mark` is the file's decimal mark, which settles what 4,125 or 1.234 means."""
    number = _compact(text)
    ambiguous = _AMBIGUOUS.fullmatch(number)
    if ambiguous is not None and ambiguous["mark"] != mark:
        thousands = number.replace(ambiguous["mark"], "")
        decimal = f"{number.replace(ambiguous['mark'], mark or '.')}0"
        raise ValueError(f"the duration '{text}' is ambiguous; write {thousands} or {decimal}")
    value = _value(number, mark or ".")
    if value is None:
        value = _value(number, _OTHER_MARK[mark or "."])
    if value is None or not 0 < value < math.inf:
        raise ValueError(f"the duration '{text}' is not a positive number")
    return value
