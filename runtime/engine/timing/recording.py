"""Notes when each instruction held its pipe, for a run that is profiled."""

from .. import codes as c
from ..jit import compiled
from ..records import Machine


@compiled
def is_nearly_full(machine: Machine) -> bool:
    """Whether emptying one core's queues could overflow the trace or the recording."""
    progress = machine.progress[0]
    reserve = c.PIPES * (machine.constants[0].queue_depth + 1)
    return max(progress.traced, progress.recorded) + reserve > len(machine.trace)


@compiled
def record(
    machine: Machine, core: int, pipe: int, site: int, task: int, start: float, end: float
) -> int:
    """Returns the new entry's number."""
    number = machine.progress[0].recorded
    machine.progress[0].recorded += 1
    entry = machine.recording[number]
    entry.core = core
    entry.pipe = pipe
    entry.site = site
    entry.task = task
    entry.link = 0
    entry.issued = start
    entry.start = start
    entry.end = end
    entry.done = end
    entry.busy_from = start
    return number


@compiled
def spend(machine: Machine, number: int, start: float, cycles: float) -> None:
    """Keep the scalar unit busy. Work with no pause in it makes one entry."""
    core = machine.cores[number]
    machine.tasks[core.task].busy[core.unit * c.PIPES] += cycles
    core.time = start + cycles
    if machine.progress[0].keeps_recording:
        run = machine.scalar_runs[number]
        if run.end != start or run.task != core.task:
            if run.end > run.start:
                record(machine, number, c.S, c.SCALAR_RUN, run.task, run.start, run.end)
            run.start = start
            run.task = core.task
        run.end = core.time
