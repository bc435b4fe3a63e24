"""One step of a decoder as graph IR: from token ids and a paged cache to the next tokens."""

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Region, SSAValue

from ...dialects import graph
from ...dialects.common import sizes
from ...dialects.common.diagnostics import node_location
from ...dialects.common.elements import Element
from ...dialects.common.sizes import Shape, Size
from ...dialects.common.value_names import set_name
from ...dialects.graph.builder import GraphBuilder, shape_of
from ...dialects.model import RequireOp, TensorType, WeightOp, interface
from ...dialects.model.interface import Port
from .config import Config

BLOCK_TOKENS = 128
EMBEDDING, HEAD = "model.embed_tokens.weight", "lm_head.weight"
ROPE_TABLES = ("rope.cos", "rope.sin")


def _named(value: SSAValue, name: str) -> SSAValue:
    """Values are named after the modules of transformers whose outputs they are."""
    set_name(value, name)
    return value


def build_network(config: Config) -> ModuleOp:
    return _Network(config).build()


class _Network:
    def __init__(self, config: Config):
        self.config = config
        self.block = Block()
        self.batch, self.seq, self.past = map(sizes.dimension, ("batch", "seq", "past"))
        self.entries, self.blocks = map(sizes.dimension, ("entries", "blocks"))
        self.inputs: list[Port] = []
        self.outputs: dict[Port, SSAValue] = {}

    def node(self, name: str) -> GraphBuilder:
        return GraphBuilder(self.block.add_op, node_location(name))

    def floats(self, *shape: Size) -> TensorType:
        return TensorType.of(self.config.element, shape)

    def weight(self, key: str, *shape: int) -> SSAValue:
        return self.node(key).add(WeightOp(key, self.floats(*shape)))

    def take(self, port: Port) -> SSAValue:
        self.inputs.append(port)
        argument = self.block.insert_arg(port.type, len(self.block.args))
        argument.name_hint = port.name.replace(".", "_")
        return argument

    def integers(self, name: str, role: str, shape: Shape, default: Shape) -> SSAValue:
        type = TensorType.of(Element.I32, shape)
        return self.take(Port(name, type, Element.I32, default=default, role=role))

    def build(self) -> ModuleOp:
        config = self.config
        batch = self.batch
        seq = self.seq
        past = self.past
        room = self.entries * BLOCK_TOKENS
        ids = self.take(
            Port(
                "input_ids",
                TensorType.of(Element.I64, (batch, seq)),
                Element.I64,
                config.vocabulary,
            )
        )
        # Each sequence has an equal share of the cache, so its blocks stay put as it grows.
        share = sizes.maximum(self.blocks // batch, self.entries)
        positions = self.integers("positions", "positions", (batch, seq), (past, 0, 1))
        self.slots = self.integers("slots", "slots", (batch, seq), (past, share * BLOCK_TOKENS, 1))
        self.table = self.integers("block_table", "table", (batch, self.entries), (0, share, 1))
        self.lengths = self.integers("lengths", "lengths", (batch,), (past + seq,))
        self.block.add_op(RequireOp(past + seq, config.max_tokens, config.max_tokens_origin))
        self.block.add_op(RequireOp(past + seq, room, "the block table"))

        embedding = self.weight(EMBEDDING, config.vocabulary, config.hidden)
        x = _named(self.node("embed_tokens").gather(embedding, ids, 0), "model.embed_tokens")
        self.angles = [
            self.node(key).gather(
                self.weight(key, config.max_tokens, config.head_size // 2), positions, 0
            )
            for key in ROPE_TABLES
        ]
        for number, window in enumerate(config.windows):
            layer = f"layers.{number}"
            attended = self.attention(number, self.norm(f"{layer}.input_layernorm", x), window)
            x = self.node(f"{layer}.self_attn.residual").apply("add", x, attended)
            set_name(x, f"model.{layer}.self_attn.residual")
            fed = self.feed_forward(
                f"{layer}.mlp", self.norm(f"{layer}.post_attention_layernorm", x)
            )
            x = self.node(f"{layer}.mlp.residual").apply("add", x, fed)
            set_name(x, f"model.{layer}")
        results = {**self.head(x), **self.outputs}

        self.block.add_op(func.ReturnOp(*results.values()))
        function = func.FuncOp("main", ((), ()), Region(self.block))
        interface.set_ports(function, self.inputs, list(results))
        module = ModuleOp([function])
        entries = (past + seq + BLOCK_TOKENS - 1) // BLOCK_TOKENS
        interface.set_default_dimensions(
            module, {"past": 0, "entries": entries, "blocks": batch * self.entries}
        )
        return module

    def norm(self, name: str, x: SSAValue) -> SSAValue:
        scale = self.weight(f"model.{name}.weight", self.config.hidden)
        type = self.floats(*shape_of(x))
        epsilon = self.config.epsilon
        normal = self.node(name).add(graph.RmsNormOp([x, scale], type, epsilon=epsilon))
        return _named(normal, f"model.{name}")

    def project(self, parent: str, kind: str, x: SSAValue, width: int) -> SSAValue:
        name = f"{parent}.{kind}_proj"
        depth = shape_of(x)[-1]
        assert isinstance(depth, int)
        build = self.node(name)
        matrix = self.weight(f"model.{name}.weight", width, depth)
        product = build.matmul(x, build.transpose(matrix, (1, 0)))
        if kind in self.config.biased:
            product = build.apply("add", product, self.weight(f"model.{name}.bias", width))
        return _named(product, f"model.{name}")

    def attention(self, layer: int, x: SSAValue, window: int | None) -> SSAValue:
        config = self.config
        name = f"layers.{layer}.self_attn"
        size = self.config.head_size

        def heads(kind: str, count: int) -> SSAValue:
            build = self.node(f"{name}.{kind}_rope")
            shape = (self.batch, self.seq, count, size)
            rows = build.reshape(self.project(name, kind, x, count * size), shape)
            if kind == "v":
                return rows
            angles = [build.reshape(a, (self.batch, self.seq, 1, size // 2)) for a in self.angles]
            rotated = build.add(graph.RopeOp([rows, *angles], self.floats(*shape)))
            return _named(rotated, f"model.{name}.{kind}_rope")

        query, key, value = map(heads, "qkv", (config.heads, config.kv_heads, config.kv_heads))
        caches = [self.cached(layer, "keys", key), self.cached(layer, "values", value)]
        build = self.node(name)
        attended = graph.PagedAttentionOp(
            [build.transpose(query, (0, 2, 1, 3)), *caches, self.table, self.lengths],
            self.floats(self.batch, config.heads, self.seq, size),
            scale=size**-0.5,
            **({"window": window} if window else {}),
        )
        by_head = _named(build.add(attended), f"model.{name}.heads")
        by_token = build.transpose(by_head, (0, 2, 1, 3))
        joined = build.reshape(by_token, (self.batch, self.seq, config.heads * size))
        return _named(self.project(name, "o", joined, config.hidden), f"model.{name}")

    def cached(self, layer: int, kind: str, rows: SSAValue) -> SSAValue:
        name = f"cache.{layer}.{kind}"
        type = self.floats(self.blocks, BLOCK_TOKENS, *shape_of(rows)[2:])
        old = self.take(Port(name, type, Element.F32, default=(0,)))
        write = graph.ScatterOp([old, self.slots, rows], type)
        new = self.node(f"layers.{layer}.self_attn.write_{kind}").add(write)
        self.outputs[Port(name, type, Element.F32, updates=name)] = new
        return new

    def feed_forward(self, name: str, x: SSAValue) -> SSAValue:
        config = self.config
        build = self.node(f"{name}.act_fn")
        gate, up = (self.project(name, kind, x, config.intermediate) for kind in ("gate", "up"))
        type = self.floats(*shape_of(gate))
        if config.activation == "silu":
            gated = build.add(graph.SwigluOp([gate, up], type))
        elif config.activation == "relu":
            gated = build.apply("mul", build.apply("relu", gate), up)
        else:
            form = "erf" if config.activation == "gelu" else "tanh"
            gated = build.apply("mul", build.add(graph.GeluOp([gate], type, form=form)), up)
        set_name(gated, f"model.{name}.gated")
        return _named(self.project(name, "down", gated, config.hidden), f"model.{name}")

    def head(self, x: SSAValue) -> dict[Port, SSAValue]:
        """Only each sequence's last token needs logits."""
        config = self.config
        batch = self.batch
        build = self.node("norm")
        last = build.reshape(build.slice(x, 1, self.seq - 1, 1), (batch, config.hidden))
        normal = self.norm("norm", last)
        build = self.node("lm_head")
        # Only the weights' files tell whether a tied head really is the embedding.
        matrix = self.weight(HEAD, config.vocabulary, config.hidden)
        scores = TensorType.of(Element.F32, (batch, config.vocabulary))
        tokens = TensorType.of(Element.I64, (batch,))
        logits = build.add(graph.MatmulOp([normal, build.transpose(matrix, (1, 0))], scores))
        build = self.node("argmax")
        best = build.add(graph.ArgmaxOp([logits], TensorType.of(Element.I64, (batch, 1)), axis=1))
        return {
            Port("next_token", tokens, Element.I64): build.reshape(best, (batch,)),
            Port("logits", scores, Element.F32): logits,
        }
