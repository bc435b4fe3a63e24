"""Copies, fills, slices, joins, gathers and transposes."""

import operator
from functools import partial
from math import prod

from xdsl.ir import SSAValue

from ....dialects.common.elements import Element
from ..kernel_builder import element_named
from ..task import Shape, Task
from .builder import Recipe, TaskBuilder
from .layouts import convert_layout


def _fill(number: float, b: TaskBuilder) -> list[SSAValue]:
    result = b.task.output()
    return [b.splat(number, element_named(result.dtype), (result.count,))]


def _copy(b: TaskBuilder) -> list[SSAValue]:
    """The compiler would return a whole input without copying it, so this takes part of one."""
    operand = b.task.input(0)
    longer = b.argument(element_named(operand.dtype), (operand.count + 1,))
    return b.outputs(b.slice(longer, 0, 0, operand.count))


def _slice(b: TaskBuilder) -> list[SSAValue]:
    """From the start of each axis, in steps of 1. The axes that the result lacks are the last."""
    whole = b.task.input(0).shape
    result = b.task.output().shape
    missing = (1,) * (len(whole) - len(result))
    for shape in ((*result, *missing), (*missing, *result)):
        if len(shape) == len(whole) and all(map(operator.le, shape, whole)):
            return b.outputs(b.resized(b.input(0), shape))
    raise b.task.misfit()


def _pad(b: TaskBuilder) -> list[SSAValue]:
    return b.outputs(b.resized(b.input(0), b.task.output().shape))


def _joining_axis(task: Task, parts: list[Shape], whole: Shape) -> int:
    task.expect(bool(parts) and all(len(part) == len(whole) > 0 for part in parts))
    return next((axis for axis, size in enumerate(whole) if parts[0][axis] != size), 0)


def _concat(b: TaskBuilder) -> list[SSAValue]:
    """Some versions have the axis among the inputs."""
    result = b.task.output(rank=1)
    places = [
        index
        for index, operand in enumerate(b.task.inputs)
        if (operand.dtype, len(operand.shape)) == (result.dtype, len(result.shape))
    ]
    axis = _joining_axis(b.task, [b.task.inputs[index].shape for index in places], result.shape)
    return b.outputs(b.concat([b.input(index) for index in places], axis))


def _stack(b: TaskBuilder) -> list[SSAValue]:
    part = b.task.input(0).shape
    count = len(b.task.inputs)
    for axis in range(len(part) + 1):
        if (*part[:axis], count, *part[axis:]) == b.task.output().shape:
            shape = (*part[:axis], 1, *part[axis:])
            return b.outputs(b.concat([b.input(index, shape) for index in range(count)], axis))
    raise b.task.misfit()


def _split(b: TaskBuilder) -> list[SSAValue]:
    """Some versions have the axis as the first input."""
    first = b.task.output()
    place = 0 if b.task.has(0) and b.task.inputs[0].count >= first.count else 1
    parts = [operand.shape for operand in b.task.outputs]
    axis = _joining_axis(b.task, parts, b.task.input(place).shape)
    x = b.input(place)
    pieces: list[SSAValue] = []
    start = 0
    for part in parts:
        pieces.append(b.slice(x, axis, start, part[axis]))
        start += part[axis]
    return b.outputs(*pieces)


def _repeat(b: TaskBuilder) -> list[SSAValue]:
    """A broadcast or a tiling: each axis of the result holds whole copies of the operand's."""
    result = b.task.output().shape
    given = b.task.input(0).shape
    b.task.expect(len(given) <= len(result))
    own = (1,) * (len(result) - len(given)) + given
    axes: list[tuple[int, int]] = []
    for size, total in zip(own, result, strict=True):
        # Each axis becomes the copies and the operand's own, as sizes before and after.
        axes += [(old, new) for old, new in ((1, total // size), (size, size)) if new != 1]
    x = b.input(0, [old for old, _ in axes])
    return b.outputs(b.broadcast(x, [new for _, new in axes]))


def _transpose(b: TaskBuilder) -> list[SSAValue]:
    """Axes of one size keep their order, unless nothing would move. Then the last two swap."""
    whole = [size for size in b.task.input(0).shape if size != 1]
    result = [size for size in b.task.output().shape if size != 1]
    b.task.expect(sorted(whole) == sorted(result))
    order: list[int] = []
    for size in result:
        order.append(next(a for a, own in enumerate(whole) if own == size and a not in order))
    twins = [(a, c) for c in order for a in range(c) if whole[a] == whole[c]]
    if whole == result and twins:
        first, second = twins[-1]
        order[first] = second
        order[second] = first
    elif whole == result:
        return _copy(b)
    return b.outputs(b.transpose(b.input(0, whole), order))


def _gather(b: TaskBuilder) -> list[SSAValue]:
    """Along the first axis that fits."""
    table = b.task.input(0, rank=1).shape
    indices = b.task.input(1)
    result = b.task.output()
    for axis, size in enumerate(table):
        forms = [(*table[:axis], *own, *table[axis + 1 :]) for own in (indices.shape, ())]
        if result.shape in forms:
            x = b.input(0, (prod(table[:axis]), size, prod(table[axis + 1 :])))
            picks = b.cast(b.input(1, (indices.count,)), Element.I64)
            return b.outputs(b.gather(x, picks, 1))
    raise b.task.misfit()


RECIPES: dict[str, Recipe] = {
    "zeros_like": partial(_fill, 0),
    "ones_like": partial(_fill, 1),
    "fill": partial(_fill, 1),
    "copy": _copy,
    "slice": _slice,
    "pad": _pad,
    "concat": _concat,
    "stack": _stack,
    "split": _split,
    "broadcast_to": _repeat,
    "tile": _repeat,
    "transpose": _transpose,
    "gather": _gather,
    "trans_data": convert_layout,
}
