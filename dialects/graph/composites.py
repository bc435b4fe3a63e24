"""Operations defined by their decomposition. No lowering knows any of them."""

import math
from abc import ABC, abstractmethod
from typing import ClassVar

from xdsl.dialects.builtin import Float64Type, FloatAttr, StringAttr
from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, prop_def

from ..common.elements import Element
from ..common.sizes import format_shape
from ..common.syntax import require
from ..model import tensor_type
from .builder import GraphBuilder, shape_of
from .indexed import expect_integers
from .primitives import AlongAxis, GraphOp, SplatOp, broadcast_shape, with_size


class CompositeOp(GraphOp, ABC):
    """Takes floats, computes in f32, and broadcasts its operands to the result's shape."""

    @abstractmethod
    def decompose(self, build: GraphBuilder) -> SSAValue:
        """Build the same value out of other operations."""

    def verify_(self) -> None:
        super().verify_()
        require(self.type.element.is_float, f"{self.name} needs floats, not {self.type.element}")
        self.expect_kind(self.operands)
        shape = broadcast_shape([tensor_type(operand).shape for operand in self.operands])
        require(shape is not None, f"the operands of {self.name} do not broadcast")
        self.expect_shape(shape or ())


def _mean(build: GraphBuilder, x: SSAValue, axis: int) -> SSAValue:
    total = build.reduce("sum", x, axis)
    return build.apply("div", total, build.size(shape_of(x)[axis], Element.F32))


@irdl_op_definition
class MeanOp(CompositeOp, AlongAxis):
    """The mean along one axis, which stays in the result with size 1.

    %y = graph.mean %x axis 1 : f32[2, 1]
    """

    name = "graph.mean"
    SETTINGS: ClassVar = {"axis": int}

    def verify_(self) -> None:
        GraphOp.verify_(self)
        require(self.type.element.is_float, f"graph.mean needs floats, not {self.type.element}")
        self.expect_kind(self.operands)
        self.expect_shape(with_size(self.input_type().shape, self.expect_axis(self.along), 1))

    def decompose(self, build: GraphBuilder) -> SSAValue:
        return _mean(build, self.source, self.along)


@irdl_op_definition
class ArgmaxOp(CompositeOp, AlongAxis):
    """The position of the first largest float along one axis, or of the first NaN.

    The axis stays in the result with size 1, and has at most 2^24 elements.

        %y = graph.argmax %x axis 1 : i64[2, 1]
    """

    name = "graph.argmax"
    SETTINGS: ClassVar = {"axis": int}
    MAX_COUNT: ClassVar = 2**24
    """Positions are compared as f32, since the vector unit reduces integers only down the rows."""

    def verify_(self) -> None:
        GraphOp.verify_(self)
        whole = self.input_type()
        require(whole.element.is_float, f"graph.argmax needs floats, not {whole.element}")
        expect_integers(self, "results", self.type)
        self.expect_shape(with_size(whole.shape, self.expect_axis(self.along), 1))
        count = whole.shape[self.along]
        require(
            not isinstance(count, int) or 0 < count <= self.MAX_COUNT,
            f"graph.argmax takes an axis of 1 to {self.MAX_COUNT} elements, not {count}",
        )

    def decompose(self, build: GraphBuilder) -> SSAValue:
        x = self.source
        axis = self.along
        f = build.apply
        count, *later = shape_of(x)[axis:]
        counted = build.reshape(build.iota(count), (count, *(1,) * len(later)))
        positions = build.cast(counted, Element.F32)
        largest = f("where", f("equal", x, build.reduce("max", x, axis)), positions, self.MAX_COUNT)
        first = build.reduce("min", f("where", f("equal", x, x), largest, positions), axis)
        return build.cast(first, self.type.element)


