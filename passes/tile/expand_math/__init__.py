import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from ....dialects import tile
from ....dialects.common.editing import replace_by
from ....dialects.common.elements import Element
from ....dialects.common.traversal import walk
from ....dialects.tile import tile_type
from .arithmetic import Arithmetic
from .sine import sine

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

_SHORT_RANGES = (Element.F16, Element.F8)
"""No finite number of these types is beyond the sine's `MAX_SHORT_ARGUMENT`."""


def _odd_rational(
    f: Arithmetic, x: SSAValue, limit: float, top: Sequence[float], bottom: Sequence[float]
) -> SSAValue:
    x = f("max", f("min", x, limit), -limit)
    square = f("mul", x, x)
    return f("div", f("mul", f.polynomial(square, top), x), f.polynomial(square, bottom))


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


def _one_plus_erf(f: Arithmetic, x: SSAValue) -> SSAValue:
    exponent = f("mul", f.polynomial(f("min", f("mul", x, x), LOGISTIC_LIMIT**2), LOGISTIC_P), x)
    return f("div", 2.0, f("add", f("exp", exponent), 1.0))


def _sine(f: Arithmetic, x: SSAValue, phase: float) -> SSAValue:
    source = x.owner.source if isinstance(x.owner, tile.CastOp) else x
    is_short = tile_type(source).element in _SHORT_RANGES
    return sine(f, x, phase, is_short)


def _gelu(f: Arithmetic, x: SSAValue) -> SSAValue:
    size = f("min", f("abs", x), TAIL_LIMIT)
    shortfall = f("mul", f("exp", f.polynomial(size, TAIL_P)), size)
    return f("sub", f("relu", x), shortfall)


def _match_gelu(
    erf: tile.ElementwiseOp, last: tile.ElementwiseOp
) -> tuple[SSAValue, Operation] | None:
    """`last` is 1 + erf(x / sqrt 2). If its users multiply it by x and by 0.5, in any order, this
    returns x and the final product."""
    x, scale = _without_factor(erf.source)
    factor = 1.0
    uses_of_x = 0
    while isinstance(user := last.result.get_user_of_unique_use(), tile.ELEMENTWISE["mul"]):
        other = user.rhs if user.lhs is last.result else user.lhs
        rest, own = (other, 1.0) if other is x else _without_factor(other)
        if isinstance(other.owner, tile.SplatOp):
            own = other.owner.number
        elif rest is not x:
            return None
        last = user
        factor = factor * own
        uses_of_x = uses_of_x + (rest is x)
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


_EXPANSIONS: dict[str, Callable[[Arithmetic, SSAValue], SSAValue]] = {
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
    accurate for every f32, and take a third of the instructions if their argument is an f16.
    """

    name = "tile-expand-math"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for inner in walk(op):
            if isinstance(inner, tile.ElementwiseOp) and inner.FUNCTION in _EXPANSIONS:
                f = Arithmetic(inner)
                plus_one = _adds_one(inner)
                if plus_one is not None and (gelu := _match_gelu(inner, plus_one)) is not None:
                    _replace(gelu[1], _gelu(f, gelu[0]))
                elif plus_one is not None:
                    _replace(plus_one, _one_plus_erf(f, inner.source))
                else:
                    x = f.cast(inner.source, Element.F32)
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
            Rewriter.erase_op(op)
