"""What attention's tiles cost, and into how many stretches its keys are best cut."""

from dataclasses import dataclass

from ...dialects.aicore.hardware import LINE_BYTES
from ...dialects.common.emitter import Int, ceil_div, evened, known, maximum, minimum
from ...targets import Target
from .prices import (
    boundary_us,
    cube_cycles_per_missed_request,
    handover_cycles,
    short_kernel_cycles,
    vector_cycles,
)

SPLITS = (2, 3, 4, 6, 8, 12, 16, 24)
MIN_SPLIT_KEYS = 512
"""A context up to this long is never split, so its bits do not depend on the batch."""
PARTIAL_ROWS = 4096
"""The most queries times splits whose sums can wait in global memory."""

# Counted from the instructions that the schedule leads to.
_REPEATS_PER_SCORE = 9
_REPEATS_PER_RESULT = 5
_REDUCTIONS_PER_ROW = 2
_WAITS_PER_PART = 19
_LOADS_PER_JOIN = 3
_WAITS_PER_JOIN = 12

_CROWDING = 0.1
"""The share of time that scratch is taken to cost if it fills L2, which other tensors want too."""
_PACK = 32
"""A cost and its splits are packed into one integer, so that the search is a plain minimum."""
_NEVER = 2**40


@dataclass(frozen=True)
class AttentionTiling:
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
        return ceil_div(self.stack * ceil_div(self.rows, self.part_rows), cores)


@dataclass(frozen=True)
class AttentionShape:
    """Upper bounds, with None where there is none."""

    queries: int | None
    keys: int | None
    depth: int
    """The head size of the queries and keys."""
    width: int
    """The head size of the values."""
    element_bytes: int

    @property
    def digits(self) -> int:
        """In how many parts the probabilities reach the cube. Values of i8 need two."""
        return 2 if self.element_bytes == 1 else 1


def cycles_per_score(
    target: Target, cubes: int, shape: AttentionShape, tiling: AttentionTiling
) -> float:
    """On one cube core with its vector cores. They are bound by the softmax, or else by L2."""
    keys = evened(shape.keys or tiling.keys, tiling.keys)
    rows = evened(shape.queries or tiling.rows, tiling.rows)
    vector = target.vector
    per_row = (
        _REDUCTIONS_PER_ROW * (vector.reduce_repeat_cycles + vector.repeat_cycles)
        + shape.width * vector_cycles(target, _REPEATS_PER_RESULT)
        + _WAITS_PER_PART * vector.latency_cycles / evened(rows, tiling.part_rows)
    )
    softmax = vector_cycles(target, _REPEATS_PER_SCORE) + per_row / keys
    softmax /= target.chip.vector_cores_per_cube

    # Scores go to scratch and back as f32, and probabilities in the values' type.
    size = shape.element_bytes
    scratch_bytes = 2 * (4 + size * shape.digits)
    key_and_value_bytes = (shape.depth + shape.width) * size / (rows * tiling.stack)
    query_and_result_bytes = (2 * 4 * shape.width * shape.digits + shape.depth * size) / keys
    l2_rate = target.bytes_per_cycle(target.bandwidth.l2_gb_per_s) / cubes
    moving = (scratch_bytes + key_and_value_bytes + query_and_result_bytes) / l2_rate

    all_scratch_bytes = tiling.height * tiling.keys * scratch_bytes * cubes
    crowding = 1 + _CROWDING * all_scratch_bytes / target.memory.l2_bytes
    return (max(softmax, moving) + min(softmax, moving) / 4) * crowding


def cycles_per_key(target: Target, shape: AttentionShape, height: int) -> float:
    """What a work item with `height` queries takes for each key, if the keys miss L2."""
    rows = (shape.depth, shape.width)
    requests = sum(ceil_div(row * shape.element_bytes, LINE_BYTES) for row in rows)
    if shape.element_bytes == 1:  # In such a cache, the rows of one head follow each other.
        requests = sum(rows) / LINE_BYTES
    loading = requests * cube_cycles_per_missed_request(target, is_packed=False)
    softmax = vector_cycles(target, _REPEATS_PER_SCORE) * height / target.chip.vector_cores_per_cube
    return max(loading, 1.5 * softmax)


@dataclass(frozen=True)
class SplitCost:
    """The sizes are numbers, or values of the scalar code that chooses the splits."""

    target: Target
    cycles_per_key: int
    items: Int
    queries: Int
    cubes: Int

    def best(self, mean: Int, longest: Int, longest_items: Int) -> Int:
        """For contexts of this mean length, where `longest_items` of the items have the longest."""
        is_fixed = all(isinstance(x, int) for x in (longest, self.items, self.cubes))
        is_short = 1 - minimum(maximum(longest - MIN_SPLIT_KEYS, 0), 1)

        def packed_cost(splits: int) -> Int:
            cycles = maximum(
                self.attending_cycles(self.items, mean, splits),
                self.attending_cycles(longest_items, longest, splits),
            )
            if splits > 1:
                joining = self.joining_cycles()
                overflows = minimum(maximum(self.queries * splits - PARTIAL_ROWS, 0), 1)
                cycles = cycles + joining
                # If the launch decides on the splits, the kernel that joins is there anyway.
                if is_fixed:
                    cycles = cycles + self._joining_kernel_cycles()
                cycles = cycles + maximum(overflows, is_short) * _NEVER
            return cycles * _PACK + splits

        return maximum(minimum(*map(packed_cost, (1, *SPLITS))) % _PACK, 1)

    def attending_cycles(self, items: Int, length: Int, splits: int) -> Int:
        latency = round(handover_cycles(self.target))
        per_item = ceil_div(length, splits) * self.cycles_per_key + latency
        return ceil_div(items * splits, self.cubes) * per_item

    def joining_cycles(self) -> Int:
        per_query = round(short_kernel_cycles(self.target, _LOADS_PER_JOIN, _WAITS_PER_JOIN))
        vector_cores = self.cubes * self.target.chip.vector_cores_per_cube
        return ceil_div(self.queries, vector_cores) * per_query

    def _joining_kernel_cycles(self) -> int:
        """It stands between two waits, or brings one to a launch that had none."""
        return round(2 * self.target.cycles(boundary_us(self.target, known(self.cubes), hops=3)))
