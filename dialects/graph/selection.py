"""Composites that choose along an axis: the largest elements, and the values at given positions."""

import math
from typing import ClassVar

from xdsl.dialects.builtin import StringAttr
from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, prop_def

from ..common import sizes
from ..common.elements import Element
from ..common.sizes import Size
from ..common.syntax import require
from .builder import GraphBuilder, element_of, shape_of
from .composites import CompositeOp
from .indexed import expect_integers
from .primitives import AlongAxis, GraphOp, with_size

MAX_POSITIONS = 2**24
"""Positions and counts are summed as f32, since the vector unit reduces integers only slowly."""
_ELEMENTS_PER_ROUND = 256
"""One round over a row, with its barrier, costs about as much as ranking so many more elements."""


def positions(build: GraphBuilder, count: Size, later_axes: int = 0) -> SSAValue:
    """0, 1, 2 and so on as f32, with so many axes of size 1 behind them."""
    return build.cast(build.reshape(build.iota(count), (count, *(1,) * later_axes)), Element.F32)


def count_along(build: GraphBuilder, holds: SSAValue) -> SSAValue:
    """How often a condition holds along the last axis, which the result lacks."""
    return build.reduce_away("sum", build.cast(holds, Element.F32))


def ranks(build: GraphBuilder, x: SSAValue, largest_first: bool = True) -> SSAValue:
    """As f32, the place of each element in a stable sort of its row. NaN counts as infinity."""
    f = build.apply
    *outer, count = shape_of(x)
    keys = _without_nan(build, x)
    own = build.reshape(keys, (*outer, count, 1))
    other = build.reshape(keys, (*outer, 1, count))
    low, high = (own, other) if largest_first else (other, own)
    is_earlier = f("less", positions(build, count), positions(build, count, 1))
    goes_first = f("where", is_earlier, f("less_equal", low, high), f("less", low, high))
    return count_along(build, goes_first)


def _without_nan(build: GraphBuilder, x: SSAValue) -> SSAValue:
    if not element_of(x).is_float:
        return x
    return build.apply("where", build.apply("equal", x, x), x, math.inf)


def _swapped_with_last(build: GraphBuilder, x: SSAValue, axis: int) -> SSAValue:
    order = list(range(len(shape_of(x))))
    if axis == order[-1]:
        return x
    order[axis], order[-1] = order[-1], order[axis]
    return build.transpose(x, order)


@irdl_op_definition
class TopKOp(CompositeOp, AlongAxis):
    """The positions of the `largest` or `smallest` elements along an axis, the most extreme first.

    The result's size along that axis says how many. Of equal elements the earlier comes first, and
    NaN counts as infinity. The axis has at most 2^24 elements. `graph.pick` gives the values.

        %best = graph.top_k %scores kind largest axis 1 : i32[tokens, 8]
    """

    name = "graph.top_k"
    kind = prop_def(StringAttr)
    SETTINGS: ClassVar = {"kind": str, "axis": int}

    def verify_(self) -> None:
        GraphOp.verify_(self)
        whole = self.input_type()
        axis = self.expect_axis(self.along)
        require(
            self.kind.data in ("largest", "smallest"),
            "the kind of graph.top_k is largest or smallest",
        )
        require(
            whole.element.is_float or whole.element in (Element.I32, Element.I64),
            f"graph.top_k needs floats, i32 or i64, not {whole.element}",
        )
        expect_integers(self, "results", self.type)
        wanted = sizes.product(self.type.shape[axis : axis + 1])
        self.expect_shape(with_size(whole.shape, axis, wanted))
        require(
            not sizes.surely_at_most(whole.shape[axis] + 1, wanted),
            f"graph.top_k cannot take {wanted} of {whole.shape[axis]} elements",
        )

    def decompose(self, build: GraphBuilder) -> SSAValue:
        x = _swapped_with_last(build, self.source, self.along)
        count = shape_of(x)[-1]
        wanted = self.type.shape[self.along]
        build.require(wanted, count, self.name)
        build.require(count, MAX_POSITIONS, self.name)
        if (
            isinstance(wanted, int)
            and element_of(x).is_float
            and 0 < wanted * _ELEMENTS_PER_ROUND <= sizes.nominal(count)
        ):
            chosen = self._in_rounds(build, x, wanted)
        else:
            chosen = self._by_ranks(build, x, wanted)
        return build.cast(_swapped_with_last(build, chosen, self.along), self.type.element)

    def _by_ranks(self, build: GraphBuilder, x: SSAValue, wanted: Size) -> SSAValue:
        """Compare each element with every other. That takes two kernels, however many it keeps."""
        f = build.apply
        *outer, count = shape_of(x)
        places = build.reshape(ranks(build, x, self.kind.data == "largest"), (*outer, 1, count))
        has_place = f("equal", places, positions(build, wanted, 1))
        return build.reduce_away("sum", f("where", has_place, positions(build, count), 0.0))

    def _in_rounds(self, build: GraphBuilder, x: SSAValue, wanted: int) -> SSAValue:
        """Each round finds the best element that comes after the last round's."""
        f = build.apply
        axis = len(shape_of(x)) - 1
        keys = _without_nan(build, x)
        if self.kind.data == "smallest":
            keys = f("neg", keys)
        position = positions(build, shape_of(x)[-1])
        best = build.splat(math.inf, Element.F32)
        chosen = [build.splat(-1, Element.F32)]
        for _ in range(wanted):
            is_later = f("less", chosen[-1], position)
            is_left = f("where", is_later, f("less_equal", keys, best), f("less", keys, best))
            best = build.reduce("max", f("where", is_left, keys, -math.inf), axis)
            is_best = f("min", is_left, f("equal", keys, best))
            chosen.append(build.reduce("min", f("where", is_best, position, MAX_POSITIONS), axis))
        return build.concat(chosen[1:], axis)


@irdl_op_definition
class PickOp(CompositeOp, AlongAxis):
    """Each row's elements at that row's own positions, as `numpy.take_along_axis` gives them.

    A position outside the axis gives 0. Each position is compared with the whole row, so this suits
    short rows or few positions. The axis has at most 2^24 elements.

        %values = graph.pick %scores, %best axis 1 : f32[tokens, 8]
    """

    name = "graph.pick"
    ARITY: ClassVar = range(2, 3)
    SETTINGS: ClassVar = {"axis": int}

    def verify_(self) -> None:
        GraphOp.verify_(self)
        whole = self.input_type(0)
        picks = self.input_type(1)
        axis = self.expect_axis(self.along)
        expect_integers(self, "positions", picks)
        require(
            len(picks.shape) == len(whole.shape)
            and with_size(picks.shape, axis, 1) == with_size(whole.shape, axis, 1),
            f"graph.pick cannot take {picks.short} along axis {axis} of {whole.short}",
        )
        self.expect_shape(picks.shape)
        self.expect_kind(self.operands[:1])

    def decompose(self, build: GraphBuilder) -> SSAValue:
        x, picks = (_swapped_with_last(build, value, self.along) for value in self.operands)
        f = build.apply
        *outer, count = shape_of(x)
        build.require(count, MAX_POSITIONS, self.name)
        wanted = build.cast(build.reshape(picks, (*shape_of(picks), 1)), Element.F32)
        is_wanted = f("equal", wanted, positions(build, count))
        only = f("where", is_wanted, build.reshape(x, (*outer, 1, count)), 0.0)
        return _swapped_with_last(build, build.reduce_away("sum", only), self.along)


SELECTION: list[type[GraphOp]] = [TopKOp, PickOp]
