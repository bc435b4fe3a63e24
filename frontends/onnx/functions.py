"""Replaces each call of a model's local function by the function's body.

ONNX's own inliner drops the defaults of a function's attributes, and leaves a function alone if its
opset is not the model's. Here each inlined node records the opset of its function.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

import onnx

from ...errors import InputError
from .subgraphs import all_nodes, subgraphs

STANDARD_DOMAINS = ("", "ai.onnx")
MAX_NODES = 10**6
MAX_NESTING = 32
_OPSET_KEY = "sfumato.opset"
SOURCE_LINE = "sfumato.source_line"
"""In a node's metadata: the `file:line` of the program that it was traced from."""

_Key = tuple[str, str, str]
"""A function's domain, name and overload."""


def standard_opset(imports: Iterable[onnx.OperatorSetIdProto]) -> int | None:
    return next((entry.version for entry in imports if entry.domain in STANDARD_DOMAINS), None)


def opset_of(node: onnx.NodeProto, model_opset: int) -> int:
    """The opset of the function that a node came from, or else the model's."""
    for entry in node.metadata_props:
        if entry.key == _OPSET_KEY:
            return int(entry.value)
    return model_opset


def source_line_of(node: onnx.NodeProto) -> str:
    """Words to put after the node's name, or none if its line is not known."""
    lines = (entry.value for entry in node.metadata_props if entry.key == SOURCE_LINE)
    return "".join(f" at {line}" for line in lines if line)


def node_names(nodes: Sequence[onnx.NodeProto]) -> list[str]:
    """ONNX lets nodes go unnamed, or share a name. Locations must tell them apart."""
    counts = Counter(node.name for node in nodes)
    return [
        str(node.name)
        if node.name and counts[node.name] == 1
        else f"{node.name or node.op_type}#{index}"
        for index, node in enumerate(nodes)
    ]


def without_functions(proto: onnx.ModelProto, replaced: Collection[str]) -> onnx.GraphProto:
    """A copy of the graph with no weights, and no calls but those of the `replaced` types."""
    source = proto.graph
    functions = {
        (function.domain, function.name, function.overload): function
        for function in proto.functions
        if f"{function.domain}.{function.name}" not in replaced
    }
    total = _count_nodes(source.node, functions, {}, 0)
    if total > MAX_NODES:
        raise InputError(f"the model has {total} nodes, over the limit of {MAX_NODES}")
    graph = onnx.GraphProto(node=source.node, input=source.input, output=source.output)
    if functions:
        _Inliner(functions, _tensor_names(source)).inline_calls(graph, 0)
    return graph


def _key(node: onnx.NodeProto) -> _Key:
    return node.domain, node.op_type, node.overload


def _check_depth(depth: int) -> None:
    if depth > MAX_NESTING:
        raise InputError(f"functions and subgraphs nest more than {MAX_NESTING} deep")


def _count_nodes(
    nodes: Sequence[onnx.NodeProto],
    functions: Mapping[_Key, onnx.FunctionProto],
    counts: dict[_Key, int],
    depth: int,
) -> int:
    """How many nodes inlining would give. `counts` remembers that for each function."""
    _check_depth(depth)
    total = 0
    for key in map(_key, nodes):
        if key in functions and key not in counts:
            counts[key] = _count_nodes(functions[key].node, functions, counts, depth + 1)
        total += counts.get(key, 1)
    for graph in subgraphs(nodes):
        total += _count_nodes(graph.node, functions, counts, depth + 1)
    return total


def _tensor_names(source: onnx.GraphProto) -> set[str]:
    nodes = list(all_nodes(source.node))
    names = {name for node in nodes for name in node.output}
    for graph in (source, *subgraphs(nodes)):
        names.update(tensor.name for tensor in (*graph.input, *graph.initializer))
        names.update(tensor.values.name for tensor in graph.sparse_initializer)
    return names


