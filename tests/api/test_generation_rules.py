"""generation_config.json steers greedy decoding as it does in transformers."""

import json
import re

import numpy as np
import pytest
from llamas import reference_logits, write_checkpoint
from safetensors.numpy import save_file
from tokenizer_files import sentencepiece, write_tokenizer

import sfumato
from sfumato.frontends.huggingface.generation_config import GenerationConfig
from sfumato.frontends.huggingface.settings import Settings
from sfumato.tools.transcript import print_timing

PROMPT = [1, 262, 40, 41]
LONGER = [*PROMPT, 46, 189, 55, *PROMPT]
# The rules, a prompt, and the up to 12 new tokens that transformers 5.27 gave for them.
RECORDED = [
    ({}, PROMPT, [46, 189, 55, 104, 159, 166, 81, 46, 101, 225, 46, 19]),
    ({"repetition_penalty": 3.0}, LONGER, [45, 79, 67, 239, 108, 104, 23, 24, 195, 250, 95, 208]),
    ({"repetition_penalty": 0.3}, PROMPT, [262, 1, 120, 262, 161, 262, 161, 262, 40, 262, 40, 262]),
    ({"encoder_repetition_penalty": 4.0}, PROMPT, [262, 1, 120, 262, 161, 262, 40, 262, 40, 262, 41, 262]),
    ({"no_repeat_ngram_size": 1}, LONGER, [45, 79, 67, 239, 108, 104, 23, 24, 195, 250, 95, 208]),
    ({"no_repeat_ngram_size": 2, "repetition_penalty": 0.2}, PROMPT, [262, 1, 120, 262, 262, 108, 108, 74, 74, 262, 74, 108]),
    ({"encoder_no_repeat_ngram_size": 2, "repetition_penalty": 0.2}, PROMPT, [262, 1, 120, 262, 262, 262, 94, 94, 94, 94, 120, 262]),
    ({"bad_words_ids": [[189, 55], [46]], "eos_token_id": 46, "min_new_tokens": 0}, PROMPT, [46]),
    ({"bad_words_ids": [[189, 55], [41, 7]]}, PROMPT, [46, 189, 165, 165, 165, 196, 177, 55, 79, 243, 72, 225]),
    ({"sequence_bias": [[[46, 9], 50.0], [[0], 2.5]]}, PROMPT, [0, 246, 152, 141, 24, 114, 169, 0, 141, 34, 176, 23]),
    ({"eos_token_id": [189, 55], "min_new_tokens": 2}, PROMPT, [46, 4, 188, 57, 18, 115, 174, 34, 158, 166, 166, 166]),
    ({"eos_token_id": [189, 55], "min_length": 6}, PROMPT, [46, 4, 188, 57, 18, 115, 174, 34, 158, 166, 166, 166]),
    ({"eos_token_id": 189, "min_length": 9, "min_new_tokens": 1}, PROMPT, [46, 189]),
    ({"forced_bos_token_id": 7, "forced_eos_token_id": [9, 8], "begin_suppress_tokens": [39]}, [1], [7, 59, 44, 9, 139, 215, 12, 95, 0, 246, 181, 8]),
    ({"eos_token_id": 2, "exponential_decay_length_penalty": [2, 1.6]}, PROMPT, [46, 189, 55, 104, 159, 166, 2]),
    ({"suppress_tokens": [55, 999]}, PROMPT, [46, 189, 165, 165, 165, 196, 177, 228, 250, 95, 32, 181]),
    ({"begin_suppress_tokens": [46, 189]}, PROMPT, [44, 157, 173, 157, 51, 252, 247, 175, 24, 164, 88, 50]),
    ({"sequence_bias": [[[46, 265], 50.0], [[265, 262], 50.0]], "stop_strings": ["b "]}, PROMPT, [46, 265, 262]),
    ({"sequence_bias": [[[41, 198], 50.0], [[198, 172], 50.0]], "stop_strings": "&é"}, PROMPT, [198, 172]),
    ({"sequence_bias": [[[189, 2], 50.0]], "stop_strings": ["%", "</s>"]}, PROMPT, [46, 189, 2]),
    ({"do_sample": True, "temperature": 0.5, "top_k": 3}, PROMPT, [46, 189, 55, 104, 159, 166, 81, 46, 101, 225, 46, 19]),]  # fmt: skip


@pytest.fixture(scope="module")
def with_rules(tmp_path_factory):
    """Gives the one compiled program with another generation config."""
    folder = tmp_path_factory.mktemp("rules")
    write_checkpoint(folder, "mistral", vocab_size=266, num_hidden_layers=1)
    write_tokenizer(folder, sentencepiece, {})
    program = sfumato.compile(folder, cores=1)

    def reload(rules):
        (folder / "generation_config.json").write_text(json.dumps(rules))
        program.checkpoint = sfumato.load(folder).checkpoint
        return program

    return reload


