"""The analytic cost of a matmul's tiles, and the search over it at compile time or at launch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from xdsl.ir import SSAValue

from ...dialects.aicore.hardware import BLOCK_BYTES, FRACTAL_ROWS
from ...dialects.common.elements import Element
from ...dialects.common.emitter import Emitter, Int, aligned, ceil_div, compute, maximum, minimum
from ...dialects.model import WeightOp
from ...targets import Target

Layout = Literal["k", "side", "packed"]
"""Which of an operand's axes is contiguous in memory, unless it is packed."""

_SUM_BYTES = 4
LINE_BYTES = 512
_SECTOR_BYTES = 128
MAX_SIDE = 256
MAX_WIDTH = 1024
"""Only a tile of few rows, or a step of k, is wider than `MAX_SIDE`."""
_MAX_K_STEP_BYTES = 1024
_ENTRIES_PER_MOVE = 4
"""Two loads and two flags."""
_PACK = 2048
"""Cost, rows and columns are packed into one integer, so that the search is a plain minimum."""


@dataclass(frozen=True)
class Operand:
    layout: Layout
    stride: Int
    """The elements from one row in memory to the next."""
    is_computed: bool = False
    """Whether the vector cores hand it over, a step of k at a time."""


@dataclass(frozen=True)
class Problem:
    """Sizes are host values."""

    batch: Int
    m: Int
    n: Int
    k: Int
    element: Element
    result_bytes: int
    left: Operand
    right: Operand
    has_bias: bool = False
    products: int = 1
    """How many right operands share the left one, each with a result of its own."""
    sum_slots: int = 1
    """For how many tiles L0C must have room."""
    max_width: int = MAX_WIDTH
    """The longest row of a tile on which the vector cores have room to work."""

    @property
    def granule(self) -> int:
        return max(FRACTAL_ROWS, BLOCK_BYTES // self.element.size_bytes)

    @property
    def is_static(self) -> bool:
        return all(isinstance(size, int) for size in (self.batch, self.m, self.n, self.k))


@dataclass(frozen=True)
class CubeTiling:
    shape: tuple[int, int]
    """The largest result tile."""
    steps: tuple[Int, Int]
    k_step: int
    cycles: Int = 0


def is_plain_weight(value: SSAValue) -> bool:
    return isinstance(value.owner, WeightOp) and value.owner.packed is None


def choose_tiling(host: Emitter, target: Target, cores: Int, problem: Problem) -> CubeTiling:
    sums, granule = (
        target.memory.l0c_bytes // (_SUM_BYTES * problem.products * problem.sum_slots),
        problem.granule,
    )

    def side(extent: Int, high: int) -> int:
        high = max(high // granule, 1) * granule
        return min(aligned(max(extent, 1), granule), high) if isinstance(extent, int) else high

    is_static = problem.is_static and isinstance(cores, int)

    def search(high: int, cost: Callable[[Int], Int]) -> Int:
        if is_static:
            return minimum(*map(cost, range(granule, high + 1, granule)))

        def improve(step: Int, best: Sequence[SSAValue]) -> list[SSAValue]:
            return [host.value(minimum(host.index(best[0]), cost(step)))]

        return host.index(
            host.carry(granule, high + 1, granule, [host.value(2**62)], improve)[0], 0
        )

    def packed(m_step: Int, n_step: Int) -> Int:
        held = (s if isinstance(s, int) else cap for s, cap in ((m_step, rows), (n_step, columns)))
        cycles = _cycles(target, cores, problem, m_step, n_step, _k_step(target, problem, *held))
        return (cycles * _PACK + m_step) * _PACK + n_step

    widest = MAX_SIDE
    if is_static and isinstance(problem.m, int) and problem.m <= 2 * granule:
        widest = (
            min(
                problem.max_width,
                target.memory.l0b_bytes // (2 * granule * problem.element.size_bytes),
            )
            // problem.products
        )
        if problem.right.layout == "k":  # Two slots of L1 must still take a whole line of each row.
            widest = min(
                widest,
                (target.memory.l1_bytes // (2 * LINE_BYTES) - 4 * granule) // problem.products,
            )
    if problem.has_bias:
        widest = min(widest, target.memory.bias_bytes // _SUM_BYTES)
    # With symbolic sizes the buffers must hold every candidate, so rows and columns cannot trade.
    columns = side(problem.n, min(widest, sums // (granule if is_static else 128)))
    rows = side(problem.m, min(MAX_SIDE, sums // (granule if is_static else columns)))
    best = search(
        rows,
        lambda m: search(
            side(columns, sums // m) if isinstance(m, int) else columns, lambda n: packed(m, n)
        ),
    )
    steps = (maximum(best // _PACK % _PACK, granule), maximum(best % _PACK, granule))
    rows, columns = (
        s if isinstance(s, int) else cap for s, cap in zip(steps, (rows, columns), strict=True)
    )
    return CubeTiling(
        (rows, columns), steps, _k_step(target, problem, rows, columns), best // _PACK**2
    )


def _scaled(amount: Int, factor: float) -> Int:
    return amount * round(factor * 2**16) // 2**16


def _load_cycles(target: Target, problem: Problem, operand: Operand, step: Int, extent: Int) -> Int:
    """One tile's panel through a core's port, which takes some cycles even for a short request."""
    transfer, size = target.transfer, problem.element.size_bytes
    side = minimum(step, extent)
    if operand.layout == "packed":
        return _scaled(side * problem.k, size / transfer.gm_to_l1_bytes_per_cycle)
    if operand.layout == "k":
        run, runs = (
            minimum(problem.k * size, LINE_BYTES),
            side * ceil_div(problem.k * size, LINE_BYTES),
        )
    else:
        run, runs = side * size, problem.k

    def spills(multiple: int) -> Int:
        """1 if runs do not start on multiples of this many bytes."""
        along = (
            0
            if operand.layout == "k"
            else compute("remsi", step * size, multiple) * minimum(maximum(extent - step, 0), 1)
        )
        return minimum(compute("remsi", operand.stride * size, multiple) + along, 1)

    # A run that may start anywhere reaches into one more line, or sector, as often as it is long.
    lines_256 = ceil_div(run, LINE_BYTES) * 256 + spills(LINE_BYTES) * minimum(run, LINE_BYTES) // 2
    by_bytes = _scaled(
        (run + spills(_SECTOR_BYTES) * _SECTOR_BYTES) * runs, 1 / transfer.nd2nz_bytes_per_cycle
    )
    by_requests = _scaled(lines_256 * runs // 256, transfer.request_cycles)
    return maximum(by_bytes, by_requests) + spills(LINE_BYTES) * minimum(by_bytes, by_requests) // 6


def _miss_penalty(target: Target, layout: Layout) -> float:
    """The further cycles of a byte that misses L2."""
    transfer = target.transfer
    if layout == "packed":
        return max(1 / transfer.miss_bytes_per_cycle - 1 / transfer.gm_to_l1_bytes_per_cycle, 0)
    return max(1 / transfer.nd2nz_miss_bytes_per_cycle - 1 / transfer.nd2nz_bytes_per_cycle, 0)


def _cycles(
    target: Target, cores: Int, problem: Problem, m_step: Int, n_step: Int, k_step: int
) -> Int:
    """Each core takes as long as its busiest pipe, unless L2 or HBM as a whole is slower still."""
    transfer, bandwidth, p = target.transfer, target.bandwidth, problem
    k_bytes = p.k * p.element.size_bytes
    load = _load_cycles(target, p, p.left, m_step, p.m) + p.products * _load_cycles(
        target, p, p.right, n_step, p.n
    )
    items = p.batch * ceil_div(p.m, m_step) * ceil_div(p.n, n_step)
    # Each byte misses L2 once, and slows the port of whichever core asks for it first.
    for operand, side, sharers in (
        (p.left, minimum(m_step, p.m), ceil_div(p.n, n_step)),
        (p.right, p.products * minimum(n_step, p.n), ceil_div(p.m, m_step)),
    ):
        load = load + _scaled(
            side * k_bytes // maximum(sharers, 1), _miss_penalty(target, operand.layout)
        )
    if p.left.is_computed or p.right.is_computed:
        load = load + _scaled(ceil_div(p.k, max(k_step, 1)), transfer.gm_to_ub_latency_cycles)
    if p.right.layout == "k" and k_step * p.element.size_bytes % LINE_BYTES:
        # Two steps then share a line, and the first waits for all of it.
        load = load + minimum(maximum(p.k - k_step, 0), 1) * load // 5
    if p.products > 1:
        # The moves to L0 fill their queue, which holds the next step's loads back for a while.
        load = load + _scaled(ceil_div(p.k, max(k_step, 1)), transfer.gm_to_l1_latency_cycles)
    to_l0 = _scaled(m_step * k_bytes, 1 / transfer.l1_to_l0a_bytes_per_cycle) + _scaled(
        n_step * k_bytes, 1 / transfer.l1_to_l0b_bytes_per_cycle
    )
    multiply = m_step * n_step * p.k // target.cube.macs_per_cycle(p.element)
    to_l0, multiply, rows = to_l0 * p.products, multiply * p.products, minimum(m_step, p.m)
    store = p.products * maximum(
        _scaled(rows * n_step, p.result_bytes / transfer.l0c_to_gm_bytes_per_cycle),
        _scaled(rows, transfer.request_cycles),
    )
    # Pipes overlap, but never perfectly, so the others count a little too.
    item = (
        maximum(load, to_l0, multiply)
        + (load + to_l0 + multiply) // 16
        + store // 2
        + round(transfer.l0c_to_gm_latency_cycles)
    )
    waves, active = ceil_div(items, cores), minimum(items, cores)
    loaded, fetched = (
        items * (rows + p.products * minimum(n_step, p.n)) * k_bytes,
        p.batch * (p.m + p.products * p.n) * k_bytes,
    )
    shared = maximum(
        loaded // max(round(target.bytes_per_cycle(bandwidth.l2_gb_per_s)), 1),
        fetched // max(round(target.bytes_per_cycle(bandwidth.hbm_read_gb_per_s)), 1),
    )
    busy = waves * item
    if _overlaps_little(target, p, target.memory.l0c_bytes // _SUM_BYTES):
        busy = busy + (to_l0 + multiply) // maximum(ceil_div(p.k, max(k_step, 1)), 1)
    return (
        maximum(busy, shared)
        + minimum(busy, shared) // 16
        + store // 2
        + _scaled(active, target.cycles(target.launch.per_core_us) / 2)
    )


def _overlaps_little(target: Target, problem: Problem, tile_elements: int) -> bool:
    """With one tile for each core, nothing hides the work on its last step of k. A weight is
    loaded before the kernel starts."""
    results = problem.batch * problem.m * problem.n if problem.is_static else None
    is_one_wave = isinstance(results, int) and results <= target.chip.cube_cores * tile_elements
    return is_one_wave and problem.right.layout != "packed"


def _k_step(target: Target, problem: Problem, rows: int, columns: int) -> int:
    """As deep as two copies of both operands fit in L1, in whole lines where that is possible."""
    memory, size = target.memory, problem.element.size_bytes
    room = (memory.l1_bytes - 2 * memory.bias_bytes) // 2
    deepest = min(
        room // (aligned(rows, 32) + problem.products * aligned(columns, 32)), _MAX_K_STEP_BYTES
    )
    unit = LINE_BYTES if deepest >= LINE_BYTES else 32 * size
    step = min(max(deepest // unit, 1) * unit // size, problem.max_width)
    if problem.products > 1 and problem.right.layout != "k":
        # The next step's loads are issued only once all of this step's moves to L0 are queued.
        in_l0 = memory.l0b_bytes // (2 * problem.products * aligned(columns, FRACTAL_ROWS) * size)
        moves = target.scalar.queue_depth // (_ENTRIES_PER_MOVE * problem.products)
        step = min(
            step, aligned(max(in_l0 // problem.granule, 1) * problem.granule * max(moves, 1), 32)
        )
    if not isinstance(problem.k, int):
        return step
    if problem.k <= step and _overlaps_little(target, problem, rows * columns):
        half = aligned(problem.k // 2, _SECTOR_BYTES // size)
        return half if problem.k * size >= 4 * _SECTOR_BYTES else problem.k
    return min(problem.k, step)
