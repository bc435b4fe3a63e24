"""Reads target files, and refuses a missing, misspelt or impossible value by its key."""

import difflib
import hashlib
import json
import math
import os
import re
import tomllib
from collections.abc import Mapping
from dataclasses import fields, is_dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, cast, get_args

from ..errors import InputError
from .migration import REPLACEMENTS, Constants, current_key, migrated
from .target import Provenance, Target

BUILT_IN = ("910b1", "910b2", "910b3", "910b4", "a3", "310p", "950")
DEFAULT_TARGET = "910b2"
MAX_FILE_BYTES = 2**20
_FOLDER = Path(__file__).parent
_BASES = ("documented", "fitted", "assumed")
_SECTIONS: dict[str, Any] = {f.name: f.type for f in fields(Target) if is_dataclass(f.type)}
KEY_TYPES: dict[str, Any] = {
    f"{section}.{constant.name}": constant.type
    for section, kind in _SECTIONS.items()
    for constant in fields(kind)
}
_HIGHEST = {
    "chip.cube_cores": 64,
    "chip.vector_cores_per_cube": 4,
    "network.chips": 1024,
    "scalar.queue_depth": 256,
    "sync.flag_ids": 8,
    "vector.bank_groups": 64,
    "memory.l2_bytes": 2**34,
    "memory.gm_bytes": 2**38,
    "memory.l2_usable_share": 1,
    "memory.l2_ways": 4096,
    "memory.l2_slices": 4096,
    "bandwidth.hbm_page_opening_share": 1,
    "vector.write_delay_cycles": 64,
    "scalar.cache_bytes": 2**20,
    **{key: 1024 for key in KEY_TYPES if key.endswith("requests_in_flight")},
    **{f"memory.{name}_bytes": 2**24 for name in ("ub", "l1", "l0a", "l0b", "l0c", "bias")},
}
_HIGHEST_OF_ANY = 2**53
"""The simulator holds each constant in 64 bits."""

_OPTIONAL = (
    "features.",
    "streams.",
    "network.",
    "cube.f8_",
    "transfer.l0c_to_ub_",
    "transfer.ub_to_l1_",
    "transfer.l1_write_",
    "memory.l2_slices",
    "memory.hbm_page_",
    "bandwidth.hbm_page_",
    "bandwidth.hbm_latency_growth",
    "bandwidth.l2_latency_growth",
    "bandwidth.same_miss_",
    "cube.tail_",
    "vector.transcendental_",
    "vector.reduce_latency_",
    "vector.gather_",
    "vector.write_delay_",
    "scalar.ub_",
    "scalar.dependent_",
    "scalar.divide_",
    "scalar.branch_",
    "scalar.cache",
    "scalar.flag_",
    "icache.requests_",
)
"""A file without a base may omit these, and then gets the 910B's."""
_MAY_BE_ABSENT = ("memory.bias_bytes", "cube.bf16_", "cube.f32_", "cube.f8_", "cube.i8_")
"""0 says that the chip has none."""


TargetSource = str | os.PathLike[str] | Mapping[str, Any]
_WITH_CHANGES = re.compile(r"(.+) with (\w+\.\w+=[^\s,]+(?:, *\w+\.\w+=[^\s,]+)*)", re.DOTALL)


def load_target(target: TargetSource = DEFAULT_TARGET) -> Target:
    """A built-in chip by name, a TOML file by path, or either with changes.

    Changes are a mapping with an optional `base`, or a name such as `910b2 with chip.cube_cores=4`.
    """
    if isinstance(target, Mapping):
        changes = dict(target)
        return changed_target(load_target(changes.pop("base", DEFAULT_TARGET)), changes, "target")
    if not isinstance(cast(object, target), str | os.PathLike):
        raise InputError(f"a target is a name, a path or a dict of changes, not {target!r}")
    text = os.fspath(target)
    if text.lower() in BUILT_IN:
        return _built_in(text.lower())
    if (match := _WITH_CHANGES.fullmatch(text)) and not os.path.isfile(text):
        pairs = (entry.strip().split("=", 1) for entry in match[2].split(","))
        return changed_target(load_target(match[1]), dict(pairs), text)
    if not text.lower().endswith(".toml") and not os.path.isfile(text):
        raise InputError(
            f"unknown target '{text}'; use {', '.join(BUILT_IN)} or the path of a TOML file"
        )
    sources: list[Path] = []
    constants = _read(Path(text), sources)
    return replace(build_target(str(sources[0]), constants), files=tuple(sources))


