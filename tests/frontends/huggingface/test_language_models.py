"""Checkpoints give their family's logits through prefill and decode, and bad ones are refused."""

import json
import re

import numpy as np
import pytest
from llamas import CONFIGS, LLAMA3_ROPE, reference_logits, write_checkpoint
from safetensors.numpy import save_file

import sfumato
from sfumato.frontends.huggingface.repository import download

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def tokens(count, seed=0):
    return np.random.default_rng(seed).integers(0, 101, count).tolist()


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tiny")
    config, tensors = write_checkpoint(folder)
    return sfumato.compile(folder, cores=4), lambda ids: reference_logits(config, tensors, ids)


def assert_follows(reference, sequence, atol=2e-5):
    ids = sequence.prompt_ids + sequence.token_ids[:-1]
    expected = reference(ids)[len(sequence.prompt_ids) - 1 :]
    np.testing.assert_allclose(sequence.logits, expected, atol=atol)
    assert sequence.token_ids == np.argmax(sequence.logits, 1).tolist()


@pytest.mark.parametrize("kind", CONFIGS)
@pytest.mark.quick_cases(1)
def test_each_family_matches_numpy(tmp_path, kind):
    config, tensors = write_checkpoint(tmp_path, kind, shards=3)
    generation = sfumato.generate(tmp_path, [tokens(140), tokens(3, 1)], 4, keep_logits=True)
    for sequence in generation.sequences:
        assert_follows(lambda ids: reference_logits(config, tensors, ids), sequence)
    assert [(step.launches, step.race_check) for step in generation.steps] == [(1, "clean")] * 4


@pytest.mark.parametrize("length", [1, 126, 128, 129, 700])
@pytest.mark.quick_cases(1)
def test_block_boundaries_change_nothing(tiny, length):
    program, reference = tiny
    assert_follows(
        reference, sfumato.generate(program, tokens(length), 5, keep_logits=True).sequences[0]
    )


@pytest.mark.slow
def test_a_batch_gives_each_prompt_its_own_bits(tmp_path):
    write_checkpoint(tmp_path)
    program, prompts = (
        sfumato.compile(tmp_path, dtype="bf16"),
        [tokens(n, n) for n in (127, 1, 260, 9)],
    )
    together = sfumato.generate(program, prompts, 4, keep_logits=True)
    for prompt, sequence in zip(prompts, together.sequences, strict=True):
        alone = sfumato.generate(program, prompt, 4, keep_logits=True)
        assert alone.token_ids == sequence.token_ids
        np.testing.assert_array_equal(alone.sequences[0].logits, sequence.logits)


@pytest.mark.slow
def test_a_sequence_leaves_the_batch_at_its_end_token(tiny, tmp_path):
    prompts = [tokens(5, 2), tokens(7, 3)]
    first, second = sfumato.generate(tiny[0], prompts, 4).token_ids
    end = next(token for token in first if token not in second)
    write_checkpoint(tmp_path, eos_token_id=second[0])
    (tmp_path / "generation_config.json").write_text(json.dumps({"eos_token_id": [end]}))
    generation = sfumato.generate(tmp_path, prompts, 4, cores=4)
    assert generation.token_ids == [first[: first.index(end) + 1], second]
    assert generation.steps[-1].dims["batch"] == 1


def test_the_cache_and_the_weights_stay_on_the_chip(tiny):
    steps = sfumato.generate(tiny[0], tokens(20), 3).steps
    assert [step.cache for step in steps] == ["cold", "warm", "warm"]
    assert [step.dims["past"] for step in steps] == [0, 20, 21]
    assert steps[2].hbm_bytes < steps[0].hbm_bytes / 10


