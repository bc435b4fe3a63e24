"""Convolutions of images, their gradients, and pooling, all with the channels last.

A profile records no strides or padding, so these are the smallest that give the result's size.
"""

import math
from dataclasses import dataclass
from functools import partial

from xdsl.ir import SSAValue

from ....dialects import graph
from ....dialects.common.emitter import ceil_div
from ....dialects.model import TensorType
from ..kernel_builder import element_named
from ..task import FRACTAL_ROWS, Operand, Shape, Task, Unsupported
from .builder import Recipe, TaskBuilder, element_of, shape_of


@dataclass(frozen=True)
class _Axis:
    size: int
    window: int
    step: int
    before: int
    count: int

    @property
    def after(self) -> int:
        return max((self.count - 1) * self.step + self.window - self.before - self.size, 0)


def _image_shape(task: Task, operand: Operand) -> Shape:
    """`[batch, height, width, channels]`."""
    task.expect(len(operand.shape) == 4)
    if operand.layout in ("nhwc", "nc1hwc0"):
        return operand.shape
    batch, channels, height, width = operand.shape
    return (batch, height, width, channels)


def _image(b: TaskBuilder, index: int) -> SSAValue:
    return b.input(index, _image_shape(b.task, b.task.input(index)))


def _window_of(task: Task, filters: Operand, channels: int, outputs: int) -> tuple[int, int]:
    """A fractal filter shows only the area of its window, which counts as square if it can be."""
    if filters.is_fractal:
        depth, count = filters.shape
        area, rest = divmod(depth, channels)
        is_dense = rest == 0 and count == ceil_div(outputs, FRACTAL_ROWS) * FRACTAL_ROWS
        side = math.isqrt(area)
        window = (side, side) if side * side == area else (1, area)
    else:
        count, height, width, depth = _image_shape(task, filters)
        is_dense = (count, depth) == (outputs, channels)
        window = (height, width)
    if not is_dense:
        raise Unsupported(f"no graph for {task.kind} in groups")
    return window


def _axis(task: Task, size: int, window: int, count: int) -> _Axis:
    for step in range(max((size - window) // count, 1), size + 1):
        for padding in range(window):
            if (size + padding - window) // step + 1 == count:
                return _Axis(size, window, step, padding // 2, count)
    raise task.misfit()


def _axes(task: Task, image: Operand, filters: Operand, result: Operand) -> list[_Axis]:
    _, *sizes, channels = _image_shape(task, image)
    _, *counts, outputs = _image_shape(task, result)
    window = _window_of(task, filters, channels, outputs)
    return [_axis(task, *entry) for entry in zip(sizes, window, counts, strict=True)]


def _windows(b: TaskBuilder, x: SSAValue, first: int, axes: list[_Axis]) -> SSAValue:
    shape = shape_of(x)
    for number, axis in enumerate(axes, first):
        x = b.padded(x, number, axis.before, axis.after)
    own = (*(axis.count for axis in axes), *(axis.window for axis in axes))
    type = TensorType.of(element_of(x), (*shape[:first], *own, *shape[first + len(axes) :]))
    if all((axis.window, axis.step) == (1, 1) for axis in axes):
        return b.reshape(x, type.shape)
    steps = [axis.step for axis in axes]
    return b.add(graph.WindowsOp([x], type, axis=first, steps=steps, dilations=[1] * len(axes)))


def _patches(b: TaskBuilder, x: SSAValue, axes: list[_Axis]) -> SSAValue:
    """A matrix with a row for each window."""
    windows = _windows(b, x, 1, axes)
    shape = shape_of(windows)
    return b.reshape(windows, (math.prod(shape[:3]), math.prod(shape[3:])))


def _convolve(b: TaskBuilder, x: SSAValue, axes: list[_Axis]) -> SSAValue:
    patches = _patches(b, x, axes)
    outputs = _image_shape(b.task, b.task.output())[3]
    return b.matmul(patches, b.argument(element_of(x), (shape_of(patches)[1], outputs)))


def _convolution(b: TaskBuilder) -> list[SSAValue]:
    task = b.task
    y = _convolve(b, _image(b, 0), _axes(task, task.input(0), task.input(1), task.output()))
    if task.has(2):
        y = b.apply("add", y, b.argument(element_named(task.inputs[2].dtype), shape_of(y)[1:]))
    return b.outputs(y)


def _tensor_places(task: Task) -> list[int]:
    """A gradient's two tensors. Some versions also have the result's shape as an input."""
    places = [index for index, operand in enumerate(task.inputs) if len(operand.shape) > 1]
    task.expect(len(places) == 2)
    return places


def _input_gradient(b: TaskBuilder) -> list[SSAValue]:
    """Convolves the result's gradient, with zeros between its pixels where the stride is over 1."""
    task = b.task
    filters, gradient = _tensor_places(task)
    dy = _image(b, gradient)
    reverse: list[_Axis] = []
    forward = _axes(task, task.output(), task.inputs[filters], task.inputs[gradient])
    for number, axis in enumerate(forward, 1):
        shape = shape_of(dy)
        spread = axis.count * axis.step
        if axis.step > 1:
            dy = b.reshape(dy, (*shape[: number + 1], 1, *shape[number + 1 :]))
            dy = b.padded(dy, number + 1, 0, axis.step - 1)
            dy = b.reshape(dy, (*shape[:number], spread, *shape[number + 1 :]))
        reverse.append(_Axis(spread, axis.window, 1, axis.window - 1 - axis.before, axis.size))
    return b.outputs(_convolve(b, dy, reverse))


def _filter_gradient(b: TaskBuilder) -> list[SSAValue]:
    task = b.task
    image, gradient = _tensor_places(task)
    axes = _axes(task, task.inputs[image], task.output(), task.inputs[gradient])
    patches = _patches(b, _image(b, image), axes)
    pixels = shape_of(patches)[0]
    dy = b.input(gradient, (pixels, task.inputs[gradient].count // pixels))
    return [b.cast(b.matmul(b.flipped(dy), patches), element_named(task.output().dtype))]


def _pool(kind: str, b: TaskBuilder) -> list[SSAValue]:
    """The window is the smallest that covers the image without padding."""
    x = _image(b, 0)
    counts = _image_shape(b.task, b.task.output())
    if shape_of(x) == counts:
        raise Unsupported(f"the shapes of {b.task.kind} do not show its window")
    for number in (1, 2):
        shape = shape_of(x)
        size = shape[number]
        count = counts[number]
        b.task.expect(count <= size)
        step = size // count
        windows = _windows(b, x, number, [_Axis(size, size - (count - 1) * step, step, 0, count)])
        x = b.mean(windows, number + 1) if kind == "mean" else b.reduce(kind, windows, number + 1)
        x = b.reshape(x, (*shape[:number], count, *shape[number + 1 :]))
    return b.outputs(x)


RECIPES: dict[str, Recipe] = {
    "conv2d": _convolution,
    "conv2d_backprop_input": _input_gradient,
    "conv2d_backprop_filter": _filter_gradient,
    "max_pool": partial(_pool, "max"),
    "avg_pool": partial(_pool, "mean"),
}
