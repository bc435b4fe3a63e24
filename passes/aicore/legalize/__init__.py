from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ....analysis.module_target import target_of
from ....dialects import aicore
from ....dialects.aicore.legality import violations
from ....dialects.common.scalar_facts import ScalarFacts
from . import cube, flags, transfers, unaligned_copies, vector
from .rewrite import Rewrite

_MENDS: dict[str, Callable[[Rewrite, Any], None]] = {
    "one-row": cube.raise_rows,
    "empty-sum": cube.multiply_zeros,
    "small-mmad": cube.order_mmad,
    "unit-flag": flags.use_plain_flag,
    "reserved-flag": flags.use_free_id,
    "fractal-load": cube.load_in_pieces,
    "store-barrier": cube.order_store,
    "column-block": transfers.copy_each_column_block,
    "unaligned-copy": unaligned_copies.copy_whole_blocks,
    "rows-overlap": transfers.separate_rows,
    "zero-stride": transfers.load_each_row,
    "scalar-notify": flags.notify_after_drain,
    "transpose-tile": vector.transpose_in_tiles,
    "counted-compare": vector.compare_in_repeats,
    "extreme-index": vector.drop_indices,
    "select-mask": vector.load_mask,
}


@dataclass(frozen=True)
class LegalizePass(ModulePass):
    """Expand each instruction that stands for several real ones, so that those are what is timed.

                                              aicore.vdup i32 %spare value=(address of %bits)
                                              aicore.pipe_barrier v
                                              aicore.load_mask %spare
                                              aicore.pipe_barrier v
        aicore.vsel f32 %y, %a, %b, %bits ->  aicore.vsel f32 %y, %a, %b, %bits

    It changes only what breaks a rule of docs/legality.md, and no value. Where a legal form would
    need a larger buffer, it leaves the instruction for `aicore-check-legality` to name. Run it once
    buffers have their addresses and flags are in place.
    """

    name = "aicore-legalize"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        target = target_of(op)
        facts = ScalarFacts()
        spare_addresses: dict[aicore.KernelOp, int | None] = {}
        # An operation may break two rules. The table has the one whose mend keeps it first.
        for violation in list(violations(op, target, facts)):
            if violation.rule in _MENDS:
                rewrite = Rewrite(violation.op, target, facts, spare_addresses)
                _MENDS[violation.rule](rewrite, violation.op)
