"""The timeline in Chrome's Trace Event Format, which Perfetto opens."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ...dialects.common.elements import Array
from ...runtime.timeline import SUMMARY, Timeline
from .runs import KernelRun, lanes

_KERNELS_PROCESS = 1
_TRACKS_PER_PROCESS = 1000
Event = dict[str, Any]


def nanoseconds(timeline: Timeline, cycles: Any) -> Array:
    """Viewers count whole ones. Rounding both ends of a span keeps neighbours from overlapping."""
    return np.rint(np.asarray(cycles) * 1e3 / timeline.target.chip.clock_mhz).astype(np.int64)


def trace_text(timeline: Timeline, runs: Sequence[KernelRun], citation: Mapping[str, Any]) -> str:
    header = {
        **citation,
        "displayTimeUnit": "ns",
        "otherData": {
            "times": "simulated",
            "target": timeline.target.name,
            "note": timeline.note or "Every instruction is here.",
        },
    }
    events = (*_kernels(timeline, list(runs)), *_instructions(timeline))
    lines = ",\n".join(map(json.JSONEncoder(separators=(",", ":")).encode, events))
    return f'{json.dumps(header)[:-1]}, "traceEvents": [\n{lines}\n]}}\n'


def _names(kind: str, name: str, pid: int, tid: int) -> Iterator[Event]:
    where = {"ph": "M", "pid": pid, "tid": tid}
    yield {"name": f"{kind}_name", **where, "args": {"name": name}}
    yield {"name": f"{kind}_sort_index", **where, "args": {"sort_index": tid}}


def _kernels(timeline: Timeline, runs: list[KernelRun]) -> Iterator[Event]:
    first = _KERNELS_PROCESS * _TRACKS_PER_PROCESS
    chosen = lanes(runs)
    title = f"kernels, simulated{' and summarised' * timeline.is_summarised}"
    yield from _names("process", title, _KERNELS_PROCESS, first)
    for lane in sorted(set(chosen)):
        yield from _names("thread", f"lane {lane}", _KERNELS_PROCESS, first + lane)
    if timeline.note is not None:
        where = {"pid": _KERNELS_PROCESS, "tid": first}
        yield {"name": timeline.note, "cat": "note", "ph": "i", "s": "g", "ts": 0, **where}
    for run, lane in sorted(zip(runs, chosen, strict=True), key=lambda x: x[0].row.start_us):
        start, end = nanoseconds(timeline, [run.counters["start"], run.counters["end"]]).tolist()
        row = run.row
        yield {
            "name": row.name,
            "cat": "kernel",
            "ph": "X",
            "ts": start / 1e3,
            "dur": max(end - start, 0) / 1e3,
            "pid": _KERNELS_PROCESS,
            "tid": first + lane,
            "args": {"nodes": row.nodes, "unit": row.unit, "blocks": row.blocks},
        }


def _instructions(timeline: Timeline) -> Iterator[Event]:
    entries = timeline.entries
    processes = np.argsort(timeline.cores_by_block()) + _KERNELS_PROCESS + 1
    for core in np.unique(entries["core"]).tolist():
        pid = int(processes[core])
        yield from _names("process", timeline.core_name(core), pid, pid * _TRACKS_PER_PROCESS)
        for pipe in np.unique(entries["pipe"][entries["core"] == core]).tolist():
            yield from _names(
                "thread", timeline.pipe_name(pipe), pid, pid * _TRACKS_PER_PROCESS + pipe
            )
    starts, ends = (nanoseconds(timeline, entries[name]) for name in ("busy_from", "done"))
    pids = processes[entries["core"]]
    tids = pids * _TRACKS_PER_PROCESS + entries["pipe"]
    is_work = timeline.is_work(entries)
    flows: dict[int, list[Event]] = {}
    for number, (source, wait) in enumerate(timeline.arrows(), 1):
        arrow = {"name": "flag", "cat": "sync", "id": number}
        flows.setdefault(source, []).append({**arrow, "ph": "s"})
        flows.setdefault(wait, []).append({**arrow, "ph": "f", "bp": "e"})
    names = {site: timeline.site_name(site) for site in np.unique(entries["site"]).tolist()}
    places = {site: timeline.site_place(site) for site in names}
    # An arrow binds to the span that was opened last, so it follows its set or wait at once.
    order = np.lexsort((starts - ends, starts))
    columns = (starts, ends, pids, tids, entries["site"], entries["task"], is_work)
    for index, start, end, pid, tid, site, task, works in zip(
        order.tolist(), *(column[order].tolist() for column in columns), strict=True
    ):
        where = {"ts": start / 1e3, "pid": pid, "tid": tid}
        yield {
            "name": names[site],
            "cat": "summary" if site == SUMMARY else "busy" if works else "sync",
            "ph": "X",
            "dur": (end - start) / 1e3,
            **where,
            "args": {"kernel": timeline.labels[int(task)].name, "place": places[site]},
        }
        yield from ({**flow, **where} for flow in flows.get(index, ()))
