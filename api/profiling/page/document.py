"""Fills the page's template with a run's data, its style and its script."""

import base64
import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import jinja2

from ....dialects.aicore import Memory
from ....dialects.common.elements import Element
from ....runtime.engine import codes as c
from ....runtime.engine import instruction_set as isa
from ....runtime.recording.entries import CAUSES, PIPE_NAMES
from ....runtime.recording.timeline import Timeline
from ....runtime.reports.report import Report
from ..advising.advice import Advice
from ..advising.diagnosis import diagnose
from ..advising.subject import Subject
from ..runs import KernelRun, lanes, on_chip_bytes
from ..side_by_side import OtherRun, side_by_side
from ..totals import kernel_of, layer_of, totals
from .listings import listings
from .packing import packed
from .tracks import MAX_KINDS, timeline_data

_FOLDER = Path(__file__).with_name("web")
_IMPORT = re.compile(r'^import [^;]*"\./([\w-]+\.js)";\n', re.MULTILINE)
_EXPORT = re.compile(r"^export ", re.MULTILINE)


def page_text(
    title: str, subject: Subject, advice: Sequence[Advice], note: str | None, other: OtherRun | None
) -> str:
    recorder = subject.recorder
    report = subject.report
    runs = subject.runs
    target = subject.target
    memories = [memory for memory in Memory if not memory.is_global]
    kernels = {run.op.sym_name.data: run.op for run in runs}
    data = {
        "time": report.time_us,
        "chips": report.chips,
        "pipes": [*PIPE_NAMES, "link"],
        "causes": CAUSES,
        "runs": list(map(_run, runs, lanes([run.row for run in runs]))),
        "byKernel": [asdict(total) for total in totals(recorder, runs, kernel_of)],
        "byLayer": [asdict(total) for total in totals(recorder, runs, layer_of)],
        "advice": [entry.to_dict() for entry in advice],
        "memory": [[symbol, on_chip_bytes(op)] for symbol, op in kernels.items()],
        "capacity": {str(m): size for m in memories if (size := target.capacity_bytes(m))},
        "roofs": _roofs(recorder.timelines[0]),
        "links": _links(recorder.timelines),
        "beside": None if other is None else _beside(report, other),
        "listings": packed(json.dumps([*listings(subject.stages, runs).items()]).encode()),
        "maxKinds": MAX_KINDS,
        **timeline_data(recorder),
    }
    script = _bundled("main.js", set())
    template = jinja2.Template((_FOLDER / "page.html").read_text(encoding="utf-8"), autoescape=True)
    return template.render(
        title=title,
        report=report,
        note=note,
        style=(_FOLDER / "page.css").read_text(encoding="utf-8"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        # With no `<` in it, no name can end the element that holds the data.
        data=json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
    )


def _bundled(name: str, included: set[str]) -> str:
    """A module after those that it imports. They share one scope, so their names must differ."""
    if name in included:
        return ""
    included.add(name)
    text = (_FOLDER / name).read_text(encoding="utf-8")
    earlier = [_bundled(imported, included) for imported in _IMPORT.findall(text)]
    return "".join([*earlier, _EXPORT.sub("", _IMPORT.sub("", text))])


def _run(run: KernelRun, lane: int) -> dict[str, Any]:
    finding = diagnose(run).finding if run.is_on_cores and run.row.time_us else None
    return asdict(run.row) | {
        "task": run.task,
        "lane": lane,
        "symbol": run.op.sym_name.data,
        "layer": layer_of(run),
        "onCores": run.is_on_cores,
        "path_us": float(run.path_us.sum()),
        "bound": finding.bound if finding else "",
        "finding": finding.text if finding else "",
    }


def _links(timelines: Sequence[Timeline]) -> list[dict[str, int]]:
    """What the cores of each simulated chip have written to, and read from, each other chip."""
    return [
        {"chip": timeline.chip, "peer": peer, "written": int(written), "read": int(read)}
        for timeline in timelines
        for peer, (written, read) in enumerate(timeline.link_bytes[[c.OUTWARD, c.INWARD]].T)
        if written or read
    ]


def _beside(report: Report, other: OtherRun) -> dict[str, Any]:
    table = side_by_side(report, other)
    rows = zip(other.kernels, lanes(other.kernels), strict=True)
    return {
        "name": other.name,
        "time": other.time_us,
        "changes": [asdict(change) | {"label": change.label} for change in table.changes],
        "runs": [asdict(row) | {"lane": lane} for row, lane in rows],
    }


def _roofs(timeline: Timeline) -> dict[str, Any]:
    """In operations and bytes for each microsecond."""
    target = timeline.target
    sites = timeline.code.sites
    multiplied = sites["element"][sites["opcode"] == isa.MMAD]
    elements = {str(list(Element)[int(number)]) for number in multiplied} or {"f16"}
    cube = 2 * target.chip.cube_cores
    clock = target.chip.clock_mhz
    compute = {f"cube, {e}": cube * target.cube.macs_per_cycle(e) * clock for e in sorted(elements)}
    lanes_per_cycle = c.REPEAT / 4 / max(target.vector.repeat_cycles, 1e-3)
    compute["vector, f32"] = target.max_blocks("vector") * lanes_per_cycle * clock
    rates = target.bandwidth
    return {
        "compute": compute,
        "memory": {"HBM": rates.hbm_read_gb_per_s * 1e3, "L2": rates.l2_gb_per_s * 1e3},
    }
