"""Compile times against an earlier commit, and against the number of layers.

    python benchmarks/compile_speed.py [COMMIT]

Each time is the processor time of `sfumato.compile` on a loaded model, in a process of its own
that has compiled one small example. The two trees take turns, and each figure is a median of seven.
"""

import json
import statistics
import sys
import tempfile
from pathlib import Path

from trees import ROOT, output_of, tree_at

CONFIG = ROOT / "examples/configs/llama-3-8b/config.json"
RUNS = 7
TIMER = """
import sys, time, sfumato
sfumato.compile(sys.argv[1])
model = sfumato.load(sys.argv[2])
start = time.process_time()
sfumato.compile(model)
print(time.process_time() - start)
"""


def seconds(model, tree):
    return float(output_of(TIMER, tree, ROOT / "examples/bias_gelu.mlir", model))


def compare(first, second):
    """The median time of each case, and the median of their ratios."""
    pairs = [(seconds(*first), seconds(*second)) for _ in range(RUNS)]
    ratio = statistics.median(a / b for a, b in pairs)
    return *map(statistics.median, zip(*pairs, strict=True)), ratio


def with_layers(count, folder):
    path = folder / f"{count}-layers/config.json"
    path.parent.mkdir()
    path.write_text(json.dumps(json.loads(CONFIG.read_text()) | {"num_hidden_layers": count}))
    return path


def main(commit="6788386"):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        then = tree_at(commit, folder)
        now = tree_at(None, folder)

        for label, model in (("Llama-3-8B shape", CONFIG), ("MiniLM", "Xenova/all-MiniLM-L6-v2")):
            before, after, ratio = compare((model, then), (model, now))
            print(f"{label}: {before:.2f} s at {commit} and {after:.2f} s now, {ratio:.1f}x")
        for layers in (2, 4):
            deep, shallow = ((with_layers(count, folder), now) for count in (10 * layers, layers))
            many, few, ratio = compare(deep, shallow)
            print(f"{10 * layers} layers: {many:.2f} s, and {layers}: {few:.2f} s, {ratio:.1f}x")


if __name__ == "__main__":
    main(*sys.argv[1:])
