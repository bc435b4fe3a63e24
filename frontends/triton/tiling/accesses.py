"""Loads and stores: one transfer if addresses and masks allow it, or else a loop over pieces."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import cast

from xdsl.ir import SSAValue

from ....dialects import tile
from ....dialects.common.elements import Element
from ....dialects.common.emitter import Int, bounds, ceil_div, compute, item, maximum, minimum
from ..blocks.nodes import INTEGER, Apply, Load, Memory, Node, Read, Reload, conjuncts, is_applied
from ..blocks.statements import Store
from .context import Context
from .scalar_code import Affine, both, continue_if, shortest_runs
from .windows import Window, tile_axes, tile_shape, wide_sizes

TileAxes = tuple[int | None, int | None]


@dataclass(frozen=True)
class Access:
    """A load or a store of one window, with its mask sorted into three kinds of condition."""

    pointer: SSAValue
    offset: Int
    address: Node
    window: Window
    extents: Mapping[int, Int]
    """How many positions of each axis the conditions such as `i < n` leave."""
    is_wanted: Int
    """A condition on the whole window."""
    conditions: Sequence[Node]
    """The rest of the mask, which is tested for each piece."""
    is_store: bool = False
    by_single_positions: int | None = None
    """An axis along which each piece has one position, whatever the addresses allow."""

    @property
    def element(self) -> Element:
        return cast(tile.PointerType, self.pointer.type).element_attr.data

    def shape(self, axes: TileAxes, context: Context, emptied: int = 1) -> list[Int]:
        """Its rows and columns. If it is not wanted, the side `emptied` is 0."""
        shape = [1 if axis is None else self.extents.get(axis, 1) for axis in axes]
        shape[emptied] = context.emit.select(self.is_wanted, shape[emptied], 0)
        return shape


def strides_for(address: Affine, axes: TileAxes) -> list[Int]:
    return [1 if axis is None else address.steps.get(axis, 0) for axis in axes]


def _are_both_i64(value: SSAValue, memory: Memory) -> bool:
    return tile.tile_type(value).element is Element.I64 and memory.element is Element.I64


def _goes_backwards(step: Int) -> bool:
    low, high = bounds(step)
    return low < 0 and high <= 0


class Accesses:
    def __init__(self, context: Context):
        self.context = context
        self.emit = context.emit

    def simplified(self, read: Read) -> Read:
        return self.context.ignored.without_wrapping(read) if isinstance(read, Load) else read

    def describe(self, block: Read | Store, window: Window) -> Access:
        scalars = self.context.scalars
        extents: dict[int, Int] = dict(wide_sizes(window))
        is_wanted: Int = 1
        conditions: list[Node] = []
        for condition in conjuncts(block.mask):
            if (limit := self._limit(condition, window)) is not None:
                axis, extent = limit
                extents[axis] = minimum(extents[axis], extent)
            elif (truth := scalars.affine(condition, window)).runs:
                conditions.append(condition)
            else:
                is_wanted = both(is_wanted, truth.value)
        if isinstance(block, Reload):
            source = self.context.tiles.set_aside(block.source, block.margin)
            return Access(
                source.pointer, source.offset, block.address, window, extents, is_wanted, conditions
            )
        assert isinstance(block, Load | Store)
        pointer = self.context.pointers[block.memory]
        is_store = isinstance(block, Store)
        return Access(pointer, 0, block.address, window, extents, is_wanted, conditions, is_store)

    def _limit(self, condition: Node, window: Window) -> tuple[int, Int] | None:
        """The axis and the extent, if the condition holds only for the first positions."""
        if not is_applied(condition, "less", "less_equal"):
            return None
        assert isinstance(condition, Apply)
        if condition.operands[0].element is not INTEGER:
            return None
        slack = self.context.scalars.slack(condition, window)
        if slack.runs or len(slack.steps) != 1:
            return None
        ((axis, step),) = slack.steps.items()
        if not isinstance(step, int) or step > 0:
            return None
        return axis, maximum(ceil_div(slack.value, -step), 0)

    def addresses(self, access: Access, window: Window) -> Affine:
        """Its runs also end where the mask changes."""
        scalars = self.context.scalars
        address = scalars.affine(access.address, window)
        runs = shortest_runs(
            address.runs, *(scalars.affine(x, window).runs for x in access.conditions)
        )
        # A transfer cannot go backwards. A step of unknown sign is checked when it is issued.
        irregular = [axis for axis, step in address.steps.items() if _goes_backwards(step)]
        last = tile_axes(access.window)[1]
        if last is not None and address.steps.get(last) != 1 and access.element is Element.I64:
            # A strided transfer takes only the low half, and would hide an overflow.
            irregular.append(last)
        if access.by_single_positions is not None:
            irregular.append(access.by_single_positions)
        if access.is_store:
            # Nor can it store several elements to one address.
            irregular += wide_sizes(window).keys() - address.steps.keys()
        return Affine(address.value + access.offset, address.steps, runs).one_at_a_time(irregular)

    def load(self, read: Read, window: Window) -> SSAValue:
        context = self.context
        emit = self.emit
        simplified = self.simplified(read)
        access = self.describe(simplified, window)
        needs_padding = context.ignored.needs_padding(read, simplified.mask)
        address = self.addresses(access, window)
        axes = tile_axes(window)
        sizes = tile_shape(window)
        # Pieces move fast only along the rows of their tile.
        row_step, column_step = strides_for(address, axes)
        only_columns_are_contiguous = axes[0] is not None and row_step == 1 and column_step != 1
        is_transposed = address.runs and only_columns_are_contiguous
        if is_transposed:
            axes = axes[1], axes[0]
            sizes = sizes[1], sizes[0]
        type = tile.TileType.of(access.element, sizes)
        shape = access.shape(axes, context)
        is_padded = access.conditions or (needs_padding and shape != list(type.shape))
        padding = read.other if is_padded else None
        if address.runs:
            with emit.block() as body:
                self._each_piece(
                    access,
                    axes,
                    lambda view, place: emit.emit(tile.PieceOp([view, *map(item, place)])),
                )
            op = tile.AssembleOp(list(map(item, shape)), type, padding, body)
        else:
            view = context.view(access.pointer, address.value, shape, strides_for(address, axes))
            op = tile.LoadOp([view, 0, 0], None, type, padding)
        value = emit.emit(op).result
        if is_transposed:
            value = emit.transpose(value)
        return emit.cast(value, INTEGER) if read.element is INTEGER else value

    def store(self, store: Store, window: Window, may_repeat: bool) -> None:
        emit = self.emit
        value = self.context.tiles.filled(store.value, window)
        emit.location = store.location
        if isinstance(value.owner, tile.CastOp) and _are_both_i64(value.owner.source, store.memory):
            value = value.owner.source  # A plain copy keeps all 64 bits.
        value = emit.cast(value, store.memory.element)
        access = self.describe(store, window)
        address = self.addresses(access, window)
        # Of the lanes that scatter to one address, any one may win, so they are no race.
        is_scatter = address.runs.get(tile_axes(window)[1] or 0) == 1
        is_ordered = store.atomic is None and (may_repeat or is_scatter)

        def store_piece(view: SSAValue, place: Sequence[Int]) -> None:
            if not address.runs and not is_ordered and store.atomic is None:
                emit.store(value, view, [0, 0])
            else:
                emit.emit(
                    tile.StorePartOp(value, view, list(map(item, place)), store.atomic, is_ordered)
                )

        self._each_piece(access, tile_axes(window), store_piece)

    def _each_piece(
        self, access: Access, axes: TileAxes, move: Callable[[SSAValue, Sequence[Int]], object]
    ) -> None:
        """Calls `move` with a view of each piece that the mask wants, and its place in the tile."""
        shape = access.shape(axes, self.context)

        def visit(window: Window, place: Sequence[Int], sizes: Sequence[Int]) -> None:
            side = len(place)
            if side == 2:
                self._move_piece(access, window, axes, sizes, lambda view: move(view, place))
                return
            axis = axes[side]
            if axis is None or axis not in self.addresses(access, window).runs:
                visit(window, [*place, 0], [*sizes, shape[side]])
                return
            self._each_run(
                access,
                window,
                axis,
                shape[side],
                lambda inner, first, count: visit(inner, [*place, first], [*sizes, count]),
            )

        if not self._rows_stay_regular(access, axes):
            access = replace(access, by_single_positions=axes[0])
        visit(access.window, [], [])

    def _rows_stay_regular(self, access: Access, axes: TileAxes) -> bool:
        """Probe with a symbolic column, since more may fold at the first than at a later one."""
        rows, columns = axes
        if (
            rows is None
            or columns is None
            or columns not in self.addresses(access, access.window).runs
        ):
            return True
        span = access.window[columns]
        unknown = self.emit.index(self.emit.value(0), 0, span.size - 1)
        later = {**access.window, columns: span.walked_to(unknown, span.size)}
        run = self.addresses(access, later).runs.get(rows)
        # The rows of a transposed tile are the block's columns, whose runs differ from row to row.
        is_transposed = rows > columns
        return run is None if is_transposed else run != 1

    def _move_piece(
        self,
        access: Access,
        window: Window,
        axes: TileAxes,
        sizes: Sequence[Int],
        move: Callable[[SSAValue], object],
    ) -> None:
        address = self.addresses(access, window)
        is_wanted: Int = 1
        for condition in access.conditions:
            is_wanted = both(is_wanted, self.context.scalars.affine(condition, window).value)
        assert sizes[0] == 1 or axes[0] is None or address.runs.get(axes[0]) != 1
        strides = strides_for(address, axes)
        strides = [1 if size == 1 else stride for size, stride in zip(sizes, strides, strict=True)]
        self.emit.branch(
            is_wanted,
            lambda: move(self.context.view(access.pointer, address.value, sizes, strides)),
        )

    def _each_run(
        self,
        access: Access,
        window: Window,
        axis: int,
        extent: Int,
        visit: Callable[[Window, Int, Int], None],
    ) -> None:
        """Calls `visit` with the window, the first position and the length of each run."""
        emit = self.emit
        span = window[axis]
        # The other axis must name its tile too, since no tile can be computed inside the loop.
        window = {other: own.walked_to(0, own.size) for other, own in window.items()}
        if self.addresses(access, window).runs[axis] == 1:
            with emit.loop(0, extent) as position:
                visit({**window, axis: span.walked_to(position, 1)}, position, 1)
            return

        def step(_: Int, carried: Sequence[SSAValue]) -> list[SSAValue]:
            position = emit.index(carried[0], 0, span.size - 1)
            inner = {**window, axis: span.walked_to(position, span.size)}
            run = self.addresses(access, inner).runs.get(axis, span.size)
            count = minimum(run, extent - position)
            visit(inner, position, count)
            continue_if(self.context, compute("slt", position + count, extent))
            return [emit.value(position + count)]

        most_runs = emit.select(compute("sgt", extent, 0), span.size, 0)
        emit.carry(0, most_runs, 1, [emit.value(0)], step)
