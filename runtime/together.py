"""Runs the chips of a program side by side.

Each has a simulation of its own. One goes on until it needs a link or a peer's raise at a time
that another has not reached. Then the chip that is furthest behind has its turn.
"""

import math
from collections.abc import Sequence

from ..dialects.common.diagnostics import Fault
from .checks.faults import peer_deadlock
from .program.host import Schedule
from .simulation import Simulation


def run_together(simulations: Sequence[Simulation], schedules: Sequence[Schedule]) -> None:
    target = simulations[0].target
    network = target.network
    # Nothing that a chip sends arrives sooner than this.
    latencies = network.latency_us, network.package_latency_us, network.far_latency_us
    lookahead = target.cycles(min(latencies)) / 2
    runs = {x: x.run(schedule) for x, schedule in zip(simulations, schedules, strict=True)}
    times = dict.fromkeys(runs, 0.0)
    raises = dict.fromkeys(runs, 0)
    blocked: set[Simulation] = set()
    while times:
        simulation = min(times, key=times.__getitem__)
        del times[simulation]
        progress = simulation.machine.progress[0]
        progress["horizon"] = min(times.values(), default=math.inf) + lookahead
        time = next(runs[simulation], None)
        if time is not None:
            times[simulation] = time

        if progress["peer_raises"] > raises[simulation]:
            raises[simulation] = progress["peer_raises"]
            blocked.clear()
        blocked.discard(simulation)
        if time is not None and progress["is_blocked"]:
            blocked.add(simulation)
        if times and blocked.issuperset(times):
            raise peer_deadlock([x.faults for x in simulations], [x in times for x in simulations])
    for simulation in simulations:
        fault: Fault | None = simulation.faults.leftover_raise()
        if fault is not None:
            raise fault
    if (recorder := simulations[0].recorder) is not None:
        recorder.finish()
