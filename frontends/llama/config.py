"""Reads config.json, and refuses by name each setting whose mathematics is not implemented."""

import json
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from ...dialects.elements import Element
from ...errors import InputError
from ..json_file import read_json

MAX_LAYERS = 256
_MAX_SIZE = 2**24
_MAX_HEAD_SIZE = 576
FAMILIES: dict[str, dict[str, Any]] = {
    "llama": {"max_position_embeddings": 2048},
    "mistral": {
        "max_position_embeddings": 131072,
        "num_key_value_heads": 8,
        "sliding_window": 4096,
    },
    "qwen2": {
        "max_position_embeddings": 32768,
        "num_key_value_heads": 32,
        "sliding_window": 4096,
        "max_window_layers": 28,
    },
}
"""What transformers takes each family's missing keys to be."""
ACTIVATIONS = ("silu", "swish", "relu", "gelu", "gelu_new", "gelu_pytorch_tanh")
_DTYPES = {"float32": Element.F32, "float16": Element.F16, "bfloat16": Element.BF16}
_OF_THE_MATHEMATICS = re.compile(
    r"rope|rotary|norm|attention|attn|scal(e|ing)|multiplier|expert|moe|softcap|clip|alibi|bias"
    r"|window|quantiz|compression|activation|layer_types|parallel_(block|residual)|auto_map|qk"
)
"""Configs carry many keys that mean nothing. One that matches this is refused unless it is read."""
_HARMLESS = re.compile(r"dropout|pdrop|^_|^output_|implementation|flash|^max_window_layers$")
_FACTORS = re.compile(r"scale|factor|multiplier|pct")


@dataclass(frozen=True)
class Rope:
    theta: float
    factor: float = 1.0
    """Slows the rotations down."""
    kept_between: tuple[float, float] | None = None
    """Llama 3: wavelengths below the first keep their speed, and those up to the second blend."""


@dataclass(frozen=True)
class Config:
    element: Element
    vocabulary: int
    hidden: int
    intermediate: int
    heads: int
    kv_heads: int
    head_size: int
    max_tokens: int
    epsilon: float
    activation: str
    rope: Rope
    windows: tuple[int | None, ...]
    """For each layer, how many tokens a query sees."""
    biased: frozenset[str]
    """The projections that have a bias."""
    is_tied: bool
    end_tokens: object
    """As the file has it."""


class _Settings:
    """Remembers which keys were read, so that the others can be checked."""

    def __init__(self, path: Path, entries: Mapping[str, Any], prefix: str = ""):
        self.path, self.entries, self.prefix, self.read = path, entries, prefix, set[str]()

    def get(self, key: str, default: Any = None) -> Any:
        self.read.add(key)
        return default if self.entries.get(key) is None else self.entries[key]

    def refuse(self, key: str, reason: str) -> InputError:
        value = json.dumps(self.entries[key])[:200] if key in self.entries else "missing"
        return InputError(f"{self.path}: {self.prefix}{key} is {value}, {reason}")

    def count(
        self, key: str, default: int | None = None, most: int = _MAX_SIZE, least: int = 1
    ) -> int:
        value = self.get(key, default)
        if type(value) not in (int, float) or not least <= value <= most or value != int(value):
            raise self.refuse(key, f"but must be a whole number from {least} to {most}")
        return int(value)

    def number(self, key: str, default: float | None = None) -> float:
        value = self.get(key, default)
        if type(value) not in (int, float) or not 0 < value < 1e38:
            raise self.refuse(key, "but must be a positive number")
        return float(value)

    def flag(self, key: str) -> bool:
        if not isinstance(value := self.get(key, False), bool):
            raise self.refuse(key, "but must be true or false")
        return value

    def choice(
        self, key: str, default: str | None, choices: Mapping[str, Any] | tuple[str, ...]
    ) -> str:
        if (value := str(self.get(key, default)).lower()) not in choices:
            raise self.refuse(key, f"but only {', '.join(choices)} are implemented")
        return value

    def refuse_unread(self, pattern: re.Pattern[str]) -> None:
        for key, value in self.entries.items():
            is_neutral = value is None or (value == 1 if _FACTORS.search(key) else not value)
            is_neutral = is_neutral or value is False
            if (
                key not in self.read
                and not is_neutral
                and pattern.search(key)
                and not _HARMLESS.search(key)
            ):
                raise self.refuse(key, "which is not implemented")


def is_supported(path: Path) -> bool:
    try:
        return str(read_json(path).get("model_type")).lower() in FAMILIES
    except InputError:
        return False


