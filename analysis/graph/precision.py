"""Finds the floats of a model that 16 bits would ruin, for `graph-set-storage` and quantisation.

One pass forwards gives each float an `Origin`. Each rule then marks the values that it needs in
f32, most of them with a walk backwards to their sources. Every walk ends at the model's layers,
which is what keeps a mask, an embedding or a final argmax from widening the whole network.
A layer is an attention, or a matmul that sums over data.
"""

from collections.abc import Iterable
from enum import IntEnum

import numpy as np
from xdsl.dialects import func
from xdsl.ir import Operation, SSAValue

from ...dialects import graph
from ...dialects.common.elements import QUANTIZED_RANGES, Array, Element
from ...dialects.common.traversal import users
from ...dialects.graph.builder import element_of, number_of
from ...dialects.graph.groups import GroupedProduct
from ...dialects.model import ConstantOp, TensorType, WeightOp, interface, tensor_type
from .decisions import applies, deciding_operands, float_operands, makes_whole_numbers

TensorOp = graph.GraphOp | WeightOp | ConstantOp

_ALWAYS_LAYERS = (graph.AttentionOp, graph.PagedAttentionOp, graph.ConvolveOp, GroupedProduct)
_NORMALISATIONS = (graph.LayerNormOp, graph.RmsNormOp, graph.SoftmaxOp)
_REDUCTIONS = (graph.ReduceOp, graph.MeanOp)
_MOVES = (graph.ViewOp, graph.CastOp, graph.ConcatOp, graph.GatherOp, graph.LookupOp)
_BOUNDED = ("sin", "cos", "tanh", "sigmoid", "erf")
_KEEPS_MAGNITUDE = ("add", "sub", "mul", "div", "neg", "abs", "max", "min", "where")


class Origin(IntEnum):
    """What a float is made of. A result has at least the highest origin among its operands."""

    CONSTANT = 0
    """Weights and constants alone."""
    COUNT = 1
    """Arithmetic on integers, sizes, conditions and constants: positions, counts and masks."""
    DATA = 2
    """Float inputs, bytes, rows of a table and bounded functions of counts, before any layer."""
    ACTIVATION = 3
    """The result of a layer, whose operands have been rounded already."""


