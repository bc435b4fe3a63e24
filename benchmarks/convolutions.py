"""Prints the table of ResNet-50 in docs/performance.md.

python -P benchmarks/export_architectures.py FOLDER resnet50
python benchmarks/convolutions.py FOLDER/resnet50.onnx
"""

import sys

import sfumato


def main(path):
    model = sfumato.load(path)
    named = sfumato.compile(model, dtype="f16")
    print("| batch | simulated us | cube_utilization | with a named batch, us |")
    for batch in (1, 32):
        dims = {"batch": batch}
        fixed = sfumato.compile(model, dtype="f16", dims=dims).time()
        print(
            f"| {batch} | {fixed.time_us:.0f} | {fixed.cube_utilization:.2f} "
            f"| {named.time(dims).time_us:.0f} |",
            flush=True,
        )


if __name__ == "__main__":
    main(sys.argv[1])
