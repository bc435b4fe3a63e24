"""What every JSON file says of its own making, so that a result can be cited and made again."""

import importlib.metadata
import os
from collections.abc import Iterable, Mapping
from functools import cache
from numbers import Integral, Real
from typing import Any, cast

from ..targets import Target
from ..targets.loader import digest_of_constants
from .compiling.plugins import Plugins


@cache
def version() -> str:
    return importlib.metadata.version("sfumato")


def citation(options: Mapping[str, object], *targets: Target) -> dict[str, Any]:
    """With several targets, `target_digest` has a digest for each name."""
    digests = {target.name: digest_of_constants(target) for target in targets}
    return {
        "version": version(),
        "options": as_json(options),
        "target_digest": next(iter(digests.values())) if len(digests) == 1 else digests,
    }


def as_json(value: object) -> Any:
    if value is None or isinstance(value, str | bool):
        return value
    if isinstance(value, Real):
        return int(value) if isinstance(value, Integral) else float(value)
    if isinstance(value, os.PathLike):
        return os.fspath(cast(os.PathLike[str], value))
    if isinstance(value, Plugins):
        return [{"name": x, "digest": y} for x, y in zip(value.names, value.digests, strict=True)]
    if isinstance(value, Mapping):
        return {str(key): as_json(x) for key, x in cast(Mapping[object, object], value).items()}
    if isinstance(value, Iterable):
        entries = [as_json(x) for x in cast(Iterable[object], value)]
        return sorted(entries) if isinstance(value, set | frozenset) else entries
    return getattr(value, "__name__", None) or str(value)
