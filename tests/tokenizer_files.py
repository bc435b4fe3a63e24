"""Tiny tokenizers, saved in each of the layouts that checkpoints have."""

import json

FLAGS = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
TEMPLATE = "{{ bos_token }}{{ messages[0].content }}{{ eos_token }}"


def added(content, special=True, **flags):
    return {"content": content, **FLAGS, "special": special, **flags}


def sentencepiece():
    """As Llama 2's: <unk> is 0, <s> 1, </s> 2, and byte n is 3 + n."""
    words = ["<unk>", "<s>", "</s>", *(f"<0x{n:02X}>" for n in range(256))]
    words += ["▁", "a", "b", "▁a", "▁b", "ab", "▁ab"]
    space = {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}
    decoders = [
        {"type": "Replace", "pattern": {"String": "▁"}, "content": " "},
        {"type": "ByteFallback"},
        {"type": "Fuse"},
        {"type": "Strip", "content": " ", "start": 1, "stop": 0},
    ]
    single = [
        {"SpecialToken": {"id": "<s>", "type_id": 0}},
        {"Sequence": {"id": "A", "type_id": 0}},
    ]
    return {
        "version": "1.0",
        "added_tokens": [{"id": n, **added(word)} for n, word in enumerate(words[:3])],
        "normalizer": {"type": "Sequence", "normalizers": [{"type": "Prepend", "prepend": "▁"}, space]},
        "post_processor": {
            "type": "TemplateProcessing",
            "single": single,
            "pair": [*single, {"Sequence": {"id": "B", "type_id": 1}}],
            "special_tokens": {"<s>": {"id": "<s>", "ids": [1], "tokens": ["<s>"]}},
        },
        "decoder": {"type": "Sequence", "decoders": decoders},
        "model": {
            "type": "BPE",
            "byte_fallback": True,
            "vocab": {word: n for n, word in enumerate(words)},
            "merges": ["▁ a", "▁ b", "a b", "▁a b"],
        },
    }  # fmt: skip


def byte_level():
    """As GPT-2's: byte n is n, and the added tokens come after the vocabulary."""
    shifted = iter(range(256, 512))
    is_kept = [0x20 < n < 0x7F or (n > 0xA0 and n != 0xAD) for n in range(256)]
    words = [chr(n if is_kept[n] else next(shifted)) for n in range(256)] + ["Ġa", "ab", "12"]
    step = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": True}
    return {
        "version": "1.0",
        "added_tokens": [{"id": 259, **added("<|endoftext|>")}, {"id": 260, **added("<s>")}],
        "pre_tokenizer": step,
        "decoder": step,
        "model": {
            "type": "BPE",
            "vocab": {word: n for n, word in enumerate(words)},
            "merges": ["Ġ a", "a b", "1 2"],
        },
    }


def write_tokenizer(folder, document, settings, family="llama", **files):
    """`files` are further JSON files, by their stems."""
    folder.mkdir(exist_ok=True)
    files |= {"tokenizer": document(), "tokenizer_config": {"chat_template": TEMPLATE, **settings}}
    if not (folder / "config.json").exists():
        files["config"] = {"model_type": family, "num_hidden_layers": 1}
    for stem, contents in files.items():
        (folder / f"{stem}.json").write_text(json.dumps(contents))
