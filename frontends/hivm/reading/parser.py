"""Reads a module: its operations, their results, and the regions of those that have any."""

import re
from collections.abc import Callable, Sequence

from ....errors import InputError
from ..ir import Op, Place, Region, Unsupported, Value
from .brackets import Node, Source, after, before, split_at_commas
from .custom_form import read_custom_form
from .generic_form import group_operands
from .scope import Scope

_COMPILER_MESSAGE = re.compile(r"(?m)^(?:\[(?:ERROR|WARNING|INFO)\]|loc\(.*\): error: External).*")
_ALIAS = re.compile(r"(?m)^(#\w+) *= *(.*)")
_OPERATION_NAME = re.compile(r'"?[a-z_]\w*(\.\w+)+"?|module|return')
_SHORT_NAMES = {"module": "builtin.module", "return": "func.return"}


def parse_module(text: str, name: str) -> Op:
    """The text may have the lines that the vendor's compiler prints around its dump."""
    aliases = {alias: meaning.strip() for alias, meaning in _ALIAS.findall(text)}
    # Blank lines take their places, so that the others keep their numbers.
    source = Source(_ALIAS.sub("", _COMPILER_MESSAGE.sub("", text)), name)
    region = _read_region(source.nodes(), Scope(source, aliases))
    if [op.name for op in region.ops] == ["builtin.module"]:
        return region.ops[0]
    if sum(op.name == "builtin.module" for op in region.ops) > 1:
        raise InputError(f"{name} has several modules; keep only one dump in it")
    return Op("builtin.module", Place(name, 1, 1), regions=[region])


def _read_region(nodes: Sequence[Node], scope: Scope, arguments: Sequence[Value] = ()) -> Region:
    """`scope` is the region's own, and has the `arguments` that stand outside its braces."""
    region = Region(list(arguments), [])
    if nodes and nodes[0].text.startswith("^"):
        label = before(nodes, ":")
        listed = split_at_commas(label[-1].children)
        region.arguments += [scope.argument(part) for part in listed]
        nodes = nodes[len(label) + 1 :]
    starts = [i for i in range(len(nodes)) if i == 0 or _starts_an_operation(nodes, i)]
    for start, end in zip(starts, [*starts[1:], len(nodes)], strict=False):
        first = nodes[start]
        try:
            region.ops.append(_read_operation(nodes[start:end], scope))
        except (ValueError, IndexError, StopIteration, Unsupported):
            raise scope.source.error_at(first, "cannot read this operation") from None
    return region


def _starts_an_operation(nodes: Sequence[Node], position: int) -> bool:
    """An operation may go on over several lines, but each starts on a line of its own."""
    node = nodes[position]
    if not node.starts_line:
        return False
    if not node.is_value:
        return node.text.startswith("^") or _OPERATION_NAME.fullmatch(node.text) is not None
    for end in range(position, len(nodes) - 1):
        text = nodes[end].text
        if not (nodes[end].is_value or text in (",", ":") or text.isdecimal()):
            return text == "=" and _OPERATION_NAME.fullmatch(nodes[end + 1].text) is not None
    return False


def _read_operation(nodes: Sequence[Node], scope: Scope) -> Op:
    source = scope.source
    first = nodes[0]
    if first.text.startswith("^"):
        raise source.error_at(first, "branches between blocks are not supported, only scf")
    result_names = _result_names(before(nodes, "=")) if first.is_value else []
    head, *rest = after(nodes, "=") if first.is_value else nodes
    if not _OPERATION_NAME.fullmatch(head.text):
        raise source.error_at(head, f"expected an operation, not '{head.text}'")
    op = Op(_SHORT_NAMES.get(head.text, head.text.strip('"')), source.place_of(first))
    if len(rest) >= 2 and rest[-2].text == "loc":
        op.origin = scope.origin(rest[-1])
        del rest[-2:]

    if head.text.startswith('"'):
        types = _read_generic(op, rest, scope)
    elif op.name in _WITH_REGIONS:
        types = _WITH_REGIONS[op.name](op, rest, scope)
    else:
        types = read_custom_form(op, rest, scope, len(result_names))
    for name, type in zip(result_names, types, strict=True):
        op.results.append(scope.define(name, Value(name[1:], type, op)))
    return op


def _result_names(nodes: Sequence[Node]) -> list[str]:
    names: list[str] = []
    for name, *count in split_at_commas(nodes):
        suffixes = [f"#{i}" for i in range(min(int(count[1].text), 1000))] if count else [""]
        names += [name.text + suffix for suffix in suffixes]
    return names


