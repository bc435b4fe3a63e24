"""Runs the programs of a grid on the cores, and marks which one a core is running.

The vendor numbers programs with the last axis fastest, and aicore with the first.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from ...dialects import aicore
from ...dialects.aicore import Pipe, Unit, barriers
from ...dialects.common.emitter import Int, compute, item, product
from .core import Converter, Core
from .ir import Op, Value

_CASTS = ("arith.trunci", "arith.extsi", "arith.index_cast")
_MAX_BLOCKS = 2**16


def loop_over_programs(function: Op) -> Op | None:
    """The loop that `--enable-auto-blockify-loop` makes. Later passes may drop its label.

    It starts at the block's own index. A loop of the user's would start at a program id, which is
    a remainder of that index.
    """
    for op in function.regions[0].ops:
        if op.name == "scf.for" and op.operands:
            start = _without_casts(op.operands[0]).owner
            if start is not None and start.name == "hivm.hir.get_block_idx":
                return op
    return None


def _without_casts(value: Value) -> Value:
    while value.owner is not None and value.owner.name in _CASTS and value.owner.operands:
        value = value.owner.operands[0]
    return value


def _program_numbers(loop: Op) -> list[Value]:
    """The counter and, if the compiler has cut the loop into stages, each stage's own number."""
    counter = loop.regions[0].arguments[0]
    numbers = [counter]
    for op in loop.walk():
        if op.name in ("arith.divsi", "arith.remsi") and op.operands:
            formula = _without_casts(op.operands[0]).owner
            is_affine = formula is not None and formula.name == "affine.apply"
            if formula and is_affine and counter in map(_without_casts, formula.operands):
                numbers.append(op.operands[0])
    return numbers


@dataclass(frozen=True)
class Grid:
    core: Core
    sizes: Sequence[Int]

    def run_as_compiled(self, function: Op, body: Callable[[], None]) -> None:
        """For a kernel whose own loop takes each core through its programs."""
        core = self.core
        core.block_index = self._block_id()
        loop = loop_over_programs(function)
        for number in _program_numbers(loop) if loop else ():
            core.on_definition[number] = partial(self._mark_value, number)
        body()

    def run_in_turn(self, unit: Unit, is_mix: bool, body: Callable[[], None]) -> None:
        """For a kernel of one program. A core starts its next as soon as it has drained."""
        core = self.core
        programs = product(self.sizes)
        blocks = core.index(core.emit(aicore.BlockCountOp()).result, 1, _MAX_BLOCKS)

        def meet_the_group() -> None:
            for op in barriers.operations(barriers.WITHIN_GROUPS, unit):
                core.emit(op)

        with core.loop(self._block_id(), programs, blocks) as number:
            core.block_index = number
            self._mark(number)
            body()
            core.pipe_barrier(Pipe.ALL)
            if is_mix:
                # The group's next program takes over the workspace.
                core.branch(compute("slt", number + blocks, programs), meet_the_group)

    def _block_id(self) -> Int:
        return self.core.index(self.core.emit(aicore.BlockIdOp()).result, 0, _MAX_BLOCKS)

    def _mark_value(self, number: Value) -> None:
        self._mark(self.core.scalar(number))

    def _mark(self, number: Int) -> None:
        size_x, size_y, size_z = self.sizes
        x = compute("divsi", number, size_z * size_y)
        y = compute("remsi", compute("divsi", number, size_z), size_y)
        z = compute("remsi", number, size_z)
        ours = x + size_x * (y + size_y * z)
        self.core.emit(aicore.ProgramOp(item(ours), item(size_x), item(size_y)))


def _get_block_idx(core: Core, op: Op) -> None:
    core.define(op.results[0], core.block_index)


def _get_sub_block_idx(core: Core, op: Op) -> None:
    index = core.emit(aicore.SubBlockIdOp()).result
    core.define(op.results[0], core.index(index, 0, core.sub_block_count - 1))


def _get_sub_block_num(core: Core, op: Op) -> None:
    core.define(op.results[0], core.sub_block_count)


CONVERTERS: dict[str, Converter] = {
    "hivm.hir.get_block_idx": _get_block_idx,
    "hivm.hir.get_sub_block_idx": _get_sub_block_idx,
    "hivm.hir.get_sub_block_num": _get_sub_block_num,
}
