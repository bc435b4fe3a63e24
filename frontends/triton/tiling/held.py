"""The places where the value of a variable, or of a block that was set aside, is held."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TypeAlias

from xdsl.ir import SSAValue

from ....dialects import tile
from ....dialects.common.elements import Element
from ....dialects.common.emitter import Int, aligned, maximum, minimum
from ..blocks.indexing import strides_of
from .context import Context
from .windows import Window, tile_axes, tile_shape, wide_sizes

_LINE_ELEMENTS = 256
"""The areas of two cores lie so far apart that they share no cache line."""


@dataclass(frozen=True)
class InTile:
    """In UB, as one tile."""

    value: SSAValue
    window: Window


@dataclass(frozen=True)
class OnCube:
    """In L0C. Along an axis with an extent, the elements from there on are not held, but are 0."""

    value: SSAValue
    window: Window
    extents: Mapping[int, Int]


@dataclass(frozen=True)
class InWorkspace:
    """In global memory, with the last axis fastest. The extents are as on the cube."""

    pointer: SSAValue
    element: Element
    offset: Int
    window: Window
    extents: Mapping[int, Int] = field(default_factory=dict[int, Int])

    def view(
        self, context: Context, window: Window, axes: tuple[int | None, int | None]
    ) -> SSAValue:
        """A view of a window, with these axes as its rows and columns."""
        strides = strides_of(wide_sizes(self.window))
        firsts = {axis: window[axis].start - self.window[axis].start for axis in strides}
        offset = self.offset
        for axis, stride in strides.items():
            offset = offset + firsts[axis] * stride
        sizes: dict[int | None, Int] = {axis: span.size for axis, span in window.items()}
        shape = [sizes.get(axis, 1) for axis in axes]
        for axis, extent in self.extents.items():
            valid = maximum(minimum(extent - firsts[axis], window[axis].size), 0)
            if axis in axes:
                shape[axes.index(axis)] = valid
            else:
                shape[1] = shape[1] * valid
        steps = [1 if axis is None else strides.get(axis, 1) for axis in axes]
        return context.view(self.pointer, offset, shape, steps)

    def load(self, context: Context, window: Window) -> SSAValue:
        view = self.view(context, window, tile_axes(window))
        type = tile.TileType.of(self.element, tile_shape(window))
        padding = 0 if self.extents else None
        return context.emit.emit(tile.LoadOp([view, 0, 0], None, type, padding)).result

    def store(
        self, context: Context, value: SSAValue, window: Window, is_ordered: bool = False
    ) -> None:
        value = context.emit.cast(value, self.element)
        view = self.view(context, window, tile_axes(window))
        if is_ordered:
            context.emit.emit(tile.StorePartOp(value, view, [0, 0], is_ordered=True))
        else:
            context.emit.store(value, view, [0, 0])


Held: TypeAlias = Int | InTile | OnCube | InWorkspace


def count_of(window: Window) -> int:
    return math.prod(span.size for span in window.values())


def shared_workspace(context: Context, element: Element, window: Window) -> InWorkspace:
    """For what passes between the cube and the vector cores."""
    pointer = context.emit.emit(tile.WorkspaceOp(element, count_of(window))).result
    return InWorkspace(pointer, element, 0, window)


def private_workspace(
    context: Context, element: Element, window: Window, before: int = 0, after: int = 0
) -> InWorkspace:
    """Each vector core gets its own, with room for so many further elements on either side."""
    element = Element.F32 if element is Element.BOOL else element
    count = aligned(before + count_of(window) + after, _LINE_ELEMENTS)
    pointer = context.emit.emit(tile.WorkspaceOp(element, count * context.cores)).result
    return InWorkspace(pointer, element, context.core * count + before, window)
