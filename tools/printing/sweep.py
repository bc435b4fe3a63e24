from collections.abc import Mapping, Sequence

from rich.console import Console

from ...api.storage.files import Cell
from ...api.sweeping.grid import varying
from .summary import print_table


def print_sweep(rows: Sequence[Mapping[str, Cell]], console: Console) -> None:
    names = varying(rows)
    headings = dict.fromkeys((*names, "simulated us", "bound us"), True)
    headings |= {"bottleneck": False, "race check": False}
    has_errors = any(row["error"] for row in rows)
    if has_errors:
        headings["error"] = False
    lines: list[list[str]] = []
    for row in rows:
        cells = [str(row[name]) for name in names]
        if row["error"]:
            cells += ["-", "-", "-", str(row["race_check"] or "-")]
            cells.append(str(row["error"]).splitlines()[0])
        else:
            cells += [f"{row['time_us']:.2f}", f"{row['bound_us']:.2f}"]
            cells += [f"{row['bottleneck']} {row['bottleneck_share']:.0%}", str(row["race_check"])]
        lines.append(cells)
    print_table(headings, lines, console)
