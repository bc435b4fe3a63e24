"""The error of `calibrate -o` on rows that its fit has not seen, within one kind of kernel.

python benchmarks/cross_validate.py MEASURED.csv CHIP OPERATION [SHORTEST_US]
"""

import statistics
import sys
from pathlib import Path

from sfumato.tools.calibration.comparison import compare
from sfumato.tools.calibration.fit import fit, resimulate, sample_of
from sfumato.tools.calibration.measurements import read_measurements

FOLDS = 5


def ignore_progress(*_):
    pass


def show(title, comparisons):
    errors = sorted(abs(entry.error) for entry in comparisons)
    ninetieth = errors[len(errors) * 9 // 10]
    median = statistics.median(errors)
    print(f"{title:16} {len(errors):4} rows, median {median:.1%}, 90th {ninetieth:.1%}", flush=True)


def main(path, chip, operation, shortest_us="0"):
    rows = [
        row
        for row in read_measurements(Path(path)).rows
        if (row.chip, row.op) == (chip, operation) and row.duration_us >= float(shortest_us)
    ]
    comparisons = compare(Path(path), rows, None, [], ignore_progress)
    show("built-in target", comparisons)

    # All folds fit to parts of one sample, so that they can share its simulations.
    sample = sample_of(comparisons)
    known_times = {}
    unseen = []
    for fold in range(FOLDS):
        left_out = comparisons[fold::FOLDS]
        training = [entry for entry in sample if entry not in left_out]
        target = fit(training, path, ignore_progress, known=known_times, keep_slopes=True)
        unseen += resimulate(left_out, target)
    show("cross-validated", unseen)


if __name__ == "__main__":
    main(*sys.argv[1:])
