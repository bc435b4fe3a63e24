"""Seeded random graphs of a few operations, whose values stay well conditioned."""

import math
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np
from xdsl.ir import SSAValue

from ...dialects.common import sizes
from ...dialects.graph.builder import shape_of
from ...frontends.building import ModelBuilder
from .case import Case
from .kernels import random_weight

_SIZES = (1, 3, 8, 17, 33, 64, 65, 100, 129, 257, 1025)
_MAX_ELEMENTS = 50_000
_UNARY = ("neg", "abs", "relu", "tanh", "sigmoid", "erf", "sin", "cos")
_BINARY = ("add", "sub", "mul", "max", "min")
_Choice = TypeVar("_Choice")


def _shape(x: SSAValue) -> list[int]:
    return [sizes.evaluate(size, {}) for size in shape_of(x)]


class _RandomGraph:
    def __init__(self, seed: int):
        self.random = np.random.default_rng(seed)
        self.build = ModelBuilder()
        self.operands = 0

    def pick(self, choices: Sequence[_Choice]) -> _Choice:
        return choices[int(self.random.integers(len(choices)))]

    def input(self, shape: Sequence[int]) -> SSAValue:
        self.operands += 1
        return self.build.input(f"x{self.operands}", "f32", shape)

    def partner(self, x: SSAValue) -> SSAValue:
        """A new input that broadcasts to x."""
        return self.input([size if self.random.random() < 0.7 else 1 for size in _shape(x)])

    def first(self) -> SSAValue:
        while True:
            shape = [self.pick(_SIZES) for _ in range(self.pick((2, 2, 3)))]
            if 64 <= math.prod(shape) <= _MAX_ELEMENTS:
                return self.input(shape)

    def unary(self, x: SSAValue) -> SSAValue:
        return self.build.apply(self.pick(_UNARY), x)

    def binary(self, x: SSAValue) -> SSAValue:
        operands = [x, self.partner(x)][:: self.pick((1, -1))]
        return self.build.apply(self.pick(_BINARY), *operands)

    def with_number(self, x: SSAValue) -> SSAValue:
        return self.build.apply(self.pick((*_BINARY, "div")), x, self.pick((-1.0, 0.5, 1.0, 3.0)))

    def choice(self, x: SSAValue) -> SSAValue:
        # The condition compares inputs, so that rounding cannot turn it.
        condition = self.build.apply(self.pick(("less", "less_equal")), self.partner(x), 0.25)
        return self.build.apply("where", condition, x, self.partner(x))

    def reduction(self, x: SSAValue) -> SSAValue:
        axis = self.pick(range(len(_shape(x))))
        kind = self.pick(("sum", "max", "min"))
        reduced = self.build.reduce(kind, x, axis)
        if kind == "sum":
            reduced = self.build.apply("div", reduced, float(_shape(x)[axis]))
        return self.build.apply("sub", x, reduced)

    def softmax(self, x: SSAValue) -> SSAValue:
        return self.build.softmax(x, self.pick(range(len(_shape(x)))))

    def matmul(self, x: SSAValue) -> SSAValue:
        *rows, depth = _shape(x)
        columns = self.pick(
            [n for n in _SIZES if n * max(math.prod(rows), depth) <= _MAX_ELEMENTS] or [1]
        )
        self.operands += 1
        return self.build.matmul(
            x, random_weight(self.build, f"w{self.operands}", "f32", depth, columns)
        )

    def transpose(self, x: SSAValue) -> SSAValue:
        return self.build.transpose(x, self.random.permutation(len(_shape(x))).tolist())

    def rotation(self, x: SSAValue) -> SSAValue:
        axis = int(np.argmax(_shape(x)))
        size = _shape(x)[axis]
        cut = size // 3
        if not cut:
            return self.unary(x)
        parts = [self.build.slice(x, axis, cut, size - cut), self.build.slice(x, axis, 0, cut)]
        return self.build.concat(parts, axis)


def random_case(seed: int) -> Case:
    graph = _RandomGraph(seed)
    steps: list[Callable[[SSAValue], SSAValue]] = [
        *(graph.unary, graph.binary, graph.binary, graph.with_number, graph.choice),
        *(
            graph.reduction,
            graph.softmax,
            graph.matmul,
            graph.matmul,
            graph.transpose,
            graph.rotation,
        ),
    ]
    values = [graph.first()]
    for _ in range(graph.pick(range(3, 8))):
        values.append(graph.pick(steps)(values[-1]))
    return Case(f"random {seed}", graph.build.finish(y=values[-1], inner=graph.pick(values[1:-1])))
