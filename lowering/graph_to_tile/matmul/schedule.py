"""Tiles a matmul over the cube cores, with its prologue and epilogue."""

from collections.abc import Generator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from xdsl.ir import SSAValue

from ....analysis.cost.matmul import (
    MAX_SIDE,
    MAX_WIDTH,
    CubeTiling,
    Operand,
    Problem,
    choose_tiling,
)
from ....analysis.graph.axis_roles import Roles
from ....analysis.graph.cube_epilogue import CubeEpilogue, match_cube_epilogue
from ....analysis.graph.indexing import Access
from ....analysis.graph.space import Space
from ....analysis.graph.ub_budget import UbBudget
from ....analysis.graph.ub_fit import lies_flipped, matmul_rows_fit
from ....dialects import tile
from ....dialects.aicore.hardware import BLOCK_BYTES, MAX_REPEATS
from ....dialects.common.elements import Element, compute_element
from ....dialects.common.emitter import Int, bounds, ceil_div, compute, item, maximum, minimum
from ....dialects.tile import TileType, tile_type
from ....errors import InputError
from ..frame import Frame
from ..kernel import KernelBuilder, Machine

_BAND_TILES = 8
_LONG_SUM = 4096
"""From this k on, a larger tile saves more loads than the cube loses by waiting for L0C."""


@dataclass(frozen=True)
class _Staged:
    scratch: SSAValue
    axes: tuple[int, int]


def _flipped(frame: Frame) -> Frame:
    return replace(frame, axes=frame.axes[::-1], shape=frame.shape[::-1], steps=frame.steps[::-1])


