"""Decides which axes of an iteration space become a tile's rows and columns, or that none can."""

from dataclasses import dataclass
from itertools import permutations

from ...dialects.common import sizes
from ...dialects.common.elements import Element
from ...dialects.common.sizes import Size
from .attention import Chain, match_chain
from .indexing import Access, NotFusable
from .space import NO_COLUMNS, NO_ROWS, Node, Space
from .tile_counts import TileCounts

_SHORT_ROW = 32
_FEW_ROWS = 4
_MANY_ROWS = 64
_FAR_WORSE = 1.5


@dataclass(frozen=True)
class Roles:
    rows: int
    columns: int
    outer: tuple[int, ...]
    operands: tuple[int, ...] = ()
    """For a matmul: the nodes of the left and right operand. Further matmuls share the left."""
    siblings: tuple[tuple[int, int], ...] = ()
    """Each further matmul, and its right operand."""
    chain: Chain | None = None


def assign_roles(space: Space) -> Roles:
    if space.dot is not None and (space.of_kind("lookup") or space.of_kind("stencil")):
        raise NotFusable("a lookup or a stencil needs a vector kernel")
    if space.of_kind("stencil"):
        roles = _stencil_roles(space)
    elif space.depth is not None:
        roles = _chain_roles(space, match_chain(space))
    elif space.of_kind("pages"):
        raise NotFusable("pages can only give the keys or values of an attention")
    else:
        roles = _vector_roles(space) if space.dot is None else _cube_roles(space, space.dot)
    if any(node not in roles.operands or roles.chain for node in space.of_kind("codes")):
        raise NotFusable("widened codes go straight to a matmul")
    parallel = set(space.parallel_axes)
    in_operands = space.needed_for([*roles.operands, *(right for _, right in roles.siblings)])
    for index, (node, axes) in enumerate(zip(space.nodes, space.axes_of, strict=True)):
        full_tile = {roles.rows, roles.columns} <= axes and node.kind == "map"
        if roles.chain is not None and index in in_operands:
            continue
        costly = node.kind in ("reduce", "dot", "stencil", "lookup") or (
            full_tile and index not in in_operands
        )
        if costly and not parallel <= axes:
            raise NotFusable("work would be repeated along a broadcast")
        if node.kind == "reduce" and space.inner not in space.axes_of[node.arguments[0]]:
            _expect_single_step(space)
        if node.kind == "gather" and roles.columns in node.index_access.axes:
            raise NotFusable("a gather's index changes along the tile's columns")
        if node.kind == "table" and roles.columns in axes:
            raise NotFusable("a table changes along the tile's columns")
        if node.kind == "lookup" and roles.rows in axes and roles.columns not in axes:
            raise NotFusable("a lookup's index is constant along the tile's columns")
    for store in space.stores:
        if not parallel <= store.access.axes or (store.node in in_operands):
            raise NotFusable("a result would be stored more than once")
    return roles


def _expect_single_step(space: Space) -> None:
    if space.inner is not None and space.extent(space.inner) != 1:
        raise NotFusable("an operand is constant along the summed axis")


def _widest(space: Space, axes: list[int], otherwise: int) -> int:
    return max(axes, key=lambda a: (sizes.nominal(space.extent(a)), a), default=otherwise)


def _single_axis(place: Access, otherwise: int) -> int:
    if len(place.terms) > 1 or any(stride != 1 for _, stride in place.terms):
        raise NotFusable("a view cuts across the pixels or channels of an image")
    return next(iter(place.axes), otherwise)


def _stencil_roles(space: Space) -> Roles:
    """A tile is a part of one line, with a row for each pixel."""
    sides = {
        (_single_axis(pixel, NO_ROWS), _single_axis(channel, NO_COLUMNS))
        for _, pixel, channel in (space.nodes[index].places for index in space.of_kind("stencil"))
    }
    rows, columns = sides.pop()
    if sides or columns == NO_COLUMNS or space.inner is not None:
        raise NotFusable("a stencil shares its kernel only with elementwise work on its pixels")
    outer = tuple(axis for axis in space.parallel_axes if axis not in (rows, columns))
    return Roles(rows, columns, outer)


