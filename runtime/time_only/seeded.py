"""Seeded random inputs that a model accepts."""

import math
from collections.abc import Mapping

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from ...dialects.common import sizes
from ...dialects.common.diagnostics import InputError
from ...dialects.common.elements import Array
from ...dialects.model import binding, interface
from ...dialects.model.layout import Layout

MAX_SEEDED_BYTES = 2**33


def seeded_array(port: interface.Port, dimensions: Mapping[str, int], seed: int = 0) -> Array:
    """Standard normal floats; integers by the port's default, within its range, or else 0 and 1."""
    # Each input has a stream of its own, so a timing run can draw only those that it needs.
    generator = np.random.default_rng([seed, *port.name.encode(errors="replace")])
    shape = binding.concrete_shape(port.type, dimensions)
    dtype = port.given_as.dtype
    if port.given_as.is_float and port.limit is None:
        values = generator.standard_normal(shape, np.float32)
        if port.example == "small":
            values /= math.sqrt(max((1, *shape)))
        return values.astype(dtype, copy=False)
    if port.default is not None:
        return binding.default_array(port, dimensions).copy()
    limit = 2 if port.limit is None else sizes.evaluate(port.limit, dimensions)
    limit = max(limit, port.minimum + 1)
    if port.example == "largest":
        return np.full(shape, limit - 1, dtype)
    if port.example == "distinct":
        choices = port.minimum + generator.permutation(limit - port.minimum)
        return np.resize(choices, shape).astype(dtype)
    return generator.integers(port.minimum, limit, shape).astype(dtype)


def seeded_inputs(
    module: ModuleOp, dimensions: Mapping[str, int], seed: int = 0
) -> dict[str, Array]:
    dimensions = binding.bind_dimensions(module, dimensions)
    ports = Layout(module).whole_inputs()
    shapes = [binding.concrete_shape(port.type, dimensions) for port in ports]
    size_bytes = sum(
        math.prod(s) * p.given_as.size_bytes for p, s in zip(ports, shapes, strict=True)
    )
    if size_bytes > MAX_SEEDED_BYTES:
        raise InputError(
            f"random inputs of these sizes need {size_bytes} bytes, over the limit of "
            f"{MAX_SEEDED_BYTES}; a run with --time-only needs none"
        )
    return {port.name: seeded_array(port, dimensions, seed) for port in ports}
