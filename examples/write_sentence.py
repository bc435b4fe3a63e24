"""Lets SmolLM2 answer a question on the simulated 910B2. `make demo` runs this."""

import sfumato

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
QUESTION = "What is the capital of France?"


def show(prompt_number, text):
    print(text, end="", flush=True)


def main():
    print(f"Fetching {REPOSITORY} (270 MB, once), and compiling it.")
    print("The first run also builds the simulator, which takes a minute or two.\n")
    print(QUESTION, flush=True)
    try:
        generation = sfumato.generate(REPOSITORY, QUESTION, chat=True, on_text=show)
    except sfumato.InputError as error:
        print(f"\nThe language model could not be run: {error}")
        return

    prefill = generation.steps[0]
    print(f"\n\ntarget               {prefill.target}")
    print(f"time to first token  {generation.time_to_first_token_us:.1f} us simulated")
    print(f"time per token       {generation.time_per_token_us:.1f} us simulated")
    print(f"HBM bandwidth        {generation.hbm_share:.0%} used")
    print(
        f"launches             {prefill.launches} for each step of {len(prefill.kernels)} kernels"
    )
    print(f"race check           {prefill.race_check}")


if __name__ == "__main__":
    main()
