"""Steps that move or pick the elements of a tensor of any type."""

import math

import numpy as np

from sfumato.tests.fuzz.builder import size_in, smallest
from sfumato.tests.fuzz.ranges import require

INT64_MAX = 2**63 - 1


def transpose(graph, x):
    require(x.rank > 1)
    return graph.emit("Transpose", x, perm=graph.rng.permutation(x.rank).tolist())


def reshape(graph, x):
    """Into two fixed sizes, and one that takes the named sizes."""
    require(not x.is_ever_empty)
    fixed = [size for size in x.shape if isinstance(size, int)]
    count = math.prod(fixed)
    divisor = graph.pick([d for d in range(1, min(count, 600) + 1) if count % d == 0])
    shape = [divisor, count // divisor]
    if len(fixed) < x.rank:
        shape.insert(graph.between(0, 2), -1)
    return graph.emit("Reshape", x, graph.constant(shape))


def reshape_by_own_sizes(graph, x):
    require(x.rank > 1)
    order = graph.constant(graph.rng.permutation(x.rank))
    shape = graph.emit("Gather", graph.emit("Shape", x), order)
    return graph.emit("Reshape", x, shape, allowzero=1)


def flatten(graph, x):
    return graph.emit("Flatten", x, axis=graph.axis_of(x))


def unsqueeze(graph, x):
    return graph.emit("Unsqueeze", x, graph.constant([graph.between(-x.rank - 1, x.rank)]))


def squeeze(graph, x):
    axis = graph.pick([axis for axis, size in enumerate(x.shape) if size == 1])
    if graph.chance(0.3):
        return graph.emit("Squeeze", x)
    return graph.emit("Squeeze", x, graph.constant([axis]))


def expand(graph, x):
    shape = [graph.pick((1, 2, 3, 17)) if size == 1 else 1 for size in (1, *x.shape)]
    return graph.emit("Expand", x, graph.constant(shape))


def _slice_bounds(graph, size):
    """A start, an end and a step. The bounds may count from the end, or lie outside the axis."""
    step = graph.pick((1, 1, 1, 2, 3, -1, -1, -2))
    length = size_in(0, size)
    first = graph.between(0, max(length - 1, 0)) if graph.chance(0.6) else 0
    last = graph.between(first + 1, length + 2)
    if step < 0:
        first, last = last - 1, first - 1
    if first < length and graph.chance(0.4):
        first -= length
    if last < 0 or graph.chance(0.3):
        last = INT64_MAX if step > 0 else -INT64_MAX
    elif last < length and graph.chance(0.5):
        last -= length
    return first, last, step


def slice_axes(graph, x):
    axes = sorted({graph.axis_of(x) for _ in range(graph.pick((1, 1, 2)))})
    starts, ends, steps = zip(*(_slice_bounds(graph, x.shape[axis]) for axis in axes), strict=True)
    result = graph.emit("Slice", x, *map(graph.constant, (starts, ends, axes, steps)))
    require(not result.is_ever_empty or graph.chance(0.25))
    return result


def concat(graph, x):
    axis = graph.axis_of(x)
    parts = [x]
    for _ in range(graph.pick((1, 1, 2, 4))):
        shape = list(x.shape)
        shape[axis] = graph.size()
        other = graph.operand(shape, x.dtype) if graph.chance(0.7) else x
        parts.insert(graph.between(0, len(parts)), other)
    return graph.emit("Concat", *parts, axis=axis)


def pad(graph, x):
    require(not x.is_ever_empty)
    axis = graph.axis_of(x)
    mode = graph.pick(("constant", "constant", "edge", "reflect", "wrap"))
    room = smallest(x.shape[axis]) - 1
    low = -min(room // 2, 2) if mode == "constant" else 0
    high = min(room, 8) if mode in ("reflect", "wrap") else 8
    pads = graph.constant([graph.between(low, high), graph.between(low, high)])
    fill = graph.constant(graph.pick((0, 1.5, -2)), x.dtype)
    return graph.emit("Pad", x, pads, fill, graph.constant([axis]), mode=mode)


def tile(graph, x):
    require(x.rank > 0)
    return graph.emit("Tile", x, graph.constant([graph.pick((1, 1, 2, 3)) for _ in x.shape]))


def triangle(graph, x):
    diagonal = graph.constant(graph.between(-2, 2))
    return graph.emit("Trilu", x, diagonal, upper=graph.between(0, 1))


def _indices(graph, shape, limits, dtype=np.int64):
    """Each is valid for its limit, and may be negative. Several limits share the last axis."""
    require(min(map(smallest, limits)) > 0)
    if all(isinstance(size, int) for size in shape):
        # They may become a constant, which every run shares.
        limits = [smallest(limit) for limit in limits]

    def draw(run, shape):
        highs = np.squeeze([size_in(run, limit) for limit in limits])
        return np.asarray(graph.rng.integers(-highs, highs, shape), dtype)

    return graph.drawn(shape, draw)


def gather(graph, x):
    axis = graph.axis_of(x)
    shape = [graph.size() for _ in range(graph.pick((0, 1, 1, 2)))]
    indices = _indices(graph, shape, [x.shape[axis]], graph.pick((np.int32, np.int64)))
    return graph.emit("Gather", x, indices, axis=axis)


def gather_elements(graph, x):
    require(not x.is_ever_empty)
    axis = graph.axis_of(x)
    shape = [size if graph.chance(0.8) else graph.between(1, smallest(size)) for size in x.shape]
    shape[axis] = graph.size()
    indices = _indices(graph, shape, [x.shape[axis]], graph.pick((np.int32, np.int64)))
    return graph.emit("GatherElements", x, indices, axis=axis)


def gather_nd(graph, x):
    require(not x.is_ever_empty)
    batch_rank = graph.between(0, min(x.rank - 1, 2))
    depth = graph.between(1, x.rank - batch_rank)
    own = [graph.size() for _ in range(graph.between(0, 2))]
    limits = x.shape[batch_rank : batch_rank + depth]
    indices = _indices(graph, [*x.shape[:batch_rank], *own, depth], limits)
    return graph.emit("GatherND", x, indices, batch_dims=batch_rank)


STEPS = (
    *(transpose, transpose, transpose, reshape, reshape, reshape_by_own_sizes, flatten),
    *(unsqueeze, squeeze, expand, slice_axes, slice_axes, slice_axes, concat, concat, pad, tile),
    *(triangle, gather, gather, gather_elements, gather_nd),
)