def test_a_session_knows_what_was_never_written(tiny):
    session, ids = tiny[0].session(), np.array([tokens(3)])
    assert set(session.run({"input_ids": ids}).outputs) == {"next_token", "logits"}
    written = ~np.isnan(session.states["cache.1.keys"]).any(axis=(2, 3))
    assert np.flatnonzero(written).tolist() == [0, 1, 2]
    with pytest.raises(sfumato.InputError, match=r"\[1, 128, 2, 16\] on the device.* \[2, 128"):
        session.run({"input_ids": ids}, {"blocks": 2})
    with pytest.raises(sfumato.Fault, match="never written"):
        session.run({"input_ids": ids}, {"past": 4})


def test_token_ids_alone_are_a_prefill_also_from_saved_ir(tiny, tmp_path):
    program, reference = tiny
    ids = np.array([tokens(9), tokens(9, 1)])
    program.save(tmp_path / "step.mlir")
    result = sfumato.compile(tmp_path / "step.mlir").run({"input_ids": ids})
    np.testing.assert_allclose(result.outputs["logits"], [reference(x)[-1] for x in ids], atol=2e-5)
    assert result.report == program.run({"input_ids": ids}).report


@pytest.mark.parametrize(
    "options", [{"dims": {"batch": 2, "seq": 3, "past": 0}}, {"disable": ["fusion"]}]
)
@pytest.mark.slow
def test_fixed_sizes_and_unfused_kernels_give_the_same(tmp_path, options):
    config, tensors = write_checkpoint(tmp_path, "qwen2")
    ids = np.array([tokens(3), tokens(3, 1)])
    logits = sfumato.compile(tmp_path, cores=2, **options).run({"input_ids": ids}).outputs["logits"]
    np.testing.assert_allclose(
        logits, [reference_logits(config, tensors, x)[-1] for x in ids], atol=2e-5
    )


@pytest.mark.slow
def test_a_config_alone_is_timed_for_any_sizes(tmp_path):
    write_checkpoint(tmp_path, shards=0)
    program = sfumato.compile(tmp_path, dtype="bf16")
    short, long = (program.time({"batch": 3, "seq": 1, "past": past}) for past in (0, 1000))
    cached_bytes = 3 * 1000 * 2 * 2 * 2 * 16 * 2
    assert long.gm_bytes - short.gm_bytes > cached_bytes
    assert (long.launches, long.dims["blocks"]) == (1, 24)
    with pytest.raises(
        sfumato.InputError, match=r"max_position_embeddings needs .* <= 1024, but past is 1024"
    ):
        program.time({"batch": 1, "seq": 1, "past": 1024})
    with pytest.raises(sfumato.InputError, match=r"no size was given for seq; add --dim seq=N$"):
        program.time({"batch": 1})
    with pytest.raises(sfumato.InputError, match=r"needs [\d.]+ GiB of global memory"):
        program.time({"batch": 10**6, "seq": 1, "past": 1000})
    with pytest.raises(sfumato.InputError, match=r"no model.safetensors.*--time-only"):
        sfumato.generate(tmp_path, [1])


REFUSED_SETTINGS = [
    ({"model_type": "gemma"}, 'model_type is "gemma", but only llama, mistral, qwen2'),
    ({"architectures": ["LlamaForSequenceClassification"]}, "architectures is"),
    ({"rope_scaling": {"type": "longrope", "factor": 4.0}}, 'rope_scaling.type is "longrope"'),
    ({"rope_scaling": {"full_attention": LLAMA3_ROPE}}, "rope_scaling is"),
    ({"rope_scaling": {**LLAMA3_ROPE, "factor": None}}, "rope_scaling.factor is null"),
    ({"hidden_act": "relu2"}, 'hidden_act is "relu2"'),
    ({"partial_rotary_factor": 0.5}, "partial_rotary_factor is 0.5"),
    ({"is_causal": False}, "is_causal is false"),
    ({"per_layer_config": {"0": {"hidden_act": "relu"}}}, "per_layer_config is"),
    ({"quantization_config": {"bits": 4}}, "quantization_config.quant_method is"),
    ({"layer_types": ["full_attention", "linear_attention"]}, "layer_types is"),
    ({"num_key_value_heads": 3}, "num_key_value_heads is 3, which does not divide the 4 heads"),
    ({"hidden_size": "big"}, 'hidden_size is "big", but must be a whole number'),
    ({"num_hidden_layers": 1e9}, "num_hidden_layers is 1000000000.0"),
    ({"torch_dtype": "int8"}, 'torch_dtype is "int8"'),
]


