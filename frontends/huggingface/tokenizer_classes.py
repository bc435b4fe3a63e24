"""The tokenizer classes of transformers that keep only part of tokenizer.json.

Each takes the vocabulary, the merges and the post-processor from that file, and brings its own
steps before and after the model, and its own special tokens.
"""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from .settings import Settings

Document = dict[str, Any]
"""The contents of a tokenizer.json, or a part of them."""

_SPACE = "\u2581"
_QWEN2_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)


@dataclass(frozen=True)
class TokenizerClass:
    steps: Callable[[Settings], Document]
    """Its normalizer, pre-tokenizer and decoder, given tokenizer_config.json."""
    is_byte_level: bool
    special_tokens: Mapping[str, str]
    """Those that it has unless the files name others."""

    def rebuilt(self, document: Document, settings: Settings) -> Document:
        model = {
            "type": "BPE",
            "vocab": document["model"].get("vocab"),
            "merges": document["model"].get("merges", []),
            "byte_fallback": not self.is_byte_level,
            "fuse_unk": not self.is_byte_level,
        }
        return {
            "version": "1.0",
            "added_tokens": [],
            "model": model,
            "post_processor": document.get("post_processor"),
            **self.steps(settings),
        }


def _sentencepiece_steps(prepend_scheme: str, strips_space: bool) -> Document:
    decoders: list[Document] = [
        {"type": "Replace", "pattern": {"String": _SPACE}, "content": " "},
        {"type": "ByteFallback"},
        {"type": "Fuse"},
    ]
    if strips_space:
        decoders.append({"type": "Strip", "content": " ", "start": 1, "stop": 0})
    return {
        "pre_tokenizer": {
            "type": "Metaspace",
            "replacement": _SPACE,
            "prepend_scheme": prepend_scheme,
            "split": False,
        },
        "decoder": {"type": "Sequence", "decoders": decoders},
    }


def _llama_steps(settings: Settings) -> Document:
    """A legacy tokenizer also puts a space after each special token."""
    if not settings.flag("add_prefix_space", True):
        return _sentencepiece_steps("never", strips_space=False)
    return _sentencepiece_steps("always" if settings.flag("legacy") else "first", strips_space=True)


def _code_llama_steps(settings: Settings) -> Document:
    scheme = "first" if settings.flag("add_prefix_space", True) else "never"
    return _sentencepiece_steps(scheme, strips_space=True)


def _byte_level(add_prefix_space: bool, splits_words: bool) -> Document:
    return {
        "type": "ByteLevel",
        "add_prefix_space": add_prefix_space,
        "trim_offsets": True,
        "use_regex": splits_words,
    }


def _gpt2_steps(settings: Settings) -> Document:
    return {
        "pre_tokenizer": _byte_level(settings.flag("add_prefix_space"), splits_words=True),
        "decoder": _byte_level(add_prefix_space=True, splits_words=True),
    }


def _qwen2_steps(settings: Settings) -> Document:
    settings.refuse_if_set("add_prefix_space")  # The tokenizers library refuses it after a Split.
    words = {
        "type": "Split",
        "pattern": {"Regex": _QWEN2_WORDS},
        "behavior": "Isolated",
        "invert": False,
    }
    to_bytes = _byte_level(add_prefix_space=False, splits_words=False)
    return {
        "normalizer": {"type": "NFC"},
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": [words, to_bytes]},
        "decoder": _byte_level(add_prefix_space=True, splits_words=True),
    }


_LLAMA_TOKENS = {"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>"}
_INFILLING_TOKENS = {
    "prefix_token": f"{_SPACE}<PRE>",
    "middle_token": f"{_SPACE}<MID>",
    "suffix_token": f"{_SPACE}<SUF>",
    "eot_token": f"{_SPACE}<EOT>",
    "fill_token": "<FILL_ME>",
}
_END_OF_TEXT = "<|endoftext|>"
CODE_LLAMA = TokenizerClass(_code_llama_steps, False, _LLAMA_TOKENS | _INFILLING_TOKENS)
QWEN2 = TokenizerClass(
    _qwen2_steps, True, dict.fromkeys(("eos_token", "unk_token", "pad_token"), _END_OF_TEXT)
)
_CLASSES = {
    "LlamaTokenizer": TokenizerClass(_llama_steps, False, _LLAMA_TOKENS),
    "CodeLlamaTokenizer": CODE_LLAMA,
    "GPT2Tokenizer": TokenizerClass(
        _gpt2_steps, True, dict.fromkeys(("bos_token", "eos_token", "unk_token"), _END_OF_TEXT)
    ),
    "Qwen2Tokenizer": QWEN2,
}


def has_step(step: object, kind: str) -> bool:
    """Whether this step of a tokenizer.json is of that type, or is a sequence that has one."""
    return f'"type": "{kind}"' in json.dumps(step)


def choose_class(document: Settings, settings: Settings, config: Settings) -> TokenizerClass | None:
    """The class that `AutoTokenizer` picks. None stands for tokenizer.json as it is."""
    name = str(settings.get("tokenizer_class") or config.get("tokenizer_class"))
    family = str(config.get("model_type")).lower()
    if settings.get("auto_map") is None and family in ("mistral", "ministral"):
        return None
    if settings.get("auto_map") is None and family == "qwen2":
        name = "Qwen2Tokenizer"
    chosen = _CLASSES.get(name.removesuffix("Fast"))

    # A class can make no sense of a vocabulary of another kind.
    steps = [document.get("pre_tokenizer"), document.get("decoder")]
    is_bpe = document.section("model").get("type", "BPE") == "BPE"
    if chosen is None or not is_bpe or chosen.is_byte_level != has_step(steps, "ByteLevel"):
        return None
    return chosen
