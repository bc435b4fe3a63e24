"""Traces equal groups of primitives once, since the layers of a model repeat them."""

from collections.abc import Hashable, Sequence

from xdsl.ir import Operation, SSAValue

from .indexing import NotFusable
from .space import Space
from .structure import signature, values_of, wiring
from .tracing import describe


class TracingCache:
    """No operation may change while it is in use. A space has its first group's locations."""

    def __init__(self) -> None:
        self._numbers: dict[Hashable, int] = {}
        """A small number for each signature with its types, since those take long to hash."""
        self._known: dict[Operation, tuple[int, tuple[SSAValue, ...]]] = {}
        """For each operation, that number and its values."""
        self._traced: dict[Hashable, tuple[tuple[Space, ...], list[int]] | str] = {}
        """The spaces and the positions of their sources, or why there are none."""

    def describe(
        self, members: Sequence[Operation], outputs: Sequence[SSAValue]
    ) -> tuple[tuple[Space, ...], list[SSAValue]]:
        """As `tracing.describe`. Equal groups are recognised if their members come in one order."""
        numbers: list[int] = []
        mentioned: list[SSAValue] = []
        for op in members:
            number, own_values = self._known.get(op) or self._learn(op)
            numbers.append(number)
            mentioned += own_values
        connections, values = wiring([*mentioned, *outputs])
        key = tuple(numbers), connections
        traced = self._traced.get(key)
        if traced is None:
            try:
                spaces, sources = describe(set(members), outputs)
                traced = spaces, list(map(values.index, sources))
            except NotFusable as reason:
                traced = str(reason)
            self._traced[key] = traced
        if isinstance(traced, str):
            raise NotFusable(traced)
        spaces, positions = traced
        return spaces, [values[position] for position in positions]

    def _learn(self, op: Operation) -> tuple[int, tuple[SSAValue, ...]]:
        values = values_of(op)
        typed = signature(op), *(value.type for value in values)
        self._known[op] = self._numbers.setdefault(typed, len(self._numbers)), values
        return self._known[op]
