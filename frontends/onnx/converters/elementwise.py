"""Converters for the operations that work on each element by itself."""

import math
from collections.abc import Callable
from functools import partial, reduce

import numpy as np
from xdsl.ir import SSAValue

from ....dialects import graph
from ....dialects.common.elements import Element
from ..node import Converter, Node
from ..refusals import Unsupported
from ..values import Value, dtype_of, element_of, is_float, is_symbolic, shape_of
from . import float_remainder, integers
from .formula import Formula

_F32 = np.dtype(np.float32)
_I64 = np.dtype(np.int64)
_FLOAT_FORMULAS: dict[str, Callable[[Formula, Value], Value]] = {
    "Floor": Formula.floor,
    "Ceil": lambda f, x: f("neg", f.floor(f("neg", x))),
    "Log1p": Formula.log_one_plus,
    "Expm1": Formula.exp_minus_one,
    "Reciprocal": lambda f, x: f("div", 1, x),
    "Softplus": Formula.softplus,
    "Softsign": lambda f, x: f("div", x, f("add", f("abs", x), 1)),
    "Mish": lambda f, x: f("mul", x, f("tanh", f.softplus(x))),
    "Swish": lambda f, x: f("mul", x, f("sigmoid", f("mul", x, f.get("alpha", 1.0)))),
    "Elu": lambda f, x: f.elu(x, f.get("alpha", 1.0)),
    "Celu": lambda f, x: f.elu(x, f.get("alpha", 1.0), f.get("alpha", 1.0)),
    "Selu": lambda f, x: f("mul", f.elu(x, f.get("alpha", 1.6732632)), f.get("gamma", 1.050701)),
    "LeakyRelu": lambda f, x: f.leaky_relu(x, f.get("alpha", 0.01)),
    "HardSigmoid": lambda f, x: f.hard_sigmoid(x, f.get("alpha", 0.2), f.get("beta", 0.5)),
    "HardSwish": lambda f, x: f("mul", x, f.hard_sigmoid(x, 1 / 6, 0.5)),
    "ThresholdedRelu": lambda f, x: f("where", f("less", f.get("alpha", 1.0), x), x, 0),
    "Shrink": lambda f, x: f.shrink(x, f.get("lambd", 0.5), f.get("bias", 0.0)),
    "Tan": lambda f, x: f("div", f("sin", x), f("cos", x)),
    "Atan": Formula.arctangent,
    "Asin": Formula.arcsine,
    "Acos": Formula.arccosine,
    "Sinh": Formula.sinh,
    "Cosh": Formula.cosh,
    "Asinh": Formula.arsinh,
    "Acosh": Formula.arcosh,
    "Atanh": Formula.artanh,
}


def _of_floats(formula: Callable[[Formula, Value], Value], node: Node) -> Value:
    dtype = dtype_of(node[0])
    if not is_float(node[0]):
        raise Unsupported(f"it needs floats, not {dtype.name}")
    wide = node[0] if dtype == np.float64 else node.values.cast(node[0], _F32)
    return node.values.cast(formula(Formula(node), wide), dtype)


def _elementwise(function: str, node: Node) -> Value:
    return node.values.apply(function, *node.operands)


def _swapped(function: str, node: Node) -> Value:
    return node.values.apply(function, node[1], node[0])


def _variadic(function: str, node: Node) -> Value:
    return reduce(partial(node.values.apply, function), node.operands)


def _divide(node: Node) -> Value:
    if is_float(node[0]):
        return node.values.apply("div", node[0], node[1])
    return integers.divide(Formula(node), node[0], node[1])


def _modulo(node: Node) -> Value:
    arithmetic = float_remainder if is_float(node[0]) else integers
    function = arithmetic.remainder if node.attributes.choice("fmod", 0, 1) else arithmetic.modulo
    return function(Formula(node), node[0], node[1])


def _clip(node: Node) -> Value:
    """A bound that is left out is the lowest or the largest finite number."""
    f = Formula(node)
    x = node[0]
    lowest = largest = None
    if is_float(x):
        largest = (Element.F32 if node.opset < 11 else element_of(x)).float_limits.largest
        lowest = -largest
    for index, name, function, default in ((1, "min", "max", lowest), (2, "max", "min", largest)):
        bound = node.optional(index)
        if bound is None:
            bound = node.attributes.get(name, default)
        if bound is not None:
            x = f(function, x, bound)
    return x


