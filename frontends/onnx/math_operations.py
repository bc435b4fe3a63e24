"""Converters for the operations that compute."""

from collections.abc import Sequence
from functools import partial, reduce

import numpy as np
from xdsl.ir import SSAValue

from ...dialects import graph, sizes
from ...dialects.elements import Element
from ...dialects.graph.primitives import Setting, broadcast_shape
from ...dialects.model import TensorType
from ...errors import InputError
from .node import Converter, Node, wrap_axis
from .values import Value, element_of, shape_of


def _like(x: Value, number: float) -> Value:
    return np.array(number, element_of(x).dtype)


def _composite(
    node: Node, kind: type[graph.GraphOp], operands: Sequence[Value], **settings: Setting
) -> Value:
    tensors = [node.values.tensor(operand) for operand in node.values.align(operands)]
    type = TensorType.of(
        element_of(tensors[0]), broadcast_shape([shape_of(t) for t in tensors]) or ()
    )
    return node.values.build.add(kind(tensors, type, **settings))


def _elementwise(function: str, node: Node) -> Value:
    return node.values.apply(function, *node.operands)


def _swapped(function: str, node: Node) -> Value:
    return node.values.apply(function, node[1], node[0])


def _variadic(function: str, node: Node) -> Value:
    return reduce(partial(node.values.apply, function), node.operands)


def _not(node: Node, x: Value) -> Value:
    return node.values.apply("equal", x, np.array(False))


def _clip(node: Node) -> Value:
    x = node[0]
    for index, name, function in ((1, "min", "max"), (2, "max", "min")):
        bound = _like(x, node.attributes[name]) if name in node.attributes else node.optional(index)
        x = x if bound is None else node.values.apply(function, x, bound)
    return x


def _leaky_relu(node: Node) -> Value:
    x, f = node.values.tensor(node[0]), node.values.build.apply
    return f("add", f("relu", x), f("mul", f("min", x, 0.0), node.attributes.get("alpha", 0.01)))


def _pow(node: Node) -> Value:
    base, exponent = node[0], node[1]
    if (
        not isinstance(base, SSAValue)
        and not isinstance(exponent, SSAValue)
        and object not in (base.dtype, exponent.dtype)
    ):
        with np.errstate(all="ignore"):
            return np.asarray(np.power(base.astype(np.float64), exponent), base.dtype)
    if not isinstance(exponent, SSAValue) or not element_of(exponent).is_float:
        exponent = node.values.cast(exponent, Element.F32.dtype)
    return _composite(node, graph.PowOp, [base, exponent])


def _reduce(kind: str, node: Node) -> Value:
    shape, axes = shape_of(node[0]), node.integers(1, "axes")
    if not axes and node.attributes.get("noop_with_empty_axes"):
        return node[0]
    reduced = {wrap_axis(axis, len(shape)) for axis in axes or range(len(shape))}
    result = node.values.reduce(kind, node[0], list(reduced))
    if node.attributes.get("keepdims", 1):
        return result
    return node.values.reshape(
        result, [size for axis, size in enumerate(shape) if axis not in reduced]
    )


def _softmax(node: Node) -> Value:
    if node.opset >= 13:
        return _composite(node, graph.SoftmaxOp, [node[0]], axis=node.axis(-1))
    shape, axis = shape_of(node[0]), node.axis(1)
    rows = node.values.reshape(node[0], [*shape[:axis], sizes.product(shape[axis:])])
    return node.values.reshape(_composite(node, graph.SoftmaxOp, [rows], axis=axis), shape)


def _norm(kind: type[graph.GraphOp], node: Node) -> Value:
    values, shape, axis = node.values, shape_of(node[0]), node.axis(-1)
    operands = values.align([x for x in node.inputs if x is not None])
    if axis < len(shape) - 1:
        whole = [
            values.broadcast(x, (*shape_of(x)[: axis - len(shape)], *shape[axis:]))
            for x in operands
        ]
        operands = [
            values.reshape(x, [*shape_of(x)[: axis - len(shape)], sizes.product(shape[axis:])])
            for x in whole
        ]
    result = _composite(node, kind, operands, epsilon=float(node.attributes.get("epsilon", 1e-5)))
    return values.reshape(result, shape) if axis < len(shape) - 1 else result


