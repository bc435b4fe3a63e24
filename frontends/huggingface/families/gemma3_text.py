from typing import ClassVar

from xdsl.ir import SSAValue

from ..config import layer_windows, read_window
from ..decoder import Decoder
from ..rope import Rope, read_rope
from ..settings import Settings


class Gemma3Text(Decoder):
    name = "gemma3_text"
    DEFAULTS: ClassVar = {
        "vocab_size": 262208,
        "hidden_size": 2304,
        "intermediate_size": 9216,
        "num_hidden_layers": 26,
        "num_attention_heads": 8,
        "num_key_value_heads": 4,
        "head_dim": 256,
        "hidden_activation": "gelu_pytorch_tanh",
        "max_position_embeddings": 131072,
        "tie_word_embeddings": True,
        "query_pre_attn_scalar": 256,
        "sliding_window": 4096,
    }
    ACTIVATION_KEY = "hidden_activation"
    HAS_HEAD_NORMS = True

    def read_windows(self) -> list[int | None]:
        settings = self.settings
        settings.refuse_if_set("use_bidirectional_attention")

        def slides(layer: int) -> bool:
            return (layer + 1) % settings.count("sliding_window_pattern", 6) != 0

        return layer_windows(settings, self.layers, read_window(settings), slides)

    def rope(self, layer: int) -> Rope:
        """Layers with a window have their own. Older files scale only that of the others."""
        settings = self.settings
        by_kind = settings.section("rope_parameters")
        if self.windows[layer] is None:
            inner = by_kind.section("full_attention")
            theta = settings.number("rope_theta", 1e6)
            scaling = settings.section("rope_scaling")
        else:
            inner = scaling = by_kind.section("sliding_attention")
            theta = settings.number("rope_local_base_freq", 1e4)
        entries = {"rope_theta": theta, **inner.entries, **scaling.entries}
        merged = Settings(settings.path, entries, (scaling if scaling.entries else inner).prefix)
        return read_rope(settings, merged, self.head_size, may_be_partial=False)

    def longest_context(self) -> tuple[int, str]:
        """Its files give the length after scaling."""
        return self.settings.count("max_position_embeddings"), "max_position_embeddings"

    def attention_scale(self) -> float:
        return self.settings.number("query_pre_attn_scalar") ** -0.5

    def embed(self) -> SSAValue:
        return self.node("embed_tokens").apply("mul", super().embed(), self.hidden**0.5)

    def norm_scale(self, name: str, stored: SSAValue) -> SSAValue:
        return self.node(name).apply("add", stored, 1.0)

    def layer(self, layer: int, x: SSAValue) -> SSAValue:
        """Each branch has a norm behind it too."""
        name = f"layers.{layer}"
        attended = self.attention(layer, self.norm(f"{name}.input_layernorm", x))
        attended = self.norm(f"{name}.post_attention_layernorm", attended)
        x = self.residual(f"{name}.self_attn.residual", x, attended)
        fed = self.feed_forward(layer, self.norm(f"{name}.pre_feedforward_layernorm", x))
        fed = self.norm(f"{name}.post_feedforward_layernorm", fed)
        return self.residual(f"{name}.mlp.residual", x, fed)

    def logits(self, x: SSAValue) -> SSAValue:
        logits = super().logits(x)
        if self.settings.get("final_logit_softcapping") is None:
            return logits
        cap = self.settings.number("final_logit_softcapping")
        f = self.node("lm_head").apply
        return f("mul", f("tanh", f("div", logits, cap)), cap)
