"""Arithmetic, comparisons, activations and their gradients, with NumPy's broadcasting.

A profile records no attributes, so each slope, bound or factor here stands for any other.
"""

import math
from functools import partial, reduce

from xdsl.ir import SSAValue

from ....dialects import graph
from ....dialects.common.elements import Element
from ....dialects.common.functions import FUNCTIONS
from ..kernel_builder import element_named
from .builder import Binary, Formula, Recipe, TaskBuilder, Ternary, Unary, element_of, shape_of

_FAST_GELU = 1.702
_GELU_LINEAR = 2 * math.sqrt(2 / math.pi)
_GELU_CUBIC = 0.044715 * _GELU_LINEAR


def _of_floats(count: int, formula: Formula) -> Recipe:
    return lambda b: b.outputs(formula(b, *map(b.floats, range(count))))


def _of_numbers(count: int, formula: Formula) -> Recipe:
    """Integers stay integers, unless another operand is a float."""

    def recipe(b: TaskBuilder) -> list[SSAValue]:
        operands = [b.input(index) for index in range(count)]
        elements = [element_of(x) for x in operands]
        common = max(elements, key=lambda element: (element.is_float, element.size_bytes))
        alike = [x if element_of(x).is_float else b.cast(x, common) for x in operands]
        return b.outputs(formula(b, *alike))

    return recipe


def _function(name: str) -> Recipe:
    def formula(b: TaskBuilder, *operands: SSAValue) -> SSAValue:
        if element_of(operands[0]) is Element.BOOL:
            return b.apply({"add": "max", "mul": "min"}.get(name, name), *operands)
        return b.apply(name, *operands)

    function = FUNCTIONS[name]
    return (_of_numbers if function.takes_integers else _of_floats)(function.arity, formula)


def _not(b: TaskBuilder, x: SSAValue) -> SSAValue:
    return b.apply("equal", x, 0)


def _floor(b: TaskBuilder, x: SSAValue) -> SSAValue:
    nearest = b.apply("round", x)
    return b.apply("where", b.apply("less", x, nearest), b.apply("sub", nearest, 1), nearest)


def _cast(b: TaskBuilder) -> list[SSAValue]:
    return b.outputs(b.input(0))


def _select(b: TaskBuilder) -> list[SSAValue]:
    return b.outputs(b.apply("where", b.cast(b.input(0), Element.BOOL), b.input(1), b.input(2)))


def _masked_fill(b: TaskBuilder) -> list[SSAValue]:
    return b.outputs(b.apply("where", b.cast(b.input(1), Element.BOOL), 0, b.input(0)))


def _add_all(b: TaskBuilder) -> list[SSAValue]:
    b.task.expect(len(b.task.inputs) > 1)
    return b.outputs(reduce(partial(b.apply, "add"), map(b.input, range(len(b.task.inputs)))))


def _triangle(b: TaskBuilder) -> list[SSAValue]:
    rows, columns = b.task.input(0, rank=2).shape[-2:]
    below = b.apply("less_equal", b.iota(columns), b.reshape(b.iota(rows), (rows, 1)))
    return b.outputs(b.apply("where", below, b.input(0), 0))


def _quantise(b: TaskBuilder) -> list[SSAValue]:
    scaled = b.apply("mul", b.floats(0), b.floats(1) if len(b.task.inputs) > 1 else 0.5)
    if b.task.has(2):
        scaled = b.apply("add", scaled, b.floats(2))
    return b.outputs(b.apply("min", b.apply("max", b.apply("round", scaled), -128), 127))


def _silu(b: TaskBuilder, x: SSAValue, factor: float = 1) -> SSAValue:
    return b.product(x, b.apply("sigmoid", x if factor == 1 else b.product(x, factor)))


def _gated_slope(b: TaskBuilder, gate: SSAValue, growth: SSAValue) -> SSAValue:
    """The derivative of x * sigmoid(g(x)), given sigmoid(g(x)) and x * g'(x)."""
    return b.product(gate, b.apply("add", b.product(growth, b.apply("sub", 1, gate)), 1))


def _silu_gradient(b: TaskBuilder, dy: SSAValue, x: SSAValue) -> SSAValue:
    return b.product(dy, _gated_slope(b, b.apply("sigmoid", x), x))


def _gelu_gradient(b: TaskBuilder, dy: SSAValue, x: SSAValue) -> SSAValue:
    square = b.product(x, x)

    def cubic(factor: float) -> SSAValue:
        return b.product(x, b.apply("add", b.product(square, factor), _GELU_LINEAR))

    gate = b.apply("sigmoid", cubic(_GELU_CUBIC))
    return b.product(dy, _gated_slope(b, gate, cubic(3 * _GELU_CUBIC)))


def _halves(b: TaskBuilder, x: SSAValue) -> tuple[SSAValue, SSAValue]:
    shape = shape_of(x)
    b.task.expect(bool(shape) and shape[-1] % 2 == 0)
    half = shape[-1] // 2
    return b.slice(x, len(shape) - 1, 0, half), b.slice(x, len(shape) - 1, half, half)


def _swiglu(b: TaskBuilder, x: SSAValue) -> SSAValue:
    gate, up = _halves(b, x)
    return b.product(_silu(b, gate), up)


def _geglu(b: TaskBuilder, x: SSAValue) -> SSAValue:
    gate, up = _halves(b, x)
    return b.product(b.composite(graph.GeluOp, gate, form="tanh"), up)


def _swiglu_gradient(b: TaskBuilder, dy: SSAValue, x: SSAValue) -> SSAValue:
    gate, up = _halves(b, x)
    parts = [_silu_gradient(b, b.product(dy, up), gate), b.product(dy, _silu(b, gate))]
    return b.concat([b.cast(part, element_of(x)) for part in parts], len(shape_of(x)) - 1)