@irdl_op_definition
class PowOp(CompositeOp):
    """a to the power b, with the special values of C's `pow`.

    A finite negative base needs a whole exponent, or gives NaN.

        %y = graph.pow %a, %b : f32[2, 3]
    """

    name = "graph.pow"
    ARITY: ClassVar = range(2, 3)

    def decompose(self, build: GraphBuilder) -> SSAValue:
        base, exponent = self.operands
        number = exponent.owner.number if isinstance(exponent.owner, SplatOp) else math.nan
        if abs(number) == 0.5 or number in range(-16, 17):
            return build.broadcast(self._by_products(build, base, number), self.type.shape)
        f = build.apply
        if math.isfinite(number) and not Element.F32.rounded(number).is_integer():
            return f("exp", f("mul", exponent, f("log", self._base_of_root(build, base))))

        def is_whole(x: SSAValue) -> SSAValue:
            return f("equal", f("round", x), x)

        # The magnitude is 1 for a base of 1 or -1, even where the exponent is infinite.
        size = f("abs", base)
        logarithm = f("where", f("equal", size, 1.0), 0.0, f("mul", exponent, f("log", size)))
        magnitude = f("exp", logarithm)
        signed = f("where", is_whole(f("mul", exponent, 0.5)), magnitude, f("neg", magnitude))
        # A fractional power of a negative base is NaN, unless the base is -0 or -inf.
        is_extreme = f("max", f("equal", size, 0.0), f("equal", size, math.inf))
        has_root = f("min", is_extreme, f("equal", exponent, exponent))
        root = f("where", has_root, magnitude, math.nan)
        of_negative = f("where", is_whole(exponent), signed, root)
        # Only its reciprocal shows the sign of a zero.
        is_negative = f("less", f("min", base, f("div", 1.0, base)), 0.0)
        power = f("where", is_negative, of_negative, magnitude)
        return f("where", f("equal", exponent, 0.0), 1.0, power)

    @staticmethod
    def _base_of_root(build: GraphBuilder, base: SSAValue) -> SSAValue:
        """A fractional power takes -inf as inf, and -0 as 0."""
        f = build.apply
        return f("where", f("equal", base, -math.inf), math.inf, f("add", base, 0.0))

    @staticmethod
    def _by_products(build: GraphBuilder, base: SSAValue, exponent: float) -> SSAValue:
        if exponent < 0:
            return build.apply("div", 1.0, PowOp._by_products(build, base, -exponent))
        if exponent == 0:
            return build.splat(1, Element.F32, shape_of(base))
        if exponent == 0.5:
            return build.apply("sqrt", PowOp._base_of_root(build, base))
        if exponent == 1:
            return base
        half = PowOp._by_products(build, base, exponent // 2)
        square = build.apply("mul", half, half)
        return build.apply("mul", square, base) if exponent % 2 else square


@irdl_op_definition
class GeluOp(CompositeOp):
    """x times the normal distribution function of x, in its exact `erf` or its `tanh` form.

    %y = graph.gelu %x form erf : f32[2, 3]
    """

    name = "graph.gelu"
    form = prop_def(StringAttr)
    SETTINGS: ClassVar = {"form": str}

    def check(self) -> None:
        require(self.form.data in ("erf", "tanh"), "the form of graph.gelu is erf or tanh")

    def decompose(self, build: GraphBuilder) -> SSAValue:
        x = self.source
        f = build.apply
        if self.form.data == "erf":
            # Halving before the product keeps the largest floats from overflowing.
            doubled = f("add", f("erf", f("mul", x, 0.5**0.5)), 1.0)
            return f("mul", f("mul", doubled, 0.5), x)
        # (1 + tanh u) / 2 is 1 / (1 + exp(-2u)), which takes fewer instructions.
        scale = -2 * math.sqrt(2 / math.pi)
        exponent = f("mul", x, f("add", f("mul", f("mul", x, x), 0.044715 * scale), scale))
        return f("div", x, f("add", f("exp", exponent), 1.0))


@irdl_op_definition
class SoftmaxOp(CompositeOp, AlongAxis):
    """exp(x) over its sum along an axis, with the maximum taken out first.

    %y = graph.softmax %x axis 1 : f32[2, 3]
    """

    name = "graph.softmax"
    SETTINGS: ClassVar = {"axis": int}

    def check(self) -> None:
        self.expect_axis(self.along)

    def decompose(self, build: GraphBuilder) -> SSAValue:
        x = self.source
        powers = build.apply("exp", build.apply("sub", x, build.reduce("max", x, self.along)))
        return build.apply("div", powers, build.reduce("sum", powers, self.along))


class _NormOp(CompositeOp):
    epsilon = prop_def(FloatAttr[Float64Type])
    SETTINGS: ClassVar = {"epsilon": float}

    @property
    def last_axis(self) -> int:
        return len(self.input_type().shape) - 1

    def check(self) -> None:
        self.expect_axis(self.last_axis)

    def normalise(self, build: GraphBuilder, x: SSAValue) -> SSAValue:
        mean_square = _mean(build, build.apply("mul", x, x), self.last_axis)
        root = build.apply("sqrt", build.apply("add", mean_square, self.epsilon.value.data))
        return build.apply("mul", build.apply("div", x, root), self.operands[1])


@irdl_op_definition
class LayerNormOp(_NormOp):
    """(x - mean) / sqrt(variance + epsilon) * scale + shift over the last axis; shift is optional.

    %y = graph.layer_norm %x, %scale, %shift epsilon 1.0e-05 : f32[2, 384]
    """

    name = "graph.layer_norm"
    ARITY: ClassVar = range(2, 4)

    def decompose(self, build: GraphBuilder) -> SSAValue:
        x = self.source
        scaled = self.normalise(build, build.apply("sub", x, _mean(build, x, self.last_axis)))
        return build.apply("add", scaled, self.operands[2]) if len(self.operands) > 2 else scaled


@irdl_op_definition
class RmsNormOp(_NormOp):
    """x / sqrt(mean of squares + epsilon) * scale over the last axis.

    %y = graph.rms_norm %x, %scale epsilon 1.0e-05 : f32[2, 384]
    """

    name = "graph.rms_norm"
    ARITY: ClassVar = range(2, 3)

    def decompose(self, build: GraphBuilder) -> SSAValue:
        return self.normalise(build, self.source)


@irdl_op_definition
class SwigluOp(CompositeOp):
    """gate * sigmoid(gate) * up.

    %y = graph.swiglu %gate, %up : f16[tokens, 14336]
    """

    name = "graph.swiglu"
    ARITY: ClassVar = range(2, 3)

    def decompose(self, build: GraphBuilder) -> SSAValue:
        (gate, up) = self.operands
        f = build.apply
        return f("mul", f("div", gate, f("add", f("exp", f("neg", gate)), 1.0)), up)


def rotated(
    build: GraphBuilder, x: SSAValue, y: SSAValue, cos: SSAValue, sin: SSAValue
) -> list[SSAValue]:
    f = build.apply
    return [
        f("sub", f("mul", x, cos), f("mul", y, sin)),
        f("add", f("mul", y, cos), f("mul", x, sin)),
    ]


@irdl_op_definition
class RopeOp(CompositeOp):
    """Rotary position embedding: each element of the last axis turns with the one half of it away.

    The cosines and sines broadcast to one half.

        %y = graph.rope %x, %cos, %sin : f16[tokens, 32, 128]
    """

    name = "graph.rope"
    ARITY: ClassVar = range(3, 4)

    def verify_(self) -> None:
        GraphOp.verify_(self)
        require(self.type.element.is_float, f"graph.rope needs floats, not {self.type.element}")
        self.expect_kind(self.operands)
        shape = self.input_type().shape
        require(shape and shape[-1] // 2 * 2 == shape[-1], "graph.rope needs an even last axis")
        half = (*shape[:-1], shape[-1] // 2)
        require(
            broadcast_shape([half, *map(shape_of, self.operands[1:])]) == half,
            f"the cosines and sines of graph.rope must broadcast to {format_shape(half)}",
        )
        self.expect_shape(shape)

    def decompose(self, build: GraphBuilder) -> SSAValue:
        x, cos, sin = self.operands
        axis = len(shape_of(x)) - 1
        half = shape_of(x)[-1] // 2
        low, high = (build.slice(x, axis, start, half) for start in (0, half))
        return build.concat(rotated(build, low, high, cos, sin), axis)


COMPOSITES: list[type[GraphOp]] = [
    MeanOp,
    ArgmaxOp,
    PowOp,
    GeluOp,
    SwigluOp,
    SoftmaxOp,
    LayerNormOp,
    RmsNormOp,
    RopeOp,
]
