"""Instructions that only move bytes. They serve for values and for their shadows alike.

The instructions of partial_stores.py change their bytes, so only their shadows move here.

No path leads out of L0A or L0B, so the order within their fractals cannot be observed. Here both
are row-major, which suits the multiply: 16 rows of k for A, and k rows of 16 for B.
"""

from .. import codes as c
from .. import instruction_set as isa
from .. import patches
from ..jit import as_u8, as_u16, as_u32, compiled, fill_bytes, move_bytes
from ..records import Instruction, Site
from ..spans import round_up
from .formats import write_bits


@compiled
def _transpose(
    to: int, to_stride: int, source: int, stride: int, rows: int, columns: int, size: int
) -> None:
    for row in range(rows):
        at = source + row * stride
        if size == 4:
            for column in range(columns):
                as_u32(to + column * to_stride)[row] = as_u32(at)[column]
        elif size == 2:
            for column in range(columns):
                as_u16(to + column * to_stride)[row] = as_u16(at)[column]
        else:
            for column in range(columns):
                as_u8(to + column * to_stride)[row] = as_u8(at)[column]


@compiled
def _nd2nz(instruction: Instruction, to: int, source: int) -> None:
    result = instruction.spans[0]
    rows = instruction.spans[1]
    whole, rest = divmod(rows.size, c.BLOCK)
    for row in range(rows.rows):
        at = to + row * c.BLOCK
        line = source + row * rows.stride
        for block in range(whole):
            move_bytes(at + block * result.stride, line + block * c.BLOCK, c.BLOCK)
        if rest:
            fill_bytes(at + whole * result.stride, 0, c.BLOCK)
            move_bytes(at + whole * result.stride, line + whole * c.BLOCK, rest)


@compiled
def _load_fractals(site: Site, instruction: Instruction, to: int, source: int) -> None:
    size = c.ELEMENT_BYTES[site.element]
    stored = instruction.spans[1]
    width = c.BLOCK // size
    transposed = instruction.fields[c.SWITCH] == 1
    # The operand's fractals, and how many of them lie side by side.
    height, breadth = (
        (c.FRACTAL_ROWS, width) if site.memory[0] == c.L0A else (width, c.FRACTAL_ROWS)
    )
    rows = stored.size // c.BLOCK
    columns = instruction.fields[c.COLUMNS]
    across = round_up(rows if transposed else columns, breadth) // breadth
    # A piece lies within one column block of L1 and within one fractal.
    piece_rows, piece_columns = (
        (breadth, min(height, width)) if transposed else (height, min(breadth, width))
    )
    for column in range(0, round_up(columns, piece_columns), piece_columns):
        for row in range(0, rows, piece_rows):
            at = source + column // width * stored.stride + row * c.BLOCK + column % width * size
            i, j = (column, row) if transposed else (row, column)
            into = (
                to
                + (i // height * across + j // breadth) * c.FRACTAL
                + (i % height * breadth + j % breadth) * size
            )
            if transposed:
                _transpose(into, breadth * size, at, c.BLOCK, piece_rows, piece_columns, size)
            elif breadth == width:
                move_bytes(into, at, c.FRACTAL)
            else:
                for line in range(piece_rows):
                    move_bytes(
                        into + line * breadth * size, at + line * c.BLOCK, piece_columns * size
                    )


@compiled
def _load_patches(site: Site, instruction: Instruction, to: int, source: int) -> None:
    """Each block of the result is one pixel's block of channels, or padding."""
    fields = instruction.fields
    width = c.BLOCK // c.ELEMENT_BYTES[site.element]
    across = round_up(fields[c.COLUMNS], width) // width
    length = patches.line_length(instruction)
    valid_rows = min(fields[c.ROWS], patches.lines(instruction) * length - fields[c.FIRST_ROW])
    fill_bytes(to, c.POISON, instruction.spans[0].size)
    for fractal in range(across):
        block, tap = divmod(fields[c.FIRST_COLUMN] // width + fractal, patches.taps(instruction))
        if block * width >= fields[c.CHANNELS]:
            return
        tap_y, tap_x = divmod(tap, patches.window(instruction, c.WINDOW_X))
        top = tap_y * patches.window(instruction, c.DILATION_Y) - patches.pad(instruction, c.TOP)
        left = tap_x * patches.window(instruction, c.DILATION_X) - patches.pad(instruction, c.LEFT)
        image = source + block * fields[c.HEIGHT] * fields[c.WIDTH] * c.BLOCK
        for row in range(valid_rows):
            line, place = divmod(fields[c.FIRST_ROW] + row, length)
            y = top + line * patches.window(instruction, c.STEP_Y)
            x = left + place * patches.window(instruction, c.STEP_X)
            into = to + (row // 16 * across + fractal) * c.FRACTAL + row % 16 * c.BLOCK
            if 0 <= y < fields[c.HEIGHT] and 0 <= x < fields[c.WIDTH]:
                move_bytes(into, image + (y * fields[c.WIDTH] + x) * c.BLOCK, c.BLOCK)
            else:
                fill_bytes(into, 0, c.BLOCK)


@compiled
def pad_rows(site: Site, instruction: Instruction, to: int) -> None:
    """Fill the rest of each row's last block, after a copy with `pad`."""
    result = instruction.spans[0]
    size = c.ELEMENT_BYTES[site.element]
    for row in range(result.rows):
        for offset in range(round_up(instruction.spans[1].size, size), result.size, size):
            write_bits(to + row * result.stride + offset, site.element, instruction.fields[c.BITS])


@compiled
def move(site: Site, instruction: Instruction, to: int, source: int) -> None:
    result = instruction.spans[0]
    operand = instruction.spans[1]
    size = c.ELEMENT_BYTES[site.element]
    if site.opcode == isa.COPY:
        for row in range(result.rows):
            move_bytes(to + row * result.stride, source + row * operand.stride, operand.size)
            # In a shadow, these zeros say that the padding is defined.
            fill_bytes(to + row * result.stride + operand.size, 0, result.size - operand.size)
    elif site.opcode == isa.ND2NZ:
        _nd2nz(instruction, to, source)
    elif site.opcode == isa.LOAD_FRACTALS:
        _load_fractals(site, instruction, to, source)
    elif site.opcode == isa.LOAD_PATCHES:
        _load_patches(site, instruction, to, source)
    elif site.opcode == isa.VTRANSPOSE:
        _transpose(to, result.stride, source, operand.stride, operand.rows, result.rows, size)
    elif site.opcode == isa.VPICK_EVEN:
        _transpose(to, 0, source, operand.stride, operand.rows, 1, size)
    elif site.opcode == isa.VPICK_ODD:
        _transpose(to, 0, source + size, operand.stride, operand.rows, 1, size)
    elif site.opcode == isa.VPACK:
        for row in range(operand.rows):
            move_bytes(to + row * operand.size, source + row * operand.stride, operand.size)
    elif site.opcode == isa.ADD_BLOCK:
        move_bytes(to, source + result.address % 2, result.size)
    elif site.opcode == isa.VNEGATE_HALVES:
        move_bytes(to, source, result.size)
    elif site.opcode == isa.VBRCB:
        _transpose(to, c.BLOCK, source, 0, c.BLOCK // size, result.size // c.BLOCK, size)
    else:
        for row in range(result.rows):
            fill_bytes(to + row * result.stride, 0, result.size)