def _integer_to_float_power(f: Formula, base: Value, exponent: Value) -> Value:
    values = f.values
    exponent = values.cast(exponent, _F32)
    is_whole = f("equal", f("round", exponent), exponent)
    # Every float past 2^24 is even, so these bounds keep the parity.
    whole = f("where", is_whole, f("max", f("min", exponent, 2**24), -(2**24)), 0)
    exact = integers.power(f, base, values.cast(whole, _I64))
    if not isinstance(is_whole, SSAValue) and is_whole.all():
        return exact
    is_root = f("equal", exponent, 0.5)
    root = integers.square_root(f, f("where", is_root, base, 0))
    fraction = f("where", f("max", is_whole, is_root), 0, exponent)
    rough = values.composite(graph.PowOp, [values.cast(base, _F32), fraction])
    # A power that is whole must not come out just below itself.
    rough = values.cast(f("mul", rough, 1 + 2**-21), dtype_of(base))
    return f("where", is_whole, exact, f("where", is_root, root, rough))


def _pow(node: Node) -> Value:
    values = node.values
    base = node[0]
    exponent = node[1]
    if not is_float(base) and not is_float(exponent):
        return integers.power(Formula(node), base, exponent)
    has_sizes = is_symbolic(base) or is_symbolic(exponent)
    if isinstance(base, np.ndarray) and isinstance(exponent, np.ndarray) and not has_sizes:
        return np.asarray(np.power(base.astype(np.float64), exponent), base.dtype)
    if not is_float(base):
        return _integer_to_float_power(Formula(node), base, exponent)
    if not isinstance(exponent, SSAValue) or not is_float(exponent):
        exponent = values.cast(exponent, _F32)
    return values.composite(graph.PowOp, [base, exponent])


def _gelu(node: Node) -> Value:
    form = "tanh" if node.attributes.choice("approximate", "none", "tanh") == "tanh" else "erf"
    return node.values.composite(graph.GeluOp, [node[0]], form=form)


def _is_infinite(node: Node) -> Value:
    f = Formula(node)
    x = node[0]
    above, below = (
        f("equal", x, infinity if f.get(f"detect_{name}", 1) else math.nan)
        for name, infinity in (("positive", math.inf), ("negative", -math.inf))
    )
    return f("max", above, below)


def _prelu(node: Node) -> Value:
    f = Formula(node)
    (x, slope) = node.operands
    # The product of a large positive integer could overflow, although it is dropped.
    negative = x if is_float(x) else f("min", x, 0)
    return f("where", f("less", x, 0), f("mul", negative, slope), x)


def _dropout(node: Node) -> list[Value]:
    node.attributes.ignore("ratio", "seed")  # They matter only in training.
    trains = node.optional(2) is not None and node.known(2).any()
    if trains and (node.optional(1) is None or node.known(1).any()):
        raise Unsupported("dropout in training mode is not supported")
    kept = np.ones((), bool if node.opset >= 10 else element_of(node[0]).dtype)
    return [node[0], node.values.broadcast(kept, shape_of(node[0]))]


_SAME_NAME = "Add Sub Mul Neg Abs Relu Round Exp Log Sqrt Erf Tanh Sigmoid Sin Cos Equal Less Where"

CONVERTERS: dict[str, Converter] = {
    **{name: partial(_elementwise, name.lower()) for name in _SAME_NAME.split()},
    **{name: partial(_of_floats, formula) for name, formula in _FLOAT_FORMULAS.items()},
    "And": partial(_elementwise, "min"),
    "Or": partial(_elementwise, "max"),
    "Xor": lambda node: Formula(node).negated(_elementwise("equal", node)),
    "Not": lambda node: Formula(node).negated(node[0]),
    "IsNaN": lambda node: Formula(node).negated(node.values.apply("equal", node[0], node[0])),
    "IsInf": _is_infinite,
    "LessOrEqual": partial(_elementwise, "less_equal"),
    "Greater": partial(_swapped, "less"),
    "GreaterOrEqual": partial(_swapped, "less_equal"),
    "Sum": partial(_variadic, "add"),
    "Mean": lambda node: Formula(node)("div", _variadic("add", node), len(node.inputs)),
    "Max": partial(_variadic, "max"),
    "Min": partial(_variadic, "min"),
    "Sign": lambda node: Formula(node).sign(node[0]),
    "Div": _divide,
    "Mod": _modulo,
    "Clip": _clip,
    "PRelu": _prelu,
    "Pow": _pow,
    "Gelu": _gelu,
    "Dropout": _dropout,
}