def _vector_roles(space: Space) -> Roles:
    accesses = [node.access for node in space.nodes if node.reads]
    accesses += [store.access for store in space.stores]
    if _reduces_an_outer_product(space, accesses):
        # Each access is then a single row or column of the tile, which loads well either way.
        accesses = [access for access in accesses if space.inner in access.axes]

    def contiguous_elements(axis: int) -> int:
        volumes = (
            sizes.nominal(sizes.product(space.extents[a] for a in access.axes))
            for access in accesses
            if access.stride(axis) == 1
        )
        return sum(volumes)

    def is_wide(axis: int) -> bool:
        return sizes.nominal(space.extents[axis]) >= _MANY_ROWS

    inner = space.inner
    barred = {axis for x in (*space.nodes, *space.stores) for axis in x.index_access.axes}
    barred.update(axis for table in space.of_kind("table") for axis in space.axes_of[table])
    if inner is not None and _has_many_short_rows(space, space.extents[inner], barred):
        barred.add(inner)
    axes = space.parallel_axes + ([] if inner is None else [inner])
    columns = max(
        (axis for axis in axes if axis not in barred),
        key=lambda axis: (contiguous_elements(axis), is_wide(axis), axis),
        default=NO_COLUMNS,
    )
    others = [axis for axis in axes if axis != columns]
    if columns == NO_COLUMNS and space.of_kind("lookup") and inner is None:
        return Roles(NO_ROWS, NO_COLUMNS, tuple(others))
    if inner is not None and inner != columns:
        rows = inner
    else:
        across = [a for a in others if any(_is_transposed(x, a, columns) for x in accesses)]
        # Rows that share their index are gathered in one transfer.
        together = [
            a for a in others if a not in barred and sizes.nominal(space.extents[a]) >= _FEW_ROWS
        ]
        rows = _widest(
            space, across or (together if space.of_kind("gather") else []) or others, NO_ROWS
        )
    is_indexed = any(part.index_source >= 0 for part in (*space.nodes, *space.stores))
    if not is_indexed and not space.of_kind("table"):
        rows, columns = _unless_far_worse(space, rows, columns)
    return Roles(rows, columns, tuple(axis for axis in axes if axis not in (rows, columns)))


def _unless_far_worse(space: Space, rows: int, columns: int) -> tuple[int, int]:
    """These axes, unless another pair needs far fewer transfers."""
    axes = space.parallel_axes + ([] if space.inner is None else [space.inner])
    if len(axes) <= 2:
        return rows, columns
    names = {name for extent in space.extents for name in sizes.dimensions_of(extent)}
    dimensions = dict.fromkeys(names, sizes.NOMINAL_DIMENSION)

    def effort(pair: tuple[int, int]) -> float:
        return TileCounts(space, *pair, dimensions).effort()

    pairs = (pair for pair in permutations(axes, 2) if space.inner in (None, *pair))
    best = min(pairs, key=effort)
    return best if _FAR_WORSE * effort(best) < effort((rows, columns)) else (rows, columns)


def _reduces_an_outer_product(space: Space, accesses: list[Access]) -> bool:
    """Whether a long axis is reduced, and no tensor in memory spans all the axes."""
    if space.inner is None or sizes.nominal(space.extent(space.inner)) < _MANY_ROWS:
        return False
    everywhere = {space.inner, *space.parallel_axes}
    return not space.of_kind("gather") and not any(everywhere <= x.axes for x in accesses)


def _has_many_short_rows(space: Space, length: Size, barred: set[int]) -> bool:
    """A reduction fills a repeat with one row at best. Transposed, 64 rows share each repeat."""
    return (
        isinstance(length, int)
        and length <= _SHORT_ROW
        and not barred
        and any(sizes.nominal(space.extents[axis]) >= _MANY_ROWS for axis in space.parallel_axes)
    )


def _is_transposed(access: Access, rows: int, columns: int) -> bool:
    return access.stride(rows) == 1 and access.stride(columns) not in (0, 1)


