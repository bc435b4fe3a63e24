"""Pointers, loads, stores and atomic operations."""

from collections.abc import Iterator

from xdsl.ir import Operation

from ....dialects.common.elements import Element
from ....dialects.common.functions import ATOMIC_ELEMENTS
from ..blocks.builder import number_of
from ..blocks.nodes import INTEGER, Memory, Node, is_applied, reachable
from ..blocks.statements import Pin, Store
from . import integers
from .floats import bits_as
from .state import (
    BlockType,
    Converter,
    Importer,
    Pointer,
    Unsupported,
    Value,
    flattened,
    integer_attribute,
    name_of,
    regrouped,
)

_ATOMICS = (None, "and", "or", "xor", "add", "add", "max", "min", "umax", "umin", "xchg")
_ON_BITS_OF_FLOATS = {"max": "max", "umin": "max", "min": "min", "umax": "min"}
"""Upstream Triton takes the extreme of floats on their bits, and splits them by their sign."""


def _add_to_pointer(importer: Importer, op: Operation) -> Pointer:
    build = importer.build
    pointer = importer.pointer(op.operands[0])
    step = integers.signed(build, importer.node(op.operands[1]))
    step = integers.unwrapped(step, BlockType.of(op.operands[1]).bits)
    return Pointer(pointer.memory, build.apply("add", pointer.offset, step))


def _size_bytes(type: BlockType) -> int:
    return max(type.bits // 8, 1)


def _bitcast(importer: Importer, op: Operation) -> Value:
    value = importer.values[op.operands[0]]
    type = BlockType.of(op.results[0])
    if not isinstance(value, Pointer):
        return bits_as(importer.build, value, type.element)
    if _size_bytes(type) != _size_bytes(BlockType.of(op.operands[0])):
        raise Unsupported("a cast of a pointer to elements of another size")
    return value


def _select(importer: Importer, op: Operation) -> list[Value]:
    condition = importer.node(op.operands[0])
    a, b = ([importer.values[x]] for x in op.operands[1:])
    pairs = zip(flattened(a), flattened(b), strict=True)
    return regrouped([importer.build.apply("where", condition, *pair) for pair in pairs], a)


def _targets(importer: Importer, op: Operation, mask_at: int) -> Iterator[tuple[Memory, Node]]:
    """Each memory that the operation's pointer may point into, with the mask for that one."""
    build = importer.build
    pointer = importer.pointer(op.operands[0])
    has_mask = len(op.operands) > mask_at
    mask = importer.node(op.operands[mask_at]) if has_mask else build.truth(True)
    size_bytes = _size_bytes(BlockType.of(op.operands[0]))
    for number, memory in enumerate(importer.memories):
        if memory.element.size_bytes == size_bytes and _may_be(importer, pointer.memory, number):
            is_chosen = build.apply("equal", pointer.memory, number)
            yield memory, build.apply("and", mask, is_chosen)


def _may_be(importer: Importer, node: Node, number: int) -> bool:
    """Whether the number of a pointer's memory can be this one."""
    if number_of(node) is not None:
        return number_of(node) == number
    sources = node.operands[1:] if is_applied(node, "where") else importer.alternatives.get(node)
    return not sources or any(_may_be(importer, source, number) for source in sources)


def _load(importer: Importer, op: Operation) -> Node:
    """If the pointer may be in several memories, each load is the `other` of the next."""
    element = BlockType.of(op.results[0]).element
    has_other = len(op.operands) > 2
    value = importer.node(op.operands[2]) if has_other else importer.build.constant(0, element)
    offset = importer.pointer(op.operands[0]).offset
    for memory, mask in _targets(importer, op, 1):
        value = _load_from(importer, memory, offset, mask, other=value)
    return value


def _load_from(importer: Importer, memory: Memory, offset: Node, mask: Node, other: Node) -> Node:
    build = importer.build
    element = other.element
    keeps_its_type = memory.element is element or not (memory.element.is_float or element.is_float)
    padding = number_of(other) if keeps_its_type else None
    load = build.load(memory, offset, mask, 0 if padding is None else padding)
    value: Node = load
    if memory in importer.written:
        value = build.variable(load.element, load.shape, importer.body.scope)
        importer.body.statements.append(Pin(value, load))
    if element is Element.BOOL:
        value = build.apply("not", build.apply("equal", value, 0))
    else:
        value = bits_as(build, value, element)
    return build.apply("where", mask, value, other) if padding is None else value


def _store(importer: Importer, op: Operation, atomic: str | None = None) -> list[Value]:
    build = importer.build
    offset = importer.pointer(op.operands[0]).offset
    value = importer.node(op.operands[1])
    if value.element is Element.BOOL:
        value = build.cast(value, INTEGER)
    for memory, mask in _targets(importer, op, 2):
        stored = bits_as(build, value, memory.element if memory.element.is_float else INTEGER)
        function = atomic and _atomic_function(atomic, memory, value, stored, mask)
        if function == "add":
            # Lanes that have the same address and the same value still count one by one.
            stored = build.broadcast(stored, BlockType.of(op.operands[0]).shape)
        importer.body.statements.append(Store(memory, offset, mask, stored, op.location, function))
    return []


def _atomic_function(name: str, memory: Memory, value: Node, stored: Node, mask: Node) -> str:
    if memory.element not in ATOMIC_ELEMENTS:
        raise Unsupported(f"an atomic operation on {memory.element}")
    if stored is value and name in ("add", "max", "min"):
        return name
    if stored is not value and name in _ON_BITS_OF_FLOATS and stored in reachable([mask]):
        return _ON_BITS_OF_FLOATS[name]
    raise Unsupported(f"the atomic operation {name}")


def _atomic(importer: Importer, op: Operation) -> Node:
    if op.results[0].first_use is not None:
        raise Unsupported("using the result of an atomic operation, which the chip does not give,")
    _store(importer, op, _ATOMICS[integer_attribute(op, "atomic_rmw_op")])
    return importer.node(op.operands[1])


def _address(importer: Importer, op: Operation) -> Node:
    """`if pointer:` compares an address with 0, and no array lies there."""
    for use in op.results[0].uses:
        user = use.operation
        other = importer.values.get(user.operands[use.index - 1])
        if name_of(user) != "arith.cmpi" or not isinstance(other, Node) or number_of(other) != 0:
            raise Unsupported("taking the address of a pointer")
    return importer.build.constant(1)


CONVERTERS: dict[str, Converter] = {
    "tt.ptr_to_int": _address,
    "tt.addptr": _add_to_pointer,
    "tt.bitcast": _bitcast,
    "arith.bitcast": _bitcast,
    "arith.select": _select,
    "tt.load": _load,
    "tt.store": _store,
    "tt.atomic_rmw": _atomic,
}
