"""Programs that are slowed in one known way, and how much of that their advice wins back."""

from collections import namedtuple
from itertools import pairwise

import numpy as np
from onnx_models import make_model, node, normal, pipeline_with
from paths import ROOT

import sfumato
from sfumato.lowering import GraphToTilePass


def elementwise(rows, columns=4096):
    return make_model(
        [node("Add", "x x", "s"), node("Exp", "s")], {"x": (np.float32, [rows, columns])}
    )


def adds(first, second, result, count=4096):
    return f"""aicore.kernel vector @k() {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %trips = arith.constant {2**20 // count} : index
      %a = aicore.buffer ub 16384 at {first}
      %b = aicore.buffer ub 16384 at {second}
      %c = aicore.buffer ub 16384 at {result}
      scf.for %i = %c0 to %trips step %c1 {{
        aicore.vadd f32 %c, %a, %b count={count}
      }}
    }}
    func.func @main() {{
      aicore.launch @k() blocks 1
      func.return
    }}"""


def matmul(m, k, n):
    return make_model(
        [node("MatMul", "a b")], {"a": (np.float16, [m, k]), "b": (np.float16, [k, n])}
    )


def chain(count):
    names = ["x", *(f"t{number}" for number in range(1, count)), "y"]
    nodes = [node("MatMul", f"{a} w", b) for a, b in pairwise(names)]
    weight = normal(256, 256, dtype=np.float16) / 16
    return make_model(nodes, {"x": (np.float16, [64, 256])}, {"w": weight})


def stored(model, **options):
    """Graph IR that has the schedules of these options."""
    return lambda: sfumato.Model(sfumato.compile(model, to="graph", **options).module, {})


Version = namedtuple("Version", "model options dims", defaults=({}, {}))
Slowed = namedtuple("Slowed", "cause slow good")
Outcome = namedtuple("Outcome", "slow_us good_us first best won_back repeated_us")

GEMM = matmul(1024, 1024, 1024)
ROWS = elementwise(512)
FEED_FORWARD = ROOT / "examples/feed_forward.mlir"
NAMED_K = matmul(2048, "k", 128)
TOKENS = {"tokens": 256}


def with_options(cause, model, slow, both=None, dims=None):
    both = both or {}
    return Slowed(cause, Version(model, both | slow, dims or {}), Version(model, both, dims or {}))


SLOWED = {
    "a small matmul tile, chosen": with_options(
        "poor-tile", GEMM, {"choices": {"matmul": {"tile": [32, 32, 64]}}}
    ),
    "a small vector tile, in a pipeline": with_options(
        "poor-tile", ROWS, {"pipeline": pipeline_with(GraphToTilePass(vector_tile=(1, 128)))}
    ),
    "a small matmul tile, in the file": Slowed(
        "poor-tile",
        Version(stored(GEMM, choices={"matmul": {"tile": [64, 32, 128]}})),
        Version(GEMM),
    ),
    "one slot, for one kernel": with_options(
        "one-slot", GEMM, {"choices": {"matmul": {"slots": 1}}}
    ),
    "one slot, by the switch": with_options(
        "one-slot", FEED_FORWARD, {"disable": ["double-buffer"]}, {"dtype": "f16"}, TOKENS
    ),
    "four cores for all": with_options(
        "few-cores", FEED_FORWARD, {"cores": 4}, {"dtype": "f16"}, TOKENS
    ),
    "six cores, in the file": Slowed(
        "few-cores", Version(stored(ROWS, choices={"add_exp": {"cores": 6}})), Version(ROWS)
    ),
    "no SuperKernel": with_options("switch-off", chain(8), {"disable": ["superkernel"]}),
    "no fusion": with_options(
        "switch-off", ROOT / "examples/bias_gelu.mlir", {"disable": ["fusion"]}, dims={"rows": 512}
    ),
    "a bank conflict": Slowed(
        "bank-conflicts", Version(adds(0, 16384, 32768)), Version(adds(0, 16640, 65536))
    ),
    "unaligned rows": Slowed(
        "unaligned-rows", Version(NAMED_K, {}, {"k": 2033}), Version(NAMED_K, {}, {"k": 2048})
    ),
}


def loaded(version):
    if isinstance(version.model, str):
        return sfumato.parse(version.model)
    return version.model() if callable(version.model) else sfumato.load(version.model)


def judged(slowed):
    good = sfumato.compile(loaded(slowed.good), **slowed.good.options).time(slowed.good.dims)
    model = loaded(slowed.slow)
    profile = sfumato.compile(model, **slowed.slow.options).profile(dims=slowed.slow.dims)
    slow_us = profile.report.time_us
    first = profile.advice[0]
    best = profile.try_advice()[0]
    won_back = (slow_us - best.tried_us) / (slow_us - good.time_us)
    repeated = sfumato.compile(model, **best.options).time(best.dims)
    return Outcome(slow_us, good.time_us, first, best, won_back, repeated.time_us)
