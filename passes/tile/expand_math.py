from collections.abc import Callable, Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from ...dialects import tile
from ...dialects.elements import Element
from ...dialects.tile import TileType
from ..editing import erase, inserter_before, replace_by

# Fitted by benchmarks/fit_transcendentals.py. Each is x P(x^2) / Q(x^2), highest power first.
ERF_LIMIT = 3.918
ERF_P = (0.05377495, 7.486522, 99.155, 1386.9293, 5009.3765, 29656.932)
ERF_Q = (1.0, 30.589878, 393.80383, 3001.057, 13200.353, 26282.771)
TANH_LIMIT = 8.999
TANH_P = (0.017172955, 26.50157, 4495.042, 172069.2, 1.2859196e06)
TANH_Q = (1.0, 422.50568, 33275.707, 600708.9, 1.2859196e06)

# 1 + erf(x) is 2 / (1 + exp(x P(x^2))).
LOGISTIC_LIMIT = 4.0
LOGISTIC_P = (
    -3.1790083e-07,
    1.197111e-05,
    -0.00017942385,
    0.0012514363,
    0.00036877007,
    -0.20553097,
    -2.2567594,
)


class _Sequence:
    def __init__(self, op: tile.ElementwiseOp):
        self.insert, self.location, self.shape = inserter_before(op), op.location, op.type.shape

    def emit(self, op: Operation) -> SSAValue:
        op.location = self.location
        self.insert(op)
        return op.results[0]

    def cast(self, x: SSAValue, element: Element) -> SSAValue:
        type = TileType.of(element, self.shape)
        return x if x.type == type else self.emit(tile.CastOp([x], type))

    def __call__(self, function: str, *operands: SSAValue | float) -> SSAValue:
        scalar = TileType.of(Element.F32, (1, 1))
        values = [
            x if isinstance(x, SSAValue) else self.emit(tile.SplatOp(x, scalar)) for x in operands
        ]
        return self.emit(tile.ELEMENTWISE[function](values, TileType.of(Element.F32, self.shape)))


def _polynomial(f: _Sequence, x: SSAValue, coefficients: Sequence[float]) -> SSAValue:
    first, second, *rest = coefficients
    total = f("add", x if first == 1 else f("mul", x, first), second)
    for coefficient in rest:
        total = f("add", f("mul", total, x), coefficient)
    return total


def _odd_rational(
    f: _Sequence, x: SSAValue, limit: float, top: Sequence[float], bottom: Sequence[float]
) -> SSAValue:
    x = f("max", f("min", x, limit), -limit)
    square = f("mul", x, x)
    return f("div", f("mul", _polynomial(f, square, top), x), _polynomial(f, square, bottom))


def _one_plus_erf(f: _Sequence, x: SSAValue) -> SSAValue:
    exponent = f("mul", _polynomial(f, f("min", f("mul", x, x), LOGISTIC_LIMIT**2), LOGISTIC_P), x)
    return f("div", 2.0, f("add", f("exp", exponent), 1.0))


def _adds_one(erf: tile.ElementwiseOp) -> tile.ElementwiseOp | None:
    """The only user of an erf, if it adds 1."""
    user = erf.result.get_user_of_unique_use()
    if erf.FUNCTION == "erf" and isinstance(user, tile.ElementwiseOp) and user.FUNCTION == "add":
        ones = [
            x for x in user.operands if isinstance(x.owner, tile.SplatOp) and x.owner.number == 1
        ]
        return user if ones and user.type == erf.type else None
    return None


_EXPANSIONS: dict[str, Callable[[_Sequence, SSAValue], SSAValue]] = {
    "erf": lambda f, x: _odd_rational(f, x, ERF_LIMIT, ERF_P, ERF_Q),
    "tanh": lambda f, x: _odd_rational(f, x, TANH_LIMIT, TANH_P, TANH_Q),
    "sigmoid": lambda f, x: f("div", 1.0, f("add", f("exp", f("neg", x)), 1.0)),
}


@dataclass(frozen=True)
class ExpandMathPass(ModulePass):
    """Spell out the functions that the vector unit has no instruction for, in f32.

        %y = tile.sigmoid %x   ->   neg, exp, add 1, div

    `erf` and `tanh` become rational functions of a clamped argument. `1 + erf`, which is all that
    a GELU needs, has a shorter sequence of its own.
    """

    name = "tile-expand-math"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for inner in list(op.walk()):
            if isinstance(inner, tile.ElementwiseOp) and inner.FUNCTION in _EXPANSIONS:
                f = _Sequence(inner)
                x = f.cast(inner.operands[0], Element.F32)
                if (plus_one := _adds_one(inner)) is not None:
                    replace_by(plus_one, f.cast(_one_plus_erf(f, x), inner.type.element))
                    erase(inner)
                else:
                    replace_by(inner, f.cast(_EXPANSIONS[inner.FUNCTION](f, x), inner.type.element))
