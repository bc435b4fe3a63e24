"""A checkpoint's tensors, each read from its memory-mapped file only when it is asked for."""

import importlib
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, cast

import numpy as np

from ...dialects.elements import Array
from ...errors import InputError
from ..repository import Repository, read_json
from .config import Config
from .network import EMBEDDING, HEAD, ROPE_TABLES

WEIGHT_FILES = ("model.safetensors", "model.safetensors.index.json")
_FLOATS = ("F64", "F32", "F16", "BF16")


class Weights(Mapping[str, Array]):
    def __init__(
        self, repository: Repository, config: Config, shapes: Mapping[str, tuple[int, ...]]
    ):
        self.repository, self.config, self.shapes = repository, config, shapes

    def __iter__(self) -> Iterator[str]:
        return iter(self.shapes)

    def __len__(self) -> int:
        return len(self.shapes)

    def __contains__(self, key: object) -> bool:
        return key in self.shapes

    def __getitem__(self, key: str) -> Array:
        if key in ROPE_TABLES:
            return (np.cos, np.sin)[ROPE_TABLES.index(key)](_angles(self.config)).astype(np.float32)
        return _read(self.homes[key], key)

    def check(self) -> None:
        """Refuse now what the first run would."""
        _ = self.homes

    @cached_property
    def homes(self) -> dict[str, Path]:
        """The file of each tensor. All are checked against the config before any is read."""
        homes: dict[str, Path] = {}
        for path in self._files():
            with _open(path) as file:
                for key in file.keys():  # noqa: SIM118  # It is no dict.
                    self._check(path, key, file.get_slice(key))
                    homes[key] = path
        if self.config.is_tied and HEAD in homes:
            head = homes.setdefault(EMBEDDING, homes[HEAD])
            if not np.array_equal(_read(homes[HEAD], HEAD), _read(head, EMBEDDING)):
                raise InputError(
                    f"{head}: tie_word_embeddings is true, but {HEAD} differs from {EMBEDDING}"
                )
        if missing := [key for key in self.shapes if key not in homes and key not in ROPE_TABLES]:
            more = f" and {len(missing) - 1} more" * (len(missing) > 1)
            raise InputError(f"{self.repository.name} lacks the tensor '{missing[0]}'{more}")
        return homes

    def _files(self) -> list[Path]:
        try:
            first = self.repository.file(*WEIGHT_FILES)
        except InputError as error:
            raise InputError(
                f"{error}; without weights a model can only be timed, by `sfumato run --time-only`"
            ) from None
        if first.name == WEIGHT_FILES[0]:
            return [first]
        if not isinstance(shards := read_json(first).get("weight_map"), dict):
            raise InputError(f"{first} has no weight_map")
        names = sorted(set(map(str, cast(dict[str, Any], shards).values())))
        return [self.repository.file(name) for name in names]

    def _check(self, path: Path, key: str, stored: Any) -> None:
        if key.endswith("rotary_emb.inv_freq"):  # Old checkpoints saved what the config implies.
            return
        wanted = self.shapes.get(EMBEDDING if key == HEAD else key)
        if wanted is None:
            raise InputError(f"{path} has the tensor '{key}', for which config.json has no place")
        if tuple(stored.get_shape()) != wanted or stored.get_dtype() not in _FLOATS:
            raise InputError(
                f"{path}: '{key}' is {stored.get_dtype().lower()}{stored.get_shape()}, "
                f"but config.json asks for floats of the shape {list(wanted)}"
            )


def _open(path: Path) -> Any:
    importlib.import_module("ml_dtypes")  # It lets NumPy read bf16.
    safetensors: Any = importlib.import_module("safetensors")
    try:
        return safetensors.safe_open(path, framework="numpy")
    except (safetensors.SafetensorError, OSError) as error:
        raise InputError(f"{path} is not a valid safetensors file: {error}") from None


def _read(path: Path, key: str) -> Array:
    """Of tied embeddings, a file may hold only the head."""
    with _open(path) as file:
        return file.get_tensor(key if key in file.keys() else HEAD)  # noqa: SIM118


def _angles(config: Config) -> Array:
    rope = config.rope
    speeds = rope.theta ** -(np.arange(0, config.head_size, 2) / config.head_size)
    kept = 0.0
    if rope.kept_between is not None:
        fast, slow = (2 * np.pi / wavelength for wavelength in rope.kept_between)
        kept = np.clip((speeds - slow) / (fast - slow), 0, 1)
    return np.outer(np.arange(config.max_tokens), speeds * (kept + (1 - kept) / rope.factor))
