from rich.console import Console

from ...api.pass_testing.judging import RIGHT, SKIPPED, UNCHANGED
from ...api.studies.results import Results, Row
from .summary import print_table

_KERNELS_SHOWN = 4
_MESSAGES_SHOWN = 3


def _cells(row: Row) -> list[str]:
    times = [row["time_without_us"], row["time_with_us"], row["speed_up"]]
    shown = [
        "-" if x is None else format(x, form)
        for x, form in zip(times, (".2f", ".2f", ".3f"), strict=True)
    ]
    kernels = row["changed_kernels"].split()
    if len(kernels) > _KERNELS_SHOWN:
        kernels[_KERNELS_SHOWN:] = [f"and {len(kernels) - _KERNELS_SHOWN} more"]
    return [row["model"], row["verdict"], *shown, " ".join(kernels)]


def failures(results: Results) -> list[Row]:
    return [row for row in results if row["verdict"] not in (RIGHT, UNCHANGED, SKIPPED)]


def print_pass_test(results: Results, console: Console) -> None:
    headings = {"model": False, "verdict": False}
    headings |= {
        "us without": True,
        "us with": True,
        "speed-up": True,
        "kernels that changed": False,
    }
    print_table(headings, map(_cells, results), console)
    failed = sorted(failures(results), key=lambda row: row["reduced"] is None)
    for number, row in enumerate(failed):
        if number < _MESSAGES_SHOWN or row["reduced"]:
            console.print(f"\n{row['model']} fails {row['message']}", markup=False, soft_wrap=True)
        if row["reduced"]:
            console.print(f"It is reduced in {row['reduced']}", markup=False, soft_wrap=True)
    if failed:
        return
    changed = sum(row["verdict"] == RIGHT for row in results)
    if not changed:
        console.print(
            "\nThe plugins changed no program, so nothing was tested. "
            "Name a model that they change."
        )
        return
    console.print(
        f"\nThe plugins changed {changed} of {len(results)} programs, "
        "with right values and no race.\n"
        f"The geometric mean of all simulated speed-ups is {results['geometric_mean']:.3f}."
    )
