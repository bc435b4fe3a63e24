"""Copies of any size between UB and global memory, on a chip that moves only whole blocks.

A load is rounded up. A store must leave the bytes after a row alone, since another core may be
writing them. So its last part is done by two atomic additions of blocks that are zero elsewhere:
first the old bytes negated, which leaves zeros, and then the new ones.
"""

from collections.abc import Callable

from ....dialects import aicore
from ....dialects.aicore import Memory, Pipe
from ....dialects.aicore.buffers import scratch_end
from ....dialects.aicore.builder import ByteAddress
from ....dialects.aicore.hardware import BLOCK_BYTES, LINE_BYTES, REPEAT_BYTES
from ....dialects.common.elements import Element
from ....dialects.common.emitter import Int, aligned, compute, divisor, minimum, round_up
from .rewrite import Rewrite
from .transfers import copy_each_row

_ROWS_AT_ONCE = REPEAT_BYTES // BLOCK_BYTES
_SCRATCH_ROW_BYTES = 2 * BLOCK_BYTES


def copy_whole_blocks(rewrite: Rewrite, op: aicore.CopyOp) -> None:
    size = rewrite.fields["bytes"]
    if op.pipe is Pipe.MTE2:
        whole = round_up(size, BLOCK_BYTES)
        useful = {} if whole is size else {"useful_bytes": size}
        _copy_rows(rewrite, "src_stride", whole, **useful)
    elif divisor(size) % BLOCK_BYTES == 0:
        _copy_rows(rewrite, "dst_stride", size)
    elif op.atomic is not None or (spare := rewrite.spare_address()) is None:
        return
    else:
        whole = size // BLOCK_BYTES * BLOCK_BYTES
        rest = size % BLOCK_BYTES
        core = rewrite.core
        core.branch(compute("sgt", whole, 0), lambda: _copy_rows(rewrite, "dst_stride", whole))
        core.branch(compute("sgt", rest, 0), lambda: _RowEnds(rewrite, spare, whole, rest).store())
    rewrite.erase()


def _copy_rows(rewrite: Rewrite, far_stride: str, size: Int, **further: Int) -> None:
    """One copy if the gaps in global memory are whole blocks too, and else one for each row."""
    core = rewrite.core
    fields = rewrite.fields
    strides = {name: fields[name] for name in ("dst_stride", "src_stride")}

    def row_by_row() -> None:
        copy_each_row(rewrite, size, **further)

    stride = fields[far_stride]
    if fields["rows"] == 1 or (isinstance(stride, int) and stride % BLOCK_BYTES):
        row_by_row()
        return
    if divisor(stride) % BLOCK_BYTES:
        strides[far_stride] = stride // BLOCK_BYTES * BLOCK_BYTES
        is_whole = compute("eq", strides[far_stride], stride)
        # The rule on overlapping rows accepts only the one test below. So a stride that is no
        # whole number of blocks becomes one that fails that test.
        strides["src_stride"] = core.select(is_whole, strides["src_stride"], -BLOCK_BYTES)
    core.branch(
        compute("sge", strides["src_stride"], size),
        lambda: rewrite.issue_piece(bytes=size, **strides, **further),
        row_by_row,
    )