@cache
def _built_in(name: str) -> Target:
    return build_target(name, _read(_FOLDER / f"{name}.toml", []))


@cache
def _defaults() -> Constants:
    return _read(_FOLDER / "910b.toml", [])


def build_target(name: str, constants: Constants) -> Target:
    given = set(map(current_key, constants))
    omitted = [key for key in KEY_TYPES if key not in given]
    if missing := [key for key in omitted if not key.startswith(_OPTIONAL)]:
        raise InputError(f"{name}: no value is given for {', '.join(missing)}")
    defaults = _defaults()
    constants = migrated({key: defaults[key] for key in omitted} | constants, defaults, _HIGHEST)
    sections = {
        section: kind(**{f.name: constants[f"{section}.{f.name}"][0] for f in fields(kind)})
        for section, kind in _SECTIONS.items()
    }
    provenance = {key: origin for key, (_, origin) in constants.items()}
    target = Target(name, provenance=provenance, **sections)
    if (conflict := _conflict(target)) is not None:
        raise InputError(f"{name}: {conflict}")
    return target


def _conflict(target: Target) -> str | None:
    features = target.features
    sharers = target.chip.vector_cores_per_cube
    rules = (
        ("bf16_arithmetic", "cube.bf16_macs_per_cycle above 0", target.has_type("bf16")),
        ("pipe_flags", "chip.vector_cores_per_cube = 2", sharers == 2),
        ("combined_core", "chip.vector_cores_per_cube = 1", sharers == 1),
        ("combined_core", "features.direct_paths = true", features.direct_paths),
    )
    for feature, need, holds in rules:
        if getattr(features, feature) and not holds:
            return f"features.{feature} needs {need}"
    return None


def constants_of(target: Target) -> Constants:
    return {
        key: (getattr(getattr(target, key.split(".")[0]), key.split(".")[1]), origin)
        for key, origin in target.provenance.items()
    }


def digest_of_constants(target: Target) -> str:
    """Equal for two targets with the same constants, whatever their names."""
    constants = constants_of(target)
    values = {key: float(x) if type(x) is int else x for key, (x, _) in constants.items()}
    return hashlib.sha256(json.dumps(sorted(values.items())).encode()).hexdigest()[:16]


def target_text(target: Target) -> str:
    """A TOML file with every constant, so that it does not change when a built-in chip does."""
    lines: list[str] = []
    for key, (value, origin) in sorted(
        constants_of(target).items(), key=lambda entry: entry[0].split(".")[0]
    ):
        section, name = key.split(".")
        if f"\n[{section}]" not in lines:
            lines.append(f"\n[{section}]")
        # JSON's strings are TOML's too, but for the delete character.
        quoted = json.dumps(origin.source, ensure_ascii=False).replace("\x7f", "\\u007f")
        source = f", source = {quoted}" if origin.source else ""
        lines.append(
            f'{name} = {{ value = {json.dumps(value)}, basis = "{origin.basis}"{source} }}'
        )
    return "\n".join(lines) + "\n"


def changed_target(base: Target, changes: Mapping[str, Any], place: str) -> Target:
    """Its name lists the changes, so IR that names it needs no file for them."""
    flat: dict[str, Any] = {}
    for key, given in changes.items():
        if key in _SECTIONS and isinstance(given, Mapping):
            flat |= {f"{key}.{name}": x for name, x in cast(Mapping[str, Any], given).items()}
        else:
            flat[str(key)] = given
    if not flat:
        return base
    values = {expect_key(place, key): value_for(base, key, x) for key, x in sorted(flat.items())}
    changed = {key: _constant(place, key, value) for key, value in values.items()}
    listed = ", ".join(f"{key}={str(value).lower()}" for key, value in values.items())
    target = build_target(f"{base.name} with {listed}", constants_of(base) | changed)
    return replace(target, files=base.files)


def value_for(target: Target, key: str, given: Any) -> Any:
    """A constant from a number of any type, from text, or from a factor such as `0.5x`."""
    text = str(given)
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    is_factor = text.lower().endswith("x")
    try:
        value = float(text[:-1]) * constants_of(target)[key][0] if is_factor else float(text)
    except (ValueError, TypeError):
        return text
    if is_factor and math.isfinite(value) and is_in_lines(key):
        return round(value / 512) * 512
    is_whole = KEY_TYPES[key] is int and math.isfinite(value) and (is_factor or value.is_integer())
    return round(value) if is_whole else value


