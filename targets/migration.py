"""Reads the keys of earlier releases' target files as today's."""

from collections.abc import Mapping
from typing import Any

from .target import Provenance

Constants = dict[str, tuple[Any, Provenance]]

_LINE_BYTES = 512
_NOW_TIMES = {
    f"{name}_cycles": f"{name}_ns"
    for name in (
        "bandwidth.hbm_latency",
        "bandwidth.same_line",
        "scalar.load_latency",
        "transfer.gm_to_ub_latency",
        "transfer.ub_to_gm_latency",
        "transfer.gm_to_l1_latency",
        "transfer.nd2nz_latency",
        "transfer.l0c_to_gm_latency",
    )
}
_NOW_REQUESTS = {
    "transfer.miss_bytes_per_cycle": "transfer.vector_requests_in_flight",
    "transfer.nd2nz_miss_bytes_per_cycle": "transfer.cube_requests_in_flight",
}
_HIT_LATENCIES = {
    "transfer.miss_bytes_per_cycle": "transfer.gm_to_ub_latency_ns",
    "transfer.nd2nz_miss_bytes_per_cycle": "transfer.nd2nz_latency_ns",
}
REPLACEMENTS = _NOW_TIMES | _NOW_REQUESTS
"""The key that now stands for each former one."""


def migrated(constants: Constants, highest: Mapping[str, float]) -> Constants:
    """A latency keeps its cycles at the target's clock, and a core keeps its rate of misses."""
    current = {key: entry for key, entry in constants.items() if key not in REPLACEMENTS}
    cycles_per_ns = constants["chip.clock_mhz"][0] / 1e3
    for former, key in _NOW_TIMES.items():
        if former in constants:
            cycles, origin = constants[former]
            current[key] = cycles / cycles_per_ns, origin
    for former, key in _NOW_REQUESTS.items():
        if former in constants:
            bytes_per_cycle, origin = constants[former]
            miss_ns = current[_HIT_LATENCIES[former]][0] + current["bandwidth.hbm_latency_ns"][0]
            requests = round(bytes_per_cycle * miss_ns * cycles_per_ns / _LINE_BYTES)
            current[key] = min(max(requests, 1), highest[key]), origin
    return current
