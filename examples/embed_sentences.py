"""Embeds a few sentences with MiniLM on the simulated 910B2. `make demo` runs this."""

from pathlib import Path

import numpy as np
from rich.console import Console
from tokenizers import Tokenizer

import sfumato
from sfumato.frontends.huggingface.repository import download
from sfumato.tools.cli.summary import print_summary
from sfumato.tools.progress import Status

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
SENTENCES = (
    "The capital of France is Paris.",
    "Paris is where the French government sits.",
    "A matrix unit multiplies tiles of numbers.",
    "The cube core computes products of small matrices.",
)


def tokenize(path):
    tokenizer = Tokenizer.from_file(str(path))
    # From tokenizers 1.0 on, only a compiled tokenizer can encode.
    encoder = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
    encodings = [encoder.encode(sentence) for sentence in SENTENCES]
    mask = np.array([encoding.attention_mask for encoding in encodings], np.int64)
    length = mask.sum(axis=1).max()
    ids = np.array([encoding.ids for encoding in encodings], np.int64)[:, :length]
    return {"input_ids": ids, "attention_mask": mask[:, :length], "token_type_ids": 0 * ids}


def compile_and_run(source, make_inputs):
    with Status() as status:
        status.say("compiling")
        program = sfumato.compile(source, target="910b2", dtype="f16")
        status.start_simulating()
        return program.run(make_inputs(program), on_progress=status.counting("simulating kernel"))


def main():
    console = Console(highlight=False)
    print(f"\nFetching {REPOSITORY} (90 MB, once).")
    try:
        model = download(REPOSITORY, "onnx/model.onnx")
        inputs = tokenize(download(REPOSITORY, "tokenizer.json"))
    except sfumato.InputError:
        print(
            "No network: the model could not be downloaded. Running examples/feed_forward.mlir.\n"
        )
        example = Path(__file__).with_name("feed_forward.mlir")
        result = compile_and_run(example, lambda program: program.random_inputs({"tokens": 128}))
        print_summary(result.report, console)
        return
    result = compile_and_run(model, lambda _: inputs)
    pooled = (result.outputs["last_hidden_state"] * inputs["attention_mask"][..., None]).sum(axis=1)
    pooled /= np.linalg.norm(pooled, axis=1, keepdims=True)
    print("\nCosine similarities, computed in f16 on the simulated chip:\n")
    for sentence, row in zip(SENTENCES, pooled @ pooled.T, strict=True):
        print(" ".join(f"{value:6.3f}" for value in row), "", sentence)
    print()
    print_summary(result.report, console)


if __name__ == "__main__":
    main()
