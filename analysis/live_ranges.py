"""First-fit placement of byte ranges that each live for an interval."""

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(eq=False)
class LiveRange:
    size_bytes: int
    first: int
    last: int
    address: int = 0

    def meets(self, other: "LiveRange") -> bool:
        return self.first <= other.last and other.first <= self.last


def lowest_address(
    live_range: LiveRange, placed: Iterable[LiveRange], alignment: int, phase: int = 0
) -> int:
    """The lowest free address from `phase` on, in steps of `alignment`."""
    address = phase
    for other in sorted(filter(live_range.meets, placed), key=lambda other: other.address):
        if address + live_range.size_bytes <= other.address:
            break
        end = other.address + other.size_bytes
        address = max(address, end + (phase - end) % alignment)
    return address


def neighbours_of(ranges: Iterable[LiveRange]) -> dict[LiveRange, list[LiveRange]]:
    """For each range, the others that it meets."""
    neighbours: dict[LiveRange, list[LiveRange]] = {}
    alive: list[LiveRange] = []
    for live_range in sorted(ranges, key=lambda live_range: live_range.first):
        alive = list(filter(live_range.meets, alive))
        neighbours[live_range] = list(alive)
        for other in alive:
            neighbours[other].append(live_range)
        alive.append(live_range)
    return neighbours
