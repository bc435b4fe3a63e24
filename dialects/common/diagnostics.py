"""Source locations, and errors that name them."""

from collections.abc import Iterable, Iterator
from typing import cast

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
    "joined_location",
    "kibibytes",
    "node_location",
    "origin_name",
    "origin_names",
    "place",
    "place_of",
]


_JOINED = StringAttr("joined")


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
    if isinstance(location, FusedLoc) and location.metadata == _JOINED:
        return " and ".join(map(place_of, cast(ArrayAttr[Attribute], location.locations)))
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


def joined_location(ops: Iterable[Operation]) -> LocationAttr:
    """The location of one operation that does the work of all these."""
    return FusedLoc(tuple(op.location for op in ops), _JOINED)


def origin_names(location: Attribute) -> list[str]:
    """As `origin_name`, but with each of the operations that were joined."""
    if isinstance(location, FusedLoc) and location.metadata == _JOINED:
        parts = cast(ArrayAttr[Attribute], location.locations)
        return [name for part in parts for name in origin_names(part)]
    name = origin_name(location)
    return [] if name is None else [name]


def error_at(op: Operation, message: str) -> InputError:
    return InputError(f"{place(op)}: {message}")


def gibibytes(size_bytes: int) -> str:
    """In GiB, or in a smaller unit if it would show as nothing there."""
    for unit, name in ((2**30, "GiB"), (2**20, "MiB"), (2**10, "KiB")):
        if size_bytes >= unit / 2:
            return f"{size_bytes / unit:.1f} {name}"
    return f"{size_bytes} bytes"


def kibibytes(size_bytes: int) -> str:
    return f"{size_bytes} bytes ({size_bytes / 1024:.4g} KiB)"
