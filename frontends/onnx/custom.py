"""Converts the nodes that a user has defined."""

import inspect
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import cast

import numpy as np
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp, StringAttr, SymbolRefAttr
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.rewriter import Rewriter

from ...dialects import graph, model, tile
from ...dialects.common import sizes
from ...dialects.common.diagnostics import error_at
from ...dialects.common.kernels import InvocationBase, unused_symbol
from ...dialects.common.sizes import Shape, Size, Symbolic
from ...dialects.common.traversal import users
from ...dialects.model import TensorType, interface, tensor_type
from ...errors import InputError
from ...passes.graph.fix_dimensions import substitute_sizes
from ..custom import Definitions
from ..mlir import load_mlir
from ..triton.model_tensors import ModelTensor, Recorder
from .node import Converter, Node
from .refusals import Unsupported
from .values import Value, element_of, shape_of


def custom_converters(definitions: Definitions, module: ModuleOp) -> dict[str, Converter]:
    """The kernels that they need go into `module`."""
    converters: dict[str, Converter] = {}
    for name, given in definitions.items():
        if isinstance(given, type):
            converters[name] = partial(_composite, given)
        elif callable(given):
            converters[name] = partial(_call, given, module, {})
        else:
            converters[name] = _Template(Path(given), module, definitions).inline
    return converters


def _call(
    function: Callable[..., object], module: ModuleOp, kernels: dict[tile.KernelOp, str], node: Node
) -> list[Value]:
    """The function gets the node's inputs, and its attributes as keywords."""
    values = node.values
    recorder = Recorder(module, values.build.insert, values.node_name, kernels)
    inputs = [
        x if x is None else ModelTensor(recorder, values.tensor(x), shape_of(x))
        for x in node.inputs
    ]
    attributes = {
        name: given.decode() if isinstance(given, bytes) else given
        for name, given in node.attributes.items()
        if not name.startswith("__")
    }
    try:
        inspect.signature(function).bind(*inputs, **attributes)
    except TypeError as error:
        raise InputError(
            f"its function does not take the node's inputs and attributes: {error}"
        ) from None
    try:
        returned = function(*inputs, **attributes)
    except TypeError as error:
        if Symbolic.__name__ not in str(error):
            raise
        raise InputError(
            f"its function needs a number where the model has a named size ({error}); "
            "such a size takes only +, -, * and //"
        ) from None
    outputs: list[Value] = []
    for tensor in (
        cast(Sequence[object], returned) if isinstance(returned, Sequence) else [returned]
    ):
        if not isinstance(tensor, ModelTensor):
            raise InputError(
                f"its function returns a {type(tensor).__name__}, not a tensor of the model"
            )
        outputs.append(_reshaped(node, tensor.value, tensor.shape))
    return outputs


def _composite(kind: type[graph.CompositeOp], node: Node) -> Value:
    if unknown := sorted(node.attributes.keys() - kind.SETTINGS.keys()):
        raise InputError(f"its attribute '{unknown[0]}' is not among the SETTINGS of {kind.name}")
    settings = {
        key: given.decode() if isinstance(given := node.attribute(key), bytes) else given
        for key in kind.SETTINGS
        if key in node.attributes or key not in kind.OPTIONAL
    }
    return node.values.composite(kind, node.operands, **settings)


