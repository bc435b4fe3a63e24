"""Finds pairs of reductions that one pass can compute, although the second needs the first."""

from dataclasses import dataclass

from .space import Space


@dataclass(frozen=True)
class Powers:
    """The node `power` is exp(scores - shift), where `shift` follows from `peak`, their maximum.

    Sums of it can be taken against a running maximum, and rescaled when that grows.
    """

    power: int
    scores: int
    shift: int
    peak: int


@dataclass(frozen=True)
class Squares:
    """The node `square` is (values - centre)^2, where `centre` follows from `total`, their sum.

    Sums of it can be taken about each part's own mean, as in Welford's method.
    """

    square: int
    values: int
    centre: int
    total: int


def _difference(space: Space, node: int, kind: str) -> tuple[int, int, int] | None:
    """x, y and r, if the node is x - y, and y is the same along the row and needs r, a reduction
    of x, but no other that x does not need."""
    if not space.nodes[node].applies("sub"):
        return None
    x, y = space.nodes[node].arguments
    reductions = set(space.of_kind("reduce", space.needed_for([y]))) - set(space.needed_for([x]))
    if space.inner in space.axes_of[y] or len(reductions) != 1:
        return None
    reduction = space.nodes[found := reductions.pop()]
    return (x, y, found) if (reduction.function, reduction.arguments) == (kind, (x,)) else None


def match_powers(space: Space, index: int) -> Powers | None:
    node = space.nodes[index]
    found = _difference(space, node.arguments[0], "max") if node.applies("exp") else None
    return Powers(index, *found) if found else None


def match_squares(space: Space, index: int) -> Squares | None:
    node = space.nodes[index]
    is_square = node.applies("mul") and len(set(node.arguments)) == 1 and node.element.is_float
    found = _difference(space, node.arguments[0], "sum") if is_square else None
    return Squares(index, *found) if found else None
