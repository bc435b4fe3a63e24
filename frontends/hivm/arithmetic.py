"""Scalar arithmetic on values of HIVM's types. A float is its bits, as a signed integer."""

import numpy as np

from ...dialects.aicore import FloatFunction, ScalarFloatOp
from ...dialects.common.emitter import Int, bounds, compute, item
from .core import Core
from .ir import Unsupported
from .views import ELEMENTS, is_float, width_of

_INTEGER_KINDS = {
    "add": "addi",
    "sub": "subi",
    "mul": "muli",
    "div": "divsi",
    "max": "maxsi",
    "min": "minsi",
    "and": "andi",
    "or": "ori",
    "xor": "xori",
    "shl": "shli",
    "shr": "shrsi",
}
_FLOAT_KINDS = ("add", "sub", "mul", "div", "max", "min")
_MIRRORED = {"gt": "lt", "ge": "le"}


def bits_of(number: float, type: str) -> int:
    dtype = ELEMENTS[type].dtype
    with np.errstate(over="ignore"):
        return int(np.array(number).astype(dtype).view(f"i{dtype.itemsize}"))


def number_of(bits: int, type: str) -> float:
    dtype = ELEMENTS[type].dtype
    return float(np.array(bits, f"i{dtype.itemsize}").view(dtype))


def binary(core: Core, kind: str, type: str, a: Int, b: Int) -> Int:
    """`kind` is a name such as `add`. Integers are signed, and the result is not wrapped."""
    if not is_float(type) or kind not in _FLOAT_KINDS:
        return compute(_INTEGER_KINDS[kind], a, b)
    result = _float(core, FloatFunction(kind), _to_f32(core, type, a), _to_f32(core, type, b))
    return _from_f32(core, type, result)


def unary(core: Core, kind: str, type: str, x: Int) -> Int:
    sign_bit = -(2 ** (width_of(type) - 1))
    if kind == "not":
        return compute("xori", x, -1)
    if kind == "relu":
        return binary(core, "max", type, x, 0)
    if kind == "neg":
        return compute("xori", x, sign_bit) if is_float(type) else 0 - x
    if kind == "abs":
        return compute("andi", x, ~sign_bit) if is_float(type) else compute("maxsi", x, 0 - x)
    if kind == "sqrt":
        return _from_f32(core, type, _float(core, FloatFunction.SQRT, _to_f32(core, type, x)))
    raise Unsupported(f"the scalar unit has no {kind}")


def compare(core: Core, relation: str, type: str, a: Int, b: Int) -> Int:
    """`relation` is `eq`, `ne`, `lt`, `le`, `gt` or `ge`. Only `ne` holds for NaN."""
    if not is_float(type):
        return compute(relation if relation in ("eq", "ne") else f"s{relation}", a, b)
    if relation == "ne":
        return negated(core, compare(core, "eq", type, a, b))
    if relation in _MIRRORED:
        return compare(core, _MIRRORED[relation], type, b, a)
    return _float(core, FloatFunction(relation), _to_f32(core, type, a), _to_f32(core, type, b))


def negated(core: Core, condition: Int) -> Int:
    return compute("eq", core.select(condition, 1, 0), 0)


def unsigned(x: Int, type: str) -> Int:
    """The same bits as a number from 0 up."""
    if bounds(x)[0] >= 0:
        return x
    if width_of(type) == 64:
        raise Unsupported("the scalar unit has no unsigned arithmetic of 64 bits")
    return compute("andi", x, 2 ** width_of(type) - 1)


def converted(core: Core, x: Int, source: str, result: str) -> Int:
    """To the nearest float, or towards zero to an integer. Integers are signed."""
    if is_float(source):
        x = _to_f32(core, source, x)
        if not is_float(result):
            return _float(core, FloatFunction.TO_INTEGER, x)
    elif is_float(result):
        x = _float(core, FloatFunction.FROM_INTEGER, x)
    return _from_f32(core, result, x) if is_float(result) else x


def _float(core: Core, function: FloatFunction, *operands: Int) -> Int:
    low, high = (0, 1) if function.is_comparison else (-(2**31), 2**31 - 1)
    if function is FloatFunction.TO_INTEGER:
        low, high = -(2**63), 2**63 - 1
    elif function is FloatFunction.TO_F16:
        low, high = -(2**15), 2**15 - 1
    depth = max((x.depth for x in operands if not isinstance(x, int)), default=0)
    items = [item(x) for x in operands]
    return core.shared(
        (function, *operands), depth, lambda: ScalarFloatOp(function, *items), low, high
    )


def _to_f32(core: Core, type: str, bits: Int) -> Int:
    if type == "f16":
        return _float(core, FloatFunction.FROM_F16, bits)
    return bits * 2**16 if type == "bf16" else bits


def _from_f32(core: Core, type: str, bits: Int) -> Int:
    if type == "f16":
        return _float(core, FloatFunction.TO_F16, bits)
    if type == "f32":
        return bits
    # A bf16 is the upper half, rounded to even. That rounding could turn a NaN into a number.
    upper = compute("shrsi", bits, 16)
    rounded = compute("shrsi", bits + 0x7FFF + compute("andi", upper, 1), 16)
    is_number = _float(core, FloatFunction.EQ, bits, bits)
    return core.wrap(core.select(is_number, rounded, 0x7FC0), 16)
