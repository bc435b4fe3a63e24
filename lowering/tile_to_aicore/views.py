"""Lowers views of global memory, and the scalar loads through them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from xdsl.ir import SSAValue

from ...dialects import aicore, tile
from ...dialects.aicore import Memory
from ...dialects.aicore.builder import AICoreBuilder, fitting
from ...dialects.common.elements import Element
from ...dialects.common.emitter import Int, aligned, item, maximum, minimum
from ...dialects.common.syntax import ABSENT, Item
from ...dialects.model import packed_type
from ...dialects.model.binding import concrete_shape
from .control import ControlLowering
from .window import Window

_SCRATCH_LINE_BYTES = 512


@dataclass(frozen=True)
class View:
    buffer: SSAValue
    element: Element
    offset: Int
    shape: Sequence[Int]
    strides: Sequence[Int]
    bypass: Int = 0


class ViewLowering(ControlLowering):
    def __init__(self, core: AICoreBuilder, vector_cores_per_block: int, blocks_per_scratch: int):
        super().__init__(core, vector_cores_per_block)
        self.blocks_per_scratch = blocks_per_scratch
        self.starts: dict[SSAValue, Int] = {}
        """For a workspace, the element of its buffer at which it starts."""
        self.pointers: dict[SSAValue, SSAValue] = {}
        self.views: dict[SSAValue, View] = {}

    def lower_view(
        self, op: tile.ViewOp | tile.PackedViewOp | tile.UncachedOp | tile.ScratchOp
    ) -> View:
        element = op.result.type.element_attr.data
        if isinstance(op, tile.ViewOp):
            shape, strides = (list(map(self.int_of, items)) for items in (op.shape, op.strides))
            offset = self.starts.get(op.pointer, 0) + self.int_of(op.offset)
            return View(self.pointers[op.pointer], element, offset, shape, strides)
        if isinstance(op, tile.PackedViewOp):
            _, height, width = concrete_shape(packed_type(element, *op.shape), {})
            return View(self.pointers[op.pointer], element, 0, op.shape, (width, height))
        if isinstance(op, tile.UncachedOp):
            return replace(self.views[op.view], bypass=self.int_of(op.condition))
        rows, columns = op.holds.shape
        buffer, start = self.own_scratch(element, rows * columns)
        return View(buffer, element, start, (rows, columns), (columns, 1))

    def own_scratch(self, element: Element, count: int) -> tuple[SSAValue, Int]:
        """A buffer, and the element at which this block's part starts.

        The vector cores of one cube core share their scratch, even where each is a block.
        """
        if self.blocks_per_scratch == 1:
            return self.core.buffer(Memory.SCRATCH, count * element.size_bytes), 0
        count = aligned(count, _SCRATCH_LINE_BYTES // element.size_bytes)
        size_bytes = self.blocks_per_scratch * count * element.size_bytes
        neighbour = self.identity(aicore.BlockIdOp) % self.blocks_per_scratch
        return self.core.buffer(Memory.SCRATCH, size_bytes), neighbour * count

    def window(
        self, view: Item, position: Sequence[Item], limits: Sequence[Sequence[Int]]
    ) -> Window:
        assert not isinstance(view, int)
        known = self.views[view]
        at = [self.int_of(index) for index in position]
        offset = known.offset
        for index, stride in zip(at, known.strides, strict=True):
            offset = offset + index * stride
        rows, columns = (
            maximum(minimum(*(limit[side] for limit in limits), known.shape[side] - at[side]), 0)
            for side in (-2, -1)
        )
        strides = known.strides[-2], known.strides[-1]
        return Window(known.buffer, known.element, offset, strides, (rows, columns), known.bypass)

    def loaded_window(self, op: tile.LoadOp | tile.GatherOp) -> Window:
        return self.window(op.view, op.position, [op.type.shape, list(map(self.int_of, op.size))])

    def load_scalar(self, window: Window) -> Int:
        buffer, offset = window.start
        load = aicore.ScalarLoadOp(window.element, buffer, item(fitting(offset)))
        return self.core.index(self.core.emit(load).result)

    def checked(self, check: type[aicore.IndexCheck], index: Int, limit: Item) -> Int:
        return self.core.index(
            self.core.emit(check(item(index), item(self.int_of(limit)))).result, 0
        )

    def lower_index(self, op: tile.IndexOp) -> Int:
        index = self.load_scalar(self.window(op.view, op.position, [(1, 1)]))
        return index if op.limit == ABSENT else self.checked(aicore.CheckIndexOp, index, op.limit)
