"""Follows the chain of entries that decided how long a run took, from its end to its start."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...dialects.common.elements import Array
from ..engine import codes as c
from .entries import LATENCY, LAUNCH, NO_SITE, UNKNOWN, Sites

STEP: np.dtype[Any] = np.dtype(
    [
        ("start", "f8"),
        ("end", "f8"),
        *((name, "i4") for name in ("cause", "chip", "core", "pipe", "task", "site")),
    ]
)
"""A stretch of the path, in cycles. The steps of a run follow each other without a gap."""


@dataclass(frozen=True)
class LaunchStart:
    """What a launch followed. Its cores' first entries have it as their cause."""

    chip: int
    task: int
    earlier_entry: int | None
    earlier_end: float


class Window:
    """The latest entries of each chip, by their ids."""

    def __init__(self) -> None:
        self.entries: dict[int, Array] = {}
        self.first: dict[int, int] = {}
        """For each chip, the number of its first entry here."""

    def find(self, ids: Array) -> Iterator[tuple[int, Array, Array]]:
        """Each chip with a mask of the ids that are its own and are here, and their entries."""
        numbers, chips = np.divmod(ids, c.CHIP_IDS)
        for chip, entries in self.entries.items():
            positions = numbers - self.first[chip]
            found = (chips == chip) & (positions >= 0) & (positions < len(entries))
            yield chip, found, entries[positions[found]]


def walk(
    window: Window,
    sites: Sites,
    launches: Sequence[LaunchStart],
    id: int | None,
    time: float,
    stop: float,
) -> tuple[Array, Array]:
    """The steps from `stop` to `time`, which that entry ends, and the id of each step's entry."""
    causes = {chip: sites.causes(entries) for chip, entries in window.entries.items()}
    steps: list[tuple[float, ...]] = []
    ids: list[int] = []
    place = (0, 0, 0, 0, NO_SITE)

    def back_to(start: float, cause: int) -> None:
        nonlocal time
        start = max(start, stop)
        if start < time:
            steps.append((start, time, cause, *place))
            ids.append(-1 if id is None else id)
            time = start

    while time > stop and id is not None:
        if id < 0:
            launch = launches[-id - 1]
            place = (launch.chip, place[1], c.S, launch.task, NO_SITE)
            back_to(launch.earlier_end, LAUNCH)
            id = launch.earlier_entry
            continue
        number, chip = divmod(id, c.CHIP_IDS)
        position = number - window.first[chip]
        if position < 0:
            break
        core, pipe, site, task, _, cause, _, since, _, end, done, _ = window.entries[chip][
            position
        ].item()
        place = (chip, core, pipe, task, site)
        back_to(done, UNKNOWN)
        back_to(end, LATENCY)
        back_to(since, causes[chip][position])
        id = cause
    back_to(stop, UNKNOWN)
    return np.array(steps[::-1], STEP), np.array(ids[::-1], np.int64)


def merged(steps: Array) -> Array:
    """One step for each cause within each stay in a task, so that a long path stays small.

    The steps of a stay lose their order and their instructions, but keep their sums.
    """
    stays = np.cumsum(np.r_[False, (np.diff(steps["task"]) != 0) | (np.diff(steps["chip"]) != 0)])
    keys = stays[: len(steps)] * (UNKNOWN + 1) + steps["cause"]
    _, firsts, groups = np.unique(keys, return_index=True, return_inverse=True)
    lengths = np.bincount(groups, steps["end"] - steps["start"])
    result = steps[firsts]
    result["site"] = NO_SITE
    result["end"] = steps["start"][:1] + np.cumsum(lengths)
    result["start"] = result["end"] - lengths
    return result
