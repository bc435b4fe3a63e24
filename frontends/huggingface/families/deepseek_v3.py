from typing import ClassVar

from ....dialects.common.elements import Element
from ..experts import Mixture, Routed
from .deepseek_v2 import DeepseekV2


class DeepseekV3(DeepseekV2):
    name = "deepseek_v3"
    DEFAULTS: ClassVar = {
        **DeepseekV2.DEFAULTS,
        "vocab_size": 129280,
        "hidden_size": 7168,
        "intermediate_size": 18432,
        "moe_intermediate_size": 2048,
        "num_hidden_layers": 61,
        "num_attention_heads": 128,
        "max_position_embeddings": 4096,
        "n_routed_experts": 256,
        "n_shared_experts": 1,
        "num_experts_per_tok": 8,
        "n_group": 8,
        "topk_group": 4,
        "routed_scaling_factor": 2.5,
        "first_k_dense_replace": 3,
        "norm_topk_prob": True,
        "rope_interleave": True,
    }
    COUNT_KEYS = ("num_local_experts", "n_routed_experts")

    def is_interleaved(self) -> bool:
        return self.settings.flag("rope_interleave")

    def has_bias(self, name: str) -> bool:
        return ".mlp." not in name and super().has_bias(name)

    def route(self, mixture: Mixture) -> Routed:
        """A learned bias helps to choose the experts, but is no part of their weights."""
        build = mixture.routing
        f = build.apply
        scores = f("sigmoid", mixture.logits())
        key = f"model.{mixture.name}.gate.e_score_correction_bias"
        biased = f("add", scores, self.weight(key, mixture.count, element=Element.F32))
        choices = mixture.best(mixture.within_best_groups(biased, counted=2))
        weights = mixture.picked(scores, choices)
        if self.settings.flag("norm_topk_prob"):
            weights = f("div", weights, f("add", build.reduce("sum", weights, 1), 1e-20))
        return Routed(choices, weights)
