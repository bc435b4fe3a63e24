"""What the operations for sliding windows compute."""

import numpy as np

from ...common.diagnostics import error_at
from ...common.elements import Array
from ...common.interpreter import Values
from ...common.windows import WindowAxis, channel_block, in_channel_blocks, most_places, windows_of
from ..types import SizedOp
from ..windows import PaddedLoadOp, PatchesOp, RowsOp
from .views import View


def _valid_part(op: SizedOp, values: Values) -> list[int]:
    return [max(min(pair), 0) for pair in zip(values.of(op.size), op.type.shape, strict=True)]


def patches(op: PatchesOp, values: Values) -> Array:
    view: View = values[op.view]
    height, width, channels = view.shape
    if not 0 < height * width <= op.pixels:
        raise error_at(op, f"its image has {height * width} pixels, not 1 to {op.pixels}")
    image = np.stack([view.read(op, (line, 0, 0), (width, channels)) for line in range(height)])
    pads = values.of(op.pads)
    axes: list[WindowAxis] = []
    for side, size in enumerate((height, width)):
        window = op.window[side], op.steps[side], op.dilations[side]
        places = most_places(pads[side] + size + pads[2 + side], *window)
        axes.append(WindowAxis(size, *window, pads[side], places))
    matrix = in_channel_blocks(windows_of(image, axes, 0), channel_block(op.type.element))
    rows, columns = _valid_part(op, values)
    first = values[op.first]
    part = matrix.reshape(1, -1, matrix.shape[-1])[:, first : first + rows, :columns]
    if part.shape[1:] != (rows, columns):
        raise error_at(op, f"its size {[rows, columns]} reaches past the image's patches")
    return part


def padded_load(op: PaddedLoadOp, values: Values) -> Array:
    view: View = values[op.view]
    rows, columns = _valid_part(op, values)
    first = values[op.row]
    loaded = view.read(op, (0, 0), view.shape)
    if not (0 <= first <= rows - len(loaded) and loaded.shape[1] == columns):
        raise error_at(op, f"a view of {list(loaded.shape)} at row {first} does not fit its size")
    tile = np.full((1, rows, columns), op.padding)
    tile[0, first : first + len(loaded)] = loaded
    return tile


def some_rows(op: RowsOp, tile: Array) -> Array:
    return tile[:, op.first : op.first + op.type.shape[0]]
