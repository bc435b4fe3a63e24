"""What each pipe of each core of one chip did during a run, in bounded memory. Times are cycles."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ...dialects.aicore import Unit
from ...dialects.common.elements import Array
from ...targets import Target
from ..engine import codes as c
from ..engine import instruction_set as isa
from ..engine.records import Machine
from ..program.decode import Code
from ..reports.report import TaskLabel
from .entries import ENTRY, NO_SITE, SUMMARY, Sites

MAX_DETAIL = 200_000
"""A run with more entries than this is summarised."""
_SHARE_OF_ONE_KERNEL = 8
_SETS_OF = {
    isa.WAIT_FLAG: isa.SET_FLAG,
    isa.WAIT_CROSS: isa.SET_CROSS,
    isa.WAIT_EVENT: isa.NOTIFY,
    isa.WAIT_COUNTER: isa.RAISE_COUNTER,
}
_WAITS_FOR_OTHERS = (isa.WAIT_CROSS, isa.WAIT_EVENT, isa.WAIT_COUNTER, isa.WAIT_PEER)


class Timeline:
    """A short run keeps every instruction. A long one keeps those of its first block, and once
    that is too much, only for kernels that it has not seen. All other work goes into summaries.

    For each kernel and core, a long run also keeps the longest wait for another core.
    """

    def __init__(
        self,
        chip: int,
        target: Target,
        code: Code,
        sites: Sites,
        machine: Machine,
        labels: Sequence[TaskLabel],
        limit: int,
    ):
        self.chip = chip
        self.target = target
        self.code = code
        self.sites = sites
        self.labels = labels
        self.limit = limit
        self.tasks: Any = machine.tasks
        self.units = machine.cores["unit"]
        self.indices = machine.cores["index"]
        self.link_bytes: Array = machine.link_bytes
        """For each direction and other chip, what this chip's cores have moved."""
        self.count = 0
        self.is_summarised = False
        self.entries: Array = np.zeros(0, ENTRY)
        """Each set comes before its waits."""
        width = np.where(self.units == c.VECTOR, target.chip.vector_cores_per_cube, 1)
        self.in_first_block: Array = self.indices < width
        self.is_whole = np.ones(len(labels), bool)
        """For each task: whether its first block has no summaries."""
        shape = len(labels), len(self.units), c.PIPES
        self._first = np.full(shape, np.inf)
        self._last = np.zeros(shape)
        self._busy = np.zeros(shape)
        self._peers = np.zeros(shape, np.int16)
        self._longest_waits: Array = np.zeros(0, ENTRY)
        self._room = np.full(len(labels), -1)
        self._names_seen: set[str] = set()
        self._kept: list[Array] = []
        self._kept_count = 0

    def add(self, recorded: Array, with_causes: Callable[[Array], Array]) -> None:
        """`with_causes` turns the engine's entries into those that are kept here."""
        self.count += len(recorded)
        if self.count <= self.limit:
            self._kept.append(with_causes(recorded))
            return
        if not self.is_summarised:
            self.is_summarised = True
            earlier, self._kept = self._kept, []
            for entries in earlier:
                self._summarise(entries, lambda same: same)
        self._summarise(recorded, with_causes)

    def finish(self) -> None:
        where = np.nonzero(self._busy)
        summaries = np.zeros(len(where[0]), ENTRY)
        summaries["task"], summaries["core"], summaries["pipe"] = where
        summaries["site"] = SUMMARY
        summaries["by_site"] = NO_SITE
        summaries["reached"] = summaries["start"] = summaries["busy_from"] = self._first[where]
        summaries["done"] = summaries["end"] = self._last[where]
        summaries["busy"] = self._busy[where]
        summaries["link"] = self._peers[where]
        self.entries = np.concatenate([self.entries, *self._kept, self._longest_waits, summaries])
        self._kept = []

    def _summarise(self, entries: Array, with_causes: Callable[[Array], Array]) -> None:
        keeps = self.in_first_block[entries["core"]]
        candidates = np.flatnonzero(keeps)
        tasks = entries["task"][candidates]
        for task in np.unique(tasks):
            own = candidates[tasks == task]
            if self._room[task] < 0:
                self._room[task] = self._room_for(self.labels[int(task)])
            room = min(len(own), int(self._room[task]))
            keeps[own[room:]] = False
            self._room[task] -= room
            self._kept_count += room
            self.is_whole[task] &= room == len(own)
        self._kept.append(with_causes(entries[keeps]))

        is_long = np.isin(self.sites.opcodes(entries), _WAITS_FOR_OTHERS) & (
            entries["end"] > entries["reached"]
        )
        self._keep_longest(entries[is_long & ~keeps], with_causes)
        rest = np.flatnonzero(
            ~keeps & self.sites.is_work(entries) & (entries["done"] > entries["busy_from"])
        )
        task, core, pipe, link, starts, ends = (
            entries[name][rest] for name in ("task", "core", "pipe", "link", "busy_from", "done")
        )
        where = np.ravel_multi_index((task, core, pipe), self._busy.shape)
        np.minimum.at(self._first.reshape(-1), where, starts)
        np.maximum.at(self._last.reshape(-1), where, ends)
        np.add.at(self._busy.reshape(-1), where, ends - starts)
        self._peers.reshape(-1)[where[link > 0]] = link[link > 0]

    def _keep_longest(self, waits: Array, with_causes: Callable[[Array], Array]) -> None:
        """A SuperKernel's own waits lie between its kernels, and each site of those is kept."""

        def longest(entries: Array) -> Array:
            has_calls = np.array([label.has_calls for label in self.labels])[entries["task"]]
            sites = np.where(has_calls, entries["site"], 0)
            order = np.argsort(entries["reached"] - entries["end"], kind="stable")
            keys = (entries["task"] * len(self.code.sites) + sites) * len(self.units) + entries[
                "core"
            ]
            return entries[order[np.unique(keys[order], return_index=True)[1]]]

        self._longest_waits = longest(
            np.concatenate([self._longest_waits, with_causes(longest(waits))])
        )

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
        subject = f"Chip {self.chip}" if self.chip else "This run"
        return (
            f"{subject} has {self.count:,} entries, more than {self.limit:,}, so it is summarised: "
            f"only the first block has single instructions{part}. Elsewhere a summary for each "
            "kernel and pipe reaches from its first instruction to its last."
        )

    def core_name(self, core: int) -> str:
        unit = list(Unit)[int(self.units[core])]
        if unit is Unit.CUBE and self.target.features.combined_core:
            return f"core {self.indices[core]}"
        return f"{unit} {self.indices[core]}" if unit.is_core else str(unit)

    def cores_by_block(self) -> list[int]:
        """Each cube core, followed by its vector cores."""
        width = np.where(self.units == c.VECTOR, self.target.chip.vector_cores_per_cube, 1)
        return np.lexsort((self.units, self.indices // width, self.units > c.VECTOR)).tolist()

    def site_name(self, site: int) -> str:
        if site < 0:
            return {
                c.SCALAR_RUN: "scalar code",
                c.CODE_WAIT: "wait for code",
                SUMMARY: "summary",
            }.get(site, "")
        name = self.code.operations[site].name.removeprefix("aicore.")
        return "end" if name == "kernel" else name

    def arrows(self) -> Iterator[tuple[int, int]]:
        """The entry of a set and that of its wait. Where many cores meet, a core's wait is joined
        to its own set and to the last one. A wait for a counter is joined to the last raise."""
        entries = self.entries
        chosen = np.flatnonzero(isa.IS_SYNC[self.sites.opcodes(entries)])
        # The longest waits that a summarised run keeps have lost their sets.
        chosen = chosen[chosen < self._kept_count] if self.is_summarised else chosen
        columns = (entries[name][chosen].tolist() for name in ("link", "core", "start"))
        opcodes = self.sites.opcodes(entries[chosen]).tolist()
        sets: dict[tuple[int, int], dict[int, tuple[float, int]]] = {}
        for number, opcode, link, core, time in zip(
            chosen.tolist(), opcodes, *columns, strict=True
        ):
            if opcode in _SETS_OF.values():
                senders = sets.setdefault((opcode, link), {})
                if core in senders:
                    senders.clear()
                senders[core] = time, number
            elif opcode in _SETS_OF and (senders := sets.get((_SETS_OF[opcode], link))):
                own = senders.get(core)
                sources = senders.values() if own is None else {own, max(senders.values())}
                if opcode == isa.WAIT_COUNTER:
                    sources = [max(senders.values())]
                yield from ((source, number) for fired, source in sorted(sources) if fired <= time)
                if opcode == isa.WAIT_FLAG:
                    senders.clear()
