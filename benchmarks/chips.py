"""Prints the figures of docs/chips.md, but for the errors of collectives, which `calibrate` gives.

python benchmarks/chips.py [overlap] [expert_rows] [wall_time] [whole_models]
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from experts import QWEN2_SMALL, QWEN3_8B, QWEN3_14B, attention_us, span_us
from language_models import CONFIGS, config_of, from_config, streamed_bytes

import sfumato

MATMUL_AND_ALL_REDUCE = """
func.func @main(%x: !model.tensor<f16[5416, 6144]>, %w: !model.tensor<f16[6144, 1408]>)
    -> !model.tensor<f16[5416, 1408]> {
  %p = graph.matmul %x, %w : f16[5416, 1408]
  %y = graph.all_reduce %p among 8 : f16[5416, 1408]
  func.return %y : !model.tensor<f16[5416, 1408]>
}
"""
V3 = config_of("deepseek-v3")
V3_SPLIT = {"target": "a3", "quantize": "w8a8", "tp": 1}
# The name, config, options, batch, new tokens, tokens before them, and published ms.
# docs/chips.md names the sources. A die of 560T has 20 cube cores.
PUBLISHED = [
    ("Qwen3-14B", QWEN3_14B, {"dtype": "bf16"}, 16, 1, 3348, 37.7),
    ("Qwen2-0.5B", QWEN2_SMALL, {"target": "910b4", "dtype": "f16"}, 1, 1, 73, 4.47),
    ("Qwen3-8B", QWEN3_8B, {"dtype": "bf16", "chips": 2}, 32, 1, 1536, 15.406),
    (
        "Qwen3-30B-A3B",
        config_of("qwen3-30b-a3b"),
        {"target": "a3", "chips": 4},
        1,
        3200,
        0,
        151.281,
    ),
    ("DeepSeek-V3.1", V3, {**V3_SPLIT, "chips": 32, "cores": 20}, 172, 4, 4200, 70.849),
    ("DeepSeek-R1", V3, {**V3_SPLIT, "chips": 128}, 6144, 2, 4096, 76),
]


def overlap():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "matmul.mlir")
        path.write_text(MATMUL_AND_ALL_REDUCE)
        on, off = (
            sfumato.compile(path, chips=8, disable=off).time().time_us
            for off in ([], ["overlap-collectives"])
        )
    print(f"matmul and all-reduce: {off:.0f} us in sequence, {on:.0f} overlapped, {off / on:.2f}x")


def expert_rows():
    """One of DeepSeek-V3's layers, with 128 tokens on each die."""
    model = from_config(**{**V3, "num_hidden_layers": 1, "first_k_dense_replace": 0})
    for chips, published_us in ((8, (132, 126)), (16, (139, 135)), (32, (153, 151))):
        program = sfumato.compile(model, "a3", chips=chips, tp=1)
        report = program.time({"batch": 128 * chips, "seq": 1, "past": 0})
        offers, fetches = (
            [kernel for kernel in report.kernels if kernel.name.startswith(name)]
            for name in ("offer_rows", "fetch_rows")
        )
        dispatch_us, combine_us = map(span_us, offers, fetches)
        print(
            f"{chips} dies: dispatch {dispatch_us:.0f} us simulated and {published_us[0]} "
            f"published, combine {combine_us:.0f} and {published_us[1]}"
        )


def timed_command(name, options):
    """The report of a decode step, with the process's wall time in seconds and its peak GB."""
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.json")
        program = Path(sys.executable).with_name("sfumato")
        words = f"--extrapolate --dim seq=1 --dim past=1024 {options}".split()
        start = time.perf_counter()
        process = subprocess.Popen(
            [program, "run", CONFIGS / name, "--json", report, *words], stdout=subprocess.DEVNULL
        )
        _, _, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        return json.loads(report.read_text()), seconds, usage.ru_maxrss / 1e6


def wall_time():
    for name, options in (
        ("llama-3-70b", "--chips 8 --dim batch=1"),
        ("llama-3-70b", "--target a3 --chips 8 --dim batch=1"),
        ("llama-3-70b", "--target a3 --chips 32 --dim batch=1"),
        ("deepseek-v3", "--target a3 --chips 32 --tp 1 --quantize w8a8 --dim batch=128"),
    ):
        report, seconds, gigabytes = timed_command(name, options)
        print(
            f"{name} {options}: {report['time_us']:.0f} us simulated, of which "
            f"{report['exposed_communication_us']:.0f} are communication, "
            f"{report['memory']['total'] / 2**30:.1f} GiB a chip; "
            f"{seconds:.0f} s of wall time, {gigabytes:.1f} GB",
            flush=True,
        )
        if name == "llama-3-70b":
            own_bytes = streamed_bytes(sfumato.load(CONFIGS / name)) / report["chips"]
            print(f"  a chip streams {own_bytes / report['time_us'] / 1e6:.2f} TB/s of weights")


def whole_models():
    errors = []
    for name, config, options, batch, seq, past, published_ms in PUBLISHED:
        dims = {"batch": batch, "seq": seq, "past": past}
        merged, separate = (
            sfumato.compile(from_config(**config), disable=off, **options).time(
                dims, extrapolate=True
            )
            for off in ([], ["superkernel"])
        )
        errors.append(separate.time_us / 1e3 / published_ms - 1)
        print(
            f"{name}: {published_ms} ms published; simulated {separate.time_us / 1e3:.1f} without "
            f"the SuperKernel ({errors[-1]:+.0%}) and {merged.time_us / 1e3:.1f} with it; bound "
            f"{separate.bound_us / 1e3:.1f}, communication "
            f"{separate.exposed_communication_us / 1e3:.1f}",
            flush=True,
        )
        totals = Counter()
        for kernel in separate.kernels:
            totals[kernel.name] += kernel.time_us / 1e3
        print("  most ms:", *(f"{kernel} {ms:.1f}" for kernel, ms in totals.most_common(6)))
        if name == "Qwen3-14B":
            off, on = (attention_us(report, 1) for report in (separate, merged))
            errors.append(off / 233 - 1)
            print(f"  one attention: 233 us published; {off:.0f} ({errors[-1]:+.0%}) and {on:.0f}")
    print(f"median error without the SuperKernel: {statistics.median(map(abs, errors)):.1%}")


if __name__ == "__main__":
    for part in (overlap, expert_rows, wall_time, whole_models):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
