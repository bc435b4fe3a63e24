"""First-fit placement of byte ranges that each live for an interval."""

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(eq=False)
class Tenant:
    size_bytes: int
    first: int
    last: int
    address: int = 0

    def meets(self, other: "Tenant") -> bool:
        return self.first <= other.last and other.first <= self.last


def lowest_address(tenant: Tenant, placed: Iterable[Tenant], alignment: int, phase: int = 0) -> int:
    """The lowest free address from `phase` on, in steps of `alignment`."""
    address = phase
    for other in sorted(filter(tenant.meets, placed), key=lambda other: other.address):
        if address + tenant.size_bytes <= other.address:
            break
        end = other.address + other.size_bytes
        address = max(address, end + (phase - end) % alignment)
    return address
