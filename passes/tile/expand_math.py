import math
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

# The normal distribution's tail beyond a is exp(P(a)).
TAIL_LIMIT = 7.0
TAIL_P = (
    2.1086114e-05,
    -0.0005163459,
    0.0055432217,
    -0.0369277,
    -0.31807166,
    -0.7979251,
    -0.6931455,
)

_SINE_P = tuple((-1) ** n / math.factorial(2 * n + 1) for n in range(6, -1, -1))
_PI_PARTS = (3.125, 0.0164794921875, 0.00011157989501953125, 1.581507273584748e-06)
"""The first three have 8 bits, so their products with up to 2^15 turns are exact."""
_ROUNDER = 1.5 * 2**23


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


def _without_factor(x: SSAValue) -> tuple[SSAValue, float]:
    """x as a tile times a number."""
    op = x.owner
    if isinstance(op, tile.ElementwiseOp) and op.FUNCTION in ("mul", "div"):
        for rest, other in (op.operands, op.operands[::-1])[: 2 if op.FUNCTION == "mul" else 1]:
            if (
                isinstance(splat := other.owner, tile.SplatOp)
                and rest.type == x.type
                and 2**-4 <= splat.number <= 2**4
            ):
                return rest, splat.number if op.FUNCTION == "mul" else 1 / splat.number
    return x, 1.0


def _one_plus_erf(f: _Sequence, x: SSAValue) -> SSAValue:
    exponent = f("mul", _polynomial(f, f("min", f("mul", x, x), LOGISTIC_LIMIT**2), LOGISTIC_P), x)
    return f("div", 2.0, f("add", f("exp", exponent), 1.0))


def _sine(f: _Sequence, x: SSAValue, phase: float) -> SSAValue:
    """sin(x + phase * pi), from what is left of x after its nearest multiple of pi."""

    def nearest(y: SSAValue) -> SSAValue:
        return f("sub", f("add", y, _ROUNDER), _ROUNDER)

    turns = nearest(f("add", f("mul", x, 1 / math.pi), phase))
    multiple = f("sub", turns, phase)
    for part in _PI_PARTS:
        x = f("sub", x, f("mul", multiple, part))
    is_odd = f("sub", turns, f("mul", nearest(f("sub", f("mul", turns, 0.5), 0.25)), 2.0))
    x = f("max", f("min", f("mul", x, f("add", f("mul", is_odd, -2.0), 1.0)), 2.0), -2.0)
    return f("mul", _polynomial(f, f("mul", x, x), _SINE_P), x)


def _gelu(f: _Sequence, x: SSAValue) -> SSAValue:
    size = f("min", f("abs", x), TAIL_LIMIT)
    shortfall = f("mul", f("exp", _polynomial(f, size, TAIL_P)), size)
    return f("sub", f("relu", x), shortfall)


def _match_gelu(erf: Operation, last: tile.ElementwiseOp) -> tuple[SSAValue, Operation] | None:
    """x and the last product, if `last` is the 1 + erf of x (1 + erf(x / sqrt 2)) / 2, in any
    order."""
    x, scale = _without_factor(erf.operands[0])
    factor, uses_of_x = 1.0, 0
    while isinstance(user := last.result.get_user_of_unique_use(), tile.ELEMENTWISE["mul"]):
        other = user.operands[user.operands[0] is last.result]
        rest, own = (other, 1.0) if other is x else _without_factor(other)
        if isinstance(other.owner, tile.SplatOp):
            own = other.owner.number
        elif rest is not x:
            return None
        last, factor, uses_of_x = user, factor * own, uses_of_x + (rest is x)
        if (factor, uses_of_x) == (0.5, 1):
            is_gelu = math.isclose(scale, 0.5**0.5, rel_tol=2e-7) and user.type == x.type
            return (x, user) if is_gelu else None
    return None


def _adds_one(erf: tile.ElementwiseOp) -> tile.ElementwiseOp | None:
    """The only user of an erf, if it adds 1."""
    user = erf.result.get_user_of_unique_use()
    if erf.FUNCTION == "erf" and isinstance(user, tile.ElementwiseOp) and user.FUNCTION == "add":
        ones = [
            x for x in user.operands if isinstance(x.owner, tile.SplatOp) and x.owner.number == 1
        ]
        return user if ones and user.type == erf.type and erf.type.element is Element.F32 else None
    return None


_EXPANSIONS: dict[str, Callable[[_Sequence, SSAValue], SSAValue]] = {
    "erf": lambda f, x: _odd_rational(f, x, ERF_LIMIT, ERF_P, ERF_Q),
    "tanh": lambda f, x: _odd_rational(f, x, TANH_LIMIT, TANH_P, TANH_Q),
    "sigmoid": lambda f, x: f("div", 1.0, f("add", f("exp", f("neg", x)), 1.0)),
    "sin": lambda f, x: _sine(f, x, 0.0),
    "cos": lambda f, x: _sine(f, x, 0.5),
}
EXPANDED = frozenset(_EXPANSIONS)


@dataclass(frozen=True)
class ExpandMathPass(ModulePass):
    """Spell out the functions that the vector unit has no instruction for, in f32.

        %y = tile.sigmoid %x   ->   neg, exp, add 1, div

    `erf` and `tanh` become rational functions of a clamped argument. `1 + erf` has a shorter
    sequence of its own, and a whole GELU one that needs no division. `sin` and `cos` are
    accurate for arguments up to 100,000.
    """

    name = "tile-expand-math"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for inner in list(op.walk()):
            if isinstance(inner, tile.ElementwiseOp) and inner.FUNCTION in _EXPANSIONS:
                f = _Sequence(inner)
                plus_one = _adds_one(inner)
                if plus_one is not None and (gelu := _match_gelu(inner, plus_one)) is not None:
                    _replace(gelu[1], _gelu(f, gelu[0]))
                elif plus_one is not None:
                    _replace(plus_one, _one_plus_erf(f, inner.operands[0]))
                else:
                    x = f.cast(inner.operands[0], Element.F32)
                    replace_by(inner, f.cast(_EXPANSIONS[inner.FUNCTION](f, x), inner.type.element))


def _replace(op: Operation, value: SSAValue) -> None:
    """Also erases the arithmetic that only `op` needed."""
    op.results[0].replace_all_uses_with(value)
    pending = [op]
    while pending:
        op = pending.pop()
        if op.parent is not None and op.results[0].first_use is None:
            pending += [
                x.owner
                for x in op.operands
                if isinstance(x.owner, tile.ElementwiseOp | tile.SplatOp)
            ]
            erase(op)
