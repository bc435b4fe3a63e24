"""One HTML file that shows a run, and needs nothing else."""

import base64
import hashlib
import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from ...dialects.aicore import Memory
from ...dialects.common.elements import Array, Element
from ...runtime.engine import codes as c
from ...runtime.engine import instruction_set as isa
from ...runtime.report import Report
from ...runtime.timeline import Timeline
from .advice import Advice
from .runs import KernelRun, lanes, on_chip_bytes

_FOLDER = Path(__file__).with_name("web")
_SCRIPTS = ("common.js", "timeline.js", "charts.js", "table.js")


def page_text(
    title: str,
    report: Report,
    timeline: Timeline,
    runs: list[KernelRun],
    advice: Sequence[Advice],
) -> str:
    target = timeline.target
    memories = [memory for memory in Memory if not memory.is_global]
    kernels = {run.row.name: run.op for run in runs}
    data = {
        "time": report.time_us,
        "between": report.between_kernels_us,
        "pipes": [timeline.pipe_name(pipe) for pipe in range(c.PIPES)],
        "kernels": [
            asdict(run.row) | {"task": run.task, "lane": lane, "on_cores": run.is_on_cores}
            for run, lane in zip(runs, lanes(runs), strict=True)
        ],
        "advice": [asdict(entry) for entry in advice],
        "memory": [[name, on_chip_bytes(op)] for name, op in kernels.items()],
        "capacity": {str(m): size for m in memories if (size := target.capacity_bytes(m))},
        "roofs": _roofs(timeline),
        **_spans(timeline),
    }
    script = "".join((_FOLDER / name).read_text(encoding="utf-8") for name in _SCRIPTS)
    template = jinja2.Template((_FOLDER / "page.html").read_text(encoding="utf-8"), autoescape=True)
    return template.render(
        title=title,
        report=report,
        note=timeline.note,
        style=(_FOLDER / "page.css").read_text(encoding="utf-8"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        # With no `<` in it, no name can end the element that holds the data.
        data=json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
    )


def _roofs(timeline: Timeline) -> dict[str, Any]:
    """In operations and bytes for each microsecond."""
    target = timeline.target
    sites = timeline.code.sites
    is_matmul = sites["opcode"] == isa.MMAD
    elements = {str(list(Element)[int(number)]) for number in sites["element"][is_matmul]} or {
        "f16"
    }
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


def _packed(values: Array, dtype: str) -> str:
    return base64.b64encode(values.astype(dtype).tobytes()).decode()


def _spans(timeline: Timeline) -> dict[str, Any]:
    """Columns, sorted by track and then by time."""
    work = timeline.entries[timeline.is_work(timeline.entries)]
    work = work[work["done"] > work["busy_from"]]
    tracks = np.argsort(timeline.cores_by_block())[work["core"]] * c.PIPES + work["pipe"]
    order = np.lexsort((work["busy_from"], tracks))
    work = work[order]
    firsts = np.unique(tracks[order], return_index=True)[1]
    sites, site_numbers = np.unique(work["site"], return_inverse=True)
    clock = timeline.target.chip.clock_mhz
    return {
        "tracks": [
            {
                "core": timeline.core_name(int(work["core"][first])),
                "pipe": int(work["pipe"][first]),
                "is_first": bool(timeline.in_first_block[work["core"][first]]),
                "from": first,
                "to": end,
            }
            for first, end in zip(firsts.tolist(), [*firsts[1:].tolist(), len(work)], strict=False)
        ],
        "sites": [
            [timeline.site_name(site), timeline.site_place(int(site))] for site in sites.tolist()
        ],
        "starts": _packed(work["busy_from"] / clock, "<f8"),
        "lengths": _packed((work["done"] - work["busy_from"]) / clock, "<f4"),
        "span_sites": _packed(site_numbers, "<u4"),
        "span_tasks": _packed(work["task"], "<u4"),
    }
