"""Converters for the operations that work on each element by itself."""

import math
from collections.abc import Callable
from functools import partial, reduce

import numpy as np
from xdsl.ir import SSAValue

from ...dialects import graph, sizes
from ...errors import InputError
from .formula import Formula
from .node import Converter, Node
from .values import NeedsSizes, Value, element_of, known_sizes, shape_of

_F32, _I64 = np.dtype(np.float32), np.dtype(np.int64)
_FLOAT_FORMULAS: dict[str, Callable[[Formula, Value], Value]] = {
    "Floor": Formula.floor,
    "Ceil": lambda f, x: f("neg", f.floor(f("neg", x))),
    "Reciprocal": lambda f, x: f("div", 1, x),
    "Softplus": Formula.softplus,
    "Softsign": lambda f, x: f("div", x, f("add", f("abs", x), 1)),
    "Mish": lambda f, x: f("mul", x, f("tanh", f.softplus(x))),
    "Swish": lambda f, x: f("mul", x, f("sigmoid", f("mul", x, f.get("alpha", 1.0)))),
    "Elu": lambda f, x: f.elu(x, f.get("alpha", 1.0)),
    "Celu": lambda f, x: f.elu(x, f.get("alpha", 1.0), f.get("alpha", 1.0)),
    "Selu": lambda f, x: f("mul", f.elu(x, f.get("alpha", 1.6732632)), f.get("gamma", 1.050701)),
    "LeakyRelu": lambda f, x: f(
        "add", f("relu", x), f("mul", f("min", x, 0), f.get("alpha", 0.01))
    ),
    "HardSigmoid": lambda f, x: f.hard_sigmoid(x, f.get("alpha", 0.2), f.get("beta", 0.5)),
    "HardSwish": lambda f, x: f("mul", x, f.hard_sigmoid(x, 1 / 6, 0.5)),
    "ThresholdedRelu": lambda f, x: f("where", f("less", f.get("alpha", 1.0), x), x, 0),
    "Shrink": lambda f, x: f(
        "where",
        f("less", f.get("lambd", 0.5), f("abs", x)),
        f("sub", x, f("mul", f.sign(x), f.get("bias", 0.0))),
        0,
    ),
    "Tan": lambda f, x: f("div", f("sin", x), f("cos", x)),
    "Atan": Formula.arctangent,
    "Asin": lambda f, x: f.arctangent(
        f("div", x, f("sqrt", f("mul", f("sub", 1, x), f("add", x, 1))))
    ),
    "Acos": lambda f, x: f(
        "mul", f.arctangent(f("sqrt", f("div", f("sub", 1, x), f("add", x, 1)))), 2
    ),
    "Sinh": Formula.sinh,
    "Cosh": Formula.cosh,
    "Asinh": Formula.arsinh,
    "Acosh": Formula.arcosh,
    "Atanh": Formula.artanh,
}


def _of_floats(formula: Callable[[Formula, Value], Value], node: Node) -> Value:
    element, cast = element_of(node[0]), node.values.cast
    if not element.is_float:
        raise InputError(f"it needs floats, not {element}")
    return cast(formula(Formula(node), cast(node[0], _F32)), element.dtype)


def _elementwise(function: str, node: Node) -> Value:
    return node.values.apply(function, *node.operands)


def _swapped(function: str, node: Node) -> Value:
    return node.values.apply(function, node[1], node[0])


def _variadic(function: str, node: Node) -> Value:
    return reduce(partial(node.values.apply, function), node.operands)


def _is_known(*values: Value) -> bool:
    return not any(isinstance(value, SSAValue) for value in values)


def _divide(node: Node) -> Value:
    if element_of(node[0]).is_float or _is_known(node[0], node[1]):
        return node.values.apply("div", node[0], node[1])
    return Formula(node).quotient(node[0], node[1])


