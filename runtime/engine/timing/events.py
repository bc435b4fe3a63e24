"""The queue of cores that wait for the memory system, in the order of simulated time."""

from ..jit import compiled
from ..records import Machine


@compiled
def schedule(machine: Machine, time: float, core: int, pipe: int) -> None:
    """Add to the binary heap of waiting requests."""
    progress = machine.progress[0]
    events = machine.events
    at = progress.events
    progress.events += 1
    while at and events[(at - 1) // 2].time > time:
        events[at] = events[(at - 1) // 2]
        at = (at - 1) // 2
    events[at].time = time
    events[at].core = core
    events[at].pipe = pipe


@compiled
def take_earliest(machine: Machine) -> tuple[float, int, int]:
    progress = machine.progress[0]
    events = machine.events
    earliest = events[0].time, events[0].core, events[0].pipe
    progress.events -= 1
    last = progress.events
    at = 0
    while 2 * at + 1 < last:
        child = 2 * at + 1
        child += child + 1 < last and events[child + 1].time < events[child].time
        if events[child].time >= events[last].time:
            break
        events[at] = events[child]
        at = child
    events[at] = events[last]
    return earliest
