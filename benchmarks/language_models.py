"""Prints the tables of docs/language-models.md: the chip's times by shape, and the tool's own."""

import json
import math
import resource
import sys
import tempfile
import time
from pathlib import Path

import sfumato

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CONFIGS = Path(__file__).parents[1] / "examples/configs"
DECODE = {"batch": 1, "seq": 1, "past": 1024}
PREFILL = {"batch": 1, "seq": 2048, "past": 0}


def from_config(**config):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "config.json").write_text(json.dumps(config))
        return sfumato.load(folder)


def config_of(name):
    return json.loads((CONFIGS / name / "config.json").read_text())


def shortened(name, **changes):
    """A shape made smaller, for benchmarks that compile it many times."""
    return from_config(**{**config_of(name), **changes})


def streamed_bytes(model):
    """In 16 bits. Of the tables for RoPE and for the embeddings, a step reads only rows."""
    return sum(
        2 * math.prod(shape)
        for key, shape in model.weights.shapes.items()
        if not key.startswith("rope") and "embed" not in key
    )


def chip():
    for source in (CONFIGS / "llama-3-8b", CONFIGS / "llama-3.2-1b", SMOL):
        start = time.perf_counter()
        model = sfumato.load(source)
        program = sfumato.compile(model, dtype="bf16")
        step = program.time(DECODE)
        seconds, peak = (
            time.perf_counter() - start,
            resource.getrusage(resource.RUSAGE_SELF).ru_maxrss,
        )
        print(
            f"{Path(source).name}: {seconds:.1f} s of wall time and {peak / 2**20:.2f} GiB so far"
        )
        rate = streamed_bytes(model) / step.time_us / 1e6
        print(f"  decode  {step.time_us:9.0f} us simulated, weights at {rate:.2f} TB/s", flush=True)
        print(f"    {len(step.kernels)} kernels, and HBM is idle for {step.hbm_idle_us:.0f} us")
        batch = program.time({**DECODE, "batch": 32})
        print(f"  of 32   {batch.time_us:9.0f} us simulated", flush=True)
        start, prefill = time.perf_counter(), program.time(PREFILL)
        print(
            f"  prefill {prefill.time_us:9.0f} us simulated, cube_utilization "
            f"{prefill.cube_utilization:.2f}, in {time.perf_counter() - start:.0f} s of wall time",
            flush=True,
        )


def tool():
    for dtype in ("bf16", "f16", "f32"):
        stamps = []
        sfumato.generate(
            SMOL,
            "The capital of France is",
            9,
            on_text=lambda *_, stamps=stamps: stamps.append(time.perf_counter()),
            dtype=dtype,
        )
        each = (stamps[-1] - stamps[0]) / (len(stamps) - 1)
        print(f"SmolLM2 in {dtype}: {each:.2f} s of wall time a token, with values, check and time")


if __name__ == "__main__":
    for part in (chip, tool):
        if part.__name__ in (sys.argv[1:] or [part.__name__]):
            part()
