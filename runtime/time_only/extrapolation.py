"""Times a model from a few of its repeated layers.

A layer is not marked in aicore IR. It shows as a stretch of kernel runs that comes again and again
on tensors of the same shapes. Most of those periods are left out of the simulation, and each is
then counted as one of those that ran.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from xdsl.ir import Operation

from ...dialects import aicore
from ...dialects.common.emitter import ceil_div
from ...dialects.common.traversal import walk
from ..engine import codes as c
from ..outcome import Outcome
from ..program.host import Launch, Schedule, Tensor
from ..program.tasks import Task
from ..simulation import Simulation

_PLANS = ((2, 4), (1, 2), (1, 1))
"""How many periods warm the chip up and how many are measured, from the most thorough down.

Even counts are measured where they can be, since neighbouring layers may alternate a little.
"""
_FEWEST_PERIODS = 4
_LIGHT_PERIOD_BYTES = 2**26
"""With fewer bytes of activations, a period is short, so its start-up lasts for longer."""
_MOMENTS = ("start", "end")


@dataclass(frozen=True)
class Repeats:
    """Of the tasks from `first` on, `count` periods of `length` each are alike.

    The first few fill L2 and the ICaches, and the last leads to the rest of the model. Some that
    lie between them are measured.
    """

    first: int
    length: int
    count: int
    warming: int = 1
    measured: int = 1

    @property
    def kept(self) -> int:
        return self.warming + self.measured + 1

    @property
    def omitted(self) -> range:
        """The numbers of the tasks that are left out. They come just before the last period."""
        stop = self.first + (self.count - 1) * self.length
        return range(min(self.first + (self.kept - 1) * self.length, stop), stop)

    def describe(self) -> str:
        return (
            f"extrapolated: {self.kept} of {self.count} repeats of {self.length} kernels were "
            "simulated, and the others taken to be like them"
        )


def find_repeats(tasks: Sequence[Task]) -> Repeats | None:
    """The periods that leave the most tasks out, or None if none would be."""
    numbers: dict[Hashable, int] = {}
    keys = np.array([numbers.setdefault(_key(task), len(numbers)) for task in tasks])
    best = Repeats(0, 1, 1)
    for length in range(1, len(keys) // _FEWEST_PERIODS + 1):
        differing = np.flatnonzero(np.r_[True, keys[length:] != keys[:-length], True])
        longest = int(np.diff(differing).argmax())
        first = int(differing[longest])
        alike = int(differing[longest + 1]) - first - 1
        found = Repeats(first, length, alike // length + 1)
        if len(found.omitted) > len(best.omitted):
            best = found
    touched = _tensors_of(tasks[best.first : best.first + best.length])
    is_light = sum(x.size_bytes for x in touched if x.kind == "placed") < _LIGHT_PERIOD_BYTES
    plans = (replace(best, warming=a, measured=b) for a, b in _PLANS[0 if is_light else 1 :])
    return next((plan for plan in plans if plan.omitted), None)


def _key(task: Task) -> Hashable:
    arguments = tuple(
        (x.kind, x.element, x.shape) if isinstance(x, Tensor) else x for x in task.arguments
    )
    return type(task.op), task.label.symbol, task.label.blocks, arguments


def shortened(
    schedule: Schedule, tasks: Sequence[Task], repeats: Repeats
) -> tuple[Schedule, set[Operation]]:
    """The launches that remain, and the operations that their kernels must leave out."""
    omitted = [tasks[number] for number in repeats.omitted]
    if not isinstance(omitted[0].op, aicore.CallOp):
        arguments = {id(task.arguments) for task in omitted}
        launches = [launch for launch in schedule.launches if id(launch.arguments) not in arguments]
        return replace(schedule, launches=launches), set()

    # Each call goes with the barrier before it. Scalars stay, since later calls may share them.
    ops: set[Operation] = set()
    for task in omitted:
        ops.add(task.op)
        op = task.op.prev_op
        while op is not None and not isinstance(op, aicore.CallOp):
            if not op.results:
                ops.add(op)
            op = op.prev_op
    events = {x.id for op in ops for x in walk(op) if isinstance(x, aicore.NotifyOp)}
    kept = [task for task in tasks if task.op not in ops]
    unread = _tensors_of(omitted) - _tensors_of(kept)
    for launch in schedule.launches:
        for beside in launch.beside:
            ops |= _serving_nothing(beside, events, unread)
    return schedule, ops


def _tensors_of(tasks: Sequence[Task]) -> set[Tensor]:
    """Those that kernels work on. A SuperKernel and its prefetches only pass them on."""
    return {x for task in tasks for x in (*task.reads, *task.writes, *task.steered_by)}


def _serving_nothing(task: Launch, events: set[Any], unread: set[Tensor]) -> set[Operation]:
    """A side stream's waits for events that never come, and its prefetches that nobody reads."""
    kernel = task.op.find_kernel()
    assert kernel is not None
    given: dict[object, object] = dict(zip(kernel.body.block.args, task.arguments, strict=True))
    return {
        op
        for op in walk(kernel)
        if (isinstance(op, aicore.WaitEventOp) and op.id in events)
        or (isinstance(op, aicore.PrefetchOp) and given.get(op.operands[0]) in unread)
    }


