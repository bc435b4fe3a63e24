"""Compiles an ONNX model again for a run that changes its operations: by an input that holds a
shape, by a size that must be a number, or by an empty tensor."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

import numpy as np

from ..dialects.elements import Array
from ..frontends.loaded import Model

if TYPE_CHECKING:
    from .program import Program

_KEPT = 16


class Specialiser:
    def __init__(self, model: Model, dims: Mapping[str, int], build: Callable[[Model], Program]):
        """`dims` were fixed at compile time."""
        self.model, self.dims, self.build = model, dims, build
        self._built: list[tuple[dict[str, Array], dict[str, int], Program]] = []

    def is_needed(self, inputs: Mapping[str, Array]) -> bool:
        return self.model.needs is not None or bool(self.model.odd_sizes(inputs))

    def program_for(
        self, inputs: Mapping[str, Array], dims: Mapping[str, int]
    ) -> tuple[Program, dict[str, Array]]:
        """And the inputs that it still takes."""
        sizes = {**self.model.sizes_in(inputs), **dims, **self.dims}
        for bound, built_for, program in self._built:
            if sizes == built_for and all(_are_same(x, inputs.get(n)) for n, x in bound.items()):
                return program, {name: x for name, x in inputs.items() if name not in bound}
        settled = self.model.settled(inputs, sizes)
        left, program = self.model.inputs_left(settled, inputs), self.build(settled)
        bound = {name: np.array(array) for name, array in inputs.items() if name not in left}
        self._built = [(bound, sizes, program), *self._built[: _KEPT - 1]]
        return program, left


def _are_same(known: Array, given: Array | None) -> bool:
    return given is not None and np.array_equal(known, given)