@pytest.mark.parametrize(("changes", "message"), REFUSED_SETTINGS, ids=lambda x: str(x)[:30])
def test_a_setting_that_is_not_implemented_is_named(tmp_path, changes, message):
    write_checkpoint(tmp_path, shards=0, **changes)
    with pytest.raises(sfumato.InputError, match=f"config.json: {re.escape(message)}"):
        sfumato.load(tmp_path)


def test_a_config_as_people_save_it(tmp_path):
    idle = {
        "partial_rotary_factor": 1.0,
        "attention_dropout": 0.1,
        "rope_interleaved": False,
        "note": "x",
    }
    config, _ = write_checkpoint(tmp_path, shards=0)
    clean = str(sfumato.load(tmp_path).module)
    text = json.dumps({**config, **idle, "model_type": "Llama"}, indent=1).replace("\n", "\r\n")
    (tmp_path / "config.json").write_bytes(text.encode("utf-8-sig"))
    assert str(sfumato.load(tmp_path / "config.json").module) == clean


BROKEN_TENSORS = {
    "lacks the tensor 'model.norm.weight'": {"model.norm.weight": None},
    r"'model.norm.weight' is f32\[3\], but .* \[48\]": {
        "model.norm.weight": np.ones(3, np.float32)
    },
    "has the tensor 'model.q_norm.weight'": {"model.q_norm.weight": np.ones(3, np.float32)},
}


@pytest.mark.parametrize("message", BROKEN_TENSORS)
def test_tensors_that_do_not_fit_the_config(tmp_path, message):
    tensors = write_checkpoint(tmp_path)[1] | BROKEN_TENSORS[message]
    save_file({k: x for k, x in tensors.items() if x is not None}, tmp_path / "model.safetensors")
    with pytest.raises(sfumato.InputError, match=message):
        sfumato.generate(tmp_path, [1])


def test_broken_weight_files(tmp_path):
    write_checkpoint(tmp_path, shards=2)
    (tmp_path / "part1.safetensors").write_bytes((tmp_path / "part1.safetensors").read_bytes()[:-9])
    with pytest.raises(sfumato.InputError, match=r"part1.safetensors is not a valid safetensors"):
        sfumato.generate(tmp_path, [1])
    (tmp_path / "model.safetensors.index.json").write_text('{"weight_map": {"a": "../b"}}')
    with pytest.raises(sfumato.InputError, match=r"'../b' must lie in the model's folder"):
        sfumato.generate(tmp_path, [1])


def test_what_does_not_fit_is_refused_with_the_numbers(tiny, tmp_path):
    for prompt, count, message in (
        (tokens(1025), None, "has 1025 tokens, and the model takes 1024"),
        (tokens(1020), 9, "room for 5 new ones, not 9"),
        ([], None, "there is no prompt"),
        ([[1], []], None, "prompt 2 is empty"),
        ([101], None, "the token 101, but the vocabulary is 0 to 100"),
    ):
        with pytest.raises(sfumato.InputError, match=message):
            sfumato.generate(tiny[0], prompt, count)
    config = write_checkpoint(tmp_path, shards=0)[0] | {
        "hidden_size": 2**16,
        "intermediate_size": 2**17,
    }
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(sfumato.InputError, match=r"need 192.1 GiB.*910b2 has 64.0 GiB"):
        sfumato.compile(tmp_path)


