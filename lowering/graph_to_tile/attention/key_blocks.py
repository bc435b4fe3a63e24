"""One tile of queries against its keys, a block at a time: the body of flash attention.

Each block is normalised by its own maximum and then joined to the running sums. So the work on the
scores keeps no state, and the next block's can start before this one's sums are back.
"""

import math
from collections.abc import Generator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from xdsl.ir import SSAValue

from ....analysis.cost.attention import AttentionTiling
from ....analysis.graph.attention import Chain
from ....analysis.graph.masks import Cut, Linear
from ....analysis.graph.scaled_scores import scaled_scores
from ....analysis.graph.space import Space
from ....analysis.planning.machine import Machine
from ....dialects import tile
from ....dialects.common.elements import Element, compute_element
from ....dialects.common.emitter import (
    Int,
    bounds,
    ceil_div,
    compute,
    item,
    maximum,
    minimum,
    runs_once,
)
from ....dialects.tile import TileType
from ..frame import Frame
from ..kernel import KernelBuilder
from ..partial_reductions import across_tiles, finite, power, weighted_sum
from .digits import from_digits, in_digits
from .operands import Operands
from .results import PartialResult, Results

_FEW_KEYS = 64
"""Up to here, the total is of the weights as the cube gets them, so their rounding cancels. Over
more keys it averages out, and the further pass would cost 5%."""


@dataclass(frozen=True)
class Item:
    """`rows` queries for each of `stacked` steps, against the keys `start` to `stop`."""

    frame: Frame
    rows: Int
    stacked: Int
    start: Int
    stop: Int
    split: Int
    corners: Sequence[Int]
    """The value of each of the mask's lines at the first query and key 0."""


@dataclass(frozen=True)
class _Part:
    """The rows that one vector core has in hand."""

    frame: Frame
    row: Int
    """In the block."""
    slot: Int
    """Among the core's parts."""


