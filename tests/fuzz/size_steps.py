"""Steps that compute with a tensor's sizes, as exported models do."""

import numpy as np

from sfumato.tests.fuzz.ranges import require
from sfumato.tests.fuzz.view_steps import INT64_MAX


def _size(graph, x, axis):
    """As an int64 scalar."""
    return graph.emit("Gather", graph.emit("Shape", x), graph.constant(axis))


def _expression(graph, x, axis):
    """A few operations on one size. The result may be negative."""
    result = _size(graph, x, axis)
    for _ in range(graph.between(1, 3)):
        op = graph.pick(
            ("Abs", "Add", "Div", "Div", "Max", "Min", "Mod", "Mul", "Neg", "Sub", "Sub")
        )
        if op in ("Abs", "Neg"):
            result = graph.emit(op, result)
            continue
        if graph.chance(0.25):
            other = _size(graph, x, graph.axis_of(x))
        else:
            other = graph.constant(graph.pick((1, 2, 3, 4, 10, -1, -3)))
        attributes = {"fmod": graph.between(0, 1)} if op == "Mod" else {}
        operands = (result, other) if graph.chance(0.8) else (other, result)
        result = graph.emit(op, *operands, **attributes)
    return result


def _along(graph, vector, x, axis):
    """The vector with the rank of `x`, so that it broadcasts along this axis."""
    others = [other for other in range(x.rank) if other != axis]
    return graph.emit("Unsqueeze", vector, graph.constant(others)) if others else vector


def size_as_result(graph, x):
    return _expression(graph, x, graph.axis_of(x))


def size_as_number(graph, x):
    require(x.dtype != bool)
    number = graph.cast(_expression(graph, x, graph.axis_of(x)), x.dtype)
    return graph.emit(graph.pick(("Add", "Div", "Mul")), x, number)


def size_as_bound(graph, x):
    axis = graph.axis_of(x)
    bound = graph.emit("Unsqueeze", _expression(graph, x, axis), graph.constant([0]))
    step = graph.pick((1, 1, 2, -1))
    if graph.chance(0.5):
        bounds = bound, graph.constant([INT64_MAX if step > 0 else -INT64_MAX])
    else:
        bounds = graph.constant([0 if step > 0 else -1]), bound
    result = graph.emit("Slice", x, *bounds, graph.constant([axis]), graph.constant([step]))
    require(not result.is_ever_empty or graph.chance(0.25))
    return result


def size_as_range(graph, x):
    bounds = [graph.constant(graph.between(-3, 3)), _expression(graph, x, graph.axis_of(x))]
    require([abs(run.value) < 10_000 for run in bounds[1].runs])
    step = graph.pick((1, 2, -1, -3))
    if step < 0:
        bounds.reverse()
    result = graph.emit("Range", *bounds, graph.constant(step))
    require(not result.is_ever_empty or graph.chance(0.25))
    return result


def _positions(graph, x, axis):
    counted = graph.emit("Range", graph.constant(0), _size(graph, x, axis), graph.constant(1))
    return _along(graph, counted, x, axis)


def mask_by_positions(graph, x):
    require(x.dtype != bool)
    limit = _expression(graph, x, graph.axis_of(x))
    if graph.chance(0.5):
        limit = graph.emit("Add", limit, _positions(graph, x, graph.axis_of(x)))
    kept = graph.emit("Less", _positions(graph, x, graph.axis_of(x)), limit)
    return graph.emit("Where", kept, x, graph.constant(graph.pick((0, -1)), x.dtype))


def rotate(graph, x):
    """No `dtype` may round the positions or the angles of a rotary table."""
    require(x.dtype == np.float32)
    first = graph.constant(graph.pick((0, 1000, 4096)))
    positions = graph.emit("Add", _positions(graph, x, graph.axis_of(x)), first)
    with graph.kept_in_f32():
        frequency = graph.constant(graph.rng.random(), np.float32)
        angles = graph.emit("Mul", graph.cast(positions, np.float32), frequency)
    return graph.emit("Mul", x, graph.emit(graph.pick(("Cos", "Sin")), angles))


STEPS = (size_as_result, size_as_number, size_as_bound, size_as_bound, size_as_range)
STEPS += (mask_by_positions, rotate)
