"""Builds structured IR whose scalar arithmetic is folded, shared and hoisted as it is written.

An `Int` is a Python integer or an `Index`, a run-time value with Python's operators. So one formula
serves for sizes known at compile time, where it leaves no IR, and for sizes known only at launch.
Each `Index` carries its range and a divisor, which is what removes the tails that cannot occur.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Generator, Hashable, Iterable, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import Any, TypeAlias, TypeVar, cast, overload

from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import IntegerAttr, LocationAttr, UnknownLoc, i1, i64
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from . import scalars
from .syntax import INDEX, Item


@dataclass(frozen=True, eq=False)
class Index:
    emitter: Emitter = field(repr=False)
    value: SSAValue
    depth: int
    low: float = -math.inf
    high: float = math.inf
    divisor: int = 1
    stop: Int | None = field(default=None, repr=False)
    """For a loop's counter, the end of the loop, which it stays below."""

    def __add__(self, other: Int) -> Int:
        return compute("addi", self, other)

    def __mul__(self, other: Int) -> Int:
        return compute("muli", self, other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __sub__(self, other: Int) -> Int:
        return compute("subi", self, other)

    def __rsub__(self, other: Int) -> Int:
        return compute("subi", other, self)

    def __floordiv__(self, other: Int) -> Int:
        return compute("floordivsi", self, other)

    def __rfloordiv__(self, other: Int) -> Int:
        return compute("floordivsi", other, self)

    def __mod__(self, other: Int) -> Int:
        return compute("remsi", self, other)

    def __rmod__(self, other: Int) -> Int:
        return compute("remsi", other, self)


Int: TypeAlias = int | Index
_Op = TypeVar("_Op", bound=Operation)
_T = TypeVar("_T")


def bounds(x: Int) -> tuple[float, float]:
    return (x, x) if isinstance(x, int) else (x.low, x.high)


def known(x: Int) -> int:
    """For a formula whose inputs were all numbers."""
    assert isinstance(x, int)
    return x


def divisor(x: Int) -> int:
    return abs(x) if isinstance(x, int) else x.divisor


def item(x: Int) -> Item:
    return x if isinstance(x, int) else x.value


def minimum(first: Int, *others: Int) -> Int:
    for other in others:
        first = compute("minsi", first, other)
    return first


def maximum(first: Int, *others: Int) -> Int:
    for other in others:
        first = compute("maxsi", first, other)
    return first


@overload
def ceil_div(a: int, b: int) -> int: ...
@overload
def ceil_div(a: Int, b: Int) -> Int: ...
def ceil_div(a: Int, b: Int) -> Int:
    return compute("ceildivsi", a, b)


def round_up(a: Int, multiple: int) -> Int:
    return a if divisor(a) % multiple == 0 else ceil_div(a, multiple) * multiple


def aligned(size: int, multiple: int) -> int:
    return ceil_div(size, multiple) * multiple


def product(factors: Iterable[Int]) -> Int:
    result: Int = 1
    for factor in factors:
        result = result * factor
    return result


def evened(extent: int, largest: int) -> int:
    """The smallest step that cuts `extent` into as few parts as `largest` does."""
    return ceil_div(extent, ceil_div(extent, largest))


def compute(kind: str, a: Int, b: Int) -> Int:
    """`scalars.BINARY[kind]` of a and b."""
    if isinstance(a, int) and isinstance(b, int):
        return scalars.BINARY[kind](a, b)
    if isinstance(a, int) and kind in ("addi", "muli", "minsi", "maxsi"):
        a, b = b, a
    if (simple := _simplify(kind, a, b)) is not None:
        return simple
    low, high, multiple = result_facts(kind, a, b)
    if low == high:
        return int(low)
    emitter = a.emitter if isinstance(a, Index) else cast(Index, b).emitter
    return emitter.binary(kind, a, b, low, high, multiple)


def _simplify(kind: str, a: Int, b: Int) -> Int | None:
    (a_low, a_high) = bounds(a)
    (b_low, b_high) = bounds(b)
    if (b == 0 and kind in ("addi", "subi")) or (b == 1 and (kind == "muli" or "div" in kind)):
        return a
    if kind in ("minsi", "maxsi"):
        if a is b or a_high <= b_low:
            return a if kind == "minsi" else b
        if b_high <= a_low:
            return b if kind == "minsi" else a
    if kind == "remsi" and isinstance(b, int) and b and divisor(a) % b == 0:
        return 0
    if kind == "remsi" and a_low >= 0 and a_high < b_low:
        return a
    return 0 if kind == "subi" and a is b else None


def result_facts(kind: str, a: Int, b: Int) -> tuple[float, float, int]:
    """The lowest and the highest value of `compute(kind, a, b)`, and a divisor of it."""
    (a_low, a_high) = bounds(a)
    (b_low, b_high) = bounds(b)
    common = math.gcd(divisor(a), divisor(b))
    if kind == "addi":
        return a_low + b_low, a_high + b_high, common
    if kind == "subi":
        # What is left of a loop is at least 1. That spares kernels their code for empty tiles.
        is_remainder = isinstance(b, Index) and b.stop == a
        return max(a_low - b_high, 1 if is_remainder else -math.inf), a_high - b_low, common
    if kind == "muli":
        corners = [x * y if x and y else 0 for x in (a_low, a_high) for y in (b_low, b_high)]
        return min(corners), max(corners), divisor(a) * divisor(b)
    if kind in ("minsi", "maxsi"):
        pick = min if kind == "minsi" else max
        return pick(a_low, b_low), pick(a_high, b_high), common
    if kind in scalars.COMPARISONS:
        if a_high < b_low or b_high < a_low:
            answer = scalars.BINARY[kind](int(b_high < a_low), int(a_high < b_low))
            return answer, answer, 1
        return 0, 1, 1
    if kind == "andi" and (a_low >= 0 or b_low >= 0):
        highs = (high for low, high in (bounds(a), bounds(b)) if low >= 0)
        return 0, min(highs), 1
    if kind == "shrsi" and isinstance(b, int) and 0 <= b < 64:
        low = max(a_low, -(2**63))
        high = min(a_high, 2**63 - 1)
        return int(low) >> b, int(high) >> b, 1
    if kind == "remsi" and a_low >= 0 and b_low < 0:
        return 0, a_high, common
    if kind in scalars.DIVISIONS and a_low >= 0 and b_low >= 0:
        if kind == "remsi":
            return 0, min(a_high, max(b_high - 1, 0)), common
        whole = math.ceil if kind == "ceildivsi" else math.floor
        high = a_high if math.isinf(a_high) else whole(a_high / max(b_low, 1))
        return (0 if math.isinf(b_high) else whole(a_low / max(b_high, 1))), high, 1
    return -math.inf, math.inf, 1


@dataclass
class _Scope:
    insert: Callable[[Operation], object]
    known: dict[Hashable, Index] = field(default_factory=dict[Hashable, Index])
    remembered: dict[Hashable, Any] = field(default_factory=dict[Hashable, Any])


class Emitter:
    """Appends operations to the innermost open block. `insert` receives the outermost ones."""

    def __init__(self, insert: Callable[[Operation], object], location: LocationAttr | None = None):
        self.location: LocationAttr = location or UnknownLoc()
        self._scopes = [_Scope(insert)]

    @property
    def depth(self) -> int:
        return len(self._scopes) - 1

    def emit(self, op: _Op, depth: int = -1) -> _Op:
        op.location = self.location
        self._scopes[depth].insert(op)
        return op

    def index(
        self, value: SSAValue, low: float = -math.inf, high: float = math.inf, multiple: int = 1
    ) -> Index:
        """Adopt a value that is defined in the innermost open block."""
        return Index(self, value, self.depth, low, high, multiple)

    def shared(
        self,
        key: Hashable,
        depth: int,
        build: Callable[[], Operation],
        low: float = -math.inf,
        high: float = math.inf,
        multiple: int = 1,
    ) -> Index:
        """The one result of `build` for this key, emitted at `depth` the first time."""
        emitted = self._scopes[depth].known
        if key not in emitted:
            value = self.emit(build(), depth).results[0]
            emitted[key] = Index(self, value, depth, low, high, multiple)
        return emitted[key]

    def value(self, x: Int) -> SSAValue:
        if isinstance(x, Index):
            return x.value
        return self.shared(x, 0, lambda: _constant(x)).value

    def binary(self, kind: str, a: Int, b: Int, low: float, high: float, multiple: int) -> Index:
        def build() -> Operation:
            # Scalar arithmetic is most of a kernel, and `create` is far quicker than a constructor.
            operands = self.value(a), self.value(b)
            if kind in scalars.COMPARISONS:
                predicate = {"predicate": _predicate(kind)}
                return arith.CmpiOp.create(
                    operands=operands, result_types=[i1], properties=predicate
                )
            return _ARITH[kind].create(operands=operands, result_types=[operands[0].type])

        # A division by a run-time value may be guarded, so it stays where it was written.
        pinned = kind in scalars.DIVISIONS and bounds(b)[0] < 1
        depth = self.depth if pinned else _depth(a, b)
        return self.shared((kind, a, b), depth, build, low, high, multiple)

    def select(self, condition: Int, a: Int, b: Int) -> Int:
        if isinstance(condition, int) or a is b or (isinstance(a, int) and a == b):
            return a if condition else b
        return self.shared(
            ("select", condition, a, b),
            _depth(condition, a, b),
            lambda: arith.SelectOp.create(
                operands=[condition.value, self.value(a), self.value(b)],
                result_types=[self.value(a).type],
            ),
            min(bounds(a)[0], bounds(b)[0]),
            max(bounds(a)[1], bounds(b)[1]),
            math.gcd(divisor(a), divisor(b)),
        )

    @contextmanager
    def block(self, argument_types: Sequence[Attribute] = ()) -> Generator[Block]:
        """Open a block. The caller emits the operation that holds it, after it is closed."""
        block = Block(arg_types=argument_types)
        location = self.location
        self._scopes.append(_Scope(block.add_op))
        yield block
        self._scopes.pop()
        self.location = location

    @contextmanager
    def at_depth(self, depth: int) -> Generator[None]:
        """Emit ahead of the open blocks that lie deeper. The outermost has depth 0."""
        scopes = self._scopes
        self._scopes = self._scopes[: depth + 1]
        yield
        self._scopes = scopes

    def remembered(self, key: Hashable, depth: int, build: Callable[[], _T]) -> _T:
        """What `build` gives. It runs at `depth`, once for each key while that block is open."""
        results = self._scopes[depth].remembered
        if key not in results:
            location = self.location
            with self.at_depth(depth):
                results[key] = build()
            self.location = location
        return results[key]

    def counter(self, value: SSAValue, start: Int, stop: Int, step: Int) -> Index:
        high = bounds(stop)[1] - 1
        multiple = math.gcd(divisor(start), divisor(step))
        if multiple and math.isfinite(high):
            high -= high % multiple
        low = bounds(start)[0]
        return Index(self, value, self.depth, low, max(high, low), multiple or 1, stop)

    def carry(
        self,
        start: Int,
        stop: Int,
        step: Int,
        initial: Sequence[SSAValue],
        body: Callable[[Int, Sequence[SSAValue]], Sequence[SSAValue]],
    ) -> Sequence[SSAValue]:
        """An `scf.for` with loop-carried values, or just its body if it surely runs once."""
        if runs_once(start, stop, step):
            return body(start, initial)
        limits = [self.value(x) for x in (start, stop, step)]
        with self.block([INDEX, *(value.type for value in initial)]) as block:
            counter = self.counter(block.args[0], start, stop, step)
            self.emit(scf.YieldOp(*body(counter, block.args[1:])))
        return self.emit(scf.ForOp(limits[0], limits[1], limits[2], initial, block)).results

    def choose(
        self,
        condition: Int,
        then: Callable[[], Sequence[SSAValue]],
        otherwise: Callable[[], Sequence[SSAValue]],
    ) -> Sequence[SSAValue]:
        """An `scf.if` with results, or just one side if the condition is known."""
        if isinstance(condition, int):
            return then() if condition else otherwise()
        regions: list[Region] = []
        results: Sequence[SSAValue] = []
        for side in (then, otherwise):
            with self.block() as block:
                results = side()
                self.emit(scf.YieldOp(*results))
            regions.append(Region(block))
        types = [result.type for result in results]
        return self.emit(scf.IfOp(condition.value, types, regions[0], regions[1])).results

    @contextmanager
    def loop(self, start: Int, stop: Int, step: Int = 1) -> Generator[Int]:
        if runs_once(start, stop, step):
            yield start
            return
        limits = [self.value(x) for x in (start, stop, step)]
        with self.block([INDEX]) as block:
            yield self.counter(block.args[0], start, stop, step)
            self.emit(scf.YieldOp())
        if bounds(start)[0] < bounds(stop)[1]:
            self.emit(scf.ForOp(limits[0], limits[1], limits[2], [], block))
        else:
            block.drop_all_references()

    def branch(
        self,
        condition: Int,
        then: Callable[[], object],
        otherwise: Callable[[], object] | None = None,
    ) -> None:
        if isinstance(condition, int):
            if (taken := then if condition else otherwise) is not None:
                taken()
            return
        regions = [Region(), Region()]
        for region, body in zip(regions, (then, otherwise), strict=True):
            if body is not None:
                with self.block() as block:
                    body()
                    self.emit(scf.YieldOp())
                region.add_block(block)
        self.emit(scf.IfOp(condition.value, [], regions[0], regions[1]))


def _constant(number: int) -> Operation:
    op = arith.ConstantOp.create(result_types=[INDEX], properties={"value": _attribute(number)})
    op.result.name_hint = f"c{number}" if number >= 0 else f"minus{-number}"
    return op


@lru_cache(maxsize=4096)
def _attribute(number: int) -> Attribute:
    return IntegerAttr(number, INDEX)


@cache
def _predicate(kind: str) -> Attribute:
    return IntegerAttr(arith.CMPI_COMPARISON_OPERATIONS.index(kind), i64)


def runs_once(start: Int, stop: Int, step: Int) -> bool:
    (start_low, start_high) = bounds(start)
    (stop_low, stop_high) = bounds(stop)
    return start_high < stop_low and start_low + bounds(step)[0] >= stop_high


def _depth(*operands: Int) -> int:
    return max((x.depth for x in operands if isinstance(x, Index)), default=0)


_ARITH: dict[str, type[Operation]] = {
    "addi": arith.AddiOp,
    "subi": arith.SubiOp,
    "muli": arith.MuliOp,
    "divsi": arith.DivSIOp,
    "remsi": arith.RemSIOp,
    "floordivsi": arith.FloorDivSIOp,
    "ceildivsi": arith.CeilDivSIOp,
    "minsi": arith.MinSIOp,
    "maxsi": arith.MaxSIOp,
    "andi": arith.AndIOp,
    "ori": arith.OrIOp,
    "xori": arith.XOrIOp,
    "shli": arith.ShLIOp,
    "shrsi": arith.ShRSIOp,
}
