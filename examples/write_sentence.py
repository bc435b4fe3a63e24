"""Lets SmolLM2 answer a question on the simulated 910B2. `make demo` runs this."""

import sfumato
from sfumato.frontends.huggingface.repository import download
from sfumato.tools.cli.generate import generate_aloud, print_timing

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"


def main():
    print(f"Fetching {REPOSITORY} (270 MB, once).\n")
    try:
        download(REPOSITORY, "model.safetensors")
    except sfumato.InputError:
        print("No network: the language model could not be downloaded.")
        return
    print_timing(generate_aloud(REPOSITORY, ["What is the capital of France?"], chat=True))


if __name__ == "__main__":
    main()
