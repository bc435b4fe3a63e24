"""What the graphs of all tasks are built with."""

import math
from collections.abc import Callable, Sequence

from xdsl.ir import SSAValue

from ....dialects.common.elements import Element
from ....dialects.model import tensor_type
from ..kernel_builder import KernelBuilder, element_named
from ..task import Shape, Task


def shape_of(value: SSAValue) -> Shape:
    return tuple(size for size in tensor_type(value).shape if isinstance(size, int))


def element_of(value: SSAValue) -> Element:
    return tensor_type(value).element


class TaskBuilder(KernelBuilder):
    """Floats are computed in f32, and rounded to the recorded type when they are stored."""

    def __init__(self, task: Task):
        super().__init__(widen=True)
        self.task = task

    def input(self, index: int, shape: Sequence[int] | None = None) -> SSAValue:
        """An input of the task, under `shape` if that is given."""
        operand = self.task.input(index)
        self.task.expect(shape is None or math.prod(shape) == operand.count)
        element = element_named(operand.dtype)
        return self.argument(element, operand.shape if shape is None else shape)

    def floats(self, index: int, shape: Sequence[int] | None = None) -> SSAValue:
        x = self.input(index, shape)
        return x if element_of(x).is_float else self.cast(x, Element.F32)

    def output(self, index: int, value: SSAValue) -> SSAValue:
        """`value` in the type of an output of the task, which must have as many elements."""
        operand = self.task.output(index)
        self.task.expect(math.prod(shape_of(value)) == operand.count)
        return self.cast(value, element_named(operand.dtype))

    def outputs(self, *values: SSAValue) -> list[SSAValue]:
        """The task's outputs in order, as far as it records them."""
        recorded = values[: max(len(self.task.outputs), 1)]
        return [self.output(index, value) for index, value in enumerate(recorded)]

    def mean(self, x: SSAValue, axis: int) -> SSAValue:
        return self.apply("mul", self.reduce("sum", x, axis), 1 / shape_of(x)[axis])

    def product(self, first: SSAValue, *others: SSAValue | float) -> SSAValue:
        for factor in others:
            first = self.apply("mul", first, factor)
        return first

    def flipped(self, x: SSAValue) -> SSAValue:
        """`x` with its last two axes exchanged."""
        *batch, rows, columns = range(len(shape_of(x)))
        return self.transpose(x, [*batch, columns, rows])

    def padded(self, x: SSAValue, axis: int, before: int, after: int, fill: float = 0) -> SSAValue:
        shape = shape_of(x)

        def border(size: int) -> list[SSAValue]:
            sizes = (*shape[:axis], size, *shape[axis + 1 :])
            return [self.splat(fill, element_of(x), sizes)] if size else []

        return self.concat([*border(before), x, *border(after)], axis) if before or after else x

    def resized(self, x: SSAValue, shape: Shape) -> SSAValue:
        """`x` cut, or padded with zeros, at the end of each axis."""
        self.task.expect(len(shape) == len(shape_of(x)))
        for axis, (old, new) in enumerate(zip(shape_of(x), shape, strict=True)):
            x = self.slice(x, axis, 0, new) if new < old else self.padded(x, axis, 0, new - old)
        return x


Recipe = Callable[[TaskBuilder], Sequence[SSAValue]]
"""Builds a task's graph, and returns its results."""
Unary = Callable[[TaskBuilder, SSAValue], SSAValue]
Binary = Callable[[TaskBuilder, SSAValue, SSAValue], SSAValue]
Ternary = Callable[[TaskBuilder, SSAValue, SSAValue, SSAValue], SSAValue]
Formula = Callable[..., SSAValue]
"""Any of those three."""
