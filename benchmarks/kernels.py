"""Prints the table of docs/transformer-kernels.md: each example, cold, on a simulated 910B2.

With a table of measurements, as `sfumato calibrate` takes, it adds the vendor's time for each shape
that the table has:  python benchmarks/kernels.py [MEASURED.csv]
"""

import sys
from dataclasses import dataclass, replace
from pathlib import Path

import sfumato
from sfumato.passes import FusePass
from sfumato.tools.calibration.measurements import read_measurements

EXAMPLES = Path(__file__).parents[1] / "examples"
HEADS = "hq=32 hkv=8"


@dataclass(frozen=True)
class Case:
    example: str
    dims: dict
    measured_as: str = ""
    """The operation and shape of the same work in a table of measurements."""
    unfused: str | None = "fusion"
    """How to take it apart: `fusion` off, or without attention's `chains`."""


def attention(batch, tokens):
    shape = f"attention b={batch} {HEADS} sq={tokens} skv={tokens} d=128 causal=1"
    return Case("causal_attention", {"batch": batch, "tokens": tokens}, shape, "chains")


def decode(batch, cached):
    shape = f"attention b={batch} {HEADS} sq=1 skv={cached} d=128 causal=0"
    return Case("decode_attention", {"batch": batch, "cached": cached}, shape, "chains")


def paged(batch, entries, example="paged_attention"):
    shape = f"paged_attention b={batch} {HEADS} sq=1 skv={entries * 128} d=128 page=128"
    dims = {"batch": batch, "entries": entries, "blocks": batch * entries}
    return Case(example, dims, shape * (example == "paged_attention"), None)


CASES = [
    Case("bias_gelu", {"rows": 65536}),
    Case("layer_norm_gelu", {"batch": 1024}),
    Case("add_rms_norm", {"tokens": 8192}),
    Case("softmax", {"rows": 1}, unfused=None),
    Case("softmax", {"rows": 256}, unfused=None),
    Case("rope", {"tokens": 4096}, "rope tokens=4096 heads=16 d=128", None),
    attention(1, 4096),
    attention(4, 1024),
    attention(2, 2048),
    decode(32, 2048),
    decode(60, 2048),
    decode(1, 8192),
    paged(32, 16),
    paged(32, 64),
    paged(32, 16, "paged_decode"),
    Case("swiglu", {"tokens": 2048}),
]


def unfused_us(case, path):
    pipeline = sfumato.lowering.default_pipeline(disable=["fusion"] * (case.unfused == "fusion"))
    pipeline = [replace(p, chains=False) if isinstance(p, FusePass) else p for p in pipeline]
    return sfumato.compile(path, dims=case.dims, pipeline=pipeline).time().time_us


def vendor_times(path):
    rows = read_measurements(Path(path)).rows
    return {(row.op, frozenset(row.shape.items())): row for row in rows}


def main():
    measured = vendor_times(sys.argv[1]) if sys.argv[1:] else {}
    print("| example | sizes | simulated us | bound us | unfused us | vendor's us |")
    print("|---|---|--:|--:|--:|--:|")
    for case in CASES:
        path = EXAMPLES / f"{case.example}.mlir"
        report = sfumato.compile(path, dims=case.dims).time()
        op, *shape = case.measured_as.split() or [""]
        row = measured.get((op, frozenset(tuple(entry.split("=")) for entry in shape)))
        cells = [
            f"[{case.example}](../examples/{path.name})",
            " ".join(f"{name}={size}" for name, size in case.dims.items()),
            f"{report.time_us:.1f}",
            f"{report.bound_us:.1f}",
            f"{unfused_us(case, path):.1f}" if case.unfused else "",
            f"{row.duration_us:.1f} ({row.chip}, {row.dtype}, {row.cache})" if row else "",
        ]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
