"""Reads an ONNX file, and refuses at once what no conversion could take."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from xdsl.dialects import func
from xdsl.dialects.builtin import DictionaryAttr, IntegerAttr, ModuleOp, i64

from ...dialects.common import sizes
from ...dialects.common.elements import Array
from ...dialects.common.sizes import Size
from ...dialects.model import RequireOp, interface
from ...errors import InputError
from ..custom import Definitions
from ..loaded import Model, digest_of
from .custom import custom_converters
from .external_data import load_external_data, read_proto
from .functions import standard_opset, without_functions
from .importer import MIN_OPSET, Importer, Unsettled, kind_of
from .subgraphs import all_nodes
from .tensors import initializers_of


def read_onnx(path: Path, operations: Definitions) -> Model:
    proto = read_proto(path)
    data_files = load_external_data(proto, path)
    try:
        return import_proto(proto, operations, [path, *data_files])
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def import_proto(
    proto: Any,
    operations: Definitions,
    files: Sequence[Path] = (),
    weights: Mapping[str, Array] | None = None,
    bounds: Sequence[tuple[Size, Size]] = (),
) -> Model:
    """`files` are those that `proto` was read from, and `weights` are further initializers.

    In each pair of `bounds`, the first size must not be above the second.
    """
    if not isinstance(proto, onnx.ModelProto):
        raise InputError(
            "a model is a path, a hub id, an onnx.ModelProto, a ModuleOp or an ExportedProgram, "
            f"not a {type(proto).__name__}"
        )
    opset = standard_opset(proto.opset_import)
    if not proto.graph.output:
        raise InputError("this is not a valid ONNX model: it has no graph with outputs")
    graph = without_functions(proto, operations)
    # A model that only calls functions or defined operations need not import the standard domain.
    if opset is None and all(
        node.domain or node.op_type in operations for node in proto.graph.node
    ):
        opset = onnx.defs.onnx_opset_version()
    if opset is None or opset < MIN_OPSET:
        raise InputError(f"the model has ONNX opset {opset}, but {MIN_OPSET} or later is needed")
    templates = [Path(given) for given in operations.values() if not callable(given)]
    source = OnnxSource(
        graph,
        {**initializers_of(proto.graph), **(weights or {})},
        opset,
        operations,
        _digest(proto.graph, weights or {}),
        tuple(path.absolute() for path in (*files, *templates)),
        bounds,
    )
    return source.specialised({}, {})


@dataclass(frozen=True)
class OnnxSource:
    """A graph that can be converted again, once more is known of its inputs."""

    graph: onnx.GraphProto
    initializers: Mapping[str, Array]
    opset: int
    operations: Definitions
    digest: str
    files: tuple[Path, ...]
    bounds: Sequence[tuple[Size, Size]]
    constants: Mapping[str, Array] = field(default_factory=dict[str, Array])
    dims: Mapping[str, int] = field(default_factory=dict[str, int])

    @property
    def optional_inputs(self) -> frozenset[str]:
        return frozenset(info.name for info in self.graph.input if info.name in self.initializers)

    def specialised(
        self, constants: Mapping[str, Array], dims: Mapping[str, int], fed: Collection[str] = ()
    ) -> Model:
        inputs = {info.name for info in self.graph.input} - self.constants.keys()
        if unknown := sorted(constants.keys() - inputs):
            raise InputError(f"the model has no input '{unknown[0]}' to bind")
        overridden = {*constants, *fed}
        copies = {name: np.array(array) for name, array in constants.items()}
        source = replace(
            self,
            initializers={n: x for n, x in self.initializers.items() if n not in overridden},
            constants={**self.constants, **copies},
            dims={**self.dims, **dims},
        )
        return source._converted()

    def _require_bounds(self, function: func.FuncOp) -> None:
        for low, high in self.bounds:
            names = sizes.dimensions_of(low) | sizes.dimensions_of(high)
            if names <= self.dims.keys():
                interface.check_requirement(RequireOp(low, high, "the export"), self.dims)
                continue
            low, high = (sizes.substitute(size, self.dims) for size in (low, high))
            if not sizes.surely_at_most(low, high):
                block = function.body.block
                block.insert_op_before(RequireOp(low, high, "the export"), next(iter(block.ops)))

    def _converted(self) -> Model:
        module = ModuleOp([])
        importer = Importer(self.opset, custom_converters(self.operations, module))
        try:
            function = importer.run(self.graph, self.initializers, self.constants, self.dims)
            module.body.block.add_ops(importer.values.loop_bodies)
            needs = None
        except Unsettled as gap:
            module = ModuleOp([])
            function = gap.interface
            needs = gap.needs
        self._require_bounds(function)
        module.body.block.add_op(function)
        if self.dims:
            fixed = {name: IntegerAttr(size, i64) for name, size in self.dims.items()}
            module.attributes[interface.FIXED] = DictionaryAttr(fixed)
        parts = [name.encode() + array.tobytes() for name, array in sorted(self.constants.items())]
        return Model(
            module,
            importer.values.weights,
            source_digest=digest_of(self.digest.encode(), *parts) if parts else self.digest,
            source=self,
            needs=needs,
            node_types=frozenset(map(kind_of, all_nodes(self.graph.node))),
            files=self.files,
        )


def _digest(source: onnx.GraphProto, further: Mapping[str, Array]) -> str:
    weights = [f"{x.name}{x.dims[:]}{x.data_type}".encode() for x in source.initializer]
    weights += [f"{name}{x.shape}{x.dtype}".encode() for name, x in further.items()]
    parts = (*source.input, *source.node, *source.output)
    return digest_of(*(part.SerializeToString(deterministic=True) for part in parts), *weights)
