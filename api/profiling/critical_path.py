"""The chain of instructions that decided how long a block took."""

from bisect import bisect_left
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from ...dialects.common.elements import Array
from ...runtime.engine import codes as c

_TOLERANCE_CYCLES = 1e-6


@dataclass(frozen=True)
class CriticalPath:
    """Cycles. They add up to the time from the kernel's start to the block's last result."""

    busy: dict[int, float]
    """By pipe."""
    latency: float
    """Between an instruction's leaving its pipe and its result."""
    waiting: float
    """For other cores, for the launch or for code."""

    @property
    def cycles(self) -> float:
        return sum(self.busy.values()) + self.latency + self.waiting


def critical_path(work: Array, since: float) -> CriticalPath:
    """Walk back from the last result to `since`, each time to whatever let the instruction start.

    The simulator starts an instruction at the exact time of its last cause, so the times tell which
    that was: its own issue, its pipe coming free, a result, or a queue's slot coming free.
    """
    busy = defaultdict[int, float](float)
    latency = 0.0
    waiting = 0.0
    work = work[(work["end"] > work["start"]) & (work["done"] > since)]
    work["start"], work["end"] = np.maximum(work["start"], since), np.maximum(work["end"], since)
    work = work[np.argsort(work["start"], kind="stable")]
    if not len(work):
        return CriticalPath(busy, latency, waiting)
    cores, pipes, issued, starts, ends, dones = (
        work[name].tolist() for name in ("core", "pipe", "issued", "start", "end", "done")
    )
    by_result = np.argsort(work["done"], kind="stable")
    results = work["done"][by_result].tolist()
    freed = {key: index for index, key in enumerate(zip(cores, pipes, ends, strict=True))}
    queued = {(cores[i], starts[i]): i for i in range(len(work)) if pipes[i] != c.S}
    scalar = {
        core: np.flatnonzero((work["core"] == core) & (work["pipe"] == c.S)) for core in set(cores)
    }
    scalar_starts = {core: work["start"][own].tolist() for core, own in scalar.items()}

    def issuer(index: int) -> int | None:
        core = cores[index]
        time = starts[index]
        at = bisect_left(scalar_starts[core], time) - 1
        run = int(scalar[core][at]) if at >= 0 else None
        return run if run is not None and ends[run] >= time - _TOLERANCE_CYCLES else None

    def cause(index: int) -> int | None:
        core = cores[index]
        pipe = pipes[index]
        time = starts[index]
        if (before := freed.get((core, pipe, time))) is not None and starts[before] < time:
            return before
        if pipe != c.S and issued[index] == time and (run := issuer(index)) is not None:
            return run
        at = bisect_left(results, time + _TOLERANCE_CYCLES) - 1
        if at >= 0 and results[at] >= time - _TOLERANCE_CYCLES and starts[by_result[at]] < time:
            return int(by_result[at])
        if pipe == c.S and (holder := queued.get((core, time))) is not None:
            return holder
        # A flag that was issued late, or else a signal from another core.
        if pipe != c.S and (run := issuer(index)) is not None:
            return run
        while at >= 0 and starts[by_result[at]] >= time:
            at -= 1
        return int(by_result[at]) if at >= 0 else None

    index = int(by_result[-1])
    time = float(results[-1])
    while index is not None and time > since:
        end = min(ends[index], time)
        done = min(dones[index], time)
        busy[pipes[index]] += end - starts[index]
        latency = latency + done - end
        waiting = waiting + time - done
        time = starts[index]
        index = cause(index)
    return CriticalPath(busy, latency, waiting + time - since)
