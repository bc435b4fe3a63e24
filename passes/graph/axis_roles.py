"""Decides which axes of an iteration space become a tile's rows and columns, or that none can."""

from dataclasses import dataclass

from ...dialects import sizes
from ...dialects.elements import Element
from .indexing import Access, NotFusable
from .space import Space

NO_ROWS, NO_COLUMNS = -1, -2


@dataclass(frozen=True)
class Roles:
    rows: int
    columns: int
    outer: tuple[int, ...]
    operands: tuple[int, ...] = ()
    """For a matmul: the nodes of the left and right operand."""


def assign_roles(space: Space) -> Roles:
    roles = _vector_roles(space) if space.dot is None else _cube_roles(space, space.dot)
    parallel = set(space.parallel_axes)
    in_operands = space.needed_for(roles.operands)
    for index, (node, axes) in enumerate(zip(space.nodes, space.axes_of, strict=True)):
        full_tile = {roles.rows, roles.columns} <= axes and node.kind == "map"
        costly = node.kind in ("reduce", "dot") or (full_tile and index not in in_operands)
        if costly and not parallel <= axes:
            raise NotFusable("work would be repeated along a broadcast")
        if node.kind == "reduce" and space.inner not in space.axes_of[node.arguments[0]]:
            _expect_single_step(space)
        if roles.columns in node.index_access.axes:
            raise NotFusable("a gather's index changes along the tile's columns")
    for store in space.stores:
        if not parallel <= store.access.axes or (store.node in in_operands):
            raise NotFusable("a result would be stored more than once")
    return roles


def _expect_single_step(space: Space) -> None:
    if space.inner is not None and space.extent(space.inner) != 1:
        raise NotFusable("an operand is constant along the summed axis")


def _widest(space: Space, axes: list[int], otherwise: int) -> int:
    return max(axes, key=lambda a: (sizes.nominal(space.extent(a)), a), default=otherwise)


def _vector_roles(space: Space) -> Roles:
    accesses = [node.access for node in space.nodes if node.reads]
    accesses += [store.access for store in space.stores]

    def contiguous_elements(axis: int) -> int:
        volumes = (
            sizes.nominal(sizes.product(space.extents[a] for a in access.axes))
            for access in accesses
            if access.stride(axis) == 1
        )
        return sum(volumes)

    inner = space.inner
    barred = {axis for node in space.nodes for axis in node.index_access.axes}
    # The vector unit reduces integers only down the rows.
    if inner is not None and any(
        n.kind == "reduce" and not n.element.is_float for n in space.nodes
    ):
        barred.add(inner)
    axes = space.parallel_axes + ([] if inner is None else [inner])
    columns = max(
        (axis for axis in axes if axis not in barred),
        key=lambda axis: (contiguous_elements(axis), axis),
        default=NO_COLUMNS,
    )
    others = [axis for axis in axes if axis != columns]
    if inner is not None and inner != columns:
        rows = inner
    else:
        across = [a for a in others if any(_is_transposed(x, a, columns) for x in accesses)]
        rows = _widest(space, across or others, NO_ROWS)
    return Roles(rows, columns, tuple(axis for axis in others if axis != rows))


def _is_transposed(access: Access, rows: int, columns: int) -> bool:
    return access.stride(rows) == 1 and access.stride(columns) not in (0, 1)


def _cube_roles(space: Space, dot: int) -> Roles:
    if sum(node.kind in ("reduce", "dot") for node in space.nodes) > 1:
        raise NotFusable("a kernel has one matmul and then no reduction")
    operands = space.nodes[dot].arguments
    left, right = ([a for a in space.parallel_axes if a in space.axes_of[n]] for n in operands)
    left, right = [a for a in left if a not in right], [a for a in right if a not in left]
    store = space.stores[0].access
    if right and any(store.stride(axis) == 1 for axis in left):
        # The result is stored transposed, so compute its transpose.
        left, right, operands = right, left, operands[::-1]
    columns = next((axis for axis in right if store.stride(axis) == 1), NO_COLUMNS)
    if right and columns == NO_COLUMNS:
        raise NotFusable("the result's rows would not be contiguous")
    rows = _widest(space, left, NO_ROWS)
    assert space.inner is not None
    for operand, axis in zip(operands, (rows, columns), strict=True):
        node = space.nodes[operand]
        if space.inner not in space.axes_of[operand]:
            _expect_single_step(space)
        if node.kind == "load":
            contiguous = 1 in (node.access.stride(axis), node.access.stride(space.inner))
            if not (contiguous or axis < 0 or space.extent(space.inner) == 1):
                raise NotFusable("an operand is contiguous along neither of its axes")
            if node.element is not Element(space.nodes[dot].function):
                raise NotFusable("an operand is stored in another type")
        elif any(space.nodes[n].kind == "gather" for n in space.needed_for([operand])):
            raise NotFusable("a gather cannot feed a matmul")
    outer = tuple(axis for axis in space.parallel_axes if axis not in (rows, columns))
    return Roles(rows, columns, outer, operands)
