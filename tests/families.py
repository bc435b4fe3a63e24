"""Tiny checkpoints of the newer families, laid out as the hub's files are.

stored/family_logits.npz has what transformers 5.27.1 makes of them, in f32. After a change here,
write it again with benchmarks/check_families.py.
"""

import json
import zlib

import numpy as np
from safetensors.numpy import save_file

PROMPT = [5, 17, 3, 42, 8, 60, 21, 9, 33, 2, 11]
CONTINUATION = [7, 50, 19, 4]

_SIZES = {
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "num_hidden_layers": 2,
    "vocab_size": 67,
    "max_position_embeddings": 256,
}
_YARN = {"type": "yarn", "factor": 8.0, "original_max_position_embeddings": 32}
_DEEPSEEK = {
    **_SIZES,
    "num_key_value_heads": 4,
    "kv_lora_rank": 32,
    "qk_nope_head_dim": 24,
    "qk_rope_head_dim": 16,
    "v_head_dim": 8,
    "moe_intermediate_size": 32,
    "n_routed_experts": 12,
    "num_experts_per_tok": 3,
    "first_k_dense_replace": 1,
    "n_group": 4,
    "topk_group": 2,
}
CONFIGS = {
    "qwen3": {
        **_SIZES,
        "model_type": "qwen3",
        "head_dim": 32,
        "attention_bias": True,
        "rope_scaling": _YARN,
        "use_sliding_window": True,
        "sliding_window": 6,
        "max_window_layers": 1,
    },
    "qwen3_moe": {
        **_SIZES,
        "model_type": "qwen3_moe",
        "num_experts": 8,
        "num_experts_per_tok": 3,
        "moe_intermediate_size": 32,
        "norm_topk_prob": True,
        "mlp_only_layers": [0],
    },
    "mixtral": {**_SIZES, "model_type": "mixtral", "num_local_experts": 4, "sliding_window": 7},
    "granitemoe": {
        **_SIZES,
        "model_type": "granitemoe",
        "num_local_experts": 6,
        "num_experts_per_tok": 4,
        "embedding_multiplier": 3.0,
        "residual_multiplier": 0.4,
        "attention_multiplier": 0.1,
        "logits_scaling": 2.0,
        "tie_word_embeddings": True,
    },
    "deepseek_v2": {
        **_DEEPSEEK,
        "model_type": "deepseek_v2",
        "q_lora_rank": None,
        "n_shared_experts": 2,
        "topk_method": "group_limited_greedy",
        "routed_scaling_factor": 4.0,
        "rope_scaling": {**_YARN, "mscale": 0.707, "mscale_all_dim": 0.707},
    },
    "deepseek_v3": {
        **_DEEPSEEK,
        "model_type": "deepseek_v3",
        "q_lora_rank": 32,
        "n_shared_experts": 1,
        "rms_norm_eps": 0.01,
        "rope_scaling": {**_YARN, "mscale": 1.0, "mscale_all_dim": 0.5, "beta_fast": 4.0},
    },
    "gemma3_text": {
        **_SIZES,
        "model_type": "gemma3_text",
        "head_dim": 24,
        "query_pre_attn_scalar": 20,
        "sliding_window": 5,
        "sliding_window_pattern": 2,
        "rope_local_base_freq": 50.0,
        "rope_theta": 900.0,
        "rope_scaling": {"rope_type": "linear", "factor": 4.0},
        "final_logit_softcapping": 3.0,
    },
}


