"""How busy a resource has lately been, as a mean over time that forgets exponentially."""

import math

from ..jit import compiled
from ..records import Constants, Load


@compiled
def level(constants: Constants, load: Load, now: float) -> float:
    """The share of the recent past in which the resource was busy, from 0 to 1."""
    if now > load.time:
        load.level *= math.exp((load.time - now) / constants.load_window_cycles)
        load.time = now
    return min(load.level, 1.0)


@compiled
def add_work(constants: Constants, load: Load, cycles: float) -> None:
    """Count work that starts at the time of the last call of `level`."""
    load.level += cycles / constants.load_window_cycles
