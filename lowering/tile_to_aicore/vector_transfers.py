"""Loads and stores between global memory and UB, for any strides."""

from collections.abc import Callable
from dataclasses import replace

from xdsl.dialects.builtin import IntegerAttr, UnitAttr

from ...analysis.graph.tile_counts import is_worth_packing
from ...dialects import aicore
from ...dialects.aicore.hardware import MAX_COPY_ROWS
from ...dialects.aicore.transfers import MAY_OVERWRITE, PART_OF_STORE
from ...dialects.common.elements import Element
from ...dialects.common.emitter import Int, bounds, compute, known, minimum
from ...dialects.common.functions import ATOMICS
from .ub import Matrix, Ub, with_extents
from .window import Window, swapped

_PACKED_AS = {2: Element.F16, 4: Element.F32}
"""The instruction only moves bits."""


def copy_rows(ub: Ub, matrix: Matrix, window: Window, to_ub: bool, row: Int = 0) -> None:
    """Move rows whose elements are contiguous."""
    (rows, columns) = window.extents
    if matrix.shape[0] > MAX_COPY_ROWS < bounds(rows)[1]:
        shorter = replace(matrix, shape=(MAX_COPY_ROWS, matrix.shape[1]))
        with ub.core.disjoint_loop(0, rows, MAX_COPY_ROWS) as first:
            extents = minimum(rows - first, MAX_COPY_ROWS), columns
            copy_rows(ub, shorter, replace(window.row(first), extents=extents), to_ub, row + first)
        return
    on_chip = matrix.at(row)
    stride = window.stride_bytes(0)
    if columns == matrix.pitch and stride == matrix.pitch_bytes:
        rows, columns = 1, rows * columns
    fields: dict[str, Int] = {}
    if rows != 1:
        chip, far = ("dst_stride", "src_stride") if to_ub else ("src_stride", "dst_stride")
        fields = {chip: matrix.pitch_bytes, far: stride}
    locations = [on_chip, window.start] if to_ub else [window.start, on_chip]
    size = columns * window.element.size_bytes
    elements: list[Element] = []
    if window.atomic is not None:
        elements = [window.element]
        fields["atomic"] = 1 + ATOMICS.index(window.atomic)
    copy = ub.core.issue(
        aicore.CopyOp,
        elements,
        locations,
        None,
        rows=rows,
        bytes=size,
        bypass=window.bypass,
        **fields,
    )
    if window.is_ordered:
        copy.attributes[MAY_OVERWRITE] = UnitAttr()
    elif window.store_number is not None:
        copy.attributes[PART_OF_STORE] = IntegerAttr(window.store_number, 64)


def _is_contiguous(shape: tuple[int, int], window: Window) -> bool:
    return shape[1] == 1 or window.strides[1] == 1


def _is_transposed(shape: tuple[int, int], window: Window) -> bool:
    return shape[0] > 1 and window.strides[0] == 1 and window.element is not Element.I64


def _transposable(element: Element) -> Element:
    # Of an i64, the transpose takes the low word.
    return Element.I32 if element is Element.I64 else element


def _load_scattered_row(ub: Ub, result: Matrix, row: Int, window: Window) -> None:
    """Each element arrives in a block of its own, and a transpose closes the gaps."""
    blocks = ub.blocks(result.element, result.shape[1], window.extents[1])
    copy_rows(ub, blocks, window.transposed(), to_ub=True)
    ub.transpose(blocks, result, row)


def load(ub: Ub, window: Window, shape: tuple[int, int]) -> Matrix:
    if _is_contiguous(shape, window):
        result = ub.matrix(window.element, shape, window.extents)
        copy_rows(ub, result, window, to_ub=True)
        return result
    if _is_transposed(shape, window):
        return ub.transposed(load(ub, window.transposed(), swapped(shape)))
    result = ub.matrix(_transposable(window.element), shape, window.extents)
    with ub.core.loop(0, window.extents[0]) as row:
        _load_scattered_row(ub, result, row, window.row(row))
    return result


