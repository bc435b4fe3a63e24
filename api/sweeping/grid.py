"""The axes of a sweep, and its points."""

import itertools
import math
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import Any, cast

from ...dialects.common.dimensions import parse_dimension
from ...errors import InputError
from ...lowering.pipeline import parse_switches
from ...passes.graph.quantize import parse_scheme
from ...targets import Target
from ...targets.loader import changed_target, expect_key, value_for
from ..compiling.options import DTYPES, choose
from ..storage.files import Cell
from ..studies.jobs import Job, portable

MAX_POINTS = 10_000
NONE = "none"
"""In a list of values and in a label, it stands for the default."""
MEASURES = (
    "time_us",
    "bound_us",
    "launches",
    "instructions",
    "gm_bytes",
    "hbm_bytes",
    "workspace_bytes",
    "cube_utilization",
    "icache_misses",
    "bottleneck",
    "bottleneck_share",
)
"""The columns that are attributes of a report."""
OF_SEVERAL_CHIPS = ("exposed_communication_us", "link_utilization")
NOT_LABELS = (*MEASURES, *OF_SEVERAL_CHIPS, "memory_bytes", "race_check", "error")


def values_of(given: object) -> list[Any]:
    """One value, or several, each once. Text may list several, with commas between them."""
    is_one = isinstance(given, str | os.PathLike | Mapping) or not isinstance(given, Iterable)
    found: list[Any] = []
    for entry in cast(Iterable[Any], [given] if is_one else given):
        parts: list[Any] = [entry]
        # The name of a file, or of a target with changes, may have a comma in it.
        if isinstance(entry, str) and not os.path.exists(entry) and "=" not in entry:
            parts = [part.strip() for part in entry.replace(";", ",").split(",") if part.strip()]
        for part in parts:
            value = None if isinstance(part, str) and part.lower() == NONE else part
            if value not in found:
                found.append(value)
    return found


def whole_number(name: str, given: object) -> int:
    is_digits = isinstance(given, str) and given.isascii() and given.isdigit()
    if isinstance(given, bool) or not (is_digits or isinstance(given, Integral)):
        raise InputError(f"{name} must be a whole number, not '{given}'")
    return int(cast(int, given))


OPTION_READERS: dict[str, Callable[[Any], Any]] = {
    "dtype": lambda text: choose("dtype", text, DTYPES),
    "quantize": lambda text: parse_scheme(str(text)),
    **{name: partial(whole_number, name) for name in ("cores", "chips", "tp")},
}
"""The options of `compile` that may be axes, besides the target and the plugins."""


def option_values(name: str, given: object) -> list[Any]:
    return [None if x is None else OPTION_READERS[name](x) for x in values_of(given)] or [None]


@dataclass(frozen=True)
class Axis:
    kind: str
    """`dim`, `switch`, `constant`, `target` or `option`."""
    name: str
    values: tuple[Any, ...]


@dataclass(frozen=True)
class Point:
    labels: dict[str, Cell]
    job: Job
    dims: dict[str, int]


def axes_of(
    dims: Mapping[str, object],
    options: Mapping[str, object],
    switches: Iterable[str],
    constants: Mapping[str, object],
) -> list[Axis]:
    axes = [
        Axis("dim", name, tuple(parse_dimension(f"{name}={x}")[1] for x in values_of(sizes)))
        for name, sizes in dims.items()
    ]
    axes.append(Axis("target", "target", tuple(values_of(options.get("target")) or [None])))
    for name in OPTION_READERS:
        if options.get(name) is not None:
            axes.append(Axis("option", name, tuple(option_values(name, options[name]))))
    axes += [Axis("switch", name, ("on", "off")) for name in sorted(parse_switches(switches))]
    for key, values in constants.items():
        axes.append(Axis("constant", expect_key("--set", key), tuple(values_of(values))))
    for axis in axes:
        if not axis.values:
            raise InputError(f"the axis {axis.name} has no values")
    return axes


def expect_few_points(axes: Sequence[Axis], grids: int) -> None:
    """`grids` is how often the axes are swept: once for each model and choice of plugins."""
    count = grids * math.prod(len(axis.values) for axis in axes)
    if count > MAX_POINTS:
        raise InputError(f"the grid has {count} points, over the limit of {MAX_POINTS}")


def points_of(axes: Sequence[Axis], base: Job, targets: Mapping[str, Target]) -> list[Point]:
    """`targets` takes the place of the target axis's values. Its keys are their labels."""
    taken = {*NOT_LABELS, "model", "plugin", *(axis.name for axis in axes if axis.kind != "dim")}
    choices: list[Any] = [tuple(targets) if axis.kind == "target" else axis.values for axis in axes]
    points: list[Point] = []
    for values in itertools.product(*choices):
        chosen = list(zip(axes, values, strict=True))
        target = next(targets[value] for axis, value in chosen if axis.kind == "target")
        changes = {a.name: value_for(target, a.name, x) for a, x in chosen if a.kind == "constant"}
        off = {axis.name for axis, value in chosen if axis.kind == "switch" and value == "off"}
        job = replace(
            base,
            target=portable(changed_target(target, changes, "--set")),
            disable=tuple(sorted({*base.disable, *off})),
            **{axis.name: value for axis, value in chosen if axis.kind == "option"},
        )
        labels: dict[str, Cell] = {}
        for axis, value in chosen:
            column = f"dim {axis.name}" if axis.kind == "dim" and axis.name in taken else axis.name
            value = changes[axis.name] if axis.kind == "constant" else value
            labels[column] = NONE if value is None else value
        points.append(Point(labels, job, {a.name: x for a, x in chosen if a.kind == "dim"}))
    return points


def varying(rows: Sequence[Mapping[str, Cell]]) -> list[str]:
    labels = [name for name in rows[0] if name not in NOT_LABELS]
    return [name for name in labels if len({row[name] for row in rows}) > 1] or labels[:1]
