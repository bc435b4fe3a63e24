"""What each pipe of each core did during one run, in bounded memory. Times are cycles."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..dialects.aicore import Pipe, Unit
from ..dialects.common.diagnostics import place
from ..dialects.common.elements import Array
from ..targets import Target
from .decode import Code
from .engine import codes as c
from .engine import instruction_set as isa
from .engine.records import Machine, Occupancy
from .report import TaskLabel

MAX_DETAIL = 200_000
"""A run with more entries than this is summarised."""
_SHARE_OF_ONE_KERNEL = 8
SUMMARY = -2
"""The site of an entry that stands for many. It starts with the first, and lasts as long as all."""
_BATCH = 2**16
_PIPES = list(Pipe)
_WAITS = {
    isa.WAIT_FLAG: isa.SET_FLAG,
    isa.WAIT_CROSS: isa.SET_CROSS,
    isa.WAIT_EVENT: isa.NOTIFY,
    isa.WAIT_COUNTER: isa.RAISE_COUNTER,
}


class Timeline:
    """A short run keeps every instruction. A long one keeps those of its first block, and once
    that is too much, only for kernels that it has not seen. All the rest goes into summaries."""

    def __init__(self, limit: int = MAX_DETAIL):
        self.limit = limit
        self._clear()

    def _clear(self) -> None:
        self.count = 0
        self.is_summarised = False
        self._pending: list[Array] = []
        self._kept: list[Array] = []
        self._pending_count = 0

    def start(
        self, target: Target, code: Code, machine: Machine, labels: Sequence[TaskLabel]
    ) -> None:
        self._clear()  # A timing run may start again, with all its chips.
        self.target = target
        self.code = code
        self.labels = labels
        self.tasks: Any = machine.tasks
        self.units = machine.cores["unit"]
        self.indices = machine.cores["index"]
        self.opcodes = np.append(code.sites["opcode"], [isa.COPY, isa.COPY])
        """By site. Scalar runs and summaries, whose sites are negative, count as work."""
        width = np.where(self.units == c.VECTOR, target.chip.vector_cores_per_cube, 1)
        self.in_first_block: Array = self.indices < width
        shape = len(labels), len(self.units), c.PIPES
        self._first = np.full(shape, np.inf)
        self._busy = np.zeros(shape)
        self._room = np.full(len(labels), -1)
        self._names_seen: set[str] = set()
        self._kept_count = 0
        self.is_whole = np.ones(len(labels), bool)
        """For each task: whether its first block has no summaries."""

    def add(self, entries: Array) -> None:
        self._pending.append(entries.copy())
        self.count += len(entries)
        self._pending_count += len(entries)
        if self.count > self.limit and self._pending_count >= _BATCH:
            self._summarise()

    def finish(self, scalar_runs: Array) -> None:
        last = scalar_runs[scalar_runs["end"] > scalar_runs["start"]]
        last["issued"] = last["busy_from"] = last["start"]
        last["done"] = last["end"]
        self.add(last)
        if self.count > self.limit:
            self._summarise()
        where = np.nonzero(self._busy)
        summaries = Occupancy.zeros(len(where[0]))
        summaries["task"], summaries["core"], summaries["pipe"] = where
        summaries["site"] = SUMMARY
        summaries["start"] = summaries["busy_from"] = self._first[where]
        summaries["done"] = summaries["end"] = self._first[where] + self._busy[where]
        self.entries: Array = np.concatenate([*self._kept, *self._pending, summaries])
        """Each set comes before its waits."""
        self._kept = []
        self._pending = []

    def _summarise(self) -> None:
        entries = np.concatenate([Occupancy.zeros(0), *self._pending])
        self._pending = []
        self._pending_count = 0
        self.is_summarised = True
        keeps = self.in_first_block[entries["core"]]
        tasks = entries["task"]
        for task in np.unique(tasks[keeps]):
            own = np.flatnonzero(keeps & (tasks == task))
            if self._room[task] < 0:
                self._room[task] = self._room_for(self.labels[int(task)])
            room = min(len(own), int(self._room[task]))
            keeps[own[room:]] = False
            self._room[task] -= room
            self._kept_count += room
            self.is_whole[task] &= room == len(own)
        self._kept.append(entries[keeps])
        rest = entries[~keeps & (entries["done"] > entries["busy_from"])]
        where = np.ravel_multi_index((rest["task"], rest["core"], rest["pipe"]), self._busy.shape)
        np.minimum.at(self._first.reshape(-1), where, rest["busy_from"])
        np.add.at(self._busy.reshape(-1), where, rest["done"] - rest["busy_from"])

    def _room_for(self, label: TaskLabel) -> int:
        is_new = label.name not in self._names_seen
        self._names_seen.add(label.name)
        budget = self.limit if is_new else self.limit // 2
        return self.limit // _SHARE_OF_ONE_KERNEL * (self._kept_count < budget)

    @property
    def note(self) -> str | None:
        """Says what a long run leaves out."""
        if not self.is_summarised:
            return None
        part = (
            "" if self.is_whole.all() else ", for the first kernels and the start of each new one"
        )
        return (
            f"This run has {self.count:,} entries, more than {self.limit:,}, so it is summarised: "
            f"only the first block has single instructions{part}. Elsewhere one span for each "
            "kernel and pipe starts with its first instruction and is as long as all together."
        )

    def is_work(self, entries: Array) -> Array:
        """False for sets, waits and barriers."""
        return ~isa.IS_SYNC[self.opcodes[entries["site"]]]

    def core_name(self, core: int) -> str:
        unit = list(Unit)[int(self.units[core])]
        if unit is Unit.CUBE and self.target.features.combined_core:
            return f"core {self.indices[core]}"
        return f"{unit} {self.indices[core]}" if unit.is_core else str(unit)

    def cores_by_block(self) -> list[int]:
        """Each cube core, followed by its vector cores."""
        width = np.where(self.units == c.VECTOR, self.target.chip.vector_cores_per_cube, 1)
        return np.lexsort((self.units, self.indices // width, self.units > c.VECTOR)).tolist()

    @staticmethod
    def pipe_name(pipe: int) -> str:
        return str(_PIPES[pipe])

    def site_name(self, site: int) -> str:
        if site < 0:
            return "scalar code" if site == c.SCALAR_RUN else "summary"
        name = self.code.operations[site].name.removeprefix("aicore.")
        return "end" if name == "kernel" else name

    def site_place(self, site: int) -> str:
        return place(self.code.operations[site]) if site >= 0 else ""

    def arrows(self) -> Iterator[tuple[int, int]]:
        """The entry of a set and that of its wait. Where many cores meet, a core's wait is joined
        to its own set and to the last one. A wait for a counter is joined to the last raise."""
        entries = self.entries
        chosen = np.flatnonzero(~self.is_work(entries))
        columns = (entries[name][chosen].tolist() for name in ("link", "core", "start"))
        opcodes = self.opcodes[entries["site"][chosen]].tolist()
        sets: dict[tuple[int, int], dict[int, tuple[float, int]]] = {}
        for number, opcode, link, core, time in zip(
            chosen.tolist(), opcodes, *columns, strict=True
        ):
            if opcode in _WAITS.values():
                senders = sets.setdefault((opcode, link), {})
                if core in senders:
                    senders.clear()
                senders[core] = time, number
            elif opcode in _WAITS and (senders := sets.get((_WAITS[opcode], link))):
                own = senders.get(core)
                sources = senders.values() if own is None else {own, max(senders.values())}
                if opcode == isa.WAIT_COUNTER:
                    sources = [max(senders.values())]
                yield from ((source, number) for fired, source in sorted(sources) if fired <= time)
                if opcode == isa.WAIT_FLAG:
                    senders.clear()
