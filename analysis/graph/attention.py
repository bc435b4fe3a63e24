"""Recognises two matmuls with row-wise work between them, which one kernel streams over the keys.

Nothing here is a fixed pattern. The scores may be any elementwise function of the first product,
and the weights any product of that, or of its shifted exponential, with other factors.
"""

from dataclasses import dataclass

from ...dialects.common import sizes
from ...dialects.common.elements import Element
from .indexing import NotFusable
from .masks import Linear, Masked, MaskFinder
from .one_pass import Powers, match_powers
from .space import NO_COLUMNS, NO_ROWS, NO_STACK, Node, Space

MAX_HEAD_SIZE = 576
"""Beyond this, a tile of queries would be too short to pay."""
_MANY_HEADS = 32


@dataclass(frozen=True)
class Weights:
    """`core` times the `gates`, and times or over each of the `factors`, which are one to a row."""

    core: int
    gates: tuple[int, ...] = ()
    factors: tuple[tuple[str, int], ...] = ()
    drops_nan: bool = False


@dataclass(frozen=True)
class Chain:
    """Nodes, then axes. A tile's rows run along `rows`, once for each of a few steps of `stack`."""

    scores: int
    product: int
    query: int
    key: int
    value: int
    weights: Weights
    powers: Powers | None
    totals: tuple[int, ...]
    """The sums of the weights' core."""
    masked: Masked
    """The argument of the exponential if there are `powers`, or else the core."""
    rows: int
    stack: int
    columns: int


def match_chain(space: Space) -> Chain:
    nodes = space.nodes
    axes_of = space.axes_of
    keys = space.inner
    depth = space.depth
    assert keys is not None
    assert depth is not None
    (scores,) = space.of_kind("scores")
    products = space.of_kind("dot")
    weighting, value = nodes[products[0]].arguments
    if nodes[value].kind == "cast" and _is_a_byte_cache(nodes[nodes[value].arguments[0]]):
        value = nodes[value].arguments[0]
    query, key = sorted(nodes[scores].arguments, key=lambda node: keys in axes_of[node])
    if len(products) > 1 or scores not in space.needed_for([weighting]):
        raise NotFusable("the first matmul does not give the left operand of the second")
    if nodes[query].kind != "load" or not {nodes[key].kind, nodes[value].kind} <= {"load", "pages"}:
        raise NotFusable("queries, keys and values are read from memory")
    if keys in axes_of[query] or keys not in axes_of[key] & axes_of[value]:
        raise NotFusable("the matmuls do not meet along the keys")
    if space.extents[depth] != 1 and depth not in axes_of[query] & axes_of[key]:
        raise NotFusable("an operand is constant along the summed axis")
    rows, stack, columns = _tiled_axes(space, query, key, value, weighting)
    for size in map(space.extent, (depth, columns)):
        if not isinstance(size, int) or not 0 < size <= MAX_HEAD_SIZE:
            raise NotFusable(f"a head's size must be fixed, and at most {MAX_HEAD_SIZE}")
    has_floats = all(nodes[n].element.is_float for n in (query, value))
    if not has_floats and not all(_is_a_byte_cache(nodes[n]) for n in (key, value)):
        raise NotFusable("attention takes floats, or two caches of i8")
    weights = _factorise(space, weighting)
    powers = match_powers(space, weights.core)
    finder = MaskFinder(space, (rows, stack, keys))
    masked = finder.in_scores(powers.scores) if powers else finder.in_weights(weights.core)
    reductions = [n for n in space.of_kind("reduce") if not powers or n != powers.peak]
    if any((nodes[n].function, nodes[n].arguments) != ("sum", (weights.core,)) for n in reductions):
        raise NotFusable("a reduction cannot be kept up while the keys pass")
    _check_streamed(space, [*masked.terms, *weights.gates], scores, rows)
    after = [*(node for _, node in weights.factors), *([powers.shift] if powers else [])]
    after += [store.node for store in space.stores]
    summed = [*space.of_kind("reduce"), *products]
    if any(keys in axes_of[node] for node in space.needed_for(after, summed)):
        raise NotFusable("the keys are needed again after they have passed")
    _check_pages(space, masked, {key: depth, value: columns})
    totals = tuple(reductions)
    return Chain(
        scores,
        products[0],
        query,
        key,
        value,
        weights,
        powers,
        totals,
        masked,
        rows,
        stack,
        columns,
    )


