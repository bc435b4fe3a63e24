"""Takes the masks that are lines in the plane of queries and keys out of attention's scores."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace

from ...dialects.common import sizes
from ...dialects.common.elements import Element
from ...dialects.common.sizes import Size
from .space import Space

VANISHING = 60000.0
"""A mask this far below another hides its key if the scores are moderate, as f16's lowest does."""
_STEEPEST = 4096


@dataclass(frozen=True)
class Linear:
    """A constant, plus multiples of the positions along axes and of the values of loads."""

    constant: Size = 0
    axes: Mapping[int, Size] = field(default_factory=dict[int, Size])
    loads: Mapping[int, Size] = field(default_factory=dict[int, Size])

    def __add__(self, other: Linear) -> Linear:
        def merged(a: Mapping[int, Size], b: Mapping[int, Size]) -> dict[int, Size]:
            sums = {key: a.get(key, 0) + b.get(key, 0) for key in {**a, **b}}
            return {key: value for key, value in sums.items() if value != 0}

        constant = self.constant + other.constant
        return Linear(constant, merged(self.axes, other.axes), merged(self.loads, other.loads))

    def __mul__(self, factor: int) -> Linear:
        def scaled(terms: Mapping[int, Size]) -> dict[int, Size]:
            return {key: value * factor for key, value in terms.items() if factor}

        return Linear(self.constant * factor, scaled(self.axes), scaled(self.loads))

    def __sub__(self, other: Linear) -> Linear:
        return self + other * -1

    def is_never_negative(self, space: Space) -> bool:
        lowest = self.constant
        for axis, step in self.axes.items():
            lowest = lowest + sizes.minimum(step * (space.extents[axis] - 1), 0)
        return not self.loads and sizes.surely_at_most(0, lowest)


@dataclass(frozen=True)
class Cut:
    """The node is `kept` where none of `limits` is negative, and `fill` elsewhere.

    Cutting a tile along a line is far cheaper than comparing positions. A condition has no `kept`,
    and is 1 there.
    """

    node: int
    kept: int | None
    limits: tuple[Linear, ...]
    fill: float


@dataclass(frozen=True)
class Masked:
    """The sum of the nodes `terms`, but for keys at which any of `limits` is negative."""

    terms: tuple[int, ...]
    limits: tuple[Linear, ...] = ()
    hints: tuple[int, ...] = ()
    """`skip` nodes."""
    assumed: tuple[tuple[int, bool], ...] = ()
    """Comparisons that the terms still use, with their values wherever the limits hold."""
    promised: tuple[Linear, ...] = ()
    """Limits that the terms still apply. The keys beyond them vanish while the hints hold."""
    cuts: tuple[Cut, ...] = ()
    """In the order of their nodes."""

    def __add__(self, other: Masked) -> Masked:
        return Masked(
            self.terms + other.terms,
            self.limits + other.limits,
            self.hints + other.hints,
            self.assumed + other.assumed,
        )

    @property
    def lines(self) -> list[Linear]:
        """Every limit that the kernel must locate in its tiles."""
        of_cuts = [limit for cut in self.cuts for limit in cut.limits]
        return [*self.limits, *self.promised, *of_cuts]

    def needed(self, space: Space, gates: Collection[int], scores: int) -> list[int]:
        """The nodes to compute for a tile of `scores`, in order."""
        known = {scores, *(node for node, _ in self.assumed)}
        roots = [*self.terms, *gates, *(cut.kept for cut in self.cuts if cut.kept is not None)]
        nodes = space.needed_for(roots, known.union(cut.node for cut in self.cuts))
        return [node for node in nodes if node not in known]


