"""What `sfumato run --beside` prints."""

from rich.console import Console
from rich.text import Text

from ...api.profiling.side_by_side import Change, SideBySide
from .summary import print_table

_SHOWN = 12


def print_side_by_side(table: SideBySide, console: Console) -> None:
    def row(name: str, other_us: float, time_us: float, why: str) -> tuple[str, ...]:
        return name, f"{other_us:.2f}", f"{time_us:.2f}", f"{other_us - time_us:+z.2f}", why

    rows = [row(x.label, x.other_us, x.time_us, x.why) for x in table.changes[:_SHOWN]]
    if rest := table.changes[_SHOWN:]:
        rows.append(row(f"{len(rest)} more", *_sums(rest), ""))
    rows.append(row("all", table.other_us, table.time_us, ""))
    console.print()
    console.print(Text(f"beside {table.other}, in simulated us"))
    headings = {"kernels": False, "other": True, "this": True, "gain": True, "what changed": False}
    print_table(headings, rows, console)


def _sums(changes: list[Change]) -> tuple[float, float]:
    return sum(x.other_us for x in changes), sum(x.time_us for x in changes)
