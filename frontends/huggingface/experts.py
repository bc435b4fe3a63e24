"""Mixtures of experts: routers, and the block that takes each token through its chosen experts."""

import math
from dataclasses import dataclass

from xdsl.ir import SSAValue

from ...dialects import graph
from ...dialects.common import sizes
from ...dialects.common.elements import Element
from ...dialects.graph.builder import GraphBuilder, shape_of
from ...dialects.graph.selection import ranks
from ...dialects.model import ChoicesOp, TensorType
from .decoder import Decoder
from .matrices import Matrix
from .step import named

_MAX_EXPERTS = 4096


@dataclass(frozen=True)
class Routed:
    """For each token, the numbers of its experts and their f32 weights."""

    choices: SSAValue
    weights: SSAValue


class Mixture:
    """The experts of one layer. `name` is their module's, such as `layers.0.mlp`."""

    def __init__(self, decoder: Decoder, name: str, x: SSAValue, *count_keys: str):
        """The first of `count_keys` that the config has gives the number of experts."""
        settings = decoder.settings
        key = next((key for key in count_keys if settings.get(key) is not None), count_keys[-1])
        self.decoder = decoder
        self.name = name
        self.count = settings.count(key, maximum=_MAX_EXPERTS)
        self.chosen = settings.count("num_experts_per_tok", maximum=self.count)
        self.tokens = decoder.batch * decoder.seq
        self.routing = decoder.node(f"{name}.router")
        self.rows = self.routing.reshape(x, (self.tokens, decoder.hidden))

    def logits(self, router: str = "gate") -> SSAValue:
        """In f32, from the module of this name."""
        name = f"{self.name}.{router}"
        shape = self.count, self.decoder.hidden
        recipe = self.decoder.matrices.as_floats(f"model.{name}", *shape)
        matrix = self.decoder.weight(f"model.{name}.weight", *shape, recipe=recipe)
        build = self.decoder.node(name)
        type = TensorType.of(Element.F32, (self.tokens, self.count))
        logits = graph.MatmulOp([self.rows, build.transpose(matrix, (1, 0))], type)
        return named(build.add(logits), name)

    def by_softmax(self, logits: SSAValue, sums_to_one: bool) -> Routed:
        """The experts with the highest probabilities, and those as weights."""
        choices = self.best(logits)
        if sums_to_one:
            return Routed(choices, softmax(self.routing, self.picked(logits, choices)))
        return Routed(choices, self.picked(softmax(self.routing, logits), choices))

    def best(self, scores: SSAValue) -> SSAValue:
        type = TensorType.of(Element.I32, (self.tokens, self.chosen))
        choices = self.routing.add(graph.TopKOp([scores], type, kind="largest", axis=1))
        self.routing.state(ChoicesOp(choices, self.count))
        return named(choices, f"{self.name}.choices")

    def picked(self, scores: SSAValue, choices: SSAValue) -> SSAValue:
        type = TensorType.of(Element.F32, shape_of(choices))
        return self.routing.add(graph.PickOp([scores, choices], type, axis=1))

    def within_best_groups(self, scores: SSAValue, counted: int) -> SSAValue:
        """The scores, with -inf outside the best `topk_group` of `n_group` groups.

        A group is as good as the sum of its best `counted` scores, which is 1 or 2.
        """
        settings = self.decoder.settings
        groups = settings.count("n_group")
        size = self.count // groups
        if self.count % groups or size < counted:
            reason = f"but must cut the {self.count} experts into equal groups of {counted} or more"
            raise settings.refuse("n_group", reason)
        kept = settings.count("topk_group", minimum=math.ceil(self.chosen / size), maximum=groups)
        if kept == groups:
            return scores
        build = self.routing
        grouped = build.reshape(scores, (self.tokens, groups, size))
        merit = build.reduce("max", grouped, 2)
        if counted == 2:
            merit = build.apply("add", merit, _second_best(build, grouped, merit))
        places = ranks(build, build.reshape(merit, (self.tokens, groups)))
        is_kept = build.apply("less", build.reshape(places, (self.tokens, groups, 1)), float(kept))
        return build.reshape(build.apply("where", is_kept, grouped, -math.inf), shape_of(scores))

    def scaled(self, routed: Routed, factor: float) -> Routed:
        return Routed(routed.choices, self.routing.apply("mul", routed.weights, factor))

    def apply(self, routed: Routed, width: int) -> SSAValue:
        """The weighted sum of the chosen experts' gated blocks, as `[batch, seq, hidden]`."""
        decoder = self.decoder
        hidden = decoder.hidden
        name = f"{self.name}.experts"
        build = decoder.node(f"{self.name}.sort")
        each_choice = TensorType.of(Element.I32, shape_of(routed.choices))
        places = build.add(graph.SortedPlacesOp([routed.choices], each_choice, groups=self.count))
        each_expert = TensorType.of(Element.I32, (self.count,))
        group_sizes = build.add(graph.GroupSizesOp([routed.choices], each_expert))
        sorted_type = decoder.floats(self.tokens * self.chosen, hidden)
        rows = build.add(graph.PlaceRowsOp([self.rows, places], sorted_type))

        def project(kind: str, x: SSAValue, outputs: int) -> SSAValue:
            depth = sizes.evaluate(shape_of(x)[1], {})
            matrix = Matrix(f"model.{name}.{kind}_proj", outputs, depth, experts=self.count)
            node = decoder.node(f"{name}.{kind}_proj")
            product = decoder.matrices.multiply(node, x, matrix, group_sizes)
            return named(product, f"{name}.{kind}_proj")

        gated = decoder.gated(name, project("gate", rows, width), project("up", rows, width))
        results = project("down", gated, hidden)

        build = decoder.node(f"{self.name}.weighted_sum")
        weights = build.reshape(routed.weights, (self.tokens, self.chosen, 1))
        total = build.reduce(
            "sum", build.apply("mul", weights, build.gather(results, places, 0)), 1
        )
        whole = graph.ReshapeOp([total], decoder.floats(decoder.batch, decoder.seq, hidden))
        return named(build.add(whole), name)


def softmax(build: GraphBuilder, x: SSAValue) -> SSAValue:
    return build.add(graph.SoftmaxOp([x], TensorType.of(Element.F32, shape_of(x)), axis=1))


def _second_best(build: GraphBuilder, x: SSAValue, best: SSAValue) -> SSAValue:
    """Along the last axis. It is the best again if that comes twice."""
    f = build.apply
    is_lower = f("less", x, best)
    copies = build.reduce("sum", f("where", is_lower, 0.0, 1.0), -1)
    best_lower = build.reduce("max", f("where", is_lower, x, -math.inf), -1)
    return f("where", f("less", copies, 2.0), best_lower, best)
