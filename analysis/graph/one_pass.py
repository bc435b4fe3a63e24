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


@dataclass(frozen=True)
class Reduction:
    """The reduction `node`, alone or as the second of a pair."""

    node: int
    source: int
    """The node that it reduces, or that the first of its pair does."""
    pair: Powers | Squares | None = None

    @property
    def results(self) -> tuple[int, ...]:
        if self.pair is None:
            return (self.node,)
        first = self.pair.peak if isinstance(self.pair, Powers) else self.pair.total
        return first, self.node

    @property
    def state_count(self) -> int:
        """How many values for each row it carries from one part of the row to the next."""
        if self.pair is None:
            return 1
        return 2 if isinstance(self.pair, Powers) else 3


def reduction_passes(space: Space) -> list[list[Reduction]]:
    """The fewest passes over the reduced axis, each with the reductions that it computes."""
    pass_of: dict[int, int] = {}
    passes: list[list[Reduction]] = []
    for reduction in _paired_reductions(space):
        needed = space.of_kind("reduce", space.needed_for([reduction.source]))
        number = max((pass_of[index] + 1 for index in needed), default=0)
        pass_of.update(dict.fromkeys(reduction.results, number))
        if number == len(passes):
            passes.append([])
        passes[number].append(reduction)
    return passes


def _paired_reductions(space: Space) -> list[Reduction]:
    by_first_node: dict[int, Reduction] = {}
    for index in space.of_kind("reduce"):
        node = space.nodes[index]
        (argument,) = node.arguments
        paired = None
        if node.function == "sum" and (powers := match_powers(space, argument)):
            paired = Reduction(index, powers.scores, powers)
        elif node.function == "sum" and (squares := match_squares(space, argument)):
            paired = Reduction(index, squares.values, squares)
        first = None if paired is None else by_first_node.get(paired.results[0])
        if paired is not None and first is not None and first.pair is None:
            by_first_node[first.node] = paired
        else:
            by_first_node[index] = Reduction(index, argument)
    return list(by_first_node.values())
