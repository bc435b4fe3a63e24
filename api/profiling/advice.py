"""Says what bounds a kernel, by how much, and what to try."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from ...dialects import aicore
from ...runtime.bottleneck import find_bottleneck
from ...runtime.engine import codes as c
from ...runtime.report import cores_of
from .critical_path import critical_path
from .runs import KernelRun

Bound = Literal[
    "hbm",
    "l2",
    "requests-in-flight",
    "cube",
    "vector",
    "scalar",
    "transfers",
    "bank-conflicts",
    "no-double-buffering",
    "latency",
    "waiting",
]
_SATURATED = 0.75
_WORTH_MENDING = 0.15
_LARGE_SHARE = 0.35
_FEW_TRIPS = 3


@dataclass(frozen=True)
class Advice:
    """For all runs of one kernel. The slowest run that has a critical path stands for them."""

    kernel: str
    nodes: list[str]
    runs: int
    time_us: float
    """Of all runs together."""
    bound: Bound
    share: float
    """The part of the kernel's time that the bound accounts for."""
    finding: str
    remedy: str
    path: dict[str, float]
    """The critical path's shares: each pipe, `latency`, and `waiting` for anything outside."""


def advise(runs: Sequence[KernelRun]) -> list[Advice]:
    """The kernel that takes most of the run comes first."""
    groups: dict[str, list[KernelRun]] = {}
    for run in runs:
        if run.is_on_cores and run.row.time_us > 0:
            groups.setdefault(run.row.name, []).append(run)
    found: list[Advice] = []
    for name, group in groups.items():
        run = max(group, key=lambda run: (len(run.first_block) > 0, run.row.time_us))
        case = _Case(run)
        total = sum(other.row.time_us for other in group)
        found.append(Advice(name, run.row.nodes, len(group), total, *case.diagnose(), case.shares))
    return sorted(found, key=lambda advice: -advice.time_us)


