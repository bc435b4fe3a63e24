"""A checkpoint's tensors, each read from its memory-mapped file only when it is asked for."""

import importlib
import re
from collections.abc import Generator, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ...dialects.common.elements import Array
from ...errors import InputError
from ..json_file import read_json
from .config import Config
from .llama import EMBEDDING, HEAD, ROPE_TABLES
from .repository import Repository
from .settings import Settings

_USUAL_FILES = ("model.safetensors", "model.safetensors.index.json")
_FLOATS = ("F64", "F32", "F16", "BF16")
_LAYER = re.compile(r"(?:model\.)?layers\.(\d{1,9})\.")


@dataclass(frozen=True)
class _Place:
    file: str
    key: str
    """The tensor's name in that file."""


@dataclass(frozen=True)
class _Contents:
    places: dict[str, _Place]
    unused: list[str]


class Weights(Mapping[str, Array]):
    def __init__(
        self, repository: Repository, config: Config, shapes: Mapping[str, tuple[int, ...]]
    ):
        self.repository = repository
        self.config = config
        self.shapes = shapes
        named = config.settings.get("transformers_weights")
        self.first_files = _USUAL_FILES if named is None else (str(named),)
        """The names that the one file of weights, or the index of the shards, may have."""

    def __iter__(self) -> Iterator[str]:
        return iter(self.shapes)

    def __len__(self) -> int:
        return len(self.shapes)

    def __contains__(self, key: object) -> bool:
        return key in self.shapes

    def __getitem__(self, key: str) -> Array:
        if key in ROPE_TABLES:
            function = np.cos if key == ROPE_TABLES[0] else np.sin
            return function(_angles(self.config)).astype(np.float32)
        place = self._contents.places[key]
        with self._open(place.file) as file:
            return file.get_tensor(place.key)

    def check(self) -> list[str]:
        """Refuse now what the first run would. It returns the stored tensors that go unused."""
        return self._contents.unused

    def files(self) -> tuple[list[str], dict[str, str]]:
        """The files that hold the tensors, and the one that the index names for each tensor."""
        first = self.repository.optional_file(*self.first_files)
        if first is None:
            raise InputError(
                f"{self.repository.lacks(*self.first_files)}. Only safetensors are read, and "
                "without weights a model can only be timed, by `sfumato run --time-only`"
            )
        if first.suffix.lower() != ".json":
            return [self.first_files[0]], {}
        entries = Settings(first, read_json(first)).section("weight_map").entries
        if not entries:
            raise InputError(f"{first} has no weight_map")
        weight_map = {key: str(name) for key, name in entries.items()}
        return sorted(set(weight_map.values())), weight_map

    @cached_property
    def _contents(self) -> _Contents:
        """Where each tensor is. All are checked against the config before any is read."""
        names, weight_map = self.files()
        stored: dict[str, _Place] = {}
        for name in names:
            with self._open(name) as file:
                for key in file.keys():  # noqa: SIM118  # It is no dict.
                    # A shard may hold a stale copy of a tensor that the index puts elsewhere.
                    if key not in stored or stored[key].file != weight_map.get(key):
                        stored[key] = _Place(name, key)

        places: dict[str, _Place] = {}
        unused: list[str] = []
        for key, place in stored.items():
            # A model that was saved without its head has no prefix.
            own = key if key in self.shapes else f"model.{key}"
            if own in self.shapes:
                self._check_type(place, self.shapes[own])
                places[own] = place
            elif self._is_outside_the_model(key):
                unused.append(key)
            elif not key.endswith("rotary_emb.inv_freq"):  # Old files hold what the config implies.
                raise InputError(
                    f"{self.repository.file(place.file)} has the tensor '{key}', for which "
                    "config.json has no place"
                )

        # If both are stored, each is used as it is, even if the config calls them tied.
        tied = places.get(EMBEDDING) or places.get(HEAD)
        if self.config.is_tied and tied is not None:
            places.setdefault(EMBEDDING, tied)
            places.setdefault(HEAD, tied)
        missing = [key for key in self.shapes if key not in places and key not in ROPE_TABLES]
        if missing:
            more = f" and {len(missing) - 1} more" if len(missing) > 1 else ""
            raise InputError(f"{self.repository.name} lacks the tensor '{missing[0]}'{more}")
        return _Contents(places, unused)

    def _is_outside_the_model(self, key: str) -> bool:
        """A layer past the last one, or the head of another task."""
        if layer := _LAYER.match(key):
            return int(layer[1]) >= len(self.config.windows)
        return not key.startswith(("model.", "lm_head."))

    def _check_type(self, place: _Place, shape: tuple[int, ...]) -> None:
        with self._open(place.file) as file:
            stored = file.get_slice(place.key)
            if tuple(stored.get_shape()) != shape or stored.get_dtype() not in _FLOATS:
                raise InputError(
                    f"{self.repository.file(place.file)}: '{place.key}' is "
                    f"{stored.get_dtype().lower()}{stored.get_shape()}, but config.json asks for "
                    f"floats of the shape {list(shape)}"
                )

    @contextmanager
    def _open(self, name: str) -> Generator[Any]:
        importlib.import_module("ml_dtypes")  # It lets NumPy read bf16.
        safetensors: Any = importlib.import_module("safetensors")
        path = self.repository.file(name)
        try:
            with safetensors.safe_open(path, framework="numpy") as file:
                yield file
        except OSError as error:
            raise InputError(f"cannot read {path}: {error}") from None
        except safetensors.SafetensorError as error:
            raise InputError(f"{path} is not a valid safetensors file: {error}") from None
        self.repository.file(name)  # It refuses a file that was written while it was read.


def _angles(config: Config) -> Array:
    rope = config.rope
    speeds = rope.theta ** -(np.arange(0, config.head_size, 2) / config.head_size)
    kept = np.zeros_like(speeds)
    if rope.kept_between is not None:
        fast, slow = (2 * np.pi / wavelength for wavelength in rope.kept_between)
        kept = np.clip((speeds - slow) / (fast - slow), 0, 1) if fast > slow else speeds >= slow
    return np.outer(np.arange(config.max_tokens), speeds * (kept + (1 - kept) / rope.factor))
