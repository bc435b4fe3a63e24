from typing import ClassVar

from xdsl.ir import SSAValue

from ..config import read_window
from ..experts import Mixture
from .mistral import Mistral


class Mixtral(Mistral):
    name = "mixtral"
    DEFAULTS: ClassVar = {
        **Mistral.DEFAULTS,
        "sliding_window": None,
        "rms_norm_eps": 1e-5,
        "rope_theta": 1e6,
        "num_local_experts": 8,
        "num_experts_per_tok": 2,
    }
    RENAMED: ClassVar = {
        ".block_sparse_moe.": ".mlp.",
        ".w1.": ".gate_proj.",
        ".w2.": ".down_proj.",
        ".w3.": ".up_proj.",
    }

    def read_windows(self) -> list[int | None]:
        return [read_window(self.settings)] * self.layers

    def feed_forward(self, layer: int, x: SSAValue) -> SSAValue:
        mixture = Mixture(self, f"layers.{layer}.mlp", x, "num_experts", "num_local_experts")
        routed = mixture.by_softmax(mixture.logits(), sums_to_one=True)
        return mixture.apply(routed, self.settings.count("intermediate_size"))