class KeyBlocks:
    def __init__(
        self,
        kernel: KernelBuilder,
        machine: Machine,
        space: Space,
        chain: Chain,
        tiling: AttentionTiling,
        results: Results,
        bypass: Int,
    ):
        assert space.inner is not None
        self.body = kernel.body
        self.space = space
        self.chain = chain
        self.keys = space.inner
        self.tiling = tiling
        self.results = results
        self.operands = Operands(space, chain, tiling, bypass)
        self.sharers = machine.target.chip.vector_cores_per_cube
        self.slots = tiling.parts_for_each(self.sharers)
        self.width = self.operands.width
        self.element = space.nodes[chain.value].element
        self.running = self._statistics()
        self.sums = self._fresh(
            tile.LocalOp, Element.F32, self.slots * tiling.part_rows, self.width
        )

    def _fresh(
        self, kind: type[tile.LocalOp | tile.ScratchOp], element: Element, *shape: int
    ) -> SSAValue:
        return self.body.emit(kind(TileType.of(element, shape))).result

    def _statistics(self) -> list[SSAValue]:
        """Two numbers for each query, such as its peak and its total. A part's lie in one row."""
        shape = self.slots, self.tiling.part_rows
        return [self._fresh(tile.LocalOp, Element.F32, *shape) for _ in range(2)]

    def emit(self, work: Item) -> None:
        tiling = self.tiling
        body = self.body
        # With no keys at all there is still one block, of width 0, which gives the results.
        limits = work.start, maximum(work.stop, work.start + 1), tiling.keys
        self.body.location = self.space.nodes[self.chain.scores].location
        queries = self.operands.queries(work.frame, work.rows, work.stacked)
        length = bounds(work.frame.kernel.size(self.space.extent(self.keys)))[1]
        if length <= tiling.keys or runs_once(*limits):
            self._block(work, queries, work.start, 1, 1)
            return
        with body.loop(*limits) as at:
            self._block(
                work,
                queries,
                at,
                compute("eq", at, work.start),
                compute("sge", at + tiling.keys, work.stop),
            )

    def _block(self, work: Item, queries: SSAValue, at: Int, is_first: Int, is_last: Int) -> None:
        tiling = self.tiling
        chain = self.chain
        width = maximum(minimum(work.stop - at, tiling.keys), 0)
        frame = replace(work.frame.at({self.keys: at}), steps=(work.rows, width))
        sums = compute_element(self.element)
        digits = range(1 if self.element.is_float else 2)
        scores = self._fresh(tile.ScratchOp, sums, tiling.height, tiling.keys)
        weights = [
            self._fresh(tile.ScratchOp, self.element, tiling.height, tiling.keys) for _ in digits
        ]
        products = [self._fresh(tile.ScratchOp, sums, tiling.height, self.width) for _ in digits]
        own = self._statistics()
        units = None
        if not self.element.is_float:
            units = self._fresh(tile.LocalOp, Element.F32, self.slots, tiling.part_rows)
        self._score(queries, frame, scores)
        self._weigh(work, frame, scores, weights, own, units)
        self._multiply(work, frame, weights, products)
        self.body.location = self.space.nodes[chain.product].location
        is_only = isinstance(is_first, int) and isinstance(is_last, int)
        if not is_only:
            self._join_statistics(work, own, is_first)
        with self._parts(work, frame, chain.columns, self.width, self.width) as part:
            size = part.frame.steps
            loaded = [self.body.load(x, (part.row, 0), part.frame.shape, size) for x in products]
            values = loaded[0]
            if units is not None:
                values = from_digits(self.body, loaded, self._column(part, units))
            if is_only:
                self._deliver(work, part, values, own)
                return
            place = part.slot * tiling.part_rows, 0

            def running() -> SSAValue:
                return part.frame.build.load(self.sums, place, part.frame.shape, size)

            def add() -> None:
                parts = [running(), values]
                fold = across_tiles(part.frame)
                if chain.powers is None:
                    total = fold("sum", parts)
                else:
                    total = weighted_sum(
                        part.frame, parts, [self._column(part, f) for f in own], fold
                    )
                part.frame.build.store(total, self.sums, place)

            self.body.branch(
                is_first, lambda: part.frame.build.store(values, self.sums, place), add
            )
            self.body.branch(is_last, lambda: self._deliver(work, part, running(), self.running))

    def _score(self, queries: SSAValue, frame: Frame, scores: SSAValue) -> None:
        """On the cube: queries times keys."""
        step = self.tiling.key_step
        self.body.location = self.space.nodes[self.chain.scores].location
        with self.body.loop(0, frame.steps[1], step) as offset:
            keys = self.operands.keys(frame, offset, minimum(step, frame.steps[1] - offset))
            zero = frame.build.splat(0, compute_element(self.element), (self.tiling.height, step))
            product = self.body.matmul(queries, frame.build.transpose(keys), zero)
            frame.build.store(product, scores, (0, offset))

    def _weigh(
        self,
        work: Item,
        block: Frame,
        scores: SSAValue,
        weights: Sequence[SSAValue],
        own: Sequence[SSAValue],
        units: SSAValue | None,
    ) -> None:
        """On the vector cores: scores to weights, with each row's peak and total.

        For values of i8, the weights are two digits, and `units` gets what each row's are worth.
        """
        space = self.space
        chain = self.chain
        masked = self.chain.masked
        delivered, factor = scaled_scores(space, chain.scores)
        block = block.at({})
        block.values.update(
            (n, block.build.splat(holds, Element.F32)) for n, holds in masked.assumed
        )
        varying = {delivered, *(cut.node for cut in masked.cuts)}
        for node in masked.needed(space, chain.weights.gates, delivered):
            own_axes = space.nodes[node].access.axes
            if own_axes.isdisjoint((chain.rows, chain.stack)) and varying.isdisjoint(
                (node, *space.nodes[node].arguments)
            ):
                block.compute([node])
            else:
                varying.add(node)
        with self._parts(work, block, self.keys, self.tiling.keys, block.steps[1]) as part:
            frame = part.frame
            loaded = frame.build.load(scores, (part.row, 0), frame.shape, frame.steps)
            frame.values[delivered] = (
                loaded if factor == 1 else frame.build.apply("mul", loaded, factor)
            )
            for cut in masked.cuts:
                kept = self._uncut(frame, cut)
                frame.values[cut.node] = self._fill_beyond(work, frame, kept, cut.limits, cut.fill)
            frame.compute([*masked.terms, *chain.weights.gates])
            core = across_tiles(frame)("sum", [frame.value(n, Element.F32) for n in masked.terms])
            fill = -math.inf if chain.powers else 0.0
            core = self._fill_beyond(work, frame, core, masked.limits, fill)
            if chain.powers is not None:
                self.body.location = space.nodes[chain.powers.power].location
                peak = finite(frame, frame.build.reduce("max", core, 1))
                frame.build.store(frame.build.transpose(peak), own[0], (part.slot, 0))
                core = power(frame, core, peak)
            gated = core
            for gate in chain.weights.gates:
                gated = frame.build.apply("mul", gated, frame.value(gate, Element.F32))
            if units is None:
                stored = [frame.cast(gated, self.element)]
            else:
                stored, unit = in_digits(self.body, gated)
                frame.build.store(frame.build.transpose(unit), units, (part.slot, 0))
            for value, scratch in zip(stored, weights, strict=True):
                frame.build.store(value, scratch, (part.row, 0))
            if chain.totals:
                if units is None and not chain.weights.gates and self.tiling.keys <= _FEW_KEYS:
                    core = frame.cast(stored[0], Element.F32)
                frame.build.store(
                    frame.build.transpose(frame.build.reduce("sum", core, 1)),
                    own[1],
                    (part.slot, 0),
                )

    def _uncut(self, frame: Frame, cut: Cut) -> SSAValue:
        """What a cut keeps, over all the rows and keys along which its node changes."""
        axes = self.space.axes_of[cut.node]
        if cut.kept is None:
            value = frame.build.splat(1, Element.F32)
        else:
            value = frame.value(cut.kept, Element.F32)
        type = TileType.of(Element.F32, frame.shape_along(axes))
        if value.type == type:
            return value
        return self.body.emit(tile.BroadcastOp([value], frame.size_along(axes), type)).result

    def _fill_beyond(
        self, work: Item, frame: Frame, value: SSAValue, limits: Sequence[Linear], fill: float
    ) -> SSAValue:
        """`value`, with `fill` wherever one of the limits is negative."""
        axes = self.chain.rows, self.keys, self.chain.stack
        for limit in limits:
            corner = work.corners[self.chain.masked.lines.index(limit)]
            steps = [frame.kernel.size(limit.axes.get(axis, 0)) for axis in axes]
            for axis, step in zip(axes, steps, strict=True):
                corner = corner + (frame.position[axis] - work.frame.position.get(axis, 0)) * step
            slopes = [-step for step in steps[:2] if isinstance(step, int)]
            value = self.body.emit(tile.MaskOp(value, slopes, item(corner), fill)).result
        return value

    def _multiply(
        self, work: Item, frame: Frame, weights: Sequence[SSAValue], products: Sequence[SSAValue]
    ) -> None:
        """On the cube: weights times values."""
        height = self.tiling.height
        step = self.tiling.key_step
        width = frame.steps[1]
        self.body.location = self.space.nodes[self.chain.product].location

        def add_step(offset: Int, sums: Sequence[SSAValue]) -> list[SSAValue]:
            count = minimum(step, width - offset)
            values = self.operands.values(frame, offset, count)
            size = work.rows * work.stacked, count
            lefts = [frame.build.load(x, (0, offset), (height, step), size) for x in weights]
            return [self.body.matmul(a, values, c) for a, c in zip(lefts, sums, strict=True)]

        zero = frame.build.splat(0, compute_element(self.element), (height, self.width))
        totals = self.body.carry(0, width, step, [zero] * len(weights), add_step)
        for total, scratch in zip(totals, products, strict=True):
            frame.build.store(total, scratch, (0, 0))

    def _join_statistics(self, work: Item, own: Sequence[SSAValue], is_first: Int) -> None:
        """For all of a core's parts at once. The factors of the old sums and of the new take the
        place of the block's own statistics."""
        frame = work.frame
        chain = self.chain
        shape = self.slots, self.tiling.part_rows
        size = ceil_div(self._part_counts(work)[1] * work.stacked, self.sharers), shape[1]
        kept = [index for index, is_kept in enumerate((chain.powers, chain.totals)) if is_kept]

        def both(index: int) -> list[SSAValue]:
            return [
                frame.build.load(side[index], (0, 0), shape, size) for side in (self.running, own)
            ]

        def start() -> None:
            for index in kept:
                frame.build.store(
                    frame.build.load(own[index], (0, 0), shape, size), self.running[index], (0, 0)
                )

        def join() -> None:
            fold = across_tiles(frame)
            joined: dict[int, SSAValue] = {}
            if chain.powers is not None:
                peaks = both(0)
                joined[0] = fold("max", peaks)
                rescaling = [power(frame, peak, joined[0]) for peak in peaks]
                if chain.totals:
                    joined[1] = weighted_sum(frame, both(1), rescaling, fold)
                for value, local in zip(rescaling, own, strict=True):
                    frame.build.store(value, local, (0, 0))
            elif chain.totals:
                joined[1] = fold("sum", both(1))
            for index, value in joined.items():
                frame.build.store(value, self.running[index], (0, 0))

        self.body.branch(is_first, start, join)

    def _column(self, part: _Part, statistic: SSAValue) -> SSAValue:
        frame = part.frame
        row = frame.build.load(statistic, (part.slot, 0), (1, frame.shape[0]), (1, frame.steps[0]))
        return frame.build.transpose(row)

    def _deliver(
        self, work: Item, part: _Part, values: SSAValue, statistics: Sequence[SSAValue]
    ) -> None:
        peak = self._column(part, statistics[0]) if self.chain.powers else None
        total = self._column(part, statistics[1]) if self.chain.totals else None
        self.results.deliver(part.frame, PartialResult(values, peak, total), work.split)

    def _part_counts(self, work: Item) -> tuple[Int, Int]:
        """The rows of a part, and how many parts each stacked step has."""
        step: Int = self.tiling.part_rows
        if self.tiling.stack == 1:
            step = maximum(minimum(step, ceil_div(work.rows, self.sharers)), 1)
        return step, maximum(ceil_div(work.rows, step), 1)

    @contextmanager
    def _parts(
        self, work: Item, block: Frame, axis: int, columns: int, width: Int
    ) -> Generator[_Part]:
        """Deal the block's rows to the vector cores. The same core gets a row each time."""
        chain = self.chain
        (step, count) = self._part_counts(work)
        with block.kernel.body.grid([count * work.stacked], [1]) as (number,):
            layer = number // count
            row = compute("remsi", number, count) * step
            if self.tiling.stack == 1:
                layer = 0
                row = number * step
            position = {
                chain.rows: block.position[chain.rows] + row,
                chain.stack: block.position[chain.stack] + layer,
            }
            frame = replace(
                block.at(position),
                axes=(chain.rows, axis),
                shape=(self.tiling.part_rows, columns),
                steps=(minimum(step, work.rows - row), width),
            )
            yield _Part(frame, layer * work.rows + row, number // self.sharers)
