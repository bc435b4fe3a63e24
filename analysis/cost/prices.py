"""What launches, barriers, transfers and vector work cost on a target.

Every choice that weighs one of these gets its price here. The runtime has its own, finer model.
"""

from collections.abc import Iterator

from ...dialects.aicore.hardware import F32_LANES, LINE_BYTES
from ...dialects.common.elements import Element
from ...dialects.common.emitter import Int, maximum
from ...targets import Target
from ..graph.space import Node, Space

_REPEATS_PER_NODE = 2
"""An instruction, and as much again for its casts and bank conflicts."""
_INSTRUCTIONS = {"erf": 10, "tanh": 10, "sin": 55, "cos": 55}
"""The functions that expand to sequences, counted as so many plain nodes."""
_SCALE = 2**16
_HOPS_IN_A_LONG_CALL = 4
_SCALAR_OPERATIONS_FOR_A_BAND = 8
_LAST_COUNTERS = 4
_ROOM_BETWEEN_POLLS = 3
"""On a busy slice each poll meets the one before it, so polls may take a third of its time."""


def scaled(amount: Int, factor: float) -> Int:
    """`amount * factor` in integer arithmetic, which scalar code can do at launch."""
    return amount * round(factor * _SCALE) // _SCALE


def barrier_us(target: Target, cores: int, hops: int = 1) -> float:
    """A barrier at which `cores` cores meet. Each hand-over to the other kind is a further hop."""
    return hops * target.sync.cross_core_latency_us + cores * target.sync.all_core_signal_us


def counter_us(target: Target, raisers: float, pollers: float) -> float:
    """From the end of a call until all the cores that poll have seen it.

    The raises queue for the counter's line, and the last must fetch it first. Then each core has
    its turn to poll, and waits for the answer.
    """
    round_trip_ns = target.scalar.load_latency_ns
    turn_ns = target.bandwidth.same_line_ns
    polling_ns = max(pollers * _ROOM_BETWEEN_POLLS * turn_ns, round_trip_ns) / 2
    return (raisers * turn_ns + 2 * round_trip_ns + polling_ns) / 1e3


def raise_us(target: Target) -> float:
    """The scalar unit fetches the counter's line, and writes it back."""
    return 2 * target.scalar.load_latency_ns / 1e3


def raise_queue_us(target: Target, raisers: int) -> float:
    """If the cores end together, each has two turns at the counter's line."""
    return 2 * raisers * target.bandwidth.same_line_ns / 1e3


def further_poll_us(target: Target) -> float:
    """A core polls its counters one after the other, each with a trip to L2."""
    return target.scalar.load_latency_ns / 1e3


def further_band_us(target: Target) -> float:
    """Every core counts the raises that it expects of each counter."""
    return _SCALAR_OPERATIONS_FOR_A_BAND * target.scalar.operation_cycles / target.cycles(1)


def poll_pause_cycles(target: Target, pollers: Int) -> Int:
    """So long a pause lets the line serve all these cores in turn, with no queue."""
    turn = round(target.cycles_of_ns(_ROOM_BETWEEN_POLLS * target.bandwidth.same_line_ns))
    return maximum(pollers * turn - round(target.cycles_of_ns(target.scalar.load_latency_ns)), 0)


def long_call_bytes(target: Target) -> int:
    """From tensors of this size on, polls through a call would cost it more than a flag's hop."""
    long_us = _HOPS_IN_A_LONG_CALL * target.sync.cross_core_latency_us
    return int(long_us * 1e3 * target.bandwidth.l2_gb_per_s)


def opening_counters_us(target: Target) -> float:
    """What a launch pays once for counters: a miss for their lines, and one for their code."""
    return 2 * load_latency_cycles(target) / target.cycles(1)


def closing_counters_us(target: Target) -> float:
    """At the end of a launch, a core raises, waits for the others and resets the last counters."""
    resets_us = _LAST_COUNTERS * target.scalar.load_latency_ns / 1e3
    return raise_us(target) + counter_us(target, 1, 1) + resets_us


def flags_launch_us(target: Target) -> float:
    """What a launch of one kind of core takes longer if it needs cross-core flags."""
    return target.launch.mix_base_us - target.launch.base_us


