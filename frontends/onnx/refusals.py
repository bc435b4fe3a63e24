"""The ways in which a converter gives up, other than on a node that is invalid."""

from ...errors import InputError


class NeedsSizes(Exception):
    """An operation cannot be converted while these dimensions are named."""


class Unsupported(InputError):
    """A node is refused, whatever the sizes of a run are."""


class BeyondChip(Unsupported):
    """A constant is of a type or a size that the chip cannot hold."""


class RefusedNodes(InputError):
    """All the nodes of a graph that cannot be converted."""

    def __init__(self, reasons: list[str], unknown: dict[str, list[str]]):
        """`unknown` describes the nodes of each operation that has no converter."""
        self.reasons = reasons
        self.unknown = unknown
        kinds = [f"{kind}: {', '.join(nodes)}" for kind, nodes in unknown.items()]
        parts = [_listed("these operations are not supported (with their nodes)", kinds)]
        if len(reasons) == 1 and not kinds:
            parts = reasons
        else:
            parts.append(_listed("these nodes are refused", reasons))
        super().__init__("\n".join(filter(None, parts)))


def _listed(heading: str, lines: list[str]) -> str:
    return "\n  ".join([f"{heading}:", *lines]) if lines else ""
