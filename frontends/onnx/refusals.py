"""The ways in which a converter gives up, other than on a node that is invalid."""

from ...errors import InputError


class NeedsSizes(Exception):
    """An operation cannot be converted while these dimensions are named."""


class Unsupported(InputError):
    """A node is refused, whatever the sizes of a run are."""


class BeyondChip(Unsupported):
    """A constant is of a type or a size that the chip cannot hold."""
