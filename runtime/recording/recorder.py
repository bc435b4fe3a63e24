"""Takes the engine's entries as they come, and keeps a bounded amount of them. Times are cycles."""

from collections.abc import Sequence

import numpy as np

from ...dialects.common.elements import Array
from ...targets import Target
from ..engine import codes as c
from ..engine.records import Machine, Occupancy
from ..program.decode import Code
from ..reports.report import TaskLabel
from .critical_path import STEP, LaunchStart, Window, merged, walk
from .entries import ENTRY, NO_SITE, Sites
from .timeline import MAX_DETAIL, Timeline

_BATCH = 2**19
"""So many entries are worked on at once. The critical path may look back over two batches."""
_MAX_STEPS = 2**20
_SHORT_RUN_CYCLES = 50
_CHIPS_THAT_SHARE_A_LIMIT = 8


class Recorder:
    def __init__(self, limit: int = MAX_DETAIL, batch: int = _BATCH):
        """A chip with more than `limit` entries is summarised."""
        self._limit = limit
        self._batch = batch
        self._clear()

    def _clear(self) -> None:
        self.timelines: list[Timeline] = []
        """One for each chip that was simulated."""
        self.path: Array = np.zeros(0, STEP)
        self._launches: list[LaunchStart] = []
        self._ends: dict[int, tuple[float, int | None]] = {}
        """For each chip, when its latest launch ended and with which entry."""
        self._window = Window()
        self._pending: list[list[Array]] = []
        self._pending_count = 0

    def start(
        self, chip: int, target: Target, code: Code, machine: Machine, labels: Sequence[TaskLabel]
    ) -> None:
        if chip == 0:
            self._clear()  # A timing run may start again, with all its chips.
            self._sites = Sites(code)
        limit = self._limit // (_CHIPS_THAT_SHARE_A_LIMIT if chip else 1)
        self.timelines.append(Timeline(chip, target, code, self._sites, machine, labels, limit))
        self._pending.append([])
        self._ends[chip] = 0.0, None
        self._window.entries[chip] = Occupancy.zeros(0)
        self._window.first[chip] = 0

    def start_launch(self, chip: int, task: int) -> int:
        """Returns the id that stands for it."""
        end, entry = self._ends[chip]
        self._launches.append(LaunchStart(chip, task, entry, end))
        return -len(self._launches)

    def end_launch(self, chip: int, time: float, entry: int) -> None:
        self._ends[chip] = time, entry

    def add(self, chip: int, entries: Array) -> None:
        self._pending[chip].append(entries.copy())
        self._pending_count += len(entries)
        if self._pending_count >= self._batch:
            self._settle(self._take_batch())

    def finish(self) -> None:
        self._take_batch()
        time, entry = max(self._ends.values(), key=lambda end: end[0])
        self._extend_path(self._walk(entry, time)[0])
        for timeline in self.timelines:
            timeline.finish()
        self._window = Window()

    @property
    def fullest(self) -> Timeline:
        """Host code may launch more on one chip than on another. This one has the most tasks."""
        return max(self.timelines, key=lambda timeline: len(timeline.labels))

    def path_within(self, limit: int) -> Array:
        """The path with about so many single steps. The later ones are merged."""
        if len(self.path) <= limit:
            return self.path
        return np.concatenate([self.path[:limit], merged(self.path[limit:])])

    def _take_batch(self) -> dict[int, int]:
        """Hand the new entries to the timelines. Returns how many older ones each chip has."""
        window = self._window
        older = {chip: len(entries) for chip, entries in window.entries.items()}
        for chip, pending in enumerate(self._pending):
            window.entries[chip] = np.concatenate([window.entries[chip], *pending])
            pending.clear()
        self._pending_count = 0
        for chip, timeline in enumerate(self.timelines):
            timeline.add(window.entries[chip][older[chip] :], self._with_causes)
        return older

    def _with_causes(self, recorded: Array) -> Array:
        """As `ENTRY`, with the instruction that ended each wait."""
        entries = np.zeros(len(recorded), ENTRY)
        entries[list(recorded.dtype.names or ())] = recorded
        entries["busy"] = (recorded["done"] - recorded["busy_from"]) * self._sites.is_work(recorded)
        entries["by_site"] = NO_SITE
        waits = np.flatnonzero(self._sites.is_wait(recorded) & (recorded["site"] != c.CODE_WAIT))
        ids = recorded["cause"][waits]
        # A wait ends with a set, but what a reader wants is the work that the set followed.
        while len(waits):
            goes_on = np.zeros(len(waits), bool)
            further = ids.copy()
            for chip, found, causes in self._window.find(ids):
                entries["by_chip"][waits[found]] = chip
                for name in ("core", "site", "task"):
                    entries[f"by_{name}"][waits[found]] = causes[name]
                goes_on[found] = ~self._sites.is_work(causes) & (causes["site"] != c.CODE_WAIT)
                # A scalar unit does a little work between a drain and the set that follows it.
                goes_on[found] |= (causes["site"] == c.SCALAR_RUN) & (
                    causes["end"] - causes["start"] < _SHORT_RUN_CYCLES
                )
                further[found] = causes["cause"]
            waits, ids = waits[goes_on], further[goes_on]
        return entries

    def _settle(self, older: dict[int, int]) -> None:
        """Fix the path through the older batch, and drop that batch.

        The paths that lead to different cores' latest entries have as a rule met by then. If not,
        the part that is fixed here leads to the latest entry so far, and the rest joins it in time.
        """
        window = self._window
        latest: list[tuple[float, int]] = []
        for chip, entries in window.entries.items():
            times = entries["done"] * (self.timelines[chip].units[entries["core"]] <= c.VECTOR)
            if len(times):
                position = int(times.argmax())
                latest.append(
                    (
                        float(entries["done"][position]),
                        (window.first[chip] + position) * c.CHIP_IDS + chip,
                    )
                )
        time, id = max(latest)
        steps, ids = self._walk(id, time)
        numbers, chips = np.divmod(ids, c.CHIP_IDS)
        limits = np.zeros(c.CHIP_IDS, np.int64)
        limits[list(older)] = [window.first[chip] + count for chip, count in older.items()]
        settled = np.flatnonzero((ids >= 0) & (numbers < limits[chips]))
        self._extend_path(steps[: settled.max(initial=-1) + 1])
        for chip, count in older.items():
            window.entries[chip] = window.entries[chip][count:]
            window.first[chip] += count

    def _walk(self, id: int | None, time: float) -> tuple[Array, Array]:
        stop = float(self.path["end"][-1]) if len(self.path) else 0.0
        return walk(self._window, self._sites, self._launches, id, time, stop)

    def _extend_path(self, steps: Array) -> None:
        self.path = np.concatenate([self.path, steps])
        if len(self.path) > _MAX_STEPS:
            self.path = self.path_within(_MAX_STEPS // 4)
