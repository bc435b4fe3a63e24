"""The math functions: those of `triton.language`, and those of the backends' libdevice."""

import math
import re
from collections.abc import Callable
from functools import lru_cache, partial

from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Operation

from ....dialects.common.elements import Element
from ...formulas import Formulas
from ...long_remainder import long_remainder
from ..blocks.builder import BlockBuilder, number_of
from ..blocks.nodes import INTEGER, Node, is_applied
from .floats import ignoring_nan
from .state import BlockType, Converter, Importer, Unsupported, attribute

_SYMBOL = re.compile(r"__(?:nv|hmf)_(?:fast_)?(\w+?)(?:_rn)?")
_MAX_WHOLE_POWER = 16
_MANTISSA_BITS = 23


@lru_cache(maxsize=1024)
def _is_whole(x: Node) -> bool:
    """Whether it comes from an integer or a rounding, by steps that keep a number whole."""
    if (number := number_of(x)) is not None:
        return not math.isfinite(number) or number == int(number)
    if not x.element.is_float or is_applied(x, "round"):
        return True
    if is_applied(x, "where"):
        return all(map(_is_whole, x.operands[1:]))
    keeps_it_whole = is_applied(x, "cast", "neg", "abs", "add", "sub", "mul", "max", "min")
    return keeps_it_whole and all(map(_is_whole, x.operands))


class _Library(Formulas[Node]):
    """Its functions take f32."""

    def __init__(self, build: BlockBuilder):
        self.build = build

    def __call__(self, function: str, *operands: Node | float) -> Node:
        return self.build.apply(function, *operands)

    def ceil(self, x: Node) -> Node:
        return self("neg", self.floor(self("neg", x)))

    def trunc(self, x: Node) -> Node:
        return self.with_sign_of(x, self.floor(self("abs", x)))

    def round_away(self, x: Node) -> Node:
        size = self("abs", x)
        below = self.floor(size)
        rounds_down = self("less", self("sub", size, below), 0.5)
        return self.with_sign_of(x, self("where", rounds_down, below, self("add", below, 1)))

    def multiply_and_add(self, a: Node, b: Node, c: Node) -> Node:
        return self("add", self("mul", a, b), c)

    def is_negative(self, x: Node) -> Node:
        return self("less", self.build.bitcast(x, INTEGER), 0)

    def copysign(self, size: Node, sign: Node) -> Node:
        size = self("abs", size)
        return self("where", self.is_negative(sign), self("neg", size), size)

    def power_of_two(self, x: Node) -> Node:
        """It is exact for a number that was made whole. That would slow every other use down."""
        result = self("exp", self("mul", x, math.log(2)))
        if not _is_whole(x):
            return result
        is_normal = self("and", self("less_equal", -126, x), self("less", x, 128))
        exponent = self("add", self.build.cast(self("where", is_normal, x, 0), INTEGER), 127)
        exact = self.build.bitcast(self("shl", exponent, _MANTISSA_BITS), Element.F32)
        return self("where", is_normal, exact, result)

    def binary_logarithm(self, x: Node) -> Node:
        """It is exact for a power of two, since `floor` or `ceil` often follows."""
        result = self("mul", self("log", x), 1 / math.log(2))
        mantissa = self("and", self.build.bitcast(x, INTEGER), 2**_MANTISSA_BITS - 1)
        return self("where", self("equal", mantissa, 0), self("round", result), result)

    def remainder(self, a: Node, b: Node) -> Node:
        """It is exact, and has the sign of `a`."""
        dividend = self("abs", a)
        divisor = self("abs", b)
        limits = Element.F32.float_limits
        smallest = abs(number_of(b) or 0) or limits.smallest_subnormal
        bits = math.ceil(math.log2(max(limits.largest / smallest, 1)))
        rest = self.copysign(long_remainder(self, dividend, divisor, bits), a)
        return self("where", self("less", dividend, divisor), a, rest)

    def power(self, base: Node, exponent: Node) -> Node:
        """With the special values of C's `pow`."""
        number = number_of(exponent)
        if number is not None and number in range(1, _MAX_WHOLE_POWER + 1):
            result = base
            for _ in range(int(number) - 1):
                result = self("mul", result, base)
            return result
        size = self("abs", base)
        logarithm = self("mul", exponent, self("log", size))
        is_one = self("or", self("equal", size, 1), self("equal", exponent, 0))
        magnitude = self("where", is_one, 1, self("exp", logarithm))
        half = self("mul", exponent, 0.5)
        is_whole = self("equal", self("round", exponent), exponent)
        is_odd = self("and", is_whole, self("not", self("equal", self("round", half), half)))
        is_flipped = self("and", is_odd, self.is_negative(base))
        result = self("where", is_flipped, self("neg", magnitude), magnitude)
        is_finite_negative = self("and", self("less", base, 0), self("less", size, math.inf))
        return self(
            "where", self("and", is_finite_negative, self("not", is_whole)), math.nan, result
        )

    def functions(self) -> dict[str, Callable[..., Node]]:
        """By their names in C."""
        same = (
            "exp",
            "log",
            "sqrt",
            "erf",
            "tanh",
            "sin",
            "cos",
            "abs",
            "add",
            "sub",
            "mul",
            "div",
        )
        of_one: dict[str, Callable[[Node], Node]] = {
            "exp10": lambda x: self("exp", self("mul", x, math.log(10))),
            "log10": lambda x: self("mul", self("log", x), 1 / math.log(10)),
            "rsqrt": lambda x: self("div", 1, self("sqrt", x)),
            "tan": lambda x: self("div", self("sin", x), self("cos", x)),
            "relu": lambda x: self("max", x, 0),
            "isnan": lambda x: self("not", self("equal", x, x)),
            "isinf": lambda x: self("equal", self("abs", x), math.inf),
            "finite": lambda x: self("less", self("abs", x), math.inf),
        }
        return {
            **of_one,
            **{name: partial(self, name) for name in same},
            **dict.fromkeys(("rint", "nearbyint", "llrint", "roundeven"), partial(self, "round")),
            **dict.fromkeys(("round", "llround"), self.round_away),
            **dict.fromkeys(("rcp", "recip"), partial(self, "div", 1)),
            **dict.fromkeys(("pow", "powi"), self.power),
            "divide": partial(self, "div"),
            "fma": self.multiply_and_add,
            "max": partial(ignoring_nan, self.build, "max"),
            "min": partial(ignoring_nan, self.build, "min"),
            "signbit": self.is_negative,
            "copysign": self.copysign,
            "exp2": self.power_of_two,
            "log2": self.binary_logarithm,
            "mod": self.remainder,
            "floor": self.floor,
            "ceil": self.ceil,
            "trunc": self.trunc,
            "expm1": self.exp_minus_one,
            "log1p": self.log_one_plus,
            "atan": self.arctangent,
            "asin": self.arcsine,
            "acos": self.arccosine,
            "sinh": self.sinh,
            "cosh": self.cosh,
            "asinh": self.arsinh,
            "acosh": self.arcosh,
            "atanh": self.artanh,
        }


