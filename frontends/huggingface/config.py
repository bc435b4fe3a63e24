"""Reads config.json as transformers does, as far as the families have it in common.

transformers picks its code by `model_type` and ignores each key that this code does not read, so
those are ignored here too. A key that it reads, and whose mathematics is not implemented here, is
refused by name.
"""

from collections.abc import Callable

from ...dialects.common.elements import Element
from .settings import Settings

CONFIG_FILE = "config.json"
MAX_LAYERS = 256
MAX_HEAD_SIZE = 576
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


def read_element(settings: Settings) -> Element:
    key = "dtype" if settings.get("dtype") else "torch_dtype"
    return _DTYPES[settings.choice(key, "float32", _DTYPES)]


def read_head_size(settings: Settings, key: str, default: int | None = None) -> int:
    size = settings.count(key, default, 2, MAX_HEAD_SIZE)
    if size % 2:
        raise settings.refuse(key, f"but RoPE needs an even head size, not {size}")
    return size


def refuse_other_models(settings: Settings, family: str) -> None:
    bare = f"{family.replace('_', '')}model"
    for name in map(str, settings.items("architectures")):
        # The bare model is a language model too, if its head is tied or stored beside it.
        if not name.endswith("ForCausalLM") and name.lower() != bare:
            title = family.title().replace("_", "").removesuffix("Text")
            raise settings.refuse("architectures", f"but only {title}ForCausalLM is implemented")
    if not settings.flag("is_causal", True):
        raise settings.refuse("is_causal", "which is not implemented")
    settings.refuse_if_set("per_layer_config", "configuration_files", "is_encoder_decoder")


def read_window(settings: Settings) -> int | None:
    if settings.get("sliding_window") is None:
        return None
    return settings.count("sliding_window", maximum=2**63)


def sliding_layers(settings: Settings, layers: int, usual: Callable[[int], bool]) -> list[bool]:
    """Which layers have a window: as `layer_types` says, or else as `usual` does."""
    if settings.get("layer_types") is None:
        return [usual(layer) for layer in range(layers)]
    kinds = settings.items("layer_types")
    if len(kinds) != layers:
        raise settings.refuse("layer_types", f"but the model has {layers} layers")
    if any(kind not in (*_FULL_LAYERS, _SLIDING_LAYER) for kind in kinds):
        raise settings.refuse(
            "layer_types", "but only full_attention and sliding_attention are implemented"
        )
    return [kind == _SLIDING_LAYER for kind in kinds]


def layer_windows(
    settings: Settings, layers: int, window: int | None, usual: Callable[[int], bool]
) -> list[int | None]:
    slides = sliding_layers(settings, layers, lambda layer: window is not None and usual(layer))
    if window is None and any(slides):
        raise settings.refuse("layer_types", "but no sliding_window is in use")
    return [window if does_slide else None for does_slide in slides]
