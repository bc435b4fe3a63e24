from typing import ClassVar

from ..config import layer_windows, read_window
from ..decoder import Decoder
from .llama import USUAL_SIZES


class Mistral(Decoder):
    name = "mistral"
    DEFAULTS: ClassVar = {
        **USUAL_SIZES,
        "intermediate_size": 14336,
        "max_position_embeddings": 131072,
        "num_key_value_heads": 8,
        "sliding_window": 4096,
    }

    def read_windows(self) -> list[int | None]:
        window = read_window(self.settings)
        return layer_windows(self.settings, self.layers, window, lambda layer: True)

    def has_bias(self, name: str) -> bool:
        return False


class Ministral(Mistral):
    """transformers saves a Mistral that has `layer_types` under this name."""

    name = "ministral"
