"""The blocks that language models share. A family is a subclass that says how it differs."""

from collections.abc import Mapping
from functools import partial
from typing import Any, ClassVar

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from ...dialects import graph
from ...dialects.common import sizes
from ...dialects.common.elements import Array, Element
from ...dialects.graph.builder import shape_of
from ...dialects.model import TensorType
from .config import ACTIVATIONS, MAX_LAYERS, read_element, read_head_size, refuse_other_models
from .matrices import Matrices, Matrix
from .quantization import read_quantization
from .recipes import Computed, FirstPresent, Recipe, Stored, taken
from .rope import Rope, read_rope, rope_settings
from .settings import Settings
from .step import Step, named

_EMBEDDING = "model.embed_tokens.weight"


class Decoder(Step):
    """A pre-norm decoder with grouped attention and a gated feed-forward block, as Llama is.

    A name such as `layers.0.self_attn` is that of a module in transformers, without `model.`.
    """

    name: ClassVar[str]
    """The `model_type` of its config."""
    DEFAULTS: ClassVar[Mapping[str, Any]] = {}
    """What transformers takes the config's missing keys to be."""
    RENAMED: ClassVar[Mapping[str, str]] = {}
    """Parts of tensors' names in older files, and what they are called today."""
    ACTIVATION_KEY: ClassVar[str] = "hidden_act"
    HAS_PARTIAL_ROTATION: ClassVar[bool] = False
    """Whether `partial_rotary_factor` counts."""
    HAS_HEAD_NORMS: ClassVar[bool] = False
    """Whether each head of the queries and the keys passes a norm before RoPE."""

    def __init__(self, given: Settings):
        self.settings = settings = Settings(given.path, {**self.DEFAULTS, **given.entries})
        refuse_other_models(settings, self.name)
        super().__init__(read_element(settings), settings.count("vocab_size"))
        self.hidden = settings.count("hidden_size")
        self.layers = settings.count("num_hidden_layers", maximum=MAX_LAYERS)
        self.heads = settings.count("num_attention_heads")
        self.head_size = self.read_head_size()
        has_epsilon = settings.get("rms_norm_eps") != 0
        self.epsilon = settings.number("rms_norm_eps", 1e-6) if has_epsilon else 0.0
        self.activation = ACTIVATIONS[settings.choice(self.ACTIVATION_KEY, "silu", ACTIVATIONS)]
        self.max_tokens, self.max_tokens_origin = self.longest_context()
        self.windows = self.read_windows()
        self.quantization = read_quantization(settings)
        self.matrices = Matrices(self, self.quantization)
        self._angles: dict[Rope, list[SSAValue]] = {}

    # What a family may read in its own way.

    def read_head_size(self) -> int:
        return read_head_size(self.settings, "head_dim", self.hidden // self.heads)

    def read_windows(self) -> list[int | None]:
        """For each layer, how many tokens a query sees. None stands for all."""
        return [None] * self.layers

    def rope(self, layer: int) -> Rope:
        inner = rope_settings(self.settings)
        return read_rope(self.settings, inner, self.head_size, self.HAS_PARTIAL_ROTATION)

    def longest_context(self) -> tuple[int, str]:
        return self.rope(0).longest_context(self.settings.count("max_position_embeddings"))

    def is_interleaved(self) -> bool:
        """Whether RoPE pairs neighbours, and not the two halves."""
        return False

    def has_bias(self, name: str) -> bool:
        """Whether the projection of this name has one."""
        return ".self_attn." in name and self.settings.flag("attention_bias")

    def attention_scale(self) -> float:
        return self.head_size**-0.5

    # The network, from the outside in.

    def build(self) -> ModuleOp:
        self.limit_context(self.max_tokens, self.max_tokens_origin)
        x = named(self.embed(), "embed_tokens")
        for layer in range(self.layers):
            self.angles(layer)  # Their lookups then run beside that of the embedding.
        for layer in range(self.layers):
            x = named(self.layer(layer, x), f"layers.{layer}")
        return self.finish(self.logits(x))

    def embed(self) -> SSAValue:
        shape = self.vocabulary, self.hidden
        recipe = self._tied(Stored(_EMBEDDING, shape), Stored("lm_head.weight", shape))
        table = self.weight(_EMBEDDING, *shape, recipe=recipe)
        return self.node("embed_tokens").gather(table, self.ids, 0)

    def layer(self, layer: int, x: SSAValue) -> SSAValue:
        name = f"layers.{layer}"
        attended = self.attention(layer, self.norm(f"{name}.input_layernorm", x))
        x = self.residual(f"{name}.self_attn.residual", x, attended)
        fed = self.feed_forward(layer, self.norm(f"{name}.post_attention_layernorm", x))
        return self.residual(f"{name}.mlp.residual", x, fed)

    def residual(self, name: str, x: SSAValue, branch: SSAValue) -> SSAValue:
        return named(self.node(name).apply("add", x, branch), name)

    def attention(self, layer: int, x: SSAValue) -> SSAValue:
        name = f"layers.{layer}.self_attn"
        kv_heads = self.settings.count("num_key_value_heads", self.heads)
        if self.heads % kv_heads:
            reason = f"which does not divide the {self.heads} heads"
            raise self.settings.refuse("num_key_value_heads", reason)
        query = self._rotated_heads(layer, "q", x, self.heads)
        key = self._rotated_heads(layer, "k", x, kv_heads)
        value = self.project(f"{name}.v_proj", x, kv_heads * self.head_size)
        value = self.node(f"{name}.v_proj").reshape(value, shape_of(key))
        caches = self.cached(layer, "keys", key), self.cached(layer, "values", value)
        by_token = self.attend(layer, query, *caches, self.head_size)
        joined = self.node(name).reshape(
            by_token, (self.batch, self.seq, self.heads * self.head_size)
        )
        return named(self.project(f"{name}.o_proj", joined, self.hidden), name)

    def feed_forward(self, layer: int, x: SSAValue) -> SSAValue:
        return self.gated_block(f"layers.{layer}.mlp", x, self.settings.count("intermediate_size"))

    def logits(self, x: SSAValue) -> SSAValue:
        """In f32. Only each sequence's last token needs them."""
        build = self.node("norm")
        last = build.reshape(build.slice(x, 1, self.seq - 1, 1), (self.batch, self.hidden))
        normal = self.norm("norm", last)
        # Only the weights' files tell whether a tied head really is the embedding.
        shape = self.vocabulary, self.hidden
        recipe = self._tied(self.matrices.as_floats("lm_head", *shape), Stored(_EMBEDDING, shape))
        matrix = self.weight("lm_head.weight", *shape, recipe=recipe)
        build = self.node("lm_head")
        scores = TensorType.of(Element.F32, (self.batch, self.vocabulary))
        return build.add(graph.MatmulOp([normal, build.transpose(matrix, (1, 0))], scores))

    # The blocks.

    def norm(
        self, name: str, x: SSAValue, epsilon: float | None = None, order: Array | None = None
    ) -> SSAValue:
        """An RMSNorm. `order` is that of the values in `x`, if it is not the checkpoint's."""
        key = f"model.{name}.weight"
        width = sizes.evaluate(shape_of(x)[-1], {})
        stored = self.weight(key, width, recipe=taken(Stored(key, (width,)), order))
        operands = [x, self.norm_scale(name, stored)]
        epsilon = self.epsilon if epsilon is None else epsilon
        normal = graph.RmsNormOp(operands, self.floats(*shape_of(x)), epsilon=epsilon)
        return named(self.node(name).add(normal), name)

    def norm_scale(self, name: str, stored: SSAValue) -> SSAValue:
        return stored

    def project(
        self, name: str, x: SSAValue, width: int, rows: Array | None = None, part: str = ""
    ) -> SSAValue:
        """A linear layer with `width` outputs, or only its outputs `rows`, in that order.

        `part` tells several such choices from one layer apart.
        """
        depth = sizes.evaluate(shape_of(x)[-1], {})
        build = self.node(f"{name}{part}")
        matrix = Matrix(f"model.{name}", width, depth, rows, part)
        product = self.matrices.multiply(build, x, matrix)
        if self.has_bias(name):
            recipe = taken(Stored(f"model.{name}.bias", (width,)), rows)
            bias = self.weight(f"model.{name}{part}.bias", matrix.kept_rows, recipe=recipe)
            product = build.apply("add", product, bias)
        return named(product, f"{name}{part}")

    def gated_block(self, name: str, x: SSAValue, width: int) -> SSAValue:
        gate = self.project(f"{name}.gate_proj", x, width)
        up = self.project(f"{name}.up_proj", x, width)
        gated = self.gated(name, gate, up)
        return named(self.project(f"{name}.down_proj", gated, self.hidden), name)

    def gated(self, name: str, gate: SSAValue, up: SSAValue) -> SSAValue:
        build = self.node(f"{name}.act_fn")
        type = self.floats(*shape_of(gate))
        if self.activation == "silu":
            gated = build.add(graph.SwigluOp([gate, up], type))
        elif self.activation == "relu":
            gated = build.apply("mul", build.apply("relu", gate), up)
        else:
            form = "erf" if self.activation == "gelu" else "tanh"
            gated = build.apply("mul", build.add(graph.GeluOp([gate], type, form=form)), up)
        return named(gated, f"{name}.gated")

    def angles(self, layer: int) -> list[SSAValue]:
        """The cosines and the sines, as `[batch, seq, 1, pairs]`."""
        rope = self.rope(layer)
        if rope not in self._angles:
            suffix = f".{len(self._angles)}" if self._angles else ""
            self._angles[rope] = [self._angles_by(rope, f, suffix) for f in ("cos", "sin")]
        return self._angles[rope]

    def pair_order(self, layer: int, size: int) -> Array | None:
        """The order in which a head's values must be, for the pairs of RoPE to lie in halves.

        Scores stay the same if queries and keys have one order. So neighbours are parted once, in
        the weights, and not for each token on the chip.
        """
        if not self.is_interleaved():
            return None
        turning = self.rope(layer).size
        return np.r_[0:turning:2, 1:turning:2, turning:size]

    def attend(
        self, layer: int, query: SSAValue, keys: SSAValue, values: SSAValue, width: int
    ) -> SSAValue:
        """Takes and gives `[batch, seq, heads, size]`."""
        name = f"layers.{layer}.self_attn"
        build = self.node(name)
        window = self.windows[layer]
        attended = graph.PagedAttentionOp(
            [build.transpose(query, (0, 2, 1, 3)), keys, values, self.table, self.lengths],
            self.floats(self.batch, self.heads, self.seq, width),
            scale=float(self.attention_scale()),
            **({"window": window} if window and window < self.max_tokens else {}),
        )
        return build.transpose(named(build.add(attended), f"{name}.heads"), (0, 2, 1, 3))

    def _rotated_heads(self, layer: int, kind: str, x: SSAValue, heads: int) -> SSAValue:
        name = f"layers.{layer}.self_attn.{kind}"
        size = self.head_size
        order = self.pair_order(layer, size)
        rows = None if order is None else np.add.outer(np.arange(heads) * size, order).ravel()
        build = self.node(f"{name}_rope")
        projected = self.project(f"{name}_proj", x, heads * size, rows)
        whole = build.reshape(projected, (self.batch, self.seq, heads, size))
        if self.HAS_HEAD_NORMS:
            whole = self.norm(f"{name}_norm", whole, order=order)
        count = self.rope(layer).size
        turning = build.slice(whole, 3, 0, count)
        turned = build.add(
            graph.RopeOp([turning, *self.angles(layer)], self.floats(*shape_of(turning)))
        )
        if count < size:
            turned = build.concat([turned, build.slice(whole, 3, count, size - count)], 3)
        return named(turned, f"{name}_rope")

    def _angles_by(self, rope: Rope, function: str, suffix: str) -> SSAValue:
        key = f"rope.{function}{suffix}"
        pairs = rope.size // 2
        recipe = Computed(partial(rope.table, function, self.max_tokens))
        table = self.weight(key, self.max_tokens, pairs, recipe=recipe)
        build = self.node(key)
        return build.reshape(
            build.gather(table, self.positions, 0), (self.batch, self.seq, 1, pairs)
        )

    def _tied(self, own: Recipe, other: Recipe) -> Recipe:
        """If both are stored, each is used as it is, even if the config calls them tied."""
        return FirstPresent([own, other]) if self.settings.flag("tie_word_embeddings") else own
