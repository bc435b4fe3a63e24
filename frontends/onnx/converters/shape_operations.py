"""Converters for the operations that make constants or rearrange elements."""

import math
from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from ....dialects.common import sizes
from ....dialects.common.sizes import Size
from ....dialects.graph.primitives import broadcast_shape
from ....errors import InputError
from ..bands import band
from ..node import Converter, Node, dtype_for, wrap_axis
from ..refusals import Unsupported
from ..size_arithmetic import UNBOUNDED
from ..values import Value, dtype_of, element_of, fixed, known_sizes, shape_of

_MAX_RANGE = 2**26


def _constant(node: Node) -> Value:
    for name, dtype in (
        ("value", None),
        ("sparse_value", None),
        ("value_float", np.float32),
        ("value_floats", np.float32),
        ("value_int", np.int64),
        ("value_ints", np.int64),
    ):
        if name in node.attributes:
            return np.asarray(node.attributes[name], dtype)
    raise Unsupported(f"its attribute '{', '.join(node.attributes)}' is not supported")


def _constant_of_shape(node: Node) -> Value:
    value = node.attributes.get("value", np.zeros(1, np.float32))
    return node.values.broadcast(value.reshape(()), node.sizes(0) or [])


def _symbolic_range(node: Node, start: Size, stop: Size, step: Size) -> Value:
    if (step := fixed(step)) == 0:
        raise InputError("its step is 0")
    build = node.values.build
    distance = stop - start if step > 0 else start - stop
    count = (sizes.maximum(distance, 0) + abs(step) - 1) // abs(step)
    element = element_of(node[0])
    steps = build.apply("mul", build.iota(count, element), step)
    return build.apply("add", steps, build.size(start, element))


def _trilu(node: Node) -> Value:
    x = node[0]
    build = node.values.build
    (diagonal,) = node.integers(1) or [0]
    diagonal = max(-UNBOUNDED, min(diagonal, UNBOUNDED))
    is_upper = node.attributes.get("upper", 1)
    if not isinstance(x, SSAValue):
        return (np.triu if is_upper else np.tril)(x, diagonal)
    rows, columns = shape_of(x)[-2:]
    kept = band(build, rows, columns, *((diagonal, None) if is_upper else (None, diagonal)))
    return build.apply("where", kept, x, 0)


def _range(node: Node) -> Value:
    node.check_stash_type()
    bounds: list[Any] = [node.known(index).reshape(-1).tolist()[0] for index in range(3)]
    if any(isinstance(bound, sizes.Symbolic) for bound in bounds):
        return _symbolic_range(node, *bounds)
    if bounds[2] == 0:
        raise InputError("its step is 0")
    start, stop, step = bounds
    count = max(math.ceil((stop - start) / step), 0)
    if count > _MAX_RANGE:
        raise InputError(f"it would have more than {_MAX_RANGE} elements")
    return np.asarray(start + step * np.arange(count), dtype_of(node[0]))


def _shape(node: Node) -> Value:
    return known_sizes(
        shape_of(node[0])[node.attributes.get("start", 0) : node.attributes.get("end")]
    )


def _reshape(node: Node) -> Value:
    old = shape_of(node[0])
    shape = node.sizes(1, "shape") or []
    allows_zero = node.attributes.get("allowzero", 0)
    for axis, size in enumerate(shape):
        # A computed size that comes out as -1, or as 0, has a meaning of its own.
        zero_is_plain = allows_zero or axis >= len(old)
        if isinstance(size, sizes.Symbolic) and size not in old[axis : axis + 1]:
            node.values.assume(0 if zero_is_plain else 1, size)
    if not allows_zero:
        shape = [
            old[axis] if size == 0 and axis < len(old) else size for axis, size in enumerate(shape)
        ]
    if shape.count(-1) == 1:
        rest = sizes.product(size for size in shape if size != -1)
        shape[shape.index(-1)] = sizes.product(old) // rest if rest != 0 else 0
    node.values.agree(sizes.product(old), sizes.product(shape))
    if sizes.product(old) == sizes.product(shape):
        return node.values.reshape(node[0], shape)
    flat = node.values.reshape(node[0], [sizes.product(old)])
    return node.values.reshape(node.values.resize(flat, 0, sizes.product(shape)), shape)


def _flatten(node: Node) -> Value:
    shape = shape_of(node[0])
    axis = node.attributes.get("axis", 1)
    if abs(axis) > len(shape):
        raise InputError(f"axis {axis} is outside rank {len(shape)}")
    return node.values.reshape(node[0], [sizes.product(shape[:axis]), sizes.product(shape[axis:])])


def _unsqueeze(node: Node) -> Value:
    shape = list(shape_of(node[0]))
    axes = node.integers(1, "axes") or []
    added = sorted({wrap_axis(axis, len(shape) + len(axes)) for axis in axes})
    if len(added) < len(axes):
        raise InputError(f"its axes {axes} name one axis twice")
    for axis in added:
        shape.insert(axis, 1)
    return node.values.reshape(node[0], shape)


