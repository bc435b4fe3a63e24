"""Searches for the cheapest tile of a matmul, at compile time or in scalar code at launch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from xdsl.ir import SSAValue

from ...dialects.aicore.hardware import FRACTAL_ROWS, LINE_BYTES, SECTOR_BYTES
from ...dialects.common.emitter import (
    Emitter,
    Int,
    aligned,
    evened,
    known,
    maximum,
    minimum,
    round_up,
)
from ...targets import Target
from ..cost.matmul import MAX_WIDTH, SUM_BYTES, Problem, matmul_cycles, overlaps_little
from ..graph.ub_fit import MAX_SIDE

_MAX_K_STEP_BYTES = 1024
_QUEUE_ENTRIES_PER_MOVE = 4
"""Two loads and two flags."""
_QUEUE_ENTRIES_PER_STEP = 2
"""The flags that guard its slot of L1."""
_USUAL_ROWS = 128
_TALL_ROWS = 160, 256
_TALL_ROWS_OF_A_PAIR = (144,)
"""Two results share L0C, so taller tiles would be too narrow to keep the cube busy."""
_UNBEATEN = 2**62
_MAX_CHANNEL_BLOCKS = 16
"""So many make a line of L2."""
_PACK = 2048
"""Cost, rows and columns are packed into one integer, so that the search is a plain minimum."""


@dataclass(frozen=True)
class MatmulTiling:
    tile: tuple[int, int, int]
    cycles: int


def best_tiling(target: Target, cores: int, problem: Problem) -> MatmulTiling:
    """For a problem whose sizes are all numbers. Rows and columns may trade their room in L0C."""
    granule = problem.granule
    capacity = _l0c_elements(target, problem)
    widest = _side(problem, problem.n, min(_widest(target, problem), capacity // granule))
    tallest = _side(problem, problem.m, min(MAX_SIDE, capacity // granule))
    options: list[tuple[int, tuple[int, int, int]]] = []
    for rows in range(granule, tallest + 1, granule):
        for columns in range(granule, _side(problem, widest, capacity // rows) + 1, granule):
            k_step = _k_step(target, problem, rows, columns)
            if options and not fits_l1(target, problem, (rows, columns, k_step)):
                break
            cycles = matmul_cycles(target, cores, problem, rows, columns, k_step)
            options.append((known(cycles), (rows, columns, k_step)))
    cycles, tile = min(options)
    return MatmulTiling(tile, cycles)


def largest_tile(target: Target, problem: Problem) -> tuple[int, int, int]:
    """For a choice at launch. Its buffers must hold every candidate, so no side can trade room."""
    capacity = _l0c_elements(target, problem)
    widest = min(MAX_SIDE, _bias_columns(target, problem), capacity // _USUAL_ROWS)
    columns = _side(problem, problem.n, widest)
    rows = _side(problem, problem.m, min(MAX_SIDE, capacity // columns))
    shallowest = problem.k_granule
    while not fits_l1(target, problem, (rows, columns, shallowest)):
        if columns > problem.granule and not fits_l1(target, problem, (1, 2 * columns, shallowest)):
            columns -= problem.granule
        elif rows > problem.granule:
            rows -= problem.granule
        else:
            break
    return rows, columns, _k_step(target, problem, rows, columns)


def l1_bytes(problem: Problem, tile: Sequence[int]) -> int:
    """What one step along k takes."""
    rows, columns = (aligned(side, FRACTAL_ROWS) for side in tile[:2])
    left = rows * tile[2]
    if problem.patches is not None:
        left = known(problem.patches.pixels(tile[0])) * (tile[2] // problem.patches.positions)
    return (left + columns * tile[2]) * problem.element.size_bytes


def fits_l1(target: Target, problem: Problem, tile: Sequence[int]) -> bool:
    """With two slots. Only a convolution has a shortest step along k that may be too long."""
    return problem.patches is None or l1_bytes(problem, tile) <= _l1_slot_bytes(target)


def _l1_slot_bytes(target: Target) -> int:
    return (target.memory.l1_bytes - 2 * target.memory.bias_bytes) // 2 - 2 * LINE_BYTES


def tile_with_rows(target: Target, problem: Problem, rows: int) -> tuple[int, int, int]:
    """The widest tile that has this many rows, or as many as leave room for any columns."""
    capacity = _l0c_elements(target, problem)
    rows = _side(problem, rows, min(MAX_SIDE, capacity // problem.granule))
    columns = _side(
        problem, problem.n, min(MAX_SIDE, _bias_columns(target, problem), capacity // rows)
    )
    return rows, columns, _k_step(target, problem, rows, columns)


def tall_tiles(
    target: Target, problem: Problem, usual: Sequence[int]
) -> list[tuple[int, int, int]]:
    """Tiles with more rows than the usual one, and so with fewer columns."""
    heights = _TALL_ROWS if problem.products == 1 else _TALL_ROWS_OF_A_PAIR
    taller = (tile_with_rows(target, problem, rows) for rows in heights)
    return list(dict.fromkeys(tile for tile in taller if tile[0] > usual[0]))


@dataclass(frozen=True)
class Steps:
    """The rows and columns of the result's tiles, and what they cost. All are host values."""

    rows: Int
    columns: Int
    cycles: Int