# Each reader fills in the operation, and returns the types of its results.


def _read_generic(op: Op, nodes: Sequence[Node], scope: Scope) -> list[str]:
    operands, *others = before(nodes, ":")
    op.operands = scope.values_in(operands.children)
    for node in others:
        if node.text == "(":
            bodies = (child for child in node.children if child.text == "{")
            op.regions = [_read_region(body.children, scope.inner()) for body in bodies]
        elif node.text == "<":
            op.attributes |= scope.dictionary(node.children[0])
        elif node.text == "{":
            op.attributes |= scope.dictionary(node)
    if op.name == "func.func" and "arg_attrs" in op.attributes:
        listed = Source(op.attributes["arg_attrs"], scope.source.name)
        entries = split_at_commas(listed.nodes()[0].children)
        for argument, entry in zip(op.regions[0].arguments, entries, strict=False):
            argument.attributes = listed.text_of(entry)
    group_operands(op)
    return scope.types(after(nodes, "->"))


def _bodies(op: Op, nodes: Sequence[Node], scope: Scope) -> list[Node]:
    """The braces that hold regions. The others hold attributes, which this reads."""
    bodies: list[Node] = []
    for position, node in enumerate(nodes):
        previous = nodes[position - 1].text if position else ""
        if node.text == "{" and previous in ("attributes", "{") and not _is_body(nodes, position):
            op.attributes |= scope.dictionary(node)
        elif node.text == "{":
            bodies.append(node)
    return bodies


def _is_body(nodes: Sequence[Node], position: int) -> bool:
    """In `attributes {...} {...}`, the second braces are the body."""
    return position >= 2 and nodes[position - 2].text == "attributes"


def _read_module(op: Op, nodes: Sequence[Node], scope: Scope) -> list[str]:
    (body,) = _bodies(op, nodes, scope)
    op.regions = [_read_region(body.children, scope.inner())]
    return []


def _read_function(op: Op, nodes: Sequence[Node], scope: Scope) -> list[str]:
    name = before(nodes, "(")[-1]
    op.attributes["sym_name"] = name.text[1:]
    for body in _bodies(op, nodes, scope):
        inner = scope.inner()
        listed = split_at_commas(after(nodes, name.text)[0].children)
        op.regions = [_read_region(body.children, inner, [inner.argument(x) for x in listed])]
    return []


def _carried(op: Op, listed: Node, types: Sequence[str], scope: Scope, inner: Scope) -> list[Value]:
    """Reads `(%argument = %initial, ...)`."""
    arguments: list[Value] = []
    for (name, _, initial), type in zip(split_at_commas(listed.children), types, strict=True):
        op.operands.append(scope.value(initial))
        arguments.append(inner.define(name.text, Value(name.text[1:], type)))
    return arguments


def _read_for(op: Op, nodes: Sequence[Node], scope: Scope) -> list[str]:
    head = before(nodes, "{")
    counter = head[0].text
    op.operands = scope.values_in(head[1:])
    inner = scope.inner()
    counter_type = scope.source.text_of(after(head, ":")) or "index"
    arguments = [inner.define(counter, Value(counter[1:], counter_type))]
    types = scope.types(before(after(head, "->"), ":"))
    if types:
        arguments += _carried(op, after(head, "iter_args")[0], types, scope, inner)
    (body,) = _bodies(op, nodes, scope)
    op.regions = [_read_region(body.children, inner, arguments)]
    return types


def _read_if(op: Op, nodes: Sequence[Node], scope: Scope) -> list[str]:
    op.operands = [scope.value(nodes[0])]
    op.regions = [_read_region(body.children, scope.inner()) for body in _bodies(op, nodes, scope)]
    return scope.types(after(before(nodes, "{"), "->"))


def _read_while(op: Op, nodes: Sequence[Node], scope: Scope) -> list[str]:
    signature = after(before(nodes, "{"), ":")
    inner = scope.inner()
    types = scope.types(before(signature, "->"))
    arguments = _carried(op, nodes[0], types, scope, inner) if types else []
    test, body = _bodies(op, nodes, scope)
    op.regions = [
        _read_region(test.children, inner, arguments),
        _read_region(body.children, scope.inner()),
    ]
    return scope.types(after(signature, "->"))


_WITH_REGIONS: dict[str, Callable[[Op, Sequence[Node], Scope], list[str]]] = {
    "builtin.module": _read_module,
    "func.func": _read_function,
    "scf.for": _read_for,
    "scf.if": _read_if,
    "scf.while": _read_while,
}
