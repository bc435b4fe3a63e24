"""A checkpoint's config and tensors mean what transformers takes them to mean."""

import json
import os
import re

import numpy as np
import pytest
from llamas import LLAMA3_ROPE, reference_logits, write_checkpoint
from safetensors.numpy import save_file

import sfumato
from sfumato.dialects.common.value_names import name_of

IDS = list(range(3, 40, 3))
LINEAR = {"rope_type": "linear", "factor": 2.0}


def assert_computes(source, config, tensors):
    logits = sfumato.load(source).evaluate({"input_ids": [IDS]})["logits"][0]
    np.testing.assert_allclose(logits, reference_logits(config, tensors, IDS)[-1], atol=1e-5)


# The family, what the file says, and the same in the plain terms of the NumPy reference.
READINGS = {
    "mixed layer types": ("mistral", {"layer_types": ["full_attention", "sliding_attention"]}, {"max_window_layers": 1}),
    "a ministral": ("mistral", {"model_type": "ministral", "layer_types": ["full_attention"] * 2}, {"max_window_layers": 2}),
    "biases that mistral ignores": ("mistral", {"attention_bias": True, "mlp_bias": True}, {}),
    "keys that llama ignores": ("llama", {"sliding_window": 3, "auto_map": {"AutoModel": "a.B"}, "attn_logit_softcapping": 1.0}, {}),
    "an unused window": ("qwen2", {"use_sliding_window": False}, {"max_window_layers": 2}),
    "both names of rope": ("llama", {"rope_parameters": {"rope_type": "default", "rope_theta": 77}, "rope_scaling": LINEAR}, {"rope_scaling": LINEAR}),
    "the original length on top": ("llama", {"original_max_position_embeddings": 16}, {"rope_scaling": {**LLAMA3_ROPE, "original_max_position_embeddings": 16}}),
    "no blended wavelengths": ("llama", {"rope_scaling": {**LLAMA3_ROPE, "high_freq_factor": 1}}, {"rope_scaling": {**LLAMA3_ROPE, "high_freq_factor": 1 + 1e-9}}),
    "past the unscaled length": ("llama", {"rope_scaling": LINEAR, "max_position_embeddings": 8}, {"rope_scaling": LINEAR}),
    "another name of gelu": ("llama with biases", {"hidden_act": "gelu_fast"}, {}),
    "fewer layers than are stored": ("llama", {"num_hidden_layers": 1}, {"num_hidden_layers": 1}),
}  # fmt: skip


@pytest.mark.parametrize("case", READINGS)
def test_a_config_is_read_as_transformers_reads_it(tmp_path, case):
    kind, written, meant = READINGS[case]
    config, tensors = write_checkpoint(tmp_path, kind)
    (tmp_path / "config.json").write_text(json.dumps(config | written))
    assert_computes(tmp_path, config | meant, tensors)


@pytest.mark.parametrize("stale", ["a.safetensors", "z.safetensors"])
def test_the_index_says_which_copy_of_a_tensor_counts(tmp_path, stale):
    config, tensors = write_checkpoint(tmp_path, shards=2)
    embedding = "model.embed_tokens.weight"
    save_file({"model.norm.weight": np.ones(3), embedding: tensors[embedding]}, tmp_path / stale)
    index = json.loads((tmp_path / "model.safetensors.index.json").read_text())
    index["weight_map"][embedding] = stale
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps(index))
    assert_computes(tmp_path, config, tensors)


def test_a_stored_head_counts_even_if_the_config_ties_it(tmp_path):
    config, tensors = write_checkpoint(tmp_path)
    tensors["lm_head.weight"] = tensors["model.embed_tokens.weight"][::-1].copy()
    save_file(tensors, tmp_path / "model.safetensors")
    assert_computes(tmp_path, config, tensors)


def test_a_bare_model_in_a_file_that_the_config_names(tmp_path):
    config, tensors = write_checkpoint(
        tmp_path, shards=0, architectures=["LlamaModel"], transformers_weights="w.safetensors"
    )
    bare = {key.removeprefix("model."): tensor for key, tensor in tensors.items()}
    save_file(bare, tmp_path / "w.safetensors")
    assert_computes(tmp_path, config, tensors)


def test_file_names_may_have_any_letter_case(tmp_path):
    config, tensors = write_checkpoint(tmp_path, shards=2)
    for path in list(tmp_path.iterdir()):
        path.rename(path.with_name(path.name.upper()))
    assert_computes(tmp_path, config, tensors)
    (tmp_path / "Config.json").write_text("{}")
    assert_computes(tmp_path / "CONFIG.JSON", config, tensors)
    with pytest.raises(sfumato.InputError, match=r"holds CONFIG.JSON and Config.json"):
        sfumato.load(tmp_path)


@pytest.mark.parametrize("shards", [1, 2])
def test_weights_that_were_replaced_after_loading_are_refused(tmp_path, shards):
    write_checkpoint(tmp_path, shards=shards)
    model = sfumato.load(tmp_path)
    path = sorted(tmp_path.glob("*.safetensors"))[-1]
    before = path.stat()
    path.write_bytes(path.read_bytes()[:-4] + bytes(4))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(sfumato.InputError, match=f"{path.name} has changed since the model was"):
        model.evaluate({"input_ids": [IDS]})


def test_a_generation_config_that_came_after_loading_is_refused(tmp_path):
    write_checkpoint(tmp_path)
    model = sfumato.load(tmp_path)
    (tmp_path / "generation_config.json").write_text("{}")
    with pytest.raises(sfumato.InputError, match=r"generation_config.json has changed"):
        sfumato.generate(model, [1])


def test_paths_that_cannot_be_looked_at_are_named(tmp_path):
    (tmp_path / "loop").symlink_to("loop")
    write_checkpoint(tmp_path / "m")
    (tmp_path / "m" / "generation_config.json").symlink_to("gone")
    for path, reason in {
        "loop": "Too many levels",
        "loop/config.json": "Too many levels",
        "x" * 300: "name too long",
        "a\0b": "null",
        "m": "generation_config.json: it is a link to nothing",
    }.items():
        with pytest.raises(sfumato.InputError, match=f"cannot read .*{reason}"):
            sfumato.generate(tmp_path / path, [1])


def test_what_a_checkpoint_cannot_be_or_take(tmp_path):
    with pytest.raises(sfumato.InputError, match=re.escape("an ONNX model, which `sfumato run`")):
        sfumato.generate(tmp_path / "x.onnx", "hi")
    write_checkpoint(tmp_path, shards=0)
    with pytest.raises(sfumato.InputError, match="the operation 'Nope' is defined, but only"):
        sfumato.load(tmp_path, {"Nope": "k.mlir"})


def test_values_are_named_after_the_modules_of_transformers(tmp_path):
    write_checkpoint(tmp_path, shards=0)
    names = {name_of(x) for op in sfumato.load(tmp_path).module.walk() for x in op.results}
    parts = ("", ".input_layernorm", ".self_attn", ".self_attn.q_proj", ".mlp", ".mlp.up_proj")
    assert names >= {"model.embed_tokens", "model.norm", *(f"model.layers.1{x}" for x in parts)}
