"""Shows the line of IR text that an error is about."""

import re
from collections.abc import Generator, Iterable
from contextlib import contextmanager, suppress
from pathlib import Path

from ..errors import InputError
from .text_file import read_text

_WIDTH = 120
_CARET = re.compile(r"(?m)^ +\^$")
_PLACE = re.compile(r"(?:the pass '[^']*' left invalid IR: )?(.+?):(\d+):(\d+)\b")


@contextmanager
def showing_source(text: str, name: str, lines_before: int = 0) -> Generator[None]:
    """Add the source line and a caret to an error that starts with a place in the file `name`."""
    try:
        yield
    except InputError as error:
        place = _PLACE.match(str(error))
        if place is None or place[1] != name:
            raise
        raise _with_excerpt(error, text, int(place[2]) - lines_before, int(place[3])) from None


@contextmanager
def showing_source_of(paths: Iterable[Path]) -> Generator[None]:
    """The same for an error in any of these files, which is read only then."""
    try:
        yield
    except InputError as error:
        place = _PLACE.match(str(error))
        if place is None or Path(place[1]).resolve() not in map(Path.resolve, paths):
            raise
        text = ""
        with suppress(InputError):  # The file may be gone, and the first error matters more.
            text = read_text(Path(place[1]))
        raise _with_excerpt(error, text, int(place[2]), int(place[3])) from None


def _with_excerpt(error: InputError, text: str, line: int, column: int) -> InputError:
    lines = text.split("\n")
    if not text or not 0 < line <= len(lines) or _CARET.search(str(error)):
        return error
    headline, *rest = str(error).split("\n")
    return InputError("\n".join([headline, _excerpt(lines[line - 1], column - 1), *rest]))


def _excerpt(line: str, column: int) -> str:
    start = 0 if column < _WIDTH else column - _WIDTH // 2
    # A control character could move the terminal's cursor, and a tab would misplace the caret.
    shown = "".join(x if x.isprintable() else " " for x in line[start : start + _WIDTH])
    return f"  {shown.rstrip()}\n  {' ' * (column - start)}^"
