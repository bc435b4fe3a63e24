"""HIVM as it was read. Types and attributes stay text, so no version of a dialect matters."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from xdsl.dialects.builtin import (
    FileLineColLoc,
    FusedLoc,
    IntAttr,
    LocationAttr,
    NoneAttr,
    StringAttr,
)

from ...errors import InputError

_ENUMERATION = re.compile(r"(?:#[\w.]+)?<\s*(\w+)\s*>")
_MEMREF = re.compile(r"memref\s*<\s*((?:(?:\d+|\?)x)*)(\w+)(.*)>", re.DOTALL)
_ADDRESS_SPACE = re.compile(r"address_space\s*<\s*(\w+)\s*>")


class Unsupported(Exception):
    """Says what about an operation cannot be imported. Whoever catches it adds the place."""


class Place(NamedTuple):
    file: str
    line: int
    column: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}"

    @property
    def location(self) -> FileLineColLoc:
        return FileLineColLoc(StringAttr(self.file), IntAttr(self.line), IntAttr(self.column))


@dataclass(frozen=True)
class MemRefType:
    shape: tuple[int | None, ...]
    """None is a size that is known only at run time."""
    element: str
    space: str
    has_dynamic_offset: bool

    @staticmethod
    def of(type: str) -> MemRefType:
        match = _MEMREF.fullmatch(type)
        if match is None:
            raise Unsupported(f"it needs a memref, not {type}")
        sizes, element, layout = match.groups()
        shape = tuple(None if size == "?" else int(size) for size in sizes.split("x")[:-1])
        space = _ADDRESS_SPACE.search(layout)
        has_dynamic_offset = re.search(r"offset\s*:\s*\?", layout) is not None
        return MemRefType(shape, element, space[1] if space else "gm", has_dynamic_offset)


@dataclass(eq=False)
class Value:
    name: str
    type: str
    owner: Op | None = field(default=None, repr=False)
    """None for an argument of a region."""
    attributes: str = ""
    """Those of a function's argument."""

    @property
    def is_memref(self) -> bool:
        return self.type.startswith("memref")


@dataclass(eq=False)
class Region:
    arguments: list[Value]
    ops: list[Op]


@dataclass(eq=False)
class Op:
    """Attributes have the names of the generic form, and operands those of the custom form."""

    name: str
    place: Place | None
    """In the HIVM text. It is None where the line of Python says enough."""
    origin: Place | None = None
    """The line of Python that it came from, if the text says."""
    results: list[Value] = field(default_factory=list[Value])
    operands: list[Value] = field(default_factory=list[Value])
    """Those that are in no group."""
    groups: dict[str, list[Value | int]] = field(default_factory=dict[str, list[Value | int]])
    """Such as `ins` and `temp_buffer`, or a subview's `offsets`."""
    attributes: dict[str, str] = field(default_factory=dict[str, str])
    regions: list[Region] = field(default_factory=list[Region])

    @property
    def places(self) -> list[Place]:
        return [place for place in (self.place, self.origin) if place is not None]

    @property
    def location(self) -> LocationAttr:
        locations = [place.location for place in self.places]
        return locations[0] if len(locations) == 1 else FusedLoc(tuple(locations), NoneAttr())

    def error(self, message: str) -> InputError:
        first, *origins = self.places
        notes = "".join(f" (from {origin})" for origin in origins)
        return InputError(f"{first}{notes}: {message}")

    def walk(self) -> Iterator[Op]:
        yield self
        for region in self.regions:
            for op in region.ops:
                yield from op.walk()

    def group(self, name: str) -> list[Value]:
        return [member for member in self.groups.get(name, ()) if isinstance(member, Value)]

    def word(self, attribute: str, default: str = "") -> str:
        """An attribute without its wrapping, such as `lt` for `#hivm.compare_mode<lt>`."""
        text = self.attributes.get(attribute, default)
        enumeration = _ENUMERATION.fullmatch(text)
        return enumeration[1] if enumeration else text.split(":")[0].strip(' "')

    def is_set(self, attribute: str) -> bool:
        return self.word(attribute, "false") != "false"

    def integers(self, attribute: str) -> list[int]:
        return integers_in(self.attributes.get(attribute, ""))


def integers_in(text: str) -> list[int]:
    """Without the digits of a type, as in `array<i64: 1, 0>`."""
    return [int(number) for number in re.findall(r"(?<![\w-])-?\d+", text)]
