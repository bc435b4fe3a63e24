"""Emits a `graph.lookup` for one tile."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from xdsl.ir import SSAValue

from ...analysis.graph.space import Node
from ...analysis.graph.ub_budget import table_columns
from ...dialects import tile
from ...dialects.common.elements import Element, compute_element
from ...dialects.common.emitter import Int, compute, item
from ...dialects.tile import TileType, tile_type

if TYPE_CHECKING:
    from .frame import Frame

_SIGN_SHIFT = -31
_LARGEST_INDEX = 2**31 - 1


def load_table(frame: Frame, table: Node, first: Int = 0) -> SSAValue:
    """The tile's rows of a table, with as many entries from `first` on as UB holds."""
    kernel = frame.kernel
    rows = frame.axes[0]
    stride, entries = map(kernel.size, table.sizes)
    has_rows = rows in table.access.axes
    view = frame.build.view(
        kernel.sources[table.source],
        frame.start_of(table.access),
        (frame.extent(0) if has_rows else 1, entries),
        (kernel.size(table.access.stride(rows)) if has_rows else 1, stride),
    )
    height = frame.shape[0] if has_rows else 1
    width = table_columns(table.sizes[1], table.element.size_bytes)
    loaded = frame.build.load(view, (0, first), (height, width))
    if table.element.size_bytes in (2, 4):
        return loaded
    return frame.build.cast(loaded, compute_element(table.element))


def look_up(frame: Frame, index: int) -> SSAValue:
    """A long table is taken in parts, and each index keeps what its own part gave.

    Only the first part sees an index that is too low, and only the last one that is too high.
    """
    build = frame.build
    f = build.apply
    table_node, index_node = frame.space.nodes[index].arguments
    table = frame.space.nodes[table_node]
    entries = frame.kernel.size(table.sizes[1])
    width = table_columns(table.sizes[1], table.element.size_bytes)
    shape = frame.shape_along(frame.space.axes_of[index])
    across = frame.space.axes_of[index_node] | (frame.space.axes_of[index] & {frame.axes[1]})

    given = frame.spread(index_node, across, Element.I32)
    minus_one_if_negative = build.emit(tile.ShiftOp(given, _SIGN_SHIFT, tile_type(given))).result
    indices = f("sub", given, f("mul", minus_one_if_negative, frame.number(entries)))

    def pick(part: SSAValue, own: SSAValue, first: Int) -> SSAValue:
        type = TileType.of(tile_type(part).element, shape)
        return build.emit(tile.LookupOp(part, own, item(first), item(entries), type)).result

    if isinstance(entries, int) and entries <= width:
        return pick(frame.values[table_node], indices, 0)

    def pick_from_part(part: SSAValue, own: SSAValue, first: Int) -> SSAValue:
        highest = build.select(compute("sge", first + width, entries), _LARGEST_INDEX, width - 1)
        picked = pick(part, f("min", own, frame.number(highest)), first)
        return build.cast(picked, compute_element(table.element))

    def add_part(first: Int, carried: Sequence[SSAValue]) -> list[SSAValue]:
        own = f("sub", indices, frame.number(first))
        picked = pick_from_part(load_table(frame, table, first), f("max", own, 0), first)
        is_earlier = build.cast(f("less", own, 0), tile_type(picked).element)
        return [f("where", is_earlier, carried[0], picked)]

    start = pick_from_part(frame.values[table_node], indices, 0)
    return build.carry(width, entries, width, [start], add_part)[0]
