import math
from dataclasses import dataclass
from typing import Literal, get_args

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from ...analysis.graph.matmul_operands import routers, stored_right_operand
from ...analysis.graph.precision import Precision
from ...analysis.module_target import target_of
from ...dialects import graph
from ...dialects.common import sizes
from ...dialects.common.codes import SHORTEST_GROUP, longest_group_in
from ...dialects.common.editing import inserter_before, remove_dead_code, replace_by
from ...dialects.common.elements import Element
from ...dialects.common.sizes import Size
from ...dialects.common.traversal import walk
from ...dialects.graph.builder import GraphBuilder, element_of, shape_of
from ...dialects.graph.quantized import SMALLEST_SCALE, quantized_rows
from ...dialects.graph.selection import positions
from ...dialects.model import (
    Quantization,
    TensorType,
    WeightOp,
    interface,
    is_plain_weight,
)
from ...errors import InputError
from .check_types import targets_with

Scheme = Literal["w8a16", "w8a8", "fp8", "w4a16"]
_WITH_ACTIVATIONS = ("w8a8", "fp8")
_LONGEST_I8_SUM = 2**31 // 127**2


def parse_scheme(text: object) -> Scheme:
    for scheme in get_args(Scheme):
        if str(text).lower() == scheme:
            return scheme
    raise InputError(f"cannot quantize to '{text}'; use {', '.join(get_args(Scheme))}")


@dataclass(frozen=True)
class QuantizePass(ModulePass):
    """Store each weight that a matmul multiplies from the right in 8 or 4 bits, with a scale for
    each output channel.

        graph.matmul %x, %w   ->   graph.matmul %x, (graph.cast %q) * %scales            // w8a16
                                   graph.matmul (graph.quantize %x, %s), %q * %s * %scales  // w8a8
                                   graph.matmul %x, (graph.widen_groups %q, %g) * %scales   // w4a16

    `w8a16` multiplies in f16 or bf16, and scales each row of an f32 left operand into f16's range.
    `w8a8` and `fp8` quantise each row by its own largest magnitude. Either is done once for all the
    matmuls that share the operand. `w4a16` multiplies in f16, and has a further scale for each
    group of 128, 64 or 32 along k: the most that divide half of k. If none does, it gets 8 bits.

    A grouped matmul's stack is quantised like one matrix. Attention, gathers, routers, matmuls of
    two activations and matmuls that work on counts or make angles stay as they are, and so does an
    i8 sum too long for i32. With `required`, a model that has nothing to quantise is refused.
    """

    name = "graph-quantize"

    scheme: Scheme = "w8a16"
    required: bool = False

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        target = target_of(op)
        element = Element.F8 if self.scheme == "fp8" else Element.I8
        if self.scheme in _WITH_ACTIVATIONS and not target.multiplies(element):
            others = "w8a16 or w8a8" if target.multiplies(Element.I8) else "w8a16"
            raise InputError(
                f"cannot quantize to {self.scheme}: {target.name} has no {element} matmul; use "
                f"{others}, or a target that has: {targets_with(element)}"
            )
        chips, _ = interface.chip_counts(op)
        for function in interface.functions(op):
            quantizer = _Quantizer(self.scheme, element, has_spare_rows=chips > 1)
            kept = Precision(function, Element.F32).exact_matmuls | routers(function)
            for inner in list(function.body.ops):
                if isinstance(inner, graph.MatmulOp | graph.GroupedMatmulOp) and inner not in kept:
                    quantizer.rewrite(inner)
            remove_dead_code(function.body.block)
        if self.required and not _has_quantized_weights(op):
            raise InputError(
                f"cannot quantize to {self.scheme}: no matmul of this model has a matrix of "
                "float weights on its right"
            )


def _has_quantized_weights(module: ModuleOp) -> bool:
    return any(isinstance(op, WeightOp) and op.quantization for op in walk(module))


