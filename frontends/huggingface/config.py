"""Reads config.json as transformers does.

transformers picks its code by `model_type` and ignores each key that this code does not read, so
those are ignored here too. A key that it reads, and whose mathematics is not implemented here, is
refused by name.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...dialects.common.elements import Element
from ...errors import InputError
from ..json_file import read_json
from .settings import MAX_SIZE, Settings

CONFIG_FILE = "config.json"
MAX_LAYERS = 256
_MAX_HEAD_SIZE = 576
_COMMON: dict[str, Any] = {
    "vocab_size": 32000,
    "hidden_size": 4096,
    "num_hidden_layers": 32,
    "num_attention_heads": 32,
}
_MISTRAL: dict[str, Any] = {
    **_COMMON,
    "intermediate_size": 14336,
    "max_position_embeddings": 131072,
    "num_key_value_heads": 8,
    "sliding_window": 4096,
}
FAMILIES: dict[str, dict[str, Any]] = {
    "llama": {**_COMMON, "intermediate_size": 11008, "max_position_embeddings": 2048},
    "mistral": _MISTRAL,
    "qwen2": {
        **_COMMON,
        "vocab_size": 151936,
        "intermediate_size": 22016,
        "max_position_embeddings": 32768,
        "num_key_value_heads": 32,
        "sliding_window": 4096,
        "max_window_layers": 28,
    },
    "ministral": _MISTRAL,  # transformers saves a Mistral that has layer_types under this name.
}
"""What transformers takes each family's missing keys to be."""
ACTIVATIONS = {
    **dict.fromkeys(("silu", "swish"), "silu"),
    "relu": "relu",
    **dict.fromkeys(("gelu", "gelu_python"), "gelu"),
    **dict.fromkeys(
        ("gelu_new", "gelu_fast", "gelu_accurate", "gelu_pytorch_tanh", "gelu_python_tanh"),
        "gelu_tanh",
    ),
}
"""transformers' names, and the function that each stands for."""
_DTYPES = {"float32": Element.F32, "float16": Element.F16, "bfloat16": Element.BF16}
_FULL_LAYERS = ("full_attention", "attention")
_SLIDING_LAYER = "sliding_attention"


@dataclass(frozen=True)
class Rope:
    theta: float
    factor: float = 1.0
    """Slows the rotations down."""
    kept_between: tuple[float, float] | None = None
    """Llama 3: wavelengths below the first keep their speed, and those up to the second blend."""


@dataclass(frozen=True)
class Config:
    family: str
    element: Element
    vocabulary: int
    hidden: int
    intermediate: int
    heads: int
    kv_heads: int
    head_size: int
    max_tokens: int
    max_tokens_origin: str
    """The keys that set `max_tokens`, for messages."""
    epsilon: float
    activation: str
    rope: Rope
    windows: tuple[int | None, ...]
    """For each layer, how many tokens a query sees."""
    biased: frozenset[str]
    """The projections that have a bias."""
    is_tied: bool
    settings: Settings
    """The whole file, which may also name the weights, the tokenizer and rules for generating."""


def is_supported(path: Path) -> bool:
    try:
        return str(read_json(path).get("model_type")).lower() in FAMILIES
    except InputError:
        return False


