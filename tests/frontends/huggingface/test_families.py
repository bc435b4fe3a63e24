import json
import re

import families
import numpy as np
import pytest
from families import CONFIGS, CONTINUATION, PROMPT, random_tensors, save_checkpoint
from paths import ROOT

import sfumato

EXPECTED = np.load(ROOT / "tests/stored/family_logits.npz")


def logits_of(model, **options):
    generation = sfumato.generate(model, PROMPT, forced=CONTINUATION, keep_logits=True, **options)
    assert all(step.race_check == "clean" for step in generation.steps)
    assert "disable" in options or all(step.launches == 1 for step in generation.steps)
    return np.stack(generation.sequences[0].logits)


def evaluated(folder, **options):
    """The prompt's logits by the float64 evaluator, which is much quicker than compiling."""
    return sfumato.load(folder, **options).evaluate({"input_ids": np.array([PROMPT])})["logits"][0]


@pytest.mark.parametrize("name", CONFIGS)
def test_the_graph_has_the_logits_of_transformers(tmp_path, name):
    found = evaluated(families.write_checkpoint(tmp_path, name))
    np.testing.assert_allclose(found, EXPECTED[name][0], atol=1e-4)


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("name", CONFIGS)
def test_the_chip_has_them_over_a_prefill_and_decode_steps(tmp_path, name):
    found = logits_of(families.write_checkpoint(tmp_path, name))
    np.testing.assert_allclose(found, EXPECTED[name], atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["granitemoe", "deepseek_v3"])
def test_a_batch_gives_each_prompt_what_it_gets_alone(tmp_path, name):
    program = sfumato.compile(families.write_checkpoint(tmp_path, name), dtype="bf16")
    prompts = [PROMPT, [3], PROMPT[::-1] * 13]
    together = sfumato.generate(program, prompts, 3, keep_logits=True)
    for prompt, sequence in zip(prompts, together.sequences, strict=True):
        (alone,) = sfumato.generate(program, prompt, 3, keep_logits=True).sequences
        np.testing.assert_array_equal(alone.logits, sequence.logits)


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {"kv_dtype": "i8"},
        {"target": "950", "dtype": "f16", "kv_dtype": "i8"},
        {"target": "310p", "dtype": "f16"},
        {"disable": ["fusion", "superkernel"]},
    ],
    ids=str,
)
@pytest.mark.parametrize("name", ["qwen3", "deepseek_v2"])
def test_other_compilations_stay_close(tmp_path, name, options):
    found = logits_of(families.write_checkpoint(tmp_path, name), **options)
    assert np.linalg.norm(found - EXPECTED[name]) < 0.1 * np.linalg.norm(EXPECTED[name])


@pytest.mark.slow
def test_a_saved_program_runs_without_its_checkpoint(tmp_path):
    folder = families.write_checkpoint(tmp_path / "model", "deepseek_v3")
    sfumato.compile(folder).save(tmp_path / "saved.mlir")
    result = sfumato.compile(tmp_path / "saved.mlir").run(
        {"input_ids": np.array([PROMPT])}, verify=True
    )
    np.testing.assert_allclose(result.outputs["logits"][0], EXPECTED["deepseek_v3"][0], atol=1e-4)


def test_experts_may_be_stacked_as_transformers_holds_them(tmp_path):
    config = dict(CONFIGS["qwen3_moe"])
    tensors = random_tensors(config)
    config["num_local_experts"] = config.pop("num_experts")
    name = "model.layers.1.mlp.experts"
    gate, up, down = (
        np.stack([tensors.pop(f"{name}.{expert}.{kind}_proj.weight") for expert in range(8)])
        for kind in ("gate", "up", "down")
    )
    tensors |= {f"{name}.gate_up_proj": np.hstack([gate, up]), f"{name}.down_proj": down}
    found = evaluated(save_checkpoint(tmp_path, config, tensors))
    np.testing.assert_allclose(found, EXPECTED["qwen3_moe"][0], atol=1e-4)


def test_gemma_may_have_rope_for_each_kind_of_layer(tmp_path):
    older = ("rope_theta", "rope_scaling", "rope_local_base_freq", "sliding_window_pattern")
    config = {key: x for key, x in CONFIGS["gemma3_text"].items() if key not in older}
    config["layer_types"] = ["sliding_attention", "full_attention"]
    config["rope_parameters"] = {
        "sliding_attention": {"rope_type": "default", "rope_theta": 50.0},
        "full_attention": {"rope_type": "linear", "factor": 4.0, "rope_theta": 900.0},
    }
    found = evaluated(save_checkpoint(tmp_path, config, random_tensors(config)))
    np.testing.assert_allclose(found, EXPECTED["gemma3_text"][0], atol=1e-4)


