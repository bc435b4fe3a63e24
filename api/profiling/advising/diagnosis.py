"""Says what bounds one run of a kernel, from its counters and its part of the critical path."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from ....dialects import aicore
from ....dialects.common.elements import Array
from ....dialects.common.traversal import repeats
from ....runtime.engine import codes as c
from ....runtime.recording.entries import CAUSES, LATENCY, LINK
from ....runtime.reports.bottleneck import find_bottleneck
from ....runtime.reports.report import cores_of
from ..runs import KernelRun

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
    "link",
    "waiting",
]
_SATURATED = 0.75
_WORTH_MENDING = 0.15
_LARGE_SHARE = 0.35
_FEW_TRIPS = 2
_TRANSFERS = ("mte1", "mte2", "mte3", "fix")
_PARTS: dict[Bound, tuple[str, ...]] = {
    "scalar": ("s",),
    "cube": ("m",),
    "vector": ("v",),
    "transfers": _TRANSFERS,
    "latency": ("latency",),
    "link": ("link",),
    "waiting": ("waiting",),
}


@dataclass(frozen=True)
class Finding:
    bound: Bound
    share: float
    text: str
    by_hand: str
    """What the author of a kernel would change."""
    in_target: str = ""
    """What a designer of the chip would."""


@dataclass(frozen=True)
class Diagnosis:
    finding: Finding
    path: dict[str, float]
    bank_share: float
    """The part of the time that conflicts between banks take."""
    idle_share: float
    """The part in which even the busiest pipe idles, if the loop's loads have only one slot."""
    used_cores: int
    max_cores: int


def diagnose(run: KernelRun) -> Diagnosis:
    """A shared limit comes first, then what can be mended, then the busiest unit."""
    case = _Case(run)
    finding = case.bandwidth() or case.scalar() or case.banks() or case.one_slot()
    finding = finding or case.requests() or case.largest()
    row = run.row
    unit = "vector" if row.unit == "vector" else "cube"
    used = cores_of(row.unit, row.blocks, case.target)[unit == "vector"]
    maximum = case.target.max_blocks(unit)
    return Diagnosis(finding, case.shares, case.bank_share(), case.idle_share(), used, maximum)


def path_shares(path_us: Array, whole_us: float) -> dict[str, float]:
    """From the times by cause. All that is not a pipe, a latency or a link counts as waiting."""
    causes = (*range(LATENCY + 1), LINK)
    shares = {CAUSES[cause]: float(path_us[cause]) / whole_us for cause in causes}
    shares["waiting"] = 1 - sum(shares.values())
    return {name: share for name, share in shares.items() if share > 1e-9}


def largest_part(shares: dict[str, float]) -> tuple[Bound, float]:
    sums: dict[Bound, float] = {
        bound: sum(shares.get(x, 0.0) for x in names) for bound, names in _PARTS.items()
    }
    return max(sums.items(), key=lambda entry: entry[1])


@lru_cache(maxsize=64)
def _code_of(kernel: aicore.KernelOp) -> tuple[int, bool]:
    """How many instructions it has, and whether its loops load only into buffers of one slot."""
    instructions = [op for op in kernel.walk() if isinstance(op, aicore.Instruction)]
    loads = [op for op in instructions if op.pipe is aicore.Pipe.MTE2 and op.operands]
    goals = [op.operands[0].owner for op in loads if op.parent and repeats(op.parent)]
    buffers = [op for op in goals if isinstance(op, aicore.BufferOp)]
    return len(instructions), bool(buffers) and not any(buffer.rotation for buffer in buffers)


