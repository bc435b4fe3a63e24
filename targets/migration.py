"""Reads the keys of 0.1.0's target files as today's."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from .target import Provenance

Constants = dict[str, tuple[Any, Provenance]]


class _MissRate(NamedTuple):
    requests: str
    """The key that now limits that rate."""
    built_in: float
    """The rate of 0.1.0's built-in targets."""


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
    "transfer.miss_bytes_per_cycle": _MissRate("transfer.vector_requests_in_flight", 47),
    "transfer.nd2nz_miss_bytes_per_cycle": _MissRate("transfer.cube_requests_in_flight", 31.8),
}
REPLACEMENTS = _FORMER_LATENCIES | {
    former: rate.requests for former, rate in _FORMER_MISS_RATES.items()
}
"""The key that now stands for each former one."""


def current_key(key: str) -> str:
    return REPLACEMENTS.get(key, key)


def migrated(constants: Constants, defaults: Constants, highest: Mapping[str, float]) -> Constants:
    """Replace each former key. `constants` must be those of a whole target, with its bases.

    A latency keeps its cycles at the target's clock. A rate of misses scales the default number of
    requests in flight, by its ratio to the rate that was built in.
    """
    current = {key: entry for key, entry in constants.items() if key not in REPLACEMENTS}
    cycles_per_ns = constants["chip.clock_mhz"][0] / 1e3
    for former, key in _FORMER_LATENCIES.items():
        if former in constants:
            cycles, origin = constants[former]
            current[key] = cycles / cycles_per_ns, origin
    for former, rate in _FORMER_MISS_RATES.items():
        if former in constants:
            bytes_per_cycle, origin = constants[former]
            requests = defaults[rate.requests][0] * bytes_per_cycle / rate.built_in
            current[rate.requests] = round(min(max(requests, 1), highest[rate.requests])), origin
    return current
