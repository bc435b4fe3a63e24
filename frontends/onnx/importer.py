"""Converts an ONNX graph node by node."""

from collections import ChainMap
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx
from xdsl.dialects import func
from xdsl.ir import Block, OpResult, Region, SSAValue
from xdsl.utils.exceptions import VerifyException

from ...dialects.common import sizes
from ...dialects.common.diagnostics import node_location
from ...dialects.common.elements import Array
from ...dialects.common.value_names import name_of, set_name
from ...dialects.model import TensorType, interface, tensor_type
from ...dialects.model.conversion import as_input
from ...dialects.model.interface import Port
from ...errors import InputError
from ..indices import with_valid_range
from ..loaded import Needs
from . import doubles, microsoft
from .converters import (
    attention,
    contractions,
    control_flow,
    copies,
    elementwise,
    gathers,
    grid_sample,
    images,
    quantized,
    recurrent,
    reductions,
    resize,
    scatters,
    shape_operations,
    transposed_convolution,
)
from .functions import STANDARD_DOMAINS, node_names, opset_of, source_line_of
from .node import Attributes, Converter, NeedsValue, Node
from .refusals import NeedsSizes, RefusedNodes, Unsupported
from .size_arithmetic import expect_simple
from .subgraphs import all_nodes
from .tensors import array_of, dense_array_of, initializers_of
from .values import Value, Values, element_for, is_symbolic, shape_of

MIN_OPSET = 7
MAX_BOUND_ELEMENTS = 256
"""An input with more than this is data, not a shape."""


CONVERTERS: dict[str, Converter] = {
    **shape_operations.CONVERTERS,
    **copies.CONVERTERS,
    **elementwise.CONVERTERS,
    **reductions.CONVERTERS,
    **contractions.CONVERTERS,
    **images.CONVERTERS,
    **transposed_convolution.CONVERTERS,
    **resize.CONVERTERS,
    **grid_sample.CONVERTERS,
    **attention.CONVERTERS,
    **gathers.CONVERTERS,
    **scatters.CONVERTERS,
    **quantized.CONVERTERS,
    **control_flow.CONVERTERS,
    **recurrent.CONVERTERS,
    **microsoft.CONVERTERS,
}
_STEERING_INPUTS = {
    **dict.fromkeys(("Reshape", "Expand", "Tile", "TopK", "Pad", "OneHot", "Split"), (1,)),
    **dict.fromkeys(("Squeeze", "Unsqueeze", "Upsample"), (1,)),
    **dict.fromkeys(("ConstantOfShape", "Loop"), (0,)),
    "Range": (0, 1, 2),
    "Slice": (1, 2, 3, 4),
    "Resize": (2, 3),
}
"""The inputs that decide a node's shape. With these, a node behind a refused one is judged too."""


@dataclass
class Unsettled(InputError):
    """The graph cannot be converted until more is known. `interface` has only its inputs."""

    needs: Needs
    interface: func.FuncOp

    def __str__(self) -> str:
        return self.needs.reason


def kind_of(node: onnx.NodeProto) -> str:
    return node.op_type if node.domain in STANDARD_DOMAINS else f"{node.domain}.{node.op_type}"


def _is_name(dim_param: str) -> bool:
    """Exporters write "?", "-1" or "None" for a size that they know nothing about."""
    return dim_param != "None" and any(character.isalpha() for character in dim_param)


def _dimension_names(source: onnx.GraphProto) -> set[str]:
    return {str(dim.dim_param) for info in source.input for dim in info.type.tensor_type.shape.dim}


