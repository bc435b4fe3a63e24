"""Converters for activations, alone or fused with a bias, a matmul or a convolution."""

from collections.abc import Callable, Sequence
from functools import partial

from ....dialects import graph
from ..contractions import gemm, multiply
from ..formula import Formula
from ..images import convolution
from ..node import Converter, Node
from ..values import Value, shape_of

_ACTIVATIONS: dict[str, Callable[..., Value]] = {
    "Relu": lambda f, x: f("relu", x),
    "Tanh": lambda f, x: f("tanh", x),
    "Sigmoid": lambda f, x: f("sigmoid", x),
    "LeakyRelu": Formula.leaky_relu,
    "HardSigmoid": Formula.hard_sigmoid,
    "HardSwish": lambda f, x: f("mul", x, f.hard_sigmoid(x, 1 / 6, 0.5)),
    "Clip": lambda f, x, low, high: f("min", f("max", x, low), high),
}
_PARAMETER_COUNTS = {"LeakyRelu": 1, "HardSigmoid": 2, "Clip": 2}


def _gelu(form: str, node: Node) -> Value:
    x = node[0] if node.optional(1) is None else node.values.apply("add", node[0], node[1])
    return node.values.composite(graph.GeluOp, [x], form=form)


def _quick_gelu(node: Node) -> Value:
    f = Formula(node)
    return f("mul", node[0], f("sigmoid", f("mul", node[0], f.get("alpha", 1.702))))


def _activated(node: Node, x: Value, parameters: Sequence[float]) -> Value:
    name = node.attributes.choice("activation", "", *_ACTIVATIONS)
    if not name:
        return x
    return _ACTIVATIONS[name](Formula(node), x, *parameters[: _PARAMETER_COUNTS.get(name, 0)])


def _fused_convolution(node: Node) -> Value:
    result = convolution(node)
    if (residual := node.optional(3)) is not None:
        result = node.values.apply("add", result, residual)
    return _activated(node, result, node.attributes.get("activation_params", ()))


def _fused_gemm(node: Node) -> Value:
    parameters = [node.attributes.get(f"activation_{name}", 0.0) for name in ("alpha", "beta")]
    return _activated(node, gemm(node), parameters)


def _fused_matmul(node: Node) -> Value:
    f = Formula(node)

    def operand(index: int, name: str) -> Value:
        x = node[index]
        order = list(range(len(shape_of(x))))
        if f.get(f"transBatch{name}") and len(order) > 2:
            order.insert(-1, order.pop(0))
        if f.get(f"trans{name}") and len(order) > 1:
            order[-2:] = order[:-3:-1]
        return node.values.transpose(x, order)

    return f("mul", multiply(node, operand(0, "A"), operand(1, "B")), f.get("alpha", 1.0))


CONVERTERS: dict[str, Converter] = {
    "Gelu": partial(_gelu, "erf"),
    "BiasGelu": partial(_gelu, "erf"),
    "FastGelu": partial(_gelu, "tanh"),
    "QuickGelu": _quick_gelu,
    "FusedConv": _fused_convolution,
    "FusedGemm": _fused_gemm,
    "FusedMatMul": _fused_matmul,
}
