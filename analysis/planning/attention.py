"""Chooses the tiles of attention: the cheapest that fit the cube core's memories and UB."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ...dialects.aicore.hardware import FRACTAL_ROWS, MAX_REPEATS, REPEAT_BYTES
from ...dialects.common.emitter import aligned
from ...errors import InputError
from ...lowering.graph_to_tile.kernel import Machine
from ..graph.attention import Chain
from ..graph.cube_epilogue import scaled_by_fixpipe
from ..graph.space import Space
from ..graph.ub_budget import UbBudget

_MAX_ROWS = 256
_MAX_KEYS = 1024
_PART_ROWS = (64, 32, 16, 8, 4, 2, 1)
_MIN_STACKED_ROWS = 8

# Cycles of a vector core, counted from the instructions that the schedule leads to.
_CYCLES_PER_SCORE = 9 / 64
_CYCLES_PER_ROW = 16
_CYCLES_PER_RESULT = 5 / 64
_CYCLES_PER_PART = 480
_CROWDING = 0.1
"""The share of time that scratch is taken to cost if it fills L2, which other tensors want too."""


@dataclass(frozen=True)
class ChainTiling:
    stack: int
    rows: int
    """A tile of queries has this many rows for each of `stack` steps along the stacked axis."""
    keys: int
    """A block of scores, which the cube and the vector cores hand to each other."""
    key_step: int
    """The keys of one matmul."""
    part_rows: int
    """The rows of a block that a vector core takes at a time."""

    @property
    def height(self) -> int:
        return self.stack * self.rows

    def parts_for_each(self, cores: int) -> int:
        return -(-self.stack * -(-self.rows // self.part_rows) // cores)


def _evened(extent: int, maximum: int) -> int:
    return -(-extent // -(-extent // maximum))


class ChainPlanner:
    def __init__(self, machine: Machine, space: Space, chain: Chain):
        assert space.inner is not None
        assert space.depth is not None
        self.machine, self.target, self.space, self.chain = machine, machine.target, space, chain
        self.depth, self.width, self.group = (
            machine.bound(space.extent(axis)) or 1
            for axis in (space.depth, chain.columns, chain.stack)
        )
        self.queries, self.keys = (
            machine.bound(space.extent(a)) for a in (chain.rows, space.inner)
        )
        self.element_bytes = space.nodes[chain.value].element.size_bytes
        self.sharers = self.target.chip.vector_cores_per_cube
        pages = {space.nodes[node].sizes[2] for node in space.of_kind("pages")}
        if len(pages) > 1:
            raise InputError("the keys and the values have blocks of different sizes")
        self.page = machine.bound(pages.pop()) if pages else None
        delivered = scaled_by_fixpipe(space, chain.scores)[0]
        on_scores = chain.masked.needed(space, chain.weights.gates, delivered)
        self.scoring = UbBudget(space, (chain.rows, space.inner), on_scores, (), 0, given=delivered)
        results = [store.node for store in space.stores]
        after = space.needed_for(results, [chain.product])
        stores = [(store.node, store.element, store.access) for store in space.stores]
        self.finishing = UbBudget(space, (chain.rows, chain.columns), after, stores, 0)

    def choose(self, forced: Sequence[int], is_split: bool) -> ChainTiling:
        capacity = self.machine.ub_bytes_beside(2)
        ranked = sorted(self._candidates(forced), key=self._cycles_per_score)
        fitting = (t for t in ranked if self._ub_bytes(t, is_split) <= capacity)
        if (tiling := next(fitting, None)) is None:
            raise InputError("no tile of this attention fits the on-chip memories")
        return tiling

    def _candidates(self, forced: Sequence[int]) -> Iterator[ChainTiling]:
        for height in forced[:1] or range(FRACTAL_ROWS, _MAX_ROWS + 1, FRACTAL_ROWS):
            shortest = min(_MIN_STACKED_ROWS, self.queries or _MIN_STACKED_ROWS)
            stack = _evened(self.group, max(height // shortest, 1))
            rows = min(height // stack, self.queries or height)
            if not (step := self._key_step(stack * rows, forced[1] if forced else _MAX_KEYS)):
                continue
            maximum = min(forced[1] if forced else _MAX_KEYS, aligned(self.keys or _MAX_KEYS, step))
            for keys in range(maximum // step * step, 0, -step)[: 1 if forced else None]:
                share = rows if stack >= self.sharers else -(-rows // self.sharers)
                for part in dict.fromkeys(min(part, share, MAX_REPEATS) for part in _PART_ROWS):
                    yield ChainTiling(stack, rows, keys, step, part)

    def _key_step(self, height: int, maximum: int) -> int:
        """The most keys for which two copies of all four operands fit L1, and the scores L0C."""
        memory, height = self.target.memory, aligned(height, FRACTAL_ROWS)
        depth, width = aligned(self.depth, FRACTAL_ROWS), aligned(self.width, FRACTAL_ROWS)
        for step in (256, 128, 64, 32, 16):
            operands = height * depth + step * (depth + height + width)
            sums = height * max(step, width)
            if (
                2 * operands * self.element_bytes <= memory.l1_bytes
                and 4 * sums <= memory.l0c_bytes
            ):
                step = min(step, maximum, aligned(self.keys or step, FRACTAL_ROWS))
                if self.page is None:
                    return step
                # Pieces of one size must make up both a step and a page.
                fitting = (
                    n for n in range(step, 0, -1) if n % self.page == 0 or self.page % n == 0
                )
                return next(fitting)
        return 0

    def _ub_bytes(self, tiling: ChainTiling, is_split: bool) -> int:
        part, keys = tiling.part_rows, aligned(tiling.keys, FRACTAL_ROWS)
        slots = tiling.parts_for_each(self.sharers)
        result_bytes = 4 * part * aligned(self.width, FRACTAL_ROWS)
        statistics = 6 * 4 * slots * aligned(part, FRACTAL_ROWS)
        blocks = 2 * part * keys * (4 + self.element_bytes)
        scoring = self.scoring.needed_bytes(part, keys) if self.scoring.nodes else 0
        masks = len(self.chain.masked.lines) * part * REPEAT_BYTES
        finishing = self.finishing.needed_bytes(part, self.width)
        results = (slots + is_split) * result_bytes + max(result_bytes, part * REPEAT_BYTES)
        return results + statistics + blocks + scoring + masks + finishing

    def _cycles_per_score(self, tiling: ChainTiling) -> float:
        size, keys = self.element_bytes, _evened(self.keys or tiling.keys, tiling.keys)
        rows = _evened(self.queries or tiling.rows, tiling.rows)
        for_each_row = (
            _CYCLES_PER_ROW
            + _CYCLES_PER_RESULT * self.width
            + _CYCLES_PER_PART / _evened(rows, tiling.part_rows)
        )
        vector = (_CYCLES_PER_SCORE + for_each_row / keys) / self.sharers
        height = rows * tiling.stack
        moved = (
            2 * (4 + size)
            + (self.depth + self.width) * size / height
            + (2 * 4 * self.width + self.depth * size) / keys
        )
        l2 = (
            self.target.bytes_per_cycle(self.target.bandwidth.l2_gb_per_s) / self.machine.cube_cores
        )
        scratch = 2 * tiling.height * tiling.keys * (4 + size) * self.machine.cube_cores
        crowding = 1 + _CROWDING * scratch / self.target.memory.l2_bytes
        return (max(vector, moved / l2) + min(vector, moved / l2) / 4) * crowding

    def item_cycles(self, height: int) -> float:
        """For each key, what a work item with this many queries takes if the keys miss L2."""
        loading = (
            (self.depth + self.width)
            * self.element_bytes
            / self.target.transfer.nd2nz_miss_bytes_per_cycle
        )
        return max(loading, 1.5 * _CYCLES_PER_SCORE * height / self.sharers)
