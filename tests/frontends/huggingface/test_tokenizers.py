"""A checkpoint's tokenizer files give the ids that transformers gives."""

import pytest
from tokenizer_files import added, byte_level, sentencepiece, write_tokenizer

import sfumato

LLAMA = {"tokenizer_class": "LlamaTokenizer"}
SPECIAL = {str(n): added(text) for n, text in enumerate(["<unk>", "<s>", "</s>"])}
BOS_IN_THE_MAP = {"special_tokens_map": {"bos_token": "<s>"}}
# The tokenizer, its settings, further arguments of `write_tokenizer`, and a text.
CASES = {
    "the file as it is": (sentencepiece, {}, {}, "a</s>b"),
    "not legacy": (sentencepiece, {**LLAMA, "legacy": False}, {}, " a</s>b"),
    "legacy": (sentencepiece, {**LLAMA, "legacy": True}, {}, " a</s>b"),
    "no prefix space": (sentencepiece, {**LLAMA, "add_prefix_space": False}, {}, "ab"),
    "mistral keeps the file": (sentencepiece, {**LLAMA, "legacy": False}, {"family": "mistral"}, "a</s>b"),
    "code llama": (sentencepiece, {"tokenizer_class": "CodeLlamaTokenizer"}, {}, "a▁<MID>b"),
    "a token in the settings": (sentencepiece, {**LLAMA, "added_tokens_decoder": {**SPECIAL, "266": added("<x>", False)}}, {}, "a<x>b"),
    "a token that strips": (sentencepiece, {**LLAMA, "added_tokens_decoder": {**SPECIAL, "2": added("</s>", rstrip=True)}}, {}, "</s>  b"),
    "a token in the old file": (byte_level, {}, {"added_tokens": {"<x>": 261}}, "a<x>b"),
    "special tokens that are new": (byte_level, {"pad_token": "<x>", "additional_special_tokens": ["<y>"]}, {}, "<y><x>"),
    "the bos in the map": (byte_level, {}, BOS_IN_THE_MAP, "ab"),
    "a superseded map": (byte_level, {"added_tokens_decoder": {}}, BOS_IN_THE_MAP, "ab"),
    "split special tokens": (byte_level, {"split_special_tokens": True}, {}, "<s>"),
    "a byte-level llama": (byte_level, LLAMA, {}, "12 a"),
    "gpt2 with a prefix space": (byte_level, {"tokenizer_class": "GPT2Tokenizer", "add_prefix_space": True}, {}, "a"),
    "qwen2": (byte_level, {}, {"family": "qwen2"}, "12e\u0301"),
    "the generation tag": (byte_level, {"chat_template": "{% generation %}\n{{ messages[0].content }}{% endgeneration %}b"}, {}, "a"),
    "tojson": (byte_level, {"chat_template": "{{ {'b': messages[0].content, 'a': documents} | tojson(separators=(',', ':')) }}"}, {}, "<é"),
    "named templates": (byte_level, {"chat_template": [{"name": "rag", "template": "b"}, {"name": "default", "template": "a"}]}, {}, "b"),
}  # fmt: skip
# What transformers 5.27 gave for the text alone, and for the text as a chat.
RECORDED = {
    "the file as it is": ([1, 262, 2, 263], [262, 2, 263]),
    "not legacy": ([1, 262, 2, 261], [1, 262, 2, 261, 2]),
    "legacy": ([1, 262, 2, 263], [1, 262, 2, 263, 2]),
    "no prefix space": ([1, 264], [1, 264, 2]),
    "mistral keeps the file": ([1, 262, 2, 263], [262, 2, 263]),
    "code llama": ([1, 262, 267, 261], [1, 260, 267, 261, 2]),
    "a token in the settings": ([1, 262, 266, 261], [1, 260, 266, 261, 2]),
    "a token that strips": ([1, 2, 261], [1, 2, 261, 2]),
    "a token in the old file": ([97, 261, 98], [97, 261, 98]),
    "special tokens that are new": ([262, 261], [262, 261]),
    "the bos in the map": ([257], [260, 257]),
    "a superseded map": ([257], [257]),
    "split special tokens": ([60, 115, 62], [60, 115, 62]),
    "a byte-level llama": ([258, 256], [258, 256]),
    "gpt2 with a prefix space": ([256], [259, 256, 259]),
    "qwen2": ([49, 50, 195, 169], [49, 50, 195, 169, 259]),
    "the generation tag": ([97], [257]),
    "tojson": ([60, 195, 169], [123, 34, 98, 34, 58, 34, 60, 195, 169, 34, 44, 34, 97, 34, 58, 110, 117, 108, 108, 125]),
    "named templates": ([98], [97]),
}  # fmt: skip


def tokenizer_of(folder, document, settings, **more):
    write_tokenizer(folder, document, settings, **more)
    return sfumato.load(folder).checkpoint.tokenizer


@pytest.mark.parametrize("case", CASES)
def test_the_ids_are_those_of_transformers(tmp_path, case):
    document, settings, more, text = CASES[case]
    tokenizer = tokenizer_of(tmp_path, document, settings, **more)
    assert (tokenizer.encode(text, chat=False), tokenizer.encode(text, chat=True)) == RECORDED[case]


@pytest.mark.parametrize(("document", "first_byte"), [(sentencepiece, 3), (byte_level, 0)])
def test_text_that_is_settled_never_changes(tmp_path, document, first_byte):
    tokenizer = tokenizer_of(tmp_path, document, {})
    prompt = tokenizer.encode("aé", chat=False)
    special = tokenizer.encode("<s>", chat=False)[-1]
    new = [first_byte + byte for byte in "é世".encode()]
    new += [258, first_byte + 0x41, special, first_byte + 0xE4, 257, first_byte + 0xC3]
    for end in range(len(new) + 1):
        whole = tokenizer.continuation(prompt, new[:end])
        for count in range(end + 1):
            assert whole.startswith(tokenizer.settled_continuation(prompt, new[:count]))


def test_a_stop_string_must_end_in_the_last_token(tmp_path):
    tokenizer = tokenizer_of(tmp_path, byte_level, {})
    tokens = tokenizer.encode("世 a", chat=False)
    found = [text for text in ("世", "世 ", " a", "a", "ab") if tokenizer.ends_in(tokens, [text])]
    assert found == ["世 ", " a", "a"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"fix_mistral_regex": True}, "fix_mistral_regex is true, which is not implemented"),
        ({"sanitize_control_tokens": True}, "sanitize_control_tokens is true"),
        ({"added_tokens_decoder": {"x": added("<x>")}}, "'x' is no token id"),
        ({"bos_token": 1}, "bos_token is 1, but a token needs a text"),
        ({"chat_template": [{"name": "rag", "template": "b"}]}, "no template named default"),
    ],
)
def test_a_setting_that_cannot_be_followed_is_named(tmp_path, settings, message):
    with pytest.raises(sfumato.InputError, match=f"tokenizer_config.json: .*{message}"):
        tokenizer_of(tmp_path, byte_level, settings).encode("<s>", chat=True)
