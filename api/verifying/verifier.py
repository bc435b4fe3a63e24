"""Evaluates a program's reference one kernel at a time, beside what the chip stored.

Once a tensor has passed, the evaluator goes on with the chip's values of it. So rounding errors do
not add up from kernel to kernel, and the first kernel that differs is the one at fault.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from ...analysis.graph.fusions import scatter_target
from ...dialects import graph, model
from ...dialects.common.elements import Array
from ...dialects.common.value_names import name_of
from ...dialects.evaluator import Evaluator, Launch, written_tensors
from ...dialects.graph.evaluator import evaluate_primitive, held_as, widened
from ...dialects.model import interface
from ...errors import Fault, InputError
from ...frontends.mlir import parse
from ...frontends.text_file import MAX_TEXT_BYTES, decoded
from ...runtime.captures import Captures, Stores
from ...runtime.program.host import Tensor
from ...targets import Target
from .comparison import describe_difference, wrong_elements
from .rounding import Estimate, error_of, storage_error
from .written_kernels import estimate_launch


@dataclass(frozen=True)
class Verification:
    """What a run that passed was checked for."""

    tensors: int
    elements: int
    unchecked_elements: int
    """Those among `elements` that rounding could have given any value."""
    unmatched_tensors: int
    """Tensors of the reference that the program no longer has under their names."""


def reference_of(module: ModuleOp) -> ModuleOp:
    for op in module.ops:
        if isinstance(op, model.ReferenceOp):
            return parse(decoded(op.decoded(MAX_TEXT_BYTES), op.name), op.name)
    raise InputError(
        "this aicore IR has no model.reference to verify it against; verify the graph or tile IR "
        "that it came from, with the pass record-reference in the pipeline"
    )


def verify_run(
    module: ModuleOp,
    reference: ModuleOp,
    weights: Mapping[str, Array],
    target: Target,
    captures: Captures,
) -> Verification:
    """Raise a Fault that names the first kernel whose results rounding cannot explain."""
    schedule = captures.schedule
    dimensions = {**interface.fixed_dimensions(module), **schedule.dimensions}
    function = interface.entry_function(reference)
    verifier = _Verifier(dimensions, weights, target, captures, function)
    verifier.run(function.body.block, [captures.given[tensor] for tensor in schedule.inputs])
    verifier.check_outputs()
    return Verification(**verifier.counts)


class _Verifier(Evaluator):
    def __init__(
        self,
        dimensions: Mapping[str, int],
        weights: Mapping[str, Array],
        target: Target,
        captures: Captures,
        function: func.FuncOp,
    ):
        super().__init__(dimensions, weights, target.chip.vector_cores_per_cube)
        self.captures = captures
        self.function = function
        self.writers = captures.writers()
        # Rounding a large table again would take longer than evaluating the rows that are used.
        self.stored_weights = {
            _weight_identity(tensor.source.owner): array
            for tensor, array in captures.given.items()
            if isinstance(tensor.source.owner, model.WeightOp)
        }
        self.errors: dict[SSAValue, Array] = {}
        self.counts = dict.fromkeys(Verification.__annotations__, 0)
        self.tensors = _match_tensors(function, captures)
        self.later_writes = Counter(
            self.tensors[value]
            for op in function.walk()
            for value in _written_by(op)
            if value in self.tensors
        )
        self.launches_so_far: Counter[Tensor] = Counter()

    def estimate(self, value: SSAValue) -> Estimate:
        return Estimate(self.values[value], self.errors.get(value))

    def load(self, op: model.WeightOp | model.ConstantOp, values: Array) -> Array:
        if isinstance(op, model.WeightOp) and _weight_identity(op) in self.stored_weights:
            return self.stored_weights[_weight_identity(op)]
        with np.errstate(over="ignore"):
            return np.asarray(super().load(op, values), op.result.type.element.dtype)

    def run_primitive(self, op: graph.GraphOp) -> Array:
        if not isinstance(op, graph.GatherOp):
            self.values.update((x, widened(self.values[x])) for x in op.operands)
        # An integer may overflow here, since the run would have stopped if that mattered.
        result = evaluate_primitive(op, self.values.of(op.operands), self.dimensions)
        if isinstance(op, graph.SplatOp | graph.SizeOp) and op.type.element.is_float:
            with np.errstate(over="ignore"):
                result = widened(result.astype(np.float32))
        error = error_of(op, [self.estimate(x) for x in op.operands], result, self.dimensions)
        if error is not None:
            self.errors[op.result] = error
        return result

    def run_fusion(self, op: graph.FusionOp) -> None:
        body = op.body.block
        for argument, operand in zip(body.args, op.operands, strict=True):
            if operand in self.errors:
                self.errors[argument] = self.errors[operand]
        self.run(body, self.values.of(op.operands))
        for result, value in zip(op.results, op.yielded, strict=True):
            stores: Sequence[Stores] = ()
            if (tensor := self.tensors.get(result)) is not None:
                # A later scatter in place is one further kernel that writes the same tensor.
                self.later_writes[tensor] -= 1
                stores = self.writers.get(tensor, [])
                stores = stores[: len(stores) - self.later_writes[tensor]]
            self.check(result, self.estimate(value), stores)
        inner = [*body.args, *(result for inner in body.ops for result in inner.results)]
        self.forget(inner)
        for value in inner:
            self.errors.pop(value, None)

    def pass_on(self, sources: Sequence[SSAValue], takers: Sequence[SSAValue]) -> None:
        """The tensors inside a loop are not compared, so their bounds grow from trip to trip."""
        super().pass_on(sources, takers)
        for taker, error in zip(takers, list(map(self.errors.get, sources)), strict=True):
            self.errors.pop(taker, None)
            if error is not None:
                self.errors[taker] = error

    def run_launch(self, op: Launch) -> None:
        for value, expected in estimate_launch(self, op).items():
            stores: Sequence[Stores] = ()
            if (tensor := self.tensors.get(value)) is not None:
                self.launches_so_far[tensor] += 1
                stores = self.writers.get(tensor, [])[: self.launches_so_far[tensor]]
            self.check(value, expected, stores)

    def check(self, value: SSAValue, expected: Estimate, stores: Sequence[Stores]) -> None:
        """Compare `value` with the tensor after these stores, and go on with the chip's values."""
        element = model.tensor_type(value).element
        if not stores:
            is_in_a_loop = not self.function.is_ancestor(value.owner)
            self.counts["unmatched_tensors"] += expected.values.size > 0 and not is_in_a_loop
            self.values[value] = expected.values
            if element.is_float:
                self.errors[value] = expected.margin + storage_error(
                    np.abs(expected.values), element
                )
            elif expected.error is not None:
                self.errors[value] = expected.error
            return
        tensor = stores[0].tensor
        stored = self.captures.values_after(tensor, stores)
        self.expect_agreement(tensor, stored, expected, stores[-1])
        self.values[value] = stored
        self.errors.pop(value, None)
        self.counts["tensors"] += 1
        self.counts["elements"] += stored.size
        if expected.error is not None:
            self.counts["unchecked_elements"] += int(np.count_nonzero(~np.isfinite(expected.error)))

    def check_outputs(self) -> None:
        """A kernel that has no reference may have overwritten an output, or none written it."""
        returned = interface.returned(self.function).operands
        for value, tensor in zip(returned, self.captures.schedule.outputs, strict=True):
            stores = self.writers.get(tensor, [])
            expected = Estimate(widened(self.values[value]), self.errors.get(value))
            self.expect_agreement(
                tensor,
                self.captures.values_after(tensor, stores),
                expected,
                stores[-1] if stores else None,
            )

    def expect_agreement(
        self, tensor: Tensor, stored: Array, expected: Estimate, stores: Stores | None
    ) -> None:
        if stored.shape != expected.values.shape:
            raise self.wrong_values(
                stores,
                f"{tensor.label} has the shape {list(stored.shape)}, but the evaluator gives "
                f"{list(expected.values.shape)}",
            )
        actual = held_as(stored, tensor.element)
        wrong = wrong_elements(actual, expected, tensor.element)
        if wrong.any():
            difference = describe_difference(tensor.label, actual, expected, tensor.element, wrong)
            raise self.wrong_values(stores, difference)

    def wrong_values(self, stores: Stores | None, difference: str) -> Fault:
        if stores is None:
            return Fault(f"wrong values from the entry function\n{difference}", "wrong value")
        message = f"wrong values from {self.blame(stores)}\n{difference}"
        return Fault(message, "wrong value", stores.task.label.places)

    def blame(self, stores: Stores) -> str:
        """The kernel, and those that made partial results for it, which are not compared."""
        task = stores.task
        helpers = {
            earlier.task.label.name: None
            for tensor in (*task.reads, *task.steered_by)
            if name_of(tensor.source) is None
            for earlier in self.writers.get(tensor, ())
            if earlier.task is not task
        }
        others = "".join(f", or from kernel '{name}' before it" for name in helpers)
        return task.label.description + others


