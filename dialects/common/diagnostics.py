"""Source locations, and errors that name them."""

from collections.abc import Iterator

from xdsl.dialects.builtin import (
    ArrayAttr,
    FileLineColLoc,
    FusedLoc,
    LocationAttr,
    NameLoc,
    NoneAttr,
    StringAttr,
)
from xdsl.ir import Attribute, Operation
from xdsl.utils.hints import isa

from ...errors import Fault, InputError

__all__ = [
    "Fault",
    "InputError",
    "error_at",
    "kibibytes",
    "node_location",
    "origin_name",
    "place",
    "place_of",
]


def node_location(name: str) -> LocationAttr:
    """The location of a model's node, which has a name but no line."""
    return NameLoc(StringAttr(name), NoneAttr())


def _leaves(location: Attribute) -> Iterator[str]:
    if isinstance(location, FileLineColLoc):
        yield f"{location.filename.data}:{location.line.data}:{location.column.data}"
    elif isinstance(location, NameLoc):
        yield f"node '{location.desc.data}'"
    elif isinstance(location, FusedLoc) and isa(location.locations, ArrayAttr[Attribute]):
        for part in location.locations:
            yield from _leaves(part)


def place(op: Operation) -> str:
    """Where `op` stands, as `file:line:column`, and what it was lowered from, if that is known."""
    parent = op.parent_op()
    is_known = next(_leaves(op.location), None) is not None
    return place_of(op.location) if is_known or parent is None else place(parent)


def place_of(location: Attribute) -> str:
    leaves = list(_leaves(location)) or ["<unknown>"]
    return leaves[0] if len(leaves) == 1 else f"{leaves[0]} (from {leaves[-1]})"


def origin_name(location: Attribute) -> str | None:
    """The node name, or else the line, that the user wrote."""
    if isinstance(location, NameLoc):
        return location.desc.data
    if isinstance(location, FileLineColLoc):
        return f"line {location.line.data}"
    if isinstance(location, FusedLoc) and isa(location.locations, ArrayAttr[Attribute]):
        return origin_name(location.locations.data[-1]) if location.locations.data else None
    return None


def error_at(op: Operation, message: str) -> InputError:
    return InputError(f"{place(op)}: {message}")


def gibibytes(size_bytes: int) -> str:
    return f"{size_bytes / 2**30:.1f} GiB"


def kibibytes(size_bytes: int) -> str:
    return f"{size_bytes} bytes ({size_bytes / 1024:.4g} KiB)"
