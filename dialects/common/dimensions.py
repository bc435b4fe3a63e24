"""Reads the sizes that users give to named dimensions."""

from collections.abc import Iterable

from ...errors import InputError


def parse_dimension(text: str) -> tuple[str, int]:
    name, _, value = text.rpartition("=")
    try:
        if name.strip():
            return name.strip(), int(value)
    except ValueError:
        pass
    raise InputError(f"a dimension is given as NAME=N with a whole number N, not '{text}'")


def parse_dimensions(entries: Iterable[str] | None) -> dict[str, int]:
    dimensions: dict[str, int] = {}
    for name, size in map(parse_dimension, entries or ()):
        if dimensions.setdefault(name, size) != size:
            raise InputError(f"dimension '{name}' is given twice, as {dimensions[name]} and {size}")
    return dimensions