def with_byte_tokenizer(folder):
    """Each token is a byte, so that a letter can take several."""
    write_checkpoint(folder, vocab_size=256)
    tokenizer = {
        "version": "1.0",
        "truncation": {
            "direction": "Right",
            "max_length": 2,
            "strategy": "LongestFirst",
            "stride": 0,
        },
        "added_tokens": [],
        "decoder": {"type": "Sequence", "decoders": [{"type": "ByteFallback"}, {"type": "Fuse"}]},
        "model": {
            "type": "BPE",
            "byte_fallback": True,
            "merges": [],
            "vocab": {f"<0x{n:02X}>": n for n in range(256)},
        },
    }
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    template = "{{ bos_token }}{% for m in messages %}{{ m.role }}:{{ m.content }}{% endfor %}"
    (folder / "tokenizer_config.json").write_text(
        json.dumps({"chat_template": template, "bos_token": {"content": "<0x5E>"}})
    )


def test_the_command_prints_the_text_and_saves_each_step(command, tmp_path):
    with_byte_tokenizer(tmp_path / "m")
    arguments = ("generate", "m", "--max-new-tokens", 3, "--cores", 2, "--json", "g.json")
    done = command("sfumato", *arguments, "--prompt", "[b]é\x1b", "--prompt", "hi", "--chat")
    saved = json.loads((tmp_path / "g.json").read_text())
    assert [bytes(ids).decode() for ids in saved["prompt_ids"]] == ["^user:[b]é\x1b", "^user:hi"]
    assert [len(ids) for ids in saved["token_ids"]] == [3, 3]
    assert done.stdout.startswith("[1] [b]é\\x1b\n")
    assert "\n[2] hi\n" in done.stdout
    assert f"{saved['steps'][0]['time_us']:.1f} us simulated" in done.stdout
    assert saved["time_per_token_us"] == pytest.approx(
        np.mean([s["time_us"] for s in saved["steps"][1:]])
    )
    assert 0 <= saved["hbm_share"] < 1


@pytest.mark.slow
@pytest.mark.parametrize("chips", [1, 3])
def test_smollm2_writes_the_reference_tokens(chips):
    try:
        download(SMOL, "model.safetensors")
    except sfumato.InputError:
        pytest.skip("SmolLM2 is not cached and the hub cannot be reached")
    pieces = []
    generation = sfumato.generate(
        SMOL,
        "The capital of France is",
        3,
        on_text=lambda _, text: pieces.append(text),
        keep_logits=True,
        dtype="f32",
        chips=chips,
    )
    assert generation.token_ids == [7042, 30, 7042]
    assert (pieces, generation.text) == ([" Paris", ".", " Paris"], " Paris. Paris")
    # The two best logits of the first step, by transformers in f32.
    np.testing.assert_allclose(
        generation.sequences[0].logits[0][[7042, 260]], [15.9655, 15.3968], atol=1e-3
    )


@pytest.mark.slow
def test_a_real_mixture_of_experts_writes_the_reference_tokens():
    granite = "ibm-granite/granite-3.1-1b-a400m-instruct"
    try:
        download(granite, "model.safetensors")
    except sfumato.InputError:
        pytest.skip("Granite is not cached and the hub cannot be reached")
    generation = sfumato.generate(
        granite, "The capital of France is", 8, keep_logits=True, dtype="f32"
    )
    # The tokens, and the two best logits of the first step, by transformers in f32.
    assert generation.token_ids == [2716, 297, 32, 203, 23269, 225, 34, 10066]
    best = np.sort(generation.sequences[0].logits[0])[-2:]
    np.testing.assert_allclose(best, [22.9865, 27.6174], atol=1e-3)
    assert {(step.launches, step.race_check) for step in generation.steps} == {(1, "clean")}


@pytest.mark.slow
def test_a_loaded_config_can_be_timed_after_its_file_is_gone(examples, tmp_path):
    config = json.loads((examples / "configs/llama-3.2-1b/config.json").read_text())
    path = tmp_path / "config.json"
    path.write_text(json.dumps(config | {"num_hidden_layers": 1, "vocab_size": 256}))
    model = sfumato.load(path)
    path.unlink()
    assert sfumato.compile(model).time({"batch": 1, "seq": 1, "past": 4}).launches == 1
