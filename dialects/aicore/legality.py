"""The forms of instructions that the simulator can run, but the target chip cannot.

A field may be a run-time value. It is legal only if its scalar code shows that it always is.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from ..common.diagnostics import InputError, error_at, place
from ..common.elements import Element
from ..common.emitter import bounds, ceil_div, divisor
from ..common.scalar_facts import ScalarFacts
from ..common.scalars import binary_kind, constant_of
from ..common.syntax import ABSENT, Item
from ..common.traversal import repeats, walk
from .buffers import BufferOp
from .capacity import Chip
from .counters import CounterOp
from .direct import UbToL1Op
from .hardware import (
    BIAS_BURST_BYTES,
    BLOCK_BYTES,
    FRACTAL_ROWS,
    MMAD_ALIGNMENT_BYTES,
    SELF_ORDERED_FRACTALS,
    SPILL_BYTES,
    TRANSPOSED_ROWS,
    Memory,
    Pipe,
    Unit,
    memory_of,
)
from .streams import NotifyOp
from .structure import KernelOp, unit_around
from .sync import FlagOp, PipeBarrierOp, SetCrossFlagOp, SetFlagOp
from .transfers import (
    ClearOp,
    CopyOp,
    FixpipeOp,
    LoadBiasOp,
    LoadFractalsOp,
    LoadPatchesOp,
    MmadInitOp,
    MmadOp,
    Nd2NzOp,
    SumsTransfer,
)
from .unit_flags import can_use_unit_flag
from .vector import ARITHMETIC, CompareOp, LoadMaskOp, VectorOp, VselOp, VtransposeOp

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


def violations(
    module: ModuleOp, chip: Chip, facts: ScalarFacts | None = None
) -> Iterator[Violation]:
    rules = _Rules(chip, facts or ScalarFacts())
    for kernel in module.ops:
        for op in walk(kernel) if isinstance(kernel, KernelOp) else ():
            for name, rule in rules.for_kind(type(op)):
                if (reason := rule(op)) is not None:
                    yield Violation(op, name, reason)


def expect_legal(module: ModuleOp, chip: Chip) -> None:
    for op in walk(module):
        if op.dialect_name() in ("graph", "tile"):
            raise error_at(op, f"this needs aicore IR, but here is {op.name}; lower it first")
    for violation in violations(module, chip):
        raise InputError(violation.describe(chip))


_Rule = Callable[[Any], str | None]


class _Rules:
    """Each rule returns why an operation breaks it, or None."""

    def __init__(self, chip: Chip, facts: ScalarFacts):
        self.chip = chip
        self.facts = facts
        self.is_multiple = facts.is_multiple
        self.table: list[tuple[str, type[Operation], _Rule]] = [
            ("float-scale", SumsTransfer, self.float_scale),
            # It comes first, since `aicore-legalize` replaces the mmad for the next one.
            ("small-mmad", MmadOp, self.small_mmad),
            ("one-row", MmadOp, self.one_row),
            ("empty-sum", MmadInitOp, self.empty_sum),
            ("sum-alignment", MmadOp, self.sum_alignment),
            ("whole-repeats", CompareOp, self.whole_repeats),
            ("counted-compare", CompareOp, self.counted_compare),
            ("reserved-flag", FlagOp, self.reserved_flag),
            ("signal-pipe", SetCrossFlagOp, self.signal_pipe),
            ("unit-flag", SetFlagOp, self.unit_flag),
            ("whole-blocks", CopyOp, self.whole_blocks),
            ("bias-burst", LoadBiasOp, self.bias_burst),
            ("fractal-load", LoadFractalsOp, self.fractal_load),
            ("patch-blocks", LoadPatchesOp, self.patch_blocks),
            ("whole-fractals", ClearOp, self.whole_fractals),
            ("column-block", UbToL1Op, self.column_block),
            ("unaligned-copy", CopyOp, self.unaligned_copy),
            ("rows-overlap", CopyOp, self.rows_overlap),
            ("zero-stride", Nd2NzOp, self.zero_stride),
            ("store-barrier", FixpipeOp, self.store_barrier),
            ("transpose-tile", VtransposeOp, self.transpose_tile),
            ("select-mask", VselOp, self.select_mask),
            ("extreme-index", ARITHMETIC["vcmax"], self.extreme_index),
            ("extreme-index", ARITHMETIC["vcmin"], self.extreme_index),
            ("counted-copy", ARITHMETIC["vcopy"], self.counted_copy),
            ("scalar-notify", NotifyOp, self.scalar_notify),
            ("scalar-atomic", CounterOp, self.scalar_atomic),
        ]
        self.for_kind = cache(self._for_kind)
        self.can_use_unit_flag = cache(partial(can_use_unit_flag, facts=facts))

    def _for_kind(self, kind: type[Operation]) -> list[tuple[str, _Rule]]:
        return [(name, rule) for name, base, rule in self.table if issubclass(kind, base)]

    def highest(self, item: Item) -> float:
        return max(bounds(x)[1] for x in self.facts.alternatives(item))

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

    def counted_compare(self, op: CompareOp) -> str | None:
        if op.fields["count"] == ABSENT or self.whole_repeats(op) is not None:
            return None
        return "it ignores the mask register, so it takes repeats and no count"

    def signal_pipe(self, op: SetCrossFlagOp) -> str | None:
        if op.pipe.data is Pipe.S:
            return "a cross-core flag cannot be set from the scalar unit"
        return None

    def reserved_flag(self, op: FlagOp) -> str | None:
        usable = self.chip.sync.flag_ids
        if all(bounds(x)[1] < usable for x in self.facts.alternatives(op.id)):
            return None
        return f"its id may be {usable} or more, and those are reserved"

    def unit_flag(self, op: SetFlagOp) -> str | None:
        if op.per_block is None or op.parent is None or self.can_use_unit_flag(op.parent):
            return None
        return (
            "per_block needs, for each result, one slot, one mmad that always runs, and one "
            "fixpipe that stores just that"
        )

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

    def fractal_load(self, op: LoadFractalsOp) -> str | None:
        fields = op.fields
        if self.chip.features.matrix_loads:
            return None
        if not isinstance(fields["transpose"], int):
            return "the two orientations are different instructions, so transpose must be a number"
        if op.is_image_load:
            return None
        width = BLOCK_BYTES // op.types[0].size_bytes
        rows = fields["rows"]
        columns = fields["columns"]
        if op.turns_fractals:
            side = "rows" if memory_of(op.destination) is Memory.L0B else "columns"
            has_squares = self.is_multiple(columns, width) and self.is_multiple(
                fields["pitch"], width
            )
            if has_squares and self.highest(fields[side]) <= width:
                return None
            return f"it turns 8-bit fractals only in whole squares, and for at most {width} {side}"
        if rows == fields["pitch"] and self.is_multiple(rows, FRACTAL_ROWS):
            return None
        if self.highest(columns) <= width:
            return None
        return "it loads one column block, or several that have no gap between them"

    def patch_blocks(self, op: LoadPatchesOp) -> str | None:
        width = BLOCK_BYTES // op.types[0].size_bytes
        names = "channels", "first_column", "columns"
        if all(self.is_multiple(op.fields[name], width) for name in names):
            return None
        return f"its channels, first_column and columns must be multiples of {width}"

    def whole_fractals(self, op: ClearOp) -> str | None:
        fields = op.fields
        is_whole = all(self.is_multiple(fields[x], FRACTAL_ROWS) for x in ("blocks", "pitch"))
        if is_whole or memory_of(op.destination) is Memory.L1:
            return None
        return f"in L0, its blocks and pitch must be multiples of {FRACTAL_ROWS}"

    def column_block(self, op: UbToL1Op) -> str | None:
        if self.highest(op.fields["columns"]) * op.types[0].size_bytes <= BLOCK_BYTES:
            return None
        return f"it moves one column block of {BLOCK_BYTES} bytes at a time"

    def unaligned_copy(self, op: CopyOp) -> str | None:
        if self.chip.features.unaligned_copies or memory_of(op.destination) is Memory.L1:
            return None
        fields = op.fields
        far_stride = fields["dst_stride" if op.pipe is Pipe.MTE3 else "src_stride"]
        sizes = [fields["bytes"]] if fields["rows"] == 1 else [fields["bytes"], far_stride]
        if all(self.is_multiple(size, BLOCK_BYTES) for size in sizes):
            return None
        return f"it moves and skips only whole blocks of {BLOCK_BYTES} bytes"

    def extreme_index(self, op: VectorOp) -> str | None:
        if self.chip.features.extremes_without_index or op.fields["with_index"] == 1:
            return None
        return "it always stores an index after each value, so it needs with_index=1"

    def rows_overlap(self, op: CopyOp) -> str | None:
        if self.unaligned_copy(op) is not None:
            return None
        fields = op.fields
        if fields["rows"] == 1 or self.highest(fields["rows"]) <= 1:
            return None
        stride = fields["src_stride"]
        size = fields["bytes"]
        if stride == size or bounds(self.facts.of(stride))[0] >= self.highest(size):
            return None
        if _runs_only_if_at_least(op, stride, size):
            return None
        return "its source rows may overlap, but the chip takes the gap between them"

    def zero_stride(self, op: Nd2NzOp) -> str | None:
        if all(bounds(x)[0] >= 1 for x in self.facts.alternatives(op.fields["stride"])):
            return None
        return "its stride may be 0, but must be at least 1"

    def store_barrier(self, op: FixpipeOp) -> str | None:
        if _is_barrier(op.prev_op, Pipe.FIX):
            return None
        return "the vendor's API puts aicore.pipe_barrier fix right before it"

    def transpose_tile(self, op: VtransposeOp) -> str | None:
        fields = op.fields
        size = op.types[0].size_bytes
        rows = self.highest(fields["rows"])
        columns = self.highest(fields["columns"])
        repeats = op.max_repeats
        is_row_of_tiles = (
            rows <= TRANSPOSED_ROWS
            and columns <= repeats * op.tile_columns
            and self.is_multiple(fields["columns"], op.tile_columns)
        )
        is_column_of_tiles = (
            columns <= op.tile_columns
            and rows <= repeats * TRANSPOSED_ROWS
            and (rows <= TRANSPOSED_ROWS or self.is_multiple(fields["rows"], TRANSPOSED_ROWS))
        )
        has_room = self.is_multiple(fields["columns"], op.tile_columns) or (
            fields["spill"] != ABSENT and rows * size <= SPILL_BYTES
        )
        if is_row_of_tiles or (is_column_of_tiles and has_room):
            return None
        return (
            f"it transposes one row or one column of tiles of {TRANSPOSED_ROWS} by "
            f"{op.tile_columns}, and needs a spill if a tile may be narrower"
        )

    def select_mask(self, op: VselOp) -> str | None:
        barrier = op.prev_op
        if barrier and _is_barrier(barrier, Pipe.V) and isinstance(barrier.prev_op, LoadMaskOp):
            return None
        return "aicore.load_mask and aicore.pipe_barrier v must come right before it"

    def counted_copy(self, op: VectorOp) -> str | None:
        fields = op.fields
        steps = [(fields[f"{name}_block"], fields[f"{name}_repeat"]) for name in ("dst", "a")]
        if fields["count"] == ABSENT or all(x in ((1, ABSENT), (1, 8), (0, 0)) for x in steps):
            return None
        return "with a count it has no repeats, so each operand is dense or a single block"

    def scalar_notify(self, op: NotifyOp) -> str | None:
        if op.pipe.data is Pipe.S or unit_around(op) not in (Unit.CUBE, Unit.VECTOR):
            return None
        return "only the scalar unit can write an event's word; drain the core, and notify from s"

    def scalar_atomic(self, op: CounterOp) -> str | None:
        if unit_around(op) is not Unit.COMBINED:
            return None
        return "a combined core has no atomic scalar store, and so no counters; use events"


def _is_barrier(op: Operation | None, pipe: Pipe) -> bool:
    return isinstance(op, PipeBarrierOp) and op.pipe.data is pipe


def _runs_only_if_at_least(op: Operation, larger: Item, smaller: Item) -> bool:
    branch = op.parent_op()
    if not isinstance(branch, scf.IfOp) or op.parent_region() is not branch.true_region:
        return False
    test = branch.cond.owner
    if not isinstance(test, Operation) or binary_kind(test) != "sge":
        return False
    return all(
        given is wanted
        or (constant_of(given) is not None and constant_of(given) == constant_of(wanted))
        for given, wanted in zip(test.operands, (larger, smaller), strict=True)
    )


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
