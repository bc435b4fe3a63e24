"""Builds the graph of one measured kernel. Every operand is an input, as it was on the chip."""

from collections.abc import Sequence
from dataclasses import replace

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Region, SSAValue

from ...dialects import graph
from ...dialects.common.elements import Element
from ...dialects.graph.primitives import Setting
from ...dialects.model import TensorType, interface, tensor_type
from ...dialects.model.interface import Port
from ...frontends.indices import with_valid_range
from ...frontends.loaded import Model
from .task import Unsupported

_ELEMENTS = {
    **{str(element): element for element in Element},
    **{"fp32": Element.F32, "fp16": Element.F16, "int8": Element.I8, "uint8": Element.U8},
    **{"int32": Element.I32, "int64": Element.I64},
}


def element_named(name: str) -> Element:
    if name not in _ELEMENTS:
        raise Unsupported(f"the type {name}")
    return _ELEMENTS[name]


class KernelBuilder(graph.GraphBuilder):
    def __init__(self, widen: bool = False):
        self.block = Block()
        self.lengths: tuple[SSAValue, int] | None = None
        """An input that holds the lengths of sequences, and the length that they all have."""
        super().__init__(self.block.add_op, widen=widen)

    def argument(self, element: Element, shape: Sequence[int]) -> SSAValue:
        return self.block.insert_arg(TensorType.of(element, shape), len(self.block.args))

    def composite(
        self, kind: type[graph.GraphOp], *operands: SSAValue, **settings: Setting
    ) -> SSAValue:
        return self.add(kind(operands, tensor_type(operands[0]), **settings))

    def quantised_rows(self, x: SSAValue) -> list[SSAValue]:
        """A matrix in int8, and the scale of each of its rows."""
        largest = self.reduce("max", self.apply("abs", self.cast(x, Element.F32)), 1)
        scale = self.apply("div", largest, 127.0)
        return [self.cast(self.apply("div", x, scale), Element.I8), scale]

    def model(self, results: Sequence[SSAValue]) -> Model:
        self.block.add_op(func.ReturnOp(*results))
        function = func.FuncOp("main", ((), ()), Region(self.block))
        inputs = [self._port(*entry) for entry in enumerate(self.block.args)]
        outputs = [self._port(*entry) for entry in enumerate(results)]
        interface.set_ports(function, inputs, outputs)
        return Model(ModuleOp([function]), {})

    def _port(self, index: int, value: SSAValue) -> Port:
        plain = Port(f"t{index}", tensor_type(value), tensor_type(value).element)
        if self.lengths is not None and value is self.lengths[0]:
            return replace(plain, limit=self.lengths[1] + 1, example="largest")
        return with_valid_range(plain, value) if value.owner is self.block else plain
