"""Fits the 910B's memory constants to the published kernels, and leaves out each family in turn.

python benchmarks/fit_clock.py [--steps N] [--write]

Each step simulates the suite once for each constant, which takes a processor ten minutes.
Without a step it keeps targets/910b.toml as it is, and only reports the held-out errors.
"""

import argparse
import statistics
from concurrent.futures import ProcessPoolExecutor
from functools import cache

import numpy as np

from sfumato.dialects import aicore
from sfumato.targets import load_target
from sfumato.targets.loader import KEY_TYPES, changed_target, constants_of
from sfumato.targets.validation import VALIDATION_FILE
from sfumato.tools.calibration.published import cases

PRIORS = {
    "bandwidth.hbm_read_gb_per_s": 1600,  # The documented peak.
    "bandwidth.hbm_write_gb_per_s": 914,  # Uni3Sim.
    "bandwidth.hbm_page_opening_share": 0.02,
    "bandwidth.hbm_latency_ns": 83,  # pto-isa.
    "bandwidth.hbm_latency_growth": 1,  # Uni3Sim: latency doubles on a busy chip.
    "bandwidth.l2_latency_growth": 1,
    "bandwidth.same_line_ns": 3,  # As long as any whole line takes.
    "bandwidth.same_miss_ns": 3,
    "transfer.gm_to_ub_latency_ns": 110,  # This and the next five are from msKPP's tables.
    "transfer.ub_to_gm_latency_ns": 67,
    "transfer.nd2nz_bytes_per_cycle": 120,
    "transfer.nd2nz_latency_ns": 110,
    "transfer.l0c_to_gm_bytes_per_cycle": 120,
    "transfer.l0c_to_gm_latency_ns": 28,
    "transfer.request_cycles": 2,
    "transfer.min_gm_cycles": 10,
    "transfer.vector_requests_in_flight": 64,  # Uni3Sim's cold K tile: 256 requests in 1244 ns.
    "transfer.cube_requests_in_flight": 64,
    "transfer.l1_write_bytes_per_cycle": 1024,
    "transfer.l1_latency_cycles": 10,
    "cube.tail_cycles": 10,
}
"""Where a constant ends up if no case shows it. None of these values comes from the suite."""
UNFITTED = {"bank_conflict_ub": {"vector.latency_cycles": 24, "vector.write_delay_cycles": 1}}
"""What was worked out on paper from one family, and the values to use without that family."""
ONLY_ON_VECTOR_CORES = ("gm_to_ub", "ub_to_gm", "vector_requests", "min_gm")
TOO_SLOW = ("matmul_tutorial/0",)
PROBE = 0.15
PIPE_WEIGHT = 0.25
PRIOR_WEIGHT = 0.03
TYPICAL_ERROR = 0.08
ITERATIONS = 100
DAMPING = 0.3


@cache
def module_of(label):
    return cases()[label].program().module


def simulate(label, values):
    case = cases()[label]
    whole = {key: round(x) if KEY_TYPES[key] is int else float(x) for key, x in values.items()}
    target = changed_target(load_target(case.target), whole, "the fit")
    return case.simulate(target) if case.baseline else case.time(module_of(label), target)


def residuals(label, values):
    """The logarithmic error of the total, and then the weighted ones of the pipes.

    The scalar unit is left out, since the kernels lack their libraries' scalar code.
    """
    case = cases()[label]
    timing = simulate(label, values)
    pipes = [pipe for pipe in case.busy_us if not pipe.endswith("scalar")]
    errors = [np.log(timing.busy_us[pipe] / case.busy_us[pipe]) for pipe in pipes]
    return np.array([np.log(timing.time_us / case.time_us), *np.multiply(errors, PIPE_WEIGHT)])


def direction(key):
    """1 for a cost, and -1 for a rate, whose reciprocal is a cost."""
    return -1 if key.endswith(("_per_s", "_per_cycle", "_in_flight")) else 1


