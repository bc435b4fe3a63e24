"""Converters for ScatterND and ScatterElements.

Several updates may name one place. Without a reduction the last of them wins, as in onnxruntime.
With one, each place compares itself with every index, so that the order of a sum is fixed.
"""

import math
from dataclasses import dataclass

import numpy as np
from xdsl.ir import SSAValue

from ....dialects import graph
from ....dialects.common import sizes
from ....dialects.common.elements import Array, Element
from ....dialects.common.functions import reduction_identity
from ....dialects.common.sizes import Shape
from ....dialects.model import ShapeAttr, tensor_type
from ....errors import InputError
from ..node import Converter, Node
from ..values import (
    Value,
    Values,
    dtype_of,
    element_of,
    is_constant,
    is_float,
    known_sizes,
    shape_of,
)
from . import integers
from .formula import Formula
from .gathers import flat_positions, split_indices
from .reductions import product_along

_I32 = np.dtype(np.int32)
_REDUCTIONS = {"add": "sum", "max": "max", "min": "min"}
_ON_CONSTANTS = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}
_MAX_COMPARED_PLACES = 4096
"""Up to here, comparing an index with every place costs less than its transfers would."""
_SHORTEST_RUN_FOR_THE_CUBE = 16


@dataclass(frozen=True)
class _Problem:
    """In each of several tables, some of the places get a run of elements."""

    data: Value
    """`[tables, places, run]`"""
    slots: Value
    """`[tables, updates]`, each from 0 to below the places."""
    updates: Value
    """`[tables, updates, run]`"""


def _scatter(values: Values, target: Value, slots: Value, rows: Value, **settings: str) -> SSAValue:
    operands = [values.tensor(x) for x in (target, slots, rows)]
    return values.build.add(graph.ScatterOp(operands, tensor_type(operands[0]), **settings))


def _counting(values: Values, shape: Shape, axis: int) -> Value:
    return values.cast(values.positions(shape, axis, on_chip=True), _I32)


def _hits(f: Formula, problem: _Problem) -> Value:
    """`[tables, places, updates]`: whether the update names the place."""
    tables, count = shape_of(problem.slots)
    slots = f.values.reshape(f.values.cast(problem.slots, _I32), (tables, 1, count))
    return f("equal", slots, _counting(f.values, shape_of(problem.data), 1))


def _last_of_each_slot(f: Formula, slots: Value, places: sizes.Size) -> Value:
    """The slots, with -1 for each update that a later one replaces."""
    values = f.values
    if is_constant(slots):
        _, from_the_end = np.unique(slots[::-1], return_index=True)
        return np.where(np.isin(np.arange(len(slots))[::-1], from_the_end), slots, -1)
    numbers = _counting(values, shape_of(slots), 0)
    nobody = values.broadcast(np.array(-1, _I32), (places,))
    winners = _scatter(values, nobody, slots, numbers, kind="max")
    return f("where", f("equal", values.gather(winners, slots, 0), numbers), slots, -1)


def _replaced(f: Formula, problem: _Problem) -> Value:
    values = f.values
    tables, places, run = shape_of(problem.data)
    count = shape_of(problem.slots)[1]
    if run == 1 and isinstance(places, int) and places <= _MAX_COMPARED_PLACES:
        numbers = _counting(values, (tables, places, count), 2)
        winners = values.reduce("max", f("where", _hits(f, problem), numbers, -1), [2])
        picked = values.lookup(problem.updates, f("max", winners, 0), 1)
        return f("where", f("less", winners, 0), problem.data, picked)
    starts = f("mul", values.positions((tables, count), 0), known_sizes(places))
    slots = values.reshape(f("add", problem.slots, starts), (tables * count,))
    slots = _last_of_each_slot(f, slots, tables * places)
    rows = values.reshape(problem.updates, (tables * count, run))
    return _scatter(values, values.reshape(problem.data, (tables * places, run)), slots, rows)


