"""What an emitted folder holds. docs/ascend-c.md describes each file."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from ...dialects import model
from ...dialects.common import sizes
from ...dialects.common.elements import Array, Element
from ...dialects.model import binding, interface
from ...dialects.model.weights import laid_out_weight
from ...errors import InputError
from ...frontends.text_file import read_text
from ...lowering.aicore_to_ascendc.host import size_labels, weight_operations
from ...lowering.aicore_to_ascendc.sources import project_sources
from ..storage.saving import text_of, without_weights

if TYPE_CHECKING:
    from ...runtime.executable import Executable
    from ...runtime.reports.report import Report

PROGRAM = "program.mlir"
_LISTING = "data.txt"
_INPUTS = "inputs.bin"
_TOLERANCES = {Element.F32: 1e-3, Element.F16: 1e-2, Element.BF16: 5e-2}
"""As a share of an output's peak, by the coarsest type that the program stores.

They allow for a chip's other order of sums and its own `exp`, and have not been tried on one.
"""


def project_contents(
    executable: Executable, inputs: Mapping[str, Array], dims: Mapping[str, int] | None
) -> tuple[dict[str, Iterable[bytes]], Report]:
    """Each file in pieces, and the report of the run that gave the expected outputs."""
    module = executable.module
    sources, digest = project_sources(module)
    # The host program times runs that follow each other, so those find L2 warm.
    outputs, report = executable.run(inputs, cache="warm", dims=dims)
    arrays, dimensions = binding.bind_inputs(module, inputs, dims)
    function = interface.entry_function(module)
    given = [_stored(arrays[port.name], port.type) for port in interface.inputs(function)]
    expected = [_stored(outputs[port.name], port.type) for port in interface.outputs(function)]
    weights = weight_operations(module)

    simulated_us = report.time_us + executable.target.launch.replay_us
    lines = [f"program {digest}", f"simulated_us {simulated_us:.3f}"]
    lines += [f"size {label} {dimensions[name]}" for name, label in size_labels(module).items()]
    for op in weights:
        name = op.label if isinstance(op, model.WeightOp) else "a constant"
        lines.append(f"weight {_size_bytes(model.tensor_type(op.result), {})} {json.dumps(name)}")
    for port, array in zip(interface.inputs(function), given, strict=True):
        lines.append(f"input {array.nbytes} {json.dumps(port.name)}")
    tolerance = _float_tolerance(module)
    for port, array in zip(interface.outputs(function), expected, strict=True):
        element = port.type.element
        allowed = tolerance if element.is_float else 0
        lines.append(f"output {array.nbytes} {element} {allowed} {json.dumps(port.name)}")

    texts = sources | {
        _LISTING: "".join(f"{line}\n" for line in lines),
        PROGRAM: text_of(without_weights(module)),
    }
    contents: dict[str, Iterable[bytes]] = {
        name: [text.encode(errors="replace")] for name, text in texts.items()
    }
    contents["weights.bin"] = _weight_bytes(weights, executable.weights)
    contents[_INPUTS] = (array.tobytes() for array in given)
    contents["expected.bin"] = (array.tobytes() for array in expected)
    return contents, report


def listing_of(folder: Path) -> list[str]:
    return read_text(folder / _LISTING).splitlines()


def sample_inputs(
    folder: Path, module: ModuleOp, dimensions: Mapping[str, int]
) -> dict[str, Array]:
    """Read back the inputs of an emitted folder, whose sample must have these sizes."""
    listed = listing_of(folder)
    for name, label in size_labels(module).items():
        if f"size {label} {dimensions[name]}" not in listed:
            raise InputError(f"the sample in {folder} does not have {label}={dimensions[name]}")
    arrays: dict[str, Array] = {}
    offset = 0
    for port in interface.inputs(interface.entry_function(module)):
        shape = binding.concrete_shape(port.type, dimensions)
        try:
            flat = np.fromfile(
                folder / _INPUTS, np.uint8, _size_bytes(port.type, dimensions), offset=offset
            )
            arrays[port.name] = flat.view(port.type.element.dtype).reshape(shape)
        except (OSError, ValueError):
            raise InputError(f"{folder / _INPUTS} is missing or too short") from None
        offset += flat.size
    return arrays


def _stored(array: Array, type: model.TensorType) -> Array:
    with np.errstate(over="ignore"):
        return np.asarray(array, type.element.dtype)


def _size_bytes(type: model.TensorType, dimensions: Mapping[str, int]) -> int:
    return sizes.evaluate(type.size_bytes, dimensions)


def _weight_bytes(
    ops: Sequence[model.WeightOp | model.ConstantOp], weights: Mapping[str, Array]
) -> Iterator[bytes]:
    for op in ops:
        array = laid_out_weight(op, weights) if isinstance(op, model.WeightOp) else op.values
        yield _stored(array, model.tensor_type(op.result)).tobytes()


def _float_tolerance(module: ModuleOp) -> float:
    function = interface.entry_function(module)
    values = [*function.body.block.args, *(x for op in function.walk() for x in op.results)]
    elements = {x.type.element for x in values if isinstance(x.type, model.TensorType)}
    elements |= {port.given_as for port in interface.outputs(function)}
    return max((_TOLERANCES.get(element, 0) for element in elements), default=0)
