"""What counters and fewer boundaries gain on whole models, and what they cost the tool.

    python benchmarks/waits.py [chip] [tool]

`chip` times the aicore IR of the first release and today's, both on today's clock. `tool` compares
wall times with those of the last commit that had no counters. The trees take turns.
"""

import statistics
import sys
import tempfile
from pathlib import Path

from language_models import CONFIGS, DECODE, SMOL
from switches import MINILM
from trees import output_of, tree_at

import sfumato

FIRST_RELEASE = "6788386"
BEFORE_COUNTERS = "4abf94d"
ENCODER = "Xenova/all-MiniLM-L6-v2"
CASES = (
    (ENCODER, "f16", MINILM),
    (SMOL, "bf16", DECODE),
    (CONFIGS / "llama-3.2-1b", "bf16", DECODE),
    (CONFIGS / "llama-3-8b", "bf16", DECODE),
)
PRINTER = "import sys, sfumato; print(sfumato.compile(sys.argv[1], dtype=sys.argv[2]).module)"
TIMER = """
import sys, time, sfumato
model = sfumato.load(sys.argv[1])
for _ in range(2):  # The first turn loads the simulator.
    start = time.perf_counter()
    program = sfumato.compile(model, dtype="f16")
    compiled = time.perf_counter()
    program.run(program.random_inputs({"batch_size": 1, "sequence_length": 128}))
    ran = time.perf_counter()
print(compiled - start, ran - compiled)
"""
RUNS = 5


def chip(folder):
    first = tree_at(FIRST_RELEASE, folder)
    print(f"{'simulated us':24}{FIRST_RELEASE:>9}{'named':>9}{'fixed':>9}{'bound':>9}")
    for source, dtype, dims in CASES:
        path = folder / "first.mlir"
        path.write_text(output_of(PRINTER, first, source, dtype))
        then = sfumato.compile(path).time(dims).time_us
        named = sfumato.compile(source, dtype=dtype).time(dims)
        fixed = sfumato.compile(source, dtype=dtype, dims=dims).time().time_us
        now = named.time_us
        print(
            f"{Path(source).name:24}{then:9.1f}{now:9.1f}{fixed:9.1f}{named.bound_us:9.1f}",
            f" {then / now:.2f} times as fast, {now / named.bound_us:.3f} times the bound,",
            f"{now / fixed - 1:+.1%} against fixed sizes",
            flush=True,
        )


def tool(folder):
    trees = [tree_at(commit, folder) for commit in (BEFORE_COUNTERS, None)]
    runs = [[output_of(TIMER, tree, ENCODER).split() for tree in trees] for _ in range(RUNS)]
    for at, name in enumerate(("compile", "run with values and check")):
        before, after = (statistics.median(float(run[n][at]) for run in runs) for n in (0, 1))
        print(f"MiniLM, {name}: {before:.2f} s before, {after:.2f} s now, {after / before:.2f}x")


if __name__ == "__main__":
    for part in (chip, tool):
        if part.__name__ in (sys.argv[1:] or [part.__name__]):
            with tempfile.TemporaryDirectory() as name:
                part(Path(name))
