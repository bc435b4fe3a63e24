"""The geometry of the image-to-column load, which its spans, its time and its values share."""

from . import codes as c
from .jit import compiled
from .records import Instruction


@compiled
def pad(instruction: Instruction, which: int) -> int:
    return instruction.fields[c.PADS] >> (8 * which) & 0xFF


@compiled
def window(instruction: Instruction, which: int) -> int:
    return instruction.fields[c.WINDOW] >> (8 * which) & 0xFF


@compiled
def taps(instruction: Instruction) -> int:
    """The positions in a window."""
    return window(instruction, c.WINDOW_Y) * window(instruction, c.WINDOW_X)


@compiled
def _places(padded_size: int, size: int, step: int, dilation: int) -> int:
    return max((padded_size - (size - 1) * dilation - 1) // step + 1, 0)


@compiled
def lines(instruction: Instruction) -> int:
    """How many places the window has down the image."""
    return _places(
        instruction.fields[c.HEIGHT] + pad(instruction, c.TOP) + pad(instruction, c.BOTTOM),
        window(instruction, c.WINDOW_Y),
        window(instruction, c.STEP_Y),
        window(instruction, c.DILATION_Y),
    )


@compiled
def line_length(instruction: Instruction) -> int:
    """How many places the window has across the image."""
    return _places(
        instruction.fields[c.WIDTH] + pad(instruction, c.LEFT) + pad(instruction, c.RIGHT),
        window(instruction, c.WINDOW_X),
        window(instruction, c.STEP_X),
        window(instruction, c.DILATION_X),
    )