@pytest.mark.parametrize(("rules", "prompt", "expected"), RECORDED, ids=lambda x: str(x)[:40])
def test_the_scores_pick_the_tokens_of_transformers(tmp_path, rules, prompt, expected):
    config, tensors = write_checkpoint(tmp_path, "mistral", vocab_size=266, num_hidden_layers=1)
    logits = reference_logits(config, tensors, prompt + expected)[len(prompt) - 1 :]
    read = GenerationConfig(Settings("rules", rules), 266)
    for n, token in enumerate(expected):
        assert read.scores(logits[n], prompt, expected[:n], is_last=n == 11).argmax() == token


@pytest.mark.parametrize(
    ("rules", "prompt", "expected"),
    [pytest.param(*case, marks=pytest.mark.slow if len(case[2]) > 3 else ()) for case in RECORDED],
    ids=lambda x: str(x)[:40],
)
def test_the_tokens_are_those_of_transformers(with_rules, rules, prompt, expected):
    pieces = []
    generation = sfumato.generate(
        with_rules(rules), prompt, 12, check=False, on_text=lambda _, piece: pieces.append(piece)
    )
    assert generation.token_ids == expected
    assert "".join(pieces) == generation.text


def test_each_prompt_of_a_batch_has_its_own_history(with_rules):
    program = with_rules({"repetition_penalty": 3.0})
    alone = sfumato.generate(program, PROMPT, 3).token_ids
    assert sfumato.generate(program, [PROMPT, LONGER], 3).token_ids == [alone, [45, 79, 67]]


@pytest.mark.parametrize("rules", [{"max_new_tokens": 2}, {"max_length": 6}])
def test_the_files_length_counts_unless_one_is_given(with_rules, rules):
    assert sfumato.generate(with_rules(rules), PROMPT).token_ids == [46, 189]
    assert sfumato.generate(with_rules(rules), PROMPT, 3).token_ids == [46, 189, 55]


def test_letters_of_several_byte_tokens_are_streamed_once(with_rules):
    tokens = [3 + byte for byte in "é世".encode()] + [260, 3 + 0xC3, 3 + 0xA9]
    steps = [[[262, *tokens[: n + 1]], 90.0 * (n + 1)] for n in range(len(tokens))]
    pieces = []
    program = with_rules({"sequence_bias": steps})
    sfumato.generate(program, [262], len(tokens), on_text=lambda _, piece: pieces.append(piece))
    assert pieces == ["é世a", "é"]


@pytest.mark.parametrize(
    "rules",
    [
        {"num_beams": 4},
        {"guidance_scale": 1.5},
        {"penalty_alpha": 0.6},
        {"token_healing": True},
        {"repetition_penalty": 0},
        {"suppress_tokens": ["a"]},
        {"bad_words_ids": [[266]]},
        {"sequence_bias": [[1, 2.0]]},
        {"stop_strings": [3]},
    ],
    ids=str,
)
def test_a_rule_that_cannot_be_followed_is_named(with_rules, rules):
    ((key, value),) = rules.items()
    message = re.escape(f"generation_config.json: {key} is {json.dumps(value)}")
    with pytest.raises(sfumato.InputError, match=message):
        sfumato.generate(with_rules(rules), PROMPT, 1)


def test_the_config_has_a_say_only_without_a_generation_config(tmp_path):
    write_checkpoint(tmp_path, shards=0, eos_token_id=5, repetition_penalty=1.5)
    rules = sfumato.load(tmp_path).checkpoint.generation_config
    assert (rules.end_tokens, rules.repetition_penalty) == ({5}, 1.5)
    (tmp_path / "generation_config.json").write_text("{}")
    rules = sfumato.load(tmp_path).checkpoint.generation_config
    assert (rules.end_tokens, rules.repetition_penalty) == (set(), 1)


@pytest.mark.slow
def test_each_warning_is_handed_on_once(tmp_path, capsys):
    _, tensors = write_checkpoint(tmp_path, num_hidden_layers=1, hidden_act="relu")
    # The gate overflows to -inf in f16, which ReLU turns into the right 0.
    tensors["model.embed_tokens.weight"][:] = 1
    tensors["model.layers.0.self_attn.o_proj.weight"][:] = 0
    tensors["model.layers.0.mlp.gate_proj.weight"][:] = -6e4
    save_file({**tensors, "v_head.weight": np.ones(2)}, tmp_path / "model.safetensors")
    generation = sfumato.generate(tmp_path, [1], 3, dtype="f16", cores=1, disable=["fusion"])
    unused, overflow = generation.to_dict()["warnings"]
    assert "'v_head.weight'" in unused
    assert "gate_proj" in overflow
    print_timing(generation)
    assert capsys.readouterr().err == f"warning: {unused}\nwarning: {overflow}\n"
