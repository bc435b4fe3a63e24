"""Prints the figures of docs/experts.md.

python benchmarks/experts.py [MOE_KERNELS.csv]

The file is a table of measured expert blocks, with the columns dtype, label, tokens, hidden,
intermediate, experts, topk, local_experts and duration_us. Without it, that part is left out.
"""

import csv
import statistics
import sys
from functools import cache

from language_models import CONFIGS, DECODE, config_of, from_config, shortened

import sfumato

QWEN3_14B = {
    "model_type": "qwen3",
    "num_hidden_layers": 40,
    "hidden_size": 5120,
    "intermediate_size": 17408,
    "num_attention_heads": 40,
    "num_key_value_heads": 8,
}
QWEN3_8B = {
    **QWEN3_14B,
    "num_hidden_layers": 36,
    "hidden_size": 4096,
    "intermediate_size": 12288,
    "num_attention_heads": 32,
}
QWEN2_SMALL = {
    "model_type": "qwen2",
    "num_hidden_layers": 24,
    "hidden_size": 896,
    "intermediate_size": 4864,
    "num_attention_heads": 14,
    "num_key_value_heads": 2,
    "tie_word_embeddings": True,
}
# The name, config, target, element type, batch, tokens before the step, and published us.
# docs/experts.md names the sources.
PUBLISHED_STEPS = [
    ("Qwen3-14B", QWEN3_14B, "910b2", "bf16", 16, 3348, 37700),
    ("Qwen3-8B", QWEN3_8B, "910b2", "bf16", 10, 270, 25850),
    ("Qwen2-0.5B", QWEN2_SMALL, "910b4", "f16", 1, 73, 4470),
]
PUBLISHED_PREFILLS = {"Qwen3-14B": (119, 72880), "Qwen2-0.5B": (20, 15000)}


def span_us(first, last):
    return last.start_us + last.time_us - first.start_us


def time_in(report, word):
    """The time of the kernels whose names have that word."""
    return sum(kernel.time_us for kernel in report.kernels if word in kernel.name)


def needed_bytes(config, batch, past):
    """What a Qwen3 mixture must read in a step, in 16 bits, if its router has no favourites."""
    hidden = config["hidden_size"]
    experts = config["num_experts"]
    queries = config["num_attention_heads"] * config["head_dim"]
    keys = config["num_key_value_heads"] * config["head_dim"]
    reached = experts * (1 - (1 - config["num_experts_per_tok"] / experts) ** batch)
    attention = 2 * hidden * (queries + keys) + 2 * keys * batch * past
    mixture = hidden * experts + reached * 3 * hidden * config["moe_intermediate_size"]
    layers = config["num_hidden_layers"] * (attention + mixture)
    return 2 * (layers + hidden * config["vocab_size"])


def streaming():
    name = "qwen3-30b-a3b"
    program = sfumato.compile(CONFIGS / name, dtype="bf16")
    for batch in (1, 16):
        report = program.time({**DECODE, "batch": batch})
        needed = needed_bytes(config_of(name), batch, DECODE["past"])
        print(
            f"{name}, batch {batch}: {report.time_us:.0f} us simulated, needs {needed / 1e9:.2f} "
            f"GB, reads {report.hbm_bytes / 1e9:.2f} GB, {needed / report.time_us / 1e6:.2f} TB/s, "
            f"{len(report.kernels)} kernels, {report.between_kernels_us:.0f} us between them",
            flush=True,
        )
        layers = config_of(name)["num_hidden_layers"]
        experts_us = time_in(report, "grouped")
        share = experts_us / report.time_us
        print(f"  a layer's experts take {experts_us / layers:.0f} us, or {share:.0%} of the step")


def attention_us(report, layer=0):
    node = f"layers.{layer}.self_attn"
    kernels = [k for k in report.kernels if "attention" in k.name and node in k.nodes]
    return span_us(kernels[0], kernels[-1])


def latent_attention():
    """DeepSeek-V3's heads. Its bound is that of the cube, for 576 + 512 products a key."""
    heads, batch, past = 128, 32, 4096
    model = shortened("deepseek-v2-lite", num_hidden_layers=1, num_attention_heads=heads)
    program = sfumato.compile(model, dtype="bf16")
    report = program.time({"batch": batch, "seq": 1, "past": past - 1})
    chip = program.target.chip
    bound_us = batch * heads * past * (576 + 512) / (chip.cube_cores * 4096 * chip.clock_mhz)
    print(f"latent attention: {attention_us(report):.0f} us simulated, bound {bound_us:.0f} us")


def whole_models():
    for name, config, target, dtype, batch, past, published_us in PUBLISHED_STEPS:
        program = sfumato.compile(from_config(**config), target, dtype)
        report = program.time({"batch": batch, "seq": 1, "past": past})
        print(
            f"{name}, batch {batch}: {report.time_us:.0f} us simulated, {published_us} published, "
            f"bound {report.bound_us:.0f}, attention of one layer {attention_us(report, 1):.0f}",
            flush=True,
        )
        if name in PUBLISHED_PREFILLS:
            tokens, published_us = PUBLISHED_PREFILLS[name]
            report = program.time({"batch": 1, "seq": tokens, "past": 0})
            print(f"  prefill of {tokens}: {report.time_us:.0f} us, {published_us} published")


@cache
def expert_layer(dtype, hidden, width, experts, chosen):
    model = from_config(
        model_type="mixtral",
        num_hidden_layers=1,
        vocab_size=128,
        num_attention_heads=1,
        num_key_value_heads=1,
        head_dim=64,
        hidden_size=hidden,
        intermediate_size=width,
        num_local_experts=experts,
        num_experts_per_tok=chosen,
    )
    return sfumato.compile(model, dtype="bf16", quantize=None if dtype == "bf16" else "w8a8")


def measured_blocks(path):
    """The rows' routing was not recorded, so only rows that reach every expert can be compared."""
    with open(path, newline="", encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    errors = {}
    for row in rows:
        keys = ("tokens", "hidden", "intermediate", "experts", "topk", "local_experts")
        tokens, hidden, width, experts, chosen, local = (int(row[key]) for key in keys)
        expected_idle_experts = local * (1 - chosen / experts) ** tokens
        if expected_idle_experts > 0.1:
            continue
        # A chip with a part of the experts gets that part of the tokens' choices.
        dims = {"batch": 1, "seq": tokens * local // experts, "past": 0}
        report = expert_layer(row["dtype"], hidden, width, local, chosen).time(dims)
        time_us = span_us(
            next(k for k in report.kernels if k.name.startswith("grouped_matmul")),
            next(k for k in report.kernels if "layers.0.mlp.weighted_sum" in k.nodes),
        )
        error = time_us / float(row["duration_us"]) - 1
        load = "up to 64" if tokens * chosen <= 64 * experts else "over 64"
        errors.setdefault((row["dtype"], load), []).append(error)
        print(
            f"{row['dtype']:13}{row['label']:17}{tokens:5} tokens: {time_us:7.0f} us simulated, "
            f"{float(row['duration_us']):7.0f} measured, {error:+.0%}",
            flush=True,
        )
    for (dtype, load), found in sorted(errors.items()):
        print(
            f"{dtype}, {load} rows an expert: {len(found)} rows, median "
            f"{statistics.median(found):+.0%}, from {min(found):+.0%} to {max(found):+.0%}"
        )


if __name__ == "__main__":
    streaming()
    latent_attention()
    whole_models()
    if len(sys.argv) > 1:
        measured_blocks(sys.argv[1])