def _weight_identity(op: model.WeightOp) -> object:
    return op.result.type, *sorted(op.properties.items())


def _written_by(op: Operation) -> Sequence[SSAValue]:
    if isinstance(op, graph.FusionOp):
        return op.results
    return list(written_tensors(op)) if isinstance(op, Launch) else ()


def _match_tensors(function: func.FuncOp, captures: Captures) -> dict[SSAValue, Tensor]:
    """For each value of the reference, the tensor of the run that holds it."""
    schedule = captures.schedule
    by_name = {name_of(t.source): t for t in schedule.tensors if t.kind in ("own", "placed")}
    tensors = dict[SSAValue, Tensor](zip(function.body.block.args, schedule.inputs, strict=True))
    for op in function.walk():
        if not isinstance(op, graph.FusionOp | model.AllocOp | model.PlaceOp):
            continue
        for result in op.results:
            if name_of(result) in by_name:
                tensors[result] = by_name[name_of(result)]
            elif isinstance(op, graph.FusionOp):
                overwritten = scatter_target(op)
                if overwritten is not None and overwritten in tensors:
                    tensors[result] = tensors[overwritten]
    returned = interface.returned(function).operands
    for value, tensor in zip(returned, schedule.outputs, strict=True):
        tensors.setdefault(value, tensor)
    return tensors
