"""The spans of the page's timeline, and the steps of its critical path."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ....dialects.common.elements import Array
from ....runtime.engine import codes as c
from ....runtime.recording.entries import NO_SITE, SUMMARY
from ....runtime.recording.recorder import Recorder
from ....runtime.recording.timeline import Timeline
from ..origins import Origins
from .packing import packed_columns

MAX_KINDS = 8
_MAX_PATH_STEPS = 100_000
_WORK, _WAIT, _SUMMARY, _SIGNAL = range(4)
"""As in web/data.js."""
_LINKS = c.PIPES
"""The track of a chip's transfers over links counts as one more pipe."""


def kinds_of_chips(timelines: Sequence[Timeline]) -> list[list[int]]:
    """Chips are of one kind if each kernel runs as many instructions on them."""
    kinds: dict[tuple[int, ...], list[int]] = {}
    for timeline in timelines:
        work = tuple(timeline.tasks["instructions"].tolist())
        kinds.setdefault(work, []).append(timeline.chip)
    return list(kinds.values())


def timeline_data(recorder: Recorder) -> dict[str, Any]:
    first = recorder.fullest
    origins = Origins(first)
    kinds = kinds_of_chips(recorder.timelines)
    tracks: list[dict[str, Any]] = []
    parts: list[dict[str, Array]] = []
    count = 0
    for chips in kinds[:MAX_KINDS]:
        timeline = recorder.timelines[chips[0]]
        entries, ranks = _in_tracks(timeline)
        firsts = np.unique(ranks, return_index=True)[1].tolist()
        for start, end in zip(firsts, [*firsts[1:], len(entries)], strict=False):
            is_links = bool(ranks[start] < 0)
            core = int(entries["core"][start])
            tracks.append(
                {
                    "chip": timeline.chip,
                    "core": -1 if is_links else core,
                    "pipe": _LINKS if is_links else int(entries["pipe"][start]),
                    "isFirst": is_links or bool(timeline.in_first_block[core]),
                    "from": count + start,
                    "to": count + end,
                }
            )
        count += len(entries)
        parts.append(_columns(timeline, entries, origins))
    spans = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    return {
        "kinds": kinds,
        "cores": [first.core_name(core) for core in range(len(first.units))],
        "tracks": tracks,
        "spans": packed_columns(spans),
        "steps": packed_columns(_steps(recorder, origins)),
        "texts": origins.texts,
    }


def _starts(timeline: Timeline, entries: Array) -> Array:
    is_work = timeline.sites.is_work(entries)
    idle_from = np.where(timeline.sites.is_wait(entries), entries["reached"], entries["start"])
    return np.where(is_work, entries["busy_from"], idle_from)


def _in_tracks(timeline: Timeline) -> tuple[Array, Array]:
    """The entries by track and then by time, and each one's track. That of the links is -1."""
    entries = timeline.entries
    ranks = np.argsort(timeline.cores_by_block())[entries["core"]] * c.PIPES + entries["pipe"]
    over_links = entries[timeline.sites.is_work(entries) & (entries["link"] > 0)]
    entries = np.concatenate([over_links, entries])
    ranks = np.concatenate([np.full(len(over_links), -1), ranks])
    order = np.lexsort((_starts(timeline, entries), ranks))
    return entries[order], ranks[order]


def _columns(timeline: Timeline, entries: Array, origins: Origins) -> dict[str, Array]:
    clock = timeline.target.chip.clock_mhz
    is_work = timeline.sites.is_work(entries)
    is_wait = timeline.sites.is_wait(entries)
    is_summary = entries["site"] == SUMMARY
    starts = _starts(timeline, entries)
    lengths = np.select([is_work, is_wait], [entries["done"], entries["end"]], starts) - starts
    has_ender = entries["by_site"] != NO_SITE
    return {
        "start": starts / clock,
        "length": lengths / clock,
        "busy": np.where(is_summary, entries["busy"] / clock, 0.0),
        "kind": np.select([is_summary, is_work, is_wait], [_SUMMARY, _WORK, _WAIT], _SIGNAL),
        "name": origins.names(entries["site"]),
        "place": origins.places(entries["site"], entries["task"]),
        "task": entries["task"],
        "peer": np.where(is_work, entries["link"] - 1, -1),
        "byChip": np.where(has_ender, entries["by_chip"], -1),
        "byCore": entries["by_core"],
        "byName": origins.names(entries["by_site"]),
        "byPlace": origins.places(entries["by_site"], entries["by_task"]),
        "byTask": entries["by_task"],
    }


def _steps(recorder: Recorder, origins: Origins) -> dict[str, Array]:
    steps = recorder.path_within(_MAX_PATH_STEPS)
    clock = recorder.timelines[0].target.chip.clock_mhz
    return {
        "start": steps["start"] / clock,
        "length": (steps["end"] - steps["start"]) / clock,
        **{name: steps[name] for name in ("cause", "chip", "core", "pipe", "task")},
        "name": origins.names(steps["site"]),
        "place": origins.places(steps["site"], steps["task"]),
    }
