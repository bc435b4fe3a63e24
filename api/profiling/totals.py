"""A run's time and traffic by kernel and by layer. Each list adds up to the report's totals."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ...dialects.common.elements import Array
from ...runtime.recording.entries import CAUSES
from ...runtime.recording.recorder import Recorder
from .runs import KernelRun

BETWEEN = "between kernels"
OUTSIDE = "outside the layers"
_COUNTS = ("instructions", "gm_bytes", "hbm_bytes", "link_bytes", "macs")
_LAYER = re.compile(r".*?[./_]\d+(?=[./])")
"""A node's name up to its first index, as in `model.layers.5.mlp` or `/encoder/layer.5/Add`."""


@dataclass(frozen=True)
class Total:
    name: str
    runs: int
    path_us: float
    """The time that the critical path spends there. These add up to the run's time."""
    time_us: float
    """The sum of the runs' own times. Runs may overlap, so it can be more."""
    causes: dict[str, float]
    """`path_us` by what it was spent on."""
    instructions: int
    gm_bytes: int
    hbm_bytes: int
    link_bytes: int
    macs: int


def kernel_of(run: KernelRun) -> str:
    return run.row.name


def layer_of(run: KernelRun) -> str:
    """A kernel that spans two layers counts for the one that has most of its nodes."""
    if not run.is_on_cores:
        return run.row.name
    layers = Counter(found[0] for node in run.row.nodes if (found := _LAYER.match(node)))
    return layers.most_common(1)[0][0] if layers else OUTSIDE


def path_causes(recorder: Recorder) -> Array:
    """The whole critical path's microseconds for each of `CAUSES`."""
    path = recorder.path
    cycles = np.bincount(path["cause"], path["end"] - path["start"], len(CAUSES))
    return cycles / recorder.timelines[0].target.chip.clock_mhz


def totals(
    recorder: Recorder, runs: Sequence[KernelRun], group_of: Callable[[KernelRun], str]
) -> list[Total]:
    """In the order of their first runs. The last is for all that belongs to no run."""
    tasks = recorder.timelines[0].tasks
    groups: dict[str, list[KernelRun]] = {}
    for run in runs:
        groups.setdefault(group_of(run), []).append(run)

    def total(name: str, own: Array, count: int, path_us: Array, time_us: float) -> Total:
        causes = {cause: float(x) for cause, x in zip(CAUSES, path_us, strict=True) if x > 1e-9}
        counts = {key: int(own[key].sum()) for key in _COUNTS}
        return Total(name, count, sum(causes.values()), time_us, causes, **counts)

    found: list[Total] = []
    left_us = path_causes(recorder)
    for name, group in groups.items():
        path_us = np.sum([run.path_us for run in group], axis=0)
        left_us = left_us - path_us
        time_us = sum(run.row.time_us for run in group)
        found.append(total(name, tasks[[run.task for run in group]], len(group), path_us, time_us))
    others = np.delete(tasks, [run.task for run in runs])
    return [*found, total(BETWEEN, others, 0, left_us, float(left_us.sum()))]
