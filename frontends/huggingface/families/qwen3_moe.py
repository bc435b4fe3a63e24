from typing import ClassVar

from xdsl.ir import SSAValue

from ..decoder import Decoder
from ..experts import Mixture
from .qwen2 import Qwen2, window_in_use


class Qwen3Moe(Decoder):
    name = "qwen3_moe"
    DEFAULTS: ClassVar = {
        **Qwen2.DEFAULTS,
        "hidden_size": 2048,
        "intermediate_size": 6144,
        "num_hidden_layers": 24,
        "num_key_value_heads": 4,
        "moe_intermediate_size": 768,
        "num_experts": 128,
        "num_experts_per_tok": 8,
    }
    HAS_HEAD_NORMS = True

    def read_windows(self) -> list[int | None]:
        return [window_in_use(self.settings)] * self.layers

    def feed_forward(self, layer: int, x: SSAValue) -> SSAValue:
        settings = self.settings
        is_dense = (
            settings.get("num_local_experts", settings.get("num_experts")) == 0
            or layer in settings.items("mlp_only_layers")
            or (layer + 1) % settings.count("decoder_sparse_step", 1) != 0
        )
        if is_dense:
            return super().feed_forward(layer, x)
        mixture = Mixture(self, f"layers.{layer}.mlp", x, "num_local_experts", "num_experts")
        routed = mixture.by_softmax(mixture.logits(), settings.flag("norm_topk_prob"))
        return mixture.apply(routed, settings.count("moe_intermediate_size"))