def best_steps(
    host: Emitter,
    target: Target,
    cores: Int,
    problem: Problem,
    largest: Sequence[int],
    taller_than: int = 0,
    narrowest: int = 0,
) -> Steps:
    """The cheapest within the tile `largest`, in whole granules.

    If the problem has no more rows than `taller_than`, the cost is as good as infinite.
    """
    granule = problem.granule
    rows, columns, k_step = largest
    is_static = problem.is_static and isinstance(cores, int)

    def cheapest(low: int, high: Int, cost: Callable[[Int], Int]) -> Int:
        if is_static:
            return minimum(_UNBEATEN, *map(cost, range(low, known(high) + 1, granule)))

        def improve(step: Int, best: Sequence[SSAValue]) -> list[SSAValue]:
            return [host.value(minimum(host.index(best[0]), cost(step)))]

        (best,) = host.carry(low, high + 1, granule, [host.value(_UNBEATEN)], improve)
        return host.index(best, 0)

    def packed_cost(m_step: Int, n_step: Int) -> Int:
        cycles = matmul_cycles(target, cores, problem, m_step, n_step, k_step)
        return (cycles * _PACK + m_step) * _PACK + n_step

    def cheapest_with(m_step: Int) -> Int:
        return cheapest(
            max(narrowest, granule), min(columns, _PACK - 1), partial(packed_cost, m_step)
        )

    most_rows = minimum(min(rows, _PACK - 1), round_up(maximum(problem.m, 1), granule))
    best = cheapest(taller_than // granule * granule + granule, most_rows, cheapest_with)
    return Steps(
        maximum(best // _PACK % _PACK, granule), maximum(best % _PACK, granule), best // _PACK**2
    )


def _l0c_elements(target: Target, problem: Problem) -> int:
    return target.memory.l0c_bytes // (SUM_BYTES * problem.products * problem.sum_slots)


def _side(problem: Problem, extent: Int, limit: int) -> int:
    """The most whole granules within `limit` that an axis of this extent can use."""
    granule = problem.granule
    limit = max(limit // granule, 1) * granule
    return min(aligned(max(extent, 1), granule), limit) if isinstance(extent, int) else limit


def _bias_columns(target: Target, problem: Problem) -> int:
    return target.memory.bias_bytes // SUM_BYTES if problem.has_bias else MAX_WIDTH


def _widest(target: Target, problem: Problem) -> int:
    """Only a tile of a few rows may be wider than `MAX_SIDE`."""
    granule = problem.granule
    memory = target.memory
    widest = MAX_SIDE
    if known(problem.m) <= 2 * granule:
        in_l0b = memory.l0b_bytes // (2 * granule * problem.element.size_bytes)
        widest = min(problem.max_width, in_l0b) // problem.products
        if problem.right.layout == "k":  # Two slots of L1 must still take a whole line of each row.
            in_l1 = memory.l1_bytes // (2 * LINE_BYTES) - 4 * granule
            widest = min(widest, in_l1 // problem.products)
    # Two slots of L1 must take the shortest step along k, beside the usual rows.
    in_l1 = memory.l1_bytes // (2 * problem.k_granule * problem.element.size_bytes) - _USUAL_ROWS
    return min(widest, max(in_l1, _USUAL_ROWS), _bias_columns(target, problem))


def _k_step(target: Target, problem: Problem, rows: int, columns: int) -> int:
    if problem.patches is not None:
        blocks = known(problem.k) // problem.k_granule
        fitting = _l1_slot_bytes(target) // l1_bytes(problem, (rows, columns, problem.k_granule))
        return evened(blocks, max(min(fitting, _MAX_CHANNEL_BLOCKS), 1)) * problem.k_granule
    deepest = _deepest_k_step(target, problem, rows, columns)
    return max(deepest // problem.k_granule, 1) * problem.k_granule


def _deepest_k_step(target: Target, problem: Problem, rows: int, columns: int) -> int:
    """As deep as two copies of both operands fit in L1, in whole lines where that is possible."""
    memory = target.memory
    size = problem.element.size_bytes
    room = (memory.l1_bytes - 2 * memory.bias_bytes) // 2
    sides = aligned(rows, 32) + problem.products * aligned(columns, 32)
    deepest_bytes = min(room // sides, _MAX_K_STEP_BYTES)
    unit = LINE_BYTES if deepest_bytes >= LINE_BYTES else 32 * size
    step = min(max(deepest_bytes // unit, 1) * unit // size, problem.max_width)
    if problem.products > 1 and problem.right.layout != "k":
        # The next step's loads are issued only once all of this step's moves to L0 are queued.
        in_l0 = memory.l0b_bytes // (2 * problem.products * aligned(columns, FRACTAL_ROWS) * size)
        per_move = max(in_l0 // problem.granule, 1) * problem.granule
        room = target.scalar.queue_depth - _QUEUE_ENTRIES_PER_STEP
        moves = room // (_QUEUE_ENTRIES_PER_MOVE * problem.products)
        step = min(step, per_move * max(moves, 1))
    if not isinstance(problem.k, int):
        return step
    is_one_step = problem.k <= step and overlaps_little(target, problem, rows * columns)
    if is_one_step and problem.k * size >= 4 * SECTOR_BYTES:
        # In two steps, the second half loads while the first is multiplied.
        return aligned(problem.k // 2, SECTOR_BYTES // size)
    return max(min(problem.k, step), 1)
