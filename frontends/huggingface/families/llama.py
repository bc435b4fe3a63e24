from typing import Any, ClassVar

from ..config import sliding_layers
from ..decoder import Decoder

USUAL_SIZES: dict[str, Any] = {
    "vocab_size": 32000,
    "hidden_size": 4096,
    "intermediate_size": 11008,
    "num_hidden_layers": 32,
    "num_attention_heads": 32,
    "max_position_embeddings": 2048,
}
"""Llama's defaults, from which most other families have theirs."""


class Llama(Decoder):
    name = "llama"
    DEFAULTS: ClassVar = USUAL_SIZES

    def read_windows(self) -> list[int | None]:
        """Its attention has no window, but transformers still refuses bad `layer_types`."""
        return [None for _ in sliding_layers(self.settings, self.layers, lambda layer: False)]

    def has_bias(self, name: str) -> bool:
        return self.settings.flag("mlp_bias" if ".mlp." in name else "attention_bias")