def linearise(label, values):
    """A case's residuals, and their slopes against the relative growth of each cost."""
    errors = residuals(label, values)
    slopes = np.zeros((len(errors), len(values)))
    is_cube_only = cases()[label].family in ("matmul_tutorial", "pto_gemm")
    for column, key in enumerate(values):
        if not (is_cube_only and any(part in key for part in ONLY_ON_VECTOR_CORES)):
            probed = values | {key: values[key] * (1 + PROBE) ** direction(key)}
            slopes[:, column] = (residuals(label, probed) - errors) / PROBE
    return errors, slopes


def solve(linearised, values):
    """The constants that suit these cases best, as far as their slopes tell.

    The loss forgives outliers, such as busy times in which msprof has counted a wait.
    """
    errors = np.concatenate([errors for errors, _ in linearised])
    slopes = np.concatenate([slopes for _, slopes in linearised])
    directions = np.array([direction(key) for key in values])
    from_priors = directions * np.log([values[key] / PRIORS[key] for key in values])
    pull = PRIOR_WEIGHT**2

    # Damped Gauss-Newton on the logarithms of the costs.
    shift = np.zeros(len(values))
    for _ in range(ITERATIONS):
        misfit = errors + slopes @ np.expm1(shift)
        jacobian = slopes * np.exp(shift)
        weighted = jacobian.T / (1 + (misfit / TYPICAL_ERROR) ** 2)
        gradient = weighted @ misfit + pull * (from_priors + shift)
        shift -= DAMPING * np.linalg.solve(
            weighted @ jacobian + pull * np.eye(len(values)), gradient
        )
    factors = np.exp(directions * shift)
    return {key: values[key] * factor for key, factor in zip(values, factors, strict=True)}


def held_out_errors(pool, linearised, values):
    """Each scored case's error, simulated with constants that were fitted without its family."""
    errors = {}
    for family in dict.fromkeys(case.family for case in cases().values()):
        others = [x for label, x in linearised.items() if cases()[label].family != family]
        refitted = solve(others, values) | UNFITTED.get(family, {})
        own = [case for case in cases().values() if case.family == family and case.scored]
        timings = pool.map(simulate, [case.label for case in own], [refitted] * len(own))
        for case, timing in zip(own, timings, strict=True):
            errors[case.label] = timing.time_us / case.time_us - 1
            print(f"{case.label:36} {errors[case.label]:+7.1%}", flush=True)
    return errors


def write_validation(errors, path=VALIDATION_FILE):
    """Saves the held-out errors by the unit of each case's kernel, for `Report.accuracy`."""
    sizes = {}
    for label, error in errors.items():
        (kernel,) = (op for op in module_of(label).ops if isinstance(op, aicore.KernelOp))
        sizes.setdefault(str(kernel.unit.data), []).append(abs(error))
    lines = [
        "# Errors on the published kernels, each with its family left out of the fit.",
        "# Written by `python benchmarks/fit_clock.py --write`.",
        f"shortest_us = {min(cases()[label].time_us for label in errors)}",
        "",
        "[units]",
    ]
    for unit, own in sorted(sizes.items()):
        figures = f"median_error = {statistics.median(own):.4f}, worst_error = {max(own):.4f}"
        lines.append(f"{unit} = {{ kernels = {len(own)}, {figures} }}")
    path.write_text("\n".join(lines) + "\n", encoding="utf-8")


def main(steps, write):
    built_in = constants_of(load_target("910b1"))
    values = {key: built_in[key][0] for key in PRIORS}
    labels = [label for label in cases() if label not in TOO_SLOW]
    with ProcessPoolExecutor() as pool:
        for step in range(steps + 1):
            results = pool.map(linearise, labels, [values] * len(labels))
            linearised = dict(zip(labels, results, strict=True))
            if step < steps:
                values = solve(list(linearised.values()), values)
                print(*(f"{key} = {x:.3g}" for key, x in values.items()), sep="\n", end="\n\n")
        print("errors with the case's family left out of the fit")
        errors = held_out_errors(pool, linearised, values)
    sizes = [abs(error) for error in errors.values()]
    print(f"median {statistics.median(sizes):.1%}, worst {max(sizes):.1%}")
    if write:
        write_validation(errors)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=0)
    parser.add_argument("--write", action="store_true", help="save targets/validation.toml")
    main(**vars(parser.parse_args()))
