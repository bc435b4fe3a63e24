"""Shows the line of IR text that an error is about."""

import re
from collections.abc import Generator
from contextlib import contextmanager

from ..errors import InputError

_WIDTH = 120


@contextmanager
def showing_source(text: str, name: str, first_line: int = 0) -> Generator[None]:
    """Add the source line and a caret to an error that starts with a place in the file `name`."""
    try:
        yield
    except InputError as error:
        place = re.match(rf"{re.escape(name)}:(\d+):(\d+)\b", str(error))
        lines = text.split("\n")
        if place is None or not 0 < int(place[1]) - first_line <= len(lines):
            raise
        line = lines[int(place[1]) - first_line - 1]
        raise InputError(f"{error}\n{_excerpt(line, int(place[2]) - 1)}") from None


def _excerpt(line: str, column: int) -> str:
    start = 0 if column < _WIDTH else column - _WIDTH // 2
    # A control character could move the terminal's cursor, and a tab would misplace the caret.
    shown = "".join(x if x.isprintable() else " " for x in line[start : start + _WIDTH])
    return f"  {shown.rstrip()}\n  {' ' * (column - start)}^"
