"""Looks for programs that are far slower than they need be, cold, on a simulated 910B2.

    python benchmarks/cliffs.py cases            # inputs that were once slow
    python benchmarks/cliffs.py graphs 1000      # seeded random graphs
    python benchmarks/cliffs.py sizes            # single layers over sweeps of a size
    python benchmarks/cliffs.py batches          # a decode step of the 1B shape, up to batch 300
    python benchmarks/cliffs.py batches all      # the same at every batch, which takes an hour
    python benchmarks/cliffs.py compile          # wall time of compiling ten times as much

It lists each kernel that is far from its bound, each program that is slower fused than unfused or
slower with named sizes than with fixed ones, and each size that is slower than a larger one.
"""

import itertools
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from cliff_cases import CASES, F32, concat_of, loop_of
from onnx_models import make_model, node, normal
from random_graphs import RandomGraph

import sfumato
from sfumato.targets import load_target

TARGET = load_target("910b2")
FLOOR_US = 3
"""A kernel that moves nothing still waits about so long for its code, its loads and its stores."""
FAR = 5
SHOWN = 25
ONE_B = Path(__file__).parents[1] / "examples/configs/llama-3.2-1b"


def bound_us(kernel):
    """Its bytes at HBM's rate, or its multiplications in f32 at the cube's."""
    cube_rate = TARGET.chip.cube_cores * TARGET.cube.f32_macs_per_cycle * TARGET.chip.clock_mhz
    moving = kernel.gm_bytes / TARGET.bandwidth.hbm_read_gb_per_s / 1e3
    return FLOOR_US + max(moving, kernel.macs / cube_rate)


@dataclass(frozen=True)
class Times:
    name: str
    fused: float
    unfused: float
    fixed: float | None
    """With numbers for its named sizes, if it has any."""
    worst_kernel: str
    over_bound: float


def times_of(name, model, dims, inputs=None, **options):
    def report(**further):
        program = sfumato.compile(model, **options, **further)
        return program.time({} if "dims" in further else dims, inputs=inputs)

    fused = report()
    worst = max(fused.kernels, key=lambda kernel: kernel.time_us / bound_us(kernel), default=None)
    return Times(
        name,
        fused.time_us,
        report(disable=["fusion"]).time_us,
        report(dims=dims).time_us if dims else None,
        f"{worst.name}, {worst.time_us:.1f} us" if worst else "",
        worst.time_us / bound_us(worst) if worst else 0,
    )


def times_of_case(name):
    case = CASES[name]
    return times_of(name, case.model, case.dims, **case.options)


def times_of_graph(seed):
    graph = RandomGraph(seed)
    dims = {"n": graph.symbolic} if graph.symbolic else {}
    return times_of(f"seed {seed}", graph.model, dims, graph.inputs)


def in_parallel(function, items):
    with ProcessPoolExecutor() as pool:
        return list(pool.map(function, items))


def cases():
    print("| case | us | without fusion | with fixed sizes |\n|---|--:|--:|--:|")
    for x in in_parallel(times_of_case, CASES):
        fixed = "" if x.fixed is None else f"{x.fixed:.1f}"
        print(f"| {x.name} | {x.fused:.1f} | {x.unfused:.1f} | {fixed} |")


def list_worst(heading, found, ratio, limit, detail):
    listed = sorted((x for x in found if ratio(x) > limit), key=ratio, reverse=True)
    print(f"\n{len(listed)} of {len(found)} are {heading}")
    for x in listed[:SHOWN]:
        print(f"  {x.name:10} {ratio(x):5.2f} times: {detail(x)}")


def graphs(count="1000", first="0"):
    found = in_parallel(times_of_graph, range(int(first), int(first) + int(count)))
    list_worst(
        "over 10% slower than without fusion",
        found,
        lambda x: x.fused / max(x.unfused, 1e-9),
        1.1,
        lambda x: f"{x.fused:.1f} us against {x.unfused:.1f}",
    )
    list_worst(
        "over 25% slower with a named size than with a fixed one",
        [x for x in found if x.fixed],
        lambda x: x.fused / x.fixed,
        1.25,
        lambda x: f"{x.fused:.1f} us against {x.fixed:.1f}",
    )
    heading = f"over {FAR} times slower than its bound in some kernel"
    list_worst(heading, found, lambda x: x.over_bound, FAR, lambda x: x.worst_kernel)
    print(
        f"\ngeometric mean: {np.exp(np.mean(np.log([x.fused for x in found if x.fused]))):.2f} us"
    )


