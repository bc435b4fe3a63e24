"""The weights of a decoder's linear layers as IR, whether they are stored as floats or as codes."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from xdsl.ir import SSAValue

from ...dialects import graph
from ...dialects.common.codes import (
    SHORTEST_GROUP,
    groups_per_byte,
    laid_out_codes,
    longest_group_in,
)
from ...dialects.common.elements import Array, Element
from ...dialects.graph.builder import GraphBuilder, shape_of
from .quantization import Parts, Quantization
from .recipes import Computed, FirstPresent, Recipe, Stacked, Stored, taken
from .step import Step


@dataclass(frozen=True, eq=False)
class Matrix:
    """A linear layer, by its module's name. Each expert has one, if there are `experts`."""

    name: str
    outputs: int
    depth: int
    rows: Array | None = None
    """The outputs that are wanted, in their order. None stands for all."""
    part: str = ""
    """Tells several such choices apart."""
    experts: int = 0

    @property
    def kept_rows(self) -> int:
        return self.outputs if self.rows is None else len(self.rows)

    @property
    def stack(self) -> tuple[int, ...]:
        return (self.experts,) if self.experts else ()

    def key(self, kind: str) -> str:
        return f"{self.name}{self.part}.{kind}"

    def module(self, expert: int) -> str:
        parent, _, own = self.name.rpartition(".")
        return f"{parent}.{expert}.{own}" if self.experts else self.name

    def for_each(self, recipe: Callable[[str], Recipe]) -> Recipe:
        """`recipe` is given a module's name."""
        if self.experts:
            return Stacked(self.experts, lambda expert: recipe(self.module(expert)))
        return recipe(self.name)


class Matrices:
    def __init__(self, step: Step, quantization: Quantization | None):
        self.step = step
        self.quantization = quantization

    def multiply(
        self, build: GraphBuilder, x: SSAValue, matrix: Matrix, group_sizes: SSAValue | None = None
    ) -> SSAValue:
        """`x` times the transposed matrix. With `group_sizes`, each row takes its own expert's."""
        how = self.quantization
        if how is not None and self._stays_quantized(how, matrix):
            x = self._in_the_order_of_groups(build, x, how, matrix)
            weights = self._widened(build, how, matrix)
        else:
            shape = *matrix.stack, matrix.kept_rows, matrix.depth
            weights = self.step.weight(matrix.key("weight"), *shape, recipe=self._floats(matrix))
        if group_sizes is None:
            return build.matmul(x, build.transpose(weights, (1, 0)))
        operands = [x, build.transpose(weights, (0, 2, 1)), group_sizes]
        type = self.step.floats(shape_of(x)[0], matrix.kept_rows)
        return build.add(graph.GroupedMatmulOp(operands, type))

    def as_floats(self, name: str, outputs: int, depth: int) -> Recipe:
        """One linear layer's matrix, which is dequantised as it is loaded if it must be."""
        plain = Stored(f"{name}.weight", (outputs, depth))
        if self.quantization is None or not self.quantization.can_hold(outputs, depth):
            return plain
        return FirstPresent([self.quantization.as_floats(name, outputs, depth), plain])

    def _floats(self, matrix: Matrix) -> Recipe:
        def one(name: str) -> Recipe:
            return taken(self.as_floats(name, matrix.outputs, matrix.depth), matrix.rows)

        if matrix.experts:
            return FirstPresent([matrix.for_each(one), _out_of_joined_experts(matrix)])
        return one(matrix.name)

    def _stays_quantized(self, how: Quantization, matrix: Matrix) -> bool:
        """A kernel takes no tiny groups, and sorted rows cannot follow each expert's own order."""
        modules = map(matrix.module, range(max(matrix.experts, 1)))
        if not (all(map(how.covers, modules)) and how.can_hold(matrix.outputs, matrix.depth)):
            return False
        if _group_on_chip(how, matrix) < SHORTEST_GROUP:
            return False
        return not matrix.experts or _parts(how, matrix, matrix.module(0)).order is None

    def _in_the_order_of_groups(
        self, build: GraphBuilder, x: SSAValue, how: Quantization, matrix: Matrix
    ) -> SSAValue:
        recipe = _parts(how, matrix, matrix.module(0)).order
        if recipe is None:
            return x
        order = self.step.weight(
            matrix.key("order"), matrix.depth, recipe=recipe, element=Element.I32
        )
        return build.gather(x, order, len(shape_of(x)) - 1)

    def _widened(self, build: GraphBuilder, how: Quantization, matrix: Matrix) -> SSAValue:
        group = _group_on_chip(how, matrix)
        stored_groups = np.arange(0, matrix.depth, group) // how.group
        each_group = *matrix.stack, len(stored_groups), matrix.kept_rows

        def by_group(values: Array) -> Array:
            return values[:, stored_groups].T

        def weight(
            kind: str,
            lay_out: Callable[[Array], Array],
            element: Element,
            shape: tuple[int, ...] = each_group,
        ) -> SSAValue:
            def one(name: str) -> Recipe:
                part = getattr(_parts(how, matrix, name), kind)
                return Computed(lay_out, [taken(part, matrix.rows)])

            recipe = matrix.for_each(one)
            return self.step.weight(matrix.key(kind), *shape, recipe=recipe, element=element)

        has_f16_scales = self.step.element is Element.F16 and how.format != "e4m3"
        lay_out = partial(laid_out_codes, format=how.format, group=group)
        runs = len(stored_groups) // groups_per_byte(how.format)
        operands = [
            weight("codes", lay_out, Element.U8, (*matrix.stack, runs, matrix.kept_rows, group)),
            weight("scales", by_group, Element.F16 if has_f16_scales else Element.F32),
        ]
        if _parts(how, matrix, matrix.module(0)).zeros is not None:
            operands.append(weight("zeros", by_group, Element.U8))
        type = self.step.floats(*matrix.stack, matrix.kept_rows, matrix.depth)
        return build.add(graph.WidenGroupsOp(operands, type, format=how.format))


def _parts(how: Quantization, matrix: Matrix, name: str) -> Parts:
    return how.parts(name, matrix.outputs, matrix.depth)


def _group_on_chip(how: Quantization, matrix: Matrix) -> int:
    """A longer group is cut into several with the same scale."""
    return math.gcd(how.group, longest_group_in(matrix.depth, how.format))


def _out_of_joined_experts(matrix: Matrix) -> Recipe:
    """Newer files stack the experts, with each one's gate above its up projection."""
    parent, _, own = matrix.name.rpartition(".")
    if own == "down_proj":
        return Stored(matrix.name, (matrix.experts, matrix.outputs, matrix.depth))
    first = matrix.outputs if own == "up_proj" else 0
    shape = matrix.experts, 2 * matrix.outputs, matrix.depth
    index = slice(None), slice(first, first + matrix.outputs)
    return Stored(f"{parent}.gate_up_proj", shape, index=index)