def _modulo(node: Node) -> Value:
    f, (a, b), like_c = Formula(node), node.operands, node.attributes.get("fmod", 0)
    if not isinstance(a, SSAValue) and not isinstance(b, SSAValue):
        if object in (a.dtype, b.dtype):
            return known_sizes(
                np.frompyfunc(_size_modulo, 2, 1)(a.astype(object), b.astype(object))
            )
        with np.errstate(all="ignore"):
            return np.asarray((np.fmod if like_c else np.mod)(a, b))
    if element_of(a).is_float:
        raise InputError("the vector unit has no exact remainder of floats")
    dtype, a, b = element_of(a).dtype, node.values.cast(a, _I64), node.values.cast(b, _I64)
    rest = f("sub", a, f("mul", f.quotient(a, b), b))
    if not like_c:
        rest = f("where", f("less", f("mul", f.sign(rest), f.sign(b)), 0), f("add", rest, b), rest)
    return node.values.cast(rest, dtype)


def _size_modulo(a: sizes.Size, b: sizes.Size) -> sizes.Size:
    if not (sizes.surely_at_most(0, a) and sizes.surely_at_most(1, b)):
        raise NeedsSizes("it takes the remainder of sizes that may be negative")
    return a - a // b * b


def _clip(node: Node) -> Value:
    x, f = node[0], Formula(node)
    for index, name, function in ((1, "min", "max"), (2, "max", "min")):
        bound = node.attributes.get(name, node.optional(index))
        x = x if bound is None else f(function, x, bound)
    return x


def _integer_power(f: Formula, base: Value, exponent: Value) -> Value:
    """By squaring. A negative exponent gives 0, unless the base is 1 or -1."""
    left, square = f("abs", f.values.cast(exponent, _I64)), base
    power, is_unit = np.ones((), element_of(base).dtype), f("equal", f("abs", base), 1)
    bits = int(left.max(initial=0)).bit_length() if isinstance(left, np.ndarray) else 5
    for bit in range(min(bits, 5)):
        # Beyond 31 only 0, 1 and -1 have a power that fits, and the lowest bit settles it.
        half = f.quotient(left, np.array(2)) if bit == 0 else _small_half(f, left)
        power = f("where", f("less", f("add", half, half), left), f("mul", power, square), power)
        left, square = f("min", half, 15), f("mul", square, square)
    vanishes = f("min", f("less", exponent, 0), f.negated(is_unit))
    return f("where", vanishes, 0, power)


def _small_half(f: Formula, count: Value) -> Value:
    return f.values.cast(f("mul", f.values.cast(count, _F32), 0.5), _I64)


def _pow(node: Node) -> Value:
    values, base, exponent = node.values, node[0], node[1]
    if (
        not isinstance(base, SSAValue)
        and not isinstance(exponent, SSAValue)
        and object not in (base.dtype, exponent.dtype)
    ):
        with np.errstate(all="ignore"):
            return np.asarray(np.power(base.astype(np.float64), exponent), base.dtype)
    if not element_of(base).is_float:
        f, whole = Formula(node), values.cast(exponent, _I64)
        exact = _integer_power(f, base, whole)
        if not element_of(exponent).is_float:
            return exact
        rough = values.composite(graph.PowOp, [values.cast(base, _F32), exponent])
        # A root that is whole must not come out just below itself.
        rough = values.cast(f("mul", rough, 1 + 2**-21), element_of(base).dtype)
        return f("where", f("equal", f("round", exponent), exponent), exact, rough)
    if not isinstance(exponent, SSAValue) or not element_of(exponent).is_float:
        exponent = values.cast(exponent, _F32)
    return values.composite(graph.PowOp, [base, exponent])


def _gelu(node: Node) -> Value:
    form = "tanh" if node.attributes.get("approximate", b"none") == b"tanh" else "erf"
    return node.values.composite(graph.GeluOp, [node[0]], form=form)


def _is_infinite(node: Node) -> Value:
    f, x = Formula(node), node[0]
    above, below = (
        f("equal", x, infinity if f.get(f"detect_{name}", 1) else math.nan)
        for name, infinity in (("positive", math.inf), ("negative", -math.inf))
    )
    return f("max", above, below)


def _prelu(node: Node) -> Value:
    f, (x, slope) = Formula(node), node.operands
    return f("where", f("less", x, 0), f("mul", x, slope), x)


def _dropout(node: Node) -> list[Value]:
    trains = node.optional(2) is not None and node.known(2).any()
    if trains and (node.optional(1) is None or node.known(1).any()):
        raise InputError("dropout in training mode is not supported")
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
