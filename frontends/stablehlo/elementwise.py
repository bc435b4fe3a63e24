"""Converters for the operations that work on each element by itself."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from xdsl.ir import SSAValue

from ...dialects.common.sizes import Shape
from ...errors import InputError
from ..onnx.refusals import NeedsSizes
from ..onnx.values import Value, dtype_of, is_constant, is_float, is_symbolic
from .doubles import REFUSAL
from .operation import Converter, Site, Tensor

_F32 = np.dtype(np.float32)
_ERFC_COEFFICIENTS = (
    *(-1.26551223, 1.00002368, 0.37409196, 0.09678418, -0.18628806),
    *(0.27886807, -1.13520398, 1.48851587, -0.82215223, 0.17087277),
)
"""A Chebyshev fit with a relative error of 1.2e-7, from Numerical Recipes, section 6.2."""
_SAME_AS_ONNX = {
    "stablehlo.subtract": "Sub",
    "stablehlo.multiply": "Mul",
    "stablehlo.divide": "Div",
    "stablehlo.minimum": "Min",
    "stablehlo.negate": "Neg",
    "stablehlo.abs": "Abs",
    "stablehlo.sign": "Sign",
    "stablehlo.floor": "Floor",
    "stablehlo.ceil": "Ceil",
    "stablehlo.round_nearest_even": "Round",
    "stablehlo.exponential": "Exp",
    "stablehlo.exponential_minus_one": "Expm1",
    "stablehlo.log": "Log",
    "stablehlo.log_plus_one": "Log1p",
    "stablehlo.logistic": "Sigmoid",
    "stablehlo.power": "Pow",
    "stablehlo.sqrt": "Sqrt",
    "stablehlo.sine": "Sin",
    "stablehlo.cosine": "Cos",
    "stablehlo.tan": "Tan",
    "stablehlo.tanh": "Tanh",
    "chlo.erf": "Erf",
    "chlo.tan": "Tan",
    "chlo.asin": "Asin",
    "chlo.acos": "Acos",
    "chlo.atan": "Atan",
    "chlo.sinh": "Sinh",
    "chlo.cosh": "Cosh",
    "chlo.asinh": "Asinh",
    "chlo.acosh": "Acosh",
    "chlo.atanh": "Atanh",
    "arith.addi": "Add",
    "arith.subi": "Sub",
    "arith.muli": "Mul",
    "arith.divsi": "Div",
    "arith.minsi": "Min",
    "arith.maxsi": "Max",
}
_COMPARISONS = {
    "EQ": "Equal",
    "NE": "Equal",
    "LT": "Less",
    "LE": "LessOrEqual",
    "GT": "Greater",
    "GE": "GreaterOrEqual",
}
"""In the order of the predicates of `arith.cmpi`."""


def _common_shape(site: Site) -> Shape:
    """Two dynamic sizes that meet here must be equal in each run. A scalar meets any shape."""
    first, *others = [x.shape for x in site.operands if x.shape] or [()]
    for shape in others:
        if len(shape) != len(first):
            raise InputError("its operands differ in rank")
        first = tuple(map(site.values.agree, first, shape))
    return first


def _mapped(function: Callable[..., Value], site: Site) -> Tensor:
    shape = _common_shape(site)
    operands = [x.value for x in site.operands]
    if not all(map(is_constant, operands)):
        narrowed = (is_constant(x) and x.dtype == np.float64 for x in operands)
        operands = [
            site.values.cast(x, _F32) if is_wide else x
            for x, is_wide in zip(operands, narrowed, strict=True)
        ]
    return Tensor(function(site, *operands), shape)


def _as_onnx(kind: str, site: Site, *operands: Value) -> Value:
    if dtype_of(operands[0]).kind == "b":
        kind = {"Add": "Or", "Mul": "And"}.get(kind, kind)
    return site.onnx(kind, *operands)


def _number(value: Value) -> float | None:
    return Tensor.of(value).number


def _maximum(site: Site, a: Value, b: Value) -> Value:
    for x, other in ((a, b), (b, a)):
        if _number(other) == -math.inf:
            return x
        if _number(other) == 0 and isinstance(x, SSAValue) and is_float(x):
            return site.values.apply("relu", x)
    return site.values.apply("max", a, b)


def _logical(kind: str, site: Site, *operands: Value) -> Value:
    if dtype_of(operands[0]).kind != "b":
        raise InputError("it is supported on i1, but the chip has no bitwise operations")
    # JAX's arithmetic on sizes often has one side that settles the result.
    settling = {"And": False, "Or": True}.get(kind)
    if settling is not None and any(_number(x) is settling for x in operands):
        return np.array(settling)
    return site.onnx(kind, *operands)


def _select(site: Site, condition: Value, a: Value, b: Value) -> Value:
    if _number(condition) is not None:
        return a if _number(condition) else b
    return site.values.apply("where", condition, a, b)


def _clamp(site: Site, low: Value, x: Value, high: Value) -> Value:
    return site.values.apply("min", site.values.apply("max", x, low), high)


def _round_away_from_zero(site: Site, x: Value) -> Value:
    f = site.formula
    nearest = f("round", x)
    is_tie = f("equal", f("abs", f("sub", x, nearest)), 0.5)
    return f("where", is_tie, f("add", x, f("mul", f.sign(x), 0.5)), nearest)


def _remainder(site: Site, a: Value, b: Value) -> Value:
    return site.onnx("Mod", a, b, fmod=1)


def _reciprocal_root(site: Site, x: Value) -> Value:
    return site.formula("div", 1.0, site.formula("sqrt", x))


def _square(site: Site, x: Value) -> Value:
    return site.formula("mul", x, x)


def _complementary_erf(site: Site, x: Value) -> Value:
    """`1 - erf(x)` would be 0 in f32 from about x = 4 on."""
    f = site.formula
    wide = site.values.cast(x, _F32)
    t = f("div", 1.0, f("add", f("mul", f("abs", wide), 0.5), 1.0))
    polynomial = f("mul", t, _ERFC_COEFFICIENTS[-1])
    for coefficient in reversed(_ERFC_COEFFICIENTS[1:-1]):
        polynomial = f("mul", t, f("add", polynomial, coefficient))
    exponent = f("sub", f("add", polynomial, _ERFC_COEFFICIENTS[0]), f("mul", wide, wide))
    tail = f("mul", t, f("exp", exponent))
    return site.values.cast(
        f("where", f("less", wide, 0.0), f("sub", 2.0, tail), tail), dtype_of(x)
    )


def _is_finite(site: Site, x: Value) -> Value:
    return site.formula("less", site.formula("abs", x), math.inf)


_FORMULAS: dict[str, Callable[..., Value]] = {
    "stablehlo.maximum": _maximum,
    "stablehlo.select": _select,
    "arith.select": _select,
    "stablehlo.clamp": _clamp,
    "stablehlo.round_nearest_afz": _round_away_from_zero,
    **{f"stablehlo.{x.lower()}": partial(_logical, x) for x in ("And", "Or", "Xor", "Not")},
    "stablehlo.remainder": _remainder,
    "arith.remsi": _remainder,
    "stablehlo.rsqrt": _reciprocal_root,
    "stablehlo.is_finite": _is_finite,
    "chlo.square": _square,
    "chlo.erfc": _complementary_erf,
}


def _add(site: Site) -> Tensor:
    total = _mapped(partial(_as_onnx, "Add"), site)
    for x, other in (site.operands, site.operands[::-1]):
        if isinstance(x.value, SSAValue) and isinstance(other.value, np.ndarray):
            return total if is_float(x.value) else replace(total, sum_of=(x.value, other))
    return total


def _compare(site: Site) -> Tensor:
    if site.has("predicate"):
        direction = list(_COMPARISONS)[site.integer("predicate")]
    else:
        direction = site.text("comparison_direction").rstrip(">").split()[-1]
    if site.has("compare_type") and "TOTALORDER" in site.text("compare_type"):
        raise InputError("a comparison in total order is not supported")

    def compare(site: Site, a: Value, b: Value) -> Value:
        result = site.onnx(_COMPARISONS[direction], a, b)
        return site.formula.negated(result) if direction == "NE" else result

    try:
        return _mapped(compare, site)
    except NeedsSizes:
        a, b = (x.value for x in site.operands)
        on_chip = Tensor(
            compare(site, site.values.tensor(a), site.values.tensor(b)), _common_shape(site)
        )
        if isinstance(a, np.ndarray) and isinstance(b, np.ndarray) and a.size == b.size == 1:
            return replace(on_chip, comparison=(direction, a.item(), b.item()))
        return on_chip


def _convert(site: Site) -> Tensor:
    x = site[0]
    dtype, _ = site.result_type()
    if dtype == np.float64 and not is_constant(x.value):
        if not (is_symbolic(x.value) or is_float(x.value)):
            raise InputError(REFUSAL)
        dtype = _F32
    is_integer = dtype.kind == "i" and dtype.itemsize >= 4
    return Tensor(
        site.values.cast(x.value, dtype), x.shape, iota_axis=x.iota_axis if is_integer else None
    )


CONVERTERS: dict[str, Converter] = {
    **{name: partial(_mapped, partial(_as_onnx, kind)) for name, kind in _SAME_AS_ONNX.items()},
    **{name: partial(_mapped, formula) for name, formula in _FORMULAS.items()},
    "stablehlo.add": _add,
    **dict.fromkeys(("stablehlo.compare", "arith.cmpi"), _compare),
    **dict.fromkeys(
        ("stablehlo.convert", "arith.index_cast", "arith.extsi", "arith.trunci"), _convert
    ),
}
