from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, UnitAttr
from xdsl.passes import ModulePass

from ...dialects import aicore
from ...dialects.aicore import Memory, Pipe


@dataclass(frozen=True)
class UnitFlagsPass(ModulePass):
    """Let the fixpipe follow the last mmad block by block, and the next first mmad follow it.

        aicore.set_flag m -> fix id 0   ->   aicore.set_flag m -> fix id 0 per_block

    That hides most of a store when L0C has no room for two results. It takes only kernels with one
    mmad and one fixpipe on one single-slot buffer, where both are sure to walk the same blocks. Run
    `aicore-insert-sync` first.
    """

    name = "aicore-unit-flags"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for kernel in op.ops:
            ops = list(kernel.walk())
            sums = [o for o in ops if isinstance(o, aicore.BufferOp) and o.memory is Memory.L0C]
            users = [o for o in ops if isinstance(o, aicore.MmadOp | aicore.FixpipeOp)]
            if len(sums) != 1 or sums[0].rotation is not None or len(users) != 2:
                continue
            flags = [
                o for o in ops if isinstance(o, aicore.SetFlagOp) and o.parent is users[1].parent
            ]
            for flag in flags:
                if {flag.source.data, flag.destination.data} == {Pipe.M, Pipe.FIX}:
                    flag.per_block = UnitAttr()