def _squeeze(node: Node) -> Value:
    x = node[0]
    shape = shape_of(node[0])
    axes = node.integers(1, "axes")
    dropped = [wrap_axis(axis, len(shape)) for axis in axes or ()]
    if not axes:
        dropped = [axis for axis, size in enumerate(shape) if size == 1]
        for size in shape:
            if isinstance(size, sizes.Symbolic):
                node.values.assume(2, size)
    for axis in dropped:
        x = node.values.resize(x, axis, node.values.agree(shape[axis], 1))
    return node.values.reshape(x, [size for axis, size in enumerate(shape) if axis not in dropped])


def _transpose(node: Node) -> Value:
    reverse = list(reversed(range(len(shape_of(node[0])))))
    return node.values.transpose(node[0], node.attributes.get("perm", reverse))


def _expand(node: Node) -> Value:
    x = node[0]
    wanted = node.sizes(1) or []
    for back in range(1, min(len(wanted), len(shape_of(x))) + 1):
        if 1 not in (wanted[-back], shape_of(x)[-back]):
            wanted[-back] = node.values.agree_to_broadcast(wanted[-back], shape_of(x)[-back])
            x = node.values.resize(x, len(shape_of(x)) - back, wanted[-back])
    return node.values.broadcast(x, broadcast_shape([shape_of(x), tuple(wanted)]) or ())


def _clamped(node: Node, index: Size, length: Size, backwards: bool) -> Size:
    """A bound of a slice as a position. A negative bound counts from the end."""
    low, high = (-1, length - 1) if backwards else (0, length)
    if isinstance(index, int) and abs(index) >= UNBOUNDED:
        return high if index > 0 else low
    if index != 0 and sizes.surely_at_most(index, 0):
        node.values.assume(index, -1)
        return sizes.maximum(length + index, low)
    node.values.assume(0, index)
    if node.values.counts_trips(index):
        node.values.assume(index, high)  # A clamp would make the shape depend on the trip.
        return index
    return sizes.minimum(index, high)


def _slice_axis(node: Node, x: Value, axis: int, start: Size, end: Size, step: int) -> Value:
    length = shape_of(x)[axis]
    if step == 0:
        raise InputError("a step is 0")
    if length == 0:
        return x
    first = sizes.maximum(_clamped(node, start, length, step < 0), 0)
    last = _clamped(node, end, length, step < 0)
    distance = sizes.maximum(last - first if step > 0 else first - last, 0)
    if abs(step) >= UNBOUNDED:
        return node.values.slice(x, axis, first, sizes.minimum(distance, 1), 1)
    return node.values.slice(x, axis, first, (distance + abs(step) - 1) // abs(step), step)


def _slice(node: Node) -> Value:
    x = node[0]
    starts = node.sizes(1, "starts") or []
    ends = node.sizes(2, "ends") or []
    axes = node.integers(3, "axes") or range(len(starts))
    steps = node.integers(4) or [1] * len(starts)
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        x = _slice_axis(node, x, wrap_axis(axis, len(shape_of(x))), start, end, step)
    return x


def _split(node: Node) -> list[Value]:
    axis = node.axis(0)
    parts = node.output_count
    length = shape_of(node[0])[axis]
    lengths = node.sizes(1, "split")
    if (stated := node.attributes.get("num_outputs", parts)) != parts:
        raise InputError(f"its attribute 'num_outputs' is {stated}, but it has {parts} outputs")
    if lengths is not None and len(lengths) != parts:
        raise InputError(f"it has {len(lengths)} lengths for {parts} outputs")
    if lengths is None:
        each = (length + parts - 1) // parts
        lengths = [*[each] * (parts - 1), length - each * (parts - 1)]
    results: list[Value] = []
    start: Size = 0
    for count in lengths:
        if isinstance(count, sizes.Symbolic):
            node.values.require(0, count)
        results.append(node.values.slice(node[0], axis, start, count, 1))
        start = start + count
    node.values.agree(start, length)
    return results


def cast_target(node: Node) -> np.dtype[Any]:
    """The type that a Cast or a CastLike converts to."""
    # These are for 8-bit floats, which are refused.
    node.attributes.ignore("saturate", "round_mode")
    return dtype_of(node[1]) if len(node.inputs) > 1 else dtype_for(node.attribute("to"))


def _cast(node: Node) -> Value:
    return node.values.cast(node[0], cast_target(node))


CONVERTERS: dict[str, Converter] = {
    "Cast": _cast,
    "CastLike": _cast,
    "Concat": lambda node: node.values.concat(node.operands, node.axis(0)),
    "Constant": _constant,
    "ConstantOfShape": _constant_of_shape,
    "Expand": _expand,
    "Flatten": _flatten,
    "Gather": lambda node: node.values.gather(node[0], node[1], node.axis(0)),
    "Identity": lambda node: node[0],
    "Range": _range,
    "Reshape": _reshape,
    "Shape": _shape,
    "Size": lambda node: known_sizes(sizes.product(shape_of(node[0]))),
    "Slice": _slice,
    "Split": _split,
    "Squeeze": _squeeze,
    "Transpose": _transpose,
    "Trilu": _trilu,
    "Unsqueeze": _unsqueeze,
}
