"""The elementwise functions that the graph and tile dialects both have."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, TypeVar

import numpy as np
from xdsl.irdl import IRDLOperation, irdl_op_definition

from .elements import Array, Element

REDUCTIONS = {"sum": "add", "max": "max", "min": "min"}
"""Each kind of reduction, and the function that joins two of its partial results."""
ATOMICS = ("add", "max", "min")
"""The functions by which a store can join its values with those in memory."""
ATOMIC_ELEMENTS = (Element.F16, Element.BF16, Element.F32, Element.I32)


def reduction_identity(kind: str, element: Element) -> float:
    """What reducing nothing gives."""
    if kind == "sum":
        return 0.0
    if element.is_float:
        return -math.inf if kind == "max" else math.inf
    if element is Element.BOOL:
        return float(kind == "min")
    limits = np.iinfo(np.int32 if element is Element.I64 else element.dtype)
    return float(limits.min if kind == "max" else limits.max)


@dataclass(frozen=True)
class Function:
    arity: int
    summary: str
    reference: Callable[..., Any]
    takes_integers: bool = False
    is_comparison: bool = False


def _erf(x: Array) -> Array:
    return np.vectorize(math.erf, otypes=[np.float64])(x)


def _relu(x: Array) -> Array:
    return np.maximum(x, 0)


def _sigmoid(x: Array) -> Array:
    return 1 / (1 + np.exp(-x))


FUNCTIONS = {
    "add": Function(2, "a + b", np.add, True),
    "sub": Function(2, "a - b", np.subtract, True),
    "mul": Function(2, "a * b", np.multiply, True),
    "div": Function(2, "a / b", np.divide),
    "max": Function(2, "The larger of a and b; NaN if either is", np.maximum, True),
    "min": Function(2, "The smaller of a and b; NaN if either is", np.minimum, True),
    "neg": Function(1, "-a", np.negative, True),
    "abs": Function(1, "The magnitude of a", np.abs, True),
    "relu": Function(1, "The larger of a and 0", _relu, True),
    "round": Function(1, "The whole number nearest to a; the even one at a tie", np.rint),
    "exp": Function(1, "e to the power a", np.exp),
    "log": Function(1, "The natural logarithm of a", np.log),
    "sqrt": Function(1, "The square root of a", np.sqrt),
    "erf": Function(1, "The Gauss error function of a", _erf),
    "tanh": Function(1, "The hyperbolic tangent of a", np.tanh),
    "sigmoid": Function(1, "1 / (1 + exp(-a))", _sigmoid),
    "sin": Function(1, "The sine of a", np.sin),
    "cos": Function(1, "The cosine of a", np.cos),
    "equal": Function(2, "Whether a == b", np.equal, True, True),
    "less": Function(2, "Whether a < b", np.less, True, True),
    "less_equal": Function(2, "Whether a <= b", np.less_equal, True, True),
    "where": Function(3, "b where a holds, else c", np.where, True),
}

_Op = TypeVar("_Op", bound=IRDLOperation)


def define_operations(dialect: str, base: type[_Op], type_text: str) -> dict[str, type[_Op]]:
    """One subclass of `base` for each function, such as `graph.AddOp` named `graph.add`."""
    classes: dict[str, type[_Op]] = {}
    for name, function in FUNCTIONS.items():
        operands = ", ".join(("%a", "%b", "%c")[: function.arity])
        namespace = {
            "name": f"{dialect}.{name}",
            "FUNCTION": name,
            "__annotations__": {"FUNCTION": ClassVar[str]},
            "__module__": base.__module__,
            "__doc__": f"{function.summary}.\n\n    %y = {dialect}.{name} {operands} : {type_text}",
        }
        subclass: Any = type(f"{name.title().replace('_', '')}Op", (base,), namespace)
        classes[name] = irdl_op_definition(subclass)
    return classes
