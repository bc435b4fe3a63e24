"""When the chip's unit flag, a bit for each block of L0C, can replace a flag between m and fix."""

import math
from collections import Counter
from collections.abc import Sequence

from xdsl.dialects import scf
from xdsl.ir import Block, Operation

from ..common.emitter import bounds, ceil_div
from ..common.scalar_facts import ScalarFacts
from ..common.scalars import binary_kind, constant_of
from ..common.syntax import ABSENT, Item
from ..common.traversal import users, walk
from .buffers import BufferOp, share_bytes
from .hardware import FRACTAL_ROWS, Pipe
from .instruction import Instruction
from .structure import DisjointOp
from .sync import FlagOp, SetFlagOp
from .transfers import FixpipeOp, MmadInitOp, MmadOp


def can_use_unit_flag(block: Block, facts: ScalarFacts) -> bool:
    """Whether, in each run of `block`, one last mmad sets each bit that one fixpipe then clears.

    A bit that is never set, or never cleared, hangs the core.
    """
    ops = [op for op in walk(block) if isinstance(op, MmadOp | MmadInitOp | FixpipeOp)]
    stores = [op for op in ops if isinstance(op, FixpipeOp) and op.parent is block]
    if not stores or len(ops) != 2 * len(stores):
        return False
    if not _flags_pair_up(block):
        return False
    for store in stores:
        sums = store.buffers[1].owner
        if not isinstance(sums, BufferOp) or sums.rotation is not None or _is_shared(sums, ops):
            return False
        others = [op for op in users(sums.result) if op is not store]
        if len(others) != 1 or not isinstance(others[0], MmadOp) or others[0] not in ops:
            return False
        if not _walk_the_same_fractals(store, others[0], facts):
            return False
        if not all(_always_runs(op, facts) for op in operations_between(others[0], block)):
            return False
    return True


def operations_between(op: Operation, block: Block) -> list[Operation]:
    """The loops and other operations of `block` that hold `op`, from the inside out."""
    holders: list[Operation] = []
    while op.parent is not block and (parent := op.parent_op()) is not None:
        holders.append(parent)
        op = parent
    return holders


def _flags_pair_up(block: Block) -> bool:
    """Whether the flags between m and fix can leave the block, with none outside left unpaired."""
    flags = [op for op in walk(block) if isinstance(op, FlagOp) and op.is_between(Pipe.M, Pipe.FIX)]
    sets = Counter((op.source, op.id) for op in flags if isinstance(op, SetFlagOp))
    waits = Counter((op.source, op.id) for op in flags if not isinstance(op, SetFlagOp))
    return sets == waits and all(op.parent is block for op in flags)


def _always_runs(op: Operation, facts: ScalarFacts) -> bool:
    if isinstance(op, scf.ForOp):
        return bounds(facts.of(op.lb))[1] < bounds(facts.of(op.ub))[0]
    return isinstance(op, DisjointOp)


def _is_shared(sums: BufferOp, ops: Sequence[Instruction]) -> bool:
    """Whether another result of the block has some of its bytes.

    Results of other blocks may, since flags outside the block order it against those.
    """
    buffers = (buffer.owner for op in ops for buffer in op.buffers)
    return any(isinstance(other, BufferOp) and share_bytes(sums, other) for other in buffers)


def _walk_the_same_fractals(store: FixpipeOp, mmad: MmadOp, facts: ScalarFacts) -> bool:
    def are_alike(a: Item, b: Item) -> bool:
        """Whether both sizes take the same number of fractals."""
        if _is_rounded_up(a, b) or _is_rounded_up(b, a):
            return True
        ends = [end for size in (a, b) for end in bounds(facts.of(size))]
        if (
            all(map(math.isfinite, ends))
            and len({ceil_div(int(x), FRACTAL_ROWS) for x in ends}) == 1
        ):
            return True
        return facts.is_at_most(a, b) and facts.is_at_most(b, a)

    m = mmad.fields["m"]
    rows = m if mmad.fields["useful_m"] == ABSENT else mmad.fields["useful_m"]
    return (
        mmad.addresses[0] == store.addresses[1]
        and all(are_alike(rows, x) for x in (m, store.fields["rows"], store.fields["pitch"]))
        and are_alike(mmad.fields["n"], store.fields["columns"])
    )


def _is_rounded_up(rounded: Item, size: Item) -> bool:
    """Whether `rounded` is computed as `size` rounded up to whole fractals."""
    for kind in ("muli", "ceildivsi"):
        op = None if isinstance(rounded, int) else rounded.owner
        if not isinstance(op, Operation) or binary_kind(op) != kind:
            return False
        rounded, unit = op.operands
        if constant_of(unit) != FRACTAL_ROWS:
            return False
    return rounded is size
