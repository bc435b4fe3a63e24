"""What a run measured. Every time in it is simulated."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from ...dialects.aicore import Pipe, Unit
from ...dialects.common.elements import Array
from ...dialects.model.memory import MemoryReport
from ...targets import Target
from ..engine import codes as c
from .summary import report_html

_COUNTS = ("instructions", "gm_bytes", "hbm_bytes", "macs", "vector_operations")

Bottleneck = Literal[
    "hbm", "l2", "requests-in-flight", "s", "v", "m", "mte1", "mte2", "mte3", "fix", "waiting"
]


@dataclass(frozen=True)
class KernelReport:
    """One run of a kernel, from its launch or the end of its wait to its last instruction."""

    name: str
    nodes: list[str]
    unit: str
    blocks: int
    start_us: float
    time_us: float
    instructions: int
    gm_bytes: int
    hbm_bytes: int
    pipes: dict[str, float]
    macs: int = 0
    vector_operations: int = 0


class OwnTime(NamedTuple):
    """The part of `time_us` that counts for one row of kernels, so that no time counts twice."""

    idle_before_us: float
    busy_us: float


def own_times(rows: Sequence[KernelReport]) -> list[OwnTime]:
    """Time in which kernels overlap counts for the one that started first."""
    times = [OwnTime(0.0, 0.0)] * len(rows)
    reached = 0.0
    for index in sorted(range(len(rows)), key=lambda n: rows[n].start_us):
        start = max(rows[index].start_us, reached)
        end = max(rows[index].start_us + rows[index].time_us, reached)
        times[index] = OwnTime(start - reached, end - start)
        reached = end
    return times


@dataclass(frozen=True)
class Report:
    """docs/using.md gives the meaning of each field. They are also the keys of `--json`."""

    time_us: float
    bound_us: float
    launches: int
    instructions: int
    gm_bytes: int
    hbm_bytes: int
    workspace_bytes: int
    cube_utilization: float
    icache_misses: int
    pipes: dict[str, float]
    kernels: list[KernelReport]
    bound_by: Literal["hbm", "cube"]
    macs: int
    flag_sets: int
    pipe_barriers: int
    target: str
    cache: str
    dims: dict[str, int]
    race_check: Literal["clean", "skipped"]
    values: Literal["all", "steering integers only"]
    memory: MemoryReport
    target_digest: str
    tasks: list[KernelReport] = field(default_factory=list[KernelReport])
    barrier_wait_us: float = 0.0
    fetch_wait_us: float = 0.0
    hbm_idle_us: float = 0.0
    host_trips: int = 0
    code_bytes: int = 0
    warnings: list[str] = field(default_factory=list[str])
    assumptions: list[str] = field(default_factory=list[str])
    bottleneck: Bottleneck = "waiting"
    bottleneck_share: float = 0.0
    accuracy: list[str] = field(default_factory=list[str])
    extrapolated: bool = False
    chips: int = 1
    tp: int = 1
    simulated_chips: int = 1
    exposed_communication_us: float = 0.0
    link_bytes: int = 0
    link_utilization: float = 0.0

    @property
    def between_kernels_us(self) -> float:
        """The time in which no kernel runs: barriers, and the launch of a SuperKernel."""
        busy_us = sum(own.busy_us for own in own_times(self.kernels))
        return max(self.time_us - busy_us, 0.0)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def _repr_html_(self) -> str:
        """A notebook shows this."""
        return report_html(self)


@dataclass(frozen=True)
class TaskLabel:
    name: str
    nodes: list[str]
    unit: str
    blocks: int
    has_calls: bool = False
    symbol: str = ""
    communicates: bool = False
    """Whether it waits for peers, or is a vector kernel that uses a window."""

    @property
    def is_on_cores(self) -> bool:
        return Unit(self.unit).is_core

    @property
    def places(self) -> list[str]:
        return [f"node '{node}'" for node in self.nodes] or [f"kernel '{self.name}'"]

    @property
    def description(self) -> str:
        """The kernel and its nodes, for a message."""
        if not self.nodes:
            return f"kernel '{self.name}'"
        noun = "node" if len(self.nodes) == 1 else "nodes"
        names = ", ".join(f"'{node}'" for node in self.nodes)
        return f"kernel '{self.name}' ({noun} {names})"


def busy_shares(busy: Array, cycles: float, cores: Sequence[int]) -> dict[str, float]:
    """For each pipe, its mean over the cores of one kind; of the busier kind if both have it."""
    cube_and_vector = busy.reshape(-1, c.PIPES)[:2]
    shares = cube_and_vector / (np.maximum(cores, 1)[:, None] * max(cycles, 1.0))
    return {
        str(pipe): min(float(share), 1.0)
        for pipe, share in zip(Pipe, shares.max(axis=0), strict=False)
    }


def cores_of(unit: str, blocks: int, target: Target) -> tuple[int, int]:
    """How many cube cores and vector cores."""
    if unit == "mix":
        return blocks, blocks * target.chip.vector_cores_per_cube
    return blocks * (unit in ("cube", "combined")), blocks * (unit == "vector")


def has_row(task: Any, label: TaskLabel) -> bool:
    return not label.has_calls and bool(np.isfinite(task["start"]))


def kernel_rows(tasks: Any, labels: Sequence[TaskLabel], target: Target) -> list[KernelReport]:
    rows: list[KernelReport] = []
    for task, label in zip(tasks, labels, strict=True):
        if not has_row(task, label):
            continue
        cycles = max(float(task["end"] - task["start"]), 0.0)
        counts: Mapping[str, int] = {key: int(task[key]) for key in _COUNTS}
        rows.append(
            KernelReport(
                label.name,
                label.nodes,
                label.unit,
                label.blocks,
                start_us=float(task["start"]) / target.chip.clock_mhz,
                time_us=cycles / target.chip.clock_mhz,
                pipes=busy_shares(task["busy"], cycles, cores_of(label.unit, label.blocks, target)),
                **counts,
            )
        )
    return rows
