"""Tiny random checkpoints, and the mathematics of their families in float64 NumPy."""

import json
import math

import numpy as np
from safetensors.numpy import save_file

BASE = {
    "hidden_size": 48,
    "intermediate_size": 80,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "num_hidden_layers": 2,
    "vocab_size": 101,
    "max_position_embeddings": 1024,
    "rms_norm_eps": 1e-5,
    "rope_theta": 500.0,
}
LLAMA3_ROPE = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
CONFIGS = {
    "llama": {
        "model_type": "llama",
        "head_dim": 16,
        "rope_scaling": LLAMA3_ROPE,
        "tie_word_embeddings": True,
    },
    "llama with biases": {
        "model_type": "llama",
        "num_key_value_heads": 4,
        "attention_bias": True,
        "mlp_bias": True,
        "hidden_act": "gelu_pytorch_tanh",
        "rope_parameters": {"rope_type": "linear", "factor": 2.0, "rope_theta": 900.0},
    },
    "mistral": {"model_type": "mistral", "sliding_window": 6, "num_key_value_heads": 1},
    "qwen2": {
        "model_type": "qwen2",
        "use_sliding_window": True,
        "sliding_window": 5,
        "max_window_layers": 1,
    },
}


def random_tensors(config):
    generator, tensors = np.random.default_rng(1), {}
    hidden, wide, vocabulary = (
        config[k] for k in ("hidden_size", "intermediate_size", "vocab_size")
    )
    size = config.get("head_dim", hidden // config["num_attention_heads"])
    queries, keys = size * config["num_attention_heads"], size * config["num_key_value_heads"]

    def add(name, *shape, mean=0.0, deviation=None):
        values = generator.normal(mean, deviation or shape[-1] ** -0.5, shape)
        tensors[name] = values.astype(np.float32)

    add("model.embed_tokens.weight", vocabulary, hidden, deviation=0.3)
    add("model.norm.weight", hidden, mean=1)
    if not config.get("tie_word_embeddings"):
        add("lm_head.weight", vocabulary, hidden)
    shapes = {
        "q": (queries, hidden),
        "k": (keys, hidden),
        "v": (keys, hidden),
        "o": (hidden, queries),
    }
    shapes |= {"gate": (wide, hidden), "up": (wide, hidden), "down": (hidden, wide)}
    for layer in (f"model.layers.{n}" for n in range(config["num_hidden_layers"])):
        add(f"{layer}.input_layernorm.weight", hidden, mean=1)
        add(f"{layer}.post_attention_layernorm.weight", hidden, mean=1)
        for kind, shape in shapes.items():
            part, flag = ("self_attn", "attention_bias") if len(kind) == 1 else ("mlp", "mlp_bias")
            add(f"{layer}.{part}.{kind}_proj.weight", *shape)
            if config.get(flag) or (config["model_type"] == "qwen2" and kind in "qkv"):
                add(f"{layer}.{part}.{kind}_proj.bias", shape[0], deviation=0.5)
    return tensors


def write_checkpoint(folder, kind="llama", shards=1, **changes):
    config = {**BASE, **CONFIGS[kind], **changes}
    tensors = random_tensors(
        {**BASE, **CONFIGS[kind]}
        | {k: v for k, v in changes.items() if k in BASE and type(v) is int}
    )
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    names = (
        ["model.safetensors"] if shards == 1 else [f"part{n}.safetensors" for n in range(shards)]
    )
    homes = {key: names[n % shards] for n, key in enumerate(tensors)} if shards else {}
    for name in names:
        save_file({key: x for key, x in tensors.items() if homes[key] == name}, folder / name)
    if shards > 1:
        (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": homes}))
    return config, tensors


def _speed(config, pair, size):
    rope = config.get("rope_parameters") or config.get("rope_scaling") or {}
    speed = rope.get("rope_theta", config["rope_theta"]) ** (-2 * pair / size)
    if rope.get("rope_type") != "llama3":
        return speed / rope.get("factor", 1)
    turns = rope["original_max_position_embeddings"] * speed / (2 * math.pi)
    low, high = rope["low_freq_factor"], rope["high_freq_factor"]
    if turns > high:
        return speed
    blend = max((turns - low) / (high - low), 0)
    return speed * blend + speed / rope["factor"] * (1 - blend)


def reference_logits(config, tensors, ids):
    """For every position, with no cache and no blocks."""
    w, count = {key: x.astype(np.float64) for key, x in tensors.items()}, len(ids)
    heads, kv_heads = config["num_attention_heads"], config["num_key_value_heads"]
    size = config.get("head_dim", config["hidden_size"] // heads)
    turn = np.exp(1j * np.outer(range(count), [_speed(config, n, size) for n in range(size // 2)]))

    def norm(x, name):
        return (
            x
            / np.sqrt((x * x).mean(-1, keepdims=True) + config["rms_norm_eps"])
            * w[f"{name}.weight"]
        )

    def linear(x, name):
        return x @ w[f"{name}_proj.weight"].T + w.get(f"{name}_proj.bias", 0)

    def rotate(x):
        turned = (x[..., : size // 2] + 1j * x[..., size // 2 :]) * turn[:, None]
        return np.concatenate([turned.real, turned.imag], -1)

    x, behind = w["model.embed_tokens.weight"][ids], np.subtract.outer(range(count), range(count))
    for number in range(config["num_hidden_layers"]):
        layer = f"model.layers.{number}"
        normal = norm(x, f"{layer}.input_layernorm")
        q, k, v = (
            linear(normal, f"{layer}.self_attn.{kind}").reshape(count, -1, size) for kind in "qkv"
        )
        k, v = (np.repeat(y, heads // kv_heads, 1) for y in (rotate(k), v))
        window = (
            config.get("sliding_window", count)
            if number >= config.get("max_window_layers", 0)
            else count
        )
        weights = np.exp(np.einsum("qhd,khd->hqk", rotate(q), k) / size**0.5) * (
            (behind >= 0) & (behind < window)
        )
        mixed = np.einsum("hqk,khd->qhd", weights / weights.sum(-1, keepdims=True), v)
        x = x + linear(mixed.reshape(count, -1), f"{layer}.self_attn.o")
        normal = norm(x, f"{layer}.post_attention_layernorm")
        gate, up = (linear(normal, f"{layer}.mlp.{kind}") for kind in ("gate", "up"))
        if "hidden_act" in config:
            gate = gate / 2 * (1 + np.tanh((2 / math.pi) ** 0.5 * (gate + 0.044715 * gate**3)))
        else:
            gate = gate / (1 + np.exp(-gate))
        x = x + linear(gate * up, f"{layer}.mlp.down")
    return norm(x, "model.norm") @ w.get("lm_head.weight", w["model.embed_tokens.weight"]).T