def _attention_shapes(config):
    hidden = config["hidden_size"]
    heads = config["num_attention_heads"]
    if "kv_lora_rank" in config:
        rank, plain, turning, value = (
            config[key]
            for key in ("kv_lora_rank", "qk_nope_head_dim", "qk_rope_head_dim", "v_head_dim")
        )
        shapes = {
            "kv_a_proj_with_mqa": (rank + turning, hidden),
            "kv_a_layernorm": (rank,),
            "kv_b_proj": (heads * (plain + value), rank),
            "o_proj": (hidden, heads * value),
        }
        queries = heads * (plain + turning)
        if (short := config["q_lora_rank"]) is None:
            return shapes | {"q_proj": (queries, hidden)}
        low_rank = {"q_a_proj": (short, hidden), "q_b_proj": (queries, short)}
        return shapes | low_rank | {"q_a_layernorm": (short,)}
    size = config.get("head_dim", hidden // heads)
    keys = size * config["num_key_value_heads"]
    shapes = {"q_proj": (heads * size, hidden), "o_proj": (hidden, heads * size)}
    shapes |= {"k_proj": (keys, hidden), "v_proj": (keys, hidden)}
    if config["model_type"] in ("qwen3", "qwen3_moe", "gemma3_text"):
        shapes |= {"q_norm": (size,), "k_norm": (size,)}
    return shapes


def _feed_forward_shapes(config, layer):
    family = config["model_type"]
    hidden = config["hidden_size"]
    width = config["intermediate_size"]
    experts = max(
        config.get(key, 0) for key in ("num_experts", "num_local_experts", "n_routed_experts")
    )

    def block(name, width, kinds=("gate_proj", "up_proj", "down_proj")):
        shapes = (width, hidden), (width, hidden), (hidden, width)
        return {f"{name}.{kind}": shape for kind, shape in zip(kinds, shapes, strict=True)}

    is_dense = layer < config.get("first_k_dense_replace", 0)
    if not experts or is_dense or layer in config.get("mlp_only_layers", ()):
        return block("mlp", width)
    if family == "granitemoe":
        return {
            "block_sparse_moe.router.layer": (experts, hidden),
            "block_sparse_moe.input_linear": (experts, 2 * width, hidden),
            "block_sparse_moe.output_linear": (experts, hidden, width),
        }
    if family == "mixtral":
        shapes = {"block_sparse_moe.gate": (experts, hidden)}
        for expert in range(experts):
            shapes |= block(f"block_sparse_moe.experts.{expert}", width, ("w1", "w3", "w2"))
        return shapes
    width = config["moe_intermediate_size"]
    shapes = {"mlp.gate": (experts, hidden)}
    for expert in range(experts):
        shapes |= block(f"mlp.experts.{expert}", width)
    if shared := config.get("n_shared_experts"):
        shapes |= block("mlp.shared_experts", shared * width)
    return shapes


def random_tensors(config):
    """The legacy generator's streams are frozen, so the recorded logits outlast NumPy's releases."""
    family = config["model_type"]
    hidden = config["hidden_size"]
    table = config["vocab_size"], hidden
    shapes = {"model.embed_tokens.weight": table, "model.norm.weight": (hidden,)}
    if not config.get("tie_word_embeddings", family == "gemma3_text"):
        shapes["lm_head.weight"] = table
    norms = ["input", "post_attention"]
    if family == "gemma3_text":
        norms += ["pre_feedforward", "post_feedforward"]
    for layer in range(config["num_hidden_layers"]):
        own = {f"{norm}_layernorm": (hidden,) for norm in norms}
        own |= {f"self_attn.{name}": shape for name, shape in _attention_shapes(config).items()}
        own |= _feed_forward_shapes(config, layer)
        for name, shape in own.items():
            module = f"model.layers.{layer}.{name}"
            shapes[f"{module}.weight"] = shape
            if config.get("attention_bias") and name.startswith("self_attn") and len(shape) == 2:
                shapes[f"{module}.bias"] = shape[:1]
            if family == "deepseek_v3" and name == "mlp.gate":
                shapes[f"{module}.e_score_correction_bias"] = shape[:1]

    tensors = {}
    for name, shape in shapes.items():
        generator = np.random.RandomState(zlib.crc32(name.encode()))
        mean = float("norm" in name and family != "gemma3_text")
        deviation = 0.2 if len(shape) == 1 else 1.5 * shape[-1] ** -0.5
        tensors[name] = generator.normal(mean, deviation, shape).astype(np.float32)
    return tensors


def save_checkpoint(folder, config, tensors):
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    if tensors:
        save_file(tensors, folder / "model.safetensors", metadata={"format": "pt"})
    return folder


def write_checkpoint(folder, name):
    return save_checkpoint(folder, CONFIGS[name], random_tensors(CONFIGS[name]))