class _RowEnds:
    """Stores the `size` bytes from `start` on of each row, for a few rows at a time."""

    def __init__(self, rewrite: Rewrite, spare: int, start: Int, size: Int):
        self.rewrite = rewrite
        self.core = rewrite.core
        self.start = start
        self.size = size
        self.old = rewrite.spare_buffer(spare + BLOCK_BYTES, REPEAT_BYTES)
        self.isolated = rewrite.spare_buffer(spare + BLOCK_BYTES + REPEAT_BYTES, REPEAT_BYTES)
        self.first: Int = 0
        self.rows: Int = 0

    def in_memory(self, row: Int) -> ByteAddress:
        buffer, offset = self.rewrite.addresses[0]
        return buffer, offset + (self.first + row) * self.rewrite.fields["dst_stride"] + self.start

    def new_bytes(self, row: Int) -> ByteAddress:
        buffer, offset = self.rewrite.addresses[1]
        return buffer, offset + (self.first + row) * self.rewrite.fields["src_stride"] + self.start

    def old_bytes(self, row: Int) -> ByteAddress:
        return self.old, row * BLOCK_BYTES

    def isolated_bytes(self, row: Int) -> ByteAddress:
        return self.isolated, row * BLOCK_BYTES

    def each_row(
        self,
        instruction: type[aicore.Instruction],
        addresses: Callable[[Int], list[ByteAddress]],
        *types: Element,
        **fields: Int,
    ) -> None:
        """The instruction for each row, once everything before it is done."""
        self.core.pipe_barrier(Pipe.ALL)
        with self.core.loop(0, self.rows) as row:
            self.core.issue(instruction, types, addresses(row), None, **fields)

    def store(self) -> None:
        core = self.core
        all_rows = self.rewrite.fields["rows"]
        with core.loop(0, all_rows, _ROWS_AT_ONCE) as first:
            self.first = first
            self.rows = minimum(_ROWS_AT_ONCE, all_rows - self.first)
            self.each_row(
                aicore.CopyOp,
                lambda row: [self.old_bytes(row), self.in_memory(row)],
                bytes=BLOCK_BYTES,
                useful_bytes=self.size,
            )
            self.isolate(self.old_bytes)
            core.pipe_barrier(Pipe.ALL)
            addresses = [self.old_bytes(0), self.isolated_bytes(0)]
            core.issue(aicore.VnegateHalvesOp, [], addresses, blocks=self.rows)
            core.pipe_barrier(Pipe.V)
            self.isolate(self.new_bytes)
            self.add(self.old_bytes)
            self.add(self.isolated_bytes)
        core.pipe_barrier(Pipe.ALL)

    def add(self, blocks: Callable[[Int], ByteAddress]) -> None:
        self.each_row(
            aicore.AddBlockOp, lambda row: [self.in_memory(row), blocks(row)], bytes=self.size
        )

    def isolate(self, source: Callable[[Int], ByteAddress]) -> None:
        """Put each row's bytes among zeros, where `add_block` takes them from."""
        core = self.core
        core.issue(aicore.VdupOp, [Element.I32], [self.isolated_bytes(0)])
        fields = self.rewrite.fields
        numbers = self.rewrite.addresses[0][1], fields["dst_stride"], fields["bytes"]
        odd_count = sum((number % 2 for number in numbers if divisor(number) % 2), 0)
        core.branch(
            compute("eq", odd_count, 0),
            lambda: self.each_row(
                aicore.ARITHMETIC["vcopy"],
                lambda row: [self.isolated_bytes(row), source(row)],
                Element.F16,
                lanes=self.size // 2,
            ),
            lambda: self.isolate_odd_bytes(source),
        )

    def isolate_odd_bytes(self, source: Callable[[Int], ByteAddress]) -> None:
        """The vector unit's lanes are too wide for this, but global memory takes any address."""
        address = aligned(scratch_end(self.rewrite.kernel), LINE_BYTES)
        size_bytes = _ROWS_AT_ONCE * _SCRATCH_ROW_BYTES
        scratch = self.core.emit(
            aicore.BufferOp(Memory.SCRATCH, size_bytes, address=address)
        ).result

        def in_scratch(row: Int, offset: Int) -> ByteAddress:
            return scratch, row * _SCRATCH_ROW_BYTES + offset

        def first_byte(row: Int) -> Int:
            return self.in_memory(row)[1] % 2

        # Those blocks hold zeros until the last copy.
        zeros = self.isolated_bytes

        def copy(addresses: Callable[[Int], list[ByteAddress]]) -> None:
            self.each_row(aicore.CopyOp, addresses, bytes=BLOCK_BYTES)

        # Zeros, the row's block over them, zeros again over its unwanted end, and back into UB.
        copy(lambda row: [in_scratch(row, 0), zeros(row)])
        copy(lambda row: [in_scratch(row, first_byte(row)), source(row)])
        copy(lambda row: [in_scratch(row, first_byte(row) + self.size), zeros(row)])
        copy(lambda row: [self.isolated_bytes(row), in_scratch(row, 0)])
