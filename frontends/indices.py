"""Works out which values an input may have, so that seeded inputs give valid and typical indices.

An input that is itself a slot, a block table or a length gets its limit from that use, in terms of
the named sizes. For every other way to an index, the inputs start from single values that are
valid, and their ranges grow for as long as interval arithmetic shows all indices to stay valid.
"""

import math
from bisect import bisect_left
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from xdsl.ir import Block, BlockArgument, Operation, SSAValue

from ..dialects import graph
from ..dialects.common import sizes
from ..dialects.common.elements import Array, Element
from ..dialects.common.sizes import Size
from ..dialects.model import tensor_type
from ..dialects.model.interface import Port
from .intervals import Interval, constant_interval, interval_of, range_of, sources_of

_USUAL_FLOATS = Interval(-7, 7)
"""Where seeded standard normal values lie."""
_USUAL_INTEGERS = Interval(0, 1)
_LARGE_DIMENSION = 2**20
_WIDTH_BITS = 30
_NEAR_ZERO = range(-8, 9)
_INDEX_TYPES = (Element.I32, Element.I64)

_Ranges = dict[SSAValue, Interval]
"""The values that each input is seeded with."""


@dataclass(frozen=True)
class _Index:
    """A value that an operation uses as an index."""

    value: SSAValue
    limit: Size
    minimum: Size
    example: str | None = None


def with_valid_range(
    port: Port, argument: SSAValue, weights: Mapping[str, Array] | None = None
) -> Port:
    """`port` with the limit that its uses as an index call for. A limit that it has stays."""
    if port.limit is not None or port.default is not None:
        return port
    assert isinstance(argument, BlockArgument)
    indices = [index for op in argument.block.walk() for index in _indices_of(op)]
    dependent: set[SSAValue] = {argument}
    for value in _ancestors([index.value for index in indices]):
        if not dependent.isdisjoint(sources_of(value)):
            dependent.add(value)
    own = [index for index in indices if index.value in dependent]
    if not own:
        return port
    example = port.example or next((index.example for index in own if index.example), None)

    if example is not None and all(_is_view_of(index.value, argument) for index in own):
        limit = own[0].limit
        for index in own[1:]:
            limit = sizes.minimum(limit, index.limit)
        return port if limit == 0 else replace(port, limit=limit, example=example)

    # Other inputs matter only if they meet this one on the way to an index.
    partners = set(_ancestors([index.value for index in own])) & set(argument.block.args)
    if partners == {argument}:
        indices = own
    found = _Search(argument.block, indices, weights or {}).ranges().get(argument)
    if found is None:
        return port
    return replace(port, minimum=int(found.low), limit=int(found.high) + 1, example=example)


def _indices_of(op: Operation) -> Iterator[_Index]:
    if isinstance(op, graph.GatherOp):
        size = op.input_type().shape[op.along]
        yield _Index(op.indices, size, 0 - size)
    elif isinstance(op, graph.LookupOp):
        size = op.input_type().shape[-1]
        yield _Index(op.indices, size, 0 - size)
    elif isinstance(op, graph.ScatterOp):
        yield _Index(op.slots, op.slot_count, -1, "distinct")
    elif isinstance(op, graph.PagesOp | graph.PagedAttentionOp):
        cache, table, lengths = op.operands[-3:]
        blocks, block_tokens = tensor_type(cache).shape[:2]
        entries = tensor_type(table).shape[1]
        yield _Index(table, blocks, 0, "distinct")
        yield _Index(lengths, entries * block_tokens + 1, 0, "largest")


def _is_view_of(value: SSAValue, argument: SSAValue) -> bool:
    while value is not argument:
        op = value.owner
        only_moves = isinstance(op, Block | graph.FusionOp | graph.ViewOp | graph.CastOp)
        sources = sources_of(value)
        if not only_moves or not sources or tensor_type(sources[0]).element not in _INDEX_TYPES:
            return False
        value = sources[0]
    return True


def _ancestors(values: Sequence[SSAValue]) -> dict[SSAValue, None]:
    """`values` and all that their intervals depend on, each after its own sources."""
    ordered: dict[SSAValue, None] = {}
    pending = list(values)
    while pending:
        missing = [source for source in sources_of(pending[-1]) if source not in ordered]
        if missing:
            pending += missing
        else:
            ordered[pending.pop()] = None
    return ordered