def load_between(ub: Ub, matrix: Matrix, window: Window, row: Int, padding: float) -> None:
    """Load the window into the rows from `row` on, and fill the other valid rows."""

    def fill(first: Int, stop: Int) -> None:
        ub.core.branch(
            compute("slt", first, stop),
            lambda: ub.core.issue(
                aicore.VdupOp,
                [matrix.element],
                [matrix.at(first)],
                padding,
                count=(stop - first) * matrix.pitch,
            ),
        )

    with ub.core.disjoint():
        copy_rows(ub, matrix, window, to_ub=True, row=row)
        fill(0, row)
        fill(row + window.extents[0], matrix.extents[0])


def gather(ub: Ub, window: Window, shape: tuple[int, int], shift: Callable[[Int], Int]) -> Matrix:
    """Like `load`, with each row moved on by `shift(row)`. A column comes back as a row."""

    def row_window(row: Int) -> Window:
        return replace(window, offset=window.offset + shift(row)).row(row)

    rows = window.extents[0]
    if not _is_contiguous(shape, window):
        result = ub.matrix(_transposable(window.element), shape, window.extents)
        with ub.core.loop(0, rows) as row:
            _load_scattered_row(ub, result, row, row_window(row))
        return result
    if is_column := shape[1] == 1 < shape[0]:
        result = ub.blocks(_transposable(window.element), shape[0], rows)
    else:
        result = ub.matrix(window.element, shape, window.extents)
    with ub.core.disjoint_loop(0, rows) as row:
        copy_rows(ub, result, row_window(row), to_ub=True, row=row)
    return ub.transposed(result) if is_column else result


def _store_rows(ub: Ub, matrix: Matrix, window: Window) -> None:
    """Short rows that lie side by side in memory close up in UB, and leave as one run."""
    rows, columns = window.extents
    size = window.element.size_bytes
    is_dense = isinstance(columns, int) and window.strides[0] == columns != matrix.pitch
    if not (is_dense and is_worth_packing(matrix.shape[0], known(columns), size)):
        copy_rows(ub, matrix, window, to_ub=False)
        return
    packed = ub.matrix(matrix.element, (1, matrix.shape[0] * known(columns)), (1, rows * columns))
    ub.core.issue(
        aicore.VpackOp,
        [_PACKED_AS[size]],
        [packed.at(), matrix.at()],
        rows=rows,
        columns=columns,
        src_stride=matrix.pitch_bytes,
    )
    copy_rows(ub, packed, replace(window, extents=packed.extents), to_ub=False)


def store(ub: Ub, matrix: Matrix, window: Window) -> None:
    matrix = with_extents(matrix, window.extents)
    if _is_contiguous(matrix.shape, window):
        _store_rows(ub, ub.convert(matrix, window.element), window)
    elif _is_transposed(matrix.shape, window):
        _store_rows(ub, ub.transposed(matrix), window.transposed())
    else:
        matrix = ub.convert(matrix, _transposable(window.element))
        with ub.core.loop(0, window.extents[0]) as row:
            blocks = ub.convert(ub.row_to_blocks(matrix, row), window.element)
            copy_rows(ub, blocks, window.row(row).transposed(), to_ub=False)


def scatter(
    ub: Ub,
    matrix: Matrix,
    window: Window,
    is_column: bool,
    with_shift: Callable[[Int, Callable[[Int], None]], None],
) -> None:
    """`with_shift(row, store)` calls `store` with how far the row moves, unless it is left out."""
    if is_column:
        matrix = ub.row_to_blocks(ub.convert(matrix, _transposable(window.element)))
    matrix = ub.convert(matrix, window.element)
    with ub.core.disjoint_loop(0, window.extents[0]) as row:

        def store_row(shift: Int) -> None:
            copy_rows(
                ub, matrix, replace(window, offset=window.offset + shift).row(row), False, row
            )

        with_shift(row, store_row)
