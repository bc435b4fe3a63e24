"""The error of a fit on rows that it has not seen: each family of kernel is left out in turn."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from rich.console import Console
from rich.table import Table
from rich.text import Text

from .comparison import Comparison
from .fit import KnownTimes, fit, resimulate, sample_of
from .tasks.catalogue import family_of


@dataclass(frozen=True)
class FamilyErrors:
    """Median absolute errors, unless the name says otherwise."""

    family: str
    rows: int
    before_fit: float
    in_sample: float
    held_out: float | None
    """After a fit to the other families alone. It is None if there are no others."""
    held_out_p90: float | None


def held_out(
    comparisons: Sequence[Comparison], known: KnownTimes, on_family: Callable[[int, int], None]
) -> list[Comparison]:
    """Each row as simulated after a fit that saw no row of its family. One family gives none.

    These fits start from the same target as the whole one, and keep its first slopes, which
    depend on no measurement. That makes them several times quicker.
    """
    families = _by_family(comparisons)
    if len(families) < 2:
        return []
    sample = sample_of(comparisons)
    results: list[Comparison] = []
    for index, (family, entries) in enumerate(families.items()):
        on_family(index, len(families))
        others = _without(family, sample) or _without(family, comparisons)
        target = fit(
            others, f"without {family}", lambda _step, _steps: None, known=known, keep_slopes=True
        )
        results += resimulate(entries, target)
    return results


def _without(family: str, comparisons: Sequence[Comparison]) -> list[Comparison]:
    return [entry for entry in comparisons if family_of(entry.row.op) != family]


def _by_family(comparisons: Sequence[Comparison]) -> dict[str, list[Comparison]]:
    families: dict[str, list[Comparison]] = {}
    for entry in comparisons:
        families.setdefault(family_of(entry.row.op), []).append(entry)
    return dict(sorted(families.items()))


def _error(comparisons: Sequence[Comparison], quantile: float = 0.5) -> float:
    return float(np.quantile([abs(entry.error) for entry in comparisons], quantile))


def errors_by_family(
    before: Sequence[Comparison], fitted: Sequence[Comparison], unseen: Sequence[Comparison]
) -> list[FamilyErrors]:
    """One entry for each family and, if there are several, one for all rows."""
    starts, fits, tests = ({**_by_family(x), "all": list(x)} for x in (before, fitted, unseen))
    if not unseen:
        del starts["all"]
    return [
        FamilyErrors(
            family,
            len(entries),
            _error(entries),
            _error(fits[family]),
            _error(tests[family]) if unseen else None,
            _error(tests[family], 0.9) if unseen else None,
        )
        for family, entries in starts.items()
    ]


def print_validation(families: Sequence[FamilyErrors], console: Console) -> None:
    if families[0].held_out is None:
        note = (
            f"There is no held-out error, since all rows are of one family, {families[0].family}."
        )
        console.print(Text(f"\n{note}"))
        return
    table = Table("family", box=None, pad_edge=False)
    for title in ("rows", "before the fit", "in-sample", "held out", "held out, 90th"):
        table.add_column(title, justify="right")
    for entry in families:
        errors = (entry.before_fit, entry.in_sample, entry.held_out, entry.held_out_p90)
        table.add_row(Text(entry.family), str(entry.rows), *(f"{error:.1%}" for error in errors))
    console.print(
        "\nMedian errors by family. In-sample is on the saved target, fitted to all families.\n"
        "Held out is after a fit without that family: expect it on other kinds of kernel.\n"
    )
    console.print(table)
