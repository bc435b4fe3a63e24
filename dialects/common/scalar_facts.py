"""The range and a divisor of a value in scalar code that exists already."""

import math
from abc import ABC, abstractmethod
from functools import cache

from xdsl.dialects import arith, scf
from xdsl.ir import BlockArgument, Operation, OpResult, SSAValue

from . import scalars
from .emitter import Emitter, Int, bounds, divisor, result_facts
from .syntax import Item
from .traversal import child_blocks

_MAX_PROOF_DEPTH = 7


class HasRange(ABC):
    """An operation that knows the lowest and the highest value of its result."""

    @abstractmethod
    def result_range(self) -> tuple[float, float]: ...


class ScalarFacts:
    """What it cannot work out, such as a kernel's parameter, may be any number."""

    def __init__(self) -> None:
        self._emitter = Emitter(lambda op: None)
        self._known: dict[SSAValue, Int] = {}
        # A proof meets the same pair on many paths through nested minimums.
        self._proves = cache(self._prove)

    def of(self, item: Item) -> Int:
        """Use `bounds` and `divisor` on the result."""
        if isinstance(item, int):
            return item
        if item in self._known:
            return self._known[item]
        # Scalar code can be a chain that is longer than Python's stack is deep.
        pending = [item]
        while pending:
            value = pending[-1]
            missing = [x for x in _inputs(value) if x not in self._known]
            if missing:
                pending += missing
            else:
                self._known[pending.pop()] = self._work_out(value)
        return self._known[item]

    def alternatives(self, item: Item) -> list[Int]:
        """The facts of each value that loops and branches may pass on as `item`."""
        if isinstance(item, int):
            return [item]
        reached = [item]
        found: list[Int] = []
        for value in reached:
            sources = _passed_on_as(value)
            if not sources:
                found.append(self.of(value))
            reached += [source for source in dict.fromkeys(sources) if source not in reached]
        return found

    def is_multiple(self, item: Item, of: int) -> bool:
        return all(divisor(x) % of == 0 for x in self.alternatives(item))

    def is_at_most(self, a: Item, b: Item) -> bool:
        """Whether their ranges show that a <= b, or the minimums and maximums that they are."""
        return self._proves(a, b, _MAX_PROOF_DEPTH)

    def _prove(self, a: Item, b: Item, depth: int) -> bool:
        if a is b or bounds(self.of(a))[1] <= bounds(self.of(b))[0]:
            return True
        if depth == 0:
            return False
        ways = [
            (all, [(x, b) for x in _operands_if(a, "maxsi")]),
            (all, [(a, x) for x in _operands_if(b, "minsi")]),
            (any, [(x, b) for x in _operands_if(a, "minsi")]),
            (any, [(a, x) for x in _operands_if(b, "maxsi")]),
        ]
        return any(
            join(self._proves(x, y, depth - 1) for x, y in pairs) for join, pairs in ways if pairs
        )

    def _work_out(self, value: SSAValue) -> Int:
        op = value.owner
        inputs = [self._known[x] for x in _inputs(value)]
        if not isinstance(op, Operation):
            return self._emitter.counter(value, *inputs) if inputs else self._emitter.index(value)
        if (number := scalars.constant_value(op)) is not None:
            return number
        if isinstance(op, HasRange):
            return self._emitter.index(value, *op.result_range())
        if isinstance(op, arith.SelectOp):
            lows, highs = zip(*map(bounds, inputs), strict=True)
            return self._emitter.index(
                value, min(lows), max(highs), math.gcd(*map(divisor, inputs))
            )
        if (kind := scalars.binary_kind(op)) is not None:
            return self._emitter.index(value, *result_facts(kind, *inputs))
        return self._emitter.index(value)


def _operands_if(item: Item, kind: str) -> list[SSAValue]:
    op = None if isinstance(item, int) else item.owner
    return (
        list(op.operands) if isinstance(op, Operation) and scalars.binary_kind(op) == kind else []
    )


def _inputs(value: SSAValue) -> list[SSAValue]:
    """The values that the facts about `value` follow from."""
    if isinstance(value, BlockArgument):
        loop = value.block.parent_op()
        is_counter = isinstance(loop, scf.ForOp) and value.index == 0
        return list(loop.operands[:3]) if loop is not None and is_counter else []
    op = value.owner
    if isinstance(op, arith.SelectOp):
        return [op.lhs, op.rhs]
    return list(op.operands) if isinstance(op, Operation) and scalars.binary_kind(op) else []


def _passed_on_as(value: SSAValue) -> list[SSAValue]:
    if isinstance(value, BlockArgument):
        op = value.block.parent_op()
        slot = value.index - 1
        if not isinstance(op, scf.ForOp) or slot < 0:
            return []
    elif isinstance(value, OpResult) and isinstance(value.op, scf.ForOp | scf.IfOp):
        op = value.op
        slot = value.index
    else:
        return []
    ends = [block.last_op for block in child_blocks(op)]
    yielded = [end.operands[slot] for end in ends if end is not None]
    return [op.iter_args[slot], *yielded] if isinstance(op, scf.ForOp) else yielded
