"""Reads the custom form of an operation that has no region.

These forms are regular enough to be read without a grammar for each: `word(values)` is a group of
operands, `word = x` is an attribute or a single operand, and the result's type comes last.
"""

from collections.abc import Sequence

from ..ir import MemRefType, Op, Value
from .brackets import Node, after, before, split_at_commas
from .scope import Scope

_BEFORE_A_TYPE = (":", "to", "into", "->")
_GENERIC_NAMES = {
    "atomic": "atomic_kind",
    "flag": "static_flag_id",
    "sync_instr_mode": "tsync_instr_mode",
}
_FIRST_ATTRIBUTE = {
    "arith.constant": "value",
    "arith.cmpi": "predicate",
    "arith.cmpf": "predicate",
    "affine.apply": "map",
    "affine.min": "map",
    "affine.max": "map",
    "memref.collapse_shape": "reassociation",
    "memref.expand_shape": "reassociation",
    "hivm.hir.vreduce": "arith",
}
_IN_SQUARE_BRACKETS = {
    "hivm.hir.set_flag": ("set_pipe", "wait_pipe", "static_event_id"),
    "hivm.hir.wait_flag": ("set_pipe", "wait_pipe", "static_event_id"),
    "hivm.hir.pipe_barrier": ("pipe",),
    "hivm.hir.sync_block_set": ("tcore_type", "tpipe", "pipe"),
    "hivm.hir.sync_block_wait": ("tcore_type", "tpipe", "pipe"),
}


def read_custom_form(op: Op, nodes: Sequence[Node], scope: Scope, result_count: int) -> list[str]:
    """Fills in the operands and attributes, and returns the types of the results."""
    for node in nodes:
        if node.text == "{":
            op.attributes |= scope.dictionary(node)
    nodes = [node for node in nodes if node.text != "{"]
    if op.name in ("memref.subview", "memref.reinterpret_cast"):
        _read_view(op, nodes, scope)
    elif op.name.startswith("hivm.hir."):
        _read_keywords(op, nodes, scope)
    else:
        op.operands = _all_values(nodes, scope)
    _read_unnamed_attributes(op, nodes, scope)
    if result_count > 1 and (listed := after(nodes, "->")):
        return scope.types(listed)
    return [_result_type(op, nodes, scope)] * result_count


def _all_values(nodes: Sequence[Node], scope: Scope) -> list[Value]:
    return [value for node in nodes for value in scope.values_in([node, *node.children])]


def _read_view(op: Op, nodes: Sequence[Node], scope: Scope) -> None:
    op.operands = scope.values_in(nodes)
    lists = [node.children for node in nodes if node.text == "["]
    for name, members in zip(("offsets", "sizes", "strides"), lists, strict=True):
        op.groups[name] = [
            scope.value(node) if node.is_value else int(node.text)
            for (node,) in split_at_commas(members)
        ]


def _read_keywords(op: Op, nodes: Sequence[Node], scope: Scope) -> None:
    rest = list(nodes)
    while rest:
        node = rest.pop(0)
        following = rest[0].text if rest else ""
        if not node.text.isidentifier():
            op.operands += _all_values([node], scope)
        elif following in ("(", "["):
            op.groups[node.text] = list(scope.values_in(rest.pop(0).children))
        elif following in ("=", ":"):
            _, given, *rest = rest
            if given.is_value:
                op.groups[node.text] = [scope.value(given)]
            else:
                op.attributes[_GENERIC_NAMES.get(node.text, node.text)] = scope.attribute([given])


def _read_unnamed_attributes(op: Op, nodes: Sequence[Node], scope: Scope) -> None:
    if op.name in _IN_SQUARE_BRACKETS:
        entries = split_at_commas(nodes[0].children)
        for name, entry in zip(_IN_SQUARE_BRACKETS[op.name], entries, strict=True):
            if not entry[0].is_value:
                op.attributes[name] = scope.attribute(entry)
    elif op.name in _FIRST_ATTRIBUTE:
        first = next(i for i, node in enumerate(nodes) if not node.is_value)
        length = 2 if nodes[first].text == "affine_map" else 1
        op.attributes[_FIRST_ATTRIBUTE[op.name]] = scope.attribute(nodes[first : first + length])


def _result_type(op: Op, nodes: Sequence[Node], scope: Scope) -> str:
    if op.name in ("arith.cmpi", "arith.cmpf") or op.word("value") in ("true", "false"):
        return "i1"
    if op.name.startswith("affine.") or op.name == "memref.dim":
        return "index"
    last = before(nodes[::-1], *_BEFORE_A_TYPE, ",")[::-1]
    type = scope.source.text_of(last)
    return MemRefType.of(type).element if op.name == "memref.load" else type
