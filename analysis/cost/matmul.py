"""The cycles of a matmul with given tiles. The formulas serve at compile time and at launch."""

from dataclasses import dataclass
from typing import Literal

from ...dialects.aicore.hardware import BLOCK_BYTES, FRACTAL_ROWS, LINE_BYTES, SECTOR_BYTES
from ...dialects.common.elements import Element
from ...dialects.common.emitter import Int, ceil_div, known, maximum, minimum
from ...targets import Target
from .patches import Patches
from .prices import cube_cycles_per_missed_request, launch_us_per_block, scaled

Layout = Literal["k", "side", "packed"]
"""Which of an operand's axes is contiguous in memory, unless it is packed."""

SUM_BYTES = 4
MAX_WIDTH = 1024
"""The longest side of any tile."""
_SHARERS_OF_A_MISS = 2
"""Even with a stagger, about so many cores wait for one line from HBM. Fitted to the runtime."""
_SHARERS_IN_STEP = 3
"""The same without a stagger."""
_STAGGER = 8
"""As many cores share a panel at most, where the result is several tiles high and wide."""
_FEWEST_ROWS_TO_STAGGER = 128
_FEWEST_STEPS_TO_STAGGER = 2
_LARGE_OPERAND_BYTES = 4 * 2**20


@dataclass(frozen=True)
class OperandLayout:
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
    left: OperandLayout
    right: OperandLayout
    has_bias: bool = False
    products: int = 1
    """How many right operands share the left one, each with a result of its own."""
    sum_slots: int = 1
    """For how many tiles L0C must have room."""
    max_width: int = MAX_WIDTH
    """The longest row of a tile on which the vector cores have room to work."""
    k_granule: int = 1
    """What a step along k must be a multiple of."""
    patches: Patches | None = None
    """For a convolution, which forms its left operand from an image in L1."""
    shares_right: bool = False
    """Whether the whole batch has one right operand."""
    epilogue_bytes: int = 0
    """The size of the elements that the vector cores store, if they have an epilogue to run."""

    @property
    def granule(self) -> int:
        return granule_of(self.element)

    @property
    def is_static(self) -> bool:
        return all(isinstance(size, int) for size in (self.batch, self.m, self.n, self.k))


