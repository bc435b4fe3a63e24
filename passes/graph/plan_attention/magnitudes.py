"""Builds scalars that bound a tensor's elements at run time, from the tensors behind it."""

from collections.abc import Collection

from xdsl.ir import Operation, SSAValue

from ....analysis.graph.decisions import applies
from ....dialects import graph
from ....dialects.common import sizes
from ....dialects.common.elements import Element
from ....dialects.graph.builder import GraphBuilder, element_of, number_of, shape_of


class Unbounded(Exception):
    """There is no rule for an operation whose result must not be read."""


class Magnitudes:
    """Each bound is NaN or infinite if an element may be.

    The results of `unstored` operations never reach memory, so their bounds follow from those of
    their operands. Any other tensor is read and reduced.
    """

    def __init__(self, build: GraphBuilder, unstored: Collection[Operation]):
        self.build = build
        self.unstored = unstored

    def largest(self, value: SSAValue) -> SSAValue:
        """At least the magnitude of every element."""
        build = self.build
        f = self.build.apply
        value = without_views(value)
        op = value.owner
        if element_of(value) is Element.BOOL:
            return build.splat(1, Element.F32)
        if not isinstance(op, graph.GraphOp) or op not in self.unstored:
            return self._maximum(value, of_magnitudes=True)
        if isinstance(op, graph.SplatOp):
            return build.splat(abs(op.number), Element.F32)
        if isinstance(op, graph.IotaOp):
            return build.size(op.type.count, Element.F32)
        if isinstance(op, graph.SizeOp):
            return f("abs", build.cast(value, Element.F32))
        if applies(op, "div") and (divisor := number_of(op.operands[1])) is not None:
            return f("div", self.largest(op.operands[0]), abs(divisor))
        bounds = [self.largest(operand) for operand in op.operands]
        if isinstance(op, graph.MatmulOp):
            depth = build.size(op.input_type().shape[-1], Element.F32)
            return f("mul", f("mul", *bounds), depth)
        if isinstance(op, graph.CastOp) and op.type.element.is_float:
            return build.cast(build.cast(bounds[0], op.type.element), Element.F32)
        if applies(op, "neg", "abs", "relu", "tanh") or _casts_integers(op):
            return bounds[0]
        if applies(op, "add", "sub"):
            return f("add", *bounds)
        if applies(op, "mul"):
            return f("mul", *bounds)
        if applies(op, "max", "min", "where"):
            return f("max", *bounds[-2:])
        raise Unbounded

    def highest(self, value: SSAValue) -> SSAValue:
        """At least every element. Unlike `largest`, it is finite for a mask that holds -inf."""
        value = without_views(value)
        op = value.owner
        if not isinstance(op, graph.GraphOp) or op not in self.unstored:
            return self._maximum(value, of_magnitudes=False)
        if isinstance(op, graph.SplatOp):
            return self.build.splat(op.number, Element.F32)
        if applies(op, "where"):
            return self.build.apply("max", *map(self.highest, op.operands[1:]))
        if applies(op, "add"):
            return self.build.apply("add", *map(self.highest, op.operands))
        return self.largest(value)

    def _maximum(self, value: SSAValue, of_magnitudes: bool) -> SSAValue:
        build = self.build
        flat = build.reshape(value, (1, sizes.product(shape_of(value))))
        if not element_of(flat).is_float:
            flat = build.cast(flat, Element.F32)
        if of_magnitudes:
            flat = build.apply("abs", flat)
        return build.reduce("max", flat, 1)


def without_views(value: SSAValue) -> SSAValue:
    """The tensor that `value` is a view of, or `value` itself."""
    while isinstance(value.owner, graph.ViewOp):
        value = value.owner.source
    return value


def _casts_integers(op: graph.GraphOp) -> bool:
    wide = Element.I32, Element.I64
    return (
        isinstance(op, graph.CastOp) and op.type.element in wide and op.input_type().element in wide
    )