def _call(name: str, importer: Importer, op: Operation) -> Node:
    """Like Triton's backends, this computes in f32 whatever the type."""
    build = importer.build
    operands = [build.cast(x, Element.F32) for x in importer.nodes(op)]
    result = _Library(build).functions()[name](*operands)
    return build.cast(result, BlockType.of(op.results[0]).element)


def _call_external(importer: Importer, op: Operation) -> Node:
    symbol = attribute(op, "symbol")
    assert isinstance(symbol, StringAttr)
    match = _SYMBOL.fullmatch(symbol.data)
    stem = match[1] if match else ""
    # The name in C may have a letter for the type before it, and letters after it.
    ends = [stem, *(stem.removesuffix(suffix) for suffix in ("f", "Dh", "Db"))]
    names = [*ends, *(name.removeprefix("f") for name in ends)]
    known = _Library(importer.build).functions()
    name = next((name for name in names if name in known), None)
    if name is None or not BlockType.of(op.operands[0]).element.is_float:
        raise Unsupported(f"the library function {symbol.data}")
    return _call(name, importer, op)


_MATH = "exp exp2 log log2 log10 log1p expm1 sqrt rsqrt erf tanh sin cos tan floor ceil fma"
CONVERTERS: dict[str, Converter] = {
    **{f"math.{name}": partial(_call, name) for name in _MATH.split()},
    "math.absf": lambda importer, op: importer.build.apply("abs", *importer.nodes(op)),
    **dict.fromkeys(("arith.remf", "tt.mod"), partial(_call, "mod")),
    "tt.precise_sqrt": partial(_call, "sqrt"),
    "tt.extern_elementwise": _call_external,
}
