"""Finds what bounds a run, from its tasks' counters."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from ...targets import Target
from ..engine import codes as c
from .report import Bottleneck, TaskLabel, busy_shares, cores_of, has_row

_SATURATED = 0.75
"""Transfers wait for HBM or L2 if that is busy for this share of their time."""
_NEARLY_AS_BUSY = 0.85
"""Transfers hide behind a pipe that is busy for this share of their time."""
_STALLED = 0.05
"""Loads lack requests if they can send none for this share of their time."""
_MEMORIES: tuple[Bottleneck, ...] = ("hbm", "l2")
_LOCAL_PIPES: tuple[Bottleneck, ...] = ("s", "v", "m", "mte1")
_GLOBAL_PIPES: tuple[Bottleneck, ...] = ("mte2", "mte3", "fix")


def find_bottleneck(
    tasks: Any, labels: Sequence[TaskLabel], cycles: float, target: Target
) -> tuple[Bottleneck, float]:
    """Returns what bounds these tasks, and the share of `cycles` that it accounts for.

    That is the busiest resource. But a pipe also counts as busy while it waits for global memory,
    so such a pipe gives way to what it waits for, or to the work that it hides behind.
    """
    cycles = max(cycles, 1.0)
    shares = _shares_of_cores(tasks, labels, cycles, target)
    shares["hbm"] = float(tasks["hbm_cycles"].sum()) / cycles
    shares["l2"] = float(tasks["l2_cycles"].sum()) / cycles

    busiest = max(shares, key=shares.__getitem__)
    found = _cause_of(busiest, shares) if busiest in _GLOBAL_PIPES else busiest
    return found, min(shares[found], 1.0)


def _cause_of(pipe: Bottleneck, shares: Mapping[Bottleneck, float]) -> Bottleneck:
    """What keeps a pipe to global memory busy. It is the pipe itself if nothing else is."""
    busy = shares[pipe]
    causes: list[Bottleneck] = []
    for resources, threshold in ((_MEMORIES, _SATURATED), (_LOCAL_PIPES, _NEARLY_AS_BUSY)):
        for resource in resources:
            if shares[resource] >= threshold * busy:
                causes.append(resource)
    if causes:
        return max(causes, key=shares.__getitem__)
    if pipe == "mte2" and shares["requests-in-flight"] >= _STALLED * busy:
        return "requests-in-flight"
    return pipe


def _shares_of_cores(
    tasks: Any, labels: Sequence[TaskLabel], cycles: float, target: Target
) -> dict[Bottleneck, float]:
    """Each kernel adds the mean over its own cores, so one that uses few counts in full."""
    pipes = Counter[str]()
    stalled = 0.0
    working = 0.0
    for task, label in zip(tasks, labels, strict=True):
        cores = cores_of(label.unit, label.blocks, target)
        if not has_row(task, label) or not any(cores):
            continue
        own = busy_shares(task["busy"], cycles, cores)
        pipes.update(own)
        working += max(own.values())
        loading_cycles = float(task["busy"].reshape(-1, c.PIPES)[:, c.MTE2].sum())
        stalled += own["mte2"] * min(float(task["request_wait"]) / max(loading_cycles, 1.0), 1.0)
    shares: dict[Bottleneck, float] = {
        pipe: float(pipes[pipe]) for pipe in _LOCAL_PIPES + _GLOBAL_PIPES
    }
    shares["requests-in-flight"] = stalled
    shares["waiting"] = max(1 - working, 0.0)
    return shares
