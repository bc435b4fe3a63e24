"""What the planners of vector, matmul and attention schedules have in common."""

from typing import Literal, Protocol

from ...dialects import graph
from ...dialects.common.diagnostics import kibibytes
from ...dialects.common.emitter import Int
from ...errors import InputError
from ..graph.space import Space
from .machine import Machine


class Planner(Protocol):
    """Knows the schedules of one iteration space on one machine."""

    machine: Machine
    space: Space
    needs_both_kinds_of_core: bool

    def choose(self) -> graph.Schedule:
        """The schedule that the cost model prefers."""
        ...

    def check(self, schedule: graph.Schedule) -> None:
        """Raise an InputError if the schedule surely cannot be carried out."""
        ...

    def blocks(self, schedule: graph.Schedule) -> int:
        """How many blocks the launch starts. The host must know every size."""
        ...

    def cycles(self, schedule: graph.Schedule) -> float:
        """The estimated time, without the launch. The host must know every size."""
        ...


def expect_room(schedule: graph.Schedule, memory: str, needed_bytes: int, capacity: int) -> None:
    if needed_bytes > capacity:
        raise InputError(
            f"its tile {list(schedule.tile)} needs at least {kibibytes(needed_bytes)} of {memory}, "
            f"but the core has {kibibytes(capacity)}\nhint: use a smaller tile"
        )


def known_or_auto(count: Int) -> int | Literal["auto"]:
    return count if isinstance(count, int) else "auto"
