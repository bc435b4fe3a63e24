"""Gives each chip its launches, and its inputs and weights as it stores them."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from ...dialects import model
from ...dialects.common.diagnostics import InputError
from ...dialects.common.elements import Array, Element
from ...dialects.model import interface
from ...dialects.model.layout import Layout
from ...dialects.model.weights import laid_out_weight
from .host import Schedule, Searches, Tensor, run_host


class Loader:
    """It keeps what it has worked out for the next run."""

    def __init__(self, layout: Layout, weights: Mapping[str, Array]):
        self.layout = layout
        self.weights = weights
        self._stored_weights: dict[tuple[model.WeightOp, tuple[int, ...]], Array] = {}
        self._searches: Searches = {}

    def schedule(self, dimensions: Mapping[str, int], chip: int) -> Schedule:
        """`dimensions` are those of the whole run."""
        own = self.layout.own_dimensions(dimensions)
        return run_host(self.layout.function, own, self._searches, chip)

    def stored(self, array: Array, tensor: Tensor) -> Array:
        is_limited = interface.WIDE_INTEGERS not in self.layout.module.attributes
        if tensor.element is Element.I64 and array.size and is_limited:
            extremes: Sequence[int] = int(array.min()), int(array.max())
            if wide := [value for value in extremes if not -(2**31) <= value < 2**31]:
                raise InputError(
                    f"{tensor.label} holds {wide[0]}, but the chip computes integers in 32 bits"
                )
        with np.errstate(over="ignore"):
            return np.asarray(array, tensor.element.dtype, order="C")

    def weights_and_constants(self, tensors: Iterable[Tensor], chip: int) -> dict[Tensor, Array]:
        weights = self.layout.weights_of(chip, self.weights)
        arrays: dict[Tensor, Array] = {}
        for tensor in tensors:
            op = tensor.source.owner
            if isinstance(op, model.ConstantOp):
                arrays[tensor] = self.stored(op.values.reshape(tensor.shape), tensor)
            elif isinstance(op, model.RankOp):
                arrays[tensor] = np.array(chip % op.among, np.int32)
            elif isinstance(op, model.WeightOp):
                key = op, weights.part_numbers(op.keys)
                if key not in self._stored_weights:
                    self._stored_weights[key] = self.stored(laid_out_weight(op, weights), tensor)
                arrays[tensor] = self._stored_weights[key]
        return arrays