class Precision:
    """Which values of a function stay f32 when the others are stored as `element`."""

    def __init__(self, function: func.FuncOp, element: Element):
        self.wide: set[SSAValue] = set()
        self.exact_matmuls: set[graph.MatmulOp] = set()
        """The matmuls that multiply in f32, since they work on counts or make angles."""

        self._element = element
        self._ops = [op for op in function.body.ops if isinstance(op, TensorOp)]
        self._walked: set[tuple[SSAValue, bool]] = set()
        self._raw_sums = _raw_sums(self._ops)
        self._quantization = _quantization_parameters(self._ops, self._raw_sums)
        self._origins: dict[SSAValue, Origin] = dict.fromkeys(function.body.block.args, Origin.DATA)
        for op in self._ops:
            self._origins[op.result] = self._origin_of_result(op)

        self.wide |= self._raw_sums | self._quantization
        self._keep_what_loops_pass_on(function)
        self._keep_counts()
        self._keep_decisions_and_angles()
        self._keep_out_of_range(self._keep_masks())
        self._keep_statistics()
        self._keep_views()
        self._keep_outputs(function)

    def origin(self, value: SSAValue) -> Origin:
        """The result of a kernel written by hand counts as that of a layer."""
        return self._origins.get(value, Origin.ACTIVATION)

    def _origin_of_result(self, op: TensorOp) -> Origin:
        if op.result in self._raw_sums or isinstance(op, _ALWAYS_LAYERS):
            return Origin.ACTIVATION
        highest = max(map(self.origin, float_operands(op)), default=Origin.CONSTANT)
        if isinstance(op, graph.MatmulOp):
            is_layer = highest is not Origin.CONSTANT and op.input_type().shape[-1] != 1
            only_counts = all(self.origin(operand) is Origin.COUNT for operand in op.operands)
            return Origin.ACTIVATION if is_layer and not only_counts else highest
        if isinstance(op, graph.CastOp) and not op.input_type().element.is_float:
            is_bytes = op.input_type().element in QUANTIZED_RANGES
            return Origin.DATA if is_bytes else Origin.COUNT
        if applies(op, "round") and op.result not in self._quantization:
            return min(highest, Origin.COUNT)
        if applies(op, "where"):
            return max(highest, Origin.COUNT)
        is_embedding = (
            isinstance(op, graph.GatherOp | graph.LookupOp) and highest is Origin.CONSTANT
        )
        if is_embedding or isinstance(op, graph.DequantizeOp):
            return max(highest, Origin.DATA)
        is_composite = isinstance(op, graph.CompositeOp)
        is_arithmetic = not is_composite or isinstance(op, graph.PowOp | graph.MeanOp)
        if highest is Origin.COUNT and (applies(op, *_BOUNDED) or not is_arithmetic):
            return Origin.DATA
        return highest

    def _keep_with_sources(self, values: Iterable[SSAValue], through_matmuls: bool = False) -> None:
        """Keep these values and all that they are computed from, back to the nearest layers."""
        pending = list(values)
        while pending:
            value = pending.pop()
            if (value, through_matmuls) in self._walked:
                continue
            self._walked.add((value, through_matmuls))
            self.wide.add(value)
            op = value.owner
            if not isinstance(op, graph.GraphOp) or isinstance(op, _ALWAYS_LAYERS):
                continue
            if isinstance(op, graph.MatmulOp):
                follows_layer = Origin.ACTIVATION in map(self.origin, op.operands)
                is_outer_product = op.input_type().shape[-1] == 1
                if not is_outer_product and (follows_layer or not through_matmuls):
                    continue
                self.exact_matmuls.add(op)
            if isinstance(op, _NORMALISATIONS) and self.origin(value) is Origin.ACTIVATION:
                continue
            pending += float_operands(op)

    def _keep_what_loops_pass_on(self, function: func.FuncOp) -> None:
        """Each side of a loop is analysed by itself, so it cannot know what the other needs."""
        for op in function.body.ops:
            if isinstance(op, graph.LoopOp):
                self._keep_with_sources(op.operands)
        if interface.is_loop_body(function):
            self.wide.update(function.body.block.args)
            self._keep_with_sources(interface.returned(function).operands)

    def _keep_counts(self) -> None:
        """Counts, the constants that they are computed with, and the matmuls that take them."""
        for op in self._ops:
            if not op.result.type.element.is_float:
                continue
            if self.origin(op.result) is Origin.COUNT:
                self._keep_with_sources([op.result])
            if not isinstance(op, graph.MatmulOp):
                continue
            counts = [x for x in op.operands if self.origin(x) is Origin.COUNT]
            if not all(map(_is_zero_or_one, counts)):
                self.exact_matmuls.add(op)
                self._keep_with_sources(x for x in op.operands if self.origin(x) <= Origin.DATA)
            if counts and max(map(self.origin, op.operands)) is Origin.COUNT:
                self.wide.add(op.result)

    def _keep_decisions_and_angles(self) -> None:
        for op in self._ops:
            if applies(op, "sin", "cos"):
                self._keep_with_sources(op.operands, through_matmuls=True)
            elif op.result not in self._quantization:
                # An argmax or a threshold after a matmul is a classifier, which is a layer.
                through_matmuls = makes_whole_numbers(op)
                self._keep_with_sources(deciding_operands(op), through_matmuls)

    def _keep_masks(self) -> set[SSAValue]:
        """Keep what is added to a softmax's scores, and return the sums.

        An input or a weight may hold the lowest f32. As -inf, it would turn a row that is masked
        throughout into NaN.
        """
        scores: set[SSAValue] = set()
        masked: set[SSAValue] = set()
        for op in reversed(self._ops):
            if _starts_softmax(op):
                scores.add(op.operands[0])
            elif isinstance(op, graph.AttentionOp):
                self._keep_with_sources(x for x in op.operands[3:] if element_of(x).is_float)
            elif op.result in scores and _keeps_magnitude(op):
                scores.update(float_operands(op))
                if masks := self._masks_of(op):
                    self._keep_with_sources(masks)
                    masked.add(op.result)
        return masked

    def _masks_of(self, op: Operation) -> list[SSAValue]:
        """The operands that may be masks, if `op` joins two tensors. It may be both of them."""
        operands = float_operands(op)
        has_number = any(number_of(operand) is not None for operand in operands)
        if has_number or not applies(op, "add", "sub", "where", "min"):
            return []
        return [operand for operand in operands if self.origin(operand) is not Origin.ACTIVATION]

    def _keep_out_of_range(self, masked: set[SSAValue]) -> None:
        """Keep masked scores, constants that would overflow, and results of their magnitude."""
        huge = set(masked)
        for op in self._ops:
            values, stored = _rounded_constant(op, self._element)
            overflows = np.any(np.isinf(stored) & np.isfinite(values))
            carriers = op.operands[:1] if applies(op, "div") else op.operands
            inherits = _keeps_magnitude(op) and not huge.isdisjoint(carriers)
            if op.result.type.element.is_float and (overflows or inherits):
                huge.add(op.result)
        self.wide |= huge

    def _keep_statistics(self) -> None:
        """Reductions, the squares that only they read, and epsilons with their sums."""
        for op in self._ops:
            is_square = applies(op, "mul") and op.operands[0] is op.operands[1]
            if is_square or isinstance(op, graph.PowOp):
                is_kept = all(isinstance(user, _REDUCTIONS) for user in users(op.result))
            elif applies(op, "add", "max"):
                owners = [operand.owner for operand in op.operands]
                has_number = any(isinstance(owner, graph.SplatOp) for owner in owners)
                is_kept = has_number and any(map(self._is_statistic, owners))
            else:
                is_kept = self._is_statistic(op)
            if is_kept:
                self.wide.add(op.result)

    def _is_statistic(self, op: object) -> bool:
        """Whether it is a reduction, or a constant that would be rounded to 0."""
        values, stored = _rounded_constant(op, self._element)
        return isinstance(op, _REDUCTIONS) or bool(np.any((stored == 0) & (values != 0)))

    def _keep_views(self) -> None:
        """A view is the same value, and a scatter writes into the same tensor."""
        for op in self._ops:
            if isinstance(op, graph.ViewOp | graph.OverwritingOp) and op.source in self.wide:
                self.wide.add(op.result)

    def _keep_outputs(self, function: func.FuncOp) -> None:
        """Keep a constant output in f32, since it may be positions that were folded.

        If a state's output is f32, so is its input.
        """
        names = [port.name for port in interface.inputs(function)]
        arguments = dict(zip(names, function.body.block.args, strict=True))
        results = interface.returned(function).operands
        for port, result in zip(interface.outputs(function), results, strict=True):
            if not isinstance(result.type, TensorType) or not result.type.element.is_float:
                continue
            if self.origin(result) is Origin.CONSTANT:
                self._keep_with_sources([result])
            if port.updates in arguments and result in self.wide:
                self.wide.add(arguments[port.updates])


