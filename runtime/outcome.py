"""Turns a finished simulation into its report."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from xdsl.dialects import func

from ..dialects import aicore, model
from ..dialects.aicore.streams import ON_HOST
from ..targets.loader import digest_of_constants
from .engine import codes as c
from .program.host import Schedule
from .reports.bottleneck import find_bottleneck
from .reports.bounds import hbm_bound_us, needed_work
from .reports.report import Report, TaskLabel, busy_shares, kernel_rows
from .simulation import Simulation
from .state.links import busiest_link_us, exposed_cycles


@dataclass(frozen=True)
class Outcome:
    """What a simulation has counted."""

    tasks: Any
    """The engine's record of each task."""
    labels: Sequence[TaskLabel]
    cycles: float
    compulsory_lines: int
    """The lines of inputs and weights that were read."""

    @staticmethod
    def of(simulation: Simulation) -> "Outcome":
        machine = simulation.machine
        labels = [task.label for task in simulation.tasks]
        lines = int(machine.progress["compulsory_lines"][0])
        return Outcome(machine.tasks, labels, simulation.cycles, lines)


def make_report(
    simulation: Simulation,
    schedule: Schedule,
    function: func.FuncOp,
    cache: str,
    outcome: Outcome | None = None,
) -> Report:
    """`outcome` stands for the simulation's own, if that left some of the schedule out."""
    outcome = outcome or Outcome.of(simulation)
    target = simulation.target
    memory = simulation.memory
    tasks = outcome.tasks
    labels = outcome.labels
    clock_mhz = target.chip.clock_mhz
    time_us = outcome.cycles / clock_mhz

    def total(name: str) -> int:
        return int(tasks[name].sum())

    def mean_us(name: str) -> float:
        return float(tasks[name].sum()) / max(sum(simulation.max_cores), 1) / clock_mhz

    needed_cycles = useful_cycles = float(tasks["cube_cycles"].sum())
    read_bytes = outcome.compulsory_lines * c.LINE
    stated = [op for op in function.body.ops if isinstance(op, model.WorkOp)]
    if stated:
        # The program may do work that a mask hides, which another compilation would skip.
        work = needed_work(stated, schedule.dimensions, target)
        needed_cycles = min(needed_cycles, work.minimum_cube_cycles)
        useful_cycles = min(useful_cycles, work.maximum_cube_cycles)
        given_bytes = memory.code_address - memory.state_address
        read_bytes = min(read_bytes, max(given_bytes - work.skippable_bytes, 0))
    cube_us = needed_cycles / target.chip.cube_cores / clock_mhz
    useful_us = useful_cycles / target.chip.cube_cores / clock_mhz
    hbm_us = hbm_bound_us(target, read_bytes, memory.output_bytes, cache == "warm")

    # An extrapolated run has simulated only some of its transfers.
    simulated_bytes = int(simulation.machine.tasks["link_bytes"].sum())
    link_us = (
        busiest_link_us(simulation.machine, target) * total("link_bytes") / max(simulated_bytes, 1)
    )

    rows = kernel_rows(tasks, labels, target)
    bottleneck, bottleneck_share = find_bottleneck(tasks, labels, outcome.cycles, target)
    in_order = [x.op for x in schedule.launches if isinstance(x.op, aicore.TaskOp)]
    return Report(
        time_us=time_us,
        bound_us=max(cube_us, hbm_us),
        launches=len(schedule.launches) - len(in_order),
        instructions=total("instructions"),
        gm_bytes=total("gm_bytes"),
        hbm_bytes=total("hbm_bytes"),
        workspace_bytes=memory.workspace_bytes,
        cube_utilization=useful_us / time_us if time_us else 0.0,
        icache_misses=total("icache_misses"),
        pipes=busy_shares(tasks["busy"].sum(axis=0), outcome.cycles, simulation.max_cores),
        kernels=[row for row in rows if aicore.Unit(row.unit).is_core],
        bound_by="cube" if cube_us > hbm_us else "hbm",
        macs=total("macs"),
        flag_sets=total("sets"),
        pipe_barriers=total("barriers"),
        target=target.name,
        cache=cache,
        dims=dict(schedule.dimensions),
        race_check="clean" if simulation.race_check is not None else "skipped",
        values="all",
        tasks=[row for row in rows if not aicore.Unit(row.unit).is_core],
        barrier_wait_us=mean_us("barrier_wait"),
        fetch_wait_us=mean_us("fetch_wait"),
        hbm_idle_us=max(time_us - float(tasks["hbm_cycles"].sum()) / clock_mhz, 0.0),
        host_trips=sum(task.timing.data == ON_HOST for task in in_order),
        code_bytes=simulation.code.size_bytes,
        bottleneck=bottleneck,
        bottleneck_share=bottleneck_share,
        memory=memory.report,
        target_digest=digest_of_constants(target),
        exposed_communication_us=exposed_cycles(tasks, labels) / clock_mhz,
        link_bytes=total("link_bytes"),
        link_utilization=min(link_us / time_us, 1.0) if time_us else 0.0,
    )
