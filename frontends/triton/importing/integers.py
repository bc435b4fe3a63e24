"""Integer arithmetic. Each integer is held as the signed number that its bits stand for."""

from functools import partial

from xdsl.ir import Operation

from ....dialects.common.elements import Element
from ..blocks.builder import BlockBuilder, number_of
from ..blocks.nodes import (
    INTEGER,
    LARGE_CONSTANT,
    Apply,
    Constant,
    Node,
    Parameter,
    Range,
    Variable,
    is_applied,
)
from .state import BlockType, Converter, Importer, Unsupported, integer_attribute

_PREDICATES = ("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge")
_INDEX_FUNCTIONS = ("add", "sub", "mul", "div", "rem", "min", "max")


def is_index(node: Node) -> bool:
    """Whether it is plain arithmetic on ids, ranges, counters and arguments. That never wraps."""
    pending = [node]
    seen = {node}
    while pending:
        node = pending.pop()
        if isinstance(node, Apply) and node.function in _INDEX_FUNCTIONS:
            pending += [x for x in node.operands if x not in seen]
            seen.update(node.operands)
        elif isinstance(node, Constant):
            if abs(node.number) >= LARGE_CONSTANT:
                return False
        elif not isinstance(node, Parameter | Range) and not (
            isinstance(node, Variable) and node.counts_from is not None
        ):
            return False
    return True


def wrapped(build: BlockBuilder, node: Node, bits: int) -> Node:
    if bits == 64 or (bits == 32 and is_index(node)):
        return node
    if bits == 32:
        return build.apply("wrap", node)
    raised = build.apply("wrap", build.apply("shl", unwrapped(node), 32 - bits))
    return build.apply("shr", raised, 32 - bits)


def unwrapped(node: Node, bits: int = 32) -> Node:
    """For a user that needs only the low bits."""
    return node.operands[0] if bits <= 32 and is_applied(node, "wrap") else node


def unsigned(build: BlockBuilder, node: Node, bits: int) -> Node:
    if node.element is Element.BOOL:
        return build.cast(node, INTEGER)
    if isinstance(node, Range):
        return node
    if bits == 64:
        raise Unsupported("unsigned arithmetic on 64 bits")
    return build.apply("and", node, 2**bits - 1)


def signed(build: BlockBuilder, node: Node) -> Node:
    if node.element is Element.BOOL:
        return build.apply("sub", 0, build.cast(node, INTEGER))
    return node


def truncated(build: BlockBuilder, node: Node, bits: int) -> Node:
    if bits == 1:
        return build.apply("equal", build.apply("and", node, 1), 1)
    return wrapped(build, node, bits)


def _ring(function: str, importer: Importer, op: Operation) -> Node:
    build = importer.build
    bits = BlockType.of(op.results[0]).bits
    a, b = (unwrapped(signed(build, x), bits) for x in importer.nodes(op))
    count = number_of(b)
    if function == "shl" and count is not None and 0 <= count < (63 if bits == 64 else 16):
        return truncated(build, build.apply("mul", a, 2 ** int(count)), bits)
    if function == "shl" and bits == 64:
        # The vector unit's shift would drop the bits from 32 on without a fault.
        return build.apply("wide_shl", a, b)
    return truncated(build, build.apply(function, a, b), bits)


def _signed(function: str, importer: Importer, op: Operation) -> Node:
    build = importer.build
    result = build.apply(function, *(signed(build, x) for x in importer.nodes(op)))
    return truncated(build, result, 1) if BlockType.of(op.results[0]).bits == 1 else result


def _unsigned(function: str, importer: Importer, op: Operation) -> Node:
    build = importer.build
    bits = BlockType.of(op.results[0]).bits
    operands = (unsigned(build, x, bits) for x in importer.nodes(op))
    return truncated(build, build.apply(function, *operands), bits)


def _shift_right_unsigned(importer: Importer, op: Operation) -> Node:
    build = importer.build
    value, count = importer.nodes(op)
    bits = BlockType.of(op.results[0]).bits
    number = number_of(count)
    if number is None or not 0 < number < bits:
        return _unsigned("shr", importer, op)
    return build.apply("and", build.apply("shr", value, count), 2 ** (bits - int(number)) - 1)


def _high_half(importer: Importer, op: Operation) -> Node:
    build = importer.build
    bits = BlockType.of(op.results[0]).bits
    product = build.apply("mul", *(unsigned(build, x, bits) for x in importer.nodes(op)))
    return wrapped(build, build.apply("shr", product, bits), bits)


def _bitwise(function: str, importer: Importer, op: Operation) -> Node:
    build = importer.build
    a, b = importer.nodes(op)
    if function == "xor" and a.element is Element.BOOL:
        return build.apply("where", b, build.apply("not", a), a)
    return build.apply(function, a, b)


def _compare(importer: Importer, op: Operation) -> Node:
    build = importer.build
    predicate = _PREDICATES[integer_attribute(op, "predicate")]
    bits = BlockType.of(op.operands[0]).bits
    if predicate.startswith("u"):
        a, b = (unsigned(build, x, bits) for x in importer.nodes(op))
    else:
        a, b = (signed(build, x) for x in importer.nodes(op))
    if predicate in ("eq", "ne"):
        # Triton turns an integer back into a truth value by comparing it with 0.
        is_truth = is_applied(a, "cast") and a.operands[0].element is Element.BOOL
        if is_truth and number_of(b) == 0:
            equal = build.apply("not", a.operands[0])
        else:
            equal = build.apply("equal", a, b)
        return equal if predicate == "eq" else build.apply("not", equal)
    if predicate[1] == "g":
        a, b = b, a
    return build.apply("less" if predicate.endswith("t") else "less_equal", a, b)


def _magnitude(importer: Importer, op: Operation) -> Node:
    build = importer.build
    (x,) = importer.nodes(op)
    negated = wrapped(build, build.apply("sub", 0, x), BlockType.of(op.results[0]).bits)
    return build.apply("max", x, negated)


def _extend_unsigned(importer: Importer, op: Operation) -> Node:
    return unsigned(
        importer.build, importer.node(op.operands[0]), BlockType.of(op.operands[0]).bits
    )


def _truncate(importer: Importer, op: Operation) -> Node:
    (x,) = importer.nodes(op)
    bits = BlockType.of(op.results[0]).bits
    if bits == 32:
        return importer.build.apply("narrow", x)
    return truncated(importer.build, x, bits)


CONVERTERS: dict[str, Converter] = {
    **{f"arith.{name}i": partial(_ring, name) for name in ("add", "sub", "mul", "shl")},
    **{f"arith.{name}si": partial(_signed, name) for name in ("div", "rem", "min", "max", "shr")},
    **{f"arith.{name}ui": partial(_unsigned, name) for name in ("div", "rem", "min", "max")},
    **{f"arith.{name}i": partial(_bitwise, name) for name in ("and", "or", "xor")},
    "arith.shrui": _shift_right_unsigned,
    "tt.mulhiui": _high_half,
    "arith.cmpi": _compare,
    "math.absi": _magnitude,
    "arith.extsi": lambda importer, op: signed(importer.build, *importer.nodes(op)),
    "arith.extui": _extend_unsigned,
    "arith.trunci": _truncate,
}
