"""What a vector kernel costs."""

from ...dialects.aicore.hardware import F32_LANES, FRACTAL_ROWS, LINE_BYTES
from ...dialects.common.elements import Element
from ...dialects.common.emitter import aligned, ceil_div, known, product
from ...dialects.model.builder import HostBuilder
from ...targets import Target
from ..graph.space import Space
from .prices import (
    cycles_per_missed_byte,
    further_kernel_cycles,
    launch_us,
    launch_us_per_block,
    node_cycles,
    vector_cycles,
    work_by_axes,
)

_REPEATS_FOR_A_BLOCK = 1.5
"""To transpose one block of a row, with the bank conflicts."""


def vector_kernel_cycles(target: Target, cores: int, space: Space, host: HostBuilder) -> float:
    """Each core's transfers overlap its arithmetic, and all the cores share HBM."""
    arithmetic = 0.0
    moved_bytes = 0
    for node, own in zip(space.nodes, space.axes_of, strict=True):
        axes = own.union(*(space.axes_of[argument] for argument in node.arguments))
        points = _points(host, space, axes)
        if node.reads:
            moved_bytes += points * node.element.size_bytes
        else:
            arithmetic += points * node_cycles(target, node)
    ports = moved_bytes * cycles_per_missed_byte(target)
    hbm = moved_bytes / target.bytes_per_cycle(target.bandwidth.hbm_read_gb_per_s)
    stored_bytes = sum(
        _points(host, space, store.access.axes) * store.element.size_bytes for store in space.stores
    )
    storing = stored_bytes / target.transfer.ub_to_gm_bytes_per_cycle
    return max(max(arithmetic, ports, storing) / cores, hbm)


def _points(host: HostBuilder, space: Space, axes: frozenset[int]) -> int:
    return known(product(host.size(space.extent(axis)) for axis in axes))


def shortest_row_to_split(target: Target, cores: int, space: Space, passes: int) -> float:
    """The elements of a row at which sharing it saves as much as its further kernels add.

    Two cores save half of the row's time, and each pass over the row becomes a kernel.
    """
    per_element = sum(cycles for axes, cycles in work_by_axes(target, space) if space.inner in axes)
    return 2 * passes * further_kernel_cycles(target, cores) / per_element


def copy_kernel_cycles(target: Target, cubes: int, moved_bytes: int) -> float:
    """What a vector kernel adds to a program of matmuls, whose launch then needs both kinds."""
    mixing_us = launch_us(target, cubes, is_mix=True) - launch_us(target, cubes, is_mix=False)
    ports = cubes * target.chip.vector_cores_per_cube * target.transfer.ub_to_gm_bytes_per_cycle
    moving = moved_bytes / min(target.bytes_per_cycle(target.bandwidth.l2_gb_per_s), ports)
    return further_kernel_cycles(target, cubes, hops=3) + target.cycles(mixing_us) + moving


def copy_of_runs_cycles(target: Target, cubes: int, runs: int, run_bytes: int) -> float:
    """A further kernel that moves so many runs, each of which is at least one request."""
    transfer = target.transfer
    cores = cubes * target.chip.vector_cores_per_cube
    requests = runs * ceil_div(run_bytes, LINE_BYTES) * transfer.request_cycles / cores
    storing = runs * run_bytes / transfer.ub_to_gm_bytes_per_cycle / cores
    through_l2 = 2 * runs * run_bytes / target.bytes_per_cycle(target.bandwidth.l2_gb_per_s)
    return further_kernel_cycles(target, cubes) + max(requests, storing, through_l2)


def transposed_copy_cycles(target: Target, cubes: int, rows: int, columns: int) -> float:
    """A further kernel that turns columns into so many short rows, and packs them."""
    repeats = rows * (1 + _REPEATS_FOR_A_BLOCK * ceil_div(columns, FRACTAL_ROWS))
    cores = cubes * target.chip.vector_cores_per_cube
    return further_kernel_cycles(target, cubes) + repeats * target.vector.repeat_cycles / cores


def row_times_matrix_cycles(target: Target, cubes: int, k: int, n: int, element: Element) -> float:
    """The product of one row and a matrix on the vector cores, as a cast, a product and a sum."""
    columns = aligned(ceil_div(n, cubes * target.chip.vector_cores_per_cube), F32_LANES)
    lines = columns * element.size_bytes / LINE_BYTES
    # If a core's part of a row is less than a line, several cores take turns at each line.
    loading = max(lines + 1 / 2, 1 / lines) * LINE_BYTES * cycles_per_missed_byte(target)
    computing = columns * vector_cycles(target, repeats=5)
    on_a_core = k * max(loading, computing)
    hbm = k * n * element.size_bytes / target.bytes_per_cycle(target.bandwidth.hbm_read_gb_per_s)
    launching = target.cycles(cubes * launch_us_per_block(target, is_mix=False))
    return max(on_a_core, hbm) + min(on_a_core, hbm) / 16 + launching
