"""Emits attention's grid: each work item's queries, and the keys that it must visit."""

import math
from collections.abc import Generator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from xdsl.ir import SSAValue

from ....analysis.cost.attention import PARTIAL_ROWS, SPLITS
from ....analysis.graph.masks import Linear
from ....analysis.planning.attention import AttentionPlanner
from ....dialects import graph, tile
from ....dialects.aicore.hardware import FRACTAL_ROWS
from ....dialects.common import sizes
from ....dialects.common.emitter import Int, ceil_div, compute, item, maximum, minimum, round_up
from ....dialects.common.syntax import ABSENT
from ..frame import Frame
from ..kernel import KernelBuilder
from .key_blocks import Item, KeyBlocks
from .results import Results


class AttentionSchedule:
    def __init__(self, kernel: KernelBuilder, planner: AttentionPlanner, schedule: graph.Schedule):
        self.last = kernel
        """The kernel that stores the results. If the keys are split, it only joins the parts."""
        self.kernel = kernel
        self.planner = planner
        self.schedule = schedule
        self.space = planner.space
        self.chain = planner.chain
        self.outer = planner.outer
        self.keys = planner.key_axis
        self.plan = planner.plan(schedule)
        self.tiling = self.plan.tiling

    def emit(self) -> Int:
        plan = self.plan
        machine = self.planner.machine
        if plan.splits is None:
            self._emit_tiling_kernel()
        if plan.splits != 1:
            row_elements = self.planner.finder.shape.width + 2
            self.kernel = self.last.add_earlier(PARTIAL_ROWS * row_elements)
        splits = self._splits_in(self.kernel)
        results = Results(self.kernel, self.space, self.chain, self.outer, splits)
        bypasses = self.kernel.parameter(self.planner.bypasses_l2(self.schedule, plan), "bypass")
        blocks = KeyBlocks(
            self.kernel, machine, self.space, self.chain, self.tiling, results, bypasses
        )
        with self._items(splits) as work:
            blocks.emit(work)
        if plan.splits == 1:
            return plan.blocks

        self.kernel.blocks = plan.blocks
        joined = Results(self.last, self.space, self.chain, self.outer, self._splits_in(self.last))
        joined.join(max(SPLITS))
        is_split = 1 if plan.splits is None else compute("sgt", plan.splits, 1)
        queries = machine.host.select(is_split, plan.cost.queries, 1)
        return maximum(minimum(queries, machine.working_vectors), 1)

    def _splits_in(self, kernel: KernelBuilder) -> Int:
        if self.plan.splits is None:
            return kernel.read_tiling(1, max(SPLITS))
        return kernel.parameter(self.plan.splits, "splits")

    def _emit_tiling_kernel(self) -> None:
        """Scalar code that reads each sequence's length, and stores the best number of splits."""
        load = self.planner.lengths()
        assert load is not None
        cost = self.plan.cost
        host = self.last.host
        sequences = host.size(sizes.product(self.space.extents[a] for a in load.access.axes))
        kernel = self.last.add_tiling(load.source)
        body = kernel.body
        items, queries, cubes, count, capacity = (
            kernel.parameter(size, "size")
            for size in (cost.items, cost.queries, cost.cubes, sequences, self.planner.length)
        )
        lengths = kernel.body.view(kernel.sources[0], 0, (count, 1), (1, 1))

        def add_sequence(index: Int, carried: Sequence[SSAValue]) -> list[SSAValue]:
            loaded = body.index(body.emit(tile.IndexOp([lengths, item(index), 0])).result)
            length = minimum(maximum(loaded, 0), capacity)
            total, longest = map(body.index, carried)
            return [body.value(total + length), body.value(maximum(longest, length))]

        carried = body.carry(0, count, 1, [body.value(0)] * 2, add_sequence)
        total, longest = (body.index(value, 0) for value in carried)
        inside = replace(cost, items=items, queries=queries, cubes=cubes)
        splits = inside.best(total // maximum(count, 1), longest, items // maximum(count, 1))
        result = kernel.body.view(kernel.outputs[0], 0, (1, 1), (1, 1))
        body.emit(tile.StoreIndexOp([item(splits), result, 0, 0]))

    @contextmanager
    def _items(self, splits: Int) -> Generator[Item]:
        """The last queries come first, since a causal mask leaves them the most keys. Each other
        wave is dealt backwards, which evens the cores' loads out, and the heads go in bands whose
        keys stay in L2."""
        kernel = self.kernel
        space = self.space
        chain = self.chain
        tiling = self.tiling
        step = kernel.parameter(self.plan.row_step, "step")
        queries, group = (kernel.size(space.extent(a)) for a in (chain.rows, chain.stack))
        counts = [
            *(kernel.size(space.extents[a]) for a in self.outer),
            ceil_div(group, tiling.stack),
        ]
        heads: Int = math.prod(counts)
        tiles = ceil_div(queries, step)
        total = heads * tiles * splits
        with kernel.body.grid([total], [1]) as (number,):
            if chain.masked.limits or chain.masked.hints:
                number = self._snaking(number, total)
            number, split = number // splits, compute("remsi", number, splits)
            band = minimum(kernel.parameter(self.plan.heads_in_l2, "band"), maximum(heads, 1))
            band_size = band * maximum(tiles, 1)
            first = number // band_size * band
            within = compute("remsi", number, band_size)
            width = maximum(minimum(heads - first, band), 1)
            head = first + compute("remsi", within, width)
            row = maximum(tiles - 1 - within // width, 0) * step
            position: dict[int, Int] = {chain.rows: row}
            for axis, count in reversed(list(zip((*self.outer, chain.stack), counts, strict=True))):
                position[axis], head = (
                    compute("remsi", head, maximum(count, 1)),
                    head // maximum(count, 1),
                )
            position[chain.stack] = position[chain.stack] * tiling.stack
            frame = Frame(
                kernel,
                space,
                (chain.rows, self.keys),
                (tiling.rows, tiling.keys),
                (step, tiling.keys),
                position,
            )
            stacked = (
                tiling.stack
                if self.planner.finder.group % tiling.stack == 0
                else minimum(tiling.stack, group - position[chain.stack])
            )
            yield self._item(
                frame, {chain.rows: frame.extent(0), chain.stack: stacked}, split, splits
            )

    def _snaking(self, number: Int, total: Int) -> Int:
        blocks = self.kernel.parameter(self.plan.blocks, "blocks")
        wave = number // blocks
        place = compute("remsi", number, blocks)
        backwards = compute("remsi", wave, 2) * minimum(total // blocks - wave, 1)
        return maximum(number + backwards * (blocks - 1 - 2 * place), 0)

    def _item(self, frame: Frame, counts: dict[int, Int], split: Int, splits: Int) -> Item:
        """The keys that any query of the tile can see, and this item's share of them."""
        kernel = self.kernel
        space = self.space
        masked = self.chain.masked
        length = kernel.size(space.extent(self.keys))
        corners = self._corners(frame, length)
        start, stop = self._within(masked.limits, corners, counts, length)
        if masked.hints:
            first, last = self._within(masked.promised, corners, counts, length)
            lowest_count: Int = 0
            for hint in masked.hints:
                before, after = self._hinted(frame, hint, counts)
                first = maximum(first, before)
                last = minimum(last, length - after)
                lowest_count = minimum(lowest_count, before, after)
            is_withdrawn = compute("slt", lowest_count, 0)
            start = maximum(start, kernel.body.select(is_withdrawn, 0, first))
            stop = minimum(stop, kernel.body.select(is_withdrawn, length, last))
        granule = math.gcd(self.tiling.key_step, self.planner.finder.page or FRACTAL_ROWS)
        start = minimum(start, length) // granule * granule
        if splits != 1:
            share = round_up(ceil_div(maximum(stop - start, 0), splits), granule)
            start = start + split * share
            stop = minimum(stop, start + share)
        chain = self.chain
        return Item(frame, counts[chain.rows], counts[chain.stack], start, stop, split, corners)

    def _corners(self, frame: Frame, length: Int) -> list[Int]:
        """The value of each of the mask's lines at the tile's first query and key 0."""
        kernel = self.kernel
        space = self.space
        lines = self.chain.masked.lines
        maxima = {space.nodes[n].arguments[0]: length + 1 for n in space.of_kind("pages")}
        loaded = {
            node: self._index(frame, node, limit=maxima.get(node, ABSENT))
            for node in dict.fromkeys(node for line in lines for node in line.loads)
        }
        corners: list[Int] = []
        for line in lines:
            corner = kernel.signed(line.constant)
            for node, factor in line.loads.items():
                corner = corner + loaded[node] * kernel.signed(factor)
            for axis, factor in line.axes.items():
                corner = corner + frame.position.get(axis, 0) * kernel.signed(factor)
            corners.append(corner)
        return corners

    def _within(
        self, limits: Sequence[Linear], corners: Sequence[Int], counts: dict[int, Int], length: Int
    ) -> tuple[Int, Int]:
        """The start and the end of the keys that these limits leave to any query of the tile."""
        start: Int = 0
        stop = length
        for limit in limits:
            corner = corners[self.chain.masked.lines.index(limit)]
            for axis, count in counts.items():
                corner = corner + (count - 1) * maximum(
                    self.kernel.size(limit.axes.get(axis, 0)), 0
                )
            if limit.axes[self.keys] == 1:
                start = maximum(start, 0 - corner)
            else:
                stop = minimum(stop, corner + 1)
        return start, stop

    def _index(self, frame: Frame, node: int, offset: Int = 0, limit: Int = ABSENT) -> Int:
        load = self.space.nodes[node]
        return self.kernel.index(load.source, frame.start_of(load.access) + offset, limit)

    def _hinted(self, frame: Frame, hint: int, counts: dict[int, Int]) -> tuple[Int, Int]:
        """The keys at each end that all the tile's groups of rows can do without."""
        node = self.space.nodes[hint]
        kernel = self.kernel
        body = self.kernel.body
        if not node.access.axes.isdisjoint(counts):
            return 0, 0
        first = last = frame.start_of(node.index_access)
        for axis, count in counts.items():
            last = last + (count - 1) * kernel.size(node.index_access.stride(axis))
        rows = kernel.size(node.sizes[0])
        length = kernel.size(self.space.extent(self.keys))

        def narrow(group: Int, ends: Sequence[SSAValue]) -> list[SSAValue]:
            own = [self._index(frame, hint, 2 * group + side) for side in (0, 1)]
            return [body.value(minimum(body.index(a), b)) for a, b in zip(ends, own, strict=True)]

        ends = body.carry(first // rows, last // rows + 1, 1, [body.value(length)] * 2, narrow)
        return body.index(ends[0]), body.index(ends[1])
