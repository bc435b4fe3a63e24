"""Deals a vector kernel's tiles out as its producer did, so that each core reads its own output."""

from collections.abc import Sequence

from ...analysis.graph.axis_roles import Roles
from ...analysis.graph.indexing import Access
from ...analysis.graph.space import Space
from ...dialects.common import sizes
from ...dialects.common.emitter import Int, aligned
from .kernel import KernelBuilder

_FEW_ITEMS = 128
"""With more work than this, a barrier costs little beside it."""
_MOST_CHANGE = 4
"""A step this many times larger or smaller than its own would cost more than a barrier does."""


def _walk(
    space: Space, roles: Roles, access: Access, steps: Sequence[Int]
) -> tuple[int, int] | None:
    """If the tiles are consecutive runs of a tensor: the side that moves, and a step's size."""
    columns, rows = space.extent(roles.columns), space.extent(roles.rows)
    if roles.outer or access.offset != 0 or access.stride(roles.columns) != 1:
        return None
    if rows == 1 and roles.columns != space.inner:
        return 1, 1
    is_dense = isinstance(columns, int) and access.stride(roles.rows) == columns == steps[1]
    return (
        (0, columns)
        if is_dense and isinstance(columns, int) and roles.rows != space.inner
        else None
    )


def align(
    kernel: KernelBuilder,
    space: Space,
    roles: Roles,
    shape: tuple[int, int],
    steps: list[Int],
    items: Int,
) -> tuple[list[Int], Int]:
    """The steps and the item count, changed or not. Also notes how the result is dealt out."""
    if not isinstance(items, int) or items > _FEW_ITEMS or kernel.row_length is None:
        return steps, items
    own, row = steps[1], kernel.row_length
    if _walk(space, roles, space.stores[0].access, steps) == (1, 1) and isinstance(own, int):
        # Whole rows of the result, which is how a reduction would take it.
        extent, whole = sizes.nominal(space.extent(roles.columns)), aligned(own, row)
        if whole <= min(shape[1], 2 * own):
            steps, items = [steps[0], whole], -(-extent // whole)
    for node in (
        node for node in space.nodes if node.kind == "load" and node.source in kernel.chunks
    ):
        if (walk := _walk(space, roles, node.access, steps)) is None:
            continue
        (side, elements), own = walk, steps[walk[0]]
        step, rest = divmod(kernel.chunks[node.source], elements)
        extent = space.extent((roles.rows, roles.columns)[side])
        if (
            isinstance(own, int)
            and isinstance(extent, int)
            and not rest
            and own <= _MOST_CHANGE * step <= _MOST_CHANGE * min(shape[side], _MOST_CHANGE * own)
        ):
            steps, items = (
                [step if s == side else x for s, x in enumerate(steps)],
                -(-extent // step),
            )
            break
    walk = _walk(space, roles, space.stores[0].access, steps)
    if walk is not None and isinstance(step := steps[walk[0]], int):
        kernel.own_chunk = step * walk[1]
    return steps, items