def expect_key(place: object, key: str) -> str:
    if key in REPLACEMENTS:
        raise InputError(f"{place}: {key} has been replaced by {REPLACEMENTS[key]}")
    if key not in KEY_TYPES:
        close = difflib.get_close_matches(key, KEY_TYPES, n=1)
        raise InputError(f"{place}: unknown key {key}{f'; is {close[0]} meant?' if close else ''}")
    return key


def _read(path: Path, sources: list[Path]) -> Constants:
    """Read a file and its bases, and add each of them to `sources`."""
    if "\0" in str(path):
        raise InputError(f"cannot read the target {str(path)!r}: a path cannot hold a null byte")
    resolved = Path(os.path.realpath(path))
    if resolved in sources:
        raise InputError(f"{path}: this target is its own base")
    sources.append(resolved)
    try:
        if (size := path.stat().st_size) > MAX_FILE_BYTES:
            raise InputError(f"{path} has {size} bytes, over the limit of {MAX_FILE_BYTES}")
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"cannot read the target {path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not a valid TOML file: {error}") from None
    inherited: Constants = {}
    if (base := document.pop("base", None)) is not None:
        built_in = str(base).lower() in (*BUILT_IN, "910b")
        base_path = _FOLDER / f"{str(base).lower()}.toml" if built_in else path.parent / str(base)
        inherited = _read(base_path, sources)
    own = _own_constants(path, document)
    # A file overrides its base, also where one of the two has a former key.
    overridden = set(map(current_key, own))
    return {key: x for key, x in inherited.items() if current_key(key) not in overridden} | own


def _own_constants(path: Path, document: Mapping[str, Any]) -> Constants:
    constants: Constants = {}
    for section, entries in document.items():
        if not isinstance(entries, dict):
            raise InputError(f"{path}: '{section}' must stand in a section, such as [chip]")
        for name, entry in cast(dict[str, Any], entries).items():
            key = f"{section}.{name}"
            if key not in REPLACEMENTS:
                expect_key(path, key)
            constants[key] = _constant(path, key, entry)
    for former, key in REPLACEMENTS.items():
        if former in constants and key in constants:
            raise InputError(f"{path}: {former} has been replaced by {key}; give only one of them")
    return constants


def _constant(path: object, key: str, entry: Any) -> tuple[Any, Provenance]:
    table = cast(dict[str, Any], entry) if isinstance(entry, dict) else {"value": entry}
    value = table.get("value")
    basis = table.get("basis", "assumed")
    if basis not in _BASES or not table.keys() <= {"value", "basis", "source"}:
        raise InputError(f"{path}: {key} takes a value, a source and a basis: {', '.join(_BASES)}")
    if (rule := _broken_rule(key, value)) is not None:
        raise InputError(f"{path}: {key} is {value!r}, but must be {rule}")
    return value, Provenance(basis, str(table.get("source", "")))


def _broken_rule(key: str, value: Any) -> str | None:
    kind = float if key in REPLACEMENTS else KEY_TYPES[key]
    if choices := get_args(kind):
        return None if value in choices else " or ".join(map(repr, choices))
    if kind is bool:
        return None if isinstance(value, bool) else "true or false"
    is_number = isinstance(value, int | kind) and not isinstance(value, bool)
    if not is_number or (isinstance(value, float) and not math.isfinite(value)):
        return "a whole number" if kind is int else "a number"
    is_cost = kind is float and key.endswith(("_cycles", "_us", "_ns", "_growth", "_opening_share"))
    may_be_zero = is_cost or key.startswith(_MAY_BE_ABSENT)
    if value < 0 or (value == 0 and not may_be_zero):
        return "0 or more" if may_be_zero else "more than 0"
    highest = _HIGHEST.get(key, _HIGHEST_OF_ANY)
    if value > highest:
        return f"at most {highest}"
    return "a multiple of 512" if is_in_lines(key) and value % 512 else None


def is_in_lines(key: str) -> bool:
    """Whether the key is the size of a memory, a cache or a page."""
    is_size = key.startswith(("memory.", "icache.", "scalar.")) and key.endswith("_bytes")
    return is_size and "code" not in key
