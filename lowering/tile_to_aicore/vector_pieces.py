"""Moves pieces of a tile between global memory and UB.

A copy can only start at a block of UB. The scalar unit moves the elements of any other piece.
"""

from ...dialects import aicore
from ...dialects.aicore.builder import ByteAddress, fitting
from ...dialects.aicore.hardware import BLOCK_BYTES
from ...dialects.common.elements import Element
from ...dialects.common.emitter import Int, compute, item, minimum
from . import vector_transfers
from .ub import Matrix, Ub
from .window import Window

_STAGED_ELEMENTS = 64


def scalar_load(ub: Ub, element: Element, address: ByteAddress) -> Int:
    load = aicore.ScalarLoadOp(element, address[0], item(fitting(address[1])))
    return ub.core.index(ub.core.emit(load).result)


def scalar_store(ub: Ub, matrix: Matrix, row: Int, column: Int, value: Int) -> None:
    ub.core.issue(aicore.ScalarStoreOp, [matrix.element], [matrix.at(row, column)], value=value)


def _can_copy(ub: Ub, window: Window, column: Int) -> Int:
    """1 if the rows are contiguous and start at a block, and else 0."""
    block_columns = BLOCK_BYTES // window.element.size_bytes
    stride = 1 if window.extents[1] == 1 else window.strides[1]
    is_contiguous = ub.core.select(compute("eq", stride, 1), 1, 0)
    return ub.core.select(compute("eq", column % block_columns, 0), is_contiguous, 0)


def load_piece(ub: Ub, matrix: Matrix, window: Window, row: Int, column: Int) -> None:
    core = ub.core
    rows, columns = window.extents
    block_columns = BLOCK_BYTES // window.element.size_bytes
    # A copy fills its last block with rubbish, which does no harm past the valid columns.
    is_last = (
        1
        if column + columns is matrix.extents[1]
        else compute("sge", column + columns, matrix.extents[1])
    )
    copied = core.select(is_last, columns, columns // block_columns * block_columns)
    copied = copied * _can_copy(ub, window, column)
    if copied != 0:
        part = matrix.part(row, column, (rows, copied))
        core.branch(
            1 if copied is columns else compute("sgt", copied, 0),
            lambda: vector_transfers.copy_rows(ub, part, window.columns(0, copied), to_ub=True),
        )
    if columns - copied == 0:
        return

    def move_each_element() -> None:
        with core.loop(copied, columns) as at_column, core.loop(0, rows) as at_row:
            value = scalar_load(ub, window.element, window.row(at_row).columns(at_column, 1).start)
            scalar_store(ub, matrix, row + at_row, column + at_column, value)

    def repeat_first_column() -> None:
        with core.loop(0, rows * minimum(columns, 1)) as at_row:
            value = scalar_load(ub, window.element, window.row(at_row).start)
            with core.loop(copied, columns) as at_column:
                scalar_store(ub, matrix, row + at_row, column + at_column, value)

    core.branch(compute("eq", window.strides[1], 0), repeat_first_column, move_each_element)


def store_piece(ub: Ub, matrix: Matrix, window: Window, row: Int, column: Int) -> None:
    core = ub.core
    part = matrix.part(row, column, window.extents)
    if column == 0:
        vector_transfers.store(ub, part, window)
        return

    def by_elements() -> None:
        rows, columns = window.extents
        step = 1 if columns == 1 else _STAGED_ELEMENTS
        with core.loop(0, rows) as at_row, core.loop(0, columns, step) as first:
            count = minimum(step, columns - first)
            blocks = ub.blocks(matrix.element, step, count)
            with core.loop(0, count) as at:
                value = scalar_load(ub, matrix.element, part.at(at_row, first + at))
                scalar_store(ub, blocks, at, 0, value)
            goal = window.row(at_row).columns(first, count).transposed()
            vector_transfers.copy_rows(ub, blocks, goal, to_ub=False)

    can_copy = 0 if window.extents[1] == 1 else _can_copy(ub, window, column)
    core.branch(
        compute("eq", can_copy, 1),
        lambda: vector_transfers.copy_rows(ub, part, window, to_ub=False),
        by_elements,
    )
