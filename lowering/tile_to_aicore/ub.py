"""How tiles lie in UB, and how one vector instruction sweeps over them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto

from xdsl.ir import SSAValue

from ...dialects import aicore
from ...dialects.aicore import Memory
from ...dialects.aicore.builder import AICoreBuilder, ByteAddress
from ...dialects.aicore.hardware import (
    BLOCK_BYTES,
    MAX_REPEAT_STRIDE_BLOCKS,
    MAX_REPEATS,
    REPEAT_BYTES,
)
from ...dialects.common.elements import Element
from ...dialects.common.emitter import Int, aligned, ceil_div, minimum
from .window import swapped

_MIN_ROWS_FOR_STRIPS = 8
_LONG_ROW = 1024
"""An instruction for each such row hides the scalar work of issuing it."""


@dataclass(frozen=True)
class Matrix:
    """Rows in UB, `pitch` elements apart. `extents` are the valid rows and columns."""

    buffer: SSAValue
    element: Element
    shape: tuple[int, int]
    pitch: int
    extents: tuple[Int, Int]
    first_row: Int = 0
    first_column: Int = 0

    @property
    def pitch_bytes(self) -> int:
        return self.pitch * self.element.size_bytes

    def at(self, row: Int = 0, column: Int = 0) -> ByteAddress:
        rows_before = (self.first_row + row) * self.pitch_bytes
        return self.buffer, rows_before + (self.first_column + column) * self.element.size_bytes

    def part(self, row: Int, column: Int, extents: tuple[Int, Int]) -> "Matrix":
        return replace(
            self,
            extents=extents,
            first_row=self.first_row + row,
            first_column=self.first_column + column,
        )

    @property
    def takes_strips(self) -> bool:
        """Whether one instruction can run down all the rows, a repeat for each."""
        fits = self.pitch_bytes <= MAX_REPEAT_STRIDE_BLOCKS * BLOCK_BYTES
        return fits and self.shape[0] <= MAX_REPEATS


class Spread(Enum):
    """How an operand covers the result."""

    FULL = auto()
    ROW = auto()
    """One row serves for every row."""
    BLOCKS = auto()
    """One block of equal values for each row."""
    SCALAR = auto()
    """One block of equal values."""


Operand = tuple[Matrix, Spread]


def stored_as(element: Element) -> Element:
    return Element.U8 if element is Element.BOOL else element


class Ub:
    def __init__(self, core: AICoreBuilder, narrowest_bytes: int, computes_bf16: bool):
        self.core = core
        self.computes_bf16 = computes_bf16
        # Tiles of every type share one pitch in elements, so that a cast is a single sweep.
        self.pitch_granule = BLOCK_BYTES // narrowest_bytes
        self.unpadded_bytes: dict[aicore.BufferOp, int] = {}

    def matrix(
        self, element: Element, shape: tuple[int, int], extents: tuple[Int, Int], pitch: int = 0
    ) -> Matrix:
        pitch = pitch or aligned(shape[1], self.pitch_granule)
        buffer = self.core.buffer(Memory.UB, shape[0] * pitch * element.size_bytes)
        return Matrix(buffer, stored_as(element), shape, pitch, extents)

    def like(self, matrix: Matrix, element: Element | None = None) -> Matrix:
        return self.matrix(element or matrix.element, matrix.shape, matrix.extents, matrix.pitch)

    def blocks(self, element: Element, rows: int, valid: Int) -> Matrix:
        """A column whose values each start a block."""
        return self.matrix(element, (rows, 1), (valid, 1), BLOCK_BYTES // element.size_bytes)

    def pad_to_whole_repeats(self, matrix: Matrix) -> None:
        """Enlarge the matrix's buffer, for an instruction that cannot stop within a repeat."""
        buffer = matrix.buffer.owner
        assert isinstance(buffer, aicore.BufferOp)
        self.unpadded_bytes.setdefault(buffer, buffer.size_bytes)
        if matrix.first_row == 0:
            buffer.grow_to(aligned(matrix.shape[0] * matrix.pitch_bytes, REPEAT_BYTES))
        else:
            # A view may start at any row, and its valid rows may end where the buffer does.
            buffer.grow_to(self.unpadded_bytes[buffer] + REPEAT_BYTES)

    def fill(self, matrix: Matrix, number: float) -> Matrix:
        count = matrix.shape[0] * matrix.pitch
        self.core.issue(aicore.VdupOp, [matrix.element], [matrix.at()], number, count=count)
        return matrix

    def sweep(
        self,
        instruction: type[aicore.Instruction],
        result: Matrix,
        operands: Sequence[Operand],
        scalar: float | None = None,
        is_exact: bool = False,
    ) -> Matrix:
        """Apply an elementwise instruction to the valid part of `result`, in the fewest steps.

        Unless `is_exact`, it may also write elements that are not valid.
        """
        converts = instruction is aicore.VconvOp
        elements = [operands[0][0].element, result.element] if converts else [result.element]
        everything = [(result, Spread.FULL), *operands]
        names = ("dst", "a", "b")[: len(everything)]
        (rows, columns) = result.shape
        (m, n) = result.extents
        lanes = REPEAT_BYTES // max(element.size_bytes for element in elements)
        strips = (
            all(matrix.takes_strips for matrix, _ in everything)
            and ceil_div(columns, lanes) <= rows
        )
        by_row = any(spread in (Spread.ROW, Spread.BLOCKS) for _, spread in operands)
        ragged = not isinstance(n, int) and rows >= _MIN_ROWS_FOR_STRIPS
        needs_exact_rows = is_exact and (n != columns or result.first_column != 0)
        held = {
            f"{name}_{stride}": 0
            for name, (_, spread) in zip(names, everything, strict=True)
            for stride in ("block", "repeat")
            if spread in (Spread.BLOCKS, Spread.SCALAR)
        }

        def issue(row: Int, column: Int, **fields: Int) -> None:
            locations = [
                matrix.at(
                    row if spread in (Spread.FULL, Spread.BLOCKS) else 0,
                    column if spread in (Spread.FULL, Spread.ROW) else 0,
                )
                for matrix, spread in everything
            ]
            self.core.issue(instruction, elements, locations, scalar, **{**held, **fields})

        if rows == 1:
            issue(0, 0, count=m * n if is_exact else n)
        elif strips and (by_row or ragged or needs_exact_rows):
            steps = {
                f"{name}_repeat": matrix.pitch_bytes
                // BLOCK_BYTES
                * (spread in (Spread.FULL, Spread.BLOCKS))
                for name, (matrix, spread) in zip(names, everything, strict=True)
            }
            with self.core.disjoint_loop(0, n, lanes) as column:
                issue(0, column, repeats=m, lanes=minimum(lanes, n - column), **steps)
        elif by_row or needs_exact_rows or (not isinstance(n, int) and columns >= _LONG_ROW):
            with self.core.disjoint_loop(0, m) as row:
                issue(row, 0, count=n)
        else:
            issue(0, 0, count=m * result.pitch)
        return result

    def copy_valid_part(self, source: Matrix, result: Matrix) -> None:
        """Copy what is valid in `source`, and leave the rest of `result` as it is."""
        into = with_extents(result, source.extents)
        self.sweep(aicore.ARITHMETIC["vcopy"], into, [(source, Spread.FULL)], is_exact=True)

    def convert(self, matrix: Matrix, element: Element) -> Matrix:
        for step in _conversion_path(matrix.element, stored_as(element)):
            matrix = self.sweep(aicore.VconvOp, self.like(matrix, step), [(matrix, Spread.FULL)])
        return matrix

    def transpose(self, source: Matrix, result: Matrix, row: Int = 0) -> Matrix:
        self.core.issue(
            aicore.VtransposeOp,
            [result.element],
            [result.at(row), source.at()],
            rows=source.extents[0],
            columns=source.extents[1],
            dst_stride=result.pitch_bytes,
            src_stride=source.pitch_bytes,
        )
        return result

    def transposed(self, source: Matrix) -> Matrix:
        if source.element is Element.I64:
            source = self.convert(source, Element.I32)
        result = self.matrix(source.element, swapped(source.shape), swapped(source.extents))
        return self.transpose(source, result)

    def row_to_blocks(self, source: Matrix, row: Int = 0) -> Matrix:
        """One row of `source` as a column of blocks."""
        result = self.blocks(source.element, source.shape[1], source.extents[1])
        self.core.issue(
            aicore.VtransposeOp,
            [source.element],
            [result.at(), source.at(row)],
            rows=1,
            columns=source.extents[1],
            dst_stride=BLOCK_BYTES,
            src_stride=source.pitch_bytes,
        )
        return result


def with_extents(matrix: Matrix, extents: tuple[Int, Int]) -> Matrix:
    return replace(matrix, extents=extents)


def _conversion_path(source: Element, goal: Element) -> list[Element]:
    """The types on the way, chosen so that only the last step can round."""
    if source == goal:
        return []
    if (source, goal) in aicore.VconvOp.TYPES:
        return [goal]
    if Element.F8 in (source, goal):
        return [*_conversion_path(source, Element.F32), *_conversion_path(Element.F32, goal)]
    if source.size_bytes == 1:
        return [Element.F16, *_conversion_path(Element.F16, goal)]
    if goal.size_bytes == 1:
        if source.is_float and source is not Element.F16:
            return [Element.I32, Element.F16, goal]
        return [*_conversion_path(source, Element.F16), goal]
    return [Element.F32, goal]