class _Search:
    """Named sizes are tried at their smallest, at their nominal and at a large value."""

    def __init__(self, block: Block, indices: Sequence[_Index], weights: Mapping[str, Array]):
        self.indices = indices
        self.values = list(_ancestors([index.value for index in indices]))
        self.inputs: list[SSAValue] = [x for x in block.args if x in self.values]
        self.constants = {
            value: interval
            for value in self.values
            if (interval := constant_interval(value, weights)) is not None
        }
        extents = {index.limit for index in indices}
        counts: set[Size] = set()
        for value in self.values:
            op = value.owner
            tensors = [value, *op.operands] if isinstance(op, graph.GraphOp) else [value]
            extents.update(size for tensor in tensors for size in tensor_type(tensor).shape)
            if isinstance(op, graph.SizeOp):
                counts.update(op.expression.data)
        names = {name for size in extents | counts for name in sizes.dimensions_of(size)}
        self.samples = _dimension_samples(sorted(names), extents)

    def ranges(self) -> _Ranges:
        """The ranges of the inputs that cannot be seeded as usual."""
        ranges = self._starting_point()
        allowed = self._allowed(ranges)

        def try_range(argument: SSAValue, interval: Interval) -> bool:
            if not range_of(tensor_type(argument).element).contains(interval):
                return False
            trial = {**ranges, argument: interval}
            for dimensions, bounds in zip(self.samples, allowed, strict=True):
                if not all(map(Interval.contains, bounds, self._reached(trial, dimensions))):
                    return False
            ranges[argument] = interval
            return True

        def try_wider(argument: SSAValue, step: int) -> bool:
            low, high = ranges[argument]
            return try_range(argument, Interval(low, high + step))

        # Every input gets a second value before any gets more, so that a mask is not all zeros.
        growing = [argument for argument in self.inputs if try_wider(argument, 1)]
        for argument in self.inputs:
            if tensor_type(argument).element.is_float and try_range(argument, _USUAL_FLOATS):
                growing = [other for other in growing if other is not argument]
        for bit in reversed(range(_WIDTH_BITS + 1)):
            for argument in growing:
                try_wider(argument, 2**bit)
        return {x: interval for x, interval in ranges.items() if not _is_free(x, interval)}

    def _reached(self, ranges: _Ranges, dimensions: Mapping[str, int]) -> list[Interval]:
        """The interval of each index."""
        known = {**self.constants, **ranges}
        for value in self.values:
            if value not in known:
                sources = [known[source] for source in sources_of(value)]
                known[value] = interval_of(value, sources, dimensions)
        return [known[index.value] for index in self.indices]

    def _valid(self, dimensions: Mapping[str, int]) -> list[Interval]:
        return [
            Interval(sizes.evaluate(x.minimum, dimensions), sizes.evaluate(x.limit, dimensions) - 1)
            for x in self.indices
        ]

    def _failures(self, ranges: _Ranges) -> int:
        """How many indices are known to reach outside their axes at the smallest sizes."""
        dimensions = self.samples[0]
        pairs = zip(self._valid(dimensions), self._reached(ranges, dimensions), strict=True)
        return sum(not valid.contains(reached) for valid, reached in pairs)

    def _starting_point(self) -> _Ranges:
        """Zeros, or else small numbers or the graph's own constants, which undo an offset."""
        ranges: _Ranges = dict.fromkeys(self.inputs, Interval(0, 0))
        ends = {end for interval in self.constants.values() for end in interval}
        offsets = {sign * int(end) for end in ends if math.isfinite(end) for sign in (1, -1)}
        candidates = sorted({*_NEAR_ZERO, *offsets}, key=lambda number: (abs(number), number < 0))
        failures = self._failures(ranges)
        for argument in self.inputs:
            whole = range_of(tensor_type(argument).element)
            for number in candidates:
                trial = {**ranges, argument: Interval(number, number)}
                if failures and whole.contains(trial[argument]):
                    count = self._failures(trial)
                    if count < failures:
                        ranges = trial
                        failures = count
        return ranges

    def _allowed(self, start: _Ranges) -> list[list[Interval]]:
        """For each sample, the interval that each index must stay in.

        An index that is outside its axis already is so for the sizes' sake, or its interval is too
        coarse. It may then get no worse.
        """
        allowed: list[list[Interval]] = []
        for dimensions in self.samples:
            reached = self._reached(start, dimensions)
            allowed.append(list(map(Interval.joined, self._valid(dimensions), reached)))
        if len(self.samples) > 1:
            # Positions that count a mask's ones outgrow their table at some length, whatever the
            # model. That is no reason to seed the mask with zeros.
            large = self.samples[-1]
            with_ones = {x: Interval(low, high + 1) for x, (low, high) in start.items()}
            columns = (
                self._valid(large),
                self._reached(start, large),
                self._reached(with_ones, large),
            )
            for number, (valid, at_start, counted) in enumerate(zip(*columns, strict=True)):
                if valid.contains(at_start):
                    allowed[-1][number] = valid.joined(counted)
        return allowed


def _is_free(argument: SSAValue, interval: Interval) -> bool:
    """Whether no index limits this input, so that the usual seeded values do."""
    element = tensor_type(argument).element
    if element.is_float:
        return interval == _USUAL_FLOATS
    is_unlimited = interval.high >= min(range_of(element).high, 2**_WIDTH_BITS)
    return is_unlimited and interval.contains(_USUAL_INTEGERS)


def _dimension_samples(names: Sequence[str], extents: Collection[Size]) -> list[dict[str, int]]:
    """The smallest dimensions that leave no axis empty, then nominal ones, then large ones."""
    named = [size for size in extents if not isinstance(size, int)]

    def leaves_none_empty(dimensions: Mapping[str, int]) -> bool:
        return all(sizes.evaluate(size, dimensions) > 0 for size in named)

    large = dict.fromkeys(names, _LARGE_DIMENSION)
    smallest = dict(large)
    for name in names:
        first = bisect_left(
            range(1, _LARGE_DIMENSION),
            True,
            key=lambda size, name=name: leaves_none_empty({**smallest, name: size}),
        )
        smallest[name] = first + 1 if first + 1 < _LARGE_DIMENSION else 1
    nominal = {name: max(n, sizes.NOMINAL_DIMENSION) for name, n in smallest.items()}
    return [smallest, nominal, large] if names else [smallest]
