from typing import ClassVar

from xdsl.ir import SSAValue

from ..decoder import Decoder
from ..experts import Mixture
from .llama import USUAL_SIZES


class GraniteMoe(Decoder):
    name = "granitemoe"
    DEFAULTS: ClassVar = {**USUAL_SIZES, "num_local_experts": 8, "num_experts_per_tok": 2}
    RENAMED: ClassVar = {
        ".input_linear.weight": ".experts.gate_up_proj",
        ".output_linear.weight": ".experts.down_proj",
        ".router.layer.": ".router.",
    }

    def attention_scale(self) -> float:
        return self.settings.number("attention_multiplier", 1)

    def embed(self) -> SSAValue:
        factor = self.settings.number("embedding_multiplier", 1)
        return self.node("embed_tokens").apply("mul", super().embed(), factor)

    def residual(self, name: str, x: SSAValue, branch: SSAValue) -> SSAValue:
        factor = self.settings.number("residual_multiplier", 1)
        return super().residual(name, x, self.node(name).apply("mul", branch, factor))

    def feed_forward(self, layer: int, x: SSAValue) -> SSAValue:
        mixture = Mixture(self, f"layers.{layer}.block_sparse_moe", x, "num_local_experts")
        routed = mixture.by_softmax(mixture.logits("router"), sums_to_one=True)
        return mixture.apply(routed, self.settings.count("intermediate_size"))

    def logits(self, x: SSAValue) -> SSAValue:
        divisor = self.settings.number("logits_scaling", 1)
        return self.node("lm_head").apply("div", super().logits(x), divisor)
