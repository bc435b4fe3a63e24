"""The forms of instructions that the simulator can run, but the target chip cannot.

A field may be a run-time value. It is legal only if its scalar code shows that it always is.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation

from ..common.diagnostics import place
from ..common.elements import Element
from ..common.emitter import bounds, ceil_div, divisor
from ..common.scalar_facts import ScalarFacts
from ..common.scalars import constant_of
from ..common.syntax import ABSENT, Item
from ..common.traversal import repeats, walk
from .capacity import Chip
from .hardware import (
    BIAS_BURST_BYTES,
    BLOCK_BYTES,
    FRACTAL_ROWS,
    MMAD_ALIGNMENT_BYTES,
    SELF_ORDERED_FRACTALS,
    Memory,
    Pipe,
    memory_of,
)
from .structure import BufferOp, KernelOp, share_bytes
from .sync import FlagOp, PipeBarrierOp, SetFlagOp
from .transfers import CopyOp, FixpipeOp, LoadBiasOp, MmadInitOp, MmadOp, SumsTransfer
from .vector import CompareOp

_SCALE_DIGITS = 11
"""A fixpipe's scale has a mantissa of 10 bits, after the leading one."""


@dataclass(frozen=True)
class Violation:
    op: Operation
    rule: str
    reason: str

    def describe(self, chip: Chip) -> str:
        return (
            f"{place(self.op)}: {self.op.name} is not legal on {chip.name}: {self.reason} "
            f"[{self.rule}]"
        )


def violations(module: ModuleOp, chip: Chip) -> Iterator[Violation]:
    rules = _Rules(chip)
    for kernel in module.ops:
        for op in walk(kernel) if isinstance(kernel, KernelOp) else ():
            for name, rule in rules.for_kind(type(op)):
                if (reason := rule(op)) is not None:
                    yield Violation(op, name, reason)


_Rule = Callable[[Any], str | None]


