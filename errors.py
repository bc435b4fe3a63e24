"""The two errors that sfumato reports. Anything else that escapes is a bug in sfumato."""


class InputError(Exception):
    """Something that the user gave is wrong or unsupported. The commands exit with status 2."""


class Fault(Exception):
    """The simulated program raced, deadlocked or made a bad access. The commands exit with 1."""
