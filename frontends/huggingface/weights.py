"""A checkpoint's tensors, each read from its memory-mapped file only when it is asked for."""

import importlib
import json
import math
import re
from collections.abc import Generator, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ...dialects.common.elements import Array
from ...errors import InputError
from ..json_file import read_json
from .decoder import Decoder
from .recipes import FLOATS, FP8, Stored
from .repository import Repository
from .settings import Settings

_USUAL_FILES = ("model.safetensors", "model.safetensors.index.json")
_LAYER = re.compile(r"(?:model\.)?layers\.(\d{1,9})\.")


@dataclass(frozen=True)
class _Place:
    file: str
    key: str
    """The tensor's name in that file."""
    type: str
    shape: tuple[int, ...]


class _Files:
    """The stored tensors, by the names that transformers has for them today."""

    def __init__(self, repository: Repository, places: dict[str, _Place]):
        self.repository = repository
        self.places = places

    def __contains__(self, name: object) -> bool:
        return name in self.places

    def tensor(self, name: str, index: tuple[slice, ...] = ()) -> Array:
        place = self.places[name]
        with _opened(self.repository, place.file) as file:
            if place.type in FP8:
                return _bytes_of(self.repository.file(place.file), place)
            return file.get_slice(place.key)[index] if index else file.get_tensor(place.key)


class Weights(Mapping[str, Array]):
    def __init__(self, repository: Repository, decoder: Decoder):
        self.repository = repository
        self.decoder = decoder
        self.shapes = decoder.weight_shapes
        named = decoder.settings.get("transformers_weights")
        self.first_files = _USUAL_FILES if named is None else (str(named),)
        """The names that the one file of weights, or the index of the shards, may have."""

    def __iter__(self) -> Iterator[str]:
        return iter(self.shapes)

    def __len__(self) -> int:
        return len(self.shapes)

    def __contains__(self, key: object) -> bool:
        return key in self.shapes

    def __getitem__(self, key: str) -> Array:
        recipe = self.decoder.recipes[key]
        if next(recipe.sources(()), None) is None:
            return recipe.read(_Files(self.repository, {}))
        self.check()
        return recipe.read(self._files)

    def check(self) -> list[str]:
        """Refuse now what the first run would. It returns the stored tensors that go unused."""
        return self._unused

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
    def _files(self) -> _Files:
        names, weight_map = self.files()
        stored: dict[str, _Place] = {}
        for name in names:
            with _opened(self.repository, name) as file:
                for key in file.keys():  # noqa: SIM118  # It is no dict.
                    # A shard may hold a stale copy of a tensor that the index puts elsewhere.
                    if key not in stored or stored[key].file != weight_map.get(key):
                        view = file.get_slice(key)
                        stored[key] = _Place(name, key, view.get_dtype(), tuple(view.get_shape()))
        places: dict[str, _Place] = {}
        for place in stored.values():
            first = places.setdefault(self._todays_name(place.key), place)
            if first is not place:
                raise InputError(
                    f"{self.repository.name} has one tensor twice, as '{first.key}' and "
                    f"'{place.key}'"
                )
        return _Files(self.repository, places)

    def _todays_name(self, key: str) -> str:
        for old, new in self.decoder.RENAMED.items():
            key = key.replace(old, new)
        # A model that was saved without its head has no prefix.
        return f"model.{key}" if key.startswith(("embed_tokens.", "layers.", "norm.")) else key

    @cached_property
    def _unused(self) -> list[str]:
        """All the tensors are checked against the config before any is read."""
        files = self._files
        recipes = self.decoder.recipes.values()
        wanted = {source.name: source for recipe in recipes for source in recipe.sources(files)}
        unused: list[str] = []
        for name, place in files.places.items():
            if name in wanted:
                self._check_type(place, wanted[name])
            elif self._is_outside_the_model(name):
                unused.append(place.key)
            elif not self._says_nothing(place):
                raise InputError(
                    f"{self.repository.file(place.file)} has the tensor '{place.key}', for which "
                    "config.json has no place"
                )
        missing = [name for name in wanted if name not in files]
        if missing:
            more = f" and {len(missing) - 1} more" if len(missing) > 1 else ""
            raise InputError(f"{self.repository.name} lacks the tensor '{missing[0]}'{more}")
        return unused

    def _is_outside_the_model(self, name: str) -> bool:
        """A layer past the last one, or the head of another task."""
        if layer := _LAYER.match(name):
            return int(layer[1]) >= self.decoder.layers
        return not name.startswith(("model.", "lm_head."))

    def _says_nothing(self, place: _Place) -> bool:
        """Old files hold RoPE's speeds, and AutoGPTQ gives every projection a bias of zeros."""
        if place.key.endswith("rotary_emb.inv_freq") or math.prod(place.shape) == 0:
            return True
        if self.decoder.quantization is None or not place.key.endswith(".bias"):
            return False
        return not self._files.tensor(self._todays_name(place.key)).any()

    def _check_type(self, place: _Place, wanted: Stored) -> None:
        if place.shape != wanted.shape or place.type not in wanted.types:
            types = "floats" if wanted.types == FLOATS else " or ".join(wanted.types).lower()
            raise InputError(
                f"{self.repository.file(place.file)}: '{place.key}' is "
                f"{place.type.lower()}{list(place.shape)}, but config.json asks for {types} of the "
                f"shape {list(wanted.shape)}"
            )


def _bytes_of(path: Path, place: _Place) -> Array:
    """safetensors has checked the file's header, but gives NumPy no fp8."""
    with path.open("rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        start, stop = header[place.key]["data_offsets"]
        return np.fromfile(file, np.uint8, stop - start, offset=start).reshape(place.shape)


@contextmanager
def _opened(repository: Repository, name: str) -> Generator[Any]:
    importlib.import_module("ml_dtypes")  # It lets NumPy read bf16.
    safetensors: Any = importlib.import_module("safetensors")
    path = repository.file(name)
    try:
        with safetensors.safe_open(path, framework="numpy") as file:
            yield file
    except OSError as error:
        raise InputError(f"cannot read {path}: {error}") from None
    except safetensors.SafetensorError as error:
        raise InputError(f"{path} is not a valid safetensors file: {error}") from None
    repository.file(name)  # It refuses a file that was written while it was read.
