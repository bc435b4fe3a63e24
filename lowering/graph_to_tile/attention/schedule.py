"""Shares attention's work out among the cores: which queries, and which of their keys."""

import math
from collections.abc import Generator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from xdsl.ir import SSAValue

from ....analysis.cost.attention import MIN_SPLIT_KEYS, SPLITS, SplitCost
from ....analysis.graph.axis_roles import Roles
from ....analysis.graph.masks import Linear
from ....analysis.graph.space import Node, Space
from ....analysis.planning.attention import ChainPlanner
from ....dialects.aicore.hardware import FRACTAL_ROWS
from ....dialects.common import sizes
from ....dialects.common.emitter import Int, bounds, ceil_div, compute, maximum, minimum, round_up
from ....dialects.common.syntax import ABSENT
from ..frame import Frame
from ..kernel import KernelBuilder, Machine
from ..vector.l2_policy import overflows_l2
from .key_blocks import Item, KeyBlocks
from .results import PARTIAL_ROWS, Results

_BYPASS_GRAIN = 64
"""Rows that are no multiple of this share too many sectors, which each would fetch anew."""
_MIN_HEIGHT = 32


@dataclass(frozen=True)
class _Sharing:
    """Host values."""

    row_step: Int
    splits: Int | None
    """None if they follow from the lengths of a paged cache."""
    cost: SplitCost
    heads_in_l2: Int
    blocks: Int


