import itertools
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, UnitAttr
from xdsl.ir import Block
from xdsl.passes import ModulePass

from ...analysis.aicore.buffer_layout import share_bytes
from ...dialects import aicore
from ...dialects.aicore import Memory, Pipe
from ...dialects.common.traversal import walk


@dataclass(frozen=True)
class UnitFlagsPass(ModulePass):
    """Let the fixpipe follow the last mmad block by block, and the next first mmad follow it.

        aicore.set_flag m -> fix id 0   ->   aicore.set_flag m -> fix id 0 per_block

    That hides most of a store when L0C has no room for two results. It takes a block only if each
    result in it has one slot, bytes of its own, one mmad, and one fixpipe right in that block, so
    that both are sure to walk the same blocks. Run `aicore-insert-sync` first.
    """

    name = "aicore-unit-flags"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        stores = (inner for inner in walk(op) if isinstance(inner, aicore.FixpipeOp))
        for block in dict.fromkeys(store.parent for store in stores):
            if block is None or not _walk_the_same_blocks(block):
                continue
            for flag in block.ops:
                if isinstance(flag, aicore.SetFlagOp) and {
                    flag.source.data,
                    flag.destination.data,
                } == {Pipe.M, Pipe.FIX}:
                    flag.per_block = UnitAttr()


def _walk_the_same_blocks(block: Block) -> bool:
    ops = [op for op in block.walk() if isinstance(op, aicore.MmadOp | aicore.FixpipeOp)]
    sums = [x.owner for op in ops for x in op.buffers if aicore.memory_of(x) is Memory.L0C]
    buffers = [buffer for buffer in dict.fromkeys(sums) if isinstance(buffer, aicore.BufferOp)]
    stores = [op for op in ops if isinstance(op, aicore.FixpipeOp) and op.parent is block]
    return (
        len(ops) == 2 * len(stores) == 2 * len(buffers)
        and all(sums.count(buffer) == 2 and buffer.rotation is None for buffer in buffers)
        and not any(share_bytes(a, b) for a, b in itertools.combinations(buffers, 2))
    )
