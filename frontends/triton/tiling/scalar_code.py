"""Computes integers and truth values on the scalar unit: one element, and how its neighbours go on.

That is what turns a block of addresses into strides, and a mask into extents.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from xdsl.dialects import arith
from xdsl.dialects.builtin import IntegerAttr, i1
from xdsl.ir import SSAValue

from ....dialects import tile
from ....dialects.common.elements import Element
from ....dialects.common.emitter import (
    Index,
    Int,
    bounds,
    ceil_div,
    compute,
    divisor,
    item,
    minimum,
)
from ..blocks.builder import SCALAR_KINDS
from ..blocks.nodes import (
    COMPARISONS,
    INTEGER,
    LARGE_CONSTANT,
    Apply,
    Constant,
    Load,
    Node,
    Parameter,
    Range,
    Rearranged,
    Reduce,
    Variable,
    reachable,
)
from .context import Context
from .held import count_of
from .windows import Span, Window, restricted, tile_axes, whole, wide_sizes

_MIN_LANES_FOR_A_TILE = 16
"""From so many on, one transfer to UB is quicker than a scalar load for each."""
_MAX_STEP = 2**16
"""With a longer step, a number could wrap around within one block."""


@dataclass(frozen=True)
class Affine:
    """The element at the start of a window is `value`, and each position along an axis adds that
    axis' step. Where an axis has a run, this holds only for so many positions. For
    example, `i % 8` from i = 5 on has the value 5, the step 1 and the run 3.

    The run of the rows never depends on the column at which the window starts. A truth value is 0,
    1 or a condition, and has no steps.
    """

    value: Int
    steps: Mapping[int, Int] = field(default_factory=dict[int, Int])
    runs: Mapping[int, Int] = field(default_factory=dict[int, Int])

    def one_at_a_time(self, axes: Iterable[int]) -> "Affine":
        """The same, but with a run of 1 along these axes."""
        runs = dict.fromkeys(axes, 1)
        steps = {axis: step for axis, step in self.steps.items() if axis not in runs}
        return Affine(self.value, steps, {**self.runs, **runs})


def shortest_runs(*runs: Mapping[int, Int]) -> dict[int, Int]:
    shortest: dict[int, Int] = {}
    for axis, run in (pair for own in runs for pair in own.items()):
        other = shortest.get(axis, run)
        shortest[axis] = 1 if 1 in (other, run) else minimum(other, run)
    return shortest


def linear(kind: str, a: Affine, b: Affine) -> Affine:
    """The sum, or the difference."""
    steps = {x: compute(kind, a.steps.get(x, 0), b.steps.get(x, 0)) for x in {**a.steps, **b.steps}}
    moving = {axis: step for axis, step in steps.items() if step != 0}
    return Affine(compute(kind, a.value, b.value), moving, shortest_runs(a.runs, b.runs))


def both(a: Int, b: Int) -> Int:
    if isinstance(a, int) or isinstance(b, int):
        known, other = (a, b) if isinstance(a, int) else (b, a)
        return other if known else 0
    return compute("andi", a, b)


def either(a: Int, b: Int) -> Int:
    if isinstance(a, int) or isinstance(b, int):
        known, other = (a, b) if isinstance(a, int) else (b, a)
        return 1 if known else other
    return compute("ori", a, b)


def continue_if(context: Context, condition: Int) -> None:
    emit = context.emit
    if isinstance(condition, Index):
        emit.emit(tile.ContinueIfOp(condition.value))
    elif not condition:
        emit.emit(tile.ContinueIfOp(emit.emit(arith.ConstantOp(IntegerAttr(0, i1))).result))


def is_scalar_code(node: Node) -> bool:
    """Whether the scalar unit can compute it from its operands."""
    if isinstance(node, Apply | Rearranged | Load):
        return not any(x.element.is_float for x in (node, *node.operands))
    if isinstance(node, Variable):
        return not node.shape and not node.element.is_float
    return isinstance(node, Constant | Parameter | Range) and not node.element.is_float


class ScalarCode:
    def __init__(self, context: Context):
        self.context = context
        self.emit = context.emit

    def value(self, node: Node) -> Int:
        """Of a scalar."""
        return self.affine(node, {}).value

    def as_number(self, truth: Int) -> Int:
        return self.emit.select(truth, 1, 0)

    def affine(self, node: Node, window: Window) -> Affine:
        own = restricted(window, node.shape)
        return self.context.once("affine", node, own, lambda: self._compute(node, own))

    def slack(self, comparison: Apply, window: Window) -> Affine:
        """A number that is above 0 exactly where a `less` or `less_equal` holds."""
        a, b = (self.affine(x, window) for x in comparison.operands)
        difference = linear("subi", b, a)
        return replace(difference, value=difference.value + (comparison.function == "less_equal"))

    def _compute(self, node: Node, window: Window) -> Affine:
        held = self.context.held.get(node)
        if isinstance(held, int | Index):
            return Affine(held)
        if isinstance(node, Reduce) and self._may_steer_the_cube(node):
            return Affine(self._reduce(node))
        if not is_scalar_code(node) or self.context.tiles.routing.is_better_read_from_a_tile(node):
            return self._from_tile(node, window)
        match node:
            case Constant():
                return Affine(int(node.number))
            case Parameter():
                return Affine(self.context.parameters[node.name])
            case Range():
                ((axis, span),) = window.items()
                return Affine(span.start, {axis: 1} if span.size > 1 else {})
            case Rearranged():
                inner = {axis: window[place] for axis, place in node.places.items()}
                found = self.affine(node.operands[0], inner)
                steps = {node.places[axis]: step for axis, step in found.steps.items()}
                runs = {node.places[axis]: run for axis, run in found.runs.items()}
                return self._row_by_row(Affine(found.value, steps, runs), window)
            case Load():
                return self._load(node, window)
            case Apply():
                return self._apply(node, window)
            case _:
                return self._from_tile(node, window)

    def _from_tile(self, node: Node, window: Window) -> Affine:
        outer = {axis: span.within or span for axis, span in window.items()}
        source = self.context.once(
            "integers",
            node,
            outer,
            lambda: self.emit.cast(self.context.tiles.of(node, outer), INTEGER),
        )
        place = [0 if x is None else window[x].start - outer[x].start for x in tile_axes(outer)]
        value = self.emit.index(
            self.emit.emit(tile.ElementOp(source, list(map(item, place)))).result
        )
        if node.element is Element.BOOL:
            value = compute("ne", value, 0)
        return Affine(value).one_at_a_time(wide_sizes(window))

    def _load(self, node: Load, window: Window) -> Affine:
        emit = self.emit
        outer = {axis: span.within or span for axis, span in window.items()}
        if count_of(outer) >= _MIN_LANES_FOR_A_TILE and not self.affine(node.address, outer).runs:
            return self._from_tile(node, window)
        address = self.affine(node.address, window)
        mask = self.affine(node.mask, window)

        def load() -> list[SSAValue]:
            view = self.context.view(
                self.context.pointers[node.memory], address.value, (1, 1), (1, 1)
            )
            return [emit.emit(tile.IndexOp([view, 0, 0])).result]

        (value,) = emit.choose(mask.value, load, lambda: [emit.value(int(node.other))])
        runs = shortest_runs(address.runs, mask.runs)
        return Affine(emit.index(value), {}, runs).one_at_a_time(address.steps)

    def _may_steer_the_cube(self, node: Reduce) -> bool:
        """The cube core has no vector unit, so it needs a loop for such a bound or address."""
        is_integer = not node.shape and node.element is INTEGER
        return (
            self.context.cores > 1
            and is_integer
            and all(
                is_scalar_code(x) and not (isinstance(x, Load) and x.shape)
                for x in reachable(node.operands)
            )
        )

    def _reduce(self, node: Reduce) -> Int:
        (source,) = node.operands
        kind = SCALAR_KINDS["add" if node.kind == "sum" else node.kind]
        (span,) = whole(source.shape).values()

        def element(position: Int) -> Int:
            return self.affine(source, {node.axis: Span(position, 1)}).value

        (result,) = self.emit.carry(
            1,
            span.size,
            1,
            [self.emit.value(element(0))],
            lambda at, totals: [
                self.emit.value(compute(kind, self.emit.index(totals[0]), element(at)))
            ],
        )
        return self.emit.index(result)

    def _apply(self, node: Apply, window: Window) -> Affine:
        operands = [self.affine(x, window) for x in node.operands]
        a = operands[0]
        b = operands[-1]
        runs = shortest_runs(*(x.runs for x in operands))
        is_truth = node.element is Element.BOOL
        match node.function:
            case "add" | "sub":
                return linear(SCALAR_KINDS[node.function], a, b)
            case "mul":
                return self._multiply(a, b, window)
            case "broadcast":
                return a
            case "cast":
                return replace(
                    a, value=compute("ne", a.value, 0) if is_truth else self.as_number(a.value)
                )
            case "wrap" | "narrow":
                wrapped = replace(a, value=_low_32_bits(a.value))
                return wrapped.one_at_a_time(a.steps) if _may_wrap_midway(node, a) else wrapped
            case "not":
                return replace(a, value=compute("eq", self.as_number(a.value), 0))
            case "and" | "or" if is_truth:
                return Affine(
                    (both if node.function == "and" else either)(a.value, b.value), {}, runs
                )
            case "where":
                return self._select(*operands)
            case "min" | "max" if a.steps or b.steps:
                is_less = self._is_positive(linear("subi", b, a), window)
                return (
                    self._select(is_less, a, b)
                    if node.function == "min"
                    else self._select(is_less, b, a)
                )
            case "less" | "less_equal" if a.steps or b.steps:
                return self._is_positive(self.slack(node, window), window)
            case "div" | "rem" | "shr" | "and" if a.steps and not node.operands[1].shape:
                return self._divide(node.function, self._row_by_row(a, window), b.value, window)
            case _:
                divides = node.function in ("div", "rem") and node.operands[1].shape
                # A lane that is masked out often has the divisor 0.
                right = (
                    self.emit.select(compute("eq", b.value, 0), 1, b.value) if divides else b.value
                )
                value = compute(SCALAR_KINDS[node.function], a.value, right)
                assert is_truth == (node.function in COMPARISONS)
                return Affine(value, {}, runs).one_at_a_time([*a.steps, *b.steps])

    def _row_by_row(self, a: Affine, window: Window) -> Affine:
        """For a function that is not linear. The rows' run would depend on the column."""
        moving = {**a.steps, **a.runs}
        return a.one_at_a_time([min(moving)]) if len(moving) > 1 else a

    def _multiply(self, a: Affine, b: Affine, window: Window) -> Affine:
        for axis in wide_sizes(window):
            if a.steps and b.steps and axis in {**a.steps, **b.steps}:
                a = a.one_at_a_time([axis])
                b = b.one_at_a_time([axis])
        moving, factor = (a, b) if a.steps else (b, a)
        steps = {axis: step * factor.value for axis, step in moving.steps.items()}
        steps = {axis: step for axis, step in steps.items() if step != 0}
        return Affine(a.value * b.value, steps, shortest_runs(a.runs, b.runs))

    def _select(self, condition: Affine, a: Affine, b: Affine) -> Affine:
        select = self.emit.select
        steps = {
            axis: select(condition.value, a.steps.get(axis, 0), b.steps.get(axis, 0))
            for axis in {**a.steps, **b.steps}
        }
        steps = {axis: step for axis, step in steps.items() if step != 0}
        runs = shortest_runs(condition.runs, a.runs, b.runs)
        return Affine(select(condition.value, a.value, b.value), steps, runs)

    def _is_positive(self, slack: Affine, window: Window) -> Affine:
        slack = self._row_by_row(slack, window)
        holds = compute("sgt", slack.value, 0)
        if not slack.steps:
            return Affine(holds, {}, slack.runs)
        ((axis, step),) = slack.steps.items()
        if not isinstance(step, int) or abs(step) > _MAX_STEP:
            return Affine(holds, {}, slack.runs).one_at_a_time([axis])
        size = window[axis].size
        if compute("sgt", slack.value + step * (size - 1), 0) is holds and isinstance(holds, int):
            return Affine(holds, {}, slack.runs)
        if step < 0:
            run = self.emit.select(holds, ceil_div(slack.value, -step), size)
        else:
            run = self.emit.select(holds, size, (0 - slack.value) // step + 1)
        return Affine(holds, {}, shortest_runs(slack.runs, {axis: run}))

    def _divide(self, function: str, a: Affine, b: Int, window: Window) -> Affine:
        """A quotient stays the same, and a remainder goes on, up to the next multiple."""
        value = compute(SCALAR_KINDS[function], a.value, b)
        irregular = Affine(value, {}, a.runs).one_at_a_time(a.steps)
        period = _period_of(function, b)
        if period is None or not a.steps:
            return irregular
        ((axis, step),) = a.steps.items()
        if not isinstance(step, int) or not 0 < step <= _MAX_STEP or bounds(period)[1] <= step:
            return irregular
        steps: Mapping[int, Int] = a.steps if function in ("rem", "and") else {}
        is_regular = both(compute("sge", a.value, 0), compute("sgt", period, 0))
        reach = step * window[axis].size
        if isinstance(period, int) and is_regular == 1:
            is_in_the_first_period = bounds(a.value)[1] + reach <= period
            is_aligned = divisor(a.value) % reach == 0 and period % reach == 0
            if is_in_the_first_period or is_aligned:
                return Affine(value, steps, a.runs)
        run = self.emit.select(is_regular, ceil_div(period - a.value % period, step), 1)
        return Affine(value, steps, shortest_runs(a.runs, {axis: run}))


def _may_wrap_midway(node: Node, a: Affine) -> bool:
    """Whether its elements may pass 2^31 within one block, as those of a hash do."""
    if any(isinstance(step, int) and abs(step) > _MAX_STEP for step in a.steps.values()):
        return True
    constants = (x for x in reachable([node]) if isinstance(x, Constant) and x.element is INTEGER)
    return any(abs(constant.number) >= LARGE_CONSTANT for constant in constants)


def _period_of(function: str, operand: Int) -> Int | None:
    """The divisor that a division, a shift or a mask of low bits stands for."""
    if function in ("div", "rem"):
        return operand
    if not isinstance(operand, int):
        return None
    if function == "shr":
        return 2**operand if 0 <= operand < 32 else None
    is_low_bits = operand > 0 and operand & (operand + 1) == 0
    return operand + 1 if is_low_bits else None


def _low_32_bits(number: Int) -> Int:
    low, high = bounds(number)
    if low >= -(2**31) and high < 2**31:
        return number
    return compute("shrsi", compute("shli", number, 32), 32)
