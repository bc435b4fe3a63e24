"""How each weight of the IR is made from the tensors in a checkpoint's files.

A recipe names its sources before any is read, so that all can be checked against the config first.
"""

from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np

from ...dialects.common.elements import Array

FLOATS = ("F64", "F32", "F16", "BF16")
FP8 = ("F8_E4M3",)
"""Such a tensor is read as bytes."""


class Files(Container[str], Protocol):
    def tensor(self, name: str, index: tuple[slice, ...] = ()) -> Array: ...


class Recipe(Protocol):
    def sources(self, names: Container[str]) -> Iterator["Stored"]:
        """The tensors that it reads, if the files have these names."""
        ...

    def read(self, files: Files) -> Array: ...


@dataclass(frozen=True)
class Stored:
    """A tensor as it is in the files, or the part of it at `index`."""

    name: str
    shape: tuple[int, ...]
    types: tuple[str, ...] = FLOATS
    """In the words of safetensors."""
    index: tuple[slice, ...] = ()

    def sources(self, names: Container[str]) -> Iterator["Stored"]:
        yield self

    def read(self, files: Files) -> Array:
        return files.tensor(self.name, self.index)


@dataclass(frozen=True)
class Computed:
    function: Callable[..., Array]
    parts: Sequence[Recipe] = ()

    def sources(self, names: Container[str]) -> Iterator[Stored]:
        for part in self.parts:
            yield from part.sources(names)

    def read(self, files: Files) -> Array:
        return self.function(*(part.read(files) for part in self.parts))


@dataclass(frozen=True)
class Stacked:
    """Along a new first axis. A timing run needs no part, so each is described only on demand."""

    count: int
    part: Callable[[int], Recipe]

    def sources(self, names: Container[str]) -> Iterator[Stored]:
        for number in range(self.count):
            yield from self.part(number).sources(names)

    def read(self, files: Files) -> Array:
        return np.stack([self.part(number).read(files) for number in range(self.count)])


@dataclass(frozen=True)
class FirstPresent:
    """The first option whose first tensor the files have, or else the first option."""

    options: Sequence[Recipe]

    def _chosen(self, names: Container[str]) -> Recipe:
        present = (option for option in self.options if next(option.sources(names)).name in names)
        return next(present, self.options[0])

    def sources(self, names: Container[str]) -> Iterator[Stored]:
        return self._chosen(names).sources(names)

    def read(self, files: Files) -> Array:
        return self._chosen(files).read(files)


def taken(recipe: Recipe, positions: Array | None, axis: int = 0) -> Recipe:
    """Only these positions along an axis, in this order. None stands for all."""
    if positions is None:
        return recipe
    return Computed(partial(np.take, indices=positions, axis=axis), [recipe])
