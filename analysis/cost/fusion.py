"""A quick estimate of a kernel that has no schedule yet, by which fusion weighs its choices.

It is rough on arithmetic, which fusion seldom changes. It is careful about what fusion does change:
the shape of the tiles, the way in which they move, and work that is repeated.
"""

import math
from collections.abc import Iterable

from ...dialects.aicore.hardware import F32_LANES, FRACTAL_ROWS
from ...dialects.common import sizes
from ...dialects.common.elements import Element
from ...dialects.common.emitter import aligned, ceil_div
from ...targets import Target
from ..graph.axis_roles import Roles
from ..graph.cube_epilogue import match_cube_epilogue
from ..graph.space import Space
from ..graph.tile_counts import MIN_ITEM_ELEMENTS, TileCounts, Transfer
from .prices import (
    cube_tile_cycles,
    handover_cycles,
    load_latency_cycles,
    node_cycles,
    short_kernel_cycles,
)
from .trials import Dimensions

_SLOTS = 2
_USUAL_CUBE_TILE = 128, 256, 256
_REPEATS_FOR_A_SQUARE = 16
"""To transpose 16 x 16 elements, with its bank conflicts."""


def kernel_cycles(
    target: Target, cubes: int, space: Space, roles: Roles, dimensions: Dimensions
) -> float:
    """On a chip with so many cube cores, without the wait before the kernel."""
    if space.dot is not None:
        return _cube_kernel_cycles(target, cubes, space, roles, dimensions)
    counts = TileCounts(space, roles.rows, roles.columns, dimensions)
    pipes = [
        _arithmetic_cycles(target, counts, range(len(space.nodes))),
        _port_cycles(target, counts.loads(), is_load=True),
        _port_cycles(target, counts.stores(), is_load=False),
    ]
    pieces = counts.tiles * max(math.prod(counts.shape) / MIN_ITEM_ELEMENTS, 1)
    cores = min(max(pieces, 1), cubes * target.chip.vector_cores_per_cube)
    # Only from a core's second tile on do the pipes overlap.
    alone = min(counts.tiles / cores, 1)
    on_cores = alone * sum(pipes) + (counts.tiles / cores - alone) * max(pipes)
    return max(on_cores, _hbm_cycles(target, counts))


def _hbm_cycles(target: Target, counts: TileCounts) -> float:
    """For the tensors that L2 cannot hold. All cores share HBM, so more of them do not help."""
    moved = [counts.tiles * x.runs * x.run_bytes for x in (*counts.loads(), *counts.stores())]
    missing_bytes = sum(size for size in moved if size > target.memory.l2_bytes)
    return missing_bytes / target.bytes_per_cycle(target.bandwidth.hbm_read_gb_per_s)


def _arithmetic_cycles(target: Target, counts: TileCounts, nodes: Iterable[int]) -> float:
    """For one tile. Each instruction waits for the one before it."""
    space = counts.space
    vector = target.vector
    cycles = 0.0
    for index in nodes:
        node = space.nodes[index]
        if node.reads or node.kind in ("splat", "dot", "scores"):
            continue
        shapes = {counts.shape_along(space.axes_of[x]) for x in (index, *node.arguments)}
        height, width = max(shapes, key=math.prod)
        if width == 1:
            height, width = 1, height
        # An operand of another shape needs a repeat for each row, however short that is.
        is_by_rows = len(shapes - {(1, 1)}) > 1 or node.kind in ("reduce", "iota")
        lanes = height * aligned(width, F32_LANES if is_by_rows else FRACTAL_ROWS)
        cycles += lanes * node_cycles(target, node) + vector.latency_cycles
        if node.kind == "reduce" and space.inner == counts.columns:
            cycles += height * vector.reduce_repeat_cycles + vector.reduce_latency_cycles
        elif node.kind == "reduce":
            cycles += math.log2(height) * vector.latency_cycles
    return cycles


