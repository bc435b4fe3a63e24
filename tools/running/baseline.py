"""`sfumato run --error`: how far a run's outputs are from another's, and what it gains."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from rich.console import Console

from ...api.program import Result
from ...dialects.common.elements import Array
from ...errors import InputError
from ..printing.summary import print_table


@dataclass(frozen=True)
class Baseline:
    """The run to compare with. It is never quantised."""

    source: str
    dtype: str | None
    description: str


def choose_baseline(
    source: str, against: str | None, error: bool, dtype: str | None, quantize: str | None
) -> Baseline | None:
    """The baseline leaves `--quantize` and `--kv-dtype` out if one is given, or else `--dtype`.

    Another model is compared in the same `--dtype`, unless `--error` is given too.
    """
    if against is None and not error:
        return None
    if against is None and quantize is None and dtype is None:
        raise InputError(
            "--error needs --quantize or --dtype; for a model that is quantised, use --against"
        )
    if against is not None and against != source:
        if error and dtype is not None:
            return Baseline(against, None, f"{against} in its own types")
        return Baseline(against, dtype, against)
    if quantize is not None:
        return Baseline(source, dtype, "the unquantised model")
    return Baseline(source, None, "the model in its own types")


@dataclass(frozen=True)
class OutputError:
    """The first three are None if either side has a NaN, or an infinity that the other lacks."""

    max_abs_error: float | None
    relative_error: float | None
    """The norm of the difference, over that of the baseline."""
    cosine: float | None
    equal_share: float
    not_finite: int
    """How many of the output's elements are NaN or infinite."""
    baseline_not_finite: int


@dataclass(frozen=True)
class Against:
    baseline: str
    time_us: float
    speed_up: float
    outputs: dict[str, OutputError]

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


def _error(actual: Array, expected: Array) -> OutputError:
    a = actual.astype(np.float64).ravel()
    b = expected.astype(np.float64).ravel()
    equal = a == b
    equal_share = float(equal.mean()) if equal.size else 1.0
    not_finite = [int(np.count_nonzero(~np.isfinite(x))) for x in (a, b)]
    finite = np.isfinite(a) & np.isfinite(b)
    if not (finite | equal).all():  # Infinities that agree are no error, but a NaN always is.
        return OutputError(None, None, None, equal_share, *not_finite)
    if equal.all():
        return OutputError(0.0, 0.0, 1.0, equal_share, *not_finite)
    a = a[finite]
    b = b[finite]
    own_norm = max(float(np.linalg.norm(a)), 1e-150)
    other_norm = max(float(np.linalg.norm(b)), 1e-150)
    return OutputError(
        float(np.abs(a - b).max()),
        float(np.linalg.norm(a - b)) / other_norm,
        float(a @ b) / own_norm / other_norm,
        equal_share,
        *not_finite,
    )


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
            _shown(error.max_abs_error, ".3g"),
            _shown(error.relative_error, ".3g"),
            _shown(error.cosine, ".6f"),
            f"{error.equal_share:.0%}",
        )
        for name, error in against.outputs.items()
    ]
    print_table(headings, rows, console)
    for name, error in against.outputs.items():
        if error.not_finite or error.baseline_not_finite:
            console.print(
                f"output '{name}' has {error.not_finite} elements that are NaN or infinite, and "
                f"{against.baseline} has {error.baseline_not_finite}",
                markup=False,
            )


def _shown(number: float | None, form: str) -> str:
    return "NaN" if number is None else format(number, form)
