"""The two errors that sfumato reports. Anything else that escapes is a bug in sfumato."""


class InputError(Exception):
    """Something that the user gave is wrong or unsupported. The commands exit with status 2."""


class Fault(Exception):
    """The simulated program raced, deadlocked or made a bad access. The commands exit with 1."""


def first_line_of(error: BaseException) -> str:
    """A library's error may go on with a dump of the whole module."""
    lines = str(error).strip().splitlines()
    return lines[0] if lines else type(error).__name__
