"""Which flag ids a program leaves unused."""

from collections.abc import Container, Iterable

from xdsl.ir import Operation

from ..common.emitter import bounds
from ..common.scalar_facts import ScalarFacts
from ..common.traversal import walk
from .hardware import Pipe
from .sync import FlagOp


def free_flag_id(
    pipes: Container[tuple[Pipe, Pipe]], kernels: Iterable[Operation], id_count: int
) -> int | None:
    """The highest id that no flag between any of these pairs of pipes can have."""
    facts = ScalarFacts()
    taken = [
        bounds(facts.of(op.id))
        for kernel in kernels
        for op in walk(kernel)
        if isinstance(op, FlagOp) and (op.source.data, op.destination.data) in pipes
    ]
    for candidate in reversed(range(id_count)):
        if not any(low <= candidate <= high for low, high in taken):
            return candidate
    return None
