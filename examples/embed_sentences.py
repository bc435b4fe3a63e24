"""Embeds a few sentences with MiniLM on the simulated 910B2. `make demo` runs this."""

from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import sfumato

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
SENTENCES = (
    "The capital of France is Paris.",
    "Paris is where the French government sits.",
    "A matrix unit multiplies tiles of numbers.",
    "The cube core computes products of small matrices.",
)


def tokenize():
    encoder = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
    if hasattr(encoder, "compile"):  # From tokenizers 1.0 on.
        encoder = encoder.compile()
    encodings = [encoder.encode(sentence) for sentence in SENTENCES]
    mask = np.array([encoding.attention_mask for encoding in encodings], np.int64)
    length = mask.sum(axis=1).max()
    ids = np.array([encoding.ids for encoding in encodings], np.int64)[:, :length]
    return {"input_ids": ids, "attention_mask": mask[:, :length], "token_type_ids": 0 * ids}


def print_report(report):
    print(f"simulated time  {report.time_us:.2f} us on the {report.target}")
    print(f"lower bound     {report.bound_us:.2f} us")
    print(f"launches        {report.launches}, with {len(report.kernels)} kernels")
    print(f"race check      {report.race_check}")
    print("\nThe slowest kernels, in simulated us:")
    for kernel in sorted(report.kernels, key=lambda kernel: -kernel.time_us)[:5]:
        print(f"{kernel.time_us:8.2f}  {kernel.name}")


def run_without_a_download():
    program = sfumato.compile(Path(__file__).with_name("feed_forward.mlir"), dtype="f16")
    print_report(program.run(program.random_inputs({"tokens": 128})).report)


def main():
    print(f"\nFetching {REPOSITORY} (90 MB, once), and compiling it.", flush=True)
    try:
        model = sfumato.load(REPOSITORY)
    except sfumato.InputError as error:
        print(f"The model could not be loaded: {error}\nRunning examples/feed_forward.mlir.\n")
        run_without_a_download()
        return
    inputs = tokenize()
    result = sfumato.compile(model, target="910b2", dtype="f16").run(inputs)

    # A sentence's embedding is the mean of its tokens' states, scaled to length 1.
    states = result.outputs["last_hidden_state"] * inputs["attention_mask"][..., None]
    embeddings = states.sum(axis=1)
    embeddings /= np.linalg.norm(embeddings, axis=1, keepdims=True)
    print("\nCosine similarities, computed in f16 on the simulated chip:\n")
    for sentence, row in zip(SENTENCES, embeddings @ embeddings.T, strict=True):
        print(" ".join(f"{value:6.3f}" for value in row), "", sentence)
    print()
    print_report(result.report)


if __name__ == "__main__":
    main()