class _Rules:
    """Each rule returns why an operation breaks it, or None."""

    def __init__(self, chip: Chip):
        self.chip = chip
        self.facts = ScalarFacts()
        self.table: list[tuple[str, type[Operation], _Rule]] = [
            ("float-scale", SumsTransfer, self.float_scale),
            ("one-row", MmadOp, self.one_row),
            ("empty-sum", MmadInitOp, self.empty_sum),
            ("sum-alignment", MmadOp, self.sum_alignment),
            ("small-mmad", MmadOp, self.small_mmad),
            ("whole-repeats", CompareOp, self.whole_repeats),
            ("reserved-flag", FlagOp, self.reserved_flag),
            ("unit-flag", SetFlagOp, self.unit_flag),
            ("whole-blocks", CopyOp, self.whole_blocks),
            ("bias-burst", LoadBiasOp, self.bias_burst),
        ]
        self.for_kind = cache(self._for_kind)

    def _for_kind(self, kind: type[Operation]) -> list[tuple[str, _Rule]]:
        return [(name, rule) for name, base, rule in self.table if issubclass(kind, base)]

    def is_multiple(self, item: Item, of: int) -> bool:
        return all(divisor(x) % of == 0 for x in self.facts.alternatives(item))

    def float_scale(self, op: SumsTransfer) -> str | None:
        if op.scalar is None or op.types[0] is not Element.F32:
            return None
        if not self.chip.features.scales_float_sums:
            return "it cannot scale sums of f32; multiply them on the vector unit"
        number = op.scalar.value.data
        mantissa, _ = math.frexp(number)
        if not math.ldexp(mantissa, _SCALE_DIGITS).is_integer():
            return f"its scale has {_SCALE_DIGITS} significant bits, which cannot hold {number}"
        return None

    def one_row(self, op: MmadOp) -> str | None:
        rows = self.facts.alternatives(op.fields["m"])
        may_be_one = any(divisor(m) == 1 and bounds(m)[0] <= 1 <= bounds(m)[1] for m in rows)
        if self.chip.features.one_row_mmad or not may_be_one:
            return None
        return "m may be 1, and the cube then reads its left operand as a plain row; raise m to 16"

    def empty_sum(self, op: MmadInitOp) -> str | None:
        return "an mmad with k = 0 does nothing; multiply zeros instead"

    def sum_alignment(self, op: MmadOp) -> str | None:
        buffer, offset = op.addresses[0]
        parts = [offset]
        if isinstance(buffer.owner, BufferOp):
            parts.append(buffer.owner.address or 0)
            if buffer.owner.rotation is not None:
                parts.append(buffer.owner.size_bytes)
        if all(self.is_multiple(part, MMAD_ALIGNMENT_BYTES) for part in parts):
            return None
        return f"its result must start at a multiple of {MMAD_ALIGNMENT_BYTES} bytes"

    def small_mmad(self, op: MmadOp) -> str | None:
        """The race check rounds up, so it finds the other missing barriers."""
        m = constant_of(op.fields["m"])
        n = constant_of(op.fields["n"])
        if m is None or n is None:
            is_unordered = _barrier_rounds_up(op)
        else:
            whole = (m // FRACTAL_ROWS) * (n // FRACTAL_ROWS)
            started = ceil_div(m, FRACTAL_ROWS) * ceil_div(n, FRACTAL_ROWS)
            is_unordered = whole < SELF_ORDERED_FRACTALS <= started and _follows_an_mmad(op)
        if not is_unordered:
            return None
        return (
            f"with fewer than {SELF_ORDERED_FRACTALS} whole fractals of sums, it needs "
            "aicore.pipe_barrier m before it"
        )

    def whole_repeats(self, op: CompareOp) -> str | None:
        fields = op.fields
        has_all_lanes = fields["lanes"] in (ABSENT, op.full_lanes)
        count = fields["count"]
        if has_all_lanes and (count == ABSENT or self.is_multiple(count, op.full_lanes)):
            return None
        return f"it compares only whole repeats of {op.full_lanes} elements"

    def reserved_flag(self, op: FlagOp) -> str | None:
        usable = self.chip.sync.flag_ids
        if all(bounds(x)[1] < usable for x in self.facts.alternatives(op.id)):
            return None
        return f"its id may be {usable} or more, and those are reserved"

    def unit_flag(self, op: SetFlagOp) -> str | None:
        if op.per_block is None or (op.parent is not None and walk_the_same_blocks(op.parent)):
            return None
        return "per_block needs one mmad and one fixpipe on each result, which has one slot"

    def whole_blocks(self, op: CopyOp) -> str | None:
        if memory_of(op.destination) is not Memory.L1:
            return None
        if all(self.is_multiple(op.fields[name], BLOCK_BYTES) for name in ("bytes", "src_stride")):
            return None
        return f"a copy to l1 moves and skips only whole blocks of {BLOCK_BYTES} bytes; use nd2nz"

    def bias_burst(self, op: LoadBiasOp) -> str | None:
        granule = BIAS_BURST_BYTES // op.types[0].size_bytes
        if self.is_multiple(op.fields["count"], granule):
            return None
        return f"its count must be a multiple of {granule}"


def _follows_an_mmad(op: MmadOp) -> bool:
    """Whether another mmad, or its own last run, may come before it with no barrier between."""
    earlier = op.prev_op
    while earlier is not None:
        if isinstance(earlier, PipeBarrierOp) and earlier.pipe.data in (Pipe.M, Pipe.ALL):
            return False
        if any(isinstance(inner, MmadOp) for inner in walk(earlier)):
            return True
        earlier = earlier.prev_op
    return op.parent is not None and repeats(op.parent)


def _barrier_rounds_up(op: MmadOp) -> bool:
    """Whether the barrier before it depends on a count of fractals that was rounded up."""
    branch = op.prev_op
    while branch is not None and branch.dialect_name() == "arith":
        branch = branch.prev_op
    if not (isinstance(branch, scf.IfOp) and isinstance(test := branch.cond.owner, arith.CmpiOp)):
        return False
    if not any(isinstance(inner, PipeBarrierOp) for inner in walk(branch)):
        return False
    count = test.lhs.owner
    factors = [x.owner for x in count.operands] if isinstance(count, arith.MuliOp) else [count]
    return any(isinstance(factor, arith.CeilDivSIOp) for factor in factors)


def walk_the_same_blocks(block: Block) -> bool:
    """Whether the mmads and fixpipes in `block` pair up, as the chip's unit flag needs."""
    ops = [op for op in block.walk() if isinstance(op, MmadOp | FixpipeOp)]
    sums = [x.owner for op in ops for x in op.buffers if memory_of(x) is Memory.L0C]
    buffers = [buffer for buffer in dict.fromkeys(sums) if isinstance(buffer, BufferOp)]
    stores = [op for op in ops if isinstance(op, FixpipeOp) and op.parent is block]
    return (
        len(ops) == 2 * len(stores) == 2 * len(buffers)
        and all(sums.count(buffer) == 2 and buffer.rotation is None for buffer in buffers)
        and not any(share_bytes(a, b) for a, b in itertools.combinations(buffers, 2))
    )
