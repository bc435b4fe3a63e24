"""`vbrc`, which broadcasts a scalar or an axis of size 1."""

from ....dialects import aicore
from ....dialects.aicore import Memory, Pipe
from ....dialects.aicore.hardware import BLOCK_BYTES
from ....dialects.common.emitter import Int, ceil_div, compute
from ..core import Converter, Core
from ..ir import Op, Unsupported
from ..views import View
from . import copies, fills
from .sweeps import Operand, by_vector_or_scalar, suit_the_vector_unit, sweep, temporary


def _clear_l1(core: Core, result: View, value: View | Int) -> None:
    if value != 0 or result.rank != 1:
        raise Unsupported("L1 can be filled only with zeros, and along one axis")
    blocks = ceil_div(result.bytes_of(result.sizes[0]), BLOCK_BYTES)
    core.issue(aicore.ClearOp, [], [result.address], rows=1, blocks=blocks, pitch=blocks)


def along_rows(core: Core, result: View, column: View, temp: View | None) -> None:
    """Fills each row of a matrix with its own value."""
    rows, columns = result.sizes
    block_length = result.block_length
    is_aligned = suit_the_vector_unit(core, [result])
    can_spread = fills.can_spread(core, column) if column.sizes[0] != 1 else 0

    def straight_into_the_result() -> None:
        fills.spread(core, column, result)
        core.pipe_barrier(Pipe.V)

    def through_blocks() -> None:
        assert temp is not None
        blocks = temp.recast(result.type, [rows, block_length])
        fills.spread(core, column, blocks)
        core.pipe_barrier(Pipe.V)
        operands = [result, Operand(blocks, repeats_its_block=True)]
        core.branch(
            is_aligned,
            lambda: sweep(core, aicore.ARITHMETIC["vcopy"], [result.moved_as], operands),
            lambda: copies.pack(core, result, blocks),
        )
        core.pipe_barrier(Pipe.V)

    def row_by_row() -> None:
        with core.scalar_code_for(Pipe.V):
            core.branch(
                is_aligned, fill_each_row, lambda: copies.copy_by_scalar(core, result, column)
            )

    def fill_each_row() -> None:
        for row in core.trips(rows):
            fills.fill_aligned(core, result.row(row), core.load(column.row(row)))

    # vbrcb writes 8 rows at a time.
    has_a_block_a_row = result.strides[0] == block_length and rows % 8 == 0
    is_narrow = core.all_of([copies.can_pack(core, result), compute("sle", columns, block_length)])
    if has_a_block_a_row:
        core.branch(core.all_of([can_spread, is_aligned]), straight_into_the_result, row_by_row)
    elif temp is not None:
        can_be_written = 1 if is_narrow == 1 else is_aligned
        core.branch(core.all_of([can_spread, can_be_written]), through_blocks, row_by_row)
    else:
        row_by_row()


def _one_value(core: Core, result: View, source: View) -> None:
    def by_vector() -> None:
        with core.scalar_code_for(Pipe.V):
            fills.fill_aligned(core, result, core.load(source))

    suits = suit_the_vector_unit(core, [result])
    by_vector_or_scalar(core, suits, by_vector, lambda: copies.copy_by_scalar(core, result, source))


def _convert(core: Core, op: Op) -> None:
    (source,) = map(core.operand, op.group("ins"))
    (result,) = core.views(op, "outs")
    if result.memory is Memory.L1:
        _clear_l1(core, result, source)
    elif not isinstance(source, View):
        fills.fill(core, result, source)
    elif result.rank == 0 or source.sizes[-1] != 1 or result.sizes[-1] == 1:
        copies.copy(core, result, source)
    elif result.rank == 1:
        _one_value(core, result, source)
    else:
        for position in core.positions(result.sizes[:-2]):
            along_rows(core, result.at(position), source.at(position), temporary(core, op))


CONVERTERS: dict[str, Converter] = {"hivm.hir.vbrc": _convert}
