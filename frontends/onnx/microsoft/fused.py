"""Converters for activations, alone or fused with a bias, a matmul or a convolution."""

from collections.abc import Sequence
from functools import partial

from ....dialects import graph
from ..converters.activations import DEFAULT_PARAMETERS, activate
from ..converters.contractions import gemm, multiply
from ..converters.formula import Formula
from ..converters.images import convolution
from ..node import Converter, Node
from ..values import Value, shape_of

_ACTIVATIONS = ("Relu", "Tanh", "Sigmoid", "LeakyRelu", "HardSigmoid", "HardSwish", "Clip")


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
    count = len(DEFAULT_PARAMETERS[name.lower()])
    return activate(Formula(node), name.lower(), parameters[:count], x)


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
