"""Fits a target's physical constants to measured times. It never sees an operation's name."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from ...dialects.common.elements import Array
from ...targets import Target
from ...targets.loader import build_target, constants_of
from ...targets.target import Provenance
from .comparison import Comparison, simulate

FITTED = (
    "bandwidth.hbm_read_gb_per_s",
    "bandwidth.hbm_write_gb_per_s",
    "bandwidth.l2_gb_per_s",
    "transfer.nd2nz_bytes_per_cycle",
    "bandwidth.hbm_latency_ns",
    "bandwidth.hbm_page_opening_share",
    "bandwidth.same_miss_ns",
    "transfer.request_cycles",
    "vector.latency_cycles",
    "launch.base_us",
    "launch.per_core_us",
    "launch.mix_base_us",
    "launch.replay_us",
)
FITTED_TO_COLLECTIVES = (
    "network.pair_gb_per_s",
    "network.port_gb_per_s",
    "network.package_gb_per_s",
    "network.latency_us",
    "network.package_latency_us",
    "network.far_latency_us",
    "network.raise_ns",
)
MAX_ROWS = 40
_MAX_SIMULATED_US = 2000
_ROUNDS = 4
_PROBE = 0.15
_TYPICAL_ERROR = 0.1
_PRIOR = 0.02
"""The pull towards the starting value, which keeps a constant that the rows do not show."""
_MIN_INFLUENCE = 0.02

KnownTimes = dict[tuple[ModuleOp, str], float]
"""Simulated times by kernel and target, which several fits can share."""


def with_constants(target: Target, values: dict[str, float], source: str) -> Target:
    changed = {key: (value, Provenance("fitted", source)) for key, value in values.items()}
    return build_target(target.name, {**constants_of(target), **changed})


def sample_of(comparisons: Sequence[Comparison]) -> list[Comparison]:
    """Rows spread evenly over the range of durations, less those that take long to simulate."""
    ranked = sorted(comparisons, key=lambda entry: entry.row.duration_us)
    quick = [entry for entry in ranked if entry.simulated_us <= _MAX_SIMULATED_US] or ranked[:1]
    return [quick[index] for index in sorted({i * len(quick) // MAX_ROWS for i in range(MAX_ROWS)})]


def fit(
    comparisons: Sequence[Comparison],
    source: str,
    on_step: Callable[[int, int], None],
    keys: Sequence[str] = FITTED,
    known: KnownTimes | None = None,
    keep_slopes: bool = False,
) -> Target:
    """Damped Gauss-Newton on the logarithms of times and constants, with a loss that forgives
    outliers: a row that is far off is more likely another kernel than another chip.

    With `keep_slopes`, all rounds use the slopes of the first.
    """
    times = {} if known is None else known
    rows = sample_of(comparisons)
    start = comparisons[0].target
    keys = [key for key in keys if constants_of(start)[key][0] > 0]
    initial = np.array([constants_of(start)[key][0] for key in keys], np.float64)
    measured = np.log([entry.row.duration_us for entry in rows])
    steps = 0

    def target_at(shift: Array) -> Target:
        values = initial * np.exp(shift)
        return with_constants(
            start,
            {key: float(f"{v:.4g}") for key, v, s in zip(keys, values, shift, strict=True) if s},
            source,
        )

    def residuals(shift: Array) -> Array:
        nonlocal steps
        steps += 1
        on_step(steps, _ROUNDS * (len(keys) + 2))
        target = target_at(shift)
        setting = repr([value for value, _ in constants_of(target).values()])
        for entry in rows:
            if (entry.module, setting) not in times:
                times[entry.module, setting] = simulate(entry.row, entry.module, target)
        return np.log([times[entry.module, setting] for entry in rows]) - measured

    def slopes_at(shift: Array, errors: Array) -> Array:
        # Probe in the slower direction, where a constant that is almost the limit shows itself.
        probes = np.diag(
            [-_PROBE if "_per_s" in key or "_per_cycle" in key else _PROBE for key in keys]
        )
        slopes = np.array([(residuals(shift + probe) - errors) / probe.sum() for probe in probes]).T
        slopes[:, np.abs(slopes).max(axis=0) < _MIN_INFLUENCE] = 0
        return slopes

    def loss(errors: Array, shift: Array) -> float:
        return float(
            _TYPICAL_ERROR**2 * np.log1p((errors / _TYPICAL_ERROR) ** 2).sum()
            + _PRIOR * (shift**2).sum()
        )

    shift: Array = np.zeros(len(keys))
    errors = np.log([entry.simulated_us for entry in rows]) - measured
    slopes = slopes_at(shift, errors)
    for number in range(_ROUNDS):
        if number > 0 and not keep_slopes:
            slopes = slopes_at(shift, errors)
        weighted = slopes.T / (
            1 + (errors / max(_TYPICAL_ERROR, float(np.median(np.abs(errors))))) ** 2
        )
        step = np.linalg.solve(
            weighted @ slopes + _PRIOR * np.eye(len(keys)), -weighted @ errors - _PRIOR * shift
        )
        for candidate in (shift + np.clip(step, -0.7, 0.7) * share for share in (1, 0.4)):
            if loss(new_errors := residuals(candidate), candidate) < loss(errors, shift):
                break
        else:
            break
        settled = np.abs(candidate - shift).max() < 0.02
        shift = candidate
        errors = new_errors
        if settled:
            break
    return target_at(shift)


def resimulate(comparisons: Sequence[Comparison], target: Target) -> list[Comparison]:
    return [
        replace(entry, target=target, simulated_us=simulate(entry.row, entry.module, target))
        for entry in comparisons
    ]
