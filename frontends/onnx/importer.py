"""Converts an ONNX graph node by node."""

from collections import ChainMap
from collections.abc import Collection, Mapping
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
from . import (
    attention,
    contractions,
    copies,
    doubles,
    elementwise,
    gathers,
    images,
    quantized,
    reductions,
    shape_operations,
)
from .functions import STANDARD_DOMAINS, node_names, opset_of
from .node import Attributes, Converter, NeedsValue, Node
from .refusals import NeedsSizes, Unsupported
from .size_arithmetic import expect_simple
from .tensors import array_of, dense_array_of, initializers_of
from .values import Value, Values, element_for, is_symbolic, shape_of

MIN_OPSET = 7
MAX_BOUND_ELEMENTS = 256
"""An input with more than this is data, not a shape."""


def _branch(node: Node) -> list[Value]:
    then_branch = node.attribute("then_branch")
    else_branch = node.attribute("else_branch")
    return node.inline(then_branch if node.known(0).all() else else_branch)


CONVERTERS: dict[str, Converter] = {
    **shape_operations.CONVERTERS,
    **copies.CONVERTERS,
    **elementwise.CONVERTERS,
    **reductions.CONVERTERS,
    **contractions.CONVERTERS,
    **images.CONVERTERS,
    **attention.CONVERTERS,
    **gathers.CONVERTERS,
    **quantized.CONVERTERS,
    "If": _branch,
}


@dataclass
class Unsettled(Exception):
    """The graph cannot be converted until more is known. `interface` has only its inputs."""

    needs: Needs
    interface: func.FuncOp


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

    def inline(self, source: onnx.GraphProto) -> list[Value]:
        outer = self.named
        self.named = self.named.new_child()
        for name, array in initializers_of(source).items():
            self.define(name, array)
        self.convert_all(source, f"{self.values.node_name}/")
        results = [self.look_up(output.name) for output in source.output]
        self.named = outer
        return results

    def convert_all(self, source: onnx.GraphProto, prefix: str) -> None:
        used = {name for node in source.node for name in node.input}
        used.update(output.name for output in source.output)
        for node, name in zip(source.node, node_names(source.node), strict=True):
            self.values.node_name = name = prefix + name
            self.values.build.location = node_location(name)
            try:
                self.convert(node, used)
            except (NeedsValue, NeedsSizes) as gap:
                raise self.unsettled(gap, f"node '{name}' ({node.op_type}): {gap}") from None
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
                reason = f"node '{name}' ({node.op_type}): {error}"
                # The node may be valid at the sizes that an assumption has left out.
                if self.values.has_assumptions and not isinstance(error, Unsupported):
                    raise self.unsettled(NeedsSizes(), reason) from None
                raise InputError(reason) from None

    def convert(self, node: onnx.NodeProto, used: Collection[str]) -> None:
        kind = kind_of(node)
        converter = self.defined.get(kind) or CONVERTERS.get(kind)
        if converter is None:
            raise Unsupported("this operation is not supported")
        opset = opset_of(node, self.opset)
        if opset < MIN_OPSET:
            raise Unsupported(f"its function has opset {opset}, but {MIN_OPSET} or later is needed")
        attributes = Attributes({a.name: _attribute_value(a) for a in node.attribute})
        inputs = [self.look_up(name) if name else None for name in node.input]
        gives_doubles = self.values.doubles.pass_through(kind, inputs)
        try:
            results = converter(
                Node(self.values, opset, inputs, attributes, _output_count(node), self.inline)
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

    def unsettled(self, gap: NeedsValue | NeedsSizes, reason: str) -> Exception:
        """What would have to be known. If that is data, no binding helps."""
        sources: set[SSAValue] = set()
        pending = [gap.value] if isinstance(gap, NeedsValue) else []
        while pending:
            sources.add(value := pending.pop())
            pending += set(() if isinstance(value.owner, Block) else value.owner.operands) - sources
        ports = [p for p, x in zip(self.inputs, self.block.args, strict=True) if x in sources]
        dims = {
            n for port in self.inputs for size in port.type.shape for n in sizes.dimensions_of(size)
        }
        if not (ports or dims) or any(
            sizes.nominal(port.type.count) > MAX_BOUND_ELEMENTS for port in ports
        ):
            return InputError(f"{reason}, but depends on data" if sources else reason)
        block = Block([func.ReturnOp()], arg_types=[port.type for port in self.inputs])
        function = func.FuncOp("main", ((), ()), Region(block))
        interface.set_ports(function, self.inputs, [])
        needs = Needs(tuple(p.name for p in ports), () if ports else tuple(sorted(dims)), reason)
        return Unsettled(needs, function)
