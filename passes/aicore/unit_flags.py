from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, UnitAttr
from xdsl.passes import ModulePass

from ...dialects import aicore
from ...dialects.aicore import Pipe
from ...dialects.aicore.unit_flags import can_use_unit_flag
from ...dialects.common.scalar_facts import ScalarFacts
from ...dialects.common.traversal import walk


@dataclass(frozen=True)
class UnitFlagsPass(ModulePass):
    """Let the fixpipe follow the last mmad block by block, and the next first mmad follow it.

        aicore.set_flag m -> fix id 0   ->   aicore.set_flag m -> fix id 0 per_block

    That hides most of a store when L0C has no room for two results. It takes a block only if each
    result in it has one slot, bytes of its own, one mmad that always runs, and one fixpipe right in
    that block that stores all of it. So both are sure to walk the same blocks of L0C.
    Run `aicore-insert-sync` first.
    """

    name = "aicore-unit-flags"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        facts = ScalarFacts()
        stores = (inner for inner in walk(op) if isinstance(inner, aicore.FixpipeOp))
        for block in dict.fromkeys(store.parent for store in stores):
            if block is None or not can_use_unit_flag(block, facts):
                continue
            for flag in block.ops:
                if isinstance(flag, aicore.SetFlagOp) and flag.is_between(Pipe.M, Pipe.FIX):
                    flag.per_block = UnitAttr()
