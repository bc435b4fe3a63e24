from collections import Counter

from rich.console import Console

from ...api.tuner.tune import Outcome
from ...api.tuning.file import Tuning
from ...runtime.reports.summary import counted
from .summary import print_rows, print_table


def print_tuning(outcome: Outcome, console: Console) -> None:
    tuning = outcome.tuning
    earlier = outcome.earlier
    edited = outcome.edited
    best = tuning.best
    gain = tuning.default_us / tuning.tuned_us - 1 if tuning.tuned_us else 0.0
    rows = {
        "trials": f"{len(tuning.trials)}" + (f", resumed after {earlier}" if earlier else ""),
        "default": f"{tuning.default_us:.2f} us simulated",
        "tuned": f"{tuning.tuned_us:.2f} us simulated, a gain of {gain:.1%}",
        **({"disabled": ", ".join(best.disable)} if best.disable else {}),
        **({"code copies": str(best.copies)} if best.copies else {}),
    }
    if edited is not None:
        verdict = "the fastest" if edited.choices == best else f"kept as trial {earlier + 1}"
        rows["your edit"] = f"{edited.time_us:.2f} us simulated, {verdict}"
    faults = Counter(trial.fault for trial in tuning.trials if trial.fault)
    found = ", ".join(f"{kind} in {counted(count, 'trial')}" for kind, count in faults.items())
    rows["race check"] = f"{found}, left unranked; the best is clean" if faults else "clean"
    print_rows(rows, console)
    _print_kernels(tuning, console)
    if outcome.is_retimed:
        console.print(
            "\nnote: the file's times were from other timing constants or an earlier simulator, so "
            "the search began again, with its best choices as trial 2"
        )


def _print_kernels(tuning: Tuning, console: Console) -> None:
    best = tuning.best
    default = tuning.trials[0]
    if not best.kernels or tuning.best_trial is None:
        return
    tuned = tuning.best_trial.kernels
    headings = dict.fromkeys(("tile", "cores", "slots", "default us", "tuned us"), True)
    lines = (
        (
            name,
            " x ".join(map(str, choice.tile or "-")),
            *(str(number or "-") for number in (choice.cores, choice.slots)),
            *(f"{times.get(name, 0.0):.2f}" for times in (default.kernels, tuned)),
        )
        for name, choice in best.kernels.items()
    )
    console.print()
    print_table({"kernel": False, **headings}, lines, console)
