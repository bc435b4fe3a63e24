"""One Triton source, two compilers, one simulated 910B2. Then the wall time of a launch."""

import statistics
import sys
import time
from pathlib import Path

import sfumato

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from triton_kernels import cases, styles

OUTLIER = 10


def simulated_us(case, compiler):
    launch = sfumato.simulate(case.kernel, compiler)[case.grid]
    return launch.time(**case.arguments(), **case.constexprs).time_us


def contest():
    print("| kernel | sfumato us | vendor us | ratio |\n|---|--:|--:|--:|")
    ratios = {}
    for case in [*cases.REAL_SIZES, *styles.REAL_SIZES]:
        ours = simulated_us(case, "sfumato")
        try:
            theirs = simulated_us(case, "vendor")
        except (sfumato.InputError, sfumato.Fault) as refusal:
            print(f"| {case.name} | {ours:.1f} | | |")
            print(f"{case.name}: {str(refusal).splitlines()[0]}", file=sys.stderr)
            continue
        ratios[case.name] = theirs / ours
        print(f"| {case.name} | {ours:.1f} | {theirs:.1f} | {theirs / ours:.2f} |", flush=True)
    groups = {
        "all": list(ratios.values()),
        f"those below {OUTLIER}": [ratio for ratio in ratios.values() if ratio < OUTLIER],
        "the first ten": [ratios[case.name] for case in cases.REAL_SIZES],
    }
    for name, group in groups.items():
        print(f"geometric mean of {name}: {statistics.geometric_mean(group):.2f}")
    print(f"lowest ratio: {min(ratios.values()):.3f}")


def wall_times():
    case = next(case for case in cases.CASES if case.name == "matmul")
    for label in ("first", "second"):
        start = time.perf_counter()
        case.check(sfumato.simulate(case.kernel))
        print(f"{label} launch of the matmul: {time.perf_counter() - start:.2f} s")
    for programs, block in ((100, 16), (100_000, 32)):
        case = cases.vector_add(programs * block, block)
        arguments = case.arguments()
        start = time.perf_counter()
        sfumato.simulate(case.kernel)[case.grid].compile(**arguments, **case.constexprs)
        print(f"compiling for {programs} programs: {time.perf_counter() - start:.3f} s")


if __name__ == "__main__":
    wall_times()
    contest()
