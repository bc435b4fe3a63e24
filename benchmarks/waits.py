"""What counters and fewer boundaries gain on whole models, and what they cost the tool.

    python benchmarks/waits.py [chip] [sizes] [recompute] [tool]

`chip` times the aicore IR of the first release and today's, both on today's clock. `tool` compares
wall times with counters and without them, in turns.
"""

import statistics
import sys
import tempfile
import time
from pathlib import Path

from language_models import CONFIGS, DECODE, SMOL
from switches import MINILM
from trees import output_of, tree_at

import sfumato

FIRST_RELEASE = "6788386"
ENCODER = "Xenova/all-MiniLM-L6-v2"
CASES = (
    (ENCODER, "f16", MINILM),
    (SMOL, "bf16", DECODE),
    (CONFIGS / "llama-3.2-1b", "bf16", DECODE),
    (CONFIGS / "llama-3-8b", "bf16", DECODE),
)
PRINTER = "import sys, sfumato; print(sfumato.compile(sys.argv[1], dtype=sys.argv[2]).module)"
RUNS = 5


def first_released_programs():
    """Each case, as the first release compiles it."""
    programs = []
    with tempfile.TemporaryDirectory() as folder:
        tree = tree_at(FIRST_RELEASE, folder)
        path = Path(folder, "first.mlir")
        for source, dtype, _ in CASES:
            path.write_text(output_of(PRINTER, tree, source, dtype))
            programs.append(sfumato.compile(path))
    return programs


def chip():
    print(f"{'simulated us':24}{FIRST_RELEASE:>9}{'named':>9}{'fixed':>9}{'bound':>9}")
    for (source, dtype, dims), first in zip(CASES, first_released_programs(), strict=True):
        then = first.time(dims).time_us
        named = sfumato.compile(source, dtype=dtype).time(dims)
        fixed = sfumato.compile(source, dtype=dtype, dims=dims).time().time_us
        now = named.time_us
        print(
            f"{Path(source).name:24}{then:9.1f}{now:9.1f}{fixed:9.1f}{named.bound_us:9.1f}",
            f" {then / now:.2f} times as fast, {now / named.bound_us:.3f} times the bound,",
            f"{now / fixed - 1:+.1%} against fixed sizes",
            flush=True,
        )


def sizes():
    dims = {**MINILM, "batch_size": 8}
    named = sfumato.compile(ENCODER, dtype="f16").time(dims).time_us
    fixed = sfumato.compile(ENCODER, dtype="f16", dims=dims).time().time_us
    print(f"MiniLM at 8 x 128: {named / fixed - 1:+.1%} against fixed sizes")


def recompute():
    with_it, without = (
        sfumato.compile(SMOL, dtype="bf16", dims=DECODE, disable=off).time().time_us
        for off in (["counter-sync"], ["counter-sync", "recompute"])
    )
    print(f"SmolLM2 with barriers and fixed sizes: recompute gains {without / with_it - 1:.1%}")


def seconds_to_compile_and_run(model, disable):
    start = time.perf_counter()
    program = sfumato.compile(model, dtype="f16", disable=disable)
    compiled = time.perf_counter()
    program.run(program.random_inputs(MINILM))
    return compiled - start, time.perf_counter() - compiled


def tool():
    model = sfumato.load(ENCODER)
    seconds_to_compile_and_run(model, [])  # It loads the simulator.
    runs = [
        [seconds_to_compile_and_run(model, off) for off in (["counter-sync"], [])]
        for _ in range(RUNS)
    ]
    for at, name in enumerate(("compile", "run with values and check")):
        without, with_them = (statistics.median(run[n][at] for run in runs) for n in (0, 1))
        print(f"MiniLM, {name}: {without:.2f} s, and {with_them:.2f} s with counters")


if __name__ == "__main__":
    for part in (chip, sizes, recompute, tool):
        if part.__name__ in (sys.argv[1:] or [part.__name__]):
            part()
