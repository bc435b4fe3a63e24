"""Reads the choices that a user gives for single kernels, in Python or with `--choose`."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict
from typing import Any, cast

from ...errors import InputError
from .choices import KernelChoice, tile_text

GivenChoices = Mapping[str, Mapping[str, Any]]
"""By kernel, as under `best.kernels` in a tuning file."""
_KEYS = ("tile", "cores", "slots")


def checked_choices(given: object) -> dict[str, KernelChoice]:
    example = "{'matmul': {'tile': [64, 128, 256], 'cores': 12, 'slots': 3}}"
    entries: object = given or {}
    if not isinstance(entries, Mapping) or not all(
        isinstance(own, Mapping) for own in cast(Mapping[str, object], entries).values()
    ):
        raise InputError(f"choices must look like {example}")
    checked = {str(name): _checked(name, own) for name, own in cast(GivenChoices, entries).items()}
    return {name: choice for name, choice in checked.items() if choice != KernelChoice()}


def _checked(name: str, given: Mapping[str, Any]) -> KernelChoice:
    for key, value in given.items():
        if key not in _KEYS:
            raise InputError(f"{name} has no choice '{key}'; use {', '.join(_KEYS)}")
        if value is None:
            continue
        has_sides = key == "tile" and type(value) in (list, tuple)
        counts: Iterable[object] = value if has_sides else [value]
        if has_sides != (key == "tile") or not all(type(x) is int and x > 0 for x in counts):
            wanted = "positive whole numbers" if key == "tile" else "a positive whole number"
            raise InputError(f"the choice of {key} for {name} needs {wanted}, not {value!r}")
    return KernelChoice(
        tuple(given.get("tile") or ()) or None, given.get("cores"), given.get("slots")
    )


def as_given(choices: Mapping[str, KernelChoice]) -> dict[str, dict[str, Any]]:
    return {
        name: {key: value for key, value in asdict(choice).items() if value is not None}
        for name, choice in choices.items()
    }


def parse_flags(entries: Iterable[str]) -> dict[str, dict[str, Any]]:
    """Each entry looks like `matmul:tile=64x128x256,cores=12`."""
    found: dict[str, dict[str, Any]] = {}
    for entry in entries:
        name, _, settings = entry.rpartition(":")
        for setting in settings.lower().split(","):
            key, _, text = (part.strip() for part in setting.partition("="))
            sides = text.split("x") if key == "tile" else [text]
            if not name or not all(x.isascii() and x.isdigit() and len(x) < 10 for x in sides):
                raise InputError(f"--choose takes KERNEL:tile=AxB,cores=N,slots=N, not '{entry}'")
            numbers = list(map(int, sides))
            found.setdefault(name.strip(), {})[key] = numbers if key == "tile" else numbers[0]
    return found


def flag_text(name: str, choice: Mapping[str, Any]) -> str:
    """The other way round."""
    settings = (
        f"{key}={tile_text(value) if key == 'tile' else value}" for key, value in choice.items()
    )
    return f"{name}:{','.join(settings)}"
