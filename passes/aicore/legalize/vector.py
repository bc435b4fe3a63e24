"""Legal forms of comparisons, extremes, selections and transposes."""

import math

from xdsl.rewriter import InsertPoint, Rewriter

from ....dialects import aicore
from ....dialects.aicore import Pipe
from ....dialects.aicore.hardware import (
    BLOCK_BYTES,
    MAX_REPEATS,
    REPEAT_BYTES,
    SPILL_BYTES,
    TRANSPOSED_ROWS,
)
from ....dialects.aicore.vector import CompareOp
from ....dialects.common.elements import Element
from ....dialects.common.emitter import Int, bounds, ceil_div, compute, divisor, minimum
from .rewrite import Rewrite

_SOURCE_REPEATS = ("a_repeat", "b_repeat")
_COMPARED_REPEATS = 252
"""The most repeats whose bits end at the end of a block."""
_MAX_REPEAT_STRIDE_BYTES = 65535 * BLOCK_BYTES


def compare_in_repeats(rewrite: Rewrite, op: CompareOp) -> None:
    fields = dict(rewrite.fields)
    repeats = fields.pop("count") // op.full_lanes
    sources = [name for name in _SOURCE_REPEATS if name in op.fields]
    bytes_in_repeat = [
        op.full_lanes // 8,
        *(fields.get(name, REPEAT_BYTES // BLOCK_BYTES) * BLOCK_BYTES for name in sources),
    ]
    scalar = None if op.scalar is None else op.scalar.value.data

    def issue(first: Int, count: Int) -> None:
        pairs = zip(rewrite.addresses, bytes_in_repeat, strict=True)
        addresses = [(buffer, offset + first * step) for (buffer, offset), step in pairs]
        rewrite.core.issue(type(op), op.types, addresses, scalar, **fields | {"repeats": count})

    bits = op.destination.owner
    room = (
        bits.size_bytes // (op.full_lanes // 8) if isinstance(bits, aicore.BufferOp) else math.inf
    )
    if min(bounds(repeats)[1], room) <= MAX_REPEATS:
        issue(0, repeats)
    else:
        with rewrite.core.loop(0, repeats, _COMPARED_REPEATS) as first:
            issue(first, minimum(_COMPARED_REPEATS, repeats - first))
    rewrite.erase()


def drop_indices(rewrite: Rewrite, op: aicore.VectorOp) -> None:
    spare = rewrite.spare_address()
    if spare is None:
        return
    core = rewrite.core
    fields = dict(rewrite.fields)
    size = op.types[0].size_bytes
    step = SPILL_BYTES // (2 * size)
    count = fields.get("count")
    repeats = fields["repeats"] if count is None else ceil_div(count, op.full_lanes)
    repeat_bytes = fields.get("a_repeat", REPEAT_BYTES // BLOCK_BYTES) * BLOCK_BYTES
    (result, result_start), (source, start) = rewrite.addresses
    pairs = rewrite.spare_buffer(spare + BLOCK_BYTES, SPILL_BYTES), 0
    with core.loop(0, repeats, step) as first:
        values = minimum(step, repeats - first)
        if count is None:
            fields["repeats"] = values
        else:
            fields["count"] = minimum(step * op.full_lanes, count - first * op.full_lanes)
        core.pipe_barrier(Pipe.V)
        addresses = [pairs, (source, start + first * repeat_bytes)]
        core.issue(type(op), op.types, addresses, None, **fields | {"with_index": 1})
        core.pipe_barrier(Pipe.V)
        addresses = [(result, result_start + first * size), pairs]
        core.issue(aicore.VpickEvenOp, op.types, addresses, count=values)
    rewrite.erase()


def load_mask(rewrite: Rewrite, op: aicore.VselOp) -> None:
    spare = rewrite.spare_address()
    bits, offset = rewrite.addresses[3]
    if spare is None or not isinstance(bits.owner, aicore.BufferOp):
        return
    core = rewrite.core
    barrier = op.prev_op
    address = offset + (bits.owner.address or 0)
    if bits.owner.rotation is not None:
        address += rewrite.adopt(bits.owner.slot) * bits.owner.size_bytes
    word = rewrite.spare_buffer(spare, BLOCK_BYTES)
    core.issue(aicore.VdupOp, [Element.I32], [(word, 0)], lanes=BLOCK_BYTES // 4, value=address)
    if isinstance(barrier, aicore.PipeBarrierOp) and barrier.pipe.data is Pipe.V:
        # The barrier that waits for the bits can wait for their address too.
        barrier.detach()
        Rewriter.insert_op(barrier, InsertPoint.before(op))
    else:
        core.pipe_barrier(Pipe.V)
    core.issue(aicore.LoadMaskOp, [], [(word, 0)])
    core.pipe_barrier(Pipe.V)


def transpose_in_tiles(rewrite: Rewrite, op: aicore.VtransposeOp) -> None:
    spare = rewrite.spare_address()
    if spare is not None:
        _Transpose(rewrite, op, spill=spare + BLOCK_BYTES).issue()
        rewrite.erase()


class _Transpose:
    """Each instruction costs 36 register writes, so repeats run along the longer side."""

    def __init__(self, rewrite: Rewrite, op: aicore.VtransposeOp, spill: int):
        self.rewrite = rewrite
        self.core = rewrite.core
        self.spill = spill
        self.size = op.types[0].size_bytes
        self.width = op.tile_columns
        self.rows = rewrite.fields["rows"]
        self.columns = rewrite.fields["columns"]
        self.dst_stride = rewrite.fields["dst_stride"]
        self.src_stride = rewrite.fields["src_stride"]
        self.max_repeats = op.max_repeats

    def issue(self) -> None:
        whole_columns = _round_down(self.columns, self.width)
        # A stride bounds the side that lies within it, where nothing else does.
        max_rows = min(bounds(self.rows)[1], bounds(self.dst_stride)[1] / self.size)
        max_columns = min(bounds(self.columns)[1], bounds(self.src_stride)[1] / self.size)
        if max_rows / TRANSPOSED_ROWS <= max_columns / self.width:
            self.along_rows(whole_columns)
        else:
            with self.core.loop(0, whole_columns, self.width) as column:
                self.down_columns(column, self.width, self.max_repeats)
        if divisor(self.columns) % self.width:
            rest = minimum(self.columns - whole_columns, self.width)
            repeats = min(self.max_repeats, SPILL_BYTES // (TRANSPOSED_ROWS * self.size))
            self.core.branch(
                compute("sgt", rest, 0),
                lambda: self.down_columns(whole_columns, rest, repeats, spill=self.spill),
            )

    def along_rows(self, columns: Int) -> None:
        step = self.width * _repeats(self.max_repeats, self.width * self.dst_stride)
        with self.core.loop(0, self.rows, TRANSPOSED_ROWS) as row:
            self.order_half_blocks()
            height = minimum(TRANSPOSED_ROWS, self.rows - row)
            with self.core.loop(0, columns, step) as column:
                self.piece(row, column, height, minimum(step, columns - column))

    def down_columns(self, column: Int, width: Int, max_repeats: int, **fields: Int) -> None:
        step = TRANSPOSED_ROWS * _repeats(max_repeats, TRANSPOSED_ROWS * self.src_stride)
        whole_rows = _round_down(self.rows, TRANSPOSED_ROWS)
        with self.core.loop(0, whole_rows, step) as row:
            self.piece(row, column, minimum(step, whole_rows - row), width, **fields)
            self.order_half_blocks()
        if divisor(self.rows) % TRANSPOSED_ROWS:
            rest = minimum(self.rows - whole_rows, TRANSPOSED_ROWS)
            self.core.branch(
                compute("sgt", rest, 0),
                lambda: self.piece(whole_rows, column, rest, width, **fields),
            )

    def order_half_blocks(self) -> None:
        """Two 8-bit tiles that lie one above the other write the two halves of the same blocks."""
        if self.size == 1:
            self.core.pipe_barrier(Pipe.V)

    def piece(self, row: Int, column: Int, rows: Int, columns: Int, **fields: Int) -> None:
        to_offset = column * self.dst_stride + row * self.size
        from_offset = row * self.src_stride + column * self.size
        self.rewrite.issue_piece(to_offset, from_offset, rows=rows, columns=columns, **fields)


def _round_down(number: Int, multiple: int) -> Int:
    return number if divisor(number) % multiple == 0 else number // multiple * multiple


def _repeats(most: int, stride_bytes: Int) -> int:
    """How many an instruction may have, if each starts this far from the last."""
    return most if bounds(stride_bytes)[1] <= _MAX_REPEAT_STRIDE_BYTES else 1
