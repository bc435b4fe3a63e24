"""How many cores are worth starting. Each further one lengthens the launch and every barrier."""

import itertools
from collections.abc import Iterator, Mapping

from ...dialects.aicore.hardware import F32_LANES
from ...dialects.common import sizes
from ...dialects.common.emitter import Int, compute, maximum, minimum, product
from ...dialects.common.sizes import Size
from ...dialects.model.builder import HostBuilder
from ...targets import Target
from ..graph.axis_roles import assign_roles
from ..graph.space import Space
from ..graph.tile_counts import is_strided
from .prices import (
    boundary_us_per_core,
    cube_tile_cycles,
    launch_us_per_block,
    node_cycles,
    scaled,
    work_by_axes,
)

_EIGHTHS = (1, 2, 3, 4, 6, 8)
_SIXTHS = (2, 3, 4, 6)
_PLAIN_MATMUL = 3
"""Its nodes are two loads and their product."""
_PACK = 512
"""A cost and its core count are packed into one integer, so that the search is a plain minimum."""
_WORK_SCALE = 2**16


def cores_worth_starting(host: HostBuilder, target: Target, available: int, space: Space) -> Int:
    """The vector cores for a kernel that has a launch to itself."""
    widest = max(space.axes_of, key=len)
    per_element = sum(
        node_cycles(target, node)
        for node, axes in zip(space.nodes, space.axes_of, strict=True)
        if axes == widest
    )
    cycles = scaled(product(map(host.size, space.extents)), per_element)
    for axes, each in _overheads(target, space):
        cycles = cycles + scaled(host.size(sizes.product(map(space.extent, sorted(axes)))), each)
    per_core = round(target.cycles(launch_us_per_block(target, is_mix=False)))
    counts = sorted({max(available * eighths // 8, 1) for eighths in _EIGHTHS})
    costs = [(cycles // count + per_core * count) * _PACK + count for count in counts]
    return maximum(minimum(*costs) % _PACK, 1)


def cubes_worth_joining(
    host: HostBuilder, target: Target, available: int, spaces: Mapping[Space, int], barriers: int
) -> Int:
    """The cube cores, each with its vector cores, for a program with so many of each space."""
    rates: dict[Size, float] = {}
    for space, repeats in spaces.items():
        for axes, cycles in (*work_by_axes(target, space), *_overheads(target, space)):
            points = sizes.product(map(space.extent, sorted(axes)))
            rates[points] = rates.get(points, 0) + repeats * cycles
    work: Int = 0
    for points, cycles in rates.items():
        work = work + host.size(points) * round(cycles * _WORK_SCALE)

    has_matmul = any(space.dot is not None for space in spaces)
    is_mix = has_matmul and not target.features.combined_core
    per_cube_us = barriers * boundary_us_per_core(target) + launch_us_per_block(target, is_mix)
    if not is_mix:
        per_cube_us *= target.chip.vector_cores_per_cube

    counts = sorted({max(available * sixths // 6, 1) for sixths in _SIXTHS})
    chosen: Int = counts[0]
    # n cores take work / n + per_cube * n, so two counts break even at this much work.
    for fewer, more in itertools.pairwise(counts):
        break_even = round(target.cycles(per_cube_us) * fewer * more * _WORK_SCALE)
        chosen = host.select(compute("sge", work, break_even), more, chosen)
    return chosen


def _overheads(target: Target, space: Space) -> Iterator[tuple[frozenset[int], float]]:
    """As `work_by_axes`, for what each tile and each of its rows costs, however small it is."""
    roles = assign_roles(space)
    outer = frozenset(roles.outer)
    if space.dot is not None:
        if outer:
            yield outer, cube_tile_cycles(target, stages=int(len(space.nodes) > _PLAIN_MATMUL))
        return
    if outer:
        yield outer, len(space.nodes) * target.vector.latency_cycles
    # A tile that is transposed on its way has a run in memory for each of its columns.
    runs, along = roles.rows, roles.columns
    if is_strided(space, roles.columns):
        runs, along = along, runs
    if runs >= 0 and sizes.nominal(space.extent(along)) <= F32_LANES:
        transfers = len(space.stores) + sum(node.reads for node in space.nodes)
        yield outer | {runs}, transfers * target.transfer.request_cycles + len(space.nodes)
