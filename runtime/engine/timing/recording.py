"""Notes when each instruction held its pipe and what it had to wait for, in a run that is profiled.

An entry's id is its number on its chip times `CHIP_IDS`, plus that chip's number. A negative id
stands for the start of a launch.
"""

from .. import codes as c
from ..jit import compiled
from ..records import Machine, Occupancy, Pipe


@compiled
def room_in_the_recording(machine: Machine) -> int:
    """What is kept in reserve is enough to empty one core's queues, and for one scalar step."""
    return len(machine.recording) - c.PIPES * (machine.constants[0].queue_depth + 1) - 4


@compiled
def is_nearly_full(machine: Machine) -> bool:
    """Whether going on could overflow the trace or the recording."""
    progress = machine.progress[0]
    return max(progress.traced, progress.recorded) >= room_in_the_recording(machine)


@compiled
def next_id(machine: Machine) -> int:
    progress = machine.progress[0]
    return (progress.handed_over + progress.recorded) * c.CHIP_IDS + progress.chip_number


@compiled
def record(
    machine: Machine, core: int, pipe: int, site: int, task: int, start: float, end: float
) -> Occupancy:
    entry = machine.recording[machine.progress[0].recorded]
    machine.progress[0].recorded += 1
    entry.core = core
    entry.pipe = pipe
    entry.site = site
    entry.task = task
    entry.link = 0
    entry.reached = entry.since = entry.start = entry.busy_from = start
    entry.end = entry.done = end
    return entry


@compiled
def record_scalar(machine: Machine, number: int, site: int, start: float, end: float) -> None:
    core = machine.cores[number]
    id = next_id(machine)
    record(machine, number, c.S, site, core.task, start, end).cause = core.last_entry
    core.last_entry = id


@compiled
def hold_until(pipe: Pipe, time: float, cause: int, since: float) -> None:
    """The instruction at the pipe's head cannot end before `time`, because of that entry."""
    if time > pipe.reached:
        pipe.cause = cause
        pipe.since = since


@compiled
def spend(machine: Machine, number: int, start: float, cycles: float) -> None:
    """Keep the scalar unit busy. Work with no pause in it makes one entry."""
    core = machine.cores[number]
    machine.tasks[core.task].busy[core.unit * c.PIPES] += cycles
    core.time = start + cycles
    progress = machine.progress[0]
    if not progress.keeps_recording:
        return
    position = core.last_entry // c.CHIP_IDS - progress.handed_over
    if position >= 0:
        last = machine.recording[position]
        if last.site == c.SCALAR_RUN and last.end == start and last.task == core.task:
            last.end = last.done = core.time
            return
    record_scalar(machine, number, c.SCALAR_RUN, start, core.time)
