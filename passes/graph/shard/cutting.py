"""Gives the tensors of a region the types of their parts, and states how the host cuts them."""

from collections import Counter
from dataclasses import replace

import numpy as np
from xdsl.dialects import func
from xdsl.ir import BlockArgument, Operation, SSAValue
from xdsl.rewriter import Rewriter

from ....analysis.graph.cuts import Cut, Region, is_made_anew
from ....dialects import graph
from ....dialects.common import sizes
from ....dialects.common.editing import inserter_before, replace_by
from ....dialects.graph.builder import GraphBuilder, element_of, shape_of
from ....dialects.graph.primitives import with_size
from ....dialects.model import (
    ConstantOp,
    RankOp,
    SplitOp,
    TensorType,
    WeightOp,
    interface,
    tensor_type,
)


def resized(value: SSAValue, axis: int, size: sizes.Size) -> SSAValue:
    type = TensorType.of(element_of(value), with_size(shape_of(value), axis, size))
    return Rewriter.replace_value_with_new_type(value, type)


def _shared_weights(function: func.FuncOp) -> set[SSAValue]:
    """The weights whose array another operation loads too. A split would apply to both."""
    weights = [op for op in function.body.ops if isinstance(op, WeightOp)]
    counts = Counter(key for op in weights for key in op.keys)
    return {op.result for op in weights if counts[op.key.data] > 1}


class Cutter:
    def __init__(self, function: func.FuncOp):
        self.function = function
        self.inputs = interface.inputs(function)
        self.outputs = interface.outputs(function)
        self.returned = interface.returned(function)
        self.shared_weights = _shared_weights(function)
        self.parts: set[SSAValue] = set()
        """The tensors that have been cut."""

    def can_cut(self, region: Region) -> bool:
        return self.shared_weights.isdisjoint(region.cuts) and self.parts.isdisjoint(region.cuts)

    def cut(self, region: Region, among: int) -> None:
        for value, cut in region.cuts.items():
            op = value.owner
            size = shape_of(value)[cut.axis] // cut.parts
            if isinstance(op, Operation) and is_made_anew(value, region):
                inserter_before(op)(own := op.clone())
                for (reader, index), operand in region.readers.items():
                    if operand is value:
                        reader.operands[index] = own.results[0]
                resized(own.results[0], cut.axis, size)
                continue
            for port, result in zip(self.outputs, self.returned.operands, strict=True):
                if result is value:
                    self._state(self.returned, "output", port.name, cut, among)
            if isinstance(op, ConstantOp):
                replace_by(op, _own_part(op, cut, among))
                continue
            if isinstance(op, WeightOp):
                self._state(op, "weight", op.key.data, cut, among)
            elif isinstance(value, BlockArgument):
                first = self.function.body.block.first_op
                assert first is not None
                self._state(first, "input", self.inputs[value.index].name, cut, among)
            self.parts.add(resized(value, cut.axis, size))

    def _state(self, before: Operation, kind: str, key: str, cut: Cut, among: int) -> None:
        split = SplitOp(kind, key, cut.axis, cut.parts, among)
        GraphBuilder(inserter_before(before), before.location).state(split)

    def update_ports(self) -> None:
        inputs = zip(self.inputs, self.function.body.block.args, strict=True)
        outputs = zip(self.outputs, self.returned.operands, strict=True)
        interface.set_ports(
            self.function,
            [replace(port, type=tensor_type(value)) for port, value in inputs],
            [replace(port, type=tensor_type(value)) for port, value in outputs],
        )


def _own_part(op: ConstantOp, cut: Cut, among: int) -> SSAValue:
    """A constant is in the program itself. So it has every part, and each chip picks its own."""
    type = op.result.type
    whole = op.values.reshape([sizes.evaluate(size, {}) for size in type.shape])
    parts = np.stack(np.split(whole, cut.parts, cut.axis)).repeat(among // cut.parts, axis=0)
    build = GraphBuilder(inserter_before(op), op.location)
    table = build.add(ConstantOp(parts, TensorType.of(type.element, parts.shape)))
    return build.gather(table, build.add(RankOp.as_tensor(among)), 0)


def builder_after(op: Operation) -> GraphBuilder:
    assert op.next_op is not None
    return GraphBuilder(inserter_before(op.next_op), op.location)


def sum_over_chips(partial: graph.GraphOp, among: int) -> graph.AllReduceOp:
    """The users of a chip's part of a sum get the whole sum."""
    reducing = graph.AllReduceOp([partial.result], partial.type, among)
    builder_after(partial).add(reducing)
    partial.result.replace_uses_with_if(reducing.result, lambda use: use.operation is not reducing)
    reducing.result.name_hint = partial.result.name_hint
    return reducing
