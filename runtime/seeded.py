"""Seeded random inputs that a model accepts."""

import math
from collections.abc import Mapping

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from ..dialects import binding, interface
from ..dialects.diagnostics import InputError
from ..dialects.elements import Array

MAX_SEEDED_BYTES = 2**33


def seeded_array(
    port: interface.Port, shape: tuple[int, ...], generator: np.random.Generator
) -> Array:
    """Standard normal floats; integers below the port's limit, or else 0 and 1."""
    if port.given_as.is_float:
        return generator.standard_normal(shape, np.float32).astype(port.given_as.dtype, copy=False)
    return generator.integers(0, port.limit or 2, shape).astype(port.given_as.dtype)


def seeded_inputs(
    module: ModuleOp, dimensions: Mapping[str, int], seed: int = 0
) -> dict[str, Array]:
    dimensions, generator = binding.bind_dimensions(module, dimensions), np.random.default_rng(seed)
    ports = interface.inputs(interface.entry_function(module))
    shapes = [binding.concrete_shape(port.type, dimensions) for port in ports]
    size_bytes = sum(
        math.prod(s) * p.given_as.size_bytes for p, s in zip(ports, shapes, strict=True)
    )
    if size_bytes > MAX_SEEDED_BYTES:
        raise InputError(
            f"random inputs of these sizes need {size_bytes} bytes, over the limit of "
            f"{MAX_SEEDED_BYTES}; a run with --time-only needs none"
        )
    return {p.name: seeded_array(p, s, generator) for p, s in zip(ports, shapes, strict=True)}
