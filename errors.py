"""The two errors that sfumato reports. Anything else that escapes is a bug in sfumato."""

from collections.abc import Iterable
from typing import Literal

FaultKind = Literal[
    "race",
    "deadlock",
    "misused flag",
    "misused counter",
    "misused event",
    "bad access",
    "bad index",
    "bad operand",
    "integer overflow",
    "undefined value",
    "wrong value",
]


class InputError(Exception):
    """Something that the user gave is wrong or unsupported. The commands exit with status 2."""


class Fault(Exception):
    """The simulated program raced, deadlocked or made a bad access. The commands exit with 1."""

    def __init__(self, message: str, kind: FaultKind = "wrong value", places: Iterable[str] = ()):
        super().__init__(message)
        self.kind: FaultKind = kind
        self.places = tuple(places)
        """Where the instructions or the nodes that it names are. A race has the earlier first."""

    def within(self, context: str) -> "Fault":
        """The same fault, with a message that starts by saying which run it was."""
        return Fault(f"{context}: {self}", self.kind, self.places)


def first_line_of(error: BaseException) -> str:
    """A library's error may go on with a dump of the whole module."""
    lines = str(error).strip().splitlines()
    return lines[0] if lines else type(error).__name__
