"""Finds and loads the tensors that a model keeps in files beside it."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath

import onnx
from google.protobuf.message import DecodeError
from onnx.external_data_helper import load_external_data_for_tensor

from ...errors import InputError
from ..text_file import read_bytes
from .subgraphs import all_nodes, subgraphs

MAX_FILE_BYTES = 2**31
"""Protobuf's own limit. Larger weights go into external files."""


def read_proto(path: Path) -> onnx.ModelProto:
    """The model in an ONNX file, without its external data."""
    proto = onnx.ModelProto()
    try:
        proto.ParseFromString(read_bytes(path, MAX_FILE_BYTES))
    except DecodeError:
        raise InputError(f"{path} is not a valid ONNX file: it is damaged or cut short") from None
    return proto


def external_files(path: Path) -> list[str]:
    """The data files that the model at `path` names, relative to its folder."""
    tensors = _external_tensors(read_proto(path))
    return sorted({_location(tensor, path) for tensor in tensors})


def load_external_data(proto: onnx.ModelProto, path: Path) -> list[Path]:
    """Put the external data of the model at `path` into `proto`. Returns the files read."""
    real_files: dict[str, Path] = {}
    for tensor in _external_tensors(proto):
        location = _location(tensor, path)
        if location not in real_files:
            real_files[location] = _real_file(location, path)
        real = real_files[location]
        # ONNX refuses every link, so it gets the file that the link leads to.
        for entry in tensor.external_data:
            if entry.key == "location":
                entry.value = real.name
        try:
            load_external_data_for_tensor(tensor, str(real.parent))
        except (
            OSError,
            ValueError,
            TypeError,
            RuntimeError,
            onnx.checker.ValidationError,
        ) as error:
            raise _unreadable(path, str(error)) from None
        tensor.data_location = tensor.DEFAULT
    return [path.parent / location for location in real_files]


def _unreadable(path: Path, reason: str) -> InputError:
    return InputError(f"{path}: cannot read its external weights: {reason}")


def _location(tensor: onnx.TensorProto, path: Path) -> str:
    entries = {entry.key: entry.value for entry in tensor.external_data}
    location = PurePosixPath(str(entries.get("location", "")))
    if not location.parts or "\0" in str(location):
        raise _unreadable(path, f"tensor '{tensor.name}' names no file")
    if location.is_absolute() or ".." in location.parts:
        raise _unreadable(path, f"'{location}' must lie in the model's folder")
    return str(location)


def _real_file(location: str, path: Path) -> Path:
    """Follow links, which must stay in the model's folder or in its store in the hub's cache."""
    real = Path(os.path.realpath(path.parent / location))
    is_inside = real.is_relative_to(os.path.realpath(path.parent))
    # In the hub's cache, the model and its data are all links into one folder of blobs.
    store = Path(os.path.realpath(path)).parent
    is_in_store = store.name == "blobs" and real.parent == store
    if not (is_inside or is_in_store):
        raise _unreadable(path, f"'{location}' is a link that leaves the model's folder")
    return real


def _external_tensors(proto: onnx.ModelProto) -> list[onnx.TensorProto]:
    roots = [*proto.graph.node, *(node for function in proto.functions for node in function.node)]
    nodes = list(all_nodes(roots))
    attributes = [attribute for node in nodes for attribute in node.attribute]
    for function in proto.functions:
        attributes += function.attribute_proto
    tensors: list[onnx.TensorProto] = []
    for graph in (proto.graph, *subgraphs(nodes)):
        tensors += graph.initializer
        tensors += _parts(graph.sparse_initializer)
    for attribute in attributes:
        tensors += [attribute.t, *attribute.tensors, *_parts([attribute.sparse_tensor])]
    return [tensor for tensor in tensors if tensor.data_location == tensor.EXTERNAL]


def _parts(tensors: Iterable[onnx.SparseTensorProto]) -> Iterator[onnx.TensorProto]:
    for tensor in tensors:
        yield tensor.values
        yield tensor.indices
