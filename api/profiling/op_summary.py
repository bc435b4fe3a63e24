"""A row for each kernel, under the column names of msprof's op_summary."""

from collections.abc import Sequence

from ...runtime.engine import codes as c
from ...runtime.reports.report import cores_of
from ..storage.files import Cell
from .runs import KernelRun

_TASK_TYPES = {
    "cube": "AI_CORE",
    "combined": "AI_CORE",
    "vector": "AI_VECTOR_CORE",
    "mix": "MIX_AIC",
}
_CUBE_PIPES = {"mac": c.M, "scalar": c.S, "mte1": c.MTE1, "mte2": c.MTE2, "fixpipe": c.FIX}
_VECTOR_PIPES = {"vec": c.V, "scalar": c.S, "mte2": c.MTE2, "mte3": c.MTE3}


def op_summary(runs: Sequence[KernelRun]) -> list[dict[str, Cell]]:
    rows: list[dict[str, Cell]] = []
    previous_end = 0.0
    for run in (run for run in runs if run.is_on_cores):
        rows.append(_row(run, len(rows), max(run.row.start_us - previous_end, 0.0)))
        previous_end = max(previous_end, run.row.start_us + run.row.time_us)
    return rows


def _row(run: KernelRun, number: int, wait_us: float) -> dict[str, Cell]:
    row = run.row
    target = run.timeline.target
    cubes, vectors = cores_of(row.unit, row.blocks, target)
    cycles = target.cycles(row.time_us)
    cells: dict[str, Cell] = {
        "Model ID": 0,
        "Task ID": number,
        "Stream ID": 0,
        "Op Name": row.nodes[-1] if row.nodes else row.name,
        "OP Type": row.name,
        "Task Type": _TASK_TYPES[row.unit],
        "Task Start Time(us)": row.start_us,
        "Task Duration(us)": row.time_us,
        "Task Wait Time(us)": wait_us,
        "Block Num": row.blocks,
        "Mix Block Num": vectors * (row.unit == "mix"),
    }
    ratios: dict[str, float] = {}
    for prefix, time, unit, count, pipes in (
        ("aic", "aicore_time(us)", c.CUBE, cubes, _CUBE_PIPES),
        ("aiv", "aiv_time(us)", c.VECTOR, vectors, _VECTOR_PIPES),
    ):
        if row.unit == "combined":
            unit = c.CUBE
            count = cubes
        cells[time] = row.time_us * (count > 0)
        cells[f"{prefix}_total_cycles"] = round(cycles * count)
        for name, pipe in pipes.items():
            ratio = min(float(run.busy_cycles(unit)[pipe]) / max(cycles * count, 1.0), 1.0)
            cells[f"{prefix}_{name}_time(us)"] = ratio * row.time_us
            cells[f"{prefix}_{name}_ratio"] = ratios[f"{prefix}_{name}"] = ratio
        misses = int(run.counters["icache_misses"]) / max(row.instructions, 1)
        cells[f"{prefix}_icache_miss_rate"] = misses * (count > 0)
    compute = max(ratios["aic_mac"], ratios["aiv_vec"])
    loading = max(ratios["aic_mte2"], ratios["aiv_mte2"])
    cells["memory_bound"] = loading / compute if compute else 0.0
    cells["cube_utilization(%)"] = 100 * cubes / target.chip.cube_cores
    cells["Nodes"] = "; ".join(row.nodes)
    cells["Source"] = "simulated"
    return cells
