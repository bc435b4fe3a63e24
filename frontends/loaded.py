import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from ..dialects import binding, graph, interface
from ..dialects.elements import Array
from ..dialects.model import RequireOp
from ..dialects.sizes import dimension_name, substitute, surely_at_most
from ..errors import InputError
from .llama.checkpoint import Checkpoint


def digest_of(*parts: bytes) -> str:
    return hashlib.sha256(b"\0".join(parts)).hexdigest()[:16]


@dataclass(frozen=True)
class Needs:
    """What must be known before a model's operations are."""

    inputs: tuple[str, ...]
    dims: tuple[str, ...]
    reason: str

    def refusal(self) -> InputError:
        if self.inputs:
            names = " and ".join(map(repr, self.inputs))
            remedy = f"give the value of {names} with --inputs, --constants or Model.bind"
        else:
            remedy = f"add {' '.join(f'--dim {name}=N' for name in self.dims)}"
        return InputError(f"{self.reason}; {remedy}")


class Source(Protocol):
    def specialised(self, constants: Mapping[str, Array], dims: Mapping[str, int]) -> "Model": ...


@dataclass(frozen=True)
class Model:
    """IR of any level, and the weights that it names."""

    module: ModuleOp
    weights: Mapping[str, Array]
    checkpoint: Checkpoint | None = None
    """Where a language model came from, which `generate` needs."""
    source_digest: str | None = None
    """Of what the user gave, without the weights' values. Unlike the IR, it outlasts a release."""
    source: Source | None = field(default=None, repr=False)
    needs: Needs | None = None
    """If this is set, `module` has only the inputs."""
    node_types: frozenset[str] = frozenset()
    """The types of an ONNX model's nodes, as `operations` would name them."""

    @property
    def fingerprint(self) -> str:
        return self.source_digest or digest_of(str(self.module).encode())

    def evaluate(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        """The outputs by the float64 NumPy evaluator, which takes the graph level only."""
        model = self.settled(inputs, {})
        return graph.evaluate(model.module, self.inputs_left(model, inputs), model.weights)

    def bind(self, constants: Mapping[str, Array]) -> "Model":
        """An ONNX model with these inputs as constants."""
        if self.source is None:
            raise InputError("only the inputs of an ONNX model can be bound")
        return self.source.specialised(constants, {})

    def settled(self, inputs: Mapping[str, Array], dims: Mapping[str, int]) -> "Model":
        """With what it needs of one run, and with that run's `odd_sizes` fixed."""
        if self.source is None:
            return self
        known, model = {**self.sizes_in(inputs), **dims}, self
        if odd := self.odd_sizes(inputs):
            model = self.source.specialised({}, odd)
        while (needs := model.needs) is not None and model.source is not None:
            if not (inputs.keys() >= set(needs.inputs) and known.keys() >= set(needs.dims)):
                raise needs.refusal()
            sizes = binding.check_dimension_values(model.module, {n: known[n] for n in needs.dims})
            model = model.source.specialised({name: inputs[name] for name in needs.inputs}, sizes)
        return model

    def odd_sizes(self, inputs: Mapping[str, Array]) -> dict[str, int]:
        """What a named dimension cannot be: 0, or a 1 that is to broadcast."""
        known = self.sizes_in(inputs)
        odd = {name: 0 for name, size in known.items() if size == 0}
        for op in interface.entry_function(self.module).body.ops if 1 in known.values() else ():
            if isinstance(op, RequireOp):
                low, high = op.bounds.data
                name = dimension_name(high)
                if name and known.get(name) == 1 and surely_at_most(2, substitute(low, known)):
                    odd[name] = 1
        return odd

    def sizes_in(self, inputs: Mapping[str, Array]) -> dict[str, int]:
        """The named dimensions that these arrays show."""
        ports = interface.inputs(interface.entry_function(self.module))
        return {
            name: extent
            for port in reversed(ports)
            if port.name in inputs and np.ndim(inputs[port.name]) == len(port.type.shape)
            for size, extent in zip(port.type.shape, np.shape(inputs[port.name]), strict=True)
            if (name := dimension_name(size)) is not None
        }

    def inputs_left(self, settled: "Model", inputs: Mapping[str, Array]) -> dict[str, Array]:
        before, after = (
            {port.name for port in interface.inputs(interface.entry_function(model.module))}
            for model in (self, settled)
        )
        return {name: array for name, array in inputs.items() if name not in before - after}
