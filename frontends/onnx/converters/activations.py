"""The activations that recurrent layers and fused operations name in an attribute."""

from collections.abc import Sequence

from ....errors import InputError
from ..values import Value
from .formula import Formula

DEFAULT_PARAMETERS: dict[str, tuple[float, ...]] = {
    "relu": (),
    "tanh": (),
    "sigmoid": (),
    "softsign": (),
    "softplus": (),
    "hardswish": (),
    "affine": (1.0, 0.0),
    "leakyrelu": (0.01,),
    "thresholdedrelu": (1.0,),
    "scaledtanh": (1.0, 1.0),
    "hardsigmoid": (0.2, 0.5),
    "elu": (1.0,),
    "clip": (-float("inf"), float("inf")),
}
"""By the name in lower case."""


def activate(f: Formula, name: str, parameters: Sequence[float], x: Value) -> Value:
    match name, *parameters:
        case ["relu" | "tanh" | "sigmoid"]:
            return f(name, x)
        case ["softsign"]:
            return f("div", x, f("add", f("abs", x), 1))
        case ["softplus"]:
            return f.softplus(x)
        case ["hardswish"]:
            return f("mul", x, f.hard_sigmoid(x, 1 / 6, 0.5))
        case ["affine", float(alpha), float(beta)]:
            return f("add", f("mul", x, alpha), beta)
        case ["leakyrelu", float(alpha)]:
            return f.leaky_relu(x, alpha)
        case ["thresholdedrelu", float(alpha)]:
            return f("where", f("less", alpha, x), x, 0)
        case ["scaledtanh", float(alpha), float(beta)]:
            return f("mul", f("tanh", f("mul", x, beta)), alpha)
        case ["hardsigmoid", float(alpha), float(beta)]:
            return f.hard_sigmoid(x, alpha, beta)
        case ["elu", float(alpha)]:
            return f.elu(x, alpha)
        case ["clip", float(low), float(high)]:
            return f("min", f("max", x, low), high)
        case _:
            raise InputError(f"its activation {name} cannot take the parameters {list(parameters)}")
