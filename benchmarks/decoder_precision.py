"""How close a decoder stays to f32 in bf16, as an ONNX export and as a checkpoint.

    python benchmarks/decoder_precision.py FOLDER

FOLDER comes from export_decoder.py. The checkpoint gives the logits of a prompt's last token only,
so both are compared at the ends of a few prompts.
"""

import sys
from pathlib import Path

import numpy as np

import sfumato

ENDS = (75, 150, 225, 300, 375, 450, 525, 600)


def describe(name, logits, expected):
    errors = logits.astype(np.float64) - expected
    same = np.mean(logits.argmax(-1) == expected.argmax(-1))
    rms = np.sqrt(np.mean(errors**2))
    print(f"| {name} | {np.abs(errors).max():.2f} | {rms:.3f} | {same:.0%} |", flush=True)


def main(folder):
    reference = np.load(folder / "reference.npz")
    ids = reference["input_ids"]
    expected = reference["logits"][0]
    last_tokens = [end - 1 for end in ENDS]
    print("| bf16 | largest error | root mean square | same next token |\n|---|--:|--:|--:|")

    exported = sfumato.compile(folder / "model.onnx", dtype="bf16")
    inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids)}
    logits = exported.run(inputs, check=False).outputs["logits"][0]
    describe("ONNX, all positions", logits, expected)
    describe("ONNX, at the ends", logits[last_tokens], expected[last_tokens])

    checkpoint = sfumato.compile(str(reference["repository"]), dtype="bf16")
    runs = [checkpoint.run({"input_ids": ids[:, :end]}, check=False) for end in ENDS]
    logits = np.concatenate([run.outputs["logits"] for run in runs])
    describe("checkpoint, at the ends", logits, expected[last_tokens])


if __name__ == "__main__":
    main(Path(sys.argv[1]))
