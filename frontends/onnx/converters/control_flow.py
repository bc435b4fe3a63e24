"""Converters for If, Loop and Scan.

A loop stays a loop if its trips are known and alike. Otherwise it is unrolled, if it ends soon.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx
from xdsl.ir import SSAValue

from ....dialects.common import sizes
from ....dialects.common.sizes import Size
from ....errors import InputError
from ..node import Converter, NeedsValue, Node, dtype_for, wrap_axis
from ..refusals import NeedsSizes, Unsupported
from ..size_arithmetic import UNBOUNDED
from ..values import Value, Values, dtype_of, fixed, is_float, known_sizes, shape_of
from .loops import Trip, repeat

MAX_UNROLLED_TRIPS = 1000
_MAX_FOLDED_TRIPS = 64
_Results = tuple[list[Value], list[Value]]
"""The last carried values, and the stacked ones."""


class _MayEndEarly(Unsupported):
    """Such a loop may need far fewer trips than its count."""


def _branch(node: Node) -> list[Value]:
    """If data decides, both branches run, and the chip selects."""
    branches = [node.attribute(name) for name in ("then_branch", "else_branch")]
    condition = node[0]
    if not isinstance(condition, SSAValue) or node.can_know(condition):
        return node.inline(branches[0 if node.known(0).all() else 1], ())
    values = node.values
    results: list[Value] = []
    for a, b in zip(*(node.inline(branch, ()) for branch in branches), strict=True):
        if shape_of(a) != shape_of(b):
            shapes = " or ".join(sizes.format_shape(shape_of(x)) for x in (a, b))
            raise Unsupported(f"its result is {shapes}, so its shape depends on data")
        results.append(values.apply("where", values.reshape(condition, ()), a, b))
    return results


def _rolled_or_unrolled(
    values: Values,
    trips: Size,
    initial: Sequence[Value],
    trip: Trip,
    unroll: Callable[[], _Results],
) -> _Results:
    if isinstance(trips, int) and trips <= 1:
        return unroll()
    try:
        return repeat(values, trips, initial, trip)
    except _MayEndEarly:
        pass
    except (InputError, NeedsSizes, NeedsValue) as reason:
        if isinstance(trips, int) and trips > MAX_UNROLLED_TRIPS:
            raise Unsupported(
                f"it cannot stay a loop, since {reason}, and its {trips} trips are over the limit "
                f"of {MAX_UNROLLED_TRIPS} for unrolling"
            ) from None
    return unroll()


def _stack(values: Values, steps: Sequence[Value]) -> Value:
    return values.concat([values.reshape(x, (1, *shape_of(x))) for x in steps], 0)


def _empty_stacks(values: Values, steps: Sequence[Value]) -> list[Value]:
    return [values.broadcast(np.zeros((), dtype_of(x)), (0, *shape_of(x))) for x in steps]


def _declared_empty_stack(step: onnx.ValueInfoProto) -> Value:
    """With no trip to show it, a step has the shape that the body declares. A name counts as 0."""
    type = step.type.tensor_type
    return np.zeros((0, *(dim.dim_value for dim in type.shape.dim)), dtype_for(type.elem_type))


def _goes_on(condition: Value) -> bool:
    if isinstance(condition, SSAValue):
        raise NeedsValue("its condition", condition)
    return bool(condition.all())


def _loop(node: Node) -> list[Value]:
    values = node.values
    body = node.attribute("body")
    initial = [node[index] for index in range(2, len(node.inputs))]
    trips: Size = UNBOUNDED
    if (given := node.sizes(0)) is not None:
        trips = sizes.maximum(given[0], 0)
    if node.optional(1) is not None and not _goes_on(node[1]):
        trips = 0

    def run_body(number: Size, carried: Sequence[Value]) -> tuple[Value, list[Value], list[Value]]:
        condition, *results = node.inline(body, [known_sizes(number), np.array(True), *carried])
        return condition, results[: len(initial)], results[len(initial) :]

    def trip(
        number: Size, carried: Sequence[Value]
    ) -> tuple[list[Value], list[tuple[Value, Size]]]:
        condition, following, steps = run_body(number, carried)
        if isinstance(condition, SSAValue) or not condition.all():
            raise _MayEndEarly("its condition may end it early")
        return following, [(step, number) for step in steps]

    def unroll() -> _Results:
        if trips == 0:
            return initial, list(map(_declared_empty_stack, body.output[1 + len(initial) :]))
        carried = initial
        all_steps: list[list[Value]] = []
        while True:
            condition, carried, steps = run_body(len(all_steps), carried)
            all_steps.append(steps)
            if len(all_steps) == fixed(trips) or not _goes_on(condition):
                return carried, [_stack(values, own) for own in zip(*all_steps, strict=True)]
            if len(all_steps) == MAX_UNROLLED_TRIPS:
                raise Unsupported(f"its condition still holds after {MAX_UNROLLED_TRIPS} trips")

    # A few trips on known integers alone may be working out a shape.
    may_fold = (
        isinstance(trips, int)
        and trips <= _MAX_FOLDED_TRIPS
        and len(body.output) == 1 + len(initial)
        and not any(isinstance(x, SSAValue) or is_float(x) for x in initial)
    )
    if may_fold or (isinstance(trips, int) and trips >= UNBOUNDED):
        last, stacks = unroll()
    else:
        last, stacks = _rolled_or_unrolled(values, trips, initial, trip, unroll)
    return [*last, *stacks]


def _moved(values: Values, x: Value, source: int, destination: int) -> Value:
    order = [axis for axis in range(len(shape_of(x))) if axis != source]
    order.insert(destination, source)
    return x if source == destination else values.transpose(x, order)


def _per_tensor(node: Node, name: str, count: int) -> list[Any]:
    given = list(node.attributes.get(name, [0] * count))
    if len(given) != count:
        raise InputError(f"its attribute '{name}' needs {count} entries, not {len(given)}")
    return given


def _scan_from(
    node: Node, initial: Sequence[Value], scanned: Sequence[Value], directions: str
) -> list[Value]:
    values = node.values
    body = node.attribute("body")
    outputs = len(body.output) - len(initial)
    given_axes = _per_tensor(node, "scan_input_axes", len(scanned))
    axes = [wrap_axis(axis, len(shape_of(x))) for axis, x in zip(given_axes, scanned, strict=True)]
    reads_backwards = _per_tensor(node, directions, len(scanned))
    writes_backwards = _per_tensor(node, "scan_output_directions", outputs)
    trips = shape_of(scanned[0])[axes[0]]
    for x, axis in zip(scanned, axes, strict=True):
        trips = values.agree(trips, shape_of(x)[axis])

    def place(number: Size, is_backwards: int) -> Size:
        return trips - 1 - number if is_backwards else number

    def trip(
        number: Size, carried: Sequence[Value]
    ) -> tuple[list[Value], list[tuple[Value, Size]]]:
        elements: list[Value] = []
        for x, axis, is_backwards in zip(scanned, axes, reads_backwards, strict=True):
            shape = shape_of(x)[:axis] + shape_of(x)[axis + 1 :]
            if trips == 0:
                elements.append(values.broadcast(np.zeros((), dtype_of(x)), shape))
            else:
                one = values.slice(x, axis, place(number, is_backwards), 1, 1)
                elements.append(values.reshape(one, shape))
        results = node.inline(body, [*carried, *elements])
        steps = zip(results[len(initial) :], writes_backwards, strict=True)
        return results[: len(initial)], [(x, place(number, backwards)) for x, backwards in steps]

    def unroll() -> _Results:
        if trips == 0:
            return list(initial), _empty_stacks(values, [x for x, _ in trip(0, initial)[1]])
        carried = list(initial)
        stacks: list[dict[Size, Value]] = [{} for _ in range(outputs)]
        for number in range(fixed(trips)):
            carried, steps = trip(number, carried)
            for stack, (step, at) in zip(stacks, steps, strict=True):
                stack[at] = step
        return carried, [_stack(values, [x[at] for at in range(len(x))]) for x in stacks]

    last, stacks = _rolled_or_unrolled(values, trips, initial, trip, unroll)
    wanted = zip(stacks, _per_tensor(node, "scan_output_axes", outputs), strict=True)
    return [*last, *(_moved(values, x, 0, wrap_axis(axis, len(shape_of(x)))) for x, axis in wanted)]


def _scan(node: Node) -> list[Value]:
    values = node.values
    count = node.attribute("num_scan_inputs")
    operands = [node[index] for index in range(node.opset < 9, len(node.inputs))]
    if not 0 < count <= len(operands):
        raise InputError(f"it cannot scan {count} of its {len(operands)} inputs")
    if node.opset >= 9:
        return _scan_from(node, operands[:-count], operands[-count:], "scan_input_directions")
    # In opset 8, every tensor has a batch axis first, whose entries are scanned one by one.
    if node.optional(0) is not None:
        raise Unsupported("its sequence_lens is not supported")
    entries: list[list[Value]] = []
    for entry in range(fixed(shape_of(operands[0])[0])):
        own = [values.gather(x, np.array(entry), 0) for x in operands]
        entries.append(_scan_from(node, own[:-count], own[-count:], "directions"))
    return [_stack(values, results) for results in zip(*entries, strict=True)]


CONVERTERS: dict[str, Converter] = {"If": _branch, "Loop": _loop, "Scan": _scan}
