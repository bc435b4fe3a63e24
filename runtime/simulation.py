"""One run on the simulated chip: the launches in turn, with their values, check and time."""

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

import numpy as np

from ..dialects.aicore import TaskOp, Unit
from ..dialects.aicore.capacity import check_blocks
from ..dialects.aicore.streams import ON_HOST
from ..dialects.common.elements import Array
from ..targets import Target
from .captures import Captures
from .checks.faults import FaultWriter
from .checks.long_runs import LoopWatch
from .checks.overflows import integer_overflow
from .checks.race_check import RaceCheck
from .engine import codes as c
from .engine.jit import bound
from .engine.records import Capture
from .engine.timing.icache import LAUNCHED
from .engine.timing.sequencer import run_launch
from .engine.values.execution import execute_trace
from .program.decode import UNITS, Code
from .program.host import Launch, Schedule, Tensor
from .program.tasks import Task
from .recording.recorder import Recorder
from .reports.report import cores_of
from .state import chip
from .state.global_memory import GlobalMemory
from .state.links import Links

_STEPS_BETWEEN_PAUSES = 10**6
_STEPS_BETWEEN_WATCHES = 2 * 10**7

OnProgress = Callable[[int, int], None]
"""Is told how many kernels have started, and how many there are."""


class Simulation:
    def __init__(
        self,
        target: Target,
        code: Code,
        memory: GlobalMemory,
        tasks: Sequence[Task],
        caches: chip.Caches,
        links: Links,
        number: int,
        steering_tasks: Collection[int] | None = None,
        race_check: RaceCheck | None = None,
        on_progress: OnProgress | None = None,
        room: list[Array] | None = None,
        recorder: Recorder | None = None,
        captures: Captures | None = None,
    ):
        """`number` is the chip's. With `steering_tasks` it is a timing run, which computes the
        values of only those. `room` is as for `OnChipMemories`."""
        check = race_check is not None
        self.number = number
        self.race_check = race_check
        self.target = target
        self.code = code
        self.memory = memory
        self.caches = caches
        self.on_progress = on_progress
        self.tasks = tasks
        self.machine = machine = chip.new_machine(
            target, code, memory, len(tasks), caches, links, number
        )
        computed_tasks = range(len(tasks)) if steering_tasks is None else steering_tasks
        machine.tasks["computes_values"][list(computed_tasks)] = 1
        self.values = None
        if computed_tasks:
            room = [] if room is None else room
            copies = captures.start(tasks, machine.tasks, memory) if captures else Capture.zeros(0)
            finds_overflows = steering_tasks is None
            # A timing run has too few values to tell which bytes are defined.
            tracks_bytes = check and steering_tasks is None
            self.values = chip.OnChipMemories(
                target, machine, tracks_bytes, finds_overflows, room, copies
            )
        machine.progress["keeps_trace"] = bool(computed_tasks) or check
        self.recorder = recorder
        if recorder is not None:
            machine.progress["keeps_recording"] = 1
            recorder.start(number, target, code, machine, [task.label for task in tasks])
        self.run_launch = bound(run_launch, machine)
        self.execute_trace = self.values and bound(
            execute_trace, self.values.state, machine.trace, 0
        )
        self.faults = FaultWriter(code, machine, memory, tasks, number)
        self.cycles = 0.0
        self.next_task = 0
        self.max_cores = [0, 0]
        self.loops = LoopWatch(code, machine)
        self.next_watch = _STEPS_BETWEEN_PAUSES

    def run(self, schedule: Schedule) -> Iterator[float]:
        """Yields the time that it has reached, whenever it must let the other chips catch up."""
        for index, launch in enumerate(schedule.launches):
            self.cycles += self.target.cycles(self.target.launch.gap_us) if index else 0
            self._start(launch)
            yield from self._run_to_end()
            self._finish()
        self.caches.keep_icaches_of(self.machine)

    def check_defined(self, output: Tensor) -> None:
        readers = self.values.state.readers if self.race_check and self.values else None
        if readers is not None and (fault := self.faults.undefined_output(output, readers)):
            raise fault

    def flag_warnings(self) -> list[str]:
        doubts = [self.race_check.state["doubt"]] if self.race_check else []
        return [self.faults.of_all_chips.doubtful_flag(doubt) for doubt in doubts if doubt["kind"]]

    def _start(self, launch: Launch) -> None:
        machine = self.machine
        cores: Any = machine.cores
        cores["active"] = cores["finished"] = cores["program"] = 0
        for state in (machine.signals, machine.counters, machine.words, machine.data_caches):
            state.view(np.uint8).fill(0)
        progress = machine.progress[0]
        kernel = self.code.kernel_of(launch.op)
        progress["launch_task"] = self.next_task
        progress["launch_unit"] = UNITS[kernel.op.unit.data]
        progress["launch_blocks"] = launch.blocks
        if self.recorder is not None:
            cores["last_entry"] = self.recorder.start_launch(self.number, self.next_task)
        delays = [self._start_cores(task) for task in (launch, *launch.beside)]
        active = np.flatnonzero(cores["active"])[::-1]
        machine.ready[: len(active)], progress["ready"] = active, len(active)
        self.cycles += self.target.cycles(delays[0])

    def _start_us(self, launch: Launch, unit: Unit) -> tuple[float, float]:
        """Before the first block starts, and for each block."""
        timing = self.target.launch
        streams = self.target.streams
        if isinstance(launch.op, TaskOp):
            on_host = launch.op.timing.data == ON_HOST
            return streams.host_trip_us if on_host else streams.task_start_us, 0.0
        check_blocks(launch.op, launch.blocks, unit, self.target)
        if unit is Unit.MIX:
            return timing.mix_base_us, timing.mix_per_block_us
        if self.code.kernel_of(launch.op).signals_other_cores:
            # Only a mix launch sets up cross-core flags, even if it starts one kind of core.
            return timing.mix_base_us, timing.per_core_us
        return timing.base_us, timing.per_core_us

    def _start_cores(self, launch: Launch) -> float:
        machine = self.machine
        target = self.target
        kernel = self.code.kernel_of(launch.op)
        unit = kernel.op.unit.data
        base_us, each_us = self._start_us(launch, unit)
        arguments = [self.memory.index[a] if isinstance(a, Tensor) else a for a in launch.arguments]
        machine.registers[:, kernel.parameters] = arguments
        counts = cores_of(unit, launch.blocks, target)
        kinds = (
            zip((Unit.CUBE, Unit.VECTOR), counts, strict=True)
            if unit is Unit.MIX
            else [(unit, sum(counts) if unit.is_core else 1)]
        )
        for kind, count in kinds:
            if not count:
                continue
            first = int(np.argmax(machine.cores["unit"] == UNITS[kind]))
            chosen = machine.cores[first : first + count]
            pc = kernel.entries[kind, False]
            chosen["block_id"], chosen["sub_block_id"] = np.divmod(
                np.arange(count), count // launch.blocks
            )
            chosen["time"] = self.cycles + target.cycles(1.0) * (
                base_us + each_us * (chosen["block_id"] + 1)
            )
            chosen["active"] = chosen["is_ready"] = 1
            chosen["pc"] = pc
            chosen["task"] = self.next_task
            chosen["block_count"] = launch.blocks
            chosen["code_line"] = LAUNCHED
        machine.tasks["start"][self.next_task] = self.cycles
        self.next_task += 1 + len(kernel.calls)
        self.max_cores = [max(pair) for pair in zip(self.max_cores, counts, strict=True)]
        return base_us

    def _run_to_end(self) -> Iterator[float]:
        machine = self.machine
        status = c.PAUSED
        progress = machine.progress[0]
        while status in (c.PAUSED, c.AHEAD):
            progress["pause_at_step"] = progress["steps"] + _STEPS_BETWEEN_PAUSES
            status = self.run_launch(machine)
            self._consume_trace(report_races=status != c.STUCK)
            # This comes before the other faults, since a wrapped index or length may cause them.
            if self.values and (fault := integer_overflow(self.tasks, machine.tasks)):
                raise fault
            if progress["steps"] >= self.next_watch and status == c.PAUSED:
                # A look at every core's loops takes a while, so each comes later than the last.
                self.next_watch = min(
                    4 * progress["steps"], progress["steps"] + _STEPS_BETWEEN_WATCHES
                )
                self.loops.check()
            if self.on_progress is not None:
                self.on_progress(int(np.isfinite(machine.tasks["start"]).sum()), len(machine.tasks))
            if status == c.AHEAD:
                yield float(machine.events["time"][0])
        if status == c.STUCK:
            # A reset that came too early is why a count is never reached.
            if self.race_check and self.race_check.state["misuse"]["kind"] == c.EARLY_RESET:
                raise self.faults.of_all_chips.violation(self.race_check.state["misuse"])
            raise self.faults.deadlock()
        if status == c.FAULTED:
            raise self.faults.violation(progress["fault"])

    def _consume_trace(self, report_races: bool) -> None:
        progress = self.machine.progress[0]
        count = int(progress["traced"])
        progress["traced"] = 0
        self.machine.cores["pending_stop"] = 0
        if self.recorder is not None:
            self.recorder.add(self.number, self.machine.recording[: progress["recorded"]])
            progress["handed_over"] += progress["recorded"]
            progress["recorded"] = 0
        race_check = self.race_check
        if race_check and count and race_check.finds_a_race(self.machine, count) and report_races:
            raise self.faults.of_all_chips.race(race_check.state["race"])
        if self.values and self.execute_trace and count:
            self.execute_trace(self.values.state, self.machine.trace, count)

    def _finish(self) -> None:
        machine = self.machine
        self.cycles = max(self.cycles, float(machine.cores["time"].max()))
        machine.tasks["end"][machine.progress["launch_task"]] = self.cycles
        if self.recorder is not None:
            last = machine.cores[np.argmax(machine.cores["time"])]
            self.recorder.end_launch(self.number, float(last["time"]), int(last["last_entry"]))
        if self.race_check and self.race_check.state["misuse"]["kind"]:
            raise self.faults.of_all_chips.violation(self.race_check.state["misuse"])
        if self.values and self.values.state.hosts[0]["fault"]["kind"]:
            raise self.faults.violation(self.values.state.hosts[0]["fault"])
        if fault := self.faults.leftover_flag() or self.faults.leftover_count():
            raise fault
        machine.expected.fill(0)
        if self.race_check is not None:
            self.race_check.end_launch(self.number)
