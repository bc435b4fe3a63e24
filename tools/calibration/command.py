"""What `sfumato calibrate` does, step by step."""

import json
import math
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from rich.text import Text

from ...errors import InputError
from ...targets import load_target
from ...targets.loader import constants_of, target_text
from .. import files
from ..compiler import choose
from ..progress import Status
from ..summary import standard_output
from . import display
from .comparison import Comparison, compare
from .fit import FITTED, fit, resimulate
from .measurements import Measurement, read_measurements

_MANY_SCORES = 2**29
"""Such a row takes a few seconds to simulate, and the largest ones minutes."""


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
    for written in filter(None, (output, plot, json_file)):
        files.check_writable(written)
    if plot is not None:
        choose("plot format", plot.suffix[1:], files.PLOT_FORMATS)
    measurements = read_measurements(path)
    rows = _selected(_selected(measurements.rows, "chip", [chip] if chip else []), "op", operations)
    if not long:
        reason = f"attention with over {_MANY_SCORES} scores, which --long includes"
        measurements.skipped.extend(reason for row in rows if _is_long(row))
        rows = [row for row in rows if not _is_long(row)]
    with Status() as status:
        status.start_simulating()
        given = load_target(target) if target else None
        comparisons = compare(
            path, rows, given, measurements.skipped, status.counting("simulating row")
        )
    if not comparisons:
        raise InputError(
            f"no row of {path} can be simulated: {'; '.join(dict.fromkeys(measurements.skipped))}"
        )
    console = standard_output()
    display.print_errors(comparisons, console)
    display.print_scatter(comparisons, console)
    display.print_skipped(measurements.skipped, console)
    if plot is not None:
        display.save_plot(comparisons, plot)
    if json_file is not None:
        entries = [
            {**asdict(c.row), "simulated_us": c.simulated_us, "error": c.error} for c in comparisons
        ]
        files.write_text(
            json_file,
            json.dumps({"rows": entries, "skipped": measurements.skipped}, indent=1) + "\n",
        )
    if output is not None:
        _fit(comparisons, path, output)


def _is_long(row: Measurement) -> bool:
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


def _fit(comparisons: Sequence[Comparison], path: Path, output: Path) -> None:
    console, sources = standard_output(), display.grouped(comparisons, "chip")
    chip, entries = max(sources.items(), key=lambda source: len(source[1]))
    if len(sources) > 1:
        console.print(
            Text(
                f"\nSources differ too much to pool, so this fits {chip}, the largest. "
                "Pick another with --chip."
            )
        )
    with Status() as status:
        fitted = fit(
            entries, f"sfumato calibrate: {chip} in {path.name}", status.counting("fitting, step")
        )
        after = resimulate(entries, fitted)
    files.write_text(output, f"# Written by `sfumato calibrate`.\n{target_text(fitted)}")
    old, new = constants_of(entries[0].target), constants_of(fitted)
    changes = [f"  {key}: {old[key][0]} -> {new[key][0]}" for key in FITTED if old[key] != new[key]]
    console.print(
        Text("\n".join([f"\nWrote {output}, with {len(changes)} constants changed:", *changes, ""]))
    )
    display.print_errors(after, console)
