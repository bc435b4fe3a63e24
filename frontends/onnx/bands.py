"""Rebuilds a constant causal or sliding-window mask from positions, so that attention skips it."""

import numpy as np
from xdsl.ir import SSAValue

from ...dialects.common.elements import Array, Element
from ...dialects.common.sizes import Size
from ...dialects.graph import GraphBuilder
from ...dialects.graph.attention import key_distances

_MASKING = -1e4
"""Exporters mask with this number or a lower one."""


def band(
    build: GraphBuilder, rows: Size, columns: Size, low: int | None, high: int | None
) -> SSAValue:
    """Whether the column less the row is from `low` to `high`. One of them must be given."""
    distance = key_distances(build, rows, columns)
    f = build.apply
    sides = [f("less_equal", low, distance)] if low is not None else []
    sides += [f("less_equal", distance, high)] if high is not None else []
    return f("min", *sides) if sides[1:] else sides[0]


def as_band(build: GraphBuilder, array: Array, element: Element) -> SSAValue | None:
    """For a matrix, or copies of one, of bool or of 0 and one masking number."""
    if (
        array.ndim < 2
        or min(array.shape[-2:]) < 2
        or not (element.is_float or element is Element.BOOL)
    ):
        return None
    matrix = array[(0,) * (array.ndim - 2)]
    fill = min(float(matrix[0, -1]), float(matrix[-1, 0]))
    if element.is_float and not fill <= _MASKING:
        return None
    kept = matrix == 0 if element.is_float else matrix
    rows, columns = matrix.shape
    diagonals = np.flatnonzero(np.concatenate([kept[:0:-1, 0], kept[0]])) - (rows - 1)
    if not 0 < len(diagonals) < rows + columns - 1:
        return None
    low = int(diagonals[0])
    high = int(diagonals[-1])
    inside = np.tri(rows, columns, high, dtype=bool) & ~np.tri(rows, columns, low - 1, dtype=bool)
    if not (array == (np.where(inside, 0, fill) if element.is_float else inside)).all():
        return None
    zero = float(matrix[inside][0])
    if element.is_float and (np.signbit(array[..., inside]) != np.signbit(zero)).any():
        return None
    value = band(
        build, rows, columns, low if low > 1 - rows else None, high if high < columns - 1 else None
    )
    if element.is_float:
        value = build.apply("where", value, build.splat(zero, element), build.splat(fill, element))
    return build.broadcast(value, array.shape)
