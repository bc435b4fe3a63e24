"""Takes the masks that are lines in the plane of queries and keys out of attention's scores."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

from ...dialects import sizes
from ...dialects.elements import Element
from ...dialects.sizes import Size
from .space import Space

VANISHING = 60000.0
"""A key whose mask is this far below another's counts as masked out, as with f16's lowest."""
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
class Masked:
    """The sum of the nodes `terms`, but for keys at which any of `limits` is negative."""

    terms: tuple[int, ...]
    limits: tuple[Linear, ...] = ()
    hints: tuple[int, ...] = ()
    """`skip` nodes."""
    assumed: tuple[tuple[int, bool], ...] = ()
    """Comparisons that the terms still use, with their values wherever the limits hold."""

    def __add__(self, other: Masked) -> Masked:
        return Masked(
            self.terms + other.terms,
            self.limits + other.limits,
            self.hints + other.hints,
            self.assumed + other.assumed,
        )


@dataclass(frozen=True)
class MaskFinder:
    space: Space
    tiled: Collection[int]
    """The axes of a tile of scores. A limit may not load values that change along them."""

    def in_scores(self, node: int) -> Masked:
        """For a softmax, where -inf masks. So does a huge number, unless it can cover a row."""
        loose = self._peel(node, -VANISHING)
        nodes = self.space.needed_for(loose.terms, self.space.of_kind("scores"))
        if not any(self.space.nodes[n].reads for n in nodes) and self._keeps_a_key(loose.limits):
            return loose
        return self._peel(node, -math.inf)

    def in_weights(self, node: int) -> Masked:
        """For weights that no softmax follows, where 0 masks."""
        return self._selection(node, 0.0) or Masked((node,))

    def _keeps_a_key(self, limits: Collection[Linear]) -> bool:
        inner = self.space.inner
        assert inner is not None
        key = Linear(0, {inner: 1})
        every = [*limits, key, Linear(self.space.extents[inner] - 1) - key]
        lower, upper = ([x for x in every if x.axes[inner] == sign] for sign in (1, -1))
        return all((a + b).is_never_negative(self.space) for a in lower for b in upper)

    def _peel(self, index: int, masked: float) -> Masked:
        nodes, node = self.space.nodes, self.space.nodes[index]
        if node.kind == "skip":
            hints = (index,) if node.source >= 0 else ()
            return self._peel(node.arguments[0], masked) + Masked((), hints=hints)
        if node.constant == 0:
            return Masked(())
        widens = node.kind == "cast" and node.element is Element.F32
        if node.applies("add") or (widens and nodes[node.arguments[0]].element.is_float):
            total = sum((self._peel(argument, masked) for argument in node.arguments), Masked(()))
            return total if total.limits or total.hints else Masked((index,))
        return self._selection(index, masked) or Masked((index,))

    def _selection(self, index: int, masked: float) -> Masked | None:
        """For a node that chooses between another and a masking number."""
        node = self.space.nodes[index]
        for holds in (True, False) if node.applies("where") else ():
            kept, other = node.arguments[1:] if holds else node.arguments[:0:-1]
            fill = self.space.nodes[other].constant
            if fill is None or not (fill <= masked if masked else fill == 0):
                continue
            found = self._condition(node.arguments[0], holds)
            inner = self._peel(kept, masked) if masked else Masked((kept,))
            if found.terms:
                return replace(found + inner, terms=(index,))
            return replace(found, assumed=()) + inner
        return None

    def _condition(self, index: int, holds: bool) -> Masked:
        """Its terms are the parts of the condition that are no limits."""
        nodes, node = self.space.nodes, self.space.nodes[index]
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
