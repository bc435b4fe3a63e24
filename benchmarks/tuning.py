"""The cost model's choice against the tuner's, on twenty shapes. Prints docs/tuning.md's table."""

import sys
from pathlib import Path

import sfumato

EXAMPLES = Path(__file__).parents[1] / "examples"
TRIALS = 40
MATMUL = """func.func @main(%a: !model.tensor<f16[m, k]>, %b: !model.tensor<f16[k, n]>)
    -> !model.tensor<f16[m, n]> {
  %y = graph.matmul %a, %b : f16[m, n]
  func.return %y : !model.tensor<f16[m, n]>
}"""
SHAPES = [
    ("matmul", {"m": 1, "n": 4096, "k": 4096}),
    ("matmul", {"m": 16, "n": 11008, "k": 4096}),
    ("matmul", {"m": 128, "n": 384, "k": 1536}),
    ("matmul", {"m": 256, "n": 256, "k": 256}),
    ("matmul", {"m": 512, "n": 3072, "k": 768}),
    ("matmul", {"m": 1000, "n": 1000, "k": 1000}),
    ("matmul", {"m": 2048, "n": 2048, "k": 2048}),
    ("matmul", {"m": 8192, "n": 128, "k": 64}),
    ("bias_gelu", {"rows": 16}),
    ("bias_gelu", {"rows": 512}),
    ("bias_gelu", {"rows": 8192}),
    ("add_rms_norm", {"tokens": 32}),
    ("add_rms_norm", {"tokens": 2048}),
    ("layer_norm_gelu", {"batch": 4}),
    ("softmax", {"rows": 1}),
    ("softmax", {"rows": 32}),
    ("rope", {"tokens": 256}),
    ("causal_attention", {"batch": 1, "tokens": 512}),
    ("decode_attention", {"batch": 4, "cached": 1024}),
    ("swiglu", {"tokens": 64}),
]


def tuned(name, dims):
    source = sfumato.parse(MATMUL) if name == "matmul" else EXAMPLES / f"{name}.mlir"
    return sfumato.tune(sfumato.compile(source, pipeline=[], dims=dims).module, trials=TRIALS)


def main():
    print("| kernel | sizes | default us | tuned us | gain |\n|---|---|--:|--:|--:|")
    for name, dims in SHAPES:
        if name in (sys.argv[1:] or [name]):
            result = tuned(name, dims)
            default_us, tuned_us = result["default_us"], result["tuned_us"]
            sizes = " x ".join(map(str, dims.values()))
            times = f"{default_us:.1f} | {tuned_us:.1f}"
            print(f"| {name} | {sizes} | {times} | {default_us / tuned_us - 1:.1%} |")
            print(" ", result["best"], file=sys.stderr, flush=True)


if __name__ == "__main__":
    main()
