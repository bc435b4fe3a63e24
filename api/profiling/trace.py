"""The timelines in Chrome's Trace Event Format, which Perfetto opens."""

import json
from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from typing import Any

import numpy as np

from ...dialects.common.elements import Array
from ...runtime.engine import codes as c
from ...runtime.engine import instruction_set as isa
from ...runtime.recording.entries import CAUSES, NO_SITE, PIPE_NAMES, SUMMARY
from ...runtime.recording.recorder import Recorder
from ...runtime.recording.timeline import Timeline
from ...runtime.reports.report import kernel_rows
from .origins import Origins
from .runs import lanes, tasks_with_rows

_PATH_PROCESS = 1
_PROCESSES_PER_CHIP = 1000
_TRACKS_PER_PROCESS = 1000
_MAX_PATH_STEPS = 200_000
_OWN, _WAITS, _BETWEEN = range(3)
_TRACK_NAMES = ("{}", "{}, waits", "{}, between kernels")
"""Spans of one thread may not overlap. A wait may overlap the end of its pipe's last instruction,
and the summary of a SuperKernel's own work overlaps its kernels."""

Event = dict[str, Any]
Flows = dict[int, list[Event]]
"""The ends of arrows, by the entry that they bind to."""


def trace_text(recorder: Recorder, note: str | None, citation: Mapping[str, Any]) -> str:
    timelines = recorder.timelines
    header = {
        **citation,
        "displayTimeUnit": "ns",
        "otherData": {
            "times": "simulated",
            "target": timelines[0].target.name,
            "note": note or "Every instruction is here.",
        },
    }
    origins = Origins(recorder.fullest)
    events = list(_path(recorder, origins, note))
    for timeline, flows in zip(timelines, _flows(timelines), strict=True):
        events += _Chip(timeline, origins, len(timelines) > 1).events(flows)
    # Perfetto wants the start of an arrow before its end, even if they are on different chips.
    events.sort(key=lambda event: event.get("ts", -1))
    lines = ",\n".join(map(json.JSONEncoder(separators=(",", ":")).encode, events))
    return f'{json.dumps(header)[:-1]}, "traceEvents": [\n{lines}\n]}}\n'


def _nanoseconds(timeline: Timeline, cycles: Any) -> Array:
    """Viewers count whole ones. Rounding both ends of a span keeps neighbours from overlapping."""
    return np.rint(np.asarray(cycles) * 1e3 / timeline.target.chip.clock_mhz).astype(np.int64)


def _names(kind: str, name: str, pid: int, track: int = 0) -> Iterator[Event]:
    where = {"ph": "M", **_where(pid, track)}
    yield {"name": f"{kind}_name", **where, "args": {"name": name}}
    yield {"name": f"{kind}_sort_index", **where, "args": {"sort_index": where["tid"]}}


def _where(pid: int, track: int) -> Event:
    return {"pid": pid, "tid": pid * _TRACKS_PER_PROCESS + track}


def _span(name: str, category: str, start: int, end: int, where: Event, args: Event) -> Event:
    times = {"ts": start / 1e3, "dur": max(end - start, 0) / 1e3}
    return {"name": name, "cat": category, "ph": "X", **times, **where, "args": args}


def _path(recorder: Recorder, origins: Origins, note: str | None) -> Iterator[Event]:
    timeline = recorder.fullest
    where = _where(_PATH_PROCESS, 0)
    yield from _names("process", "critical path, simulated", _PATH_PROCESS)
    yield from _names("thread", "cause", _PATH_PROCESS)
    if note is not None:
        yield {"name": note, "cat": "note", "ph": "i", "s": "g", "ts": 0, **where}
    steps = recorder.path_within(_MAX_PATH_STEPS)
    places = origins.places(steps["site"], steps["task"]).tolist()
    texts = origins.texts
    starts, ends = (_nanoseconds(timeline, steps[name]).tolist() for name in ("start", "end"))
    for step, start, end, place in zip(steps.tolist(), starts, ends, places, strict=True):
        _, _, cause, chip, core, _, task, _ = step
        args: Event = {
            "chip": chip,
            "core": timeline.core_name(core),
            "kernel": timeline.labels[int(task)].name,
            "run": task,
            "place": texts[place],
        }
        yield _span(CAUSES[int(cause)], "path", start, end, where, args)


def _flows(timelines: Sequence[Timeline]) -> list[Flows]:
    flows: list[Flows] = [{} for _ in timelines]
    ids = count(1)

    def join(name: str, sender: int, source: int, receiver: int, wait: int) -> None:
        arrow = {"name": name, "cat": "sync", "id": next(ids)}
        flows[sender].setdefault(source, []).append({**arrow, "ph": "s"})
        flows[receiver].setdefault(wait, []).append({**arrow, "ph": "f", "bp": "e"})

    for chip, timeline in enumerate(timelines):
        for source, wait in timeline.arrows():
            join("flag", chip, source, chip, wait)
        entries = timeline.entries
        for wait in np.flatnonzero(timeline.sites.opcodes(entries) == isa.WAIT_PEER).tolist():
            source, sender = divmod(int(entries["cause"][wait]), c.CHIP_IDS)
            # Only a timeline that is whole has each entry at its own number.
            if source >= 0 and sender != chip and not timelines[sender].is_summarised:
                join("link", sender, source, chip, wait)
    return flows


