"""Reads an ONNX file, and refuses at once what no conversion could take."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.inliner
from google.protobuf.message import DecodeError
from xdsl.dialects.builtin import DictionaryAttr, IntegerAttr, ModuleOp, i64

from ...dialects import interface
from ...dialects.elements import Array
from ...errors import InputError
from ..custom import Definitions
from ..loaded import Model, digest_of
from ..mlir import read_bytes
from .custom import custom_converters
from .importer import (
    CONVERTERS,
    STANDARD_DOMAINS,
    Importer,
    Unsettled,
    array_of,
    kind_of,
    node_names,
)

MIN_OPSET = 7
MAX_FILE_BYTES = 2**31
"""Protobuf's own limit. Larger weights go into external files."""
MAX_NODES, MAX_NESTING = 10**6, 32
_NAMES_SHOWN = 8


def read_onnx(path: Path, operations: Definitions) -> Model:
    proto = onnx.ModelProto()
    try:
        proto.ParseFromString(read_bytes(path, MAX_FILE_BYTES))
    except DecodeError:
        raise InputError(f"{path} is not a valid ONNX file: it is damaged or cut short") from None
    try:
        onnx.load_external_data_for_model(proto, str(path.parent))
    except (OSError, ValueError, TypeError, RuntimeError, onnx.checker.ValidationError) as error:
        raise InputError(f"{path}: cannot read its external weights: {error}") from None
    try:
        return import_proto(proto, operations)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def import_proto(proto: Any, operations: Definitions) -> Model:
    if not isinstance(proto, onnx.ModelProto):
        raise InputError(
            f"a model is a path, a hub id or an onnx.ModelProto, not a {type(proto).__name__}"
        )
    opset = next((o.version for o in proto.opset_import if o.domain in STANDARD_DOMAINS), None)
    if not proto.graph.output:
        raise InputError("this is not a valid ONNX model: it has no graph with outputs")
    graph = _without_functions(proto, operations)
    _refuse_unsupported(graph, {*CONVERTERS, *operations})
    if opset is None and all(kind_of(node) in operations for node in graph.node):
        opset = onnx.defs.onnx_opset_version()
    if opset is None or opset < MIN_OPSET:
        raise InputError(f"the model has ONNX opset {opset}, but {MIN_OPSET} or later is needed")
    initializers = {tensor.name: array_of(tensor) for tensor in proto.graph.initializer}
    source = OnnxSource(graph, initializers, opset, operations, _digest(proto.graph))
    return source.specialised({}, {})


@dataclass(frozen=True)
class OnnxSource:
    """A graph that can be converted again, once more is known of its inputs."""

    graph: onnx.GraphProto
    initializers: Mapping[str, Array]
    opset: int
    operations: Definitions
    digest: str
    constants: Mapping[str, Array] = field(default_factory=dict[str, Array])
    dims: Mapping[str, int] = field(default_factory=dict[str, int])

    def specialised(self, constants: Mapping[str, Array], dims: Mapping[str, int]) -> Model:
        inputs = {info.name for info in self.graph.input} - {*self.initializers, *self.constants}
        if unknown := sorted(constants.keys() - inputs):
            raise InputError(f"the model has no input '{unknown[0]}' to bind")
        constants = {**self.constants, **{name: np.array(x) for name, x in constants.items()}}
        return replace(self, constants=constants, dims={**self.dims, **dims})._converted()

    def _converted(self) -> Model:
        module = ModuleOp([])
        importer = Importer(
            self.opset, {**CONVERTERS, **custom_converters(self.operations, module)}
        )
        try:
            function = importer.run(self.graph, self.initializers, self.constants, self.dims)
            needs = None
        except Unsettled as gap:
            module, function, needs = ModuleOp([]), gap.interface, gap.needs
        module.body.block.add_op(function)
        if self.dims:
            fixed = {name: IntegerAttr(size, i64) for name, size in self.dims.items()}
            module.attributes[interface.FIXED] = DictionaryAttr(fixed)
        parts = [name.encode() + array.tobytes() for name, array in sorted(self.constants.items())]
        digest = digest_of(self.digest.encode(), *parts) if parts else self.digest
        node_types = frozenset(map(kind_of, _all_nodes(self.graph)))
        return Model(module, importer.values.weights, None, digest, self, needs, node_types)


def _digest(source: onnx.GraphProto) -> str:
    weights = (f"{x.name}{x.dims[:]}{x.data_type}".encode() for x in source.initializer)
    parts = (*source.input, *source.node, *source.output)
    return digest_of(*(part.SerializeToString(deterministic=True) for part in parts), *weights)


def _subgraphs(nodes: Collection[onnx.NodeProto]) -> Iterator[onnx.GraphProto]:
    return (a.g for node in nodes for a in node.attribute if a.type == a.GRAPH)


def _all_nodes(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    yield from graph.node
    for subgraph in _subgraphs(graph.node):
        yield from _all_nodes(subgraph)


def _without_functions(proto: onnx.ModelProto, operations: Definitions) -> onnx.GraphProto:
    """A copy with no weights, in which each call of a local function is its body."""
    source = proto.graph
    graph = onnx.GraphProto(node=source.node, input=source.input, output=source.output)
    functions = {
        (f.domain, f.name, f.overload): f
        for f in proto.functions
        if f"{f.domain}.{f.name}" not in operations
    }
    counts: dict[object, int] = {}

    def count(nodes: Collection[onnx.NodeProto], depth: int) -> int:
        if depth > MAX_NESTING:
            raise InputError(f"functions and subgraphs nest more than {MAX_NESTING} deep")
        keys = [(node.domain, node.op_type, node.overload) for node in nodes]
        for key in (key for key in keys if key in functions and key not in counts):
            counts[key] = count(functions[key].node, depth + 1)
        inner = sum(count(subgraph.node, depth + 1) for subgraph in _subgraphs(nodes))
        return inner + sum(counts.get(key, 1) for key in keys)

    if (total := count(graph.node, 0)) > MAX_NODES:
        raise InputError(f"the model has {total} nodes, over the limit of {MAX_NODES}")
    if not counts:
        return graph
    # The inliner must see the weights' names, or it could give one to a function's own value.
    graph.input.extend(onnx.ValueInfoProto(name=tensor.name) for tensor in source.initializer)
    called = [functions[key] for key in functions if key in counts]
    whole = onnx.ModelProto(graph=graph, functions=called, opset_import=proto.opset_import)
    try:
        inlined = onnx.inliner.inline_local_functions(whole)
    except (RuntimeError, ValueError, onnx.checker.ValidationError) as error:
        raise InputError(f"cannot inline its local functions: {error}") from None
    return inlined.graph


def _refuse_unsupported(source: onnx.GraphProto, known: Collection[str]) -> None:
    unsupported: dict[str, list[str]] = {}
    for node, name in zip(source.node, node_names(source), strict=True):
        if (kind := kind_of(node)) not in known:
            unsupported.setdefault(kind, []).append(name)
    lines = [
        f"\n  {kind}: {', '.join(map(repr, nodes[:_NAMES_SHOWN]))}"
        + (f" and {len(nodes) - _NAMES_SHOWN} more" if len(nodes) > _NAMES_SHOWN else "")
        for kind, nodes in unsupported.items()
    ]
    if lines:
        raise InputError(f"these operations are not supported (with their nodes):{''.join(lines)}")