def _is_a_byte_cache(node: Node) -> bool:
    return node.kind == "pages" and node.element is Element.I8


def _tiled_axes(
    space: Space, query: int, key: int, value: int, weights: int
) -> tuple[int, int, int]:
    axes_of = space.axes_of
    parallel = space.parallel_axes
    columns = [axis for axis in parallel if axis not in axes_of[weights]]
    if len(columns) > 1:
        raise NotFusable("the weights would be computed more than once")
    sharing = [a for a in parallel if a in axes_of[query] - axes_of[key] - axes_of[value]]
    sharing.sort(
        key=lambda a: (not isinstance(space.extents[a], int), sizes.nominal(space.extents[a]))
    )
    rows = sharing.pop() if sharing else NO_ROWS
    if space.of_kind("pages") and not isinstance(space.extent(rows), int):
        # A paged cache mostly sees one query at a time. Enough heads fill a tile even then.
        many = (a for a in sharing if isinstance(n := space.extents[a], int) and n >= _MANY_HEADS)
        if (heads := next(many, None)) is not None:
            sharing.remove(heads)
            rows = heads
    fixed = [axis for axis in sharing if isinstance(space.extents[axis], int)]
    can_stack = fixed and space.nodes[query].access.stride(space.depth or 0) == 1
    return rows, fixed[-1] if can_stack else NO_STACK, columns[0] if columns else NO_COLUMNS


def _factorise(space: Space, index: int) -> Weights:
    nodes = space.nodes
    gates: list[int] = []
    factors: list[tuple[str, int]] = []
    drops_nan = False

    def reduces(node: int) -> bool:
        return bool(space.of_kind("reduce", space.needed_for([node])))

    while reduces(index):
        node = nodes[index]
        if node.kind == "cast" and node.element.is_float:
            index = node.arguments[0]
        elif (kept := _unless_nan(space, index)) is not None and not (factors or gates):
            index = kept
            drops_nan = True
        elif node.applies("mul", "div"):
            a, b = node.arguments
            if node.function == "mul" and (space.inner not in space.axes_of[a] or not reduces(a)):
                a, b = (a, b) if space.inner not in space.axes_of[b] else (b, a)
            if space.inner not in space.axes_of[b]:
                factors.append((node.function, b))
            elif node.function == "mul" and not drops_nan:
                gates.append(b)
            else:
                break
            index = a
        else:
            break
    return Weights(index, tuple(gates), tuple(factors), drops_nan)


def _unless_nan(space: Space, index: int) -> int | None:
    """x, if the node is x with zeros in the place of NaN."""
    nodes = space.nodes
    if not nodes[index].applies("where"):
        return None
    condition, kept, other = nodes[index].arguments
    while nodes[condition].applies("equal") and nodes[nodes[condition].arguments[1]].constant == 0:
        condition, kept, other = nodes[condition].arguments[0], other, kept
    is_number = nodes[condition].applies("equal") and nodes[condition].arguments == (kept, kept)
    return kept if is_number and nodes[other].constant == 0 else None


def _check_streamed(space: Space, roots: list[int], scores: int, rows: int) -> None:
    """Check the nodes that are computed for each tile of scores."""
    needed = space.needed_for(roots, [scores])
    everywhere = space.axes_of[scores]
    if scores not in needed or space.of_kind("reduce", needed):
        raise NotFusable("the weights are no function of the scores that one pass can sum")
    for index in needed:
        node = space.nodes[index]
        axes = space.axes_of[index]
        if node.kind in ("gather", "pages"):
            raise NotFusable("a gather cannot feed a matmul")
        if node.kind == "map" and {rows, space.inner} <= axes and not everywhere <= axes:
            below = space.needed_for([index])
            if not space.of_kind("iota", below):
                raise NotFusable("work would be repeated along a broadcast")


def _check_pages(space: Space, masked: Masked, contiguous: dict[int, int]) -> None:
    assert space.inner is not None
    for index in space.of_kind("pages"):
        node = space.nodes[index]
        if index not in contiguous or not (
            node.access.stride(contiguous[index]) == 1 or space.extent(contiguous[index]) == 1
        ):
            raise NotFusable("pages can only give whole keys or values")
        written = Linear(-1, {space.inner: -1}, {node.arguments[0]: 1})
        if not any((written - limit).is_never_negative(space) for limit in masked.limits):
            raise NotFusable("the tokens past a sequence's length must be masked with -inf")