def extrapolated(simulation: Simulation, tasks: Sequence[Task], repeats: Repeats) -> Outcome:
    """The outcome of all the `tasks`, from a simulation that left some out."""
    ran: Any = simulation.machine.tasks
    length = repeats.length
    measured = repeats.measured
    first = repeats.first + repeats.warming * length
    gap = repeats.omitted.start
    earlier = ran["start"][first : first + length]
    later = ran["start"][gap : gap + length]
    has_run = np.isfinite(earlier) & np.isfinite(later)
    period_cycles = float((later[has_run] - earlier[has_run]).sum()) / max(int(has_run.sum()), 1)
    period_cycles /= measured

    # The omitted periods copy the measured ones in turn.
    position = np.arange(len(repeats.omitted))
    added = ran[first + position % (measured * length)]
    rest = ran[gap:].copy()
    periods = repeats.count - repeats.kept
    for moment in _MOMENTS:
        added[moment] += (position // (measured * length) + 1) * measured * period_cycles
        rest[moment] += periods * period_cycles
    records = np.concatenate([ran[:gap], added, rest])

    one_period = _tensors_of(tasks[first : first + length])
    own = one_period - _tensors_of(tasks[:first]) - _tensors_of(tasks[first + length :])
    short = Outcome.of(simulation)
    lines = short.compulsory_lines + periods * sum(_lines_read(simulation, x) for x in own)
    added_cycles = periods * period_cycles
    if isinstance(tasks[gap].op, aicore.CallOp):
        _scale_surroundings(
            records, tasks, repeats, added_cycles, lines / max(short.compulsory_lines, 1)
        )
    return Outcome(records, [task.label for task in tasks], short.cycles + added_cycles, lines)


def _scale_surroundings(
    records: Any, tasks: Sequence[Task], repeats: Repeats, cycles: float, growth_of_reads: float
) -> None:
    """The SuperKernel's own barriers grow with its calls, and its prefetches with its reads."""
    launch = max(n for n in range(repeats.first) if not isinstance(tasks[n].op, aicore.CallOp))
    stop = launch + 1
    while stop < len(tasks) and isinstance(tasks[stop].op, aicore.CallOp):
        stop += 1
    calls = stop - launch - 1
    growths = {launch: calls / (calls - len(repeats.omitted))}
    while stop < len(tasks) and isinstance(tasks[stop].op, aicore.TaskOp):
        records["start"][stop] -= cycles  # It began with the launch.
        if aicore.Unit(tasks[stop].label.unit) is aicore.Unit.SDMA:
            growths[stop] = growth_of_reads
        else:
            records["end"][stop] -= cycles
        stop += 1
    records["end"][launch] += cycles
    for name in set(records.dtype.names) - set(_MOMENTS):
        for task, growth in growths.items():
            records[name][task] = records[name][task] * growth


def _lines_read(simulation: Simulation, tensor: Tensor) -> int:
    memory = simulation.memory
    start = int(memory.table["address"][memory.index[tensor]]) - memory.state_address
    if start < 0:
        return 0
    stop = ceil_div(start + tensor.size_bytes, c.LINE)
    lines = simulation.machine.lines_read[start // c.LINE : stop]
    return int(np.count_nonzero(lines))
