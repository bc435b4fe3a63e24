"""Loads attention's queries, keys and values for the cube, whole or in pieces."""

import math
from collections.abc import Callable

from xdsl.dialects.builtin import IndexType
from xdsl.ir import SSAValue

from ....analysis.cost.attention import AttentionTiling
from ....analysis.graph.attention import Chain
from ....analysis.graph.space import Node, Space
from ....dialects import tile
from ....dialects.common import sizes
from ....dialects.common.emitter import Int, compute, item, maximum, minimum
from ....dialects.tile import TileType
from ..frame import Frame


class Operands:
    def __init__(self, space: Space, chain: Chain, tiling: AttentionTiling, bypass: Int):
        assert space.inner is not None
        assert space.depth is not None
        self.space = space
        self.chain = chain
        self.tiling = tiling
        self.bypass = bypass
        self.key_axis = space.inner
        self.depth_axis = space.depth
        self.depth, self.width = (
            sizes.evaluate(space.extent(a), {}) for a in (space.depth, chain.columns)
        )

    def queries(self, frame: Frame, rows: Int, stacked: Int) -> SSAValue:
        """The queries of all the heads that share the keys, one head under another."""
        node = self.space.nodes[self.chain.query]
        stack = self.chain.stack
        axes = (self.chain.rows, self.depth_axis)
        shape = (self.tiling.rows, self.depth)

        def load(row: Int) -> SSAValue:
            head = frame.at({stack: frame.position[stack] + row // maximum(rows, 1)})
            return self._load(head, node, head.start_of(node.access), axes, shape, rows, 0)

        if self.tiling.stack == 1:
            return load(0)
        return _stack(
            frame, node, (self.tiling.height, self.depth), rows * stacked, maximum(rows, 1), load
        )

    def keys(self, frame: Frame, offset: Int, count: Int) -> SSAValue:
        return self._tokens(frame, self.chain.key, self.depth_axis, self.depth, offset, count)

    def values(self, frame: Frame, offset: Int, count: Int) -> SSAValue:
        return self._tokens(frame, self.chain.value, self.chain.columns, self.width, offset, count)

    def _tokens(
        self, frame: Frame, index: int, axis: int, columns: int, offset: Int, count: Int
    ) -> SSAValue:
        node = self.space.nodes[index]
        kernel = frame.kernel
        step = self.tiling.key_step
        first = frame.position[self.key_axis] + offset
        axes = (self.key_axis, axis)
        if node.kind == "load":
            start = frame.at({self.key_axis: first}).start_of(node.access)
            return self._load(frame, node, start, axes, (step, columns), count, self.bypass)
        stride = kernel.size(node.sizes[0])
        blocks = kernel.size(node.sizes[1])
        page = sizes.evaluate(node.sizes[2], {})
        piece = math.gcd(step, page)

        def load(row: Int) -> SSAValue:
            entry = frame.start_of(node.index_access) + (first + row) // page
            within = frame.at({self.key_axis: compute("remsi", first + row, page)})
            start = (
                within.start_of(node.access)
                + kernel.index(node.index_source, entry, blocks) * stride
            )
            return self._load(
                frame, node, start, axes, (piece, columns), minimum(piece, count - row), self.bypass
            )

        return _stack(frame, node, (step, columns), count, piece, load)

    def _load(
        self,
        frame: Frame,
        node: Node,
        start: Int,
        axes: tuple[int, int],
        shape: tuple[int, int],
        rows: Int,
        bypass: Int,
    ) -> SSAValue:
        kernel = frame.kernel
        strides = [kernel.size(node.access.stride(a)) if a in node.access.axes else 1 for a in axes]
        view = kernel.body.view(kernel.sources[node.source], start, shape, strides)
        return frame.build.load(kernel.uncached(view, bypass), (0, 0), shape, (rows, shape[1]))


def _stack(
    frame: Frame,
    node: Node,
    shape: tuple[int, int],
    rows: Int,
    step: Int,
    load: Callable[[Int], SSAValue],
) -> SSAValue:
    body = frame.kernel.body
    with body.block([IndexType()]) as block:
        block.args[0].name_hint = "row"
        body.emit(tile.YieldOp([load(body.counter(block.args[0], 0, rows, step))]))
    type = TileType.of(node.element, shape)
    return body.emit(tile.StackOp(item(rows), item(step), type, block)).result
