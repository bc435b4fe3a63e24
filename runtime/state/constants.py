"""Turns a target into the engine's constants, which are in cycles."""

from dataclasses import asdict
from typing import Any

import numpy as np

from ...dialects.aicore import Memory
from ...dialects.common.elements import Element
from ...targets import Target
from ..engine import codes as c
from ..engine import records

_LOAD_WINDOW_NS = 1000
"""How far back a resource's load looks."""


def l2_sets(target: Target) -> int:
    memory = target.memory
    return max(int(memory.l2_bytes * memory.l2_usable_share) // (c.LINE * memory.l2_ways), 1)


def constants_of(target: Target) -> Any:
    sections = (
        target.chip,
        target.features,
        target.memory,
        target.bandwidth,
        target.transfer,
        target.cube,
        target.vector,
        target.scalar,
        target.icache,
    )
    known: dict[str, Any] = {
        key: value for section in sections for key, value in asdict(section).items()
    }
    cube_sizes = [target.capacity_bytes(memory) for memory in list(Memory)[c.L1 :]]
    # A cube core has no UB and a vector core nothing else, so both start at byte 0.
    ub_start = sum(cube_sizes) * target.features.combined_core
    icache = target.icache
    known.update(
        _shared_memory(target) | _network(target),
        routes=_routes(target),
        macs_per_cycle=[target.cube.macs_per_cycle(element) for element in Element],
        icache_lines=np.clip(
            np.array([icache.cube_bytes, icache.vector_bytes]) // icache.line_bytes,
            1,
            records.ICACHE_LINES,
        ),
        cross_core_latency_cycles=target.cycles(target.sync.cross_core_latency_us),
        all_core_signal_cycles=target.cycles(target.sync.all_core_signal_us),
        event_latency_cycles=target.cycles(target.streams.event_latency_us),
        memory_start=[0, 0, ub_start, *np.cumsum([0, *cube_sizes[:-1]])],
        core_bytes=max(sum(cube_sizes), ub_start + target.memory.ub_bytes),
    )
    constants = records.Constants.zeros(1)
    for name in constants.dtype.names:
        constants[name] = known[name]
    return constants


def _shared_memory(target: Target) -> dict[str, float]:
    bandwidth = target.bandwidth
    page_bytes = target.memory.hbm_page_bytes
    # The target's rate is that of a stream, which opens each page once and reads all of it.
    whole_page_cycles = page_bytes / target.bytes_per_cycle(bandwidth.hbm_read_gb_per_s)
    opening_cycles = whole_page_cycles * bandwidth.hbm_page_opening_share
    slices = target.memory.l2_slices
    return {
        "hbm_read_byte_cycles": (whole_page_cycles - opening_cycles) / page_bytes,
        "hbm_write_byte_cycles": 1 / target.bytes_per_cycle(bandwidth.hbm_write_gb_per_s),
        "hbm_page_cycles": opening_cycles,
        "hbm_page_lines": page_bytes // c.LINE,
        "slice_byte_cycles": slices / target.bytes_per_cycle(bandwidth.l2_gb_per_s),
        "same_line_cycles": target.cycles_of_ns(bandwidth.same_line_ns),
        "same_miss_cycles": target.cycles_of_ns(bandwidth.same_miss_ns),
        "load_window_cycles": target.cycles_of_ns(_LOAD_WINDOW_NS),
        "l2_sets": l2_sets(target),
    }


def _network(target: Target) -> dict[str, float]:
    network = target.network
    return {
        "package_chips": network.package_chips,
        "server_chips": network.server_chips,
        "pair_byte_cycles": 1 / target.bytes_per_cycle(network.pair_gb_per_s),
        "port_byte_cycles": 1 / target.bytes_per_cycle(network.port_gb_per_s),
        "package_byte_cycles": 1 / target.bytes_per_cycle(network.package_gb_per_s),
        "link_latency_cycles": target.cycles(network.latency_us),
        "package_latency_cycles": target.cycles(network.package_latency_us),
        "far_latency_cycles": target.cycles(network.far_latency_us),
        "peer_requests_in_flight": network.requests_in_flight,
        "raise_cycles": target.cycles_of_ns(network.raise_ns),
    }


def _routes(target: Target) -> Any:
    transfer = target.transfer
    scalar_ns = target.scalar.load_latency_ns
    on_vector = transfer.vector_requests_in_flight
    on_cube = transfer.cube_requests_in_flight
    paths = {
        c.GM_TO_UB_ROUTE: (
            transfer.gm_to_ub_bytes_per_cycle,
            transfer.gm_to_ub_latency_ns,
            on_vector,
        ),
        c.UB_TO_GM_ROUTE: (
            transfer.ub_to_gm_bytes_per_cycle,
            transfer.ub_to_gm_latency_ns,
            on_vector,
        ),
        c.GM_TO_L1_ROUTE: (
            transfer.gm_to_l1_bytes_per_cycle,
            transfer.gm_to_l1_latency_ns,
            on_cube,
        ),
        c.ND2NZ_ROUTE: (transfer.nd2nz_bytes_per_cycle, transfer.nd2nz_latency_ns, on_cube),
        c.L0C_TO_GM_ROUTE: (
            transfer.l0c_to_gm_bytes_per_cycle,
            transfer.l0c_to_gm_latency_ns,
            on_cube,
        ),
        c.SCALAR_ROUTE: (np.inf, scalar_ns, 1),
        c.COUNTER_ROUTE: (np.inf, scalar_ns, 1),
        c.CODE_ROUTE: (
            target.icache.fill_bytes_per_cycle,
            scalar_ns,
            target.icache.requests_in_flight,
        ),
        c.SDMA_ROUTE: (
            target.bytes_per_cycle(target.streams.sdma_gb_per_s),
            0.0,
            target.streams.sdma_requests_in_flight,
        ),
    }
    routes = records.Route.zeros(c.ROUTES)
    for number, (bytes_per_cycle, latency_ns, requests_in_flight) in paths.items():
        routes[number]["byte_cycles"] = 1 / bytes_per_cycle
        routes[number]["latency_cycles"] = target.cycles_of_ns(latency_ns)
        routes[number]["requests_in_flight"] = requests_in_flight

    of_pipes = slice(0, c.SCALAR_ROUTE)
    routes["request_cycles"][of_pipes] = transfer.request_cycles
    routes["min_transfer_cycles"][of_pipes] = transfer.min_gm_cycles
    routes["carries_data"][: c.SCALAR_ROUTE + 1] = 1
    routes["miss_cycles"] = target.cycles_of_ns(target.bandwidth.hbm_latency_ns)
    # The one published measurement of scalar loads finds no difference between a hit and a miss.
    routes["miss_cycles"][[c.SCALAR_ROUTE, c.COUNTER_ROUTE]] = 0
    return routes