def granule_of(element: Element) -> int:
    """The elements that make whole fractals along either side."""
    return max(FRACTAL_ROWS, BLOCK_BYTES // element.size_bytes)


def matmul_cycles(
    target: Target, cores: Int, problem: Problem, m_step: Int, n_step: Int, k_step: int
) -> Int:
    """Each core takes as long as its busiest pipe, unless L2 or HBM as a whole is slower still."""
    transfer = target.transfer
    k_bytes = problem.k * problem.element.size_bytes
    rows = minimum(m_step, problem.m)
    columns = problem.products * minimum(n_step, problem.n)
    k_steps = ceil_div(problem.k, max(k_step, 1))

    load = _tile_load_cycles(target, problem, m_step, n_step, k_step)
    slowdown = 1 if problem.patches is None else problem.patches.slowdown
    to_l0 = problem.products * (
        scaled(m_step * k_bytes, slowdown / transfer.l1_to_l0a_bytes_per_cycle)
        + scaled(n_step * k_bytes, 1 / transfer.l1_to_l0b_bytes_per_cycle)
    )
    macs_per_cycle = target.cube.macs_per_cycle(problem.element)
    multiply = problem.products * (m_step * n_step * problem.k // macs_per_cycle)
    store = problem.products * maximum(
        scaled(rows * n_step, problem.result_bytes / transfer.l0c_to_gm_bytes_per_cycle),
        scaled(rows, transfer.request_cycles),
    )
    # Pipes overlap, but never perfectly, so the others count a little too.
    per_item = (
        maximum(load, to_l0, multiply)
        + (load + to_l0 + multiply) // 16
        + store // 2
        + round(target.cycles_of_ns(transfer.l0c_to_gm_latency_ns))
    )
    per_item = per_item + _shared_line_cycles(target, problem, rows, n_step)

    items = problem.batch * ceil_div(problem.m, m_step) * ceil_div(problem.n, n_step)
    busy = ceil_div(items, cores) * per_item
    if overlaps_little(target, problem, target.memory.l0c_bytes // SUM_BYTES):
        busy = busy + (to_l0 + multiply) // maximum(k_steps, 1)

    l2_bytes = items * (left_bytes(problem, rows) + columns * k_bytes)
    if problem.epilogue_bytes:
        # The sums go to scratch and come back, and the result mostly has an operand of its size.
        each = 2 * (problem.products * problem.result_bytes + problem.epilogue_bytes)
        l2_bytes = l2_bytes + problem.batch * problem.m * problem.n * each
    rights = 1 if problem.shares_right else problem.batch
    hbm_bytes = problem.batch * left_bytes(problem, problem.m)
    hbm_bytes = hbm_bytes + rights * problem.products * problem.n * k_bytes
    shared = maximum(
        l2_bytes // _whole_rate(target, target.bandwidth.l2_gb_per_s),
        hbm_bytes // _whole_rate(target, target.bandwidth.hbm_read_gb_per_s),
    )
    # The cores start one after another, so the mean one waits for half of the launch.
    per_core = target.cycles(launch_us_per_block(target, is_mix=False)) / 2
    launching = scaled(minimum(items, cores), per_core)
    return maximum(busy, shared) + minimum(busy, shared) // 16 + store // 2 + launching


def _shared_line_cycles(target: Target, problem: Problem, rows: Int, n_step: Int) -> Int:
    """If a tile's rows end inside a line of L2, its epilogue takes turns with its neighbour's."""
    if not problem.epilogue_bytes:
        return 0
    has_neighbours = minimum(maximum(problem.n - n_step, 0), 1)
    ends_inside = minimum(n_step * problem.epilogue_bytes % LINE_BYTES, 1)
    turn = target.cycles_of_ns(target.bandwidth.same_line_ns)
    return scaled(rows * has_neighbours * ends_inside, turn / target.chip.vector_cores_per_cube)


def left_bytes(problem: Problem, rows: Int) -> Int:
    """What so many rows of the left operand load."""
    size = problem.element.size_bytes
    if problem.patches is None:
        return rows * (problem.k * size)
    return problem.patches.pixels(rows) * (problem.patches.channels * size)


def stagger_for(problem: Problem, k_step: int) -> Int:
    """At how many places along k the tiles should start.

    Cores that read a shared operand in step all wait for each of its misses, and queue for each of
    its lines. Small operands gain little, and with few rows the large one is not shared. Those
    are left in step, so that their bits depend on neither the batch nor the tile.
    """
    if problem.left.is_computed or problem.right.is_computed:
        return 1
    has_many_rows = minimum(problem.m // _FEWEST_ROWS_TO_STAGGER, 1)
    has_many_steps = minimum(ceil_div(problem.k, max(k_step, 1)) // _FEWEST_STEPS_TO_STAGGER, 1)
    return 1 + has_many_rows * has_many_steps * _is_large(problem) * (_STAGGER - 1)


def _is_large(problem: Problem) -> Int:
    """1 if the operands are large. Small ones are mostly in L2 from the kernels before."""
    rows = problem.m * problem.batch if problem.shares_right else problem.m
    operand_bytes = (rows + problem.n) * problem.k * problem.element.size_bytes
    return minimum(operand_bytes // _LARGE_OPERAND_BYTES, 1)


def overlaps_little(target: Target, problem: Problem, tile_elements: int) -> bool:
    """Whether each core has one tile, so that nothing hides the work on its last step of k.

    That does not hold for a packed weight, which is loaded before the kernel starts.
    """
    if not problem.is_static or problem.right.layout == "packed":
        return False
    return known(problem.batch * problem.m * problem.n) <= target.chip.cube_cores * tile_elements


def _whole_rate(target: Target, gb_per_s: float) -> int:
    return max(round(target.bytes_per_cycle(gb_per_s)), 1)


def _tile_load_cycles(
    target: Target, problem: Problem, m_step: Int, n_step: Int, k_step: int
) -> Int:
    """Both operands of one tile of the result, through one core's port."""
    transfer = target.transfer
    k_steps = ceil_div(problem.k, max(k_step, 1))

    def panel_cycles(operand: OperandLayout, step: Int, extent: Int, sharers: Int) -> Int:
        """Each line misses L2 once, and holds up the few cores that want it at about that time."""
        if problem.patches is not None and operand is problem.left:
            hitting, missing = _image_cycles(target, problem, problem.patches, step, k_step)
        else:
            hitting, missing = _panel_cycles(target, problem, operand, step, extent)
        # A matmul with a named number of rows is never staggered.
        in_step = _SHARERS_OF_A_MISS if isinstance(problem.m, int) else _SHARERS_IN_STEP
        waiting = minimum(sharers, 1 + _is_large(problem) * (in_step - 1))
        return hitting + maximum(missing - hitting, 0) * waiting // maximum(sharers, 1)

    left = panel_cycles(problem.left, m_step, problem.m, ceil_div(problem.n, n_step))
    sharers = ceil_div(problem.m, m_step) * (problem.batch if problem.shares_right else 1)
    right = panel_cycles(problem.right, n_step, problem.n, sharers)
    cycles = left + problem.products * right
    if _stays_in_l1(problem, n_step, k_step):
        tiles = maximum(problem.batch * ceil_div(problem.m, m_step), 1)
        cycles = left + right // ceil_div(tiles, target.chip.cube_cores)
    if problem.left.is_computed or problem.right.is_computed:
        cycles = cycles + scaled(k_steps, target.cycles_of_ns(transfer.gm_to_ub_latency_ns))
    if problem.right.layout == "k" and k_step * problem.element.size_bytes % LINE_BYTES:
        # Two steps then share a line, and the first waits for all of it.
        has_two_steps = minimum(maximum(problem.k - k_step, 0), 1)
        cycles = cycles + has_two_steps * cycles // 5
    if problem.products > 1:
        # The moves to L0 fill their queue, which holds the next step's loads back for a while.
        cycles = cycles + scaled(k_steps, target.cycles_of_ns(transfer.gm_to_l1_latency_ns))
    return cycles


def _stays_in_l1(problem: Problem, n_step: Int, k_step: int) -> bool:
    """Whether one tile is known to hold all of the right operand, which is then loaded once."""
    n, k = problem.n, problem.k
    if not (isinstance(n, int) and isinstance(k, int) and isinstance(n_step, int)):
        return False
    is_plain = problem.shares_right and problem.products == 1 and not problem.right.is_computed
    return is_plain and n <= n_step and k <= k_step


def _image_cycles(
    target: Target, problem: Problem, patches: Patches, rows: Int, k_step: int
) -> tuple[Int, Int]:
    """As `_panel_cycles`. Unless a step takes all its channels, each pixel is a request."""
    transfer = target.transfer
    rows = minimum(rows, problem.m)
    moved_bytes = left_bytes(problem, rows)
    step = k_step // patches.positions
    requests = ceil_div(moved_bytes, LINE_BYTES)
    if step < patches.pixel_stride:
        run_bytes = min(step, patches.channels) * problem.element.size_bytes
        runs = ceil_div(patches.channels, step) * ceil_div(run_bytes, LINE_BYTES)
        requests = patches.pixels(rows) * runs
    hitting = maximum(
        scaled(moved_bytes, 1 / transfer.nd2nz_bytes_per_cycle),
        scaled(requests, transfer.request_cycles),
    )
    per_miss = cube_cycles_per_missed_request(target, is_packed=False)
    return hitting, scaled(ceil_div(moved_bytes, LINE_BYTES), per_miss)


def _panel_cycles(
    target: Target, problem: Problem, operand: OperandLayout, step: Int, extent: Int
) -> tuple[Int, Int]:
    """One operand's panel through a core's port, if it hits L2 and if it misses.

    A request takes time at the port, and a place among those in flight, however short it is.
    """
    transfer = target.transfer
    size = problem.element.size_bytes
    side = minimum(step, extent)
    per_miss = cube_cycles_per_missed_request(target, operand.layout == "packed")
    if operand.layout == "packed":
        hitting = scaled(side * problem.k, size / transfer.gm_to_l1_bytes_per_cycle)
        return hitting, scaled(side * problem.k, size / LINE_BYTES * per_miss)
    if operand.layout == "k":
        run_bytes = minimum(problem.k * size, LINE_BYTES)
        runs = side * ceil_div(problem.k * size, LINE_BYTES)
    else:
        run_bytes = side * size
        runs = problem.k

    def is_misaligned(multiple: int) -> Int:
        """1 if the runs do not all start on multiples of this many bytes."""
        between_tiles: Int = 0
        if operand.layout != "k":
            between_tiles = (step * size % multiple) * minimum(maximum(extent - step, 0), 1)
        return minimum(operand.stride * size % multiple + between_tiles, 1)

    # A run that may start anywhere reaches into one more line, or sector, as often as it is long.
    splits_lines = is_misaligned(LINE_BYTES)
    lines_in_256ths = (
        ceil_div(run_bytes, LINE_BYTES) * 256 + splits_lines * minimum(run_bytes, LINE_BYTES) // 2
    )
    moved_bytes = (run_bytes + is_misaligned(SECTOR_BYTES) * SECTOR_BYTES) * runs
    by_bytes = scaled(moved_bytes, 1 / transfer.nd2nz_bytes_per_cycle)
    requests = lines_in_256ths * runs // 256
    by_requests = scaled(requests, transfer.request_cycles)
    hitting = maximum(by_bytes, by_requests) + splits_lines * minimum(by_bytes, by_requests) // 6
    return hitting, scaled(requests, per_miss)
