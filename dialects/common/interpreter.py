"""An interpreter of scalar code: `arith` on 64-bit integers, `scf.for` and `scf.if`.

The evaluators extend it with their own operations. Each operation is turned into a Python function
when its block first runs, so a loop does not look at the IR again.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

from xdsl.dialects import arith, scf
from xdsl.ir import Block, Operation
from xdsl.traits import IsTerminator

from . import scalars
from .control import ContinueIfBase, ProgramBase, early_exit
from .diagnostics import error_at
from .syntax import Item

MAX_TRIPS = 10**7

Step: TypeAlias = Callable[[], None]
"""Runs one operation, and puts its results into the interpreter's values."""


class Values(dict[Item, Any]):
    """The value of each item. A literal stands for itself."""

    def __missing__(self, item: Item) -> int:
        if not isinstance(item, int):
            raise KeyError(item)
        self[item] = item
        return item

    def of(self, items: Iterable[Item]) -> list[Any]:
        return [self[item] for item in items]


def trips(op: Operation, start: int, stop: int, step: int) -> range:
    """The values of a loop's counter. A loop that would not end in good time is refused."""
    if step <= 0:
        raise error_at(op, f"the step of this {op.name} is {step}, but it must be positive")
    count = scalars.BINARY["ceildivsi"](stop - start, step)
    if count > MAX_TRIPS:
        raise error_at(op, f"this {op.name} has {count} trips, but the limit is {MAX_TRIPS}")
    return range(start, stop, step)


class Interpreter:
    """A subclass overrides `prepare` for its own operations, and passes the others on."""

    def __init__(self) -> None:
        self.values = Values()
        self._programs: dict[Block, tuple[list[Step], Sequence[Item]]] = {}

    def run(self, block: Block, arguments: Sequence[Any] = ()) -> list[Any]:
        """Run a block, and return the operands of its terminator if it has one."""
        if block not in self._programs:
            self._programs[block] = self._prepare_block(block)
        steps, results = self._programs[block]
        self.values.update(zip(block.args, arguments, strict=True))
        for step in steps:
            step()
        return self.values.of(results)

    def _prepare_block(self, block: Block) -> tuple[list[Step], Sequence[Item]]:
        ops = list(block.ops)
        results: Sequence[Item] = ()
        if ops and ops[-1].has_trait(IsTerminator):
            results = tuple(ops.pop().operands)
        return [self.prepare(op) for op in ops], results

    def prepare(self, op: Operation) -> Step:
        """Return the function that runs `op`."""
        number = scalars.constant_value(op)
        if number is not None:
            return self.assigning(op, lambda: number)
        kind = scalars.binary_kind(op)
        if kind is not None:
            return self._prepare_binary(op, kind)
        if isinstance(op, arith.SelectOp):
            return self._prepare_select(op)
        if isinstance(op, scf.ForOp):
            return lambda: self._run_loop(op)
        if isinstance(op, scf.IfOp):
            return lambda: self._run_branch(op)
        if isinstance(op, ContinueIfBase | ProgramBase):
            return lambda: None
        raise error_at(op, f"the evaluator cannot run {op.name} here")

    def assigning(self, op: Operation, compute: Callable[[], Any]) -> Step:
        """Return the step that gives the only result of `op` the value of `compute()`."""
        values = self.values
        result = op.results[0]

        def step() -> None:
            values[result] = compute()

        return step

    def carry(self, loop: scf.ForOp, carried: list[Any], yielded: list[Any]) -> list[Any]:
        """Return what the next trip of a loop starts with."""
        return yielded

    def leave(self, loop: scf.ForOp, carried: list[Any]) -> list[Any]:
        """Return the results of a loop, given what a further trip would start with."""
        return carried

    def _prepare_binary(self, op: Operation, kind: str) -> Step:
        values = self.values
        left, right = op.operands
        result = op.results[0]
        function = scalars.BINARY[kind]

        def step() -> None:
            try:
                values[result] = scalars.wrapped(function(values[left], values[right]))
            except ZeroDivisionError:
                raise error_at(op, f"{op.name} divides by zero") from None

        return step

    def _prepare_select(self, op: arith.SelectOp) -> Step:
        values = self.values
        condition, if_true, if_false = op.operands
        return self.assigning(op, lambda: values[if_true if values[condition] else if_false])

    def _run_loop(self, op: scf.ForOp) -> None:
        start, stop, step, *carried = self.values.of(op.operands)
        body = op.body.block
        exit = early_exit(op)
        if exit is not None:
            stop = min(stop, start + MAX_TRIPS * step)
        for counter in trips(op, start, stop, step):
            carried = self.carry(op, carried, self.run(body, [counter, *carried]))
            if exit is not None and not self.values[exit.condition]:
                break
            if counter + step == start + MAX_TRIPS * step < self.values[op.ub]:
                raise error_at(op, f"this {op.name} has more trips than the limit of {MAX_TRIPS}")
        self.values.update(zip(op.results, self.leave(op, carried), strict=True))

    def _run_branch(self, op: scf.IfOp) -> None:
        region = op.true_region if self.values[op.cond] else op.false_region
        for block in region.blocks:
            self.values.update(zip(op.results, self.run(block), strict=True))
