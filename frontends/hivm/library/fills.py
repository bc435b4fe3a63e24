"""Fills a view in UB with one value, or each of its rows with a value of its own."""

from ....dialects import aicore
from ....dialects.aicore import Pipe
from ....dialects.aicore.hardware import BLOCK_BYTES, MAX_REPEATS
from ....dialects.common.elements import Element
from ....dialects.common.emitter import Int, ceil_div, compute, minimum
from ..core import Core
from ..ir import Unsupported
from ..views import View
from .sweeps import Operand, by_vector_or_scalar, suit_the_vector_unit, sweep

_VALUES_IN_A_REPEAT = 8
"""Of vbrcb."""


def fill(core: Core, view: View, value: Int) -> None:
    view = view.with_rank(1)

    def by_vector() -> None:
        for position in core.positions(view.sizes[:-2]):
            fill_aligned(core, view.at(position), value)

    by_scalar = None if view.width == 1 else lambda: fill_by_scalar(core, view, value)
    by_vector_or_scalar(core, suit_the_vector_unit(core, [view]), by_vector, by_scalar)


def fill_by_scalar(core: Core, view: View, value: Int) -> None:
    for position in core.positions(view.sizes):
        core.store(view.at(position), value)


def fill_aligned(core: Core, view: View, value: Int) -> None:
    """The vector unit has only lanes of 16 and 32 bits."""
    if view.width == 1:
        sweep(core, aicore.VdupOp, [Element.F16], [view.as_lanes("i16")], bits=0 - value)
    elif view.width == 8:
        _fill_bytes(core, view, value)
    elif view.width == 64:
        _fill_wide(core, view, value)
    else:
        sweep(core, aicore.VdupOp, [view.moved_as], [view], bits=value)


def _fill_bytes(core: Core, view: View, value: Int) -> None:
    columns = view.sizes[-1]
    pairs = view.part(-1, 0, columns - columns % 2).as_lanes("i16")
    two_bytes = core.wrap(compute("andi", value, 0xFF) * 0x101, 16)
    sweep(core, aicore.VdupOp, [Element.F16], [pairs], bits=two_bytes)

    def fill_the_last() -> None:
        with core.scalar_code_for(Pipe.V):
            fill_by_scalar(core, view.part(-1, columns - 1, 1), value)

    core.branch(compute("ne", columns % 2, 0), fill_the_last)


def has_equal_halves(value: Int) -> bool:
    return isinstance(value, int) and (value >> 32) & 0xFFFFFFFF == value & 0xFFFFFFFF


def _fill_wide(core: Core, view: View, value: Int) -> None:
    """The library fills the even and the odd halves in turn, but aicore has no such masks."""
    halves = view.as_lanes("i32")
    if has_equal_halves(value):
        sweep(core, aicore.VdupOp, [Element.I32], [halves], bits=core.wrap(value, 32))
        return
    block = core.spare_ub("i64", view.block_length)
    with core.scalar_code_for(Pipe.V):
        fill_by_scalar(core, block, value)
    source = Operand(block.as_lanes("i32"), repeats_its_block=True)
    sweep(core, aicore.ARITHMETIC["vcopy"], [Element.I32], [halves, source])


def block_of(core: Core, value: Int, type: str, temp: View, number: int = 0) -> Operand:
    """A scalar as an operand, in this block of the temporary buffer."""
    block = temp.recast(type, [1], number * BLOCK_BYTES)
    block = block.part(0, 0, block.block_length)
    fill_aligned(core, block, value)
    return Operand(block, repeats_its_block=True)


def can_spread(core: Core, column: View) -> Int:
    """Whether `spread` takes this matrix of one column."""
    if column.width not in (16, 32):
        return 0
    return suit_the_vector_unit(core, [column.with_axes([0])])


def spread(core: Core, column: View, blocks: View) -> None:
    """Fills one block with each of the values. It writes a multiple of 8 blocks."""
    if column.width not in (16, 32):
        raise Unsupported(f"the vector unit cannot broadcast {column.type}")
    repeats = ceil_div(column.sizes[0], _VALUES_IN_A_REPEAT)
    step = MAX_REPEATS - 1  # So many repeats take whole blocks of values.
    for first in core.trips(repeats, step):
        row = first * _VALUES_IN_A_REPEAT
        source = column.part(0, row, 1).address
        destination = blocks.buffer, blocks.start_bytes + row * BLOCK_BYTES
        count = minimum(repeats - first, step)
        core.issue(aicore.VbrcbOp, [column.moved_as], [destination, source], repeats=count)
