import hashlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from numbers import Integral
from pathlib import Path
from typing import Protocol

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from ..analysis.module_target import target_of
from ..dialects.common import sizes
from ..dialects.common.elements import Array
from ..dialects.common.sizes import dimension_name, dimensions_of
from ..dialects.evaluator import evaluate
from ..dialects.model import RequireOp, binding, interface
from ..errors import InputError
from .huggingface.checkpoint import Checkpoint
from .torch_tensors import as_arrays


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
    @property
    def optional_inputs(self) -> frozenset[str]:
        """The inputs that have an initializer, which stands for them unless a run feeds them."""
        ...

    def specialised(
        self, constants: Mapping[str, Array], dims: Mapping[str, int], fed: Collection[str] = ()
    ) -> "Model":
        """The model with these inputs and sizes fixed, and the optional inputs in `fed` needed."""
        ...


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
    files: tuple[Path, ...] = ()
    """The files that it was read from, which no output may replace."""

    @property
    def fingerprint(self) -> str:
        return self.source_digest or digest_of(str(self.module).encode())

    def evaluate(
        self, inputs: Mapping[str, Array], dims: Mapping[str, int] | None = None
    ) -> dict[str, Array]:
        """The outputs by the float64 NumPy evaluator, which takes graph and tile IR.

        `dims` gives the sizes that no input shows.
        """
        inputs = as_arrays(inputs)
        model = self.settled(inputs, dims or {})
        vector_cores = target_of(model.module).chip.vector_cores_per_cube
        return evaluate(
            model.module, self.inputs_left(model, inputs), model.weights, vector_cores, dims
        )

    def bind(self, constants: Mapping[str, Array]) -> "Model":
        """An ONNX model with these inputs as constants."""
        if self.source is None:
            raise InputError("only the inputs of an ONNX model can be bound")
        return self.source.specialised(as_arrays(constants), {})

    def settled(self, inputs: Mapping[str, Array], dims: Mapping[str, int]) -> "Model":
        """The model for one run, converted again until it suits that run's inputs and sizes."""
        if self.source is None:
            return self
        model = self
        if fed := self.source.optional_inputs & inputs.keys():
            model = self.source.specialised({}, {}, fed)
        known = {**model.sizes_in(inputs), **dims}
        if empty := model._empty_dimensions(known):
            model = model._specialised({}, empty)
        while True:
            model = model.with_sizes(known)
            needs = model.needs
            if needs is None:
                return model
            if not (inputs.keys() >= set(needs.inputs) and known.keys() >= set(needs.dims)):
                raise needs.refusal()
            fixed = binding.check_dimension_values(model.module, {n: known[n] for n in needs.dims})
            model = model._specialised({name: inputs[name] for name in needs.inputs}, fixed)

    def with_sizes(self, dims: Mapping[str, int]) -> "Model":
        """The model itself, unless these sizes break one of its requirements.

        An ONNX model may be valid at such sizes with other operations: a size of 1 may broadcast,
        or a computed bound may be negative. So it is converted again, with those sizes fixed.
        """
        broken = self._broken_requirement(dims)
        if broken is None or self.source is None:
            return self
        fixed = {name: dims[name] for name in sorted(_dimensions_in(broken))}
        fixed = binding.check_dimension_values(self.module, fixed)
        try:
            model = self.source.specialised({}, fixed)
        except InputError as error:
            try:
                interface.check_requirement(broken, fixed)
            except InputError as requirement:
                reasons = dict.fromkeys(map(str, (requirement, error)))
                raise InputError("; ".join(reasons)) from None
            raise
        return model.with_sizes(dims)

    def suits(self, inputs: Mapping[str, Array], dims: Mapping[str, int]) -> bool:
        """Whether a run can use this model as it is, so that `settled` would not change it."""
        if self.source is None:
            return True
        if self.needs is not None or self.source.optional_inputs & inputs.keys():
            return False
        known = {**self.sizes_in(inputs), **dims}
        return not self._empty_dimensions(known) and self._broken_requirement(known) is None

    def _empty_dimensions(self, dims: Mapping[str, object]) -> dict[str, int]:
        """Those of the model's own that are 0. Any other name is refused later."""
        zeros = [name for name, n in dims.items() if isinstance(n, Integral) and int(n) == 0]
        return {name: 0 for name in zeros if name in binding.model_dimensions(self.module)}

    def _specialised(self, constants: Mapping[str, Array], dims: Mapping[str, int]) -> "Model":
        assert self.source is not None
        return self.source.specialised(constants, dims)

    def _broken_requirement(self, dims: Mapping[str, object]) -> RequireOp | None:
        # Any other value is refused when the run's dimensions are checked.
        known = {name: int(n) for name, n in dims.items() if isinstance(n, Integral) and int(n) > 0}
        for op in interface.entry_function(self.module).body.ops:
            if isinstance(op, RequireOp) and set() < _dimensions_in(op) <= known.keys():
                low, high = op.bounds.data
                if sizes.evaluate(low, known) > sizes.evaluate(high, known):
                    return op
        return None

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
        """`inputs`, without those that have become constants in `settled`."""
        optional = self.source.optional_inputs if self.source is not None else frozenset[str]()
        bound = (_input_names(self) | optional) - _input_names(settled)
        return {name: array for name, array in inputs.items() if name not in bound}


def _input_names(model: Model) -> set[str]:
    return {port.name for port in interface.inputs(interface.entry_function(model.module))}


def _dimensions_in(op: RequireOp) -> set[str]:
    low, high = op.bounds.data
    return dimensions_of(low) | dimensions_of(high)
