"""What every decoder's step has, whatever its mathematics: inputs, weights, a cache and outputs."""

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
from .recipes import Recipe, Stored

BLOCK_TOKENS = 128


def named(value: SSAValue, name: str) -> SSAValue:
    """Values are named after the modules of transformers whose outputs they are."""
    set_name(value, f"model.{name}")
    return value


class Step:
    """Graph IR under construction, from token ids and a paged cache to the next tokens."""

    def __init__(self, element: Element, vocabulary: int):
        self.element = element
        self.vocabulary = vocabulary
        self.batch, self.seq, self._past = map(sizes.dimension, ("batch", "seq", "past"))
        self._entries, self._blocks = map(sizes.dimension, ("entries", "blocks"))
        self._block = Block()
        self._inputs: list[Port] = []
        self._states: dict[Port, SSAValue] = {}
        self.recipes: dict[str, Recipe] = {}
        self.weight_shapes: dict[str, tuple[int, ...]] = {}

        batch, seq, past = self.batch, self.seq, self._past
        ids = TensorType.of(Element.I64, (batch, seq))
        self.ids = self._take(Port("input_ids", ids, Element.I64, vocabulary))
        # Each sequence has an equal share of the cache, so its blocks stay put as it grows.
        share = sizes.maximum(self._blocks // batch, self._entries)
        self.positions = self._integers("positions", "positions", (batch, seq), (past, 0, 1))
        self.slots = self._integers("slots", "slots", (batch, seq), (past, share * BLOCK_TOKENS, 1))
        self.table = self._integers("block_table", "table", (batch, self._entries), (0, share, 1))
        self.lengths = self._integers("lengths", "lengths", (batch,), (past + seq,))

    def node(self, name: str) -> GraphBuilder:
        """Builds operations that reports list under this name."""
        return GraphBuilder(self._block.add_op, node_location(name))

    def floats(self, *shape: Size) -> TensorType:
        return TensorType.of(self.element, shape)

    def weight(
        self, key: str, *shape: int, recipe: Recipe | None = None, element: Element | None = None
    ) -> SSAValue:
        """Without a recipe, it is the checkpoint's tensor of this name."""
        self.recipes[key] = recipe or Stored(key, shape)
        self.weight_shapes[key] = shape
        return self.node(key).add(WeightOp(key, TensorType.of(element or self.element, shape)))

    def cached(self, layer: int, kind: str, rows: SSAValue) -> SSAValue:
        """A new cache, after `[batch, seq, heads, size]` have been written to it."""
        name = f"cache.{layer}.{kind}"
        type = self.floats(self._blocks, BLOCK_TOKENS, *shape_of(rows)[2:])
        old = self._take(Port(name, type, Element.F32, default=(0,)))
        write = graph.ScatterOp([old, self.slots, rows], type)
        new = self.node(f"layers.{layer}.self_attn.write_{kind}").add(write)
        self._states[Port(name, type, Element.F32, updates=name)] = new
        return new

    def limit_context(self, tokens: int, origin: str) -> None:
        context = self._past + self.seq
        self._block.add_op(RequireOp(context, tokens, origin))
        self._block.add_op(RequireOp(context, self._entries * BLOCK_TOKENS, "the block table"))

    def finish(self, logits: SSAValue) -> ModuleOp:
        build = self.node("argmax")
        column = TensorType.of(Element.I64, (self.batch, 1))
        best = build.reshape(build.add(graph.ArgmaxOp([logits], column, axis=1)), (self.batch,))
        scores = TensorType.of(Element.F32, (self.batch, self.vocabulary))
        results = {
            Port("next_token", TensorType.of(Element.I64, (self.batch,)), Element.I64): best,
            Port("logits", scores, Element.F32): logits,
            **self._states,
        }
        self._block.add_op(func.ReturnOp(*results.values()))
        function = func.FuncOp("main", ((), ()), Region(self._block))
        interface.set_ports(function, self._inputs, list(results))
        module = ModuleOp([function])
        entries = (self._past + self.seq + BLOCK_TOKENS - 1) // BLOCK_TOKENS
        interface.set_default_dimensions(
            module, {"past": 0, "entries": entries, "blocks": self.batch * self._entries}
        )
        return module

    def _take(self, port: Port) -> SSAValue:
        self._inputs.append(port)
        argument = self._block.insert_arg(port.type, len(self._block.args))
        argument.name_hint = port.name.replace(".", "_")
        return argument

    def _integers(self, name: str, role: str, shape: Shape, default: Shape) -> SSAValue:
        type = TensorType.of(Element.I32, shape)
        return self._take(Port(name, type, Element.I32, default=default, role=role))
