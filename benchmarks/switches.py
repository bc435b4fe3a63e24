"""What each SuperKernel switch does to every benchmark."""

from decode_layers import decode_layers
from kernels import CASES, EXAMPLES
from language_models import DECODE, SMOL

import sfumato
from sfumato.lowering.pipeline import WITHIN_A_SUPERKERNEL

SWITCHES = ("superkernel", *WITHIN_A_SUPERKERNEL, "tiling-sink", "join-matmuls")
MINILM = {"batch_size": 1, "sequence_length": 128}


def programs():
    minilm = sfumato.load("Xenova/all-MiniLM-L6-v2")
    yield "MiniLM 1 x 128", minilm, MINILM, {"dtype": "f16"}
    yield "MiniLM 8 x 512", minilm, {"batch_size": 8, "sequence_length": 512}, {"dtype": "f16"}
    yield "MiniLM 1 x 128, fixed", minilm, MINILM, {"dtype": "f16", "dims": MINILM}
    smol = sfumato.load(SMOL)
    yield "SmolLM2 step", smol, DECODE, {"dtype": "bf16"}
    yield "SmolLM2 step, fixed", smol, DECODE, {"dtype": "bf16", "dims": DECODE}
    yield "decode layers", decode_layers(2), DECODE, {}
    yield "decode layers, batch 32", decode_layers(2), {**DECODE, "batch": 32}, {}
    yield "prefill layers", decode_layers(2), {"batch": 1, "seq": 512}, {}
    yield "feed_forward", EXAMPLES / "feed_forward.mlir", {"tokens": 128}, {"dtype": "f16"}
    yield "parallel_branches", EXAMPLES / "parallel_branches.mlir", {}, {}
    yield "one_token", EXAMPLES / "one_token.mlir", {}, {}
    for case in CASES:
        name = f"{case.example} {' '.join(map(str, case.dims.values()))}"
        yield name, EXAMPLES / f"{case.example}.mlir", case.dims, {"dims": case.dims}


def gains():
    print(f"{'gain in simulated time':30}", *(f"{switch[:10]:>10}" for switch in SWITCHES))
    for name, model, dims, options in programs():
        report = sfumato.compile(model, **options).time(dims)
        if len(report.kernels) > 1:
            without = (sfumato.compile(model, disable=[s], **options).time(dims) for s in SWITCHES)
            print(
                f"{name:30}",
                *(f"{r.time_us / report.time_us - 1:10.1%}" for r in without),
                flush=True,
            )


if __name__ == "__main__":
    gains()
