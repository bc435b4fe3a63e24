"""Extrapolated times against full ones, and the cost of each. Prints docs/using.md's table."""

import sys
import time

from language_models import CONFIGS, DECODE, PREFILL, SMOL

import sfumato

SHORT_PREFILL = {**PREFILL, "seq": 256}
CASES = [
    (CONFIGS / "llama-3-8b", [DECODE, PREFILL]),
    (CONFIGS / "llama-3.2-1b", [DECODE, PREFILL]),
    (SMOL, [DECODE, PREFILL]),
    (CONFIGS / "qwen3-30b-a3b", [DECODE, SHORT_PREFILL]),
    (CONFIGS / "deepseek-v2-lite", [DECODE, SHORT_PREFILL]),
]


def timed(program, dims, extrapolate):
    start = time.process_time()
    report = program.time(dims, extrapolate=extrapolate)
    return report, time.process_time() - start


def main(patterns):
    print("| model | seq | full, us | time error | bytes error | processor time, times |")
    for source, sizes in CASES:
        name = str(source).rpartition("/")[2]
        if patterns and not any(pattern in name for pattern in patterns):
            continue
        program = sfumato.compile(source, dtype="bf16")
        program.time(DECODE, extrapolate=True)  # It loads the simulator.
        for dims in sizes:
            short, short_seconds = timed(program, dims, extrapolate=True)
            full, full_seconds = timed(program, dims, extrapolate=False)
            assert short.extrapolated
            print(
                f"| {name} | {dims['seq']} | {full.time_us:.0f} "
                f"| {short.time_us / full.time_us - 1:+.2%} "
                f"| {short.hbm_bytes / full.hbm_bytes - 1:+.1%} "
                f"| {short_seconds / full_seconds:.1f} |",
                flush=True,
            )


if __name__ == "__main__":
    main(sys.argv[1:])
