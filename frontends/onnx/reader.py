"""Reads an ONNX file and converts its graph node by node."""

from collections import Counter
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import onnx
from google.protobuf.message import DecodeError
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Region, SSAValue
from xdsl.utils.exceptions import VerifyException

from ...dialects import interface, sizes
from ...dialects.diagnostics import node_location
from ...dialects.elements import Array
from ...dialects.interface import Port
from ...dialects.model import TensorType, tensor_type
from ...errors import InputError
from ..custom import Definitions
from ..indices import with_valid_range
from ..loaded import Model, digest_of
from ..mlir import read_bytes
from . import attention, gathers, math_operations, quantized, shape_operations
from .custom import custom_converters
from .node import Converter, Node
from .values import Value, Values, element_for

CONVERTERS = {
    **shape_operations.CONVERTERS,
    **math_operations.CONVERTERS,
    **attention.CONVERTERS,
    **gathers.CONVERTERS,
    **quantized.CONVERTERS,
}
MIN_OPSET = 7
_NAMES_SHOWN = 8
_STANDARD_DOMAINS = ("", "ai.onnx")


def read_onnx(path: Path, operations: Definitions) -> Model:
    proto = onnx.ModelProto()
    try:
        proto.ParseFromString(read_bytes(path))
    except DecodeError:
        raise InputError(f"{path} is not a valid ONNX file: it is damaged or cut short") from None
    try:
        onnx.load_external_data_for_model(proto, str(path.parent))
    except (OSError, ValueError, onnx.checker.ValidationError) as error:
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
    opset = next((o.version for o in proto.opset_import if o.domain in _STANDARD_DOMAINS), None)
    if not proto.graph.output:
        raise InputError("this is not a valid ONNX model: it has no graph with outputs")
    names = _node_names(proto.graph)
    module = ModuleOp([])
    converters = {**CONVERTERS, **custom_converters(operations, module)}
    _refuse_unsupported(proto.graph, names, converters)
    if opset is None or opset < MIN_OPSET:
        raise InputError(f"the model has ONNX opset {opset}, but {MIN_OPSET} or later is needed")
    importer = _Importer(opset, converters)
    module.body.block.add_op(importer.run(proto.graph, names))
    return Model(module, importer.values.weights, None, _digest(proto.graph))


def _digest(source: onnx.GraphProto) -> str:
    weights = (f"{x.name}{x.dims[:]}{x.data_type}".encode() for x in source.initializer)
    parts = (*source.input, *source.node, *source.output)
    return digest_of(*(part.SerializeToString(deterministic=True) for part in parts), *weights)


def _kind(node: onnx.NodeProto) -> str:
    return node.op_type if node.domain in _STANDARD_DOMAINS else f"{node.domain}.{node.op_type}"


def _node_names(source: onnx.GraphProto) -> list[str]:
    """ONNX lets nodes go unnamed, or share a name. Locations must tell them apart."""
    counts = Counter(node.name for node in source.node)
    return [
        str(node.name)
        if node.name and counts[node.name] == 1
        else f"{node.name or node.op_type}#{index}"
        for index, node in enumerate(source.node)
    ]


def _refuse_unsupported(source: onnx.GraphProto, names: list[str], known: Collection[str]) -> None:
    unsupported: dict[str, list[str]] = {}
    for node, name in zip(source.node, names, strict=True):
        if (kind := _kind(node)) not in known:
            unsupported.setdefault(kind, []).append(name)
    lines = [
        f"\n  {kind}: {', '.join(map(repr, nodes[:_NAMES_SHOWN]))}"
        + (f" and {len(nodes) - _NAMES_SHOWN} more" if len(nodes) > _NAMES_SHOWN else "")
        for kind, nodes in unsupported.items()
    ]
    if lines:
        raise InputError(f"these operations are not supported (with their nodes):{''.join(lines)}")


