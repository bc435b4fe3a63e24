"""Two runs, kernel by kernel: which gained, which lost, and what changed in them."""

import math
import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, cast

from ...dialects.aicore import Pipe, Unit
from ...errors import InputError
from ...frontends.json_file import read_json
from ...runtime.reports.report import KernelReport, Report, own_times

_NOTICEABLE = 0.05
_NAMES_SHOWN = 3
_PIPES = [str(pipe) for pipe in Pipe if pipe is not Pipe.ALL]


@dataclass(frozen=True)
class OtherRun:
    """As much of a report as a comparison needs."""

    name: str
    time_us: float
    launches: int
    kernels: Sequence[KernelReport]


@dataclass(frozen=True)
class Change:
    """Kernels that compute the same nodes. Fusion may make one of them stand against several."""

    kernels: list[str]
    other_kernels: list[str]
    time_us: float
    other_us: float
    gain_us: float
    why: str

    @property
    def label(self) -> str:
        own, others = _listed(self.kernels), _listed(self.other_kernels)
        if own and others and own != others:
            return f"{own} (was {others})"
        return own or others or "between kernels"


@dataclass(frozen=True)
class SideBySide:
    other: str
    time_us: float
    other_us: float
    changes: list[Change]
    """The largest first. The one that has no kernels is the time between them."""

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(names[:_NAMES_SHOWN]) + more


def other_run(given: "OtherRun | Report | str | os.PathLike[str]") -> OtherRun:
    if isinstance(given, OtherRun):
        return given
    if isinstance(given, Report):
        return OtherRun("the other run", given.time_us, given.launches, given.kernels)
    if not isinstance(cast(object, given), str | os.PathLike):
        raise InputError(
            f"another run is a Profile, a Report or a path, not a {type(given).__name__}"
        )
    path = Path(given)
    document = read_json(path)
    try:
        kernels = [_kernel(row) for row in document["kernels"]]
        return OtherRun(path.name, _finite(document["time_us"]), int(document["launches"]), kernels)
    except (KeyError, TypeError, ValueError, OverflowError):
        raise InputError(f"{path} is not a report; `sfumato run --json` writes one") from None


def _finite(given: Any) -> float:
    if not math.isfinite(given):
        raise ValueError(given)
    return float(given)


def _kernel(row: dict[str, Any]) -> KernelReport:
    return KernelReport(
        str(row["name"]),
        list(map(str, row["nodes"])),
        str(Unit(row["unit"])),
        int(row["blocks"]),
        _finite(row["start_us"]),
        _finite(row["time_us"]),
        int(row["instructions"]),
        int(row["gm_bytes"]),
        int(row["hbm_bytes"]),
        {str(pipe): _finite(row["pipes"][pipe]) for pipe in _PIPES},
    )


def side_by_side(report: Report, other: OtherRun) -> SideBySide:
    rows = [*report.kernels, *other.kernels]
    times = [own.busy_us for run in (report, other) for own in own_times(run.kernels)]
    split = len(report.kernels)

    # Layers repeat, so matches between the same kernels make one line.
    lines: dict[tuple[tuple[str, ...], ...], tuple[list[int], list[int]]] = {}
    for group in _groups(rows, split):
        sides = [n for n in group if n < split], [n for n in group if n >= split]
        names = tuple(tuple(dict.fromkeys(rows[n].name for n in side)) for side in sides)
        for kept, side in zip(lines.setdefault(names, ([], [])), sides, strict=True):
            kept += side

    changes: list[Change] = []
    for (names, other_names), (own, others) in lines.items():
        time, other_time = (sum(times[n] for n in side) for side in (own, others))
        why = _why([rows[n] for n in own], [rows[n] for n in others])
        changes.append(Change([*names], [*other_names], time, other_time, other_time - time, why))
    between = report.time_us - sum(times[:split])
    other_between = other.time_us - sum(times[split:])
    counts = {"launches": (other.launches, report.launches), "runs": (len(rows) - split, split)}
    why = ", ".join(f"{name} {a} to {b}" for name, (a, b) in counts.items() if a != b)
    changes.append(Change([], [], between, other_between, other_between - between, why))
    changes.sort(key=lambda change: -abs(change.gain_us))
    return SideBySide(other.name, report.time_us, other.time_us, changes)


def _groups(rows: Sequence[KernelReport], split: int) -> list[list[int]]:
    """Rows that share nodes. A row with no node in the other run goes by its kernel's name."""
    # Several kernels may serve one node, so a kernel that both runs have stands for itself.
    identities = [(row.name, *row.nodes) for row in rows]
    twins = set(identities[:split]) & set(identities[split:])
    own, others = (
        {x for n in side if identities[n] not in twins for x in rows[n].nodes}
        for side in (range(split), range(split, len(rows)))
    )
    shared = own & others
    leaders = list(range(len(rows)))

    def leader(index: int) -> int:
        while leaders[index] != index:
            leaders[index] = leaders[leaders[index]]
            index = leaders[index]
        return index

    first_with: dict[tuple[str, ...], int] = {}
    for index, row in enumerate(rows):
        keys = [("node", x) for x in row.nodes if x in shared] or [("name", row.name)]
        for key in [("twin", *identities[index])] if identities[index] in twins else keys:
            leaders[leader(index)] = leader(first_with.setdefault(key, index))
    groups: dict[int, list[int]] = {}
    for index in range(len(rows)):
        groups.setdefault(leader(index), []).append(index)
    return list(groups.values())


def _why(own: Sequence[KernelReport], others: Sequence[KernelReport]) -> str:
    """What differs, from the other run to this one."""
    if not own or not others:
        return "only in this run" if own else "only in the other run"
    before, now = _measures(others), _measures(own)
    parts: list[str] = []
    for name, value in now.items():
        if abs(value - before[name]) > _NOTICEABLE * max(value, before[name]):
            parts.append(f"{name} {_short(before[name])} to {_short(value)}")
    busy_before, busy_now = _busy_us(others), _busy_us(own)
    pipe = max(busy_now, key=lambda name: abs(busy_now[name] - busy_before.get(name, 0.0)))
    was = busy_before.get(pipe, 0.0)
    durations = [sum(row.time_us for row in side) for side in (others, own)]
    difference = abs(durations[1] - durations[0])
    if abs(busy_now[pipe] - was) > max(_NOTICEABLE * was, difference / 4):
        parts.append(f"{pipe} busy {was:.2f} to {busy_now[pipe]:.2f} us")
    elif difference > _NOTICEABLE * max(durations):
        parts.append(f"its pipes wait {'less' if durations[1] < durations[0] else 'more'}")
    return ", ".join(parts)


def _measures(rows: Sequence[KernelReport]) -> dict[str, float]:
    return {
        "runs": len(rows),
        "blocks": max(row.blocks for row in rows),
        "instructions": sum(row.instructions for row in rows),
        "bytes moved": sum(row.gm_bytes for row in rows),
        "HBM bytes": sum(row.hbm_bytes for row in rows),
    }


def _busy_us(rows: Sequence[KernelReport]) -> dict[str, float]:
    return {
        pipe: sum(row.pipes.get(pipe, 0.0) * row.time_us for row in rows) for pipe in rows[0].pipes
    }


def _short(count: float) -> str:
    for unit, name in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if count >= unit:
            return f"{count / unit:.3g}{name}"
    return f"{count:.0f}"