def _summed_on_the_cube(f: Formula, problem: _Problem) -> Value:
    """A matrix of ones and zeros sums the updates. Zero times infinity is NaN, so infinities and
    NaNs are counted apart."""
    values = f.values
    updates = problem.updates
    dtype = dtype_of(updates)
    hits = values.tensor(values.cast(_hits(f, problem), dtype))

    def total(terms: Value) -> Value:
        return values.build.matmul(hits, values.tensor(values.cast(terms, dtype)))

    sums = total(f("where", f("less", f("abs", updates), math.inf), updates, 0))
    for infinity, is_short_of_it in (
        (math.inf, f("less", updates, math.inf)),
        (-math.inf, f("less", -math.inf, updates)),
    ):
        is_reached = f("less", 0, total(f.negated(is_short_of_it)))
        sums = f("add", sums, f("where", is_reached, np.array(infinity, dtype), 0))
    return sums


def _averaged(f: Formula, problem: _Problem) -> Value:
    """The old value counts too. Integers are rounded down."""
    values = f.values
    dtype = dtype_of(problem.data)
    wide = np.dtype(np.float32) if is_float(problem.data) else dtype
    data, updates = (values.cast(x, wide) for x in (problem.data, problem.updates))
    total = _reduced(f, _Problem(data, problem.slots, updates), "add")
    count = f("add", values.reduce("sum", values.cast(_hits(f, problem), wide), [2]), 1)
    if is_float(total):
        return values.cast(f("div", total, count), dtype)
    is_rounded_up = f("less", integers.remainder(f, total, count), 0)
    return f("sub", integers.divide(f, total, count), values.cast(is_rounded_up, dtype))


def _reduced(f: Formula, problem: _Problem, reduction: str) -> Value:
    if reduction == "mean":
        return _averaged(f, problem)
    values = f.values
    tables, places, run = shape_of(problem.data)
    count = shape_of(problem.slots)[1]
    is_wide = sizes.nominal(run) >= _SHORTEST_RUN_FOR_THE_CUBE
    if reduction == "add" and is_float(problem.updates) and is_wide:
        return f("add", problem.data, _summed_on_the_cube(f, problem))
    hits = values.reshape(_hits(f, problem), (tables, places, count, 1))
    updates = values.tensor(values.reshape(problem.updates, (tables, 1, count, run)))
    if reduction == "mul":
        joined = product_along(f, f("where", hits, updates, 1), [2])
    else:
        kind = _REDUCTIONS[reduction]
        nothing = reduction_identity(kind, Element.F32 if is_float(updates) else Element.I32)
        joined = values.reduce(kind, f("where", hits, updates, nothing), [2])
    return f(reduction, problem.data, values.reshape(joined, (tables, places, run)))


def _folded(data: Array, slots: Array, updates: Array, reduction: str) -> Array:
    result = data.copy()
    where = np.arange(len(slots))[:, None], slots
    if reduction == "none":
        result[where] = updates
    else:
        _ON_CONSTANTS[reduction].at(result, where, updates)
    return result


def _solved(node: Node, problem: _Problem, reduction: str) -> Value:
    """In the shape of the problem's data."""
    values = node.values
    f = Formula(node)
    data, slots, updates = problem.data, problem.slots, problem.updates
    if is_constant(data) and is_constant(slots) and is_constant(updates) and reduction != "mean":
        return _folded(data, slots, updates, reduction)
    if sizes.product(shape_of(updates)) == 0:
        return data
    if reduction == "none":
        return values.reshape(_replaced(f, problem), shape_of(data))
    if element_of(data).size_bytes > 1:
        return _reduced(f, problem, reduction)
    widened = _Problem(values.cast(data, _I32), slots, values.cast(updates, _I32))
    return values.cast(_reduced(f, widened, reduction), dtype_of(data))


def _reduction_of(node: Node) -> str:
    return node.attributes.choice("reduction", "none", "add", "mul", "max", "min", "mean")


