"""What collectives cost on a target's links."""

from ...dialects.aicore.hardware import LINE_BYTES
from ...targets import Target


def round_trip_us(target: Target, among: int) -> float:
    """To the furthest chip of a group."""
    network = target.network
    if among <= network.package_chips:
        return network.package_latency_us
    return network.latency_us if among <= network.server_chips else network.far_latency_us


def meeting_us(target: Target, among: int) -> float:
    """A core raises each peer's counter, and then polls for each."""
    each_peer_ns = target.network.raise_ns + target.scalar.load_latency_ns
    return round_trip_us(target, among) / 2 + (among - 1) * each_peer_ns / 1e3


def reading_us(target: Target, among: int, size_bytes: float) -> float:
    """Every chip of a group reads so many bytes from each of the others."""
    network = target.network
    near = min(among, network.package_chips) - 1
    far = among - 1 - near
    in_flight_bytes = target.max_blocks("vector") * network.requests_in_flight * LINE_BYTES
    return max(
        min(near, 1) * size_bytes / network.package_gb_per_s / 1e3,
        min(far, 1) * size_bytes / network.pair_gb_per_s / 1e3,
        far * size_bytes / network.port_gb_per_s / 1e3,
        (among - 1) * size_bytes / in_flight_bytes * round_trip_us(target, among),
    )


def phase_us(target: Target, among: int, size_bytes: float) -> float:
    """A store, a meeting, and the reads that follow it."""
    latency_us = target.transfer.ub_to_gm_latency_ns / 1e3 + round_trip_us(target, among)
    return latency_us + meeting_us(target, among) + reading_us(target, among, size_bytes)


def all_reduce_us(target: Target, among: int, size_bytes: float) -> float:
    return min(phase_us(target, among, size_bytes), 2 * phase_us(target, among, size_bytes / among))


def two_shot_bytes(target: Target, among: int) -> int | None:
    """The size from which two shots are faster than one. Two chips read as much either way."""
    if among <= 2:
        return None
    saved_us_per_byte = reading_us(target, among, 1 - 2 / among)
    return round(phase_us(target, among, 0) / saved_us_per_byte)
