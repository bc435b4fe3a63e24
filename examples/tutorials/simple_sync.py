"""Synchronises a core's pipes in the simplest way. See docs/tutorial-sync.md."""

from dataclasses import dataclass
from functools import partial

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from sfumato import analysis
from sfumato.dialects import aicore


@dataclass(frozen=True)
class SimpleSync(ModulePass):
    """Put a barrier before each instruction of a vector kernel that must wait for another."""

    name = "simple-sync"

    drain: bool = False

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for kernel in op.ops:
            if isinstance(kernel, aicore.KernelOp) and kernel.unit.data is aicore.Unit.VECTOR:
                for block in list(kernel.walk_blocks()):
                    self.synchronise(block)

    def synchronise(self, block: Block) -> None:
        for dependence in analysis.dependences(block):
            waiting = dependence.after
            insert = partial(Rewriter.insert_op, insertion_point=InsertPoint.before(waiting))
            build = aicore.AICoreBuilder(insert, waiting.location)
            if self.drain and dependence.source is not dependence.destination:
                build.pipe_barrier(aicore.Pipe.ALL)
            else:
                build.pipe_barrier(dependence.source)
