"""Whether UB holds the smallest tile that a schedule would take for a group.

Fusion asks this before it grows a group, so that tiling never meets a group that is too large.
"""

from ...dialects.aicore.hardware import F32_LANES
from ...dialects.common.elements import Element
from ...dialects.common.emitter import aligned
from ...targets import Target
from ..tile_units import STAGED_SUMS_BYTES
from .attention import MAX_HEAD_SIZE, Chain
from .axis_roles import Roles
from .indexing import Access
from .space import Space
from .ub_budget import UbBudget

MAX_SIDE = 256
"""The rows or columns of a matmul's tile, unless it has only a few rows."""
_WIDEST_GRANULE = 32
"""A matmul's tile is padded to this many elements at most."""


def ub_bytes_beside(target: Target, stores: int) -> int:
    """What is left of UB when this many matmul results go to global memory."""
    staged = 2 * stores * STAGED_SUMS_BYTES if target.features.combined_core else 0
    return target.memory.ub_bytes - staged


def lies_flipped(space: Space, operand: int, axes: tuple[int, int]) -> bool:
    """Whether a computed operand loads something that is contiguous along the first axis."""
    if space.nodes[operand].kind == "codes":
        return axes[0] == space.inner
    nodes = (space.nodes[index] for index in space.needed_for([operand]))
    return any(
        node.access.stride(axes[0]) == 1 and node.access.stride(axes[1]) not in (0, 1)
        for node in nodes
        if node.reads
    )


def fits_ub(space: Space, roles: Roles, target: Target) -> bool:
    if roles.chain is not None:
        return _attention_fits(space, roles.chain, target)
    if space.dot is not None:
        return matmul_rows_fit(space, roles, target, MAX_SIDE)
    reductions = len(space.of_kind("reduce"))
    budget = UbBudget(
        space,
        (roles.rows, roles.columns),
        range(len(space.nodes)),
        UbBudget.stores_of(space),
        target.memory.ub_bytes,
        passes=reductions + 1,
    )
    return budget.fits(1, _at_most(space, roles.columns, F32_LANES))


def matmul_rows_fit(space: Space, roles: Roles, target: Target, width: int) -> bool:
    """Whether the prologues and the epilogue can each work on one row of at most this width."""
    assert space.inner is not None
    products = space.of_kind("dot")
    operand_axes = ((roles.rows, space.inner), (space.inner, roles.columns))
    prologues = [
        (operand, axes[::-1] if lies_flipped(space, operand, axes) else axes)
        for operand, axes in zip(roles.operands, operand_axes, strict=True)
        if not space.nodes[operand].cube_can_load
    ]
    capacity = ub_bytes_beside(target, 1) // (len(prologues) + 1)
    after = space.needed_for([store.node for store in space.stores], products)
    budgets = [
        UbBudget(space, (roles.rows, roles.columns), after, UbBudget.stores_of(space), capacity)
    ]
    element = Element(space.nodes[products[0]].function)
    for operand, (rows, columns) in prologues:
        dense = Access(0, ((rows, width), (columns, 1)))
        nodes = space.needed_for([operand])
        stores = [(operand, element, dense)]
        budgets.append(UbBudget(space, (rows, columns), nodes, stores, capacity))
    return all(budget.fits(1, _at_most(space, budget.axes[1], width)) for budget in budgets)


def _attention_fits(space: Space, chain: Chain, target: Target) -> bool:
    """Half of UB is left to the blocks of scores and the running results."""
    assert space.inner is not None
    on_scores = space.needed_for([*chain.masked.terms, *chain.weights.gates], [chain.scores])
    scoring = UbBudget(space, (chain.rows, space.inner), on_scores, (), 0)
    after = space.needed_for([store.node for store in space.stores], [chain.product])
    finishing = UbBudget(space, (chain.rows, chain.columns), after, UbBudget.stores_of(space), 0)
    width = _at_most(space, chain.columns, MAX_HEAD_SIZE)
    needed_bytes = scoring.needed_bytes(1, F32_LANES) + finishing.needed_bytes(1, width)
    return needed_bytes <= ub_bytes_beside(target, 2) // 2


def _at_most(space: Space, axis: int, limit: int) -> int:
    """The width of a tile along this axis, with its padding."""
    extent = space.extent(axis)
    if not isinstance(extent, int):
        return limit
    return min(aligned(max(extent, 1), _WIDEST_GRANULE), limit)
