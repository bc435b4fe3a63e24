import math
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from ...analysis.graph.matmul_operands import stored_operand
from ...analysis.graph.precision import Precision
from ...analysis.module_target import target_of
from ...dialects import graph
from ...dialects.common.editing import inserter_before, remove_dead_code, replace_by
from ...dialects.common.elements import QUANTIZED_RANGES, Element
from ...dialects.common.traversal import walk
from ...dialects.graph.builder import GraphBuilder, element_of, shape_of
from ...dialects.model import Quantization, TensorType, WeightOp, interface, is_plain_weight
from ...errors import InputError
from .check_types import targets_with

Scheme = Literal["w8a16", "w8a8", "fp8"]
_SMALLEST_SCALE = float(np.finfo(np.float32).tiny)
_LONGEST_I8_SUM = 2**31 // 127**2


def parse_scheme(text: object) -> Scheme:
    for scheme in get_args(Scheme):
        if str(text).lower() == scheme:
            return scheme
    raise InputError(f"cannot quantize to '{text}'; use {', '.join(get_args(Scheme))}")


@dataclass(frozen=True)
class QuantizePass(ModulePass):
    """Store each weight that a matmul multiplies from the right in 8 bits, with a scale for each
    output channel.

        graph.matmul %x, %w   ->   graph.matmul %x, (graph.cast %q) * %scales            // w8a16
                                   graph.matmul (graph.quantize %x, %s), %q * %s * %scales  // w8a8

    `w8a16` multiplies in f16 or bf16, and scales each row of an f32 left operand into f16's range.
    `w8a8` and `fp8` quantise each row by its own largest magnitude. Either is done once for all the
    matmuls that share the operand. Attention, gathers, matmuls of two activations and matmuls that
    work on counts or make angles stay as they are, and so does an i8 sum too long for i32.
    With `required`, a model that has nothing to quantise is refused.
    """

    name = "graph-quantize"

    scheme: Scheme = "w8a16"
    required: bool = False

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        target = target_of(op)
        element = Element.F8 if self.scheme == "fp8" else Element.I8
        if self.scheme != "w8a16" and not target.multiplies(element):
            others = "w8a16 or w8a8" if target.multiplies(Element.I8) else "w8a16"
            raise InputError(
                f"cannot quantize to {self.scheme}: {target.name} has no {element} matmul; use "
                f"{others}, or a target that has: {targets_with(element)}"
            )
        for function in interface.functions(op):
            quantizer = _Quantizer(element, self.scheme != "w8a16")
            exact = Precision(function, Element.F32).exact_matmuls
            for inner in list(function.body.ops):
                if isinstance(inner, graph.MatmulOp) and inner not in exact:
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
    def __init__(self, element: Element, with_activations: bool):
        self.element = element
        self.with_activations = with_activations
        self.activations: dict[SSAValue, list[SSAValue]] = {}

    def rewrite(self, op: graph.MatmulOp) -> None:
        x = op.lhs
        (weight, is_transposed) = stored_operand(op.rhs)
        if not (is_plain_weight(weight) and len(shape_of(weight)) == 2):
            return
        depth, width = shape_of(op.rhs)
        is_too_long = (
            self.with_activations
            and not self.element.is_float
            and isinstance(depth, int)
            and depth > _LONGEST_I8_SUM
        )
        if element_of(weight).size_bytes == 1 or is_too_long or 0 in (depth, width):
            return
        assert isinstance(weight.owner, WeightOp)
        build = GraphBuilder(inserter_before(op), op.location, widen=True)
        key = weight.owner.key.data

        def part(name: str, type: TensorType) -> SSAValue:
            how = Quantization(name, self.element, int(not is_transposed))
            return build.add(WeightOp(key, type, quantization=how))

        right = build.transpose(
            part("quantized", TensorType.of(self.element, (width, depth))), (1, 0)
        )
        scales = part("scales", TensorType.of(Element.F32, (width,)))
        if x not in self.activations:
            self.activations[x] = self.prepare(x, build)
        left, *row_scales = self.activations[x]
        sums = build.cast(build.matmul(left, build.cast(right, element_of(left))), Element.F32)
        for scale in row_scales:
            sums = build.apply("mul", sums, scale)
        replace_by(op, build.add(graph.ELEMENTWISE["mul"]([sums, scales], op.type)))

    def prepare(self, x: SSAValue, build: GraphBuilder) -> list[SSAValue]:
        """The left operand, and then its rows' scales if it has any."""
        if not self.with_activations and element_of(x) is not Element.F32:
            return [x]
        f = build.apply
        largest = build.reduce("max", f("abs", x), len(shape_of(x)) - 1)
        if not self.with_activations:
            scale = _scale_into_f16(build, largest)
            return [build.cast(f("div", x, scale), Element.F16), scale]
        scale = f("max", f("div", largest, QUANTIZED_RANGES[self.element][1]), _SMALLEST_SCALE)
        type = TensorType.of(self.element, shape_of(x))
        return [build.add(graph.QuantizeOp([x, scale], type)), scale]


def _scale_into_f16(build: GraphBuilder, largest: SSAValue) -> SSAValue:
    """The power of 2^18 that is nearest to `largest`. It is exactly 1 for a row of usual size.

    That brings the row's largest magnitude to between 2^-9 and 2^9, where f16 has all its bits.
    """
    f = build.apply
    step = math.log(2**18)
    finite = f("min", f("max", largest, _SMALLEST_SCALE), 1 / _SMALLEST_SCALE)
    steps = f("round", f("div", f("log", finite), step))
    return f("exp", f("mul", steps, step))
