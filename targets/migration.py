"""Reads the keys of 0.1.0's target files as today's."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from .target import Provenance

Constants = dict[str, tuple[Any, Provenance]]


class _Route(NamedTuple):
    """The keys that together decide how fast one core's loads can miss L2."""

    requests: str
    latency_ns: str
    bytes_per_cycle: str


_LINE_BYTES = 512
_FORMER_LATENCIES = {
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
_FORMER_MISS_RATES = {
    "transfer.miss_bytes_per_cycle": _Route(
        "transfer.vector_requests_in_flight",
        "transfer.gm_to_ub_latency_ns",
        "transfer.gm_to_ub_bytes_per_cycle",
    ),
    "transfer.nd2nz_miss_bytes_per_cycle": _Route(
        "transfer.cube_requests_in_flight",
        "transfer.nd2nz_latency_ns",
        "transfer.nd2nz_bytes_per_cycle",
    ),
}
REPLACEMENTS = _FORMER_LATENCIES | {
    former: route.requests for former, route in _FORMER_MISS_RATES.items()
}
"""The key that now stands for each former one."""


def current_key(key: str) -> str:
    return REPLACEMENTS.get(key, key)


def migrated(constants: Constants, highest: Mapping[str, float]) -> Constants:
    """Replace each former key. `constants` must be those of a whole target, with its bases.

    A latency keeps its cycles at the target's clock. A rate of misses becomes the number of
    requests in flight that gives that rate on an idle chip.
    """
    current = {key: entry for key, entry in constants.items() if key not in REPLACEMENTS}
    cycles_per_ns = constants["chip.clock_mhz"][0] / 1e3
    for former, key in _FORMER_LATENCIES.items():
        if former in constants:
            cycles, origin = constants[former]
            current[key] = cycles / cycles_per_ns, origin
    for former, route in _FORMER_MISS_RATES.items():
        if former in constants:
            bytes_per_cycle, origin = constants[former]
            latency_ns = current[route.latency_ns][0] + current["bandwidth.hbm_latency_ns"][0]
            sending_cycles = _LINE_BYTES / current[route.bytes_per_cycle][0]
            round_trip_cycles = sending_cycles + latency_ns * cycles_per_ns
            requests = bytes_per_cycle * round_trip_cycles / _LINE_BYTES
            current[route.requests] = round(min(max(requests, 1), highest[route.requests])), origin
    return current
