"""Legal forms of the instructions that copy rows."""

from ....dialects import aicore
from ....dialects.aicore.hardware import BLOCK_BYTES
from ....dialects.common.emitter import Int, compute, maximum, minimum
from .rewrite import Rewrite


def separate_rows(rewrite: Rewrite, op: aicore.CopyOp) -> None:
    size = rewrite.fields["bytes"]
    has_gaps = compute("sge", rewrite.fields["src_stride"], size)
    rewrite.core.branch(has_gaps, rewrite.issue_piece, lambda: copy_each_row(rewrite, size))
    rewrite.erase()


def copy_each_row(rewrite: Rewrite, size: Int, **further: Int) -> None:
    """The first `size` bytes of each of a copy's rows, as a copy of their own."""
    fields = rewrite.fields
    with rewrite.core.loop(0, fields["rows"]) as row:
        offsets = row * fields["dst_stride"], row * fields["src_stride"]
        rewrite.issue_piece(*offsets, rows=1, bytes=size, dst_stride=0, src_stride=0, **further)


def load_each_row(rewrite: Rewrite, op: aicore.Nd2NzOp) -> None:
    stride = rewrite.fields["stride"]

    def repeat_one_row() -> None:
        with rewrite.core.loop(0, rewrite.fields["rows"]) as row:
            rewrite.issue_piece(row * BLOCK_BYTES, 0, rows=1, stride=1)

    rewrite.core.branch(
        compute("eq", stride, 0),
        repeat_one_row,
        lambda: rewrite.issue_piece(stride=maximum(stride, 1)),
    )
    rewrite.erase()


def copy_each_column_block(rewrite: Rewrite, op: aicore.UbToL1Op) -> None:
    columns = rewrite.fields["columns"]
    size = op.types[0].size_bytes
    width = BLOCK_BYTES // size
    with rewrite.core.loop(0, columns, width) as column:
        offsets = column * rewrite.fields["pitch"] * size, column * size
        rewrite.issue_piece(*offsets, columns=minimum(width, columns - column))
    rewrite.erase()
