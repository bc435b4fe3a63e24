"""Converters for gathers, and for slices whose start only a run tells.

StableHLO moves a window that would leave its tensor back inside, so no index here is a fault.
"""

from collections.abc import Sequence

import numpy as np
from xdsl.ir import SSAValue

from ...dialects.common import sizes
from ...dialects.common.sizes import Size
from ...dialects.graph.primitives import with_size
from ..onnx.values import Value, known_sizes, shape_of
from .operation import Converter, Site, Tensor

_I64 = np.dtype(np.int64)


def _clamped(site: Site, start: Value, highest: Size) -> Value:
    f = site.formula
    return f("min", f("max", site.values.cast(start, _I64), 0), known_sizes(highest))


def _as_size(index: Value) -> Size | None:
    """The one value that a known index has everywhere, if it does."""
    if isinstance(index, SSAValue) or not index.size:
        return None
    first = index.reshape(-1).tolist()[0]
    return first if all(x == first for x in index.flat) else None


def slice_at(site: Site, x: Value, starts: Sequence[Value], counts: Sequence[Size]) -> Value:
    values = site.values
    for axis, (start, count) in enumerate(zip(starts, counts, strict=True)):
        whole = shape_of(x)[axis]
        if count == whole:
            continue
        values.require(count, whole)
        start = _clamped(site, start, whole - count)
        if (known := _as_size(start)) is not None:
            x = values.slice(x, axis, known, count, 1)
        else:
            x = values.gather(x, values.apply("add", start, values.positions((count,), 0)), axis)
    return x


def _dynamic_slice(site: Site) -> Tensor:
    starts = [start.value for start in site.operands[1:]]
    return Tensor.of(slice_at(site, site.whole(site[0]), starts, site.integers("slice_sizes")))


def _dynamic_update_slice(site: Site) -> Tensor:
    values = site.values
    f = site.formula
    x = site.whole(site[0])
    update = site.whole(site[1])
    shape = site[0].shape
    counts = site[1].shape
    starts = {
        axis: _clamped(site, start.value, shape[axis] - counts[axis])
        for axis, start in enumerate(site.operands[2:])
        if counts[axis] != shape[axis]
    }
    if len(starts) == 1:
        ((axis, start),) = starts.items()
        if isinstance(first := _as_size(start), int):
            end = first + counts[axis]
            before = values.slice(x, axis, 0, first, 1)
            after = values.slice(x, axis, end, shape[axis] - end, 1)
            parts = [part for part in (before, update, after) if shape_of(part)[axis] != 0]
            return Tensor.of(values.concat(parts, axis))
    is_inside: Value = np.array(True)
    for axis, start in starts.items():
        offsets = f("sub", values.positions((shape[axis],), 0), start)
        nearest = _clamped(site, offsets, counts[axis] - 1)
        update = values.gather(update, nearest, axis)
        along = values.reshape(
            f("equal", offsets, nearest), with_size((1,) * len(shape), axis, shape[axis])
        )
        is_inside = f("min", is_inside, along)
    return Tensor(f("where", is_inside, update, x), shape)


def _gather(site: Site) -> Tensor:
    values = site.values
    field = site.fields("dimension_numbers")
    x = site.whole(site[0])
    counts = site.sizes(2) if len(site.operands) > 2 else site.integers("slice_sizes")
    batch, starts = _starts(site, site.whole(site[1]), counts)

    # An axis whose start is the same everywhere needs only a slice.
    for axis, count in enumerate(counts):
        start = _as_size(starts[axis]) if axis in starts else 0
        if count == shape_of(x)[axis] or start is not None:
            x = values.slice(x, axis, 0 if count == shape_of(x)[axis] else start or 0, count, 1)
            starts.pop(axis, None)

    # The other axes become one, which a single gather indexes.
    indexed = sorted(starts)
    others = [axis for axis in range(len(counts)) if axis not in starts]
    window = [counts[axis] for axis in indexed]
    extents = tuple(shape_of(x)[axis] for axis in indexed)
    flat: Value | None = None
    for number, (axis, stride) in enumerate(
        zip(indexed, sizes.row_major_strides(extents), strict=True)
    ):
        index = values.reshape(starts[axis], (*shape_of(starts[axis]), *(1,) * len(window)))
        if counts[axis] != 1:
            index = values.apply("add", index, values.positions(tuple(window), number))
        index = values.apply("mul", index, known_sizes(stride))
        flat = index if flat is None else values.apply("add", flat, index)
    rest = [counts[axis] for axis in others]
    if flat is None:
        picked = site.whole(Tensor(x, (*batch, *rest)))
    else:
        table = values.reshape(
            values.transpose(x, [*indexed, *others]), (sizes.product(extents), *rest)
        )
        picked = values.gather(table, site.whole(Tensor(flat, (*batch, *window))), 0)

    # `picked` has the batch axes, and then one for each of the operand's axes.
    dropped = {*field("collapsed_slice_dims"), *field("operand_batching_dims")}
    kept = [axis for axis in (*indexed, *others) if axis not in dropped]
    picked = values.reshape(picked, (*batch, *(counts[axis] for axis in kept)))
    offsets = iter(len(batch) + kept.index(axis) for axis in sorted(kept))
    batches = iter(range(len(batch)))
    order = [
        next(offsets if axis in field("offset_dims") else batches)
        for axis in range(len(batch) + len(kept))
    ]
    return Tensor.of(values.transpose(picked, order))


def _starts(
    site: Site, indices: Value, counts: Sequence[Size]
) -> tuple[list[Size], dict[int, Value]]:
    """The shape of the batch of windows, and for each indexed axis where the windows start."""
    values = site.values
    field = site.fields("dimension_numbers")
    (vector_axis,) = field("index_vector_dim") or [0]
    if vector_axis == len(shape_of(indices)):
        indices = values.reshape(indices, (*shape_of(indices), 1))
    batch = [size for axis, size in enumerate(shape_of(indices)) if axis != vector_axis]
    starts: dict[int, Value] = {}
    for position, axis in enumerate(field("start_index_map")):
        start = values.reshape(values.slice(indices, vector_axis, position, 1, 1), batch)
        starts[axis] = _clamped(site, start, site[0].shape[axis] - counts[axis])
    for axis, own in zip(
        field("operand_batching_dims"), field("start_indices_batching_dims"), strict=True
    ):
        starts[axis] = values.positions(tuple(batch), own - (own > vector_axis))
    return batch, starts


CONVERTERS: dict[str, Converter] = {
    "stablehlo.gather": _gather,
    "stablehlo.dynamic_gather": _gather,
    "stablehlo.dynamic_slice": _dynamic_slice,
    "stablehlo.dynamic_update_slice": _dynamic_update_slice,
}
