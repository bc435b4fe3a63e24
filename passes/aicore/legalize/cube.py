"""Legal forms of the instructions that feed, run and empty the cube."""

import math

from xdsl.ir import Operation

from ....dialects import aicore
from ....dialects.aicore import Memory, Pipe
from ....dialects.aicore.builder import ByteAddress
from ....dialects.aicore.hardware import BLOCK_BYTES, FRACTAL_BYTES, FRACTAL_ROWS, SQUARE_SIDE
from ....dialects.common.elements import Element
from ....dialects.common.emitter import Int, aligned, bounds, compute, divisor, round_up
from ....dialects.common.traversal import users
from .rewrite import Rewrite


def raise_rows(rewrite: Rewrite, op: aicore.MmadOp) -> None:
    m = rewrite.fields["m"]
    rewrite.issue_piece(m=round_up(m, FRACTAL_ROWS), useful_m=rewrite.fields.get("useful_m", m))
    rewrite.erase()


def order_mmad(rewrite: Rewrite, op: aicore.MmadOp) -> None:
    rewrite.core.pipe_barrier(Pipe.M)


def order_store(rewrite: Rewrite, op: aicore.FixpipeOp) -> None:
    rewrite.core.pipe_barrier(Pipe.FIX)


def multiply_zeros(rewrite: Rewrite, op: aicore.MmadInitOp) -> None:
    """An empty sum is rare. So it drains the core to borrow L0, and takes no room and no flags."""
    operands = [*rewrite.buffers_in(Memory.L0A), *rewrite.buffers_in(Memory.L0B)]
    if any(_is_live_at(buffer, op) for buffer in operands):
        return
    core = rewrite.core
    element = Element.I8 if op.types[0] is Element.I8 else Element.F16
    m = round_up(rewrite.fields["m"], FRACTAL_ROWS)
    n = rewrite.fields["n"]
    core.pipe_barrier(Pipe.ALL)
    zeros: list[ByteAddress] = []
    for memory, side in ((Memory.L0A, m), (Memory.L0B, round_up(n, FRACTAL_ROWS))):
        size_bytes = rewrite.target.capacity_bytes(memory)
        zeros.append((core.emit(aicore.BufferOp(memory, size_bytes, address=0)).result, 0))
        core.issue(aicore.ClearOp, [], zeros[-1:], rows=1, blocks=side, pitch=side)
    core.pipe_barrier(Pipe.ALL)
    sums, *bias = rewrite.addresses
    depth = BLOCK_BYTES // element.size_bytes
    core.issue(aicore.MmadOp, [element], [sums, *zeros, *bias], m=m, n=n, k=depth, init=1)
    core.pipe_barrier(Pipe.ALL)
    rewrite.erase()


def _is_live_at(buffer: aicore.BufferOp, op: Operation) -> bool:
    """Whether what was written to the buffer before `op` may be read after it."""
    block = buffer.parent
    here = None if block is None else block.find_ancestor_op_in_block(op)
    if block is None or here is None:
        return False
    position = block.get_operation_index(here)
    holders = map(block.find_ancestor_op_in_block, users(buffer.result))
    uses = [block.get_operation_index(holder) for holder in holders if holder is not None]
    return bool(uses) and min(uses) <= position <= max(uses)


def load_in_pieces(rewrite: Rewrite, op: aicore.LoadFractalsOp) -> None:
    if not isinstance(rewrite.fields["transpose"], int):
        return
    if not op.turns_fractals:
        _load_column_blocks(rewrite, op)
    elif not _has_room_for_squares(rewrite, op):
        return
    elif aicore.memory_of(op.destination) is Memory.L0A:
        _turn_left_operand(rewrite)
    else:
        _turn_right_operand(rewrite)
    rewrite.erase()


def _load_column_blocks(rewrite: Rewrite, op: aicore.LoadFractalsOp) -> None:
    core = rewrite.core
    size = op.types[0].size_bytes
    width = BLOCK_BYTES // size
    pitch = rewrite.fields["pitch"]
    rows = round_up(rewrite.fields["rows"], FRACTAL_ROWS)

    def block_by_block() -> None:
        with core.loop(0, rewrite.fields["columns"], width) as column:
            rewrite.issue_piece(column * rows * size, column * pitch * size, columns=width)

    has_no_gaps = compute("eq", rows, pitch) if divisor(pitch) % FRACTAL_ROWS == 0 else 0
    core.branch(has_no_gaps, lambda: rewrite.issue_piece(rows=pitch), block_by_block)


def _has_room_for_squares(rewrite: Rewrite, op: aicore.LoadFractalsOp) -> bool:
    fields = rewrite.fields
    if divisor(fields["pitch"]) % SQUARE_SIDE:
        return False
    if divisor(fields["columns"]) % SQUARE_SIDE == 0:
        return True
    buffer, offset = rewrite.addresses[0]
    rows, columns, start = (bounds(x)[1] for x in (fields["rows"], fields["columns"], offset))
    if not isinstance(buffer.owner, aicore.BufferOp) or math.isinf(rows + columns + start):
        return False
    size_bytes = aligned(int(rows), SQUARE_SIDE) * aligned(int(columns), SQUARE_SIDE)
    return start + size_bytes <= buffer.owner.size_bytes


def _turn_left_operand(rewrite: Rewrite) -> None:
    depth = round_up(rewrite.fields["rows"], SQUARE_SIDE)
    with rewrite.core.loop(0, rewrite.fields["columns"], SQUARE_SIDE) as column:
        rewrite.issue_piece(column * depth, column * rewrite.fields["pitch"], columns=SQUARE_SIDE)


def _turn_right_operand(rewrite: Rewrite) -> None:
    core = rewrite.core
    needed = round_up(rewrite.fields["columns"], FRACTAL_ROWS)
    written = round_up(rewrite.fields["columns"], SQUARE_SIDE)
    is_odd: Int = 0 if divisor(needed) % SQUARE_SIDE == 0 else compute("ne", needed, written)
    row_bytes = needed // FRACTAL_ROWS * FRACTAL_BYTES
    with core.loop(0, rewrite.fields["rows"], SQUARE_SIDE) as row:
        # The spare half of the last square lies where the next piece starts.
        core.branch(is_odd, lambda: core.pipe_barrier(Pipe.MTE1))
        offsets = row // SQUARE_SIDE * row_bytes, row * BLOCK_BYTES
        rewrite.issue_piece(*offsets, rows=SQUARE_SIDE, columns=written)