@dataclass(frozen=True)
class MaskFinder:
    space: Space
    tiled: Collection[int]
    """The axes of a tile of scores. A limit may not load values that change along them."""

    def in_scores(self, node: int) -> Masked:
        """For a softmax. Only a selection of -inf hides a key whatever its score is.

        A mask that is added, or finite, hides it if the scores are moderate, as a hint promises.
        """
        # Past a sequence's length there is no key to take a score of.
        is_paged = bool(self.space.of_kind("pages"))
        exact = self._peel(node, -math.inf, is_exact=not is_paged)
        if not exact.hints:
            return self._with_cuts(exact)
        loose = self._peel(node, -VANISHING, is_exact=False)
        if not (self._is_unbiased(loose.terms) and self._keeps_a_key(loose.limits)):
            loose = self._peel(node, -math.inf, is_exact=False)
        promised = tuple(limit for limit in loose.limits if limit not in exact.limits)
        return self._with_cuts(replace(exact, promised=promised))

    def in_weights(self, node: int) -> Masked:
        """For weights that no softmax follows, where 0 masks."""
        return self._selection(node, 0.0, is_exact=True) or Masked((node,))

    def _with_cuts(self, masked: Masked) -> Masked:
        known = {*self.space.of_kind("scores"), *(node for node, _ in masked.assumed)}
        needed = set(masked.terms)
        cuts: list[Cut] = []
        for index in reversed(range(len(self.space.nodes))):
            if index not in needed or index in known:
                continue
            cut = self._cut(index)
            if cut is None:
                needed.update(self.space.nodes[index].arguments)
                continue
            cuts.insert(0, cut)
            if cut.kept is not None:
                needed.add(cut.kept)
        return replace(masked, cuts=tuple(cuts))

    def _cut(self, index: int) -> Cut | None:
        node = self.space.nodes[index]
        if node.element is Element.BOOL:
            found = self._condition(index, True)
            return Cut(index, None, found.limits, 0.0) if found.limits and not found.terms else None
        for found, kept, fill in self._choices(index) if node.element.is_float else ():
            if found.limits and not found.terms:
                return Cut(index, kept, found.limits, fill)
        return None

    def _is_unbiased(self, terms: Collection[int]) -> bool:
        """Whether they are the scores alone, with nothing that could outweigh a finite mask."""
        needed = self.space.needed_for(terms, self.space.of_kind("scores"))
        nodes = [self.space.nodes[index] for index in needed]
        return len(terms) == 1 and not any(node.reads or node.kind == "iota" for node in nodes)

    def _may_be_nan(self, index: int) -> bool:
        """Whether it depends on floats in memory, whose NaN would survive a sum with -inf."""
        nodes = [self.space.nodes[needed] for needed in self.space.needed_for([index])]
        return any(node.reads and node.element.is_float for node in nodes)

    def _keeps_a_key(self, limits: Collection[Linear]) -> bool:
        inner = self.space.inner
        assert inner is not None
        key = Linear(0, {inner: 1})
        every = [*limits, key, Linear(self.space.extents[inner] - 1) - key]
        lower, upper = ([x for x in every if x.axes[inner] == sign] for sign in (1, -1))
        return all((a + b).is_never_negative(self.space) for a in lower for b in upper)

    def _peel(self, index: int, masked: float, is_exact: bool) -> Masked:
        """Selections of `masked` or less become limits. If `is_exact`, no NaN is lost that way."""
        node = self.space.nodes[index]
        if node.kind == "skip":
            hints = (index,) if node.source >= 0 else ()
            return self._peel(node.arguments[0], masked, is_exact) + Masked((), hints=hints)
        if node.constant == 0:
            return Masked(())
        if node.applies("add"):
            total = Masked(())
            for term, other in (node.arguments, node.arguments[::-1]):
                if is_exact and self._may_be_nan(other):
                    total += Masked((term,))
                else:
                    total += self._peel(term, masked, is_exact)
        elif self._widens(index):
            total = self._peel(node.arguments[0], masked, is_exact)
        else:
            return self._selection(index, masked, is_exact) or Masked((index,))
        return total if total.limits or total.hints else Masked((index,))

    def _widens(self, index: int) -> bool:
        node = self.space.nodes[index]
        is_cast = node.kind == "cast" and node.element is Element.F32
        return is_cast and self.space.nodes[node.arguments[0]].element.is_float

    def _choices(self, index: int) -> Iterator[tuple[Masked, int, float]]:
        """For each constant branch of a `where`: the condition, the other node, and the number."""
        node = self.space.nodes[index]
        if not node.applies("where"):
            return
        condition, if_true, if_false = node.arguments
        for holds, kept, other in ((True, if_true, if_false), (False, if_false, if_true)):
            fill = self.space.nodes[other].constant
            if fill is not None:
                yield self._condition(condition, holds), kept, fill

    def _selection(self, index: int, masked: float, is_exact: bool) -> Masked | None:
        """For a node that chooses between another and a masking number."""
        for found, kept, fill in self._choices(index):
            if not (fill <= masked if masked else fill == 0):
                continue
            inner = self._peel(kept, masked, is_exact) if masked else Masked((kept,))
            if found.terms:
                return replace(found + inner, terms=(index,))
            return replace(found, assumed=()) + inner
        return None

    def _condition(self, index: int, holds: bool) -> Masked:
        """Its terms are the parts of the condition that are no limits."""
        nodes = self.space.nodes
        node = self.space.nodes[index]
        if node.constant is not None and bool(node.constant) == holds:
            return Masked(())
        if node.applies("min" if holds else "max"):
            return sum((self._condition(x, holds) for x in node.arguments), Masked(()))
        if node.applies("equal"):
            tested, against = (nodes[argument] for argument in node.arguments)
            if tested.element is Element.BOOL and against.constant is not None:
                return self._condition(node.arguments[0], holds == bool(against.constant))
        if node.applies("less", "less_equal"):
            low, high = map(self._linear, node.arguments)
            if low is not None and high is not None:
                slack = high - low - Linear(int(node.function == "less"))
                slack = slack if holds else Linear(-1) - slack
                steps = [slack.axes.get(axis, 0) for axis in self.tiled]
                if slack.axes.get(self.space.inner or 0) in (1, -1) and all(
                    isinstance(step, int) and abs(step) <= _STEEPEST for step in steps
                ):
                    return Masked((), (slack,), assumed=((index, holds),))
        return Masked((index,))

    def _linear(self, index: int) -> Linear | None:
        node = self.space.nodes[index]
        if node.element not in (Element.I32, Element.I64):
            return None
        if node.constant is not None:
            return Linear(int(node.constant))
        if node.kind == "size":
            return Linear(node.sizes[0])
        if node.kind == "iota":
            return Linear(node.access.offset, dict(node.access.terms))
        if node.kind == "load":
            return Linear(loads={index: 1}) if node.access.axes.isdisjoint(self.tiled) else None
        if not (node.kind == "cast" or node.applies("add", "sub", "neg", "mul")):
            return None
        parts = [part for part in map(self._linear, node.arguments) if part is not None]
        if len(parts) < len(node.arguments):
            return None
        if not node.applies("mul"):
            sign = -1 if node.applies("sub", "neg") else 1
            return sum(parts[:-1], parts[-1] * sign)
        for part, factor in (parts, parts[::-1]):
            if not (factor.axes or factor.loads) and isinstance(factor.constant, int):
                return part * factor.constant
        return None
