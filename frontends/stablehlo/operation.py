"""One StableHLO operation and its operands, as a converter sees them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from xdsl.dialects.builtin import UnregisteredOp
from xdsl.ir import Operation, Region

from ...dialects.common import sizes
from ...dialects.common.elements import Array
from ...dialects.common.sizes import Shape, Size
from ...errors import InputError
from ..onnx.converters.formula import Formula
from ..onnx.importer import CONVERTERS as ONNX_CONVERTERS
from ..onnx.node import Attributes, Node
from ..onnx.values import Value, Values, is_constant, shape_of
from .literals import parse_fields, parse_integers, parse_type, text_of

_ONNX_OPSET = 20


@dataclass(frozen=True)
class Tensor:
    """A value that stands for its broadcast to `shape`.

    StableHLO spells every broadcast out. Left undone, a bias stays small and a splat a number.
    """

    value: Value
    shape: Shape
    is_double: bool = False
    """Whether its type is f64. Unless it is known at compile time, `value` is f32 all the same."""
    iota_axis: int | None = None
    """The axis whose positions it holds, if that is all it holds."""
    comparison: tuple[str, Size, Size] | None = None
    """The direction and the two sizes, if it compares sizes in a way that only a run decides."""
    sum_of: "tuple[Value, Tensor] | None" = None
    """Its two terms, if it is the sum of integers that a run tells and integers that are known."""

    @staticmethod
    def of(value: Value) -> "Tensor":
        return Tensor(value, shape_of(value))

    @property
    def number(self) -> Any:
        """What every element is, if that is a known number. Otherwise None."""
        return self.value.item() if is_constant(self.value) and self.value.size == 1 else None


def name_of_op(op: Operation) -> str:
    return op.op_name.data if isinstance(op, UnregisteredOp) else op.name


@dataclass(frozen=True)
class Site:
    op: Operation
    operands: Sequence[Tensor]
    values: Values
    run_region: Callable[[Region, Sequence[Tensor]], list[Tensor]]
    call: Callable[[str, Sequence[Tensor]], list[Tensor]]

    def __getitem__(self, index: int) -> Tensor:
        return self.operands[index]

    def has(self, name: str) -> bool:
        return name in self.op.properties or name in self.op.attributes

    def text(self, name: str) -> str:
        if not self.has(name):
            raise InputError(f"its attribute '{name}' is missing")
        return text_of({**self.op.attributes, **self.op.properties}[name])

    def integers(self, name: str, default: Sequence[int] | None = None) -> list[int]:
        if default is not None and not self.has(name):
            return list(default)
        return parse_integers(self.text(name))

    def integer(self, name: str, default: int | None = None) -> int:
        return self.integers(name, None if default is None else [default])[0]

    def fields(self, name: str) -> Callable[[str], list[int]]:
        """A struct leaves out the fields that are empty."""
        fields = parse_fields(self.text(name))
        return lambda field: fields.get(field, [])

    def result_type(self, index: int = 0) -> tuple[np.dtype[Any], list[int | None]]:
        return parse_type(str(self.op.results[index].type))

    @property
    def static_shape(self) -> Shape:
        extents = self.result_type()[1]
        if None in extents:
            raise InputError("its result needs a static shape")
        return tuple(extent or 0 for extent in extents)

    def whole(self, tensor: Tensor) -> Value:
        """With its broadcast done."""
        if shape_of(tensor.value) == tensor.shape:
            return tensor.value
        if sizes.product(shape_of(tensor.value)) == sizes.product(tensor.shape):
            return self.values.reshape(tensor.value, tensor.shape)
        return self.values.broadcast(tensor.value, tensor.shape)

    def known(self, tensor: Tensor) -> Array | None:
        """Its numbers or sizes, if they are known at compile time."""
        if not isinstance(tensor.value, np.ndarray):
            return None
        whole = self.whole(tensor)
        return whole if isinstance(whole, np.ndarray) else None

    def sizes(self, index: int) -> list[Size]:
        known = self.known(self[index])
        if known is None:
            raise InputError(f"its operand {index} gives a shape, but depends on data")
        return known.reshape(-1).tolist()

    def node(self, *inputs: Value, outputs: int = 1, **attributes: Any) -> Node:
        """An ONNX node, for the converters that the two frontends share."""

        def inline(graph: Any, arguments: Sequence[Value]) -> list[Value]:
            raise AssertionError("no node that is made here has a subgraph")

        return Node(
            self.values,
            _ONNX_OPSET,
            inputs,
            Attributes(attributes),
            outputs,
            inline,
            lambda _: False,
        )

    def onnx(self, kind: str, *inputs: Value, **attributes: Any) -> Value:
        result = ONNX_CONVERTERS[kind](self.node(*inputs, **attributes))
        return result[0] if isinstance(result, list) else result

    @property
    def formula(self) -> Formula:
        return Formula(self.node())


Converter = Callable[[Site], Tensor | list[Tensor]]
