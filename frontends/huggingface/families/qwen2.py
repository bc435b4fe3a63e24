from typing import ClassVar

from ..config import layer_windows, read_window
from ..decoder import Decoder
from ..settings import Settings
from .llama import USUAL_SIZES


def window_in_use(settings: Settings) -> int | None:
    return read_window(settings) if settings.flag("use_sliding_window") else None


class Qwen2(Decoder):
    name = "qwen2"
    DEFAULTS: ClassVar = {
        **USUAL_SIZES,
        "vocab_size": 151936,
        "intermediate_size": 22016,
        "max_position_embeddings": 32768,
        "num_key_value_heads": 32,
        "sliding_window": 4096,
        "max_window_layers": 28,
    }

    def read_windows(self) -> list[int | None]:
        def slides(layer: int) -> bool:
            return layer >= self.settings.count("max_window_layers", minimum=0)

        return layer_windows(self.settings, self.layers, window_in_use(self.settings), slides)

    def has_bias(self, name: str) -> bool:
        return name.endswith((".q_proj", ".k_proj", ".v_proj"))
