"""A stack of decode layers of Llama-3-8B's shape, at batch 1, with each group of mechanisms."""

from language_models import DECODE, shortened

import sfumato

OURS = ["dataflow-sync", "counter-sync", "recompute", "weight-prefetch"]


def decode_layers(layers=4):
    """A vocabulary of one tile leaves only the layers."""
    return shortened("llama-3-8b", num_hidden_layers=layers, vocab_size=256)


def main():
    model = decode_layers()
    separate = sfumato.compile(model, disable=["superkernel"]).time(DECODE).time_us
    print(f"{'separate launches':24} {separate:8.1f} us simulated")
    for name, off in (("the vendor's mechanisms", OURS), ("all mechanisms", [])):
        report = sfumato.compile(model, disable=off).time(DECODE)
        gain, bound = separate / report.time_us - 1, report.time_us / report.bound_us
        print(f"{name:24} {report.time_us:8.1f} us, gain {gain:.1%}, {bound:.2f} times the bound")


if __name__ == "__main__":
    main()
