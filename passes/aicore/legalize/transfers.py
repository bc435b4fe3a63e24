"""Legal forms of the instructions that copy rows, and of a notify."""

from ....dialects import aicore
from ....dialects.aicore import Pipe, PipeAttr
from ....dialects.aicore.hardware import BLOCK_BYTES
from ....dialects.common.emitter import compute, minimum
from .rewrite import Rewrite


def copy_each_row(rewrite: Rewrite, op: aicore.CopyOp) -> None:
    core = rewrite.core
    fields = rewrite.fields

    def row_by_row() -> None:
        with core.loop(0, fields["rows"]) as row:
            offsets = row * fields["dst_stride"], row * fields["src_stride"]
            rewrite.issue_piece(*offsets, rows=1, dst_stride=0, src_stride=0)

    has_gaps = compute("sge", fields["src_stride"], fields["bytes"])
    core.branch(has_gaps, rewrite.issue_piece, row_by_row)
    rewrite.erase()


def load_each_row(rewrite: Rewrite, op: aicore.Nd2NzOp) -> None:
    with rewrite.core.loop(0, rewrite.fields["rows"]) as row:
        rewrite.issue_piece(row * BLOCK_BYTES, 0, rows=1, stride=1)
    rewrite.erase()


def copy_each_column_block(rewrite: Rewrite, op: aicore.UbToL1Op) -> None:
    columns = rewrite.fields["columns"]
    size = op.types[0].size_bytes
    width = BLOCK_BYTES // size
    with rewrite.core.loop(0, columns, width) as column:
        offsets = column * rewrite.fields["pitch"] * size, column * size
        rewrite.issue_piece(*offsets, columns=minimum(width, columns - column))
    rewrite.erase()


def notify_after_drain(rewrite: Rewrite, op: aicore.NotifyOp) -> None:
    rewrite.core.pipe_barrier(Pipe.ALL)
    op.pipe = PipeAttr(Pipe.S)
