"""What `sfumato calibrate` does, step by step."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from rich.console import Console
from rich.text import Text

from ...api.citation import citation
from ...api.compiling.options import choose
from ...api.storage import files
from ...errors import InputError
from ...targets import load_target
from ...targets.loader import constants_of, target_text
from ...targets.validation import CALIBRATE_PREFIX
from ..printing.summary import standard_output
from ..progress import Status
from . import collectives, display
from .comparison import Comparison, compare
from .coverage import coverage_of, print_coverage
from .fit import FITTED, FITTED_TO_COLLECTIVES, KnownTimes, fit, resimulate
from .measurements import Measurement, read_measurements
from .tasks.attention import count_scores
from .validation import FamilyErrors, errors_by_family, held_out, print_validation

_MANY_SCORES = 2**29
"""Such a row takes a few seconds to simulate, and the largest ones minutes."""
_MANY_BYTES = 2**26


@dataclass(frozen=True)
class _Fit:
    rows: list[Comparison]
    """The rows of the source that was fitted, as simulated on the new target."""
    families: list[FamilyErrors]


def calibrate(
    path: Path,
    target: str | None,
    chip: str | None,
    operations: Sequence[str],
    output: Path | None,
    plot: Path | None,
    json_file: Path | None,
    long: bool = False,
) -> None:
    given = load_target(target) if target else None
    files.protect(path, *(given.files if given else ()))
    files.check_outputs(output, plot, json_file)
    if plot is not None:
        choose("plot format", plot.suffix[1:], files.PLOT_FORMATS)
    measurements = read_measurements(path)
    rows = _selected(_selected(measurements.rows, "chip", [chip] if chip else []), "op", operations)
    chosen = {row.line for row in rows}
    unselected = [
        row.omitted("not selected") for row in measurements.rows if row.line not in chosen
    ]
    if not long:
        reasons = [_why_long(row) for row in rows]
        pairs = list(zip(rows, reasons, strict=True))
        measurements.omissions.extend(
            row.omitted(f"{reason}, which --long includes") for row, reason in pairs if reason
        )
        rows = [row for row, reason in pairs if reason is None]
    with Status() as status:
        status.start_simulating()
        comparisons = compare(
            path, rows, given, measurements.omissions, status.counting("simulating row")
        )
    if not comparisons:
        raise InputError(
            f"no row of {path} can be simulated: {'; '.join(dict.fromkeys(measurements.skipped))}"
        )
    coverage = None
    if measurements.is_profile:
        kept = [entry.row for entry in comparisons]
        coverage = coverage_of(kept, [*measurements.omissions, *unselected])
    # The files come first, so that they are there even if nobody reads what is printed.
    fitted = None if output is None else _fit(comparisons, path)
    with files.together():
        if plot is not None:
            display.save_plot(comparisons, plot)
        if json_file is not None:
            cited = {"measurements": path, "chip": chip, "operations": operations, "long": long}
            document: dict[str, object] = {
                **citation(cited, *(entry.target for entry in comparisons)),
                "rows": list(map(_entry, comparisons)),
                "skipped": measurements.skipped,
            }
            if coverage is not None:
                document["coverage"] = asdict(coverage)
            if fitted is not None:
                document["families"] = list(map(asdict, fitted.families))
            files.write_json(json_file, document)
        if output is not None and fitted is not None:
            text = target_text(fitted.rows[0].target)
            files.write_text(output, f"# Written by `sfumato calibrate`.\n{text}")
    console = standard_output()
    display.print_errors(comparisons, console)
    display.print_scatter(comparisons, console)
    display.print_targets(comparisons, console)
    if coverage is None:
        display.print_skipped(measurements.skipped, console)
    else:
        print_coverage(coverage, console)
    if output is not None and fitted is not None:
        _print_fit(comparisons, fitted.rows, output, console)
        print_validation(fitted.families, console)


def _entry(comparison: Comparison) -> Mapping[str, object]:
    row = asdict(comparison.row)
    del row["has_label"], row["task"], row["kind"], row["repeats_us"]
    if row["folder"] is None:
        del row["folder"], row["digest"]
    return row | {
        "target": comparison.target.name,
        "simulated_us": comparison.simulated_us,
        "error": comparison.error,
    }


def _why_long(row: Measurement) -> str | None:
    if collectives.is_collective(row) and collectives.bytes_moved(row) > _MANY_BYTES:
        return f"a collective that moves over {_MANY_BYTES} bytes"
    return f"attention with over {_MANY_SCORES} scores" if _has_many_scores(row) else None


def _has_many_scores(row: Measurement) -> bool:
    if row.task is not None:
        return count_scores(row.op, row.task) > _MANY_SCORES
    sizes = [row.shape.get(key, "") for key in ("b", "hq", "sq", "skv")]
    return all(map(str.isdecimal, sizes)) and math.prod(map(int, sizes)) > _MANY_SCORES


def _selected(rows: list[Measurement], column: str, wanted: Sequence[str]) -> list[Measurement]:
    names = {name.strip().lower() for entry in wanted for name in entry.split(",")}
    present = {getattr(row, column).lower(): getattr(row, column) for row in rows}
    if unknown := sorted(names - present.keys()):
        raise InputError(
            f"no row has the {column} '{unknown[0]}'; there are {', '.join(present.values())}"
        )
    return [row for row in rows if not names or getattr(row, column).lower() in names]


def _fit(comparisons: Sequence[Comparison], path: Path) -> _Fit:
    """Fit a target to the largest source, and find how well such a fit holds on other rows."""
    entries = max(display.grouped(comparisons, "chip").values(), key=len)
    origin = f"{CALIBRATE_PREFIX}{entries[0].row.chip} in {path.name}"
    known: KnownTimes = {}
    with Status() as status:
        if all(collectives.is_collective(entry.row) for entry in entries):
            # The rows of other algorithms would teach the links what those algorithms cost.
            entries = [x for x in entries if collectives.is_like_ours(x.row)] or entries
            target = fit(entries, origin, status.counting("fitting, step"), FITTED_TO_COLLECTIVES)
            fitted = resimulate(entries, target)
            return _Fit(fitted, errors_by_family(entries, fitted, []))
        target = fit(entries, origin, status.counting("fitting, step"), known=known)
        fitted = resimulate(entries, target)
        unseen = held_out(entries, known, status.counting("leaving out family"))
    return _Fit(fitted, errors_by_family(entries, fitted, unseen))


def _print_fit(
    comparisons: Sequence[Comparison], fitted: Sequence[Comparison], output: Path, console: Console
) -> None:
    sources = display.grouped(comparisons, "chip")
    chip = fitted[0].row.chip
    if len(sources) > 1:
        note = f"Sources differ too much to pool, so this fits {chip}, the largest."
        console.print(Text(f"\n{note} Pick another with --chip."))
    old = constants_of(sources[chip][0].target)
    new = constants_of(fitted[0].target)
    changes = [
        f"  {key}: {old[key][0]} -> {new[key][0]}"
        for key in (*FITTED, *FITTED_TO_COLLECTIVES)
        if old[key] != new[key]
    ]
    heading = f"\nWrote {output}, with {len(changes)} constants changed:"
    note = "These errors are in-sample: the fit drew on the same rows."
    console.print(Text("\n".join([heading, *changes, "", note])))
    display.print_errors(fitted, console)