class ChainSchedule:
    def __init__(
        self,
        kernel: KernelBuilder,
        machine: Machine,
        space: Space,
        roles: Roles,
        forced: Sequence[int] = (),
    ):
        assert roles.chain is not None
        assert space.inner is not None
        self.last, self.kernel, self.machine, self.space = kernel, kernel, machine, space
        self.chain, self.outer, self.keys, self.forced = (
            roles.chain,
            roles.outer,
            space.inner,
            forced,
        )
        self.planner = ChainPlanner(machine, space, roles.chain)
        host = kernel.host
        self.heads: Int = math.prod(host.size(space.extents[axis]) for axis in roles.outer)
        self.queries, self.length = (host.size(space.extent(a)) for a in (roles.rows, self.keys))
        self.tiling = self.planner.choose(forced, False)
        self.sharing = self._share()
        if self.sharing.splits != 1:
            self.tiling = self.planner.choose(forced, True)
            self.sharing = self._share()

    @property
    def tile(self) -> tuple[int, ...]:
        return self.tiling.stack * self.tiling.rows, self.tiling.keys

    def _share(self) -> _Sharing:
        tiling, cores, planner = self.tiling, self.machine.working_cubes, self.planner
        groups = self.heads * -(-planner.group // tiling.stack)
        step: Int = tiling.rows
        if not self.forced:
            # As many tiles as fill the last wave, unless they would get too short.
            tiles = ceil_div(self.queries, tiling.rows)
            wanted = maximum(
                tiles, ceil_div(tiles * groups, cores) * cores // maximum(groups, 1), 1
            )
            even = maximum(ceil_div(self.queries, wanted), -(-_MIN_HEIGHT // tiling.stack))
            step = minimum(round_up(even, tiling.part_rows), tiling.rows)
        items = groups * ceil_div(self.queries, step)
        head_bytes = self.length * (planner.depth + planner.width) * planner.element_bytes
        heads_in_l2 = maximum(self.machine.target.memory.l2_bytes // 4 // maximum(head_bytes, 1), 1)
        height = min(int(bounds(step)[0]), planner.queries or 1) * tiling.stack
        queries = self.heads * planner.group * self.queries
        cost = SplitCost(self.machine, round(planner.item_cycles(height)), items, queries, cores)
        is_short = planner.keys is not None and planner.keys <= MIN_SPLIT_KEYS
        splits: Int | None = 1
        if not (self.forced or is_short or 2 * bounds(queries)[0] > PARTIAL_ROWS):
            splits = None if self._lengths() else cost.best(self.length, self.length, items)
        blocks = maximum(minimum(items * (splits or max(SPLITS)), cores), 1)
        return _Sharing(step, splits, cost, heads_in_l2, blocks)

    def _lengths(self) -> Node | None:
        """The load of a paged cache's lengths, if it takes a whole tensor."""
        nodes = self.space.nodes
        load = next((nodes[nodes[n].arguments[0]] for n in self.space.of_kind("pages")), None)
        is_whole = (
            load and load.access.offset == 0 and [s for _, s in load.access.terms] in ([], [1])
        )
        return load if is_whole else None

    def _splits_in(self, kernel: KernelBuilder) -> Int:
        if self.sharing.splits is None:
            return kernel.read_tiling(1, max(SPLITS))
        return kernel.parameter(self.sharing.splits, "splits")

    def emit(self) -> Int:
        """Emit the kernel's body, and return the number of blocks that it can use."""
        sharing, host = self.sharing, self.last.host
        if sharing.splits is None and (lengths := self._lengths()) is not None:
            sequences = host.size(sizes.product(self.space.extents[a] for a in lengths.access.axes))
            sharing.cost.emit_from_lengths(
                self.last.add_tiling(lengths.source), sequences, self.length
            )
        if sharing.splits != 1:
            self.kernel = self.last.add_earlier(PARTIAL_ROWS * (self.planner.width + 2))
        splits = self._splits_in(self.kernel)
        results = Results(self.kernel, self.space, self.chain, self.outer, splits)
        blocks = KeyBlocks(
            self.kernel,
            self.machine,
            self.space,
            self.chain,
            self.tiling,
            results,
            self._bypasses(),
        )
        with self._items(splits) as work:
            blocks.emit(work)
        if sharing.splits == 1:
            return sharing.blocks
        self.kernel.blocks = sharing.blocks
        Results(self.last, self.space, self.chain, self.outer, self._splits_in(self.last)).join(
            max(SPLITS)
        )
        is_split = 1 if sharing.splits is None else compute("sgt", sharing.splits, 1)
        return minimum(host.select(is_split, sharing.cost.queries, 1), self.machine.working_vectors)

    def _bypasses(self) -> Int:
        """Keys and values that are read once, and would not stay in L2 anyway, pass it by."""
        planner = self.planner
        grain = math.gcd(planner.depth, planner.width) * planner.element_bytes
        if planner.group > self.tiling.stack or grain % _BYPASS_GRAIN:
            return 0
        host, is_once = self.kernel.host, compute("sle", self.queries, self.sharing.row_step)
        once = host.select(is_once, overflows_l2(host, self.machine), 0)
        return self.kernel.parameter(once, "bypass")

    @contextmanager
    def _items(self, splits: Int) -> Generator[Item]:
        """The last queries come first, since a causal mask leaves them the most keys. Each other
        wave is dealt backwards, which evens the cores' loads out, and the heads go in bands whose
        keys stay in L2."""
        kernel, space, chain, tiling = self.kernel, self.space, self.chain, self.tiling
        step = kernel.parameter(self.sharing.row_step, "step")
        queries, group = (kernel.size(space.extent(a)) for a in (chain.rows, chain.stack))
        counts = [
            *(kernel.size(space.extents[a]) for a in self.outer),
            ceil_div(group, tiling.stack),
        ]
        heads: Int = math.prod(counts)
        tiles = ceil_div(queries, step)
        total = heads * tiles * splits
        with kernel.grid([total], [1]) as (number,):
            if chain.masked.limits or chain.masked.hints:
                number = self._snaking(number, total)
            number, split = number // splits, compute("remsi", number, splits)
            band = minimum(kernel.parameter(self.sharing.heads_in_l2, "band"), maximum(heads, 1))
            band_size = band * maximum(tiles, 1)
            first, within = number // band_size * band, compute("remsi", number, band_size)
            width = maximum(minimum(heads - first, band), 1)
            head, row = (
                first + compute("remsi", within, width),
                maximum(tiles - 1 - within // width, 0) * step,
            )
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
                if self.planner.group % tiling.stack == 0
                else minimum(tiling.stack, group - position[chain.stack])
            )
            yield self._item(
                frame, {chain.rows: frame.extent(0), chain.stack: stacked}, split, splits
            )

    def _snaking(self, number: Int, total: Int) -> Int:
        blocks = self.kernel.parameter(self.sharing.blocks, "blocks")
        wave, place = number // blocks, compute("remsi", number, blocks)
        backwards = compute("remsi", wave, 2) * minimum(total // blocks - wave, 1)
        return maximum(number + backwards * (blocks - 1 - 2 * place), 0)

    def _item(self, frame: Frame, counts: dict[int, Int], split: Int, splits: Int) -> Item:
        """The keys that any query of the tile can see, and this item's share of them."""
        kernel, space, masked = self.kernel, self.space, self.chain.masked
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
        granule = math.gcd(self.tiling.key_step, self.planner.page or FRACTAL_ROWS)
        start = minimum(start, length) // granule * granule
        if splits != 1:
            share = round_up(ceil_div(maximum(stop - start, 0), splits), granule)
            start = start + split * share
            stop = minimum(stop, start + share)
        chain = self.chain
        return Item(frame, counts[chain.rows], counts[chain.stack], start, stop, split, corners)

    def _corners(self, frame: Frame, length: Int) -> list[Int]:
        """The value of each of the mask's lines at the tile's first query and key 0."""
        kernel, space, lines = self.kernel, self.space, self.chain.masked.lines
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
        return frame.index(load.source, frame.start_of(load.access) + offset, limit)

    def _hinted(self, frame: Frame, hint: int, counts: dict[int, Int]) -> tuple[Int, Int]:
        """The keys at each end that all the tile's groups of rows can do without."""
        node, kernel, body = self.space.nodes[hint], self.kernel, self.kernel.body
        if not node.access.axes.isdisjoint(counts):
            return 0, 0
        first = last = frame.start_of(node.index_access)
        for axis, count in counts.items():
            last = last + (count - 1) * kernel.size(node.index_access.stride(axis))
        rows, length = kernel.size(node.sizes[0]), kernel.size(self.space.extent(self.keys))

        def narrow(group: Int, ends: Sequence[SSAValue]) -> list[SSAValue]:
            own = [self._index(frame, hint, 2 * group + side) for side in (0, 1)]
            return [body.value(minimum(body.index(a), b)) for a, b in zip(ends, own, strict=True)]

        ends = body.carry(first // rows, last // rows + 1, 1, [body.value(length)] * 2, narrow)
        return body.index(ends[0]), body.index(ends[1])