def launch_us(target: Target, blocks: float, is_mix: bool) -> float:
    launch = target.launch
    if is_mix:
        return launch.mix_base_us + blocks * launch.mix_per_block_us
    return launch.base_us + blocks * launch.per_core_us


def launch_us_per_block(target: Target, is_mix: bool) -> float:
    return launch_us(target, 1, is_mix) - launch_us(target, 0, is_mix)


def boundary_us(target: Target, cores: int, hops: int = 1) -> float:
    """The wait between two kernels on so many cores: a barrier, or a counter if that is cheaper."""
    at_a_barrier = barrier_us(target, cores, hops)
    if target.features.combined_core:
        return at_a_barrier
    return min(at_a_barrier, counter_us(target, cores, cores))


def boundary_us_per_core(target: Target) -> float:
    cubes = target.chip.cube_cores
    return boundary_us(target, cubes + 1) - boundary_us(target, cubes)


def handover_cycles(target: Target) -> float:
    """From the cube to the vector cores, back to the cube, and to the vector cores again."""
    return target.cycles(barrier_us(target, 0, hops=3))


def cube_tile_cycles(target: Target, stages: int) -> float:
    """The least that a matmul's tile takes, with so many stages on the vector cores."""
    storing = target.cycles_of_ns(target.transfer.l0c_to_gm_latency_ns)
    return storing + stages * target.cycles(target.sync.cross_core_latency_us)


def load_latency_cycles(target: Target) -> float:
    """Until the first byte of a load that misses L2 is in UB."""
    return target.cycles_of_ns(
        target.transfer.gm_to_ub_latency_ns + target.bandwidth.hbm_latency_ns
    )


def short_kernel_cycles(target: Target, loads: int, instructions: int) -> float:
    """A kernel on little data, in which each load, instruction and the store waits for the last."""
    return (
        loads * load_latency_cycles(target)
        + instructions * target.vector.latency_cycles
        + target.cycles_of_ns(target.transfer.ub_to_gm_latency_ns)
    )


def further_kernel_cycles(target: Target, cores: int, hops: int = 1) -> float:
    """What cutting a kernel in two adds: a wait, and a trip of the results through memory."""
    wait = target.cycles(boundary_us(target, cores, hops))
    return wait + short_kernel_cycles(target, loads=1, instructions=0)


def cycles_per_missed_byte(target: Target) -> float:
    """On the port of one vector core."""
    transfer = target.transfer
    in_flight_bytes = transfer.vector_requests_in_flight * LINE_BYTES
    return max(load_latency_cycles(target) / in_flight_bytes, 1 / transfer.gm_to_ub_bytes_per_cycle)


def cube_cycles_per_missed_request(target: Target, is_packed: bool) -> float:
    """On the port of one cube core. What is not packed is turned into fractals on the way."""
    transfer = target.transfer
    hit_ns = transfer.gm_to_l1_latency_ns if is_packed else transfer.nd2nz_latency_ns
    latency = target.cycles_of_ns(hit_ns + target.bandwidth.hbm_latency_ns)
    return latency / transfer.cube_requests_in_flight


def l2_room_bytes(target: Target) -> int:
    return int(target.memory.l2_bytes * target.memory.l2_usable_share)


def vector_cycles(target: Target, repeats: float) -> float:
    """For one f32 element on one core, if the vector unit sweeps it so many times."""
    return repeats * target.vector.repeat_cycles / F32_LANES


def node_cycles(target: Target, node: Node) -> float:
    """For one element of a node, or one multiply-add of a matmul, on one core."""
    if node.reads:
        return node.element.size_bytes * cycles_per_missed_byte(target)
    if node.kind in ("dot", "scores"):
        return 1 / target.cube.macs_per_cycle(Element(node.function))
    return vector_cycles(target, _REPEATS_PER_NODE * _INSTRUCTIONS.get(node.function, 1))


def work_by_axes(target: Target, space: Space) -> Iterator[tuple[frozenset[int], float]]:
    """For each node and store: its axes, and one core's cycles for each point on them."""
    for node, own in zip(space.nodes, space.axes_of, strict=True):
        axes = own.union(*(space.axes_of[argument] for argument in node.arguments))
        if node.kind == "dot":
            axes -= {space.group}
        yield axes, node_cycles(target, node)
    for store in space.stores:
        yield store.access.axes, store.element.size_bytes * cycles_per_missed_byte(target)