def _port_cycles(target: Target, transfers: Iterable[Transfer], is_load: bool) -> float:
    """For one tile. A transfer that is one instruction overlaps with those of the next tile."""
    port = target.transfer
    rate = port.gm_to_ub_bytes_per_cycle if is_load else port.ub_to_gm_bytes_per_cycle
    latency = target.cycles_of_ns(port.gm_to_ub_latency_ns if is_load else port.ub_to_gm_latency_ns)
    busy = 0.0
    for transfer in transfers:
        per_request = port.request_cycles
        if is_load:
            per_request = load_latency_cycles(target) / port.vector_requests_in_flight
        elif transfer.is_short:
            per_request = target.cycles_of_ns(target.bandwidth.same_line_ns)
        moving = max(transfer.requests * per_request, transfer.runs * transfer.run_bytes / rate)
        busy += max(moving, transfer.instructions * port.min_gm_cycles)
        if transfer.is_transposed:
            squares = ceil_div(transfer.runs, FRACTAL_ROWS) * ceil_div(transfer.run_bytes, 64)
            busy += squares * _REPEATS_FOR_A_SQUARE * target.vector.repeat_cycles
            busy += (transfer.instructions - 1) * latency
    return max(busy, latency / _SLOTS)


def _cube_kernel_cycles(
    target: Target, cubes: int, space: Space, roles: Roles, dimensions: Dimensions
) -> float:
    """A matmul or attention. Each stage on the vector cores is a hand-over for every tile."""
    assert space.inner is not None
    assert space.dot is not None
    element = Element(space.nodes[space.dot].function)

    def points(axes: Iterable[int]) -> int:
        return math.prod(sizes.evaluate(space.extent(axis), dimensions) for axis in axes)

    sides = [points([axis]) for axis in (roles.rows, roles.columns, space.inner)]
    down, across, steps = map(ceil_div, sides, _USUAL_CUBE_TILE)
    outer = points(roles.outer)
    tiles = outer * down * across

    multiplying = 0.0
    vector_work = 0.0
    for index, node in enumerate(space.nodes):
        axes = space.axes_of[index].union(*(space.axes_of[x] for x in node.arguments))
        if node.kind in ("dot", "scores"):
            multiplying += points(axes - {space.group}) * node_cycles(target, node)
    panels = outer * sides[2] * (across * sides[0] + down * sides[1])
    loading = panels * element.size_bytes / target.transfer.gm_to_l1_bytes_per_cycle
    waiting = tiles * cube_tile_cycles(target, stages=0)
    if roles.chain is not None:
        waiting += tiles * steps * handover_cycles(target)
    else:
        operands = zip(roles.operands, (roles.rows, roles.columns), (across, down), strict=True)
        for operand, axis, repeats in operands:
            if not space.nodes[operand].cube_can_load:
                elements = outer * repeats * points([axis, space.inner])
                vector_work += elements * _cycles_of(target, space, space.needed_for([operand]))
                waiting += tiles * steps * cube_tile_cycles(target, stages=1)
        if not match_cube_epilogue(space, roles, target.memory.bias_bytes > 0).is_complete:
            after = space.needed_for([x.node for x in space.stores], space.of_kind("dot"))
            counts = TileCounts(space, roles.rows, roles.columns, dimensions)
            vector_work += counts.tiles * max(
                _arithmetic_cycles(target, counts, after),
                _port_cycles(target, counts.stores(), is_load=False),
            )
            waiting += tiles * cube_tile_cycles(target, stages=1)
    busy = max(multiplying, loading, vector_work / target.chip.vector_cores_per_cube, waiting)
    pieces = outer * ceil_div(sides[0], FRACTAL_ROWS) * ceil_div(sides[1], FRACTAL_ROWS)
    return busy / min(max(pieces, 1), cubes) + short_kernel_cycles(target, loads=0, instructions=0)


def _cycles_of(target: Target, space: Space, nodes: Iterable[int]) -> float:
    return sum(node_cycles(target, space.nodes[index]) for index in nodes)
