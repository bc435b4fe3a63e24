"""Converts the operations of `arith` and `math`."""

from xdsl.dialects import arith

from ...dialects.common.emitter import Int, compute
from . import arithmetic
from .core import Converter, Core
from .ir import Op, Unsupported
from .merging import select_view
from .views import is_float, width_of

_KEEP_LOW_BITS = ("addi", "subi", "muli", "andi", "ori", "xori")
"""The bits of their operands above the type's width do not affect those below."""
_SIGNED = ("divsi", "remsi", "floordivsi", "ceildivsi", "minsi", "maxsi", "shli", "shrsi")
_UNSIGNED = ("divui", "remui", "ceildivui", "minui", "maxui")
_FLOAT_KINDS = {
    "addf": "add",
    "subf": "sub",
    "mulf": "mul",
    "divf": "div",
    "maximumf": "max",
    "minimumf": "min",
}
_UNARY_KINDS = {"arith.negf": "neg", "math.absf": "abs", "math.absi": "abs", "math.sqrt": "sqrt"}
_SIGNED_CASTS = ("extsi", "index_cast", "sitofp", "fptosi", "fptoui", "extf", "truncf")
_UNSIGNED_CASTS = ("extui", "index_castui", "uitofp")
_OPPOSITES = {"ueq": "one", "une": "oeq", "ult": "oge", "ule": "ogt", "ugt": "ole", "uge": "olt"}


def _kind(op: Op) -> str:
    return op.name.removeprefix("arith.")


def _constant(core: Core, op: Op) -> None:
    (result,) = op.results
    text = op.word("value")
    if text in ("true", "false"):
        number = int(text == "true")
    elif is_float(result.type) and not text.startswith("0x"):
        number = arithmetic.bits_of(float(text), result.type)
    else:
        width = width_of(result.type)
        number = core.wrap(int(text, 0), width)
    core.define(result, number)


def _integer_operation(core: Core, op: Op) -> None:
    (result,) = op.results
    kind = _kind(op)
    if kind in _KEEP_LOW_BITS:
        a, b = map(core.raw, op.operands)
    elif kind in _SIGNED:
        a, b = map(core.scalar, op.operands)
    else:
        a, b = (arithmetic.unsigned(core.scalar(x), x.type) for x in op.operands)
        kind = kind.replace("ui", "si")
    number = compute(kind, a, b)
    core.define(result, core.wrap(number, 64))


def _multiply_extended(core: Core, op: Op) -> None:
    low, high = op.results
    width = width_of(low.type)
    if width == 64:
        raise Unsupported("the scalar unit has no product of 128 bits")
    a, b = map(core.scalar, op.operands)
    if _kind(op) == "mului_extended":
        a, b = (arithmetic.unsigned(x, low.type) for x in (a, b))
    whole = core.wrap(a * b, 64)
    core.define(low, whole)
    core.define(high, compute("shrsi", whole, width))


def _shift_in_zeros(core: Core, op: Op) -> None:
    (result,) = op.results
    number, amount = map(core.scalar, op.operands)
    if width_of(result.type) < 64:
        shifted = compute("shrsi", arithmetic.unsigned(number, result.type), amount)
    else:
        copies_of_the_sign = compute("shli", compute("shli", -1, 63 - amount), 1)
        kept = compute("xori", copies_of_the_sign, -1)
        shifted = compute("andi", compute("shrsi", number, amount), kept)
    core.define(result, shifted)


def _float_operation(core: Core, op: Op) -> None:
    (result,) = op.results
    a, b = map(core.scalar, op.operands)
    core.define(result, arithmetic.binary(core, _FLOAT_KINDS[_kind(op)], result.type, a, b))


def _extreme_of_numbers(core: Core, op: Op) -> None:
    """`maxnumf` and `minnumf` ignore an operand that is NaN."""
    (result,) = op.results
    a, b = map(core.scalar, op.operands)
    number = arithmetic.binary(core, _kind(op).removesuffix("numf"), result.type, a, b)
    for operand, other in ((a, b), (b, a)):
        is_number = arithmetic.compare(core, "eq", result.type, operand, operand)
        number = core.select(is_number, number, other)
    core.define(result, number)


