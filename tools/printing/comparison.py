from rich.console import Console
from rich.text import Text

from ...api.studies.results import Results
from .summary import print_table


def _amount(value: float) -> str:
    return f"{value:,}" if isinstance(value, int) else f"{value:.2f}"


def print_comparison(comparison: Results, console: Console) -> None:
    report = comparison["report"]
    heading = (
        f"{report['time_us']:.2f} us simulated on {report['target']}, {report['cache']} L2; "
        f"race check {report['race_check']}\n"
    )
    console.print(Text(heading))
    headings = {
        "switch": False,
        "us without": True,
        "gain": True,
        "alone": True,
        "without -> with": False,
    }
    gains = [
        (
            row["switch"],
            f"{row['time_off_us']:.2f}",
            f"{row['gain']:+.1%}",
            "" if row["gain_alone"] is None else f"{row['gain_alone']:+.1%}",
            "; ".join(
                f"{name} {_amount(a)} -> {_amount(b)}" for name, (a, b) in row["counters"].items()
            ),
        )
        for row in comparison["switches"]
    ]
    print_table(headings, gains, console)
    moves = [
        (
            row["switch"],
            s["constant"],
            s["basis"],
            *(f"{g:+.1%}" for g in (s["gain_halved"], row["gain"], s["gain_doubled"])),
        )
        for row in comparison["switches"]
        for s in row["sensitivities"]
    ]
    if moves:
        console.print()
        headings = {
            "gain of": False,
            "with": False,
            "basis": False,
            "halved": True,
            "as it is": True,
            "doubled": True,
        }
        print_table(headings, moves, console)