def read_config(path: Path) -> Config:
    entries = read_json(path)
    family = _Settings(path, entries).choice("model_type", None, FAMILIES)
    settings = _Settings(path, {**FAMILIES[family], **entries})
    names = settings.get("architectures", [])
    if names not in (
        [],
        *([f"{name.title()}ForCausalLM"] for name in (family, "llama")),
        ["LLaMAForCausalLM"],
    ):
        raise settings.refuse(
            "architectures", f"but only {family.title()}ForCausalLM is implemented"
        )
    if settings.get("is_causal", True) is not True:
        raise settings.refuse("is_causal", "which is not implemented")
    hidden, heads = settings.count("hidden_size"), settings.count("num_attention_heads")
    kv_heads = settings.count("num_key_value_heads", heads)
    if heads % kv_heads:
        raise settings.refuse("num_key_value_heads", f"which does not divide the {heads} heads")
    head_size = settings.count("head_dim", hidden // heads, _MAX_HEAD_SIZE, 2)
    if head_size % 2:
        raise settings.refuse("head_dim", f"but RoPE needs an even head size, not {head_size}")
    max_tokens = settings.count("max_position_embeddings")
    dtype_key = "dtype" if settings.get("dtype") else "torch_dtype"
    config = Config(
        element=_DTYPES[settings.choice(dtype_key, "float32", _DTYPES)],
        vocabulary=settings.count("vocab_size"),
        hidden=hidden,
        intermediate=settings.count("intermediate_size"),
        heads=heads,
        kv_heads=kv_heads,
        head_size=head_size,
        max_tokens=max_tokens,
        epsilon=settings.number("rms_norm_eps", 1e-6),
        activation=settings.choice("hidden_act", "silu", ACTIVATIONS),
        rope=_rope(settings, max_tokens),
        windows=tuple(w if w and w < max_tokens else None for w in _windows(settings, family)),
        biased=_biased(settings, family),
        is_tied=settings.flag("tie_word_embeddings"),
        end_tokens=settings.get("eos_token_id"),
    )
    settings.refuse_unread(_OF_THE_MATHEMATICS)
    return config


def _biased(settings: _Settings, family: str) -> frozenset[str]:
    if family == "qwen2":
        settings.read.update(
            key for key in ("attention_bias", "qkv_bias") if settings.entries.get(key)
        )
        return frozenset(("q", "k", "v"))
    if family == "mistral":
        return frozenset()
    attention = ("q", "k", "v", "o") * settings.flag("attention_bias")
    return frozenset(attention + ("gate", "up", "down") * settings.flag("mlp_bias"))


def _windows(settings: _Settings, family: str) -> list[int | None]:
    layers = settings.count("num_hidden_layers", most=MAX_LAYERS)
    window, first = None, 0
    if family != "llama" and settings.get("sliding_window") is not None:
        is_used = family == "mistral" or settings.flag("use_sliding_window")
        window = settings.count("sliding_window") if is_used else None
        first = settings.count("max_window_layers", least=0) if family == "qwen2" else 0
    settings.read.update(["use_sliding_window"] * (family == "qwen2"))
    kinds = {"full_attention": None, **({"sliding_attention": window} if window else {})}
    usual = [
        "sliding_attention" if window and n >= first else "full_attention" for n in range(layers)
    ]
    given = settings.get("layer_types", usual)
    named = [str(kind) for kind in cast(list[Any], given)] if isinstance(given, list) else []
    if (
        len(named) != layers
        or not set(named) <= set(kinds)
        or (family != "qwen2" and named != usual)
    ):
        raise settings.refuse(
            "layer_types", f"but must name {' or '.join(kinds)} for {layers} layers"
        )
    return [kinds[kind] for kind in named]


def _rope(outer: _Settings, max_tokens: int) -> Rope:
    """transformers 5 keeps the base among `rope_parameters`, and earlier ones keep it apart."""
    entries: dict[str, Any] = {}
    prefix = ""
    for key in ("rope_parameters", "rope_scaling"):
        if not isinstance(given := outer.get(key, {}), dict):
            raise outer.refuse(key, "but must be an object")
        entries.update(cast(dict[str, Any], given))
        prefix = f"{key}." if given else prefix
    settings = _Settings(outer.path, entries, prefix)
    theta = settings.number("rope_theta", outer.number("rope_theta", 10000.0))
    kind_key = "type" if settings.get("type") and not settings.get("rope_type") else "rope_type"
    kind = settings.choice(kind_key, "default", ("default", "linear", "llama3"))
    rope = Rope(theta, 1.0 if kind == "default" else settings.number("factor"))
    if kind == "llama3":
        original = settings.count("original_max_position_embeddings", max_tokens)
        low, high = settings.number("low_freq_factor"), settings.number("high_freq_factor")
        if high < low or math.isclose(high, low):
            raise settings.refuse("high_freq_factor", f"but must exceed low_freq_factor, {low}")
        rope = Rope(theta, rope.factor, (original / high, original / low))
    settings.refuse_unread(re.compile(""))
    return rope