def _rotated(b: TaskBuilder, x: SSAValue, cos: SSAValue, sin: SSAValue) -> SSAValue:
    """A rotary embedding. Its gradient is the opposite rotation, which is the same work."""
    return b.composite(graph.RopeOp, x, _halves(b, cos)[0], _halves(b, sin)[0])


def _rotate_queries_and_keys(b: TaskBuilder) -> list[SSAValue]:
    query, key, cos, sin = map(b.floats, range(4))
    return [_rotated(b, query, cos, sin), _rotated(b, key, cos, sin)]


def _bias_add(b: TaskBuilder) -> list[SSAValue]:
    x = b.task.input(0, rank=1)
    channels = b.task.input(1).count
    trailing = 0 if x.shape[-1] == channels else len(x.shape) - 2
    return b.outputs(b.apply("add", b.input(0), b.input(1, (channels, *[1] * trailing))))


def _range(b: TaskBuilder) -> list[SSAValue]:
    result = b.task.output()
    positions = b.cast(b.iota(result.count), element_named(result.dtype))
    return b.outputs(b.apply("add", b.product(positions, 2), 1))


_OF_ONE_NUMBER: dict[str, Unary] = {
    "adds": lambda b, x: b.apply("add", x, 2),
    "muls": lambda b, x: b.product(x, 3),
    "square": lambda b, x: b.product(x, x),
    "logical_not": _not,
}
_OF_TWO_NUMBERS: dict[str, Binary] = {
    "axpy": lambda b, x, y: b.apply("add", x, b.product(y, 3)),
    "greater": lambda b, x, y: b.apply("less", y, x),
    "greater_equal": lambda b, x, y: b.apply("less_equal", y, x),
    "not_equal": lambda b, x, y: _not(b, b.apply("equal", x, y)),
}
_OF_THREE_NUMBERS: dict[str, Ternary] = {
    "clip_by_value": lambda b, x, low, high: b.apply("min", b.apply("max", x, low), high),
}
_OF_ONE_FLOAT: dict[str, Unary] = {
    "reciprocal": lambda b, x: b.apply("div", 1, x),
    "rsqrt": lambda b, x: b.apply("div", 1, b.apply("sqrt", x)),
    "floor": _floor,
    "gelu": lambda b, x: b.composite(graph.GeluOp, x, form="tanh"),
    "fast_gelu": partial(_silu, factor=_FAST_GELU),
    "silu": _silu,
    "swiglu": _swiglu,
    "geglu": _geglu,
    "relu6": lambda b, x: b.apply("min", b.apply("relu", x), 6),
    "leaky_relu": lambda b, x: b.apply("max", x, b.product(x, 0.01)),
    "softplus": lambda b, x: b.apply("log", b.apply("add", b.apply("exp", x), 1)),
}
_OF_TWO_FLOATS: dict[str, Binary] = {
    "floor_div": lambda b, x, y: _floor(b, b.apply("div", x, y)),
    "pow": lambda b, x, y: b.composite(graph.PowOp, x, y),
    "relu_grad": lambda b, dy, x: b.apply("where", b.apply("less", 0, x), dy, 0),
    "leaky_relu_grad": lambda b, dy, x: b.apply(
        "where", b.apply("less", 0, x), dy, b.product(dy, 0.01)
    ),
    "sigmoid_grad": lambda b, y, dy: b.product(dy, y, b.apply("sub", 1, y)),
    "tanh_grad": lambda b, y, dy: b.product(dy, b.apply("sub", 1, b.product(y, y))),
    "gelu_grad": _gelu_gradient,
    "fast_gelu_grad": lambda b, dy, x: _silu_gradient(b, dy, b.product(x, _FAST_GELU)),
    "silu_grad": _silu_gradient,
    "swiglu_grad": _swiglu_gradient,
}
_OF_THREE_FLOATS: dict[str, Ternary] = {
    "lerp": lambda b, x, y, t: b.apply("add", x, b.product(b.apply("sub", y, x), t)),
    "addcmul": lambda b, x, y, z: b.apply("add", x, b.product(y, z, 0.5)),
    "addcdiv": lambda b, x, y, z: b.apply("add", x, b.product(b.apply("div", y, z), 0.5)),
    "rope": _rotated,
    "rope_grad": _rotated,
}

RECIPES: dict[str, Recipe] = {
    **{name: _function(name) for name in FUNCTIONS if name not in ("max", "min", "where")},
    **{name: _of_numbers(1, formula) for name, formula in _OF_ONE_NUMBER.items()},
    **{name: _of_numbers(2, formula) for name, formula in _OF_TWO_NUMBERS.items()},
    **{name: _of_numbers(3, formula) for name, formula in _OF_THREE_NUMBERS.items()},
    **{name: _of_floats(1, formula) for name, formula in _OF_ONE_FLOAT.items()},
    **{name: _of_floats(2, formula) for name, formula in _OF_TWO_FLOATS.items()},
    **{name: _of_floats(3, formula) for name, formula in _OF_THREE_FLOATS.items()},
    "maximum": _function("max"),
    "minimum": _function("min"),
    "logical_or": _function("max"),
    "logical_and": _function("min"),
    "cast": _cast,
    "select": _select,
    "masked_fill": _masked_fill,
    "add_n": _add_all,
    "bias_add": _bias_add,
    "tril": _triangle,
    "triu": _triangle,
    "quantize": _quantise,
    "range": _range,
    "apply_rotary_pos_emb": _rotate_queries_and_keys,
}