def _cube_roles(space: Space, dot: int) -> Roles:
    if space.of_kind("reduce"):
        raise NotFusable("a kernel with a matmul has no reduction")
    operands = space.nodes[dot].arguments
    left, right = ([a for a in space.parallel_axes if a in space.axes_of[n]] for n in operands)
    left, right = [a for a in left if a not in right], [a for a in right if a not in left]
    store = space.stores[0].access
    patches = [space.nodes[index] for index in space.of_kind("patches")]
    if right and not patches and any(store.stride(axis) == 1 for axis in left):
        # The result is stored transposed, so compute its transpose.
        left, right, operands = right, left, operands[::-1]
    columns = next((axis for axis in right if store.stride(axis) == 1), NO_COLUMNS)
    if right and columns == NO_COLUMNS:
        raise NotFusable("the result's rows would not be contiguous")
    rows = _pixel_axis(space, patches[0]) if patches else _widest(space, left, NO_ROWS)
    assert space.inner is not None
    siblings = _siblings(space, operands, rows, columns)
    for operand, axis in (
        *zip(operands, (rows, columns), strict=True),
        *((right, columns) for _, right in siblings),
    ):
        node = space.nodes[operand]
        if space.inner not in space.axes_of[operand]:
            _expect_single_step(space)
        if node.kind == "load":
            _expect_loadable(space, dot, operand, (axis, space.inner))
        elif node.kind == "patches":
            _expect_cube_type(space, dot, operand)
        elif any(space.nodes[n].kind == "gather" for n in space.needed_for([operand])):
            raise NotFusable("a gather cannot feed a matmul")
    outer = tuple(axis for axis in space.parallel_axes if axis not in (rows, columns))
    if space.group is not None:
        _expect_runs_along(space, rows, outer)
    return Roles(rows, columns, outer, operands, siblings)


def _pixel_axis(space: Space, patches: Node) -> int:
    (pixel,) = patches.places
    axis = _single_axis(pixel, NO_ROWS)
    down, across = patches.window
    if pixel.offset != 0 or space.extent(axis) != down.places * across.places:
        raise NotFusable("a convolution computes whole images")
    return axis


def _expect_runs_along(space: Space, rows: int, outer: tuple[int, ...]) -> None:
    first, *others = (space.nodes[dot] for dot in space.of_kind("dot"))
    if outer or first.index_access.axes != frozenset([rows]) - {NO_ROWS}:
        raise NotFusable("the runs of a grouped matmul must be the rows of its tiles")
    if any((x.index_source, x.sizes) != (first.index_source, first.sizes) for x in others):
        raise NotFusable("the grouped matmuls have different runs")


def _expect_loadable(space: Space, product: int, operand: int, axes: tuple[int, int]) -> None:
    node = space.nodes[operand]
    if not any(node.access.stride(axis) == 1 or space.extent(axis) == 1 for axis in axes):
        raise NotFusable("an operand is contiguous along neither of its axes")
    _expect_cube_type(space, product, operand)


def _expect_cube_type(space: Space, product: int, operand: int) -> None:
    node = space.nodes[operand]
    is_byte_cache = node.kind == "pages" and node.element is Element.I8
    if node.element is not Element(space.nodes[product].function) and not is_byte_cache:
        raise NotFusable("an operand is stored in another type")


def _siblings(
    space: Space, operands: tuple[int, ...], rows: int, columns: int
) -> tuple[tuple[int, int], ...]:
    """A second matmul shares a kernel if it shares the left operand, as a gated MLP's does."""
    first, *others = space.of_kind("dot")
    if not others:
        return ()
    second = space.nodes[others[0]]
    (left, right) = operands
    own = [argument for argument in second.arguments if argument != left]
    if (
        len(others) > 1
        or len(own) != 1
        or second.function != space.nodes[first].function
        or space.axes_of[own[0]] != space.axes_of[right]
        or any(space.nodes[operand].kind != "load" for operand in (left, right, own[0]))
    ):
        raise NotFusable("the matmuls do not share their left operand")
    return ((others[0], own[0]),)


def _chain_roles(space: Space, chain: Chain) -> Roles:
    assert space.inner is not None
    assert space.depth is not None
    for product, operand, axes in (
        (chain.scores, chain.query, (chain.rows, space.depth)),
        (chain.scores, chain.key, (space.inner, space.depth)),
        (chain.product, chain.value, (space.inner, chain.columns)),
    ):
        _expect_loadable(space, product, operand, axes)
    tiled = chain.rows, chain.stack, chain.columns
    outer = tuple(axis for axis in space.parallel_axes if axis not in tiled)
    return Roles(
        chain.rows, chain.columns, outer, space.nodes[chain.product].arguments, chain=chain
    )


def tile_extents(space: Space, roles: Roles) -> tuple[Size, ...]:
    """What each side of a schedule's tile is a part of."""
    rows = space.extent(roles.rows)
    if space.kind == "vector":
        return rows, space.extent(roles.columns)
    assert space.inner is not None
    if roles.chain is None:
        return rows, space.extent(roles.columns), space.extent(space.inner)
    queries = space.extent(roles.chain.rows) * space.extent(roles.chain.stack)
    return queries, space.extent(space.inner)
