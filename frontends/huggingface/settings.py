"""Reads the keys of a checkpoint's JSON files, with errors that name the file and the key."""

import json
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, cast

from ...errors import InputError

MAX_SIZE = 2**24
_SHOWN_CHARACTERS = 200


class Settings:
    """A key that is null counts as missing."""

    def __init__(self, path: Path | str, entries: Mapping[str, Any], prefix: str = ""):
        self.path = path
        self.entries = entries
        self.prefix = prefix

    def get(self, key: str, default: Any = None) -> Any:
        value = self.entries.get(key)
        return default if value is None else value

    def refuse(self, key: str, reason: str) -> InputError:
        value = "missing"
        if key in self.entries:
            value = json.dumps(self.entries[key])[:_SHOWN_CHARACTERS]
        return InputError(f"{self.path}: {self.prefix}{key} is {value}, {reason}")

    def refuse_if_set(self, *keys: str) -> None:
        for key in keys:
            if self.get(key):
                raise self.refuse(key, "which is not implemented")

    def count(
        self, key: str, default: int | None = None, minimum: int = 1, maximum: int = MAX_SIZE
    ) -> int:
        value = self.get(key, default)
        if not is_number(value) or not minimum <= value <= maximum or value != int(value):
            raise self.refuse(key, f"but must be a whole number from {minimum} to {maximum}")
        return int(value)

    def number(self, key: str, default: float | None = None) -> float:
        value = self.get(key, default)
        if not is_number(value) or not value > 0:
            raise self.refuse(key, "but must be a positive number")
        return float(value)

    def flag(self, key: str, default: bool = False) -> bool:
        value = self.get(key, default)
        if not isinstance(value, bool):
            raise self.refuse(key, "but must be true or false")
        return value

    def choice(self, key: str, default: str | None, choices: Collection[str]) -> str:
        value = str(self.get(key, default)).lower()
        if value not in choices:
            raise self.refuse(key, f"but only {', '.join(choices)} are implemented")
        return value

    def items(self, key: str) -> list[Any]:
        """A list, of which a single value is short for one entry."""
        value = self.get(key, [])
        return cast(list[Any], value) if isinstance(value, list) else [value]

    def section(self, key: str) -> "Settings":
        value = self.get(key, {})
        if not isinstance(value, dict):
            raise self.refuse(key, "but must be an object")
        return Settings(self.path, cast(dict[str, Any], value), f"{self.prefix}{key}.")


def is_number(value: Any) -> bool:
    """Whether it is a number that f32 holds. JSON's true and false are none."""
    return type(value) in (int, float) and abs(value) < 1e38
