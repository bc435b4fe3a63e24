"""Tells attention which keys it may skip, with `graph.skip_masked`, for `graph-plan-attention`.

A selection of -inf hides a key whatever its score. A mask that is added or finite does so only if
the scores are moderate and no NaN is in play, which a guard finds out in each run.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from xdsl.dialects import func
from xdsl.ir import Operation, SSAValue

from ....analysis.graph.cheap_operations import free_operations
from ....analysis.graph.decisions import applies
from ....analysis.graph.masks import VANISHING
from ....dialects import graph
from ....dialects.common import sizes
from ....dialects.common.editing import inserter_before
from ....dialects.common.elements import Element
from ....dialects.graph.attention import LOWEST_F32
from ....dialects.graph.builder import GraphBuilder, element_of, number_of, shape_of
from ....dialects.model import ConstantOp, WeightOp, interface
from .magnitudes import Magnitudes, Unbounded, without_views

_GROUP_ROWS = 32
_FEW_KEYS = 512
_FEW_SCORES = 2**22
"""Up to these, finding what a mask hides would take longer than it can save."""
_FEW_QUERIES = 64
"""Up to here, attention takes no longer than the guard needs to read its keys and values."""

_WIDE_GAP = 1e8
"""The gap of a mask that is data and not f16. A wider gap lets larger scores pass the guard."""
_SCORES_PER_GAP = 1 / 8
"""Two scores and the rounding of their sums then span half the gap at most, so exp gives 0."""
_HIGHEST_BIAS = 1e30
"""Sums of a few such numbers are still finite."""


@dataclass(frozen=True)
class _Step:
    """An `add` or a `where` that applies a mask or a bias to the scores."""

    op: graph.ElementwiseOp
    scores: SSAValue

    @property
    def others(self) -> list[SSAValue]:
        """The tensor that is added, or the one that is selected in the place of the scores."""
        return [x for x in self.op.operands[-2:] if x is not self.scores]

    @property
    def mask(self) -> SSAValue:
        """The tensor that is added, or the condition."""
        return self.op.operands[0] if self.op.FUNCTION == "where" else self.others[0]

    @property
    def fill(self) -> float | None:
        """The number that takes the place of masked scores or is added to them, if it is known."""
        if self.op.FUNCTION == "where":
            return number_of(self.others[0])
        source = without_views(self.mask).owner
        if isinstance(source, Operation) and applies(source, "where"):
            numbers = [number_of(operand) for operand in source.operands[1:]]
            if 0 in numbers:
                return numbers[1 - numbers.index(0)]
        return None

    @property
    def is_exact(self) -> bool:
        return self.op.FUNCTION == "where" and self.fill == -math.inf

    @property
    def gap(self) -> float:
        """How far below the highest of its row a mask must be to count as hiding its key."""
        if self.fill is not None:
            return min(max(-self.fill / 2, VANISHING), -LOWEST_F32 / 2)
        is_f16 = element_of(without_views(self.mask)) is Element.F16
        return VANISHING if is_f16 else _WIDE_GAP


class SkipHints:
    def __init__(self, function: func.FuncOp):
        self.free = free_operations(function.body.ops)
        self.bounds = interface.upper_bounds(function)
        self.counted: dict[object, SSAValue] = {}
        """The hidden ends of each mask, which layers share."""
        self.hinted: set[Operation] = set()

    def add(
        self, first: graph.MatmulOp, between: list[graph.GraphOp], second: graph.MatmulOp
    ) -> None:
        """Put `graph.skip_masked` on the scores of the softmax between these two matmuls."""
        peaks = [op for op in between if isinstance(op, graph.ReduceOp) and op.kind.data == "max"]
        if len(peaks) != 1 or any(isinstance(op, graph.SkipMaskedOp) for op in between):
            return
        peak = peaks[0]
        scores = peak.source
        shape = shape_of(scores)
        if peak in self.hinted or len(shape) < 2 or peak.along != len(shape) - 1:
            return
        if _at_most(self.bounds.get(shape[-1], shape[-1]), _FEW_KEYS):
            return
        self.hinted.add(peak)

        inside = {first, *between}
        steps, unmasked = _steps_to(scores, inside)
        data = next((step for step in steps if self._is_countable(step, shape)), None)
        if all(step.is_exact for step in steps):
            if data is not None:
                _wrap(scores, self._hidden_ends(data, shape, is_alone=False), peak)
            return

        has_line = any(self._is_position_mask(step) and not step.is_exact for step in steps)
        if (data is None and not has_line) or _at_most(shape[-2], _FEW_QUERIES):
            return
        guard = self._guard(scores, steps, unmasked, second, inside)
        if guard is None:
            return
        if data is not None:
            scores = _wrap(scores, self._hidden_ends(data, shape, is_alone=len(steps) == 1), peak)
        _wrap(scores, guard, peak)

    def _is_position_mask(self, step: _Step) -> bool:
        """Whether it may be a mask of positions, which the kernel turns into loop bounds."""
        hides = step.fill is not None and step.fill <= -VANISHING
        return hides and without_views(step.mask).owner in self.free

    def _is_countable(self, step: _Step, shape: sizes.Shape) -> bool:
        """Whether its mask is data that several heads share, over scores that are many enough."""
        if without_views(step.mask).owner in self.free or step.op.type.shape != shape:
            return False
        if step.op.FUNCTION == "where" and (step.fill is None or not step.fill <= -VANISHING):
            return False
        own = _unrepeated_shape(step.mask, len(shape))
        is_shared = own[-1] == shape[-1] and own != shape
        return is_shared and not _at_most(sizes.product(shape), _FEW_SCORES)

    def _hidden_ends(self, step: _Step, shape: sizes.Shape, is_alone: bool) -> SSAValue:
        """For each group of query rows, count the masked keys at the start and at the end.

        `is_alone` says that there is no other mask. A very negative bias then masks its key,
        unless the whole row has that bias.
        """
        fills = None
        if step.op.FUNCTION == "where":
            fills = tuple(number_of(x) or 0.0 for x in step.op.operands[1:])
        gap = step.gap if is_alone else None
        key = step.mask, fills, gap, shape[-2:], len(shape)
        if key not in self.counted:
            build = GraphBuilder(inserter_before(step.op), step.op.location, widen=True)
            mask = build.reshape(_unrepeated(step.mask), _unrepeated_shape(step.mask, len(shape)))
            bias = mask if fills is None else build.apply("where", mask, *fills)
            self.counted[key] = _count_hidden(build, bias, gap)
        return self.counted[key]

    def _guard(
        self,
        scores: SSAValue,
        steps: Sequence[_Step],
        unmasked: SSAValue,
        second: graph.MatmulOp,
        inside: Collection[Operation],
    ) -> SSAValue | None:
        """An operand for `graph.skip_masked`: 0 if skipping is safe in a run, and otherwise -1.

        Returns None if the scores cannot be bounded.
        """
        anchor = scores.owner
        assert isinstance(anchor, graph.GraphOp)
        values = without_views(second.rhs)
        if not _move_before(values, anchor, second):
            return None
        build = GraphBuilder(inserter_before(anchor), anchor.location, widen=True)
        f = build.apply
        magnitudes = Magnitudes(build, self.free.union(inside))
        gap = steps[0].gap if len(steps) == 1 else VANISHING
        try:
            conditions = [
                f("less", magnitudes.largest(unmasked), gap * _SCORES_PER_GAP),
                # A probability of 0 does not hide a value that is NaN or infinite.
                f("less", magnitudes.largest(values), math.inf),
            ]
            # A lone mask needs no check: where it is NaN or infinite, it is not counted as hiding.
            for step in steps if len(steps) > 1 else ():
                conditions += [f("less", magnitudes.highest(x), _HIGHEST_BIAS) for x in step.others]
        except Unbounded:
            return None
        counts = build.splat(0, Element.F32, (1, 2))
        for condition in conditions:
            counts = f("where", condition, counts, -1.0)
        return build.cast(counts, Element.I32)


def _at_most(size: sizes.Size, limit: int) -> bool:
    return isinstance(size, int) and size <= limit


def _steps_to(scores: SSAValue, inside: Collection[Operation]) -> tuple[list[_Step], SSAValue]:
    """The steps that lead to `scores`, last first, and the scores before them all."""
    steps: list[_Step] = []
    while isinstance(op := scores.owner, graph.GraphOp):
        own = [operand for operand in op.operands if operand.owner in inside]
        if len(own) != 1 or not element_of(own[0]).is_float:
            break
        widens = isinstance(op, graph.CastOp) and op.type.element is Element.F32
        if isinstance(op, graph.ElementwiseOp) and applies(op, "add", "where"):
            step = _Step(op, own[0])
            if number_of(step.mask) is not None:
                break
            steps.append(step)
        elif not (widens or isinstance(op, graph.ViewOp)):
            break
        scores = own[0]
    return steps, scores


def _move_before(value: SSAValue, anchor: Operation, last: Operation) -> bool:
    """Have `value`, which `last` uses, computed before `anchor`. False if that cannot be done."""
    needed = {value.owner}
    late: list[Operation] = []
    op = last.prev_op
    while op is not None and op is not anchor:
        if op in needed:
            late.insert(0, op)
            needed.update(operand.owner for operand in op.operands)
        op = op.prev_op
    is_pure = all(isinstance(op, graph.GraphOp | WeightOp | ConstantOp) for op in late)
    if anchor in needed or not is_pure or isinstance(value.owner, graph.PagesOp):
        return False
    for op in late:
        op.detach()
        inserter_before(anchor)(op)
    return True


def _wrap(scores: SSAValue, ends: SSAValue, like: Operation) -> SSAValue:
    assert isinstance(scores.owner, graph.GraphOp)
    assert scores.owner.next_op is not None
    hint = graph.SkipMaskedOp([scores, ends], scores.owner.type, rows=_GROUP_ROWS)
    GraphBuilder(inserter_before(scores.owner.next_op), like.location).add(hint)
    scores.replace_uses_with_if(hint.result, lambda use: use.operation is not hint)
    return hint.result


def _unrepeated(mask: SSAValue) -> SSAValue:
    while isinstance(mask.owner, graph.BroadcastOp):
        mask = mask.owner.source
    return mask


def _unrepeated_shape(mask: SSAValue, rank: int) -> sizes.Shape:
    shape = shape_of(_unrepeated(mask))
    return (1,) * (rank - len(shape)) + shape


def _count_hidden(build: GraphBuilder, bias: SSAValue, gap: float | None) -> SSAValue:
    """A key is hidden if its bias is -inf, or more than `gap` below the highest of its row."""
    f = build.apply
    (*batch, rows, keys) = shape_of(bias)
    last = len(batch) + 1
    if gap is None:
        is_hidden = f("equal", bias, -math.inf)
    else:
        threshold = f("max", f("sub", build.reduce("max", bias, last), gap), LOWEST_F32)
        is_hidden = f("less", bias, threshold)
    every = build.size(keys, Element.F32)
    position = build.cast(build.iota(keys), Element.F32)
    hidden = [
        build.reduce("min", f("where", is_hidden, every, distance), last)
        for distance in (position, f("sub", f("sub", every, 1.0), position))
    ]
    ends = build.concat(hidden, last)
    if rows != 1:
        groups = (rows + _GROUP_ROWS - 1) // _GROUP_ROWS
        if (missing := groups * _GROUP_ROWS - rows) != 0:
            padding = build.splat(2**24, Element.F32, (*batch, missing, 2))
            ends = build.concat([ends, padding], last - 1)
        grouped = build.reshape(ends, (*batch, groups, _GROUP_ROWS, 2))
        ends = build.reshape(build.reduce("min", grouped, last), (*batch, groups, 2))
    return build.cast(ends, Element.I32)