def _unary_operation(core: Core, op: Op) -> None:
    (result,) = op.results
    (x,) = map(core.scalar, op.operands)
    core.define(result, arithmetic.unary(core, _UNARY_KINDS[op.name], result.type, x))


def _cast(core: Core, op: Op) -> None:
    (source,) = op.operands
    (result,) = op.results
    x = core.scalar(source)
    if _kind(op) in _UNSIGNED_CASTS:
        keeps_all_bits = width_of(source.type) == 64 and not is_float(result.type)
        x = x if keeps_all_bits else arithmetic.unsigned(x, source.type)
    elif source.type == "i1":
        x = 0 - x
    core.define(result, arithmetic.converted(core, x, source.type, result.type))


def _keep_bits(core: Core, op: Op) -> None:
    (source,) = op.operands
    core.define(op.results[0], core.raw(source))


def _predicate(op: Op, names: list[str]) -> str:
    """The generic form has its number."""
    word = op.word("predicate")
    return names[int(word)] if word.isdecimal() else word


def _compare_integers(core: Core, op: Op) -> None:
    predicate = _predicate(op, arith.CMPI_COMPARISON_OPERATIONS)
    a, b = map(core.scalar, op.operands)
    if predicate.startswith("u"):
        # Flipping the sign bits turns the unsigned order into the signed one.
        a, b = (compute("xori", x, -(2**63)) for x in (a, b))
        predicate = predicate.replace("u", "s")
    core.define(op.results[0], compute(predicate, a, b))


def _compare_floats(core: Core, op: Op) -> None:
    type = op.operands[0].type
    a, b = map(core.scalar, op.operands)

    def holds(predicate: str) -> Int:
        if predicate in _OPPOSITES:
            return arithmetic.negated(core, holds(_OPPOSITES[predicate]))
        if predicate == "uno":
            return arithmetic.negated(core, holds("ord"))
        if predicate == "ord":
            return core.all_of(arithmetic.compare(core, "eq", type, x, x) for x in (a, b))
        if predicate == "one":
            return core.all_of([holds("ord"), holds("une")])
        if not predicate.startswith("o"):
            raise Unsupported(f"it has the predicate {predicate}")
        return arithmetic.compare(core, predicate[1:], type, a, b)

    core.define(op.results[0], holds(_predicate(op, arith.CMPF_COMPARISON_OPERATIONS)))


def _select(core: Core, op: Op) -> None:
    (result,) = op.results
    condition, a, b = op.operands
    chooses_a = core.condition(condition)
    if result.is_memref:
        core.define(result, select_view(core, chooses_a, core.view(a), core.view(b)))
    else:
        core.define(result, core.select(chooses_a, core.raw(a), core.raw(b)))


CONVERTERS: dict[str, Converter] = {
    "arith.constant": _constant,
    **{f"arith.{kind}": _integer_operation for kind in (*_KEEP_LOW_BITS, *_SIGNED, *_UNSIGNED)},
    "arith.mulsi_extended": _multiply_extended,
    "arith.mului_extended": _multiply_extended,
    "arith.shrui": _shift_in_zeros,
    **{f"arith.{kind}": _float_operation for kind in _FLOAT_KINDS},
    "arith.maxnumf": _extreme_of_numbers,
    "arith.minnumf": _extreme_of_numbers,
    **dict.fromkeys(_UNARY_KINDS, _unary_operation),
    **{f"arith.{kind}": _cast for kind in (*_SIGNED_CASTS, *_UNSIGNED_CASTS)},
    "arith.trunci": _keep_bits,
    "arith.bitcast": _keep_bits,
    "arith.cmpi": _compare_integers,
    "arith.cmpf": _compare_floats,
    "arith.select": _select,
}
