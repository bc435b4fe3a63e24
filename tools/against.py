"""`sfumato run --error`: how far a run's outputs are from another's, and what it gains."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from rich.console import Console

from ..dialects.elements import Array
from ..errors import InputError
from .program import Result
from .summary import print_table


@dataclass(frozen=True)
class OutputError:
    max_abs_error: float
    relative_error: float
    """The norm of the difference, over that of the baseline."""
    cosine: float
    equal_share: float


@dataclass(frozen=True)
class Against:
    baseline: str
    time_us: float
    speed_up: float
    outputs: dict[str, OutputError]

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


def _error(actual: Array, expected: Array) -> OutputError:
    a, b = (x.astype(np.float64).ravel() for x in (actual, expected))
    equal = (a == b) | (np.isnan(a) & np.isnan(b))
    counted = ~equal | np.isfinite(a)  # Infinities that agree are no error.
    a, b = a[counted], b[counted]
    if equal.all():
        return OutputError(0.0, 0.0, 1.0, 1.0)
    own, other = (max(float(np.linalg.norm(x)), 1e-150) for x in (a, b))
    with np.errstate(invalid="ignore"):
        largest, norm = float(np.abs(a - b).max()), float(np.linalg.norm(a - b))
        return OutputError(largest, norm / other, float(a @ b) / own / other, float(equal.mean()))


def measure(result: Result, baseline: Result, name: str, states: set[str]) -> Against:
    """A model's states, such as a cache, are left out."""
    outputs: dict[str, OutputError] = {}
    for key, actual in result.outputs.items():
        if key not in baseline.outputs or baseline.outputs[key].shape != actual.shape:
            raise InputError(f"{name} has no output '{key}' of the shape {list(actual.shape)}")
        if key not in states:
            outputs[key] = _error(actual, baseline.outputs[key])
    time_us = baseline.report.time_us
    return Against(name, time_us, time_us / (result.report.time_us or 1), outputs)


def print_against(against: Against, console: Console) -> None:
    console.print(
        f"\n{against.baseline} takes {against.time_us:.2f} us simulated, "
        f"{against.speed_up:.2f} times as long",
        markup=False,
    )
    headings = {
        "output": False,
        "largest error": True,
        "relative": True,
        "cosine": True,
        "equal": True,
    }
    rows = [
        (
            name,
            f"{e.max_abs_error:.3g}",
            f"{e.relative_error:.3g}",
            f"{e.cosine:.6f}",
            f"{e.equal_share:.0%}",
        )
        for name, e in against.outputs.items()
    ]
    print_table(headings, rows, console)