def _as_a_box(node: Node, indices: Array) -> Value | None:
    """If constant indices walk through a box in order, the updates are stored as one slice."""
    values = node.values
    whole = shape_of(node[0])
    rows = indices.reshape(-1, indices.shape[-1])
    if not len(rows) or is_constant(node[0]) or rows.min() < 0:
        return None
    starts, extents = rows[0], rows[-1] - rows[0] + 1
    if extents.min() < 1 or math.prod(extents.tolist()) != len(rows):
        return None
    if not np.array_equal(rows - starts, np.argwhere(np.ones(extents.tolist(), bool))):
        return None
    for end, size in zip((starts + extents).tolist(), whole, strict=False):
        values.require(end, size)
    rest = whole[len(starts) :]
    operands = [
        values.tensor(x) for x in (node[0], values.reshape(node[2], (*extents.tolist(), *rest)))
    ]
    corner = ShapeAttr((*starts.tolist(), *(0,) * len(rest)))
    return values.build.add(graph.UpdateSliceOp(operands, tensor_type(operands[0]), starts=corner))


def _fitted(values: Values, updates: Value, shape: Shape) -> Value:
    if len(shape_of(updates)) != len(shape):
        raise InputError(f"its updates must have the shape {sizes.format_shape(shape)}")
    for axis, size in enumerate(shape):
        values.agree(size, shape_of(updates)[axis])
        updates = values.resize(updates, axis, size)
    return updates


def _scatter_nd(node: Node) -> Value:
    values = node.values
    reduction = _reduction_of(node)
    whole = shape_of(node[0])
    indices = split_indices(node, node[1])
    if not 0 < len(indices) <= len(whole):
        raise InputError(f"it cannot index {len(indices)} axes of {sizes.format_shape(whole)}")
    indexed, rest = whole[: len(indices)], whole[len(indices) :]
    shape = shape_of(node[1])[:-1]
    updates = _fitted(values, node[2], (*shape, *rest))
    slots = flat_positions(node, indexed, indices, shape, may_pass_end=False)
    given = node[1]
    if reduction == "none" and is_constant(given) and (box := _as_a_box(node, given)) is not None:
        return box
    count = sizes.product(shape)
    run = sizes.product(rest)
    problem = _Problem(
        values.reshape(node[0], (1, sizes.product(indexed), run)),
        values.reshape(slots, (1, count)),
        values.reshape(updates, (1, count, run)),
    )
    return values.reshape(_solved(node, problem, reduction), whole)


def _scatter_elements(node: Node) -> Value:
    """Each row along the axis is a table. Rows that the indices do not reach stay as they are."""
    values = node.values
    axis = node.axis(0)
    whole = shape_of(node[0])
    shape = shape_of(node[1])
    if len(shape) != len(whole):
        raise InputError("its indices must have the rank of its data")
    others = [number for number in range(len(whole)) if number != axis]
    reached = node[0]
    for number in others:
        values.require(shape[number], whole[number])
        reached = values.slice(reached, number, 0, shape[number], 1)
    order = [*others, axis]
    tables = sizes.product(shape[number] for number in others)

    def in_rows(x: Value, *run: int) -> Value:
        return values.reshape(values.transpose(x, order), (tables, shape_of(x)[axis], *run))

    slots = flat_positions(node, (whole[axis],), [node[1]], shape, may_pass_end=False)
    problem = _Problem(
        in_rows(reached, 1), in_rows(slots), in_rows(_fitted(values, node[2], shape), 1)
    )
    rows = _solved(node, problem, _reduction_of(node))
    result = values.reshape(rows, [shape_of(reached)[number] for number in order])
    result = values.transpose(result, [order.index(number) for number in range(len(whole))])
    if shape_of(result) == whole:
        return result
    operands = [values.tensor(node[0]), values.tensor(result)]
    corner = ShapeAttr((0,) * len(whole))
    return values.build.add(graph.UpdateSliceOp(operands, tensor_type(operands[0]), starts=corner))


CONVERTERS: dict[str, Converter] = {
    "ScatterND": _scatter_nd,
    "ScatterElements": _scatter_elements,
    "Scatter": _scatter_elements,
}
