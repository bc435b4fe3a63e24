"""Moves a barrier's waits into a sub-kernel, down to the first operation that needs them."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import IndexType, IntegerAttr, i1
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from ....analysis.superkernel.sequence import insert
from ....dialects import aicore
from ....dialects.aicore import Memory
from ....dialects.common.editing import carry, inserter_before
from ....dialects.common.traversal import walk


def needs_wait(op: Operation, settled: Collection[SSAValue]) -> bool:
    if isinstance(
        op, aicore.SetCrossFlagOp | aicore.WaitCrossFlagOp | aicore.NotifyOp | aicore.PeerOp
    ):
        return True
    if not isinstance(op, aicore.Instruction | aicore.ScalarLoadOp):
        return False
    buffers = (x for x in op.operands if isinstance(x.type, aicore.BufferType))
    return any(aicore.memory_of(x).is_global and x not in settled for x in buffers)


@dataclass(frozen=True)
class LateWait:
    waits: Callable[[], Sequence[Operation]]
    settled: Collection[SSAValue]
    """The parameters that nothing in the SuperKernel writes."""
    exempt: Collection[Operation]
    done: SSAValue
    """The constant false."""

    def _needs_wait(self, op: Operation) -> bool:
        return op not in self.exempt and needs_wait(op, self.settled)

    def _loads_first(self, op: Operation) -> bool:
        """Whether it is worth going into a loop or branch, at a few scalar operations a trip."""
        for block in (block for region in op.regions for block in region.blocks):
            for inner in block.walk():
                if self._needs_wait(inner):
                    break
                if isinstance(inner, aicore.Instruction) and Memory.GM in map(
                    aicore.memory_of, inner.buffers
                ):
                    return True
        return False

    def place(self, block: Block, pending: SSAValue) -> SSAValue:
        """Gives whether the waits are still pending at the end of the block."""
        for op in list(block.ops):
            if not any(map(self._needs_wait, walk(op))):
                continue
            if isinstance(op, scf.ForOp) and self._loads_first(op):
                loop = carry(op, [pending])
                _also_yield(loop.body.block, self.place(loop.body.block, loop.body.block.args[-1]))
                pending = loop.results[-1]
            elif isinstance(op, scf.IfOp) and self._loads_first(op):
                pending = self._through_branch(op, pending)
            else:
                self.wait_if(pending, InsertPoint.before(op), op)
                return self.done
        return pending

    def wait_if(self, pending: SSAValue, point: InsertPoint, like: Operation) -> None:
        if pending is not self.done:
            insert(
                [scf.IfOp(pending, [], Region(Block([*self.waits(), scf.YieldOp()])))], point, like
            )

    def _through_branch(self, op: scf.IfOp, pending: SSAValue) -> SSAValue:
        blocks = [r.detach_block(0) if r.blocks else Block([scf.YieldOp()]) for r in op.regions]
        branch = scf.IfOp(op.cond, [*op.result_types, i1], Region(blocks[0]), Region(blocks[1]))
        branch.location = op.location
        inserter_before(op)(branch)
        for old, new in zip(op.results, branch.results, strict=False):
            old.replace_all_uses_with(new)
        Rewriter.erase_op(op)
        for block in blocks:
            _also_yield(block, self.place(block, pending))
        return branch.results[-1]


def _also_yield(block: Block, value: SSAValue) -> None:
    assert block.last_op is not None
    block.last_op.operands = [*block.last_op.operands, value]


def wait_inside(
    program: Block,
    flag: SSAValue,
    waits: Callable[[], Sequence[Operation]],
    settled: Collection[SSAValue],
    exempt: Collection[Operation] = (),
) -> None:
    """One core's program waits exactly once if the index `flag` is not 0, on any path."""
    owner = program.parent_op()
    assert owner is not None
    zero, done = (arith.ConstantOp(IntegerAttr(0, type)) for type in (IndexType(), i1))
    pending = arith.CmpiOp(flag, zero.result, "ne")
    insert([zero, done, pending], InsertPoint.at_start(program), owner)
    late = LateWait(waits, settled, exempt, done.result)
    late.wait_if(late.place(program, pending.result), InsertPoint.at_end(program), owner)