class CubeSchedule:
    def __init__(
        self,
        kernel: KernelBuilder,
        machine: Machine,
        space: Space,
        roles: Roles,
        forced: Sequence[int] = (),
    ):
        assert space.dot is not None
        assert space.inner is not None
        self.kernel, self.machine, self.space, self.roles = kernel, machine, space, roles
        self.dot, self.k_axis, self.forced = space.dot, space.inner, forced
        self.element = Element(space.nodes[self.dot].function)
        self.epilogue = match_cube_epilogue(space, roles, machine.target.memory.bias_bytes > 0)
        prologues = sum(space.nodes[operand].kind != "load" for operand in roles.operands)
        self.products = [(self.dot, roles.operands[1]), *roles.siblings]
        self.vector_stages = prologues + (not self.epilogue.is_complete)

    def emit(self) -> Int:
        """Emit the kernel's body, and return the number of blocks that it can use."""
        kernel, space, roles, host = self.kernel, self.space, self.roles, self.kernel.host
        batch: Int = 1
        for axis in roles.outer:
            batch = batch * host.size(space.extents[axis])
        m, n, k = (host.size(space.extent(a)) for a in (roles.rows, roles.columns, self.k_axis))
        result_bytes = space.stores[0].element.size_bytes if self.epilogue.is_complete else 4
        left = self._layout(0, roles.operands[0])
        right = min(
            (self._layout(1, operand) for _, operand in self.products),
            key=lambda x: x.layout == "packed",
        )
        problem = Problem(
            batch,
            m,
            n,
            k,
            self.element,
            result_bytes,
            left,
            right,
            self.epilogue.bias is not None,
            len(self.products),
            self._sum_slots(),
            self._max_width(),
        )
        if self.forced:
            rows, columns, k_step = self.forced
            tiling = CubeTiling((rows, columns), (rows, columns), k_step)
        else:
            tiling = choose_tiling(host, self.machine.target, self.machine.working_cubes, problem)
        self.tile: tuple[int, ...] = (*tiling.shape, tiling.k_step)
        steps = [
            kernel.multiple(step, 1 if self.forced else problem.granule, "step")
            for step in tiling.steps
        ]
        with self._tiles(steps) as position:
            frame = self._frame((roles.rows, roles.columns), tiling.shape, steps, position)
            self._finish(frame, self._multiply(frame, tiling.k_step), self.epilogue)
        items = batch * ceil_div(m, tiling.steps[0]) * ceil_div(n, tiling.steps[1])
        return maximum(minimum(items, self.machine.working_cubes), 1)

    def _max_width(self) -> int:
        """Fusion has made sure that rows of `MAX_SIDE` fit UB. Wider ones may not."""
        if not self.vector_stages:
            return MAX_WIDTH
        for width in range(MAX_WIDTH, MAX_SIDE, -MAX_SIDE):
            if matmul_rows_fit(self.space, self.roles, self.machine.target, width):
                return width
        return MAX_SIDE

    def _sum_slots(self) -> int:
        """Sums that go straight to UB stay in L0C for as long as the vector unit works on them."""
        features = self.machine.target.features
        is_direct = features.direct_paths and not self.epilogue.is_complete
        depth = self.space.extent(self.k_axis)
        is_long = isinstance(depth, int) and depth >= _LONG_SUM
        return 2 if (is_direct or features.combined_core) and not is_long else 1

    def _layout(self, side: int, operand: int) -> Operand:
        """How an operand lies in memory. If it is a whole weight, this has it packed."""
        space, roles = self.space, self.roles
        node = space.nodes[operand]
        axes = (self.k_axis, roles.columns) if side else (roles.rows, self.k_axis)
        if node.kind != "load":
            along = axes[0] if lies_flipped(space, operand, axes) else axes[1]
            return Operand("k" if along == self.k_axis else "side", 0, is_computed=True)
        (rows, columns), strides = map(space.extent, axes), tuple(map(node.access.stride, axes))
        is_aligned = (
            not self.forced or self.forced[2 - side] * self.element.size_bytes % BLOCK_BYTES == 0
        )
        if (
            isinstance(rows, int)
            and isinstance(columns, int)
            and self.kernel.weights.get(node.source) == rows * columns
            and strides in ((columns, 1), (1, rows))
            and sum(other.source == node.source for other in space.nodes) == 1
            and roles.operands[0] != roles.operands[1]
            and operand
            not in space.needed_for([store.node for store in space.stores], space.of_kind("dot"))
            and is_aligned
        ):
            self.kernel.packed[node.source] = rows, columns, strides[1] != 1
            return Operand("packed", 0)
        stride = self.kernel.host.size(strides[0] if strides[1] == 1 else strides[1])
        return Operand("k" if node.access.stride(self.k_axis) == 1 else "side", stride)

    @contextmanager
    def _tiles(self, steps: Sequence[Int]) -> Generator[dict[int, Int]]:
        """Walk the result in bands of a few columns of tiles.

        The cores then work on a compact block at any time. Each operand's panel is shared by a few
        of them, not one by all, and a band's panels of B stay in L2 while A passes by.
        """
        kernel, space, roles = self.kernel, self.space, self.roles
        outer = [kernel.size(space.extent(axis)) for axis in roles.outer]
        m, n = (kernel.size(space.extent(axis)) for axis in (roles.rows, roles.columns))
        down, across = ceil_div(m, steps[0]), ceil_div(n, steps[1])
        axes, ones = [*roles.outer, roles.rows, roles.columns], [1] * len(outer)
        if bounds(across)[1] <= _BAND_TILES or down == 1:
            with kernel.grid([*outer, m, n], [*ones, *steps]) as at:
                yield dict(zip(axes, at, strict=True))
            return
        with kernel.grid([*outer, down * across], [*ones, 1]) as (*at, number):
            band_size = maximum(down, 1) * _BAND_TILES
            first, within = number // band_size * _BAND_TILES, compute("remsi", number, band_size)
            width = maximum(minimum(across - first, _BAND_TILES), 1)
            row, column = within // width, first + compute("remsi", within, width)
            # The clamps change nothing, but show that a whole number of tiles has no tail.
            place = minimum(row, down - 1) * steps[0], minimum(column, across - 1) * steps[1]
            yield dict(zip(axes, (*at, *place), strict=True))

    def _frame(
        self,
        axes: tuple[int, int],
        shape: Sequence[int],
        steps: Sequence[Int],
        position: dict[int, Int],
    ) -> Frame:
        return Frame(
            self.kernel, self.space, axes, (shape[0], shape[1]), (steps[0], steps[1]), position
        )

    def _multiply(self, frame: Frame, k_step: int) -> Sequence[SSAValue]:
        body, roles = self.kernel.body, self.roles
        body.location = self.space.nodes[self.dot].location
        type = TileType.of(compute_element(self.element), frame.shape)
        if self.epilogue.bias is None:
            start = frame.splat(0, type.element, type.shape)
        else:
            bias = frame.value(self.epilogue.bias, type.element)
            start = body.emit(tile.BroadcastOp([bias], None, type)).result

        def add_step(at: Int, sums: Sequence[SSAValue]) -> list[SSAValue]:
            position, (rows, columns) = {**frame.position, self.k_axis: at}, frame.shape
            left = self._frame(
                (roles.rows, self.k_axis), (rows, k_step), (frame.steps[0], k_step), position
            )
            right = self._frame(
                (self.k_axis, roles.columns), (k_step, columns), (k_step, frame.steps[1]), position
            )
            staged = {
                index: self._stage(side, index)
                for side, index in zip((left, right), roles.operands, strict=True)
                if self.space.nodes[index].kind != "load"
            }

            def operand(side: Frame, index: int) -> SSAValue:
                if index in staged:
                    return self._staged_operand(side, staged[index])
                return self._operand(side, index)

            # A weight does not wait for the kernel before this one, so it goes first.
            is_given = [self.space.nodes[x].source in self.kernel.given for x in roles.operands]
            a = None if is_given == [False, True] else operand(left, roles.operands[0])
            others = [operand(right, index) for _, index in self.products]
            a = a or operand(left, roles.operands[0])
            return [
                body.emit(tile.MatmulOp([a, b, c], type)).result
                for b, c in zip(others, sums, strict=True)
            ]

        length = self.kernel.size(self.space.extent(self.k_axis))
        return body.carry(0, length, k_step, [start] * len(self.products), add_step)

    def _operand(self, frame: Frame, index: int) -> SSAValue:
        node, emit = self.space.nodes[index], self.kernel.body.emit
        pointer = self.kernel.sources[node.source]
        if (packed := self.kernel.packed.get(node.source)) is None:
            address = frame.address(pointer, node.access)
        else:
            view = self.kernel.body.shared(
                pointer, 0, lambda: tile.PackedViewOp(pointer, packed[:2])
            )
            address = [view.value, *(item(frame.position[axis]) for axis in frame.axes)]
        type = TileType.of(self.element, frame.shape)
        return emit(tile.LoadOp(address, [item(step) for step in frame.steps], type)).result

    def _stage(self, frame: Frame, index: int) -> _Staged:
        """The vector cores compute an operand into scratch, along the axis that its loads have."""
        nodes = self.space.needed_for([index])
        if lies_flipped(self.space, index, frame.axes):
            frame = _flipped(frame)
        scratch = self.kernel.body.emit(tile.ScratchOp(TileType.of(self.element, frame.shape)))
        dense = Access(0, ((frame.axes[0], frame.shape[1]), (frame.axes[1], 1)))
        frame.extent(1)  # A direct transfer needs the width before the rows.
        with self._parts(frame, nodes, [(index, self.element, dense)]) as (part, row):
            value = part.spread(index, frozenset(frame.axes), self.element)
            part.write(value, scratch.result, (row, 0))
        return _Staged(scratch.result, frame.axes)

    def _staged_operand(self, frame: Frame, staged: _Staged) -> SSAValue:
        held = frame if frame.axes == staged.axes else _flipped(frame)
        value = held.read(staged.scratch, (0, 0), held.shape, [held.extent(s) for s in (0, 1)])
        return value if held is frame else held.transposed(value)

    @contextmanager
    def _parts(
        self, frame: Frame, nodes: Sequence[int], stores: Sequence[tuple[int, Element, Access]]
    ) -> Generator[tuple[Frame, Int]]:
        """Share a tile's rows among the vector cores, in parts that fit UB."""
        target = self.machine.target
        capacity = self.machine.ub_bytes_beside(self.epilogue.is_complete) // self.vector_stages
        budget = UbBudget(self.space, frame.axes, nodes, stores, capacity)
        share = min(-(-frame.shape[0] // target.chip.vector_cores_per_cube), MAX_REPEATS)
        most_rows = budget.largest(lambda rows: (rows, frame.shape[1]), share)
        if not most_rows:
            raise InputError(f"no row of this matmul's vector work fits {capacity} bytes of ub")
        most_rows = -(-share // -(-share // most_rows))
        height = frame.extent(0)
        step = maximum(minimum(most_rows, ceil_div(height, target.chip.vector_cores_per_cube)), 1)
        with self.kernel.grid([height], [step]) as (row,):
            axis = frame.axes[0]
            position = {**frame.position, axis: frame.position.get(axis, 0) + row}
            steps = minimum(step, height - row), frame.steps[1]
            yield self._frame(frame.axes, (most_rows, frame.shape[1]), steps, position), row

    def _finish(self, frame: Frame, products: Sequence[SSAValue], epilogue: CubeEpilogue) -> None:
        space, emit, sums = self.space, self.kernel.body.emit, products[0]
        if epilogue.scale is not None:
            sums = frame.apply("mul", sums, frame.splat(epilogue.scale, Element.F32))
        if epilogue.relu:
            sums = frame.apply("relu", sums)
        if epilogue.is_complete:
            store = space.stores[0]
            address = frame.address(self.kernel.outputs[0], store.access)
            emit(tile.StoreOp([frame.cast(sums, store.element), *address]))
            return
        dots = [dot for dot, _ in self.products]
        delivered = dict(zip((epilogue.last, *dots[1:]), (sums, *products[1:]), strict=True))
        scratches = {node: emit(tile.ScratchOp(tile_type(sums))).result for node in delivered}
        for node, value in delivered.items():
            frame.write(value, scratches[node], (0, 0))
        results = [store.node for store in space.stores]
        nodes = [n for n in space.needed_for(results, delivered) if n not in delivered]
        stores = [(store.node, store.element, store.access) for store in space.stores]
        with self._parts(frame, [*dots, *nodes], stores) as (part, row):
            shape, size = (
                part.shape_along(space.axes_of[self.dot]),
                (part.steps[0], frame.extent(1)),
            )
            for node, scratch in scratches.items():
                part.values[node] = part.read(scratch, (row, 0), shape, size)
            part.store_all(space.stores)