def _input_type(
    info: onnx.ValueInfoProto, dims: Mapping[str, int], taken: Collection[str]
) -> TensorType:
    """An unnamed size is named after its input and axis, by a name that is not `taken`."""
    tensor = info.type.tensor_type
    if not tensor.HasField("shape"):
        raise InputError(f"input '{info.name}' must be a tensor of known rank")
    shape: list[sizes.Size] = []
    for axis, dim in enumerate(tensor.shape.dim):
        if dim.HasField("dim_value") and dim.dim_value >= 0:
            shape.append(dim.dim_value)
            continue
        name = str(dim.dim_param)
        if not _is_name(name):
            name = f"{info.name}_{axis}"
            while name in taken:
                name += "_"
        shape.append(sizes.substitute(sizes.dimension(name), dims))
    try:
        return TensorType.of(
            element_for(onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)), shape
        )
    except (InputError, VerifyException, KeyError) as error:
        raise InputError(f"input '{info.name}': {error}") from None


def _bound(port: Port, array: Array) -> Array:
    array = as_input(port, array)
    shape = port.type.shape
    fits = len(shape) == array.ndim and all(
        size == extent or not isinstance(size, int)
        for size, extent in zip(shape, array.shape, strict=True)
    )
    if not fits:
        raise InputError(
            f"input '{port.name}' is {array.dtype.name}{list(array.shape)}, but the model takes "
            f"{port.type.short}"
        )
    return array.astype(port.given_as.dtype)


def _output_count(node: onnx.NodeProto) -> int:
    """Optional outputs at the end may be left out by an empty name, but a Split has none."""
    count = len(node.output)
    while count > 1 and not node.output[count - 1] and node.op_type != "Split":
        count -= 1
    return count


def _attribute_value(attribute: onnx.AttributeProto) -> Any:
    if attribute.type == attribute.TENSOR:
        return array_of(attribute.t)
    if attribute.type == attribute.SPARSE_TENSOR:
        return dense_array_of(attribute.sparse_tensor)
    return onnx.helper.get_attribute_value(attribute)