class _Case:
    def __init__(self, run: KernelRun):
        self.run = run
        self.row = run.row
        self.target = run.timeline.target
        self.path = critical_path(run.first_block, float(run.counters["start"]))
        self.cycles = self.target.cycles(run.row.time_us)

    @cached_property
    def shares(self) -> dict[str, float]:
        timeline = self.run.timeline
        path = self.path
        if not path.cycles:
            return dict(self.row.pipes)
        # The start of a long kernel stands for all of it.
        whole = max(path.cycles, self.cycles * timeline.is_whole[self.run.task])
        parts = {timeline.pipe_name(pipe): cycles for pipe, cycles in sorted(path.busy.items())}
        parts |= {"latency": path.latency, "waiting": path.waiting + whole - path.cycles}
        return {name: float(cycles / whole) for name, cycles in parts.items() if cycles > 0}

    def share(self, *names: str) -> float:
        return sum(self.shares.get(name, 0.0) for name in names)

    def busy_share(self, counter: str) -> float:
        return min(float(self.run.counters[counter]) / self.cycles, 1.0)

    def diagnose(self) -> tuple[Bound, float, str, str]:
        """A shared limit comes first, then what can be mended, then the busiest unit."""
        found = self.bandwidth() or self.scalar() or self.banks() or self.single_buffers()
        found = found or self.requests()
        if found is not None:
            return found
        return max(
            (self.cube(), self.vector(), self.transfers(), self.latency(), self.waiting()),
            key=lambda candidate: candidate[1],
        )

    def bandwidth(self) -> tuple[Bound, float, str, str] | None:
        row = self.row
        hbm = self.busy_share("hbm_cycles")
        l2 = self.busy_share("l2_cycles")
        if hbm >= _SATURATED:
            finding = f"HBM is busy for {hbm:.0%} of the time, with {row.hbm_bytes / 1e6:.1f} MB."
            remedy = (
                "Move fewer bytes: 16-bit storage, quantised weights, or fusion with the "
                "kernels that make and use its tensors."
            )
            return "hbm", hbm, finding, remedy
        if l2 >= _SATURATED:
            finding = (
                f"L2's slices are busy for {l2:.0%} of the time, with {row.gm_bytes / 1e6:.1f} MB."
            )
            remedy = (
                "Use larger tiles, so that each operand is loaded less often, and let cores that "
                "share an operand start at different places in it."
            )
            return "l2", l2, finding, remedy
        return None

    def requests(self) -> tuple[Bound, float, str, str] | None:
        timeline = self.run.timeline
        own = slice(self.run.task, self.run.task + 1)
        bottleneck, share = find_bottleneck(
            timeline.tasks[own], timeline.labels[own], self.cycles, self.target
        )
        # Loads that hide behind other work may wait for their requests at no cost.
        if bottleneck != "requests-in-flight" or self.share("mte2", "latency") < _LARGE_SHARE:
            return None
        finding = (
            f"Loads wait with all their requests in flight for {share:.0%} of the time, while "
            f"HBM is busy for only {self.busy_share('hbm_cycles'):.0%}."
        )
        unit = "vector" if self.row.unit == "vector" else "cube"
        has_both = self.row.unit in ("mix", "combined")
        kinds = ("cube", "vector") if has_both else (unit,)
        constants = " or ".join(f"transfer.{kind}_requests_in_flight" for kind in kinds)
        remedy = (
            "Load whole lines of 512 bytes, move fewer bytes, or use more cores. In the target, "
            f"raise {constants}."
        )
        return "requests-in-flight", share, finding, remedy + self.more_cores(unit)

    def scalar(self) -> tuple[Bound, float, str, str] | None:
        if (share := self.share("s")) < _LARGE_SHARE:
            return None
        finding = f"Scalar code and the issue of instructions are {share:.0%} of the critical path."
        remedy = (
            "Give each instruction more work with larger tiles, and fix sizes at compile time so "
            "that less is computed in the loop."
        )
        return "scalar", share, finding, remedy

    def banks(self) -> tuple[Bound, float, str, str] | None:
        busy = sum(float(self.run.busy_cycles(unit)[c.V]) for unit in (c.CUBE, c.VECTOR))
        lost = float(self.run.counters["bank_cycles"]) / max(busy, 1.0)
        if (share := lost * self.share("v")) < _WORTH_MENDING:
            return None
        finding = (
            f"Bank conflicts take {lost:.0%} of the vector pipe's time, and {share:.0%} of the "
            "critical path."
        )
        remedy = (
            "Start the two sources of an instruction an odd multiple of 256 bytes apart, put its "
            f"result in another {self.target.vector.bank_span_bytes // 1024} KiB of UB, and pad "
            "rows that are walked with a stride."
        )
        return "bank-conflicts", share, finding, remedy

    def single_buffers(self) -> tuple[Bound, float, str, str] | None:
        work = self.run.first_block
        operations = self.run.timeline.code.operations
        loads = work[work["pipe"] == c.MTE2]
        if not len(loads):
            return None
        sites, trips = np.unique(loads["site"], return_counts=True)
        looped = [operations[int(site)].operands[0].owner for site in sites[trips >= _FEW_TRIPS]]
        if not looped or any(isinstance(op, aicore.BufferOp) and op.rotation for op in looped):
            return None
        tracks = np.bincount(work["core"] * c.PIPES + work["pipe"], work["end"] - work["start"])
        idle = 1 - float(tracks.max()) / (max(self.path.cycles - self.path.waiting, 1.0))
        if (share := idle * (1 - self.share("waiting"))) < _WORTH_MENDING:
            return None
        finding = (
            f"Loads and work take turns: even the busiest pipe idles for {share:.0%} of the time, "
            "and the loop's buffers have one slot."
        )
        remedy = "Give the buffers two slots: turn double-buffer on, or halve the tile for room."
        return "no-double-buffering", share, finding, remedy

    def more_cores(self, unit: str) -> str:
        used = cores_of(self.row.unit, self.row.blocks, self.target)[unit == "vector"]
        maximum = self.target.max_blocks(unit)
        return f" It uses {used} of {maximum} {unit} cores." if 0 < 4 * used < 3 * maximum else ""

    def cube(self) -> tuple[Bound, float, str, str]:
        share = self.share("m")
        busy = max(float(self.run.busy_cycles(c.CUBE)[c.M]), 1.0)
        useful = float(self.run.counters["cube_cycles"]) / busy
        finding = (
            f"The cube is {share:.0%} of the critical path, and {useful:.0%} of that is useful."
        )
        remedy = (
            "Multiply in a narrower type: f16 for f32, or quantise to w8a8."
            if useful >= _SATURATED
            else "Make the tiles' sides multiples of 16, and deeper, so that less is padding."
        )
        return "cube", share, finding, remedy + self.more_cores("cube")

    def vector(self) -> tuple[Bound, float, str, str]:
        share = self.share("v")
        remedy = (
            "Use fewer vector instructions, such as GELU's tanh form, or fuse it into a matmul."
        )
        finding = f"The vector pipe is {share:.0%} of the critical path."
        return "vector", share, finding, remedy + self.more_cores("vector")

    def transfers(self) -> tuple[Bound, float, str, str]:
        names = ("mte1", "mte2", "mte3", "fix")
        share = self.share(*names)
        pipe = max(names, key=self.share)
        finding = f"One core's transfers, mostly {pipe}, are {share:.0%} of the critical path."
        remedy = (
            "Use squarer tiles, so that each operand goes to L0 less often."
            if pipe == "mte1"
            else "Move longer rows that start on multiples of 512 bytes, or reuse larger tiles."
        )
        unit = "vector" if self.row.unit == "vector" else "cube"
        return "transfers", share, finding, remedy + self.more_cores(unit)

    def latency(self) -> tuple[Bound, float, str, str]:
        share = self.share("latency")
        finding = f"Waiting for the results of short instructions is {share:.0%} of the path."
        return "latency", share, finding, "Use larger tiles, or fuse it with a neighbour."

    def waiting(self) -> tuple[Bound, float, str, str]:
        share = self.share("waiting")
        finding = (
            f"Its first block waits {share:.0%} of the time for a launch, code or other cores."
        )
        remedy = "Fuse it with a neighbour, keep superkernel on, or try fewer cores."
        return "waiting", share, finding, remedy