def test_a_missing_expert_is_named(tmp_path):
    tensors = random_tensors(CONFIGS["qwen3_moe"])
    del tensors["model.layers.1.mlp.experts.5.up_proj.weight"]
    with pytest.raises(
        sfumato.InputError, match=r"lacks the tensor '.*experts\.5\.up_proj\.weight'"
    ):
        evaluated(save_checkpoint(tmp_path, CONFIGS["qwen3_moe"], tensors))


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("qwen3", {"rope_scaling": {"type": "longrope"}}, 'rope_scaling.type is "longrope"'),
        ("mixtral", {"num_experts_per_tok": 5}, "num_experts_per_tok is 5, but must be"),
        ("deepseek_v2", {"topk_method": "noaux_tc"}, 'topk_method is "noaux_tc"'),
        ("deepseek_v3", {"n_group": 5}, "n_group is 5, but must cut the 12 experts"),
        ("deepseek_v3", {"num_experts_per_tok": 7}, "topk_group is 2, but must be"),
        ("deepseek_v3", {"kv_lora_rank": 1024}, "kv_lora_rank is 1024"),
        ("gemma3_text", {"use_bidirectional_attention": True}, "use_bidirectional_attention is"),
        ("granitemoe", {"logits_scaling": 0}, "logits_scaling is 0"),
    ],
)
def test_a_setting_that_is_not_implemented_is_refused_by_name(tmp_path, name, changes, message):
    with pytest.raises(sfumato.InputError, match=re.escape(message)):
        sfumato.load(save_checkpoint(tmp_path, CONFIGS[name] | changes, {}))


def test_a_model_that_is_too_large_is_told_what_would_fit(tmp_path):
    folder = save_checkpoint(tmp_path, {"model_type": "mixtral", "dtype": "bfloat16"}, {})
    with pytest.raises(sfumato.InputError) as refusal:
        sfumato.compile(folder)
    message = str(refusal.value)
    assert "87.0 GiB of global memory, but 910b2 has 64.0 GiB" in message
    assert "--quantize w8a16 (43.7 GiB)" in message
    assert "its first 23 layers" in message


def test_a_plugin_adds_a_family_with_partial_and_interleaved_rotation(tmp_path, command):
    plugin = ROOT / "examples/plugin_family.py"
    config = {**CONFIGS["mixtral"], "model_type": "half_turning", "partial_rotary_factor": 0.5}
    del config["num_local_experts"]
    tensors = random_tensors(config)
    folder = save_checkpoint(tmp_path / "model", config, tensors)
    np.savez(tmp_path / "in.npz", input_ids=[PROMPT])
    assert "A plugin can add a family" in command("sfumato", "run", folder).stderr
    done = command(
        "sfumato", "run", folder, "--plugin", plugin, "--inputs", "in.npz", "-o", "out.npz"
    )
    assert done.returncode == 0, done.stderr
    found = np.load(tmp_path / "out.npz")["logits"][0]
    np.testing.assert_allclose(found, partly_rotated_logits(config, tensors), atol=1e-4)


def partly_rotated_logits(config, tensors):
    w = {key.removeprefix("model."): x.astype(np.float64) for key, x in tensors.items()}
    count = len(PROMPT)
    turns = np.exp(1j * np.outer(range(count), 1e4 ** -(np.arange(4) / 4)))[:, None]

    def norm(x, name):
        return x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-6) * w[f"{name}.weight"]

    def rotate(x):
        turned = np.ascontiguousarray(x[..., :8]).view(np.complex128) * turns
        return np.concatenate([turned.view(np.float64), x[..., 8:]], -1)

    x = w["embed_tokens.weight"][PROMPT]
    for layer in (f"layers.{number}" for number in range(config["num_hidden_layers"])):
        normal = norm(x, f"{layer}.input_layernorm")
        q, k, v = (
            (normal @ w[f"{layer}.self_attn.{n}_proj.weight"].T).reshape(count, -1, 16)
            for n in "qkv"
        )
        scores = np.einsum("qhd,khd->hqk", rotate(q), rotate(k).repeat(2, 1)) / 4
        weights = np.tril(np.exp(scores))
        mixed = np.einsum("hqk,khd->qhd", weights / weights.sum(-1, keepdims=True), v.repeat(2, 1))
        x = x + mixed.reshape(count, -1) @ w[f"{layer}.self_attn.o_proj.weight"].T
        normal = norm(x, f"{layer}.post_attention_layernorm")
        gate, up = (normal @ w[f"{layer}.mlp.{kind}_proj.weight"].T for kind in ("gate", "up"))
        x = x + (gate / (1 + np.exp(-gate)) * up) @ w[f"{layer}.mlp.down_proj.weight"].T
    return norm(x, "norm")[-1] @ w["lm_head.weight"].T


@pytest.mark.slow
def test_decoding_reads_the_latent_cache_once_for_all_heads(examples, tmp_path):
    """It is loaded as keys and again as values, and the second load must find it in L2."""
    config = json.loads((examples / "configs/deepseek-v2-lite/config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(config | {"num_hidden_layers": 1}))
    report = sfumato.compile(tmp_path).time({"batch": 24, "seq": 1, "past": 1023})
    (attention,) = (k for k in report.kernels if k.name == "paged_attention_parts")
    cache_bytes = 24 * 1024 * 576 * 2
    assert attention.hbm_bytes < 1.1 * cache_bytes
    assert attention.gm_bytes < 2.5 * cache_bytes


def test_a_model_that_is_too_large_only_in_f32_is_told_so(tmp_path):
    """Four layers of Mixtral with 32 experts have 23 billion weights."""
    config = {"model_type": "mixtral", "num_hidden_layers": 4, "num_local_experts": 32}
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(sfumato.InputError) as refusal:
        sfumato.compile(tmp_path)
    message = str(refusal.value)
    assert re.search(r"need 85\.\d GiB .* 910b2 has 64\.0 GiB", message)
    assert re.search(r"what would fit: --dtype bf16 or f16 \(42\.\d GiB\)", message)
    assert "its first 2 layers" in message
    assert "floats are stored as f32" in message
