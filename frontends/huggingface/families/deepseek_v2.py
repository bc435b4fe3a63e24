from typing import ClassVar

from xdsl.ir import SSAValue

from ..config import read_head_size
from ..decoder import Decoder
from ..experts import Mixture, Routed, softmax
from ..latent_attention import LatentAttention
from ..rope import rope_settings, yarn_magnitude
from .llama import USUAL_SIZES


class DeepseekV2(Decoder):
    name = "deepseek_v2"
    DEFAULTS: ClassVar = {
        **USUAL_SIZES,
        "vocab_size": 102400,
        "kv_lora_rank": 512,
        "q_lora_rank": 1536,
        "qk_nope_head_dim": 128,
        "qk_rope_head_dim": 64,
        "v_head_dim": 128,
        "n_routed_experts": 64,
        "n_shared_experts": 2,
        "moe_intermediate_size": 1407,
    }
    COUNT_KEYS: ClassVar[tuple[str, ...]] = ("num_experts", "n_routed_experts")

    def read_head_size(self) -> int:
        """As in transformers, it is only the part that turns."""
        return read_head_size(self.settings, "qk_rope_head_dim")

    def is_interleaved(self) -> bool:
        return True

    def has_bias(self, name: str) -> bool:
        if ".mlp." in name:
            return self.settings.flag("mlp_bias")
        return not name.endswith((".q_proj", ".q_b_proj")) and self.settings.flag("attention_bias")

    def attention_scale(self) -> float:
        scale = (self.settings.count("qk_nope_head_dim") + self.head_size) ** -0.5
        inner = rope_settings(self.settings)
        if inner.get("mscale_all_dim"):
            scale *= yarn_magnitude(self.rope(0).factor, inner.number("mscale_all_dim")) ** 2
        return scale

    def attention(self, layer: int, x: SSAValue) -> SSAValue:
        return LatentAttention(self, layer).apply(x)

    def feed_forward(self, layer: int, x: SSAValue) -> SSAValue:
        settings = self.settings
        if layer < settings.count("first_k_dense_replace", 0, minimum=0):
            return super().feed_forward(layer, x)
        name = f"layers.{layer}.mlp"
        width = settings.count("moe_intermediate_size")
        mixture = Mixture(self, name, x, *self.COUNT_KEYS)
        # The shared experts come first, so that their weights stream while the router works.
        shared_width = width * settings.count("n_shared_experts", 0, minimum=0)
        shared = (
            self.gated_block(f"{name}.shared_experts", x, shared_width) if shared_width else None
        )
        routed = mixture.scaled(self.route(mixture), settings.number("routed_scaling_factor", 1))
        total = mixture.apply(routed, width)
        return total if shared is None else self.residual(name, total, shared)

    def route(self, mixture: Mixture) -> Routed:
        logits = mixture.logits()
        method = self.settings.choice("topk_method", "greedy", ("greedy", "group_limited_greedy"))
        allowed = logits if method == "greedy" else mixture.within_best_groups(logits, counted=1)
        choices = mixture.best(allowed)
        return Routed(choices, mixture.picked(softmax(mixture.routing, logits), choices))