class Importer:
    def __init__(self, opset: int, defined: Mapping[str, Converter]):
        """`defined` has the converters of the user's own operations."""
        self.opset = opset
        self.defined = defined
        self.block = Block()
        self.values = Values(self.block)
        self.named: ChainMap[str, Value] = ChainMap()
        self.inputs: list[Port] = []

    def define(self, name: str, value: Value) -> None:
        self.named[name] = value
        if not isinstance(value, SSAValue):
            self.values.names.setdefault(id(value), str(name))
        elif isinstance(value, OpResult) and name_of(value) is None:
            set_name(value, str(name))

    def look_up(self, name: str) -> Value:
        if name not in self.named:
            raise InputError(f"'{name}' is used, but no earlier node or input gives it")
        return self.named[name]

    def run(
        self,
        source: onnx.GraphProto,
        initializers: Mapping[str, Array],
        constants: Mapping[str, Array],
        dims: Mapping[str, int],
    ) -> func.FuncOp:
        for name, array in initializers.items():
            self.define(name, array)
        taken = _dimension_names(source)
        self.values.dimensions |= taken
        for info in (info for info in source.input if info.name not in self.named):
            type = _input_type(info, dims, taken)
            port = Port(str(info.name), type, type.element)
            if port.name in constants:
                self.define(info.name, _bound(port, constants[port.name]))
            else:
                self.inputs.append(port)
                self.named[info.name] = self.block.insert_arg(type, len(self.block.args))
        # Folding follows IEEE 754, where an overflow or a NaN is a result like any other.
        with np.errstate(all="ignore"):
            self.convert_all(source, "")
        names = list(dict.fromkeys(output.name for output in source.output))
        results = [self.values.tensor(self.look_up(name)) for name in names]
        for name, result in zip(names, results, strict=True):
            if result in self.values.doubles:
                raise InputError(f"output '{name}': {doubles.REFUSAL}")
        returned = func.ReturnOp(*results)
        self.block.add_op(returned)
        self.values.stand_ins.follow(self.block)
        function = func.FuncOp("main", ((), ()), Region(self.block))
        interface.set_ports(
            function,
            list(map(self._with_valid_range, self.inputs, self.block.args)),
            [
                Port(str(n), tensor_type(r), tensor_type(r).element)
                for n, r in zip(names, returned.operands, strict=True)
            ],
        )
        return function

    def _with_valid_range(self, port: Port, argument: SSAValue) -> Port:
        if argument in self.values.divisors:
            return replace(port, limit=2, example="largest")  # Seeded values must not be 0.
        return with_valid_range(port, argument, self.values.weights)

    def inline(self, source: onnx.GraphProto, arguments: Sequence[Value]) -> list[Value]:
        if len(arguments) != len(source.input):
            raise InputError(f"its graph takes {len(source.input)} inputs, not {len(arguments)}")
        outer = self.named
        place = self.values.node_name, self.values.build.location
        self.named = self.named.new_child()
        try:
            for name, array in initializers_of(source).items():
                self.define(name, array)
            self.named.update(zip((info.name for info in source.input), arguments, strict=True))
            self.convert_all(source, f"{self.values.node_name}/")
            return [self.look_up(output.name) for output in source.output]
        finally:
            self.named = outer
            self.values.node_name, self.values.build.location = place

    def is_known(self, node: onnx.NodeProto) -> bool:
        return kind_of(node) in CONVERTERS or kind_of(node) in self.defined

    def convert_all(self, source: onnx.GraphProto, prefix: str) -> None:
        """It goes on past a node that is refused, so that one message can list them all."""
        used = {name for node in all_nodes(source.node) for name in node.input}
        used.update(output.name for output in source.output)
        has_unknown = not all(map(self.is_known, source.node))
        reasons: list[str] = []
        unknown: dict[str, list[str]] = {}
        missing: dict[str, bool] = {}
        """The results of the nodes that were not converted, each with whether it is data."""
        for node, name in zip(source.node, node_names(source.node), strict=True):
            self.values.node_name = name = prefix + name
            self.values.build.location = node_location(name)
            label = f"node '{name}' ({node.op_type}){source_line_of(node)}"
            read = [x for inner in all_nodes([node]) for x in inner.input] if missing else []
            try:
                if not self.is_known(node):
                    unknown.setdefault(kind_of(node), []).append(f"{name!r}{source_line_of(node)}")
                elif missing.keys().isdisjoint(read):
                    self.convert_or_explain(node, used, label)
                    continue
                else:
                    self.judge_unconverted(node, missing, label)
            except Unsettled:
                if not (has_unknown or reasons or unknown):
                    raise
            except RefusedNodes as inner:
                reasons += inner.reasons
                for kind, names in inner.unknown.items():
                    unknown.setdefault(kind, []).extend(names)
            except InputError as error:
                reasons.append(str(error))
            is_data = node.op_type not in ("Shape", "Size") and any(
                self.is_data(name, missing) for name in node.input
            )
            missing.update(dict.fromkeys(filter(None, node.output), is_data))
        if missing or reasons or unknown:
            raise RefusedNodes(reasons, unknown)

    def is_data(self, name: str, missing: Mapping[str, bool]) -> bool:
        value = self.named.get(name)
        return missing.get(name, isinstance(value, SSAValue) and self.inputs_behind(value) is None)

    def judge_unconverted(
        self, node: onnx.NodeProto, missing: Mapping[str, bool], label: str
    ) -> None:
        for index in _STEERING_INPUTS.get(kind_of(node), ()):
            if index < len(node.input) and self.is_data(node.input[index], missing):
                raise InputError(
                    f"{label}: its input {index} must be known at compile time, but depends on data"
                )

    def convert_or_explain(self, node: onnx.NodeProto, used: Collection[str], label: str) -> None:
        try:
            self.convert(node, used)
        except (NeedsValue, NeedsSizes) as gap:
            raise self.unsettled(gap, f"{label}: {gap}") from None
        except (Unsettled, RefusedNodes):
            raise
        # A damaged attribute or a wrong rank surfaces as one of Python's own errors.
        except (
            InputError,
            VerifyException,
            ValueError,
            TypeError,
            LookupError,
            AttributeError,
            ArithmeticError,
            MemoryError,
        ) as error:
            # The node may be valid at the sizes that an assumption has left out.
            if self.values.has_assumptions and not isinstance(error, Unsupported):
                raise self.unsettled(NeedsSizes(), f"{label}: {error}") from None
            raise InputError(f"{label}: {error}") from None

    def convert(self, node: onnx.NodeProto, used: Collection[str]) -> None:
        kind = kind_of(node)
        converter = self.defined.get(kind) or CONVERTERS[kind]
        opset = opset_of(node, self.opset)
        if opset < MIN_OPSET:
            raise Unsupported(f"its function has opset {opset}, but {MIN_OPSET} or later is needed")
        attributes = Attributes({a.name: _attribute_value(a) for a in node.attribute})
        inputs = [self.look_up(name) if name else None for name in node.input]
        gives_doubles = self.values.doubles.pass_through(kind, inputs)
        try:
            results = converter(
                Node(
                    self.values,
                    opset,
                    inputs,
                    attributes,
                    _output_count(node),
                    self.inline,
                    self.can_know,
                )
            )
        except VerifyException as error:
            # What cannot be shown for all sizes may still hold for those of a run.
            if any(sizes.dimensions_of(n) for x in inputs if x is not None for n in shape_of(x)):
                raise NeedsSizes(str(error)) from None
            raise
        attributes.refuse_unread()
        results = results if isinstance(results, list) else [results]
        if gives_doubles:
            results = [self.values.doubles.of(self.values.tensor(x)) for x in results]
        for result in results:
            shape = shape_of(result)
            known = result.flat if isinstance(result, np.ndarray) and is_symbolic(result) else ()
            for size in (*shape, *known):
                expect_simple(size)
            if any(isinstance(size, int) and size < 0 for size in shape):
                raise InputError(f"its result would have the shape {sizes.format_shape(shape)}")
        if extra := [name for name in node.output[len(results) :] if name and name in used]:
            raise Unsupported(f"its further output '{extra[0]}' is not supported")
        for name, value in zip(node.output, results, strict=False):
            self.define(name, value)

    def inputs_behind(self, value: SSAValue) -> list[Port] | None:
        """The model's inputs that a tensor is computed from. None if that is data."""
        sources: set[SSAValue] = set()
        pending = [value]
        while pending:
            sources.add(value := pending.pop())
            if isinstance(value.owner, Block) and value.owner is not self.block:
                return None  # A loop carries it.
            pending += set(() if isinstance(value.owner, Block) else value.owner.operands) - sources
        ports = [p for p, x in zip(self.inputs, self.block.args, strict=True) if x in sources]
        is_small = all(sizes.nominal(port.type.count) <= MAX_BOUND_ELEMENTS for port in ports)
        return ports if is_small else None

    def can_know(self, value: SSAValue) -> bool:
        """Only single inputs count here, such as a switch, or else none at all."""
        ports = self.inputs_behind(value)
        return ports is not None and all(port.type.count == 1 for port in ports)

    def unsettled(self, gap: NeedsValue | NeedsSizes, reason: str) -> InputError:
        """What would have to be known. If that is data, no binding helps."""
        ports = self.inputs_behind(gap.value) if isinstance(gap, NeedsValue) else []
        dims = {
            n for port in self.inputs for size in port.type.shape for n in sizes.dimensions_of(size)
        }
        if ports is None or not (ports or dims):
            return InputError(
                f"{reason}, but depends on data" if isinstance(gap, NeedsValue) else reason
            )
        block = Block([func.ReturnOp()], arg_types=[port.type for port in self.inputs])
        function = func.FuncOp("main", ((), ()), Region(block))
        interface.set_ports(function, self.inputs, [])
        needs = Needs(tuple(p.name for p in ports), () if ports else tuple(sorted(dims)), reason)
        return Unsettled(needs, function)
