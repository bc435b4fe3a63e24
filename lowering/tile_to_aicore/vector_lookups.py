"""Picks entries from a table in UB, with the vector unit's gather."""

from ...dialects import aicore
from ...dialects.aicore.hardware import F32_LANES, MAX_REPEATS
from ...dialects.common.emitter import Int, minimum
from . import vector_math
from .ub import Matrix, Ub
from .vector_math import VectorTile, in_memory

_MAX_COUNT = MAX_REPEATS * F32_LANES


def look_up(
    ub: Ub, table: VectorTile, indices: VectorTile, shape: tuple[int, int], first: Int, entries: Int
) -> Matrix:
    """It gathers only the valid indices, since the rubbish beside them would be a fault."""
    element = table.element
    size = VectorTile((1, 1), indices.element, number=element.size_bytes)
    offsets = vector_math.apply(ub, "mul", [indices, size], indices.shape)
    source = in_memory(ub, table)
    rows, _ = vector_math.common_extents([table, indices], shape)
    columns = indices.extents[1]
    result = ub.matrix(element, shape, (rows, columns))
    if table.shape[0] == 1 and columns == result.pitch == offsets.pitch:
        rows, columns = 1, rows * columns
    with ub.core.disjoint_loop(0, rows) as row, ub.core.loop(0, columns, _MAX_COUNT) as column:
        addresses = [
            result.at(row, column),
            source.at(row if table.shape[0] > 1 else 0),
            offsets.at(row if indices.shape[0] > 1 else 0, column),
        ]
        ub.core.issue(
            aicore.VgatherOp,
            [element],
            addresses,
            count=minimum(columns - column, _MAX_COUNT),
            entries=table.extents[1],
            entries_before=first,
            all_entries=entries,
        )
    return result
