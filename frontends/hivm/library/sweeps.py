"""Issues one vector instruction over a matrix, and finds out whether the vector unit can do so."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from ....dialects import aicore
from ....dialects.aicore import Pipe
from ....dialects.aicore.builder import ByteAddress
from ....dialects.aicore.hardware import BLOCK_BYTES, MAX_REPEAT_STRIDE_BLOCKS, MAX_REPEATS
from ....dialects.common.elements import Element
from ....dialects.common.emitter import Int, compute, known, minimum, product
from ..core import Core
from ..ir import Op, Unsupported
from ..views import View

_OPERAND_NAMES = ("dst", "a", "b")


def temporary(core: Core, op: Op) -> View | None:
    return next(iter(core.views(op, "temp_buffer")), None)


def required(temp: View | None) -> View:
    if temp is None:
        raise Unsupported("it needs a temp_buffer")
    return temp


def is_whole_blocks(view: View, count: Int) -> Int:
    return compute("eq", count % view.block_length, 0)


def starts_at_a_block(view: View) -> Int:
    if view.width == 1:
        return compute("eq", (view.base_bytes * 8 + view.offset) % view.block_length, 0)
    return compute("eq", view.start_bytes % BLOCK_BYTES, 0)


def has_aligned_rows(core: Core, view: View) -> Int:
    """Whether the last axis is dense, and the others step by whole blocks."""
    *outer, (columns, step) = zip(view.sizes, view.strides, strict=True)
    steps = [is_whole_blocks(view, stride) for size, stride in outer if size != 1]
    return core.all_of([1 if columns == 1 else compute("eq", step, 1), *steps])


def suit_the_vector_unit(core: Core, views: Iterable[View]) -> Int:
    return core.all_of(
        condition
        for view in views
        for condition in (starts_at_a_block(view), has_aligned_rows(core, view))
    )


def needs_scalar_code_for_i16(*views: View) -> bool:
    """aicore has no arithmetic on i16. Scalar code for more than a block would falsify the time."""
    narrow = [view for view in views if view.type == "i16"]
    if any(compute("sle", product(view.sizes), view.block_length) != 1 for view in narrow):
        raise Unsupported("the simulated vector unit cannot compute on i16")
    return bool(narrow)


def by_vector_or_scalar(
    core: Core, suits: Int, by_vector: Callable[[], None], by_scalar: Callable[[], None] | None
) -> None:
    """Where the vector unit cannot reach its operands, the library works element by element."""
    if by_scalar is not None:

        def in_its_place() -> None:
            with core.scalar_code_for(Pipe.V):
                by_scalar()

        core.branch(suits, by_vector, in_its_place)
    elif suits == 0:
        raise Unsupported("its operands are not aligned to blocks of 32 bytes")
    else:
        by_vector()  # If they are not aligned after all, the run stops with a Fault.


@dataclass(frozen=True)
class Operand:
    """A matrix or, as a source, a block for each row, or one row for all."""

    view: View
    repeats_its_block: bool = False

    @property
    def row_bytes(self) -> Int:
        view = self.view.with_rank(2)
        return 0 if view.sizes[0] == 1 else view.bytes_of(view.strides[0])

    def column_bytes(self, columns: Int) -> Int:
        return 0 if self.repeats_its_block else self.view.bytes_of(columns)

    def address(self, row: Int, column: Int) -> ByteAddress:
        offset = row * self.row_bytes + self.column_bytes(column)
        return self.view.buffer, self.view.start_bytes + offset


@dataclass(frozen=True)
class Sweep:
    """The first operand is the destination, which has one or two axes."""

    core: Core
    instruction: type[aicore.Instruction]
    elements: Sequence[Element]
    operands: Sequence[Operand]
    fields: dict[str, Int]

    def issue(self) -> None:
        destination = self.operands[0].view
        rows, columns = destination.with_rank(2).sizes
        row_bytes = [operand.row_bytes for operand in self.operands]
        is_static = all(isinstance(number, int) for number in (rows, columns, *row_bytes))
        if destination.rank == 1 or not is_static:
            for row in self.core.trips(rows):
                self._with_count(row, columns)
        else:
            self._in_repeats(known(rows), known(columns))

    @property
    def _full_lanes(self) -> int:
        return min(operand.view.repeat_length for operand in self.operands)

    def _in_repeats(self, rows: int, columns: int) -> None:
        """The repeats run down the rows or along them, whichever takes fewer instructions."""
        lanes = self._full_lanes
        whole_repeats, rest = divmod(columns, lanes)
        row_bytes = [operand.row_bytes for operand in self.operands]
        limit_bytes = MAX_REPEAT_STRIDE_BLOCKS * BLOCK_BYTES
        can_step_rows = all(compute("sle", step, limit_bytes) for step in row_bytes)
        if can_step_rows and rows >= whole_repeats:
            for column in self.core.trips(whole_repeats * lanes, lanes):
                self._down(rows, column, lanes)
        elif whole_repeats:
            for row in self.core.trips(rows):
                self._along(row, whole_repeats)
        if rest and can_step_rows:
            self._down(rows, columns - rest, rest)
        elif rest:
            for row in self.core.trips(rows):
                self._issue(row, columns - rest, [0] * len(row_bytes), lanes=rest)

    def _down(self, rows: int, column: Int, lanes: int) -> None:
        steps = [operand.row_bytes for operand in self.operands]
        for row in self.core.trips(rows, MAX_REPEATS):
            self._issue(row, column, steps, repeats=minimum(rows - row, MAX_REPEATS), lanes=lanes)

    def _along(self, row: Int, repeats: int) -> None:
        lanes = self._full_lanes
        steps = [operand.column_bytes(lanes) for operand in self.operands]
        for first in self.core.trips(repeats, MAX_REPEATS):
            count = minimum(repeats - first, MAX_REPEATS)
            self._issue(row, first * lanes, steps, repeats=count, lanes=lanes)

    def _with_count(self, row: Int, count: Int) -> None:
        steps = [operand.column_bytes(self._full_lanes) for operand in self.operands]
        self._issue(row, 0, steps, count=count)

    def _issue(self, row: Int, column: Int, repeat_bytes: Sequence[Int], **extent: Int) -> None:
        fields = self.fields | extent
        for name, operand, step in zip(_OPERAND_NAMES, self.operands, repeat_bytes, strict=False):
            if operand.repeats_its_block:
                fields[f"{name}_block"] = 0
            if step != operand.view.bytes_of(self._full_lanes):
                fields[f"{name}_repeat"] = step // BLOCK_BYTES
        addresses = [operand.address(row, column) for operand in self.operands]
        self.core.issue(self.instruction, self.elements, addresses, None, **fields)


def sweep(
    core: Core,
    instruction: type[aicore.Instruction],
    elements: Sequence[Element],
    operands: Sequence[View | Operand],
    **fields: Int,
) -> None:
    described = [x if isinstance(x, Operand) else Operand(x) for x in operands]
    Sweep(core, instruction, elements, described, fields).issue()
