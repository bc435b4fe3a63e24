"""The analytic cost of a matmul's tiles, and the search over it at compile time or at launch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from xdsl.ir import SSAValue

from ...dialects.aicore.hardware import BLOCK_BYTES, FRACTAL_ROWS
from ...dialects.elements import Element
from ...passes.emitter import Emitter, Int, aligned, ceil_divide, least, most
from .kernel import Machine

_SUM_BYTES = 4
_MAX_SIDE = 256
_MAX_K_STEP = 512
_PACK = 1024
"""Cost, rows and columns are packed into one integer, so that the search is a plain minimum."""


@dataclass(frozen=True)
class Problem:
    """Sizes are host values."""

    batch: Int
    m: Int
    n: Int
    k: Int
    element: Element
    result_bytes: int


@dataclass(frozen=True)
class CubeTiling:
    shape: tuple[int, int]
    """The largest result tile."""
    steps: tuple[Int, Int]
    k_step: int


def choose_tiling(host: Emitter, machine: Machine, problem: Problem) -> CubeTiling:
    sums = machine.target.memory.l0c_bytes // _SUM_BYTES

    def side(extent: Int, high: int) -> int:
        high = max(min(high, _MAX_SIDE) // FRACTAL_ROWS, 1) * FRACTAL_ROWS
        return min(aligned(max(extent, 1), FRACTAL_ROWS), high) if isinstance(extent, int) else high

    columns = side(problem.n, min(sums // 128, machine.target.memory.bias_bytes // _SUM_BYTES))
    rows = side(problem.m, sums // columns)

    def packed(m_step: Int, n_step: Int) -> Int:
        return (_cycles(machine, problem, m_step, n_step) * _PACK + m_step) * _PACK + n_step

    best = _minimum(
        host, problem, rows, lambda m: _minimum(host, problem, columns, lambda n: packed(m, n))
    )
    steps = (most(best // _PACK % _PACK, FRACTAL_ROWS), most(best % _PACK, FRACTAL_ROWS))
    rows, columns = (
        s if isinstance(s, int) else cap for s, cap in zip(steps, (rows, columns), strict=True)
    )
    return CubeTiling((rows, columns), steps, _k_step(machine, problem, rows, columns))


def _minimum(host: Emitter, problem: Problem, high: int, cost: Callable[[Int], Int]) -> Int:
    """The least cost over all multiples of 16 up to `high`."""
    if all(isinstance(size, int) for size in (problem.batch, problem.m, problem.n, problem.k)):
        return least(*map(cost, range(FRACTAL_ROWS, high + 1, FRACTAL_ROWS)))

    def improve(step: Int, best: Sequence[SSAValue]) -> list[SSAValue]:
        return [host.value(least(host.index(best[0]), cost(step)))]

    (best,) = host.carry(FRACTAL_ROWS, high + 1, FRACTAL_ROWS, [host.value(2**62)], improve)
    return host.index(best, 0)


def _cycles(machine: Machine, problem: Problem, m_step: Int, n_step: Int) -> Int:
    """Each core takes as long as its busiest pipe, unless L2 as a whole is slower still."""
    target, transfer = machine.target, machine.target.transfer

    def cycles(amount: Int, rate: float) -> Int:
        return amount // max(round(rate), 1)

    k_bytes = problem.k * problem.element.size_bytes
    load_bytes = (least(m_step, problem.m) + least(n_step, problem.n)) * k_bytes
    busiest = most(
        cycles(m_step * n_step * problem.k, target.cube.macs_per_cycle(problem.element)),
        cycles(load_bytes, transfer.nd2nz_bytes_per_cycle),
        cycles(m_step * k_bytes, transfer.l1_to_l0a_bytes_per_cycle)
        + cycles(n_step * k_bytes, transfer.l1_to_l0b_bytes_per_cycle),
    )
    store = cycles(m_step * n_step * problem.result_bytes, transfer.l0c_to_gm_bytes_per_cycle)
    item = busiest + store + round(transfer.l0c_to_gm_latency_cycles)
    items = problem.batch * ceil_divide(problem.m, m_step) * ceil_divide(problem.n, n_step)
    shared = cycles(items * load_bytes, target.bytes_per_cycle(target.bandwidth.l2_gb_per_s))
    return most(ceil_divide(items, machine.cube_cores) * item, shared)


def _k_step(machine: Machine, problem: Problem, rows: int, columns: int) -> int:
    """As deep as two copies of both operands fit in L1, beside the bias."""
    memory = machine.target.memory
    granule = 2 * BLOCK_BYTES
    room = (memory.l1_bytes - 2 * memory.bias_bytes) // 2
    row_bytes = (aligned(rows, 32) + aligned(columns, 32)) * problem.element.size_bytes
    deepest = max(min(room // row_bytes, _MAX_K_STEP) // granule, 1) * granule
    if not isinstance(problem.k, int):
        return deepest
    return min(problem.k, aligned(-(-problem.k // -(-problem.k // deepest)), granule))
