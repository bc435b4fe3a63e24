"""Compiles an ONNX model again for a run that changes its operations.

That happens if an input holds a shape or replaces an initializer, if a size must be a number, or if
the sizes break an assumption of the first conversion, as an empty tensor does.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ..dialects.common.elements import Array
from ..frontends.loaded import Model

if TYPE_CHECKING:
    from .program import Program

_KEPT = 16


@dataclass(frozen=True)
class _Variant:
    """A program, and what a run must share with the one that it was built for."""

    program: Program
    shapes: Mapping[str, tuple[int, ...]]
    dims: Mapping[str, int]
    bound: Mapping[str, Array]


class Specialiser:
    def __init__(self, model: Model, dims: Mapping[str, int], build: Callable[[Model], Program]):
        """`dims` were fixed at compile time."""
        self.model = model
        self.dims = dict(dims)
        self.build = build
        self._variants: list[_Variant] = []

    def is_needed(self, inputs: Mapping[str, Array], dims: Mapping[str, int] | None = None) -> bool:
        return not self.model.suits(inputs, {**(dims or {}), **self.dims})

    def program_for(
        self, inputs: Mapping[str, Array], dims: Mapping[str, int]
    ) -> tuple[Program, dict[str, Array]]:
        """The program for a run, and the inputs that this program still takes."""
        variant = self._variant_for(inputs, {**dims, **self.dims})
        left = {name: array for name, array in inputs.items() if name not in variant.bound}
        return variant.program, left

    def _variant_for(self, inputs: Mapping[str, Array], dims: Mapping[str, int]) -> _Variant:
        shapes = {name: np.shape(array) for name, array in inputs.items()}
        for variant in self._variants:
            has_same_sizes = variant.shapes == shapes and variant.dims == dims
            if has_same_sizes and all(_are_same(x, inputs[n]) for n, x in variant.bound.items()):
                return variant
        settled = self.model.settled(inputs, dims)
        left = self.model.inputs_left(settled, inputs)
        bound = {name: np.array(array) for name, array in inputs.items() if name not in left}
        variant = _Variant(self.build(settled), shapes, dims, bound)
        self._variants = [variant, *self._variants[: _KEPT - 1]]
        return variant


def _are_same(known: Array, given: Array) -> bool:
    """Compares bits, since 0.0 and -0.0 are equal and yet may give other results."""
    given = np.asarray(given)
    return known.dtype == given.dtype and known.tobytes() == given.tobytes()