def _array(tensor: onnx.TensorProto) -> Array:
    if tensor.data_location == tensor.EXTERNAL:
        raise InputError(
            f"tensor '{tensor.name}' has external data that is not loaded; load the model "
            "by its path"
        )
    try:
        return onnx.numpy_helper.to_array(tensor)
    except (ValueError, TypeError, KeyError) as error:
        raise InputError(f"tensor '{tensor.name}' is damaged: {error}") from None


def _input_type(info: onnx.ValueInfoProto) -> TensorType:
    tensor = info.type.tensor_type
    if not tensor.HasField("shape"):
        raise InputError(f"input '{info.name}' must be a tensor of known rank")
    shape = [
        dim.dim_value
        if dim.HasField("dim_value") and dim.dim_value >= 0
        else sizes.dimension(str(dim.dim_param or f"{info.name}_{axis}"))
        for axis, dim in enumerate(tensor.shape.dim)
    ]
    try:
        return TensorType.of(
            element_for(onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)), shape
        )
    except (InputError, KeyError) as error:
        raise InputError(f"input '{info.name}': {error}") from None


class _Importer:
    def __init__(self, opset: int, converters: Mapping[str, Converter]):
        self.opset, self.converters, self.block = opset, converters, Block()
        self.values = Values(self.block)
        self.named: dict[str, Value] = {}

    def define(self, name: str, value: Value) -> None:
        self.named[name] = value
        if not isinstance(value, SSAValue):
            self.values.names.setdefault(id(value), str(name))

    def look_up(self, name: str) -> Value:
        if name not in self.named:
            raise InputError(f"'{name}' is used, but no earlier node or input gives it")
        return self.named[name]

    def run(self, source: onnx.GraphProto, names: list[str]) -> func.FuncOp:
        for tensor in source.initializer:
            self.define(tensor.name, _array(tensor))
        inputs: list[Port] = []
        for info in source.input:
            if info.name not in self.named:
                type = _input_type(info)
                inputs.append(Port(str(info.name), type, type.element))
                self.named[info.name] = self.block.insert_arg(type, len(self.block.args))
        used = {name for node in source.node for name in node.input} | {
            o.name for o in source.output
        }
        for node, name in zip(source.node, names, strict=True):
            self.values.node_name, self.values.build.location = name, node_location(name)
            try:
                self.convert(node, used)
            # A damaged attribute or a wrong rank surfaces as one of Python's own errors.
            except (
                InputError,
                VerifyException,
                ValueError,
                TypeError,
                IndexError,
                AttributeError,
                OverflowError,
            ) as error:
                raise InputError(f"node '{name}' ({node.op_type}): {error}") from None
        names = list(dict.fromkeys(output.name for output in source.output))
        results = [self.values.tensor(self.look_up(name)) for name in names]
        self.block.add_op(func.ReturnOp(*results))
        function = func.FuncOp("main", ((), ()), Region(self.block))
        interface.set_ports(
            function,
            [
                with_valid_range(port, arg)
                for port, arg in zip(inputs, self.block.args, strict=True)
            ],
            [
                Port(str(n), tensor_type(r), tensor_type(r).element)
                for n, r in zip(names, results, strict=True)
            ],
        )
        return function

    def convert(self, node: onnx.NodeProto, used: set[str]) -> None:
        attributes = {
            a.name: _array(a.t) if a.type == a.TENSOR else onnx.helper.get_attribute_value(a)
            for a in node.attribute
        }
        inputs = [self.look_up(name) if name else None for name in node.input]
        results = self.converters[_kind(node)](
            Node(self.values, self.opset, inputs, attributes, len(node.output))
        )
        results = results if isinstance(results, list) else [results]
        if extra := [name for name in node.output[len(results) :] if name and name in used]:
            raise InputError(f"its further output '{extra[0]}' is not supported")
        for name, value in zip(node.output, results, strict=False):
            self.define(name, value)
