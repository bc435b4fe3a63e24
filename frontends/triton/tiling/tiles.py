"""Computes a window of an expression as a tile on the vector unit.

An integer is a tile of i32. A truth value is a tile of 0 and 1, in whichever type it came out.
"""

from collections.abc import Sequence
from dataclasses import replace

from xdsl.ir import SSAValue

from ....dialects import tile
from ....dialects.common.elements import Element
from ....dialects.common.emitter import Index, Int, item
from ....dialects.common.functions import REDUCTIONS, reduction_identity
from ....dialects.tile import TileType, tile_type
from ..blocks.nodes import (
    INTEGER,
    Apply,
    Constant,
    Dot,
    Node,
    Range,
    Read,
    Rearranged,
    Reduce,
    Variable,
)
from .context import Context
from .elementwise import Elementwise
from .held import InTile, InWorkspace, OnCube, count_of, private_workspace
from .routing import Routing
from .windows import (
    Span,
    Window,
    footprint,
    largest_divisor,
    restricted,
    tile_axes,
    tile_shape,
    tile_sizes,
    wide_sizes,
)

_MIN_COLUMNS = 64


class Tiles:
    def __init__(self, context: Context):
        self.context = context
        self.emit = context.emit
        self.routing = Routing()
        self.elementwise = Elementwise(context)

    def of(self, node: Node, window: Window) -> SSAValue:
        """The tile has only those wide axes of the window that the node has."""
        own = restricted(window, node.shape)
        return self.context.once("tile", node, own, lambda: self._compute(node, own))

    def aligned(self, node: Node, window: Window) -> SSAValue:
        """The same, turned so that it broadcasts against a tile of the whole window."""
        value = self.of(node, window)
        rows, columns = tile_axes(window)
        return (
            self.emit.transpose(value)
            if rows in node.shape and columns not in node.shape
            else value
        )

    def filled(self, node: Node, window: Window) -> SSAValue:
        """The same, repeated to fill the window."""
        value = self.aligned(node, window)
        shape = tile_shape(window)
        if tile_type(value).shape == shape:
            return value
        if isinstance(value.owner, tile.SplatOp):
            return self.emit.splat(value.owner.number, tile_type(value).element, shape)
        return self.emit.broadcast(value, shape)

    def set_aside(self, node: Node, margin: int = 0) -> InWorkspace:
        """The core's share of the node in memory, from where any window of it can be loaded."""
        context = self.context
        share = context.share_of(node)

        def write() -> InWorkspace:
            workspace = private_workspace(context, node.element, share, margin, margin)
            if isinstance(node, Reduce) and not self._reduces_directly(node, share):
                self._write_reduction(node, workspace)
            else:
                self.write(node, workspace, share)
            if margin and not node.element.is_float:
                self._clear_margins(workspace, margin)
            return workspace

        return context.once(("set aside", margin), node, share, write)

    def _clear_margins(self, workspace: InWorkspace, margin: int) -> None:
        """Scalar code reads both sides of a `where`, and must not meet bytes that hold nothing."""
        window = {-1: Span(0, margin)}
        for shift in (-margin, count_of(workspace.window)):
            area = replace(workspace, offset=workspace.offset + shift, window=window)
            self.write(self.context.build.constant(0), area, window)

    def write(self, node: Node, to: InWorkspace, window: Window, is_ordered: bool = False) -> None:
        with self.context.each_window(window, self.sizes_for(node, window)) as part:
            to.store(self.context, self.filled(node, part), part, is_ordered)

    def sizes_for(self, node: Node, window: Window) -> dict[int, int]:
        """The tiles in which to go through a window of the node."""
        limits = self.context.limits
        shape = wide_sizes(window)
        if self.routing.is_streamed(node, self.context):
            return tile_sizes(shape, limits.preferred_elements)
        if self.context.is_one_tile(window):
            return shape
        # A row that stays whole is read once, however many reductions need it.
        row = footprint(dict(list(shape.items())[-1:]))
        return tile_sizes(shape, min(max(limits.preferred_elements, row), limits.tile_elements))

    def _compute(self, node: Node, window: Window) -> SSAValue:
        if isinstance(node, Constant):
            return self._constant(node)
        if self.routing.is_for_the_scalar_unit(node, bool(wide_sizes(window))):
            return self._by_scalar_code(node, window)
        match node:
            case Range():
                (span,) = window.values()
                ramp = self.context.once(
                    ("ramp", span.size), node, {}, lambda: self._ramp(span.size)
                )
                return (
                    ramp
                    if span.start == 0
                    else self.emit.apply("add", ramp, self._from_index(span.start))
                )
            case Apply():
                return self.elementwise.apply(node, window)
            case Rearranged():
                inner = {axis: window[place] for axis, place in node.places.items()}
                value = self.of(node.operands[0], inner)
                order = [node.places[axis] for axis in wide_sizes(inner)]
                return value if order == sorted(order) else self.emit.transpose(value)
            case Read():
                return self.context.accesses.load(node, window)
            case Reduce() if self._reduces_directly(node, window):
                return self._reduce(node, window)
            case Dot():
                return self.context.cube.handed_over(node).load(self.context, window)
            case Variable():
                return self._read_variable(node, window)
            case _:
                return self.set_aside(node).load(self.context, window)

    def _constant(self, node: Constant) -> SSAValue:
        if node.element is INTEGER and not -(2**31) <= node.number < 2**31:
            raise self.context.error(
                f"the constant {node.number} does not fit the 32 bits of a tile's integers"
            )
        return self.emit.splat(
            node.number, Element.F32 if node.element is Element.BOOL else node.element
        )

    def _ramp(self, size: int) -> SSAValue:
        return self.emit.emit(tile.IotaOp(TileType.of(INTEGER, (1, size)))).result

    def _from_index(self, number: Int) -> SSAValue:
        if isinstance(number, int) and -(2**31) <= number < 2**31:
            return self.emit.splat(number, INTEGER)
        op = tile.FromIndexOp([self.emit.value(number)], TileType.of(INTEGER, (1, 1)))
        return self.emit.emit(op).result

    def _by_scalar_code(self, node: Node, window: Window) -> SSAValue:
        emit = self.emit
        scalars = self.context.scalars

        def element(at: Window) -> Int:
            value = scalars.affine(node, at).value
            return scalars.as_number(value) if node.element is Element.BOOL else value

        if not wide_sizes(window):
            return self._from_index(element(window))
        rows, columns = tile_shape(window)
        with emit.block() as body, emit.loop(0, rows) as row, emit.loop(0, columns) as column:
            at = dict(window)
            for axis, position in zip(tile_axes(window), (row, column), strict=True):
                if axis is not None:
                    at[axis] = window[axis].walked_to(position, 1)
            emit.emit(tile.PutOp([item(element(at)), item(row), item(column)]))
        return emit.emit(
            tile.AssembleOp(None, TileType.of(INTEGER, (rows, columns)), None, body)
        ).result

    def _read_variable(self, node: Variable, window: Window) -> SSAValue:
        held = self.context.held[node]
        assert not isinstance(held, int | Index)
        if isinstance(held, InTile):
            if held.window == window:
                return held.value
            held = self.set_aside(node)
        elif isinstance(held, OnCube):
            held = self.context.cube.handed_over(node)
        return held.load(self.context, window)

    def _reduces_directly(self, node: Reduce, window: Window) -> bool:
        """Otherwise the result is set aside, so that the loops around it do not repeat the work."""
        if node.axis == max(node.operands[0].shape):
            return len(wide_sizes(window)) <= 1 and self._leaves_room_for_rows(window)
        return window == self.context.share_of(node) and self.context.is_one_tile(window)

    def _leaves_room_for_rows(self, window: Window) -> bool:
        return tile_shape(window)[1] * _MIN_COLUMNS <= self.context.limits.tile_elements

    def _write_reduction(self, node: Reduce, to: InWorkspace) -> None:
        limits = self.context.limits
        shape = wide_sizes(to.window)
        source = node.operands[0].shape
        if node.axis == max(source):
            rows = limits.preferred_elements // max(footprint({0: source[node.axis]}), _MIN_COLUMNS)
            sizes = tile_sizes(shape, rows, wide_axes=1)
        else:
            sizes = tile_sizes(shape, limits.preferred_elements)
        with self.context.each_window(to.window, sizes) as part:
            to.store(self.context, self._reduce(node, part), part)

    def _reduce(self, node: Reduce, window: Window) -> SSAValue:
        """An axis that does not fit is joined chunk by chunk, before the one reduction."""
        emit = self.emit
        (source,) = node.operands
        length = source.shape[node.axis]
        kept = wide_sizes(window)
        limits = self.context.limits

        def chunk(start: Int, size: int) -> dict[int, Span]:
            return dict(sorted({**window, node.axis: Span(start, size)}.items()))

        size = length
        if not self.context.is_one_tile(chunk(0, length)):
            others = footprint(kept) if kept and node.axis < max(kept) else tile_shape(window)[1]
            size = (
                1
                if len(kept) == 2
                else largest_divisor(length, limits.preferred_elements // others)
            )

        def join(start: Int, totals: Sequence[SSAValue]) -> list[SSAValue]:
            value = self.filled(source, chunk(start, size))
            return [emit.apply(REDUCTIONS[node.kind], totals[0], value)]

        if size == length:
            value = self.of(source, chunk(0, size))
        else:
            identity = reduction_identity(node.kind, node.element)
            start = emit.splat(identity, node.element, tile_shape(chunk(0, size)))
            (value,) = emit.carry(0, length, size, [start], join)
        if size == 1:
            return value
        side = tile_axes(chunk(0, size)).index(node.axis)
        value = emit.reduce(node.kind, value, side)
        return emit.transpose(value) if side == 1 and kept else value
