"""Reductions, whose axes follow from the shapes of the operand and the result."""

from functools import partial
from itertools import groupby
from math import prod

from xdsl.ir import SSAValue

from ....dialects import graph
from ....dialects.common.elements import Element
from ....dialects.model import TensorType
from ..task import Task
from .builder import Recipe, TaskBuilder, shape_of


def _reduced_axes(task: Task) -> list[bool]:
    """Whether each axis is reduced. Where several choices fit, the last axes are."""
    whole = task.input(0).shape
    result = task.output().shape
    if len(result) == len(whole):
        task.expect(all(new in (old, 1) for old, new in zip(whole, result, strict=True)))
        return [old != new for old, new in zip(whole, result, strict=True)]
    remaining = [size for size in result if size != 1]
    reduced: list[bool] = []
    for size in whole:
        is_kept = remaining[:1] == [size]
        if is_kept:
            del remaining[0]
        reduced.append(not is_kept)
    task.expect(not remaining)
    return reduced


def _operand(b: TaskBuilder) -> tuple[SSAValue, list[int]]:
    """The input with like axes merged, and the axes to reduce, from the last to the first."""
    axes = zip(b.task.input(0).shape, _reduced_axes(b.task), strict=True)
    runs = groupby((axis for axis in axes if axis[0] != 1), key=lambda axis: axis[1])
    merged = [(prod(size for size, _ in run), is_reduced) for is_reduced, run in runs]
    if not any(is_reduced for _, is_reduced in merged):
        merged.append((1, True))
    reduced = [axis for axis, (_, is_reduced) in enumerate(merged) if is_reduced]
    return b.floats(0, [size for size, _ in merged]), reduced[::-1]


def _along(b: TaskBuilder, kind: str, x: SSAValue, axes: list[int]) -> SSAValue:
    for axis in axes:
        x = b.mean(x, axis) if kind == "mean" else b.reduce(kind, x, axis)
    return x


def _reduce(kind: str, b: TaskBuilder) -> list[SSAValue]:
    return b.outputs(_along(b, kind, *_operand(b)))


def _sum_of_squares(b: TaskBuilder) -> SSAValue:
    x, axes = _operand(b)
    return _along(b, "sum", b.product(x, x), axes)


def _argmax(b: TaskBuilder) -> list[SSAValue]:
    """The position and, if the task records it, the value."""
    x, axes = _operand(b)
    b.task.expect(len(axes) == 1)
    largest = b.reduce("max", x, axes[0])
    type = TensorType.of(Element.I32, shape_of(largest))
    return b.outputs(b.add(graph.ArgmaxOp([x], type, axis=axes[0])), largest)


RECIPES: dict[str, Recipe] = {
    "reduce_sum": partial(_reduce, "sum"),
    "reduce_mean": partial(_reduce, "mean"),
    "reduce_max": partial(_reduce, "max"),
    "reduce_min": partial(_reduce, "min"),
    "reduce_any": partial(_reduce, "max"),
    "reduce_all": partial(_reduce, "min"),
    "bias_add_grad": partial(_reduce, "sum"),
    "square_sum": lambda b: b.outputs(_sum_of_squares(b)),
    "lp_norm": lambda b: b.outputs(b.apply("sqrt", _sum_of_squares(b))),
    "lp_norm_reduce": lambda b: b.outputs(_sum_of_squares(b)),
    "lp_norm_update": lambda b: b.outputs(b.apply("sqrt", b.floats(0))),
    "argmax": _argmax,
}