def multiply(node: Node, a: Value, b: Value) -> Value:
    values, left, right = node.values, shape_of(a), shape_of(b)
    if not left or not right:
        raise InputError("it cannot multiply a scalar")
    if not element_of(a).is_float and element_of(a) is not Element.I8:
        raise InputError(f"the cube cannot multiply {element_of(a)} matrices")
    a, b = values.align(
        [
            a if left[1:] else values.reshape(a, [1, *left]),
            b if right[1:] else values.reshape(b, [*right, 1]),
        ],
        skip=2,
    )
    depth = values.agree(shape_of(a)[-1], shape_of(b)[-2])
    a, b = (
        values.resize(a, len(shape_of(a)) - 1, depth),
        values.resize(b, len(shape_of(b)) - 2, depth),
    )
    product = values.build.matmul(values.tensor(a), values.tensor(b))
    *batch, rows, columns = shape_of(product)
    return values.reshape(
        product, [*batch, *([rows] if left[1:] else []), *([columns] if right[1:] else [])]
    )


def _gemm(node: Node) -> Value:
    values, get = node.values, node.attributes.get
    a, b = (
        values.transpose(node[i], [1, 0]) if get(key) else node[i]
        for i, key in enumerate(("transA", "transB"))
    )

    def scaled(x: Value, factor: float) -> Value:
        return x if factor == 1 else values.build.apply("mul", values.tensor(x), factor)

    result, addend = scaled(multiply(node, a, b), get("alpha", 1.0)), node.optional(2)
    if addend is None or get("beta", 1.0) == 0:
        return result
    return values.apply("add", result, scaled(addend, get("beta", 1.0)))


def _gelu(node: Node) -> Value:
    form = "tanh" if node.attributes.get("approximate", b"none") == b"tanh" else "erf"
    return _composite(node, graph.GeluOp, [node[0]], form=form)


_SAME_NAME = (
    "Add",
    "Sub",
    "Mul",
    "Div",
    "Neg",
    "Abs",
    "Relu",
    "Round",
    "Exp",
    "Log",
    "Sqrt",
    "Erf",
    "Tanh",
    "Sigmoid",
    "Sin",
    "Cos",
    "Equal",
    "Less",
    "Where",
)

CONVERTERS: dict[str, Converter] = {
    **{name: partial(_elementwise, name.lower()) for name in _SAME_NAME},
    **{f"Reduce{kind}": partial(_reduce, kind.lower()) for kind in ("Sum", "Mean", "Max", "Min")},
    "And": partial(_elementwise, "min"),
    "Or": partial(_elementwise, "max"),
    "Not": lambda node: _not(node, node[0]),
    "IsNaN": lambda node: _not(node, node.values.apply("equal", node[0], node[0])),
    "LessOrEqual": partial(_elementwise, "less_equal"),
    "Greater": partial(_swapped, "less"),
    "GreaterOrEqual": partial(_swapped, "less_equal"),
    "Sum": partial(_variadic, "add"),
    "Max": partial(_variadic, "max"),
    "Min": partial(_variadic, "min"),
    "Reciprocal": lambda node: node.values.apply("div", _like(node[0], 1), node[0]),
    "Clip": _clip,
    "LeakyRelu": _leaky_relu,
    "Pow": _pow,
    "Gelu": _gelu,
    "Softmax": _softmax,
    "LayerNormalization": partial(_norm, graph.LayerNormOp),
    "RMSNormalization": partial(_norm, graph.RmsNormOp),
    "MatMul": lambda node: multiply(node, node[0], node[1]),
    "Gemm": _gemm,
}
