"""Lowers a tile kernel's scalar code, grids, loops and branches."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import IndexType, IntegerAttr, i1
from xdsl.ir import Block, Operation, Region, SSAValue

from ...dialects import aicore, tile
from ...dialects.aicore.builder import AICoreBuilder, NumberTooLarge
from ...dialects.common import scalars
from ...dialects.common.diagnostics import error_at
from ...dialects.common.emitter import Int, bounds, ceil_div, compute, item, maximum, runs_once
from ...dialects.common.syntax import Item

_PAST_ANY_TILE = 2**16


class ControlLowering(ABC):
    def __init__(self, core: AICoreBuilder, vector_cores_per_block: int):
        self.core = core
        self.vector_cores_per_block = vector_cores_per_block
        self.ints: dict[SSAValue, Int] = {}
        self.grid_depth = 0

    @abstractmethod
    def lower_tile_operation(self, op: Operation) -> None: ...

    @abstractmethod
    def lower_loop(self, op: scf.ForOp, start: Int, stop: Int, step: Int) -> None: ...

    @abstractmethod
    def lower_branch(self, op: scf.IfOp) -> None: ...

    @abstractmethod
    def prepare_turn(self, grid: tile.GridOp) -> Callable[[Sequence[Int]], None] | None:
        """What the cube does before each vector core takes a step of this grid, if anything.

        It is given each one's index, which is past the end for a core with no step left.
        """

    def int_of(self, item: Item) -> Int:
        return item if isinstance(item, int) else self.ints[item]

    def identity(
        self, op: Callable[[], Operation], low: int = 0, high: float = float("inf")
    ) -> Int:
        return self.core.shared(op, 0, op, low, high)

    def sub_block_id(self) -> Int:
        last = self.vector_cores_per_block - 1
        return self.identity(aicore.SubBlockIdOp, 0, last) if last else 0

    def lower_block(self, block: Block) -> None:
        for op in block.ops:
            self.lower_operation(op)

    def lower_operation(self, op: Operation) -> None:
        self.core.location = op.location
        try:
            self._lower(op)
        except NumberTooLarge as error:
            raise error_at(op, f"{op.name} {error}") from None

    def _lower(self, op: Operation) -> None:
        if (number := scalars.constant_value(op)) is not None:
            self.ints[op.results[0]] = number
        elif (kind := scalars.binary_kind(op)) is not None:
            self.ints[op.results[0]] = self._binary(op, kind)
        elif isinstance(op, arith.SelectOp) and op.result.type == IndexType():
            self.ints[op.result] = self.core.select(*map(self.int_of, op.operands))
        elif isinstance(op, tile.GridOp):
            self._grid(op)
        elif isinstance(op, scf.ForOp):
            start = self.int_of(op.lb)
            stop = self.int_of(op.ub)
            self.lower_loop(op, start, stop, self.step_of(op, op.step))
        elif isinstance(op, scf.IfOp):
            self.lower_branch(op)
        elif isinstance(op, tile.ContinueIfOp):
            self._continue_if(op)
        elif isinstance(op, tile.ProgramOp):
            self.core.emit(aicore.ProgramOp(*(item(self.int_of(x)) for x in op.items)))
        elif isinstance(op, tile.VectorCoreOp):
            op.expect_count(self.vector_cores_per_block)
            self.ints[op.result] = self.sub_block_id()
        elif not isinstance(op, scf.YieldOp):
            self.lower_tile_operation(op)

    def _continue_if(self, op: tile.ContinueIfOp) -> None:
        loop = op.parent_op()
        assert isinstance(loop, scf.ForOp)
        condition = self.int_of(op.condition)
        if condition == 1 or runs_once(*map(self.int_of, loop.operands[:3])):
            return
        if isinstance(condition, int):
            never = self.core.emit(arith.ConstantOp(IntegerAttr(0, i1)))
            condition = self.core.index(never.result)
        self.core.emit(aicore.ContinueIfOp(condition.value))

    def step_of(self, op: Operation, item: Item) -> Int:
        step = self.int_of(item)
        if isinstance(step, int) and step < 1:
            raise error_at(op, f"the step of this {op.name} is {step}, but it must be positive")
        return step

    def _binary(self, op: Operation, kind: str) -> Int:
        a, b = map(self.int_of, op.operands)
        if kind in scalars.DIVISIONS and b == 0:
            raise error_at(op, f"{op.name} divides by zero")
        if op.operands[0].type == i1 and isinstance(a, int) != isinstance(b, int):
            known, other = (a, b) if isinstance(a, int) else (b, a)
            if kind in ("andi", "ori"):
                return other if known == (kind == "andi") else known
            return compute("eq", self.core.select(other, 1, 0), int(known == (kind == "eq")))
        result = compute(kind, a, b)
        return scalars.wrapped(result) if isinstance(result, int) else result

    def _grid(self, op: tile.GridOp) -> None:
        steps = [self.step_of(op, step) for step in op.steps]
        counts = [
            ceil_div(maximum(self.int_of(bound), 0), step)
            for bound, step in zip(op.bounds, steps, strict=True)
        ]
        total: Int = 1
        for count in counts:
            total = total * count
        if self.grid_depth == 0:
            first = self.identity(aicore.BlockIdOp)
            stride = self.identity(aicore.BlockCountOp, 1)
        elif self.grid_depth == 1:
            first = self.sub_block_id()
            stride = self.vector_cores_per_block
        else:
            first = 0
            stride = 1
        self.grid_depth += 1

        def run_item(number: Int) -> None:
            for axis in reversed(range(len(counts))):
                count = maximum(counts[axis], 1)
                self.ints[op.body.block.args[axis]] = (
                    compute("remsi", number, count) if axis else number
                ) * steps[axis]
                number = number // count if axis else number
            self.lower_block(op.body.block)

        if (prepare := self.prepare_turn(op)) is not None:
            with self.core.loop(0, total, self.vector_cores_per_block) as base:
                numbers = [base + core for core in range(self.vector_cores_per_block)]
                step = steps[0] if steps else _PAST_ANY_TILE
                prepare(
                    [
                        self.core.select(compute("slt", n, total), n * step, _PAST_ANY_TILE)
                        for n in numbers
                    ]
                )
                self.core.branch(
                    compute("slt", base + first, total), lambda: run_item(base + first)
                )
        elif bounds(total)[1] <= 1:
            self.core.branch(compute("slt", first, total), lambda: run_item(0))
        else:
            with self.core.loop(first, total, stride) as number:
                run_item(number)
        self.grid_depth -= 1

    def branch_ints(
        self, op: scf.IfOp, results_of: Callable[[Block], Sequence[Int]]
    ) -> Sequence[Int]:
        """Lower a branch. At the end of each side, `results_of` says which indices it gives."""
        condition = self.int_of(op.cond)
        if isinstance(condition, int):
            for block in op.regions[0 if condition else 1].blocks:
                self.lower_block(block)
                return results_of(block)
            return []
        regions = [Region(), Region()]
        values: list[SSAValue] = []
        for source, region in zip(op.regions, regions, strict=True):
            for block in source.blocks:
                with self.core.block() as lowered:
                    self.lower_block(block)
                    values = [self.core.value(value) for value in results_of(block)]
                    self.core.emit(scf.YieldOp(*values))
                region.add_block(lowered)
        types = [IndexType()] * len(values)
        branch = self.core.emit(scf.IfOp(condition.value, types, regions[0], regions[1]))
        return [self.core.index(result) for result in branch.results]

    def carry_ints(
        self,
        limits: tuple[Int, Int, Int],
        initial: Sequence[Int],
        body: Callable[[Int, Sequence[Int]], Sequence[Int]],
    ) -> Sequence[Int]:
        core = self.core
        if runs_once(*limits):
            return body(limits[0], initial)
        last: list[Int] = []

        def step(counter: Int, values: Sequence[SSAValue]) -> list[SSAValue]:
            last.extend(body(counter, [core.index(value) for value in values]))
            return [core.value(value) for value in last]

        results = core.carry(*limits, [core.value(value) for value in initial], step)
        surely_runs = compute("slt", limits[0], limits[1]) == 1
        return [
            final if surely_runs and isinstance(final, int) else core.index(result)
            for final, result in zip(last, results, strict=True)
        ]


def yielded_by(block: Block) -> Sequence[SSAValue]:
    return block.last_op.operands if isinstance(block.last_op, scf.YieldOp) else ()