class _Quantizer:
    def __init__(self, scheme: Scheme, element: Element, has_spare_rows: bool):
        """Experts that are spread over chips have spare rows behind their last group."""
        self.has_spare_rows = has_spare_rows
        self.cleared: dict[tuple[SSAValue, SSAValue], SSAValue] = {}
        self.scheme = scheme
        self.element = element
        self.with_activations = scheme in _WITH_ACTIVATIONS
        self.activations: dict[SSAValue, list[SSAValue]] = {}

    def rewrite(self, op: graph.MatmulOp | graph.GroupedMatmulOp) -> None:
        x = op.lhs
        weight, is_transposed = stored_right_operand(op)
        if not (is_plain_weight(weight) and self._takes(op)):
            return
        assert isinstance(weight.owner, WeightOp)
        *stack, depth, width = shape_of(op.rhs)
        build = GraphBuilder(inserter_before(op), op.location, widen=True)
        plain = weight.owner
        is_quantized_here = self.with_activations and not isinstance(x.owner, graph.DispatchOp)
        if isinstance(op, graph.GroupedMatmulOp) and self.has_spare_rows and is_quantized_here:
            x = self.with_spare_rows_cleared(op, build)

        def part(name: str, element: Element, *shape: Size) -> SSAValue:
            how = Quantization(name, self.element, int(not is_transposed))
            return build.add(plain.loaded_as(TensorType.of(element, (*stack, *shape)), how))

        group = longest_group_in(sizes.evaluate(depth, {}), "u4")
        if self.scheme == "w4a16" and group >= SHORTEST_GROUP:
            codes = part("nibbles", Element.U8, depth // group // 2, width, group)
            group_scales = part("group_scales", Element.F16, depth // group, width)
            type = TensorType.of(Element.F16, (*stack, width, depth))
            rows = build.add(graph.WidenGroupsOp([codes, group_scales], type, format="u4"))
        else:
            rows = part("quantized", self.element, width, depth)
        right = build.transpose(rows, (0, 2, 1) if stack else (1, 0))
        scales = part("scales", Element.F32, width)
        if x not in self.activations:
            self.activations[x] = self.prepare(x, build)
        left, *factors = self.activations[x]
        right = build.cast(right, element_of(left))
        if isinstance(op, graph.GroupedMatmulOp):
            type = TensorType.of(Element.F32, op.type.shape) if factors else op.type
            sums = build.add(graph.GroupedMatmulOp([left, right, op.table, scales], type))
        else:
            sums = build.cast(build.matmul(left, right), Element.F32)
            factors.append(scales)
        for factor in factors[:-1]:
            sums = build.apply("mul", sums, factor)
        if factors:
            sums = build.add(graph.ELEMENTWISE["mul"]([sums, factors[-1]], op.type))
        replace_by(op, sums)

    def with_spare_rows_cleared(self, op: graph.GroupedMatmulOp, build: GraphBuilder) -> SSAValue:
        """They hold stale bytes, and rounding a NaN among those to an integer would be a fault."""
        key = op.lhs, op.table
        if key not in self.cleared:
            used = build.reduce_away("sum", build.cast(op.table, Element.F32))
            is_used = build.apply("less", positions(build, shape_of(op.lhs)[0], 1), used)
            self.cleared[key] = build.apply("where", is_used, op.lhs, 0.0)
        return self.cleared[key]

    def _takes(self, op: graph.MatmulOp | graph.GroupedMatmulOp) -> bool:
        shape = shape_of(op.rhs)
        is_matrix = len(shape) == 2 if isinstance(op, graph.MatmulOp) else op.scales is None
        if not is_matrix or element_of(op.rhs).size_bytes == 1 or 0 in shape:
            return False
        return self.scheme != "w8a8" or sizes.evaluate(shape[-2], {}) <= _LONGEST_I8_SUM

    def prepare(self, x: SSAValue, build: GraphBuilder) -> list[SSAValue]:
        """The left operand, and then its rows' scales if it has any."""
        if self.with_activations and isinstance(x.owner, graph.DispatchOp):
            return _quantized_before(x.owner, self.element)
        if self.with_activations:
            return quantized_rows(build, x, self.element)
        usable = (Element.F16, Element.BF16) if self.scheme == "w8a16" else (Element.F16,)
        if element_of(x) in usable:
            return [x]
        scale = _scale_into_f16(build, build.reduce("max", build.apply("abs", x), -1))
        return [build.cast(build.apply("div", x, scale), Element.F16), scale]


def _quantized_before(dispatch: graph.DispatchOp, element: Element) -> list[SSAValue]:
    """Rows that are quantised before they travel are half as large, and none of them is spare."""
    build = GraphBuilder(inserter_before(dispatch), dispatch.location, widen=True)
    arrived: list[SSAValue] = []
    for part in quantized_rows(build, dispatch.source, element):
        type = TensorType.of(element_of(part), (dispatch.type.shape[0], shape_of(part)[1]))
        arrived.append(build.add(graph.DispatchOp([part, dispatch.counts], type, dispatch.among)))
    return arrived


def _scale_into_f16(build: GraphBuilder, largest: SSAValue) -> SSAValue:
    """The power of 2^18 that is nearest to `largest`. It is exactly 1 for a row of usual size.

    That brings the row's largest magnitude to between 2^-9 and 2^9, where f16 has all its bits.
    """
    f = build.apply
    step = math.log(2**18)
    finite = f("min", f("max", largest, SMALLEST_SCALE), 1 / SMALLEST_SCALE)
    steps = f("round", f("div", f("log", finite), step))
    return f("exp", f("mul", steps, step))
