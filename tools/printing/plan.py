from rich.console import Console

from ...api.planning.measuring import MAX_BATCH
from ...api.planning.plot import deployment_of
from ...api.studies.results import Results, Row
from ...dialects.common.diagnostics import gibibytes
from .summary import print_table

_HEADINGS = (
    "batch",
    "memory a chip",
    "first token ms",
    "each token ms",
    "tokens/s",
    "with the prefill",
)


def _milliseconds(time_us: float) -> str:
    return f"{time_us / 1e3:,.2f}" if time_us >= 1e3 else f"{time_us / 1e3:.4f}"


def _cells(row: Row) -> list[str]:
    cells = [str(row["batch"]), gibibytes(row["memory_bytes"])]
    if row["tokens_per_s"] is None:
        return [*cells, "-", "-", "-", "-", row["error"].partition("\n")[0] or "does not fit"]
    cells += [_milliseconds(row[name]) for name in ("time_to_first_token_us", "time_per_token_us")]
    cells += [f"{row[name]:,.0f}" for name in ("tokens_per_s", "end_to_end_tokens_per_s")]
    return [*cells, "" if row["meets_limits"] else "too slow"]


def print_plan(plan: Results, console: Console) -> None:
    deployments: dict[str, list[Row]] = {}
    for row in plan:
        deployments.setdefault(deployment_of(row, plan), []).append(row)
    for name, rows in deployments.items():
        first = rows[0]
        if first["memory_bytes"] is None:
            console.print(f"{name}: {first['error'].splitlines()[0]}\n", markup=False)
            continue
        room = gibibytes(first["capacity_bytes"])
        largest = first["largest_batch"]
        count = f"{largest} or more" if largest == MAX_BATCH else largest
        console.print(f"{name}: the largest batch that fits {room} is {count}", markup=False)
        print_table({**dict.fromkeys(_HEADINGS, True), "": False}, map(_cells, rows), console)
        console.print()
    best = plan["best"]
    if best is None:
        console.print("best: none, since no row fits and meets the limits")
    else:
        console.print(
            f"best: batch {best['batch']} with {deployment_of(best, plan)}, at "
            f"{best['tokens_per_s']:,.0f} tokens/s and "
            f"{_milliseconds(best['time_per_token_us'])} ms a token",
            markup=False,
        )
    extrapolated = ", some from a few of the layers" if any(x["extrapolated"] for x in plan) else ""
    console.print(f"All times are simulated{extrapolated}. They leave out the host.")
