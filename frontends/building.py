"""Builds a model in Python, one graph operation at a time."""

from collections.abc import Generator, Sequence
from contextlib import contextmanager

import numpy as np
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Region, SSAValue
from xdsl.utils.exceptions import VerifyException

from ..dialects import graph
from ..dialects.common import sizes
from ..dialects.common.diagnostics import node_location
from ..dialects.common.elements import Array, Element
from ..dialects.common.operations import SyntaxOp
from ..dialects.common.sizes import Size
from ..dialects.common.value_names import set_name
from ..dialects.common.verification import verify
from ..dialects.graph.builder import Operand, element_of, shape_of
from ..dialects.model import TensorType, WeightOp, interface, tensor_type
from ..dialects.model.interface import Port
from ..errors import InputError
from .loaded import Model
from .mlir import model_of_module


def _element(given: str) -> Element:
    if str(given).lower() not in list(Element):
        raise InputError(f"unknown type '{given}'; use {', '.join(Element)}")
    return Element(str(given).lower())


def _sizes(shape: Sequence[Size | str]) -> list[Size]:
    return [sizes.dimension(size) if isinstance(size, str) else size for size in shape]


def _expect_values(*operands: object) -> None:
    if any(isinstance(operand, np.ndarray) and operand.ndim for operand in operands):
        raise InputError("an array cannot be an operand; add it with weight(name, array) first")


class ModelBuilder(graph.GraphBuilder):
    """A `GraphBuilder` with inputs, weights and composites. A size may be a dimension's name.

    Outside a `node` block, each operation is named after its kind and position, such as `add_3`.
    """

    def __init__(self) -> None:
        self._block = Block()
        super().__init__(self._block.add_op)
        self._inputs: list[Port] = []
        self._weights: dict[str, Array] = {}
        self._node: str | None = None
        self._count = 0

    def add(self, op: SyntaxOp) -> SSAValue:
        name = self._node or f"{op.name.rpartition('.')[2]}_{self._count}"
        self._count += 1
        self.location = node_location(name)
        try:
            return super().add(op)
        except VerifyException as error:
            raise InputError(f"node '{name}': {error}") from None

    @contextmanager
    def node(self, name: str) -> Generator[None]:
        """Reports and faults give this name for the operations that are built inside."""
        outer = self._node
        self._node = name
        try:
            yield
        finally:
            self._node = outer

    def input(self, name: str, type: str, shape: Sequence[Size | str]) -> SSAValue:
        try:
            tensor = TensorType.of(_element(type), _sizes(shape))
        except VerifyException as error:
            raise InputError(f"input '{name}': {error}") from None
        self._inputs.append(Port(name, tensor, tensor.element))
        argument = self._block.insert_arg(tensor, len(self._block.args))
        set_name(argument, name)
        return argument

    def weight(self, name: str, values: Array) -> SSAValue:
        """It keeps a copy. float64, which is NumPy's default, is stored as f32."""
        if name in self._weights:
            raise InputError(f"there is a weight named '{name}' already")
        array = np.array(values)
        if array.dtype == np.float64:
            array = array.astype(np.float32)
        element = Element.of(array.dtype)
        if element is None:
            raise InputError(f"weight '{name}' has the type {array.dtype}, which the chip lacks")
        self._weights[name] = array
        return self.add(WeightOp(name, TensorType.of(element, array.shape)))

    def apply(self, function: str, *operands: Operand) -> SSAValue:
        _expect_values(*operands)
        return super().apply(function, *operands)

    def matmul(self, a: SSAValue, b: SSAValue) -> SSAValue:
        _expect_values(a, b)
        return super().matmul(a, b)

    def gather(self, table: SSAValue, indices: SSAValue, axis: int) -> SSAValue:
        _expect_values(table, indices)
        return super().gather(table, indices, axis)

    def cast(self, x: SSAValue, element: str) -> SSAValue:
        return super().cast(x, _element(element))

    def reshape(self, x: SSAValue, shape: Sequence[Size | str]) -> SSAValue:
        return super().reshape(x, _sizes(shape))

    def broadcast(self, x: SSAValue, shape: Sequence[Size | str]) -> SSAValue:
        return super().broadcast(x, _sizes(shape))

    def softmax(self, x: SSAValue, axis: int = -1) -> SSAValue:
        axis += len(shape_of(x)) if axis < 0 else 0
        return self.add(graph.SoftmaxOp([x], tensor_type(x), axis=axis))

    def gelu(self, x: SSAValue, form: str = "erf") -> SSAValue:
        return self.add(graph.GeluOp([x], tensor_type(x), form=form))

    def layer_norm(
        self, x: SSAValue, scale: SSAValue, shift: SSAValue | None = None, epsilon: float = 1e-5
    ) -> SSAValue:
        _expect_values(x, scale, shift)
        operands = [x, scale] if shift is None else [x, scale, shift]
        return self.add(graph.LayerNormOp(operands, tensor_type(x), epsilon=float(epsilon)))

    def rms_norm(self, x: SSAValue, scale: SSAValue, epsilon: float = 1e-5) -> SSAValue:
        _expect_values(x, scale)
        return self.add(graph.RmsNormOp([x, scale], tensor_type(x), epsilon=float(epsilon)))

    def attention(
        self, query: SSAValue, key: SSAValue, value: SSAValue, causal: bool = False
    ) -> SSAValue:
        """On `[batch, heads, tokens, size]`, scaled by one over the root of the size."""
        _expect_values(query, key, value)
        if len(shape_of(query)) != 4:
            raise InputError("attention takes tensors of the shape [batch, heads, tokens, size]")
        size = shape_of(query)[-1]
        if not isinstance(size, int):
            raise InputError(f"attention needs a number for the size of a head, not {size}")
        type = TensorType.of(element_of(query), (*shape_of(query)[:-1], shape_of(value)[-1]))
        keys = "causal" if causal else "all"
        return self.add(graph.AttentionOp([query, key, value], type, scale=size**-0.5, keys=keys))

    def finish(self, **outputs: SSAValue) -> Model:
        """The model that has these outputs. The builder can go on to make a longer one."""
        if not outputs:
            raise InputError("a model needs an output, as in finish(y=value)")
        copies: dict[SSAValue, SSAValue] = {}
        block = Block(arg_types=self._block.arg_types)
        copies.update(zip(self._block.args, block.args, strict=True))
        block.add_ops(op.clone(copies) for op in self._block.ops)
        block.add_op(func.ReturnOp(*(copies.get(value, value) for value in outputs.values())))
        function = func.FuncOp("main", ((), ()), Region(block))
        ports = [Port(name, tensor_type(x), element_of(x)) for name, x in outputs.items()]
        interface.set_ports(function, self._inputs, ports)
        module = ModuleOp([function])
        verify(module)
        return Model(model_of_module(module, {}).module, dict(self._weights))
