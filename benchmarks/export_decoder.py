"""Exports a decoder from the hub to ONNX, for benchmarks/decoder_precision.py.

Run it in an environment of its own, with torch, transformers and onnx:
    python -P benchmarks/export_decoder.py FOLDER [REPOSITORY]

The folder gets model.onnx, and reference.npz with some tokens and torch's f32 logits for them.
"""

import sys
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
import torch
import transformers

DEFAULT_REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
TOKENS = 600


class Logits(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, input_ids, attention_mask):
        return self.model(input_ids=input_ids, attention_mask=attention_mask).logits


def export(folder, repository):
    tokenizer = transformers.AutoTokenizer.from_pretrained(repository)
    model = transformers.AutoModelForCausalLM.from_pretrained(
        repository, dtype=torch.float32, use_cache=False
    )
    wrapped = Logits(model).eval()
    # Python's own manual is English prose that every installation has.
    ids = tokenizer(topics["execmodel"], return_tensors="pt").input_ids[:, :TOKENS]
    with torch.no_grad():
        logits = wrapped(ids, torch.ones_like(ids))
    np.savez(folder / "reference.npz", repository=repository, input_ids=ids, logits=logits)

    example = ids[:, :7]
    names = ["input_ids", "attention_mask"]
    torch.onnx.export(
        wrapped,
        (example, torch.ones_like(example)),
        folder / "model.onnx",
        input_names=names,
        output_names=["logits"],
        dynamic_axes={name: {0: "batch", 1: "tokens"} for name in names},
        dynamo=False,
    )


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(exist_ok=True)
    export(folder, sys.argv[2] if len(sys.argv) > 2 else DEFAULT_REPOSITORY)