def layer(nodes, shape, **constants):
    return make_model(nodes, {"x": (F32, shape)}, constants)


LAYERS = {
    "matmul": layer([node("MatMul", "x w")], ["n", 1024], w=normal(1024, 1024)),
    "softmax along n": layer([node("Softmax", "x")], [256, "n"]),
    "layer norm": layer([node("LayerNormalization", "x s")], ["n", 768], s=normal(768)),
    "transpose": layer([node("Transpose", "x", perm=[0, 2, 1])], [16, 200, "n"]),
    "bias along n": layer([node("Add", "x b")], [64, 96, "n"], b=normal(96, 1)),
    "convolution": layer(
        [node("Conv", "x w", pads=[1] * 4)], ["n", 32, 14, 14], w=normal(64, 32, 3, 3)
    ),
}
SWEPT = sorted(
    {size + step for size in (2**power for power in range(1, 11)) for step in (-1, 0, 1)}
)


def sweep_of(name):
    program = sfumato.compile(LAYERS[name], dtype="f16")
    return [program.time({"n": size}).time_us for size in SWEPT]


def sizes():
    for name, times in zip(LAYERS, in_parallel(sweep_of, LAYERS), strict=True):
        print(f"{name}: {times[0]:.1f} us at {SWEPT[0]}, and {times[-1]:.1f} at {SWEPT[-1]}")
        for number, (size, own) in enumerate(zip(SWEPT, times, strict=True)):
            fastest, larger = min(zip(times[number:], SWEPT[number:], strict=True))
            if own > 1.1 * fastest:
                print(f"  {own:.1f} us at {size}, but {fastest:.1f} at {larger}")
            if size - 1 in SWEPT and own > 1.1 * times[number - 1] * size / (size - 1):
                print(f"  {own:.1f} us at {size}, but {times[number - 1]:.1f} at {size - 1}")


EDGES = sorted({1, 2, 4, 8, *range(16, 300, 16), *range(24, 300, 24), 299})
"""Tiles grow by 16 rows, and a wave of work has 24 or 48 items."""
AT_EDGES = sorted({batch + more for batch in EDGES for more in (0, 1)})


def steps_of(job):
    scheme, batches = job
    program = sfumato.compile(ONE_B, dtype="bf16", quantize=scheme)
    steps = [program.time({"batch": n, "seq": 1, "past": 128}, extrapolate=True) for n in batches]
    prefill = program.time({"batch": 1, "seq": 2048, "past": 0}, extrapolate=True)
    return [step.time_us for step in steps], prefill.time_us


def batches(*listed):
    swept = list(range(1, 301)) if listed == ("all",) else list(map(int, listed)) or AT_EDGES
    schemes = None, "w8a16", "w8a8"
    found = in_parallel(steps_of, [(scheme, swept) for scheme in schemes])
    (plain, plain_prefill), *_ = found
    for scheme, (times, prefill) in zip(schemes, found, strict=True):
        pairs = itertools.pairwise(zip(swept, times, strict=True))
        rises = [(after / before, n) for (m, before), (n, after) in pairs if n == m + 1]
        rise, risen_at = max(rises, default=(1, swept[0]))
        share, worst = max(
            (own / other, n) for own, other, n in zip(times, plain, swept, strict=True)
        )
        print(
            f"{scheme or 'bf16'}: the largest rise is {rise - 1:.1%}, at batch {risen_at}. A step "
            f"takes at most {share:.2f} of bf16's, at batch {worst}. The prefill is "
            f"{plain_prefill / prefill:.2f} times as fast as bf16's."
        )
        if len(swept) < 100:
            print(
                "  us:", *(f"{n}: {own:.0f}" for n, own in zip(swept, times, strict=True)), sep="  "
            )


def compile_times():
    def seconds(model):
        start = time.perf_counter()
        sfumato.compile(model)
        return time.perf_counter() - start

    seconds(concat_of(2))
    for name, build in (("inputs of a Concat", concat_of), ("trips of a Loop", loop_of)):
        few, many = (min(seconds(build(count)) for _ in range(3)) for count in (50, 500))
        print(f"50 and 500 {name}: {few:.2f} and {many:.2f} s of wall time, {many / few:.1f} times")


PARTS = {
    "cases": cases,
    "graphs": graphs,
    "sizes": sizes,
    "batches": batches,
    "compile": compile_times,
}

if __name__ == "__main__":
    name, *arguments = sys.argv[1:] or [None]
    for part in [PARTS[name]] if name else PARTS.values():
        part(*arguments)