def _keeps_magnitude(op: Operation) -> bool:
    return isinstance(op, _MOVES) or applies(op, *_KEEPS_MAGNITUDE)


def _starts_softmax(op: Operation) -> bool:
    """Whether it is a softmax, or the maximum that one which is spelt out subtracts."""
    if isinstance(op, graph.ReduceOp) and op.kind.data == "max":
        return any(applies(user, "sub") for user in users(op.source))
    return isinstance(op, graph.SoftmaxOp)


def _is_zero_or_one(value: SSAValue) -> bool:
    """Whether it is a condition written as floats, which every type holds exactly."""
    while isinstance(value.owner, graph.ViewOp | graph.CastOp):
        value = value.owner.source
    if isinstance(value.owner, graph.ELEMENTWISE["where"]):
        return all(number_of(branch) in (0, 1) for branch in value.owner.operands[1:])
    return element_of(value) is Element.BOOL


def _rounded_constant(op: object, element: Element) -> tuple[Array, Array]:
    """A constant's values, and what storing them would make of them. Empty for other operations."""
    values = np.array([op.number] if isinstance(op, graph.SplatOp) else [])
    if isinstance(op, ConstantOp):
        values = op.values
    with np.errstate(over="ignore"):
        return values, values.astype(element.dtype).astype(np.float64)


def _raw_sums(ops: Iterable[TensorOp]) -> set[SSAValue]:
    """The results of 8-bit matmuls, until they have been scaled."""
    sums: set[SSAValue] = set()
    for op in ops:
        if isinstance(op, graph.MatmulOp):
            right = op.rhs.owner
            is_widened = (
                isinstance(right, graph.CastOp) and right.input_type().element is Element.I8
            )
            if is_widened or op.input_type().element.size_bytes == 1:
                sums.add(op.result)
        elif not sums.isdisjoint(op.operands):
            is_integer = not op.result.type.element.is_float
            if is_integer or isinstance(op, graph.ViewOp | graph.CastOp):
                sums.add(op.result)
    return sums


def _quantization_parameters(ops: Iterable[TensorOp], raw_sums: set[SSAValue]) -> set[SSAValue]:
    """Scales and zero points, with what they are computed from since the last reduction."""
    pending: list[SSAValue] = []
    for op in ops:
        if isinstance(op, graph.QuantizeOp | graph.DequantizeOp | graph.WidenGroupsOp):
            pending += op.operands[1:]
        elif isinstance(op, GroupedProduct):
            pending += op.operands[3:]
        elif isinstance(op, graph.PagedAttentionOp):
            pending += op.operands[5:]
        elif isinstance(op, WeightOp) and op.quantization is not None:
            pending.append(op.result)
        elif applies(op, "mul") and not raw_sums.isdisjoint(op.operands):
            count = op.result.type.count
            pending += [x for x in float_operands(op) if tensor_type(x).count != count]
    found: set[SSAValue] = set()
    while pending:
        value = pending.pop()
        found.add(value)
        if isinstance(
            value.owner, graph.ElementwiseOp | graph.ViewOp | graph.CastOp | graph.ScatterOp
        ):
            pending += set(value.owner.operands) - found
    return found