class _Template:
    """A node's operands give the file's named dimensions. Further leading axes join the first."""

    def __init__(self, path: Path, module: ModuleOp, definitions: Definitions):
        self.path = path
        self.module = module
        self.definitions = definitions
        self._first_attributes: dict[str, object] | None = None

    @cached_property
    def function(self) -> func.FuncOp:
        source = load_mlir(self.path, self.definitions).module
        for op in source.walk():
            if op.dialect_name() == "aicore" or isinstance(op, model.WeightOp):
                raise error_at(op, f"an operation's file is graph or tile IR, and has no {op.name}")
        renamed: dict[Attribute, Attribute] = {}
        for kernel in [op for op in source.ops if isinstance(op, tile.KernelOp)]:
            name = unused_symbol(self.module, kernel.sym_name.data)
            renamed[SymbolRefAttr(kernel.sym_name)] = SymbolRefAttr(name)
            kernel.detach()
            kernel.sym_name = StringAttr(name)
            self.module.body.block.add_op(kernel)
        for op in source.walk():
            if isinstance(op, InvocationBase):
                op.properties["callee"] = renamed[op.callee]
        return interface.entry_function(source)

    def inline(self, node: Node) -> list[Value]:
        self._check_attributes(node)
        function = self.function.clone()
        values = node.values
        ports = interface.inputs(function)
        if len(ports) != len(node.inputs):
            raise InputError(
                f"it has {len(node.inputs)} inputs, but {self.path} takes {len(ports)}"
            )
        shapes = [self._folded(port, x) for port, x in zip(ports, node.operands, strict=True)]
        dimensions = self._dimensions(ports, shapes, values.agree)
        leading = {
            port.type.shape[0]: shape_of(x)[: len(shape_of(x)) - len(shape) + 1]
            for port, x, shape in zip(ports, node.operands, shapes, strict=True)
            if len(shape) < len(shape_of(x))
        }
        unfolded = [
            (*leading.get(shape[0], shape[:1]), *shape[1:]) if shape else shape
            for shape in (port.type.shape for port in interface.outputs(function))
        ]
        originals = [port.type.shape for port in interface.outputs(function)]
        for op in function.walk():
            substitute_sizes(op, dimensions)
        block = function.body.block
        terminator = interface.returned(function)
        for argument, operand in zip(block.args, node.operands, strict=True):
            argument.replace_all_uses_with(self._operand(node, argument, operand))
        results = list(terminator.operands)
        terminator.operands = []
        for op in list(block.ops)[:-1]:
            op.detach()
            self._adopt(node, op)
        return [
            _reshaped(node, result, (*new[: len(new) - len(old) + 1], *shape_of(result)[1:]))
            if new != old
            else result
            for result, new, old in zip(results, unfolded, originals, strict=True)
        ]

    def _check_attributes(self, node: Node) -> None:
        """A file cannot read attributes, so it can be right for only one choice of them."""
        given = dict(node.attributes)
        if self._first_attributes is None:
            self._first_attributes = given
        for name in sorted({*given, *self._first_attributes}):
            pair = [np.asarray(side.get(name)) for side in (given, self._first_attributes)]
            if not np.array_equal(pair[0], pair[1]):
                raise Unsupported(
                    f"its attribute '{name}' differs from that of an earlier node of this type, "
                    f"but {self.path} stands for both"
                )

    def _folded(self, port: interface.Port, operand: Value) -> Shape:
        shape = shape_of(operand)
        rank = len(port.type.shape)
        element = element_of(operand)
        is_same_kind = element == port.type.element or (
            element.is_float and port.type.element.is_float
        )
        if len(shape) < rank or (rank == 0 and shape) or not is_same_kind:
            raise InputError(
                f"{self.path} takes {port.type.short} as '{port.name}', not "
                f"{TensorType.of(element, shape).short}"
            )
        joined = len(shape) - rank + 1
        return (sizes.product(shape[:joined]), *shape[joined:]) if rank else shape

    def _dimensions(
        self,
        ports: Sequence[interface.Port],
        shapes: Sequence[Shape],
        agree: Callable[[Size, Size], Size],
    ) -> dict[str, Size]:
        pairs = [
            (port, *pair)
            for port, shape in zip(ports, shapes, strict=True)
            for pair in zip(port.type.shape, shape, strict=True)
        ]
        found = {name: size for _, own, size in pairs[::-1] if (name := sizes.dimension_name(own))}
        for port, own, size in pairs:
            if missing := sorted(sizes.dimensions_of(own) - found.keys()):
                raise InputError(f"no input of {self.path} has '{missing[0]}' alone as a size")
            try:
                agree(sizes.substitute(own, found), size)
            except InputError as error:
                raise InputError(
                    f"{self.path} takes {port.type.short} as '{port.name}': {error}"
                ) from None
        return found

    @staticmethod
    def _operand(node: Node, argument: SSAValue, operand: Value) -> SSAValue:
        type = tensor_type(argument)
        value = node.values.tensor(node.values.cast(operand, type.element.dtype))
        return (
            value if _is_only_launched(argument) else node.values.build.reshape(value, type.shape)
        )

    @staticmethod
    def _adopt(node: Node, op: Operation) -> None:
        if isinstance(op, InvocationBase):
            op.nodes = type(op.nodes)([StringAttr(node.values.node_name)])
        elif isinstance(op, graph.GraphOp):
            op.location = node.values.build.location
        node.values.build.insert(op)


def _is_only_launched(value: SSAValue) -> bool:
    """A kernel sees a pointer, so a reshape before or after it would only be a copy."""
    return all(isinstance(user, InvocationBase) for user in users(value))


def _reshaped(node: Node, value: SSAValue, shape: Shape) -> SSAValue:
    if isinstance(value.owner, model.AllocOp) and _is_only_launched(value):
        type = TensorType.of(element_of(value), shape)
        return Rewriter.replace_value_with_new_type(value, type)
    return node.values.build.reshape(value, shape)
