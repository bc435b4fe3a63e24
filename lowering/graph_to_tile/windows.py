"""Emits the loads of an image's windows: a convolution's patches, and a whole stencil."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from xdsl.ir import SSAValue

from ...analysis.cost.patches import Patches
from ...analysis.graph.space import Node
from ...analysis.graph.stencils import halo, phases
from ...dialects import tile
from ...dialects.common.elements import Element
from ...dialects.common.emitter import Int, ceil_div, compute, item, maximum, minimum
from ...dialects.common.functions import REDUCTIONS, reduction_identity
from ...dialects.common.windows import WindowAxis, most_places
from ...dialects.tile import TileType

if TYPE_CHECKING:
    from .frame import Frame


def _covered(axis: WindowAxis, place: Int, places: Int) -> tuple[Int, Int, Int, Int]:
    """The first element and the count that some windows cover, and the padding on each side."""
    start = place * axis.step - axis.before
    stop = start + (places - 1) * axis.step + axis.reach
    first = maximum(start, 0)
    end = minimum(stop, axis.size)
    return first, end - first, maximum(0 - start, 0), maximum(stop - axis.size, 0)


def load_patches(frame: Frame, node: Node) -> SSAValue:
    """For a frame of pixels by k. It loads only the part of the image that these windows cover."""
    patches = Patches.of(node)
    down, across = node.window
    pixel = frame.position.get(frame.axes[0], 0)
    count = frame.extent(0)
    line = pixel // across.places
    place = pixel % across.places
    if patches.by_lines:
        lines, first_row = 1, 0
        x, width, left, right = _covered(across, place, count)
    else:
        lines, first_row = (place + count - 1) // across.places + 1, place
        x, width, left, right = _covered(across, 0, across.places)
        padded_size = across.before + across.size + across.after
        if most_places(padded_size, across.window, across.step, across.dilation) == across.places:
            width = across.size  # Whole lines load in one transfer.
    y, height, top, bottom = _covered(down, line, lines)

    channel = frame.position[frame.axes[1]] // patches.positions
    channels = minimum(frame.shape[1] // patches.positions, patches.channels - channel)
    stride = patches.pixel_stride
    view = frame.build.view(
        frame.kernel.sources[node.source],
        frame.start_of(node.access) + (y * across.size + x) * stride + channel,
        (height, width, channels),
        (across.size * stride, stride, 1),
    )
    items = [patches.pixels(frame.shape[0]), first_row, top, left, bottom, right]
    items += [down.window, across.window, down.step, across.step, down.dilation, across.dilation]
    size = [item(count), item(frame.extent(1))]
    type = TileType.of(node.element, frame.shape)
    return frame.build.emit(tile.PatchesOp([view, *map(item, items)], size, type)).result


def apply_stencil(frame: Frame, node: Node) -> SSAValue:
    """A loop goes down the window. The positions across it are rows of the lines that it loads."""
    build = frame.build
    down, across = node.window
    line, pixel, channel = map(frame.start_of, node.places)
    channels = frame.kernel.size(node.sizes[0])
    rows, columns = frame.shape
    valid_rows, valid_columns = frame.extent(0), frame.extent(1)
    # A maximum is exact in any type, and takes half the time in f16.
    stays_narrow = node.function == "max" and node.element in frame.kernel.narrow_floats
    element = node.element if stays_narrow else Element.F32
    padding = reduction_identity(node.function, element)

    def load_line(y: Int, phase: int, further_rows: int) -> SSAValue:
        wanted = valid_rows + further_rows
        x = pixel * across.step + phase - across.before
        margin = minimum(ceil_div(maximum(0 - x, 0), across.step), wanted)
        end = minimum(ceil_div(maximum(across.size - x, 0), across.step), wanted)
        inside = maximum(minimum(y, down.size - 1), 0)
        count = build.select(compute("eq", inside, y), maximum(end - margin, 0), 0)
        first = inside * across.size + maximum(
            minimum(x + margin * across.step, across.size - 1), 0
        )
        view = build.view(
            frame.kernel.sources[node.source],
            frame.start_of(node.access) + first * channels + channel,
            (count, valid_columns),
            (across.step * channels, 1),
        )
        type = TileType.of(node.element, (rows + further_rows, columns))
        size = [item(wanted), item(valid_columns)]
        return build.emit(tile.PaddedLoadOp(view, item(margin), padding, size, type)).result

    def load_weights(tap: Int) -> SSAValue | None:
        if node.index_source < 0:
            return None
        shape = down.window * across.window, channels
        view = build.view(frame.kernel.sources[node.index_source], 0, shape, (channels, 1))
        size = across.window, valid_columns
        return build.load(view, (tap * across.window, channel), (across.window, columns), size)

    def add_line(tap: Int, carried: Sequence[SSAValue]) -> list[SSAValue]:
        y = line * down.step + tap * down.dilation - down.before
        by_phase = phases(across)
        lines = {phase: load_line(y, phase, halo(own)) for phase, own in by_phase.items()}
        weights = load_weights(tap)
        weights = weights and build.cast(weights, element)
        (total,) = carried
        for phase, positions in by_phase.items():
            whole = build.cast(lines[phase], element)
            for position, row in positions:
                term = build.rows(whole, row, rows)
                if weights is not None:
                    term = build.apply("mul", term, build.rows(weights, position, 1))
                total = build.apply(REDUCTIONS[node.function], total, term)
        return [total]

    empty = build.splat(padding, element, frame.shape)
    return build.carry(0, down.window, 1, [empty], add_line)[0]