class _Chip:
    def __init__(self, timeline: Timeline, origins: Origins, is_one_of_several: bool):
        self.timeline = timeline
        self.origins = origins
        self.prefix = f"chip {timeline.chip}: " if is_one_of_several else ""
        self.kernels_pid = (timeline.chip + 1) * _PROCESSES_PER_CHIP
        self.pids = np.argsort(timeline.cores_by_block()) + self.kernels_pid + 1
        self.tracks: set[tuple[int, int]] = set()

    def events(self, flows: Flows) -> Iterator[Event]:
        yield from self._kernels()
        yield from self._instructions(flows)
        yield from self._waits()
        yield from self._summaries()
        for core in sorted({core for core, _ in self.tracks}):
            name = self.prefix + self.timeline.core_name(core)
            yield from _names("process", name, int(self.pids[core]))
        for core, track in sorted(self.tracks):
            pipe, kind = divmod(track, len(_TRACK_NAMES))
            name = _TRACK_NAMES[kind].format(PIPE_NAMES[pipe])
            yield from _names("thread", name, int(self.pids[core]), track)

    def _track(self, core: int, pipe: int, kind: int) -> Event:
        track = pipe * len(_TRACK_NAMES) + kind
        self.tracks.add((core, track))
        return _where(int(self.pids[core]), track)

    def _times(self, entries: Array, *names: str) -> list[list[int]]:
        return [_nanoseconds(self.timeline, entries[name]).tolist() for name in names]

    def _kernels(self) -> Iterator[Event]:
        timeline = self.timeline
        rows = kernel_rows(timeline.tasks, timeline.labels, timeline.target)
        chosen = lanes(rows)
        title = (
            "kernels, simulated and summarised" if timeline.is_summarised else "kernels, simulated"
        )
        yield from _names("process", self.prefix + title, self.kernels_pid)
        for lane in sorted(set(chosen)):
            yield from _names("thread", f"lane {lane}", self.kernels_pid, lane)
        tasks = tasks_with_rows(timeline)
        times = self._times(timeline.tasks[tasks], "start", "end")
        for row, task, lane, start, end in zip(rows, tasks, chosen, *times, strict=True):
            args = {"run": task, "nodes": row.nodes, "unit": row.unit, "blocks": row.blocks}
            yield _span(row.name, "kernel", start, end, _where(self.kernels_pid, lane), args)

    def _described(self, sites: Array, tasks: Array) -> list[tuple[str, Event]]:
        """The name of each instruction, and its kernel and place."""
        names = self.origins.names(sites).tolist()
        places = self.origins.places(sites, tasks).tolist()
        texts = self.origins.texts
        labels = self.origins.labels
        return [
            (texts[name], {"kernel": labels[int(task)].name, "run": task, "place": texts[place]})
            for name, place, task in zip(names, places, tasks.tolist(), strict=True)
        ]

    def _instructions(self, flows: Flows) -> Iterator[Event]:
        entries = self.timeline.entries
        chosen = np.flatnonzero((entries["site"] != SUMMARY) & (entries["site"] != c.CODE_WAIT))
        entries = entries[chosen]
        is_work = self.timeline.sites.is_work(entries)
        starts = _nanoseconds(
            self.timeline, np.where(is_work, entries["busy_from"], entries["start"])
        )
        ends = np.where(is_work, _nanoseconds(self.timeline, entries["done"]), starts)
        described = self._described(entries["site"], entries["task"])
        # An arrow binds to the span that was opened last, so it follows its set or wait at once.
        order = np.lexsort((starts - ends, starts))
        columns = (order, *(x[order] for x in (chosen, starts, ends, is_work)))
        for (position, number, start, end, works), core, pipe in zip(
            zip(*(column.tolist() for column in columns), strict=True),
            entries["core"][order].tolist(),
            entries["pipe"][order].tolist(),
            strict=True,
        ):
            name, args = described[int(position)]
            where = self._track(core, pipe, _OWN)
            yield _span(name, "busy" if works else "sync", start, end, where, args)
            yield from ({**flow, "ts": start / 1e3, **where} for flow in flows.get(number, ()))

    def _waits(self) -> Iterator[Event]:
        timeline = self.timeline
        waits = timeline.entries[timeline.sites.is_wait(timeline.entries)]
        described = self._described(waits["site"], waits["task"])
        enders = self._described(waits["by_site"], waits["by_task"])
        times = self._times(waits, "reached", "end")
        for wait, (name, args), ender, start, end in zip(
            waits, described, enders, *times, strict=True
        ):
            if wait["by_site"] != NO_SITE:
                core = timeline.core_name(int(wait["by_core"]))
                by = {"chip": int(wait["by_chip"]), "core": core, "instruction": ender[0]}
                args = args | {"ended by": by | ender[1]}
            where = self._track(int(wait["core"]), int(wait["pipe"]), _WAITS)
            yield _span(name, "wait", start, end, where, args)

    def _summaries(self) -> Iterator[Event]:
        """Half of the busy time is drawn from the first instruction, and half up to the last."""
        timeline = self.timeline
        for entry in timeline.entries[timeline.entries["site"] == SUMMARY]:
            task = int(entry["task"])
            label = timeline.labels[task]
            kind = _BETWEEN if label.has_calls else _OWN
            where = self._track(int(entry["core"]), int(entry["pipe"]), kind)
            first, last, half = entry["start"], entry["done"], entry["busy"] / 2
            halves = _nanoseconds(timeline, [[first, first + half], [last - half, last]])
            for start, end in halves.tolist():
                yield _span(
                    "summary", "summary", start, end, where, {"kernel": label.name, "run": task}
                )