class _Case:
    def __init__(self, run: KernelRun):
        self.run = run
        self.row = run.row
        self.target = run.timeline.target
        self.cycles = max(self.target.cycles(run.row.time_us), 1.0)
        on_path_us = float(run.path_us.sum())
        if 2 * on_path_us >= run.row.time_us > 0:
            self.whole = "the critical path"
            self.shares = path_shares(run.path_us, max(on_path_us, run.row.time_us))
        else:
            # The path mostly passes this run by, so its busiest pipe stands in.
            self.whole = "its time"
            busiest, share = max(run.row.pipes.items(), key=lambda entry: entry[1])
            self.shares = {busiest: share, "waiting": 1 - share}

    def share(self, *names: str) -> float:
        return sum(self.shares.get(name, 0.0) for name in names)

    def busy_share(self, counter: str) -> float:
        return min(float(self.run.counters[counter]) / self.cycles, 1.0)

    def bandwidth(self) -> Finding | None:
        row = self.row
        hbm = self.busy_share("hbm_cycles")
        l2 = self.busy_share("l2_cycles")
        if hbm >= _SATURATED:
            text = f"HBM is busy for {hbm:.0%} of the time, with {row.hbm_bytes / 1e6:.1f} MB."
            return Finding("hbm", hbm, text, "Only moving fewer bytes would help.")
        if l2 >= _SATURATED:
            text = (
                f"L2's slices are busy for {l2:.0%} of the time, with {row.gm_bytes / 1e6:.1f} MB."
            )
            by_hand = (
                "Use larger tiles, so that each operand is loaded less often, and let cores that "
                "share an operand start at different places in it."
            )
            return Finding("l2", l2, text, by_hand)
        return None

    def requests(self) -> Finding | None:
        timeline = self.run.timeline
        own = slice(self.run.task, self.run.task + 1)
        bottleneck, share = find_bottleneck(
            timeline.tasks[own], timeline.labels[own], self.cycles, self.target
        )
        # Loads that hide behind other work may wait for their requests at no cost.
        if bottleneck != "requests-in-flight" or self.share("mte2", "latency") < _LARGE_SHARE:
            return None
        unit = "vector" if self.row.unit == "vector" else "cube"
        kinds = ("cube", "vector") if self.row.unit in ("mix", "combined") else (unit,)
        constants = " or ".join(f"transfer.{kind}_requests_in_flight" for kind in kinds)
        text = (
            f"Loads wait with all their requests in flight for {share:.0%} of the time, while "
            f"HBM is busy for only {self.busy_share('hbm_cycles'):.0%}."
        )
        by_hand = "Load longer rows, or fewer bytes."
        in_target = f"In the target, raise {constants}."
        return Finding("requests-in-flight", share, text, by_hand, in_target)

    def scalar(self) -> Finding | None:
        if (share := self.share("s")) < _LARGE_SHARE:
            return None
        text = f"Scalar code and the issue of instructions are {share:.0%} of {self.whole}."
        return Finding("scalar", share, text, "Give each instruction more work with larger tiles.")

    def bank_share(self) -> float:
        busy = sum(float(self.run.busy_cycles(unit)[c.V]) for unit in (c.CUBE, c.VECTOR))
        return float(self.run.counters["bank_cycles"]) / max(busy, 1.0) * self.share("v")

    def banks(self) -> Finding | None:
        if (share := self.bank_share()) < _WORTH_MENDING:
            return None
        text = f"Bank conflicts in UB are {share:.0%} of {self.whole}."
        by_hand = (
            "Start the two sources of an instruction an odd multiple of 256 bytes apart, put its "
            f"result in another {self.target.vector.bank_span_bytes // 1024} KiB of UB, and pad "
            "rows that are walked with a stride."
        )
        return Finding("bank-conflicts", share, text, by_hand)

    def idle_share(self) -> float:
        instructions, has_one_slot = _code_of(self.run.op)
        # A second slot helps only a loop that goes round a few times.
        loops = self.row.instructions >= _FEW_TRIPS * instructions * self.row.blocks
        if not (has_one_slot and loops):
            return 0.0
        return max(1 - max(self.row.pipes.values()) - self.share("waiting"), 0.0)

    def one_slot(self) -> Finding | None:
        if (share := self.idle_share()) < _WORTH_MENDING:
            return None
        text = (
            f"Loads and work take turns, which costs {share:.0%} of the time, since the loop's "
            "buffers have one slot."
        )
        by_hand = "Give the buffers two slots, with a smaller tile if there is no room."
        return Finding("no-double-buffering", share, text, by_hand)

    def largest(self) -> Finding:
        busy = max(float(self.run.busy_cycles(c.CUBE)[c.M]), 1.0)
        useful = float(self.run.counters["cube_cycles"]) / busy
        pipe = max(_TRANSFERS, key=self.share)
        for_cube = "Make the tiles' sides multiples of 16, and deeper, so that less is padding."
        if useful >= _SATURATED:
            for_cube = "Only a narrower type would help."
        for_transfers = "Move longer rows, or reuse larger tiles."
        if pipe == "mte1":
            for_transfers = "Use squarer tiles, so that each operand goes to L0 less often."
        texts: dict[Bound, tuple[str, str]] = {
            "scalar": ("Scalar code is", "Give each instruction more work with larger tiles."),
            "cube": (f"The cube, {useful:.0%} of whose work is useful, is", for_cube),
            "vector": ("The vector pipe is", "Use fewer vector instructions."),
            "transfers": (f"Transfers, mostly on {pipe}, are", for_transfers),
            "latency": (
                "Waiting for the results of loads and other instructions is",
                "Use larger tiles, or keep more loads under way.",
            ),
            "link": ("The links to other chips are", "Send fewer bytes."),
            "waiting": (
                "Waiting for a launch, code or other cores is",
                "Give it more work, or join it with a neighbouring kernel.",
            ),
        }
        bound, share = largest_part(self.shares)
        subject, by_hand = texts[bound]
        return Finding(bound, share, f"{subject} {share:.0%} of {self.whole}.", by_hand)