def read_config(path: Path) -> Config:
    entries = read_json(path)
    family = _family(Settings(path, entries))
    settings = Settings(path, {**FAMILIES[family], **entries})
    _refuse_other_models(settings, family)

    hidden = settings.count("hidden_size")
    heads = settings.count("num_attention_heads")
    kv_heads = settings.count("num_key_value_heads", heads)
    if heads % kv_heads:
        raise settings.refuse("num_key_value_heads", f"which does not divide the {heads} heads")
    head_size = settings.count("head_dim", hidden // heads, 2, _MAX_HEAD_SIZE)
    if head_size % 2:
        raise settings.refuse("head_dim", f"but RoPE needs an even head size, not {head_size}")

    max_tokens = settings.count("max_position_embeddings")
    max_tokens_origin = "max_position_embeddings"
    rope = _rope(settings, max_tokens)
    if rope.kept_between is None and rope.factor > 1:
        # With linear scaling the key is the length before scaling. With Llama 3's it is after.
        max_tokens = min(int(max_tokens * rope.factor), MAX_SIZE)
        max_tokens_origin += " times RoPE's factor"

    dtype_key = "dtype" if settings.get("dtype") else "torch_dtype"
    has_epsilon = settings.get("rms_norm_eps") != 0
    windows = _windows(settings, family)
    return Config(
        family=family,
        element=_DTYPES[settings.choice(dtype_key, "float32", _DTYPES)],
        vocabulary=settings.count("vocab_size"),
        hidden=hidden,
        intermediate=settings.count("intermediate_size"),
        heads=heads,
        kv_heads=kv_heads,
        head_size=head_size,
        max_tokens=max_tokens,
        max_tokens_origin=max_tokens_origin,
        epsilon=settings.number("rms_norm_eps", 1e-6) if has_epsilon else 0.0,
        activation=ACTIVATIONS[settings.choice("hidden_act", "silu", ACTIVATIONS)],
        rope=rope,
        windows=tuple(size if size and size < max_tokens else None for size in windows),
        biased=_biased(settings, family),
        is_tied=settings.flag("tie_word_embeddings"),
        settings=settings,
    )


def _family(settings: Settings) -> str:
    try:
        return settings.choice("model_type", None, FAMILIES)
    except InputError as error:
        raise InputError(
            f"{error} as checkpoints. `sfumato run` takes other models as ONNX: export this one, "
            "for example with `optimum-cli export onnx`, and name the .onnx file"
        ) from None


def _refuse_other_models(settings: Settings, family: str) -> None:
    for name in map(str, settings.items("architectures")):
        # The bare model is a language model too, if its head is tied or stored beside it.
        if not name.endswith("ForCausalLM") and name.lower() != f"{family}model":
            raise settings.refuse(
                "architectures", f"but only {family.title()}ForCausalLM is implemented"
            )
    if not settings.flag("is_causal", True):
        raise settings.refuse("is_causal", "which is not implemented")
    settings.refuse_if_set(
        "quantization_config", "per_layer_config", "configuration_files", "is_encoder_decoder"
    )


def _biased(settings: Settings, family: str) -> frozenset[str]:
    biased: set[str] = set()
    if family == "qwen2":
        biased |= {"q", "k", "v"}
    if family == "llama" and settings.flag("attention_bias"):
        biased |= {"q", "k", "v", "o"}
    if family == "llama" and settings.flag("mlp_bias"):
        biased |= {"gate", "up", "down"}
    return frozenset(biased)


def _windows(settings: Settings, family: str) -> list[int | None]:
    """Llama's attention has no window, whatever its config says."""
    layers = settings.count("num_hidden_layers", maximum=MAX_LAYERS)
    may_slide = settings.flag("use_sliding_window") if family == "qwen2" else family != "llama"
    window = None
    if may_slide and settings.get("sliding_window") is not None:
        window = settings.count("sliding_window", maximum=2**63)

    if settings.get("layer_types") is None:
        first = 0
        if family == "qwen2" and window is not None:
            first = settings.count("max_window_layers", minimum=0)
        return [window if layer >= first else None for layer in range(layers)]

    kinds = settings.items("layer_types")
    if len(kinds) != layers:
        raise settings.refuse("layer_types", f"but the model has {layers} layers")
    if any(kind not in (*_FULL_LAYERS, _SLIDING_LAYER) for kind in kinds):
        raise settings.refuse(
            "layer_types", "but only full_attention and sliding_attention are implemented"
        )
    if _SLIDING_LAYER in kinds and window is None and family != "llama":
        raise settings.refuse("layer_types", "but no sliding_window is in use")
    return [window if kind == _SLIDING_LAYER else None for kind in kinds]


def _rope(outer: Settings, max_tokens: int) -> Rope:
    """`rope_scaling` is the older name of `rope_parameters`, and replaces it whole."""
    key = "rope_scaling" if outer.get("rope_scaling") else "rope_parameters"
    inner = outer.section(key)
    if any(isinstance(value, dict) for value in inner.entries.values()):
        raise outer.refuse(key, "but settings for each kind of layer are not implemented")

    def first_with(key: str, first: Settings, second: Settings) -> Settings:
        return first if first.get(key) is not None else second

    theta = first_with("rope_theta", inner, outer).number("rope_theta", 10000.0)
    kind_key = "type" if inner.get("type") and not inner.get("rope_type") else "rope_type"
    kind = inner.choice(kind_key, "default", ("default", "linear", "llama3"))
    if kind == "default":
        return Rope(theta)

    # These families rotate whole heads. Only the scaled kinds look at this key.
    partial = first_with("partial_rotary_factor", inner, outer)
    if partial.get("partial_rotary_factor", 1) != 1:
        raise partial.refuse("partial_rotary_factor", "which is not implemented")
    factor = inner.number("factor")
    if kind == "linear":
        return Rope(theta, factor)

    original_key = "original_max_position_embeddings"
    original = first_with(original_key, outer, inner).count(original_key, max_tokens)
    longest = original / inner.number("low_freq_factor")
    shortest = original / inner.number("high_freq_factor")
    return Rope(theta, factor, (min(shortest, longest), longest))
