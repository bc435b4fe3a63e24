"""Judges a range of seeds. It prints each failure with its graph, and goes on."""

import argparse
import signal
import sys
import tempfile
import time
import traceback
import warnings
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import sfumato
from sfumato.tests.fuzz.judge import WrongResult, judge
from sfumato.tests.fuzz.trial import draw_trial

_MAX_COMPILE_SECONDS = 30


class TooSlow(BaseException):
    """It is no Exception, so that nothing in the compiler catches it."""


@contextmanager
def _time_limit():
    """It counts CPU time, so a busy machine does not set it off."""

    def stop(*_):
        raise TooSlow(f"a compilation took over {_MAX_COMPILE_SECONDS} s")

    signal.signal(signal.SIGPROF, stop)
    signal.setitimer(signal.ITIMER_PROF, _MAX_COMPILE_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def _outcome(seed):
    trial = draw_trial(seed)
    try:
        with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
            warnings.simplefilter("error", RuntimeWarning)
            return judge(trial, Path(folder), _time_limit)
    except (Exception, TooSlow) as error:
        print(f"seed {seed} FAILED: {type(error).__name__}: {error}\n{trial.describe()}")
        if not isinstance(error, WrongResult | sfumato.InputError | sfumato.Fault):
            traceback.print_exc(limit=-12, file=sys.stdout)
        print(flush=True)
        return "FAILED"


def _build_the_simulator():
    """Its first run builds it, which must not count as a slow compilation."""
    program = sfumato.compile(Path(__file__).parents[2] / "examples/add_exp.mlir")
    program.run(program.random_inputs())


def main():
    parser = argparse.ArgumentParser(prog="python -m fuzz", description=__doc__)
    parser.add_argument("first", type=int, help="the first seed")
    parser.add_argument("stop", type=int, nargs="?", help="the seed to stop before")
    arguments = parser.parse_args()
    stop = arguments.first + 1 if arguments.stop is None else arguments.stop
    _build_the_simulator()
    outcomes = Counter()
    seconds = {}
    for seed in range(arguments.first, stop):
        start = time.process_time()
        outcomes[_outcome(seed)] += 1
        seconds[seed] = time.process_time() - start
    for outcome, count in outcomes.most_common():
        print(f"{count} {outcome}")
    if seconds:
        slowest = max(seconds, key=seconds.get)
        total = sum(seconds.values())
        print(f"{total:.0f} CPU seconds; seed {slowest} took longest, {seconds[slowest]:.1f}")
    return 1 if outcomes["FAILED"] else 0


if __name__ == "__main__":
    sys.exit(main())
