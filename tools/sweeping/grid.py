"""The points of a sweep, and their times."""

import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any

from ...api.compiler import compile
from ...api.files import Cell
from ...api.options import DTYPES, choose
from ...api.program import Program
from ...dialects.common.dimensions import parse_dimension
from ...errors import Fault, InputError
from ...lowering.pipeline import parse_switches
from ...passes.graph.quantize import parse_scheme
from ...targets import Target, load_target
from ...targets.loader import KEY_TYPES, constants_of, expect_key, is_in_lines, with_constants
from ..cluster import Workers
from ..jobs import Job, portable

MAX_POINTS = 10_000
_NONE = "none"
_COUNTS = ("cores", "chips", "tp")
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
_OF_SEVERAL_CHIPS = ("chip_memory_bytes", "exposed_communication_us", "link_utilization")


@dataclass(frozen=True)
class Axis:
    kind: str
    """`dim`, `switch`, `constant`, or the name of an option of `compile`."""
    name: str
    values: tuple[Any, ...]


@dataclass(frozen=True)
class Point:
    labels: dict[str, Cell]
    job: Job
    dims: dict[str, int]


def _values(entries: Iterable[str]) -> list[str]:
    parts = (part.strip() for entry in entries for part in entry.replace(";", ",").split(","))
    return list(dict.fromkeys(part for part in parts if part))


def _named(option: str, entries: Iterable[str]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for entry in entries:
        name, _, text = entry.rpartition("=")
        if not name.strip() or not _values([text]):
            raise InputError(f"{option} takes NAME=VALUE,VALUE, not '{entry}'")
        found[name.strip()] = _values([*found.get(name.strip(), ()), text])
    return found


def _count(name: str, text: str) -> int:
    if not (text.isascii() and text.isdigit()):
        raise InputError(f"{name} must be a whole number, not '{text}'")
    return int(text)


def parse_axes(given: Mapping[str, Sequence[str]], default_target: str) -> list[Axis]:
    """`given` has the command's options, as typed."""
    axes = [
        Axis("dim", name, tuple(parse_dimension(f"{name}={size}")[1] for size in sizes))
        for name, sizes in _named("--dim", given["dim"]).items()
    ]
    axes.append(Axis("target", "target", tuple(_values(given["target"]) or [default_target])))
    readers: dict[str, Callable[[str], Any]] = {
        "dtype": lambda text: choose("dtype", text, DTYPES),
        "quantize": parse_scheme,
        **{name: partial(_count, name) for name in _COUNTS},
    }
    for name, read in readers.items():
        if texts := _values(given.get(name, ())):
            axes.append(
                Axis(name, name, tuple(None if t.lower() == _NONE else read(t) for t in texts))
            )
    axes += [
        Axis("switch", name, ("on", "off")) for name in sorted(parse_switches(given["switch"]))
    ]
    for key, texts in _named("--set", given["set"]).items():
        axes.append(Axis("constant", expect_key("--set", key), tuple(texts)))
    if (count := math.prod(len(axis.values) for axis in axes)) > MAX_POINTS:
        raise InputError(f"the grid has {count} points, over the limit of {MAX_POINTS}")
    return axes


def _constant(target: Target, key: str, text: str) -> Any:
    """A value, or a factor of the target's own such as `0.5x`."""
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    is_factor = text.lower().endswith("x")
    try:
        value = float(text[:-1]) * constants_of(target)[key][0] if is_factor else float(text)
    except (ValueError, TypeError):
        return text
    if is_factor and math.isfinite(value) and is_in_lines(key):
        return round(value / 512) * 512
    is_whole = KEY_TYPES[key] is int and math.isfinite(value) and (is_factor or value.is_integer())
    return round(value) if is_whole else value


def points_of(axes: Sequence[Axis], base: Job) -> list[Point]:
    taken = {
        *MEASURES,
        *_OF_SEVERAL_CHIPS,
        "error",
        *(axis.name for axis in axes if axis.kind != "dim"),
    }
    chips = {x: load_target(x) for axis in axes if axis.kind == "target" for x in axis.values}
    points: list[Point] = []
    for values in itertools.product(*(axis.values for axis in axes)):
        chosen = list(zip(axes, values, strict=True))
        target = next(chips[value] for axis, value in chosen if axis.kind == "target")
        changes = {a.name: _constant(target, a.name, x) for a, x in chosen if a.kind == "constant"}
        off = {axis.name for axis, value in chosen if axis.kind == "switch" and value == "off"}
        job = replace(
            base,
            target=portable(with_constants(target, changes, "--set")),
            disable=tuple(sorted({*base.disable, *off})),
            **{a.name: x for a, x in chosen if a.kind in ("dtype", "quantize", *_COUNTS)},
        )
        labels: dict[str, Cell] = {}
        for axis, value in chosen:
            column = f"dim {axis.name}" if axis.kind == "dim" and axis.name in taken else axis.name
            value = changes[axis.name] if axis.kind == "constant" else value
            labels[column] = _NONE if value is None else value
        points.append(Point(labels, job, {a.name: x for a, x in chosen if a.kind == "dim"}))
    return points


@lru_cache(maxsize=8)
def _program(job: Job) -> Program:
    return compile(job.model, **job.options)


def time_point(
    job: Job, dims: Mapping[str, int], measures: Sequence[str], extrapolate: bool
) -> dict[str, Cell]:
    """A point that is refused says why, and the sweep goes on."""
    try:
        report = _program(job).time(dims, job.cache, extrapolate=extrapolate)
    except (InputError, Fault) as error:
        message = str(error).replace(str(job.options["target"]), "the target")
        return {**dict.fromkeys(measures, ""), "error": str(error) if job.is_built_in else message}
    return {**{name: getattr(report, name) for name in measures}, "error": ""}


def sweep(
    points: Sequence[Point],
    workers: Workers,
    on_progress: Callable[[int, int], None],
    extrapolate: bool = False,
) -> list[dict[str, Cell]]:
    # Points of one program go together, so that a worker compiles it once.
    numbers = {job: n for n, job in enumerate(dict.fromkeys(point.job for point in points))}
    order = sorted(range(len(points)), key=lambda index: numbers[points[index].job])
    is_split = any(job.chips or job.tp for job in numbers)
    measures = (*MEASURES, *(_OF_SEVERAL_CHIPS if is_split else ()))
    calls = [(points[index].job, points[index].dims, measures, extrapolate) for index in order]
    results = dict(zip(order, workers.map(time_point, calls, on_progress), strict=True))
    rows = [point.labels | results[index] for index, point in enumerate(points)]
    if all(row["error"] for row in rows):
        raise InputError(str(rows[0]["error"]))
    return rows


def varying(rows: Sequence[Mapping[str, Cell]]) -> list[str]:
    labels = [name for name in rows[0] if name not in (*MEASURES, *_OF_SEVERAL_CHIPS, "error")]
    return [name for name in labels if len({row[name] for row in rows}) > 1] or labels[:1]
