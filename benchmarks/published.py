"""Simulated against published times, for the kernels in benchmarks/published.

python benchmarks/published.py [PATTERN ...]    such as 'data_copy/*'

The constants were fitted to these cases. fit_clock.py gives the errors with each family left out.
"""

import statistics
import sys
from collections import defaultdict
from fnmatch import fnmatch

from sfumato.tools.calibration.published import cases


def print_row(label, simulated_us, published_us):
    """Prints one comparison, and returns its relative error."""
    error = simulated_us / published_us - 1
    print(f"{label:36} {simulated_us:10.1f} {published_us:10.1f} {error:+8.1%}", flush=True)
    return error


def print_summary(title, groups):
    """`groups` maps each group's name to the errors in it, by label."""
    print(f"\n{title:36} {'count':>5} {'median':>8} {'worst':>8}")
    for name, errors in groups.items():
        if not errors:
            continue
        median = statistics.median(map(abs, errors.values()))
        worst = max(errors, key=lambda label: abs(errors[label]))
        print(f"{name:36} {len(errors):5} {median:8.1%} {errors[worst]:+8.1%}  {worst}")


def print_steps(chosen, timings):
    print(f"\n{'time saved by each step':52} {'simulated':>9} {'published':>9}")
    gains = []
    for case in chosen:
        for name in case.improves_on:
            before = cases()[f"{case.family}/{name}"]
            if before.label not in timings:
                continue
            simulated = 1 - timings[case.label].time_us / timings[before.label].time_us
            published = 1 - case.time_us / before.time_us
            gains.append(simulated > 0)
            step = f"{before.label} -> {case.name}"
            verdict = "gains" if gains[-1] else "DOES NOT GAIN"
            print(f"{step:52} {simulated:9.2%} {published:9.2%}  {verdict}")
    print(f"{sum(gains)} of {len(gains)} steps that gain on the chip gain here")


def main(patterns):
    chosen = [
        case
        for case in cases().values()
        if case.scored and any(fnmatch(case.label, pattern) for pattern in patterns)
    ]
    if not chosen:
        sys.exit(f"no case matches {' or '.join(patterns)}; try a label such as 'pto_gemm/*'")

    timings = {}
    totals = {"all": {}}
    families = defaultdict(dict)
    pipes = defaultdict(dict, {"all": {}, "all but scalar": {}})
    print(f"{'us':36} {'simulated':>10} {'published':>10} {'error':>8}")
    for case in chosen:
        timing = timings[case.label] = case.simulate()
        error = print_row(case.label, timing.time_us, case.time_us)
        totals["all"][case.label] = families[case.family][case.label] = error
        for pipe, published_us in case.busy_us.items():
            error = print_row(f"    {pipe}", timing.busy_us[pipe], published_us)
            label = f"{case.label} {pipe}"
            pipes["all"][label] = pipes[pipe][label] = error
            if not pipe.endswith("scalar"):
                pipes["all but scalar"][label] = error

    print_summary("errors of the total time", totals | families)
    print_summary("errors of the pipes' busy times", pipes)
    print_steps(chosen, timings)


if __name__ == "__main__":
    main(sys.argv[1:] or ["*"])