@dataclass(frozen=True)
class _Call:
    """What one call binds in its function's body."""

    name: str
    tensors: dict[str, str]
    """The name that each tensor of the body has outside it."""
    attributes: Mapping[str, onnx.AttributeProto]
    opset: int | None


class _Inliner:
    def __init__(self, functions: Mapping[_Key, onnx.FunctionProto], taken: set[str]):
        self.functions = functions
        self.taken = taken
        self.node_count = 0

    def inline_calls(self, graph: onnx.GraphProto, depth: int) -> None:
        nodes = self._inlined(graph.node, depth)
        del graph.node[:]
        graph.node.extend(nodes)

    def _inlined(self, nodes: Sequence[onnx.NodeProto], depth: int) -> list[onnx.NodeProto]:
        _check_depth(depth)
        result: list[onnx.NodeProto] = []
        for node, name in zip(nodes, node_names(nodes), strict=True):
            if _key(node) in self.functions:
                result += self._inlined(self._body(node, name), depth + 1)
                continue
            # A graph that is passed as an attribute can be used more often than was counted.
            self.node_count += 1
            if self.node_count > MAX_NODES:
                raise InputError(f"the model has more than the limit of {MAX_NODES} nodes")
            for graph in subgraphs([node]):
                self.inline_calls(graph, depth + 1)
            result.append(node)
        return result

    def _body(self, node: onnx.NodeProto, name: str) -> list[onnx.NodeProto]:
        function = self.functions[_key(node)]
        if len(node.input) > len(function.input) or len(node.output) > len(function.output):
            raise InputError(
                f"node '{name}' has {len(node.input)} inputs and {len(node.output)} outputs, but "
                f"its function has {len(function.input)} and {len(function.output)}"
            )
        # An input that the call leaves out is absent in the body too.
        tensors = dict.fromkeys(("", *function.input), "")
        tensors.update(zip(function.input, node.input, strict=False))
        copies: list[onnx.NodeProto] = []
        for inner, outer in zip(function.output, node.output, strict=False):
            if outer and tensors.setdefault(inner, outer) != outer:
                copies.append(onnx.helper.make_node("Identity", [tensors[inner]], [outer]))
        attributes = {a.name: a for a in (*function.attribute_proto, *node.attribute)}
        call = _Call(name, tensors, attributes, standard_opset(function.opset_import))
        body = list(onnx.GraphProto(node=function.node).node)
        for inner, inner_name in zip(body, node_names(body), strict=True):
            inner.name = f"{name}/{inner_name}"
            self._bind_node(inner, call)
        return body + copies

    def _outer_name(self, name: str, call: _Call) -> str:
        if name not in call.tensors:
            fresh = f"{call.name}/{name}"
            while fresh in self.taken:
                fresh += "_"
            self.taken.add(fresh)
            call.tensors[name] = fresh
        return call.tensors[name]

    def _bind_node(self, node: onnx.NodeProto, call: _Call) -> None:
        node.input[:] = [self._outer_name(name, call) for name in node.input]
        node.output[:] = [self._outer_name(name, call) for name in node.output]
        if call.opset is not None:
            node.metadata_props.add(key=_OPSET_KEY, value=str(call.opset))
        for graph in subgraphs([node]):
            self._bind_graph(graph, call)
        for index, attribute in reversed(list(enumerate(node.attribute))):
            if not attribute.ref_attr_name:
                continue
            if attribute.ref_attr_name in call.attributes:
                name = attribute.name
                attribute.CopyFrom(call.attributes[attribute.ref_attr_name])
                attribute.name = name
            else:
                del node.attribute[index]

    def _bind_graph(self, graph: onnx.GraphProto, call: _Call) -> None:
        sparse = [tensor.values for tensor in graph.sparse_initializer]
        for tensor in (*graph.input, *graph.output, *graph.initializer, *sparse):
            tensor.name = self._outer_name(tensor.name, call)
        for node in graph.node:
            self._bind_node(node, call)
