"""DeepSeek's attention, whose cache has one short latent for all the heads of a token.

It is in the absorbed form. A head's key matrix moves to its query, and its value matrix behind the
weighted sum. That leaves one head of keys, the latent and the rotated part, whose first values
serve as the values too.
"""

import numpy as np
from xdsl.ir import SSAValue

from ...dialects.common.elements import Array
from ...dialects.graph.builder import GraphBuilder, shape_of
from ...dialects.graph.composites import rotated
from .config import MAX_HEAD_SIZE
from .decoder import Decoder
from .recipes import Computed
from .step import named

_EPSILON = 1e-6
"""transformers gives the two inner norms this, whatever the config says."""


class LatentAttention:
    def __init__(self, decoder: Decoder, layer: int):
        settings = decoder.settings
        self.decoder = decoder
        self.layer = layer
        self.name = f"layers.{layer}.self_attn"
        self.turning = decoder.head_size
        self.plain = settings.count("qk_nope_head_dim")
        self.value_size = settings.count("v_head_dim")
        self.rank = settings.count("kv_lora_rank", maximum=MAX_HEAD_SIZE - self.turning)
        order = decoder.pair_order(layer, self.turning)
        self.order = np.arange(self.turning) if order is None else order

    def apply(self, x: SSAValue) -> SSAValue:
        decoder = self.decoder
        query = self._queries(x)
        cache = decoder.cached(self.layer, "latents", self._latents(x))
        mixed = decoder.attend(self.layer, query, cache, cache, self.rank)
        values = self._times_head_matrices("values", mixed)
        width = decoder.heads * self.value_size
        joined = decoder.node(self.name).reshape(values, (decoder.batch, decoder.seq, width))
        return named(decoder.project(f"{self.name}.o_proj", joined, decoder.hidden), self.name)

    def _queries(self, x: SSAValue) -> SSAValue:
        decoder = self.decoder
        name = f"{self.name}.q_proj"
        if decoder.settings.get("q_lora_rank") is not None:
            short = decoder.project(
                f"{self.name}.q_a_proj", x, decoder.settings.count("q_lora_rank")
            )
            x = decoder.norm(f"{self.name}.q_a_layernorm", short, _EPSILON)
            name = f"{self.name}.q_b_proj"
        size = self.plain + self.turning
        build = decoder.node(f"{self.name}.q_rope")

        def of_each_head(part: str, within: Array) -> SSAValue:
            rows = np.add.outer(np.arange(decoder.heads) * size, within).ravel()
            projected = decoder.project(name, x, decoder.heads * size, rows, part)
            return build.reshape(
                projected, (decoder.batch, decoder.seq, decoder.heads, len(within))
            )

        plain = of_each_head(".plain", np.arange(self.plain))
        turning = of_each_head(".rope", self.plain + self.order)
        absorbed = self._times_head_matrices("keys", plain)
        return named(self._with_rotated(build, absorbed, turning), f"{self.name}.q_rope")

    def _latents(self, x: SSAValue) -> SSAValue:
        decoder = self.decoder
        name = f"{self.name}.kv_a_proj_with_mqa"
        width = self.rank + self.turning
        both = decoder.project(name, x, width, np.r_[: self.rank, self.rank + self.order])
        build = decoder.node(f"{self.name}.k_rope")
        both = build.reshape(both, (decoder.batch, decoder.seq, 1, width))
        latent = build.slice(both, 3, 0, self.rank)
        latent = decoder.norm(f"{self.name}.kv_a_layernorm", latent, _EPSILON)
        return self._with_rotated(build, latent, build.slice(both, 3, self.rank, self.turning))

    def _with_rotated(self, build: GraphBuilder, first: SSAValue, turning: SSAValue) -> SSAValue:
        half = self.turning // 2
        low, high = (build.slice(turning, 3, start, half) for start in (0, half))
        return build.concat(
            [first, *rotated(build, low, high, *self.decoder.angles(self.layer))], 3
        )

    def _times_head_matrices(self, kind: str, x: SSAValue) -> SSAValue:
        """Each head of `x` times its matrix for the `keys` or the `values`, out of `kv_b_proj`."""
        decoder = self.decoder
        heads = decoder.heads
        name = f"{self.name}.kv_b_proj"
        size = self.plain + self.value_size
        whole = decoder.matrices.as_floats(f"model.{name}", heads * size, self.rank)
        own = range(self.plain) if kind == "keys" else range(self.plain, size)

        def part(matrix: Array) -> Array:
            return matrix.reshape(heads, size, self.rank)[:, own.start : own.stop]

        key = f"model.{name}.{kind}.weight"
        matrices = decoder.weight(key, heads, len(own), self.rank, recipe=Computed(part, [whole]))
        build = decoder.node(f"{name}.{kind}")
        if kind == "values":
            matrices = build.transpose(matrices, (0, 2, 1))
        rows = build.reshape(x, (decoder.batch * decoder.seq, heads, shape_of(x)[3]))
        by_head = build.matmul(build.transpose(rows, (1, 0, 2)), matrices)
        by_token = build.transpose(by_head, (1, 0, 2))
        return build.reshape(by_token, (decoder.batch, decoder.seq, *shape_of(by_token)[1:]))
