"""Finds the cheapest tile of attention that fits the cube core's memories and UB."""

from collections.abc import Iterable
from functools import partial

from ...dialects import graph
from ...dialects.aicore.hardware import FRACTAL_ROWS, MAX_REPEATS, REPEAT_BYTES
from ...dialects.common.emitter import aligned, ceil_div, evened
from ...errors import InputError
from ..cost.attention import AttentionShape, AttentionTiling, cycles_per_score
from ..graph.attention import Chain
from ..graph.scaled_scores import scaled_scores
from ..graph.space import Space
from ..graph.ub_budget import UbBudget
from ..graph.ub_fit import ub_bytes_beside
from .machine import Machine
from .planner import expect_room

_MAX_ROWS = 256
_MAX_KEYS = 1024
_PART_ROWS = (64, 32, 16, 8, 4, 2, 1)
_KEY_STEPS = (256, 128, 64, 32, 16)
_MIN_STACKED_ROWS = 8
_SHORT_SEQUENCE = 512
_SHORT_SEQUENCE_TILE = 128, 256


class AttentionTileFinder:
    def __init__(self, machine: Machine, space: Space, chain: Chain):
        assert space.inner is not None
        assert space.depth is not None
        self.machine = machine
        self.target = machine.target
        self.chain = chain
        self.shape = AttentionShape(
            queries=machine.bound(space.extent(chain.rows)),
            keys=machine.bound(space.extent(space.inner)),
            depth=machine.bound(space.extent(space.depth)) or 1,
            width=machine.bound(space.extent(chain.columns)) or 1,
            element_bytes=space.nodes[chain.value].element.size_bytes,
        )
        self.group = machine.bound(space.extent(chain.stack)) or 1
        """The query heads that share one key head."""
        pages = {space.nodes[node].sizes[2] for node in space.of_kind("pages")}
        if len(pages) > 1:
            raise InputError("the keys and the values have blocks of different sizes")
        self.page = machine.bound(pages.pop()) if pages else None
        self._has_named_length = not isinstance(space.extent(space.inner), int)

        scores, _ = scaled_scores(space, chain.scores)
        on_scores = chain.masked.needed(space, chain.weights.gates, scores)
        self._scoring = UbBudget(space, (chain.rows, space.inner), on_scores, (), 0, given=scores)
        on_results = space.needed_for([store.node for store in space.stores], [chain.product])
        stores = UbBudget.stores_of(space)
        self._finishing = UbBudget(space, (chain.rows, chain.columns), on_results, stores, 0)
        self._capacity = ub_bytes_beside(self.target, stores=2)

    def best(self, is_split: bool) -> AttentionTiling:
        tiling = self._for_short_sequences(is_split)
        if tiling is not None:
            return tiling
        candidates: list[AttentionTiling] = []
        for height in range(FRACTAL_ROWS, _MAX_ROWS + 1, FRACTAL_ROWS):
            stack, rows = self._stack_and_rows(height)
            if step := self._key_step(stack * rows, _MAX_KEYS):
                for keys in range(self._block_keys(_MAX_KEYS, step), 0, -step):
                    candidates += self._with_parts(stack, rows, keys, step)
        tiling = self._cheapest_that_fits(candidates, is_split)
        if tiling is None:
            raise InputError("no tile of this attention fits the on-chip memories")
        return tiling

    def _for_short_sequences(self, is_split: bool) -> AttentionTiling | None:
        """An encoder's named length has a low limit, and most launches are far below even that.

        With fewer keys in a block, a vector core takes all its rows at once. The rows leave each
        launch a choice of steps.
        """
        keys = self.shape.keys
        is_short = self._has_named_length and keys is not None and keys <= _SHORT_SEQUENCE
        height, most_keys = _SHORT_SEQUENCE_TILE
        stack, rows = self._stack_and_rows(height)
        step = self._key_step(stack * rows, most_keys)
        if not is_short or not step or self.page is not None:
            return None
        candidates = self._with_parts(stack, rows, self._block_keys(most_keys, step), step)
        return self._cheapest_that_fits(candidates, is_split)

    def within(self, schedule: graph.Schedule, is_split: bool) -> AttentionTiling:
        """The tiling for a schedule's tile. Its keys are rounded down to whole matmuls."""
        height, keys = schedule.tile
        stack, rows = self._stack_and_rows(height)
        step = self._key_step(stack * rows, keys)
        if not step:
            for memory, needed, capacity in self._cube_bytes(stack * rows, _KEY_STEPS[-1]):
                expect_room(schedule, memory, needed, capacity)
        candidates = self._with_parts(stack, rows, self._block_keys(keys, step), step)
        tiling = self._cheapest_that_fits(candidates, is_split)
        if tiling is None:
            needed = min(self._ub_bytes(candidate, is_split) for candidate in candidates)
            expect_room(schedule, "ub", needed, self._capacity)
        assert tiling is not None
        return tiling

    def _cheapest_that_fits(
        self, candidates: Iterable[AttentionTiling], is_split: bool
    ) -> AttentionTiling | None:
        cost = partial(cycles_per_score, self.target, self.machine.cube_cores, self.shape)
        for tiling in sorted(candidates, key=cost):
            if self._ub_bytes(tiling, is_split) <= self._capacity:
                return tiling
        return None

    def _stack_and_rows(self, height: int) -> tuple[int, int]:
        queries = self.shape.queries
        if queries is None:
            # A launch may have only one query, and each further stack loads the keys anew.
            shortest = min(_MIN_STACKED_ROWS, max(height // self.group, 1))
        else:
            shortest = min(_MIN_STACKED_ROWS, queries)
        stack = evened(self.group, max(height // shortest, 1))
        return stack, min(height // stack, queries or height)

    def _block_keys(self, limit: int, step: int) -> int:
        return min(limit, aligned(self.shape.keys or limit, step)) // step * step

    def _with_parts(self, stack: int, rows: int, keys: int, step: int) -> list[AttentionTiling]:
        sharers = self.target.chip.vector_cores_per_cube
        share = rows if stack >= sharers else ceil_div(rows, sharers)
        parts = dict.fromkeys(min(part, share, MAX_REPEATS) for part in _PART_ROWS)
        return [AttentionTiling(stack, rows, keys, step, part) for part in parts]

    def _cube_bytes(self, height: int, step: int) -> list[tuple[str, int, int]]:
        """Two copies of all four operands lie in L1, and the scores or the results in L0C."""
        memory = self.target.memory
        height = aligned(height, FRACTAL_ROWS)
        depth = aligned(self.shape.depth, FRACTAL_ROWS)
        width = aligned(self.shape.width, FRACTAL_ROWS)
        operands = height * depth + step * (depth + height * self.shape.digits + width)
        return [
            ("l1", 2 * operands * self.shape.element_bytes, memory.l1_bytes),
            ("l0c", 4 * height * max(step, width * self.shape.digits), memory.l0c_bytes),
        ]

    def _key_step(self, height: int, limit: int) -> int:
        """The most keys for one matmul that fit the cube core, or 0."""
        for step in _KEY_STEPS:
            if all(needed <= capacity for _, needed, capacity in self._cube_bytes(height, step)):
                step = min(step, limit, aligned(self.shape.keys or step, FRACTAL_ROWS))
                # Pieces of one size must make up both a step and a page.
                while self.page is not None and step % self.page and self.page % step:
                    step -= 1
                return step
        return 0

    def _ub_bytes(self, tiling: AttentionTiling, is_split: bool) -> int:
        part = tiling.part_rows
        keys = aligned(tiling.keys, FRACTAL_ROWS)
        slots = tiling.parts_for_each(self.target.chip.vector_cores_per_cube)
        result_bytes = 4 * part * aligned(self.shape.width, FRACTAL_ROWS)
        results = (slots + is_split) * result_bytes + max(result_bytes, part * REPEAT_BYTES)
        statistics = 6 * 4 * slots * aligned(part, FRACTAL_ROWS)
        blocks = 2 * part * keys * (4 + self.shape.element_bytes * self.shape.digits)
        if self.shape.digits > 1:
            # The digits are made by way of f32 and f16, and each has a product of its own.
            blocks += part * keys * (4 + 4 + 2) + 4 * result_bytes + statistics // 2
        scoring = self._scoring.needed_bytes(part, keys) if self._scoring.nodes else 0
        masks = len(self.chain.masked.lines) * part * REPEAT_BYTES
        finishing = self._finishing.needed_bytes(part, self.shape.width)
        return results + statistics + blocks + scoring + masks + finishing
