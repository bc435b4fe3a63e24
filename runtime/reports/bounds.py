"""A lower bound on the time of a run, from the work that its model needs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ...dialects.common import sizes
from ...dialects.model import WorkOp
from ...targets import Target


@dataclass(frozen=True)
class NeededWork:
    """What a module's `model.work` operations add up to, for the sizes of one run."""

    minimum_cube_cycles: float
    maximum_cube_cycles: float
    """The two differ by the work that a mask may hide, if the mask is data."""
    skippable_bytes: int
    """Of inputs and weights that a mask hides, or may hide."""


def needed_work(ops: Sequence[WorkOp], dimensions: Mapping[str, int], target: Target) -> NeededWork:
    minimum = maximum = 0.0
    skippable_bytes = 0
    for op in ops:
        macs, rows, keys, key_bytes = (sizes.evaluate(size, dimensions) for size in op.counts.data)
        pairs, seen_keys = _unmasked(op, rows, keys, dimensions)
        cycles = macs * pairs / target.cube.macs_per_cycle(op.element.data)
        maximum += cycles
        if op.at_most is None:
            minimum += cycles
            skippable_bytes += key_bytes * (keys - seen_keys)
        else:
            skippable_bytes += key_bytes * keys
    return NeededWork(minimum, maximum, skippable_bytes)


def _unmasked(op: WorkOp, rows: int, keys: int, dimensions: Mapping[str, int]) -> tuple[int, int]:
    """How many pairs of a row and a key the limits leave, and how many keys some row sees."""
    if not op.limits.data or rows == 0:
        return rows * keys, keys
    row = np.arange(rows)
    starts = np.zeros(rows, np.int64)
    stops = np.full(rows, keys)
    for limit in op.limits:
        constant, per_row, per_key = (sizes.evaluate(size, dimensions) for size in limit.data)
        slack = constant + per_row * row
        if per_key > 0:
            starts = np.maximum(starts, -slack)
        else:
            stops = np.minimum(stops, slack + 1)
    stops = np.maximum(stops, starts)
    order = np.argsort(starts)
    starts = starts[order]
    stops = stops[order]
    reached = np.maximum.accumulate(np.concatenate([[0], stops[:-1]]))
    newly_seen = np.maximum(stops - np.maximum(starts, reached), 0)
    return int((stops - starts).sum()), int(newly_seen.sum())


def hbm_bound_us(target: Target, read_bytes: int, written_bytes: int, warm: bool) -> float:
    """What no schedule can keep from HBM. Results may stay in L2, as may a warm run's inputs."""
    room = target.memory.l2_bytes
    bandwidth = target.bandwidth
    reads = max(read_bytes - room, 0) if warm else read_bytes
    writes = max(written_bytes - room, 0)
    return (reads / bandwidth.hbm_read_gb_per_s + writes / bandwidth.hbm_write_gb_per_s) / 1e3
