"""What the chips of a run share, and how much they have used the links."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...targets import Target
from ..engine import records
from ..reports.report import TaskLabel


class Links:
    def __init__(self, chips: int, cores: int, simulates_all: bool):
        """Without `simulates_all`, chip 0 stands for all."""
        self.chips = chips
        self.simulates_all = simulates_all
        self.mailboxes = records.Mailbox.zeros(chips if simulates_all else 1, cores, chips)
        self.paths = np.zeros((chips, chips))
        self.ports = np.zeros((2, chips))


def busiest_link_us(machine: records.Machine, target: Target) -> float:
    """For how long a chip's own transfers have kept its busiest link or port busy."""
    network = target.network
    moved = machine.link_bytes
    own_package = int(machine.progress["chip_number"][0]) // network.package_chips
    chips = range(moved.shape[1])
    is_near = np.array([chip // network.package_chips == own_package for chip in chips])
    nanoseconds = (
        moved[:, is_near].max() / network.package_gb_per_s,
        moved[:, ~is_near].max(initial=0) / network.pair_gb_per_s,
        moved[:, ~is_near].sum(axis=1).max() / network.port_gb_per_s,
    )
    return float(max(nanoseconds)) / 1e3


def exposed_cycles(tasks: Any, labels: Sequence[TaskLabel]) -> float:
    """The time in which a kernel that communicates runs, and no other kernel does."""
    kernels = np.array([label.is_on_cores and not label.has_calls for label in labels], bool)
    kernels &= np.isfinite(tasks["start"])
    computes = kernels & ~np.array([label.communicates for label in labels], bool)
    return _covered_cycles(tasks[kernels]) - _covered_cycles(tasks[computes])


def _covered_cycles(tasks: Any) -> float:
    ordered = tasks[np.argsort(tasks["start"])]
    reached = np.maximum.accumulate(ordered["end"])
    starts = np.maximum(ordered["start"], np.r_[0.0, reached[:-1]][: len(ordered)])
    return float(np.maximum(reached - starts, 0).sum())
