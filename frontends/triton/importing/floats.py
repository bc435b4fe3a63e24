"""Arithmetic on floats, constants, and the conversions between types."""

from functools import partial

import numpy as np
from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Operation

from ....dialects.common.elements import Element
from ..blocks.builder import BlockBuilder, number_of
from ..blocks.nodes import INTEGER, Constant, Node
from . import integers
from .state import BlockType, Converter, Importer, Unsupported, attribute, integer_attribute

_PREDICATES = "false oeq ogt oge olt ole one ord ueq ugt uge ult ule une uno true".split()  # noqa: SIM905
_OPPOSITES = {"ueq": "one", "ugt": "ole", "uge": "olt", "ult": "oge", "ule": "ogt", "une": "oeq"}
_TOWARDS_ZERO = 0


def _float_of_bits(bits: int, element: Element) -> float:
    return float(np.array(bits).astype(f"u{element.size_bytes}").view(element.dtype))


def _constant(importer: Importer, op: Operation) -> Node:
    text = attribute(op, "value")
    if not isinstance(text, StringAttr) or text.data.startswith("["):
        raise Unsupported("a constant block whose elements differ")
    type = BlockType.of(op.results[0])
    build = importer.build
    if type.element is Element.BOOL:
        return build.truth(text.data == "true")
    if not type.element.is_float:
        return build.constant(int(text.data))
    if text.data.startswith("0x"):
        return build.constant(_float_of_bits(int(text.data, 16), type.element), type.element)
    return build.constant(float(text.data), type.element)


def _apply(function: str, importer: Importer, op: Operation) -> Node:
    return importer.build.apply(function, *importer.nodes(op))


def ignoring_nan(build: BlockBuilder, function: str, a: Node, b: Node) -> Node:
    """`max` or `min` as C has them: if one operand is NaN, the result is the other."""
    result = build.apply(function, a, b)
    for operand, other in ((a, b), (b, a)):
        number = number_of(operand)
        if number is None or number != number:
            result = build.apply("where", build.apply("equal", operand, operand), result, other)
    return result


def _extreme(function: str, importer: Importer, op: Operation) -> Node:
    return ignoring_nan(importer.build, function, *importer.nodes(op))


def _clamp(importer: Importer, op: Operation) -> Node:
    build = importer.build
    x, low, high = importer.nodes(op)
    if integer_attribute(op, "propagateNan"):
        return build.apply("min", build.apply("max", x, low), high)
    return build.apply("min", ignoring_nan(build, "max", x, low), high)


def _compared(build: BlockBuilder, predicate: str, a: Node, b: Node) -> Node:
    match predicate:
        case "oeq":
            return build.apply("equal", a, b)
        case "olt" | "ole":
            return build.apply("less" if predicate == "olt" else "less_equal", a, b)
        case "ogt" | "oge":
            return _compared(build, predicate.replace("g", "l"), b, a)
        case "one":
            return build.apply("or", build.apply("less", a, b), build.apply("less", b, a))
        case "ord":
            return build.apply("and", build.apply("equal", a, a), build.apply("equal", b, b))
        case "false" | "true":
            return build.truth(predicate == "true")
        case _:
            return build.apply("not", _compared(build, _OPPOSITES.get(predicate, "ord"), a, b))


def _compare(importer: Importer, op: Operation) -> Node:
    predicate = _PREDICATES[integer_attribute(op, "predicate")]
    return _compared(importer.build, predicate, *importer.nodes(op))


def _convert(importer: Importer, op: Operation) -> Node:
    rounds = op.get_attr_or_prop("rounding") is not None
    if rounds and integer_attribute(op, "rounding") == _TOWARDS_ZERO:
        raise Unsupported("a cast that rounds towards zero")
    build = importer.build
    (x,) = importer.nodes(op)
    element = BlockType.of(op.results[0]).element
    if element is Element.F8:
        # Triton's casts to 8 bits saturate, where the chip's give NaN.
        largest = element.float_limits.largest
        x = build.apply("max", build.apply("min", x, largest), -largest)
    return build.cast(x, element)


def _from_signed(importer: Importer, op: Operation) -> Node:
    build = importer.build
    number = integers.signed(build, *importer.nodes(op))
    element = BlockType.of(op.results[0]).element
    if BlockType.of(op.operands[0]).bits == 64 and not number.shape:
        return build.cast(_in_two_parts(build, number, 24), element)
    return build.cast(number, element)


def _in_two_parts(build: BlockBuilder, x: Node, low_bits: int) -> Node:
    """An integer as an f32. A tile holds none from 2^31 on, but it holds each part."""
    high = build.cast(build.apply("shr", x, low_bits), Element.F32)
    low = build.cast(build.apply("and", x, 2**low_bits - 1), Element.F32)
    return build.apply("add", build.apply("mul", high, 2**low_bits), low)


def _from_unsigned(importer: Importer, op: Operation) -> Node:
    build = importer.build
    (x,) = importer.nodes(op)
    bits = BlockType.of(op.operands[0]).bits
    element = BlockType.of(op.results[0]).element
    if bits != 32:
        return build.cast(x if bits == 1 else integers.unsigned(build, x, bits), element)
    # A tile holds no integer from 2^31 on, but it holds each half.
    high = build.cast(build.apply("and", build.apply("shr", x, 16), 0xFFFF), Element.F32)
    low = build.cast(build.apply("and", x, 0xFFFF), Element.F32)
    return build.cast(build.apply("add", build.apply("mul", high, 2**16), low), element)


def _to_integer(importer: Importer, op: Operation) -> Node:
    bits = BlockType.of(op.results[0]).bits
    number = importer.build.cast(importer.node(op.operands[0]), INTEGER)
    return number if bits >= 32 else integers.truncated(importer.build, number, bits)


def bits_as(build: BlockBuilder, x: Node, element: Element) -> Node:
    """The same bits, as a float or as an integer of their width."""
    if x.element is element:
        return x
    if isinstance(x, Constant) and not x.element.is_float:
        return build.constant(_float_of_bits(int(x.number), element), element)
    if Element.F16 in (x.element, element):
        raise Unsupported("a bitcast to or from float16")
    if x.element is Element.BF16:
        return build.apply("shr", build.bitcast(build.cast(x, Element.F32), INTEGER), 16)
    if element is Element.BF16:
        return build.cast(build.bitcast(build.apply("shl", x, 16), Element.F32), element)
    return build.bitcast(x, element)


CONVERTERS: dict[str, Converter] = {
    "arith.constant": _constant,
    **{f"arith.{name}f": partial(_apply, name) for name in ("add", "sub", "mul", "div", "neg")},
    **{f"arith.{name}imumf": partial(_apply, name) for name in ("max", "min")},
    **{f"arith.{name}numf": partial(_extreme, name) for name in ("max", "min")},
    "tt.precise_divf": partial(_apply, "div"),
    "tt.clampf": _clamp,
    "arith.cmpf": _compare,
    **dict.fromkeys(("arith.extf", "arith.truncf", "tt.fp_to_fp"), _convert),
    "arith.sitofp": _from_signed,
    "arith.uitofp": _from_unsigned,
    **dict.fromkeys(("arith.fptosi", "arith.fptoui"), _to_integer),
}
