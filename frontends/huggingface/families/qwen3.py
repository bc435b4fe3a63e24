from typing import ClassVar

from ..decoder import Decoder
from .qwen2 import Qwen2


class Qwen3(Qwen2):
    name = "qwen3"
    DEFAULTS: ClassVar = {**Qwen2.DEFAULTS, "head_dim": 128}
    HAS_HEAD_NORMS = True

    def has_bias(self, name: str) -> bool:
        return Decoder.has_bias(self, name)
