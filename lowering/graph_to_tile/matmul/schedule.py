"""Emits a matmul for the cube cores, with its prologue and epilogue."""

from collections.abc import Callable, Generator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from xdsl.ir import SSAValue

from ....analysis.graph.cube_epilogue import CubeEpilogue
from ....analysis.graph.indexing import Access
from ....analysis.graph.space import NO_ROWS
from ....analysis.graph.ub_budget import UbBudget
from ....analysis.graph.ub_fit import lies_flipped, ub_bytes_beside
from ....analysis.planning.matmul import MatmulPlanner
from ....analysis.planning.matmul_tiles import Steps
from ....dialects import graph, tile
from ....dialects.aicore.hardware import MAX_REPEATS
from ....dialects.common.elements import Element, compute_element
from ....dialects.common.emitter import (
    Int,
    bounds,
    ceil_div,
    compute,
    evened,
    item,
    maximum,
    minimum,
)
from ....dialects.tile import TileType, tile_type
from ....errors import InputError
from ..frame import Frame
from ..kernel import KernelBuilder
from ..windows import load_patches
from .widening import Widening

_BAND_TILES = 8
_Place = tuple[dict[int, Int], Int]
"""Where a tile starts along each axis, and how many rows it has at most."""


@dataclass(frozen=True)
class _Staged:
    scratch: SSAValue
    axes: tuple[int, int]


def _flipped(frame: Frame) -> Frame:
    return replace(frame, axes=frame.axes[::-1], shape=frame.shape[::-1], steps=frame.steps[::-1])


class MatmulSchedule:
    def __init__(self, kernel: KernelBuilder, planner: MatmulPlanner, schedule: graph.Schedule):
        self.kernel = kernel
        self.planner = planner
        self.schedule = schedule
        self.machine = planner.machine
        self.space = planner.space
        self.roles = planner.roles
        self.dot = planner.dot
        self.k_axis = planner.k_axis
        self.element = planner.element
        self.epilogue = planner.epilogue
        self.products = planner.products
        self.bypass: Int = 0
        """Whether the packed weight of the tile in hand bypasses L2."""
        self.resident: dict[int, SSAValue] = {}
        """The operands that are loaded once, ahead of all tiles."""

    def emit(self) -> Int:
        """The kernel branches on its number of rows, and the host likewise for its blocks."""
        if not self.schedule.short_rows and self.schedule.tall_tiles:
            return self._emit_cheapest(self.planner.options(self.schedule))
        if not self.schedule.short_rows:
            return self._emit_one_tiling(self.planner.steps(self.schedule))
        kernel = self.kernel
        first, *others = self.schedule.short_rows
        short = self.planner.for_short_rows(self.schedule, first)
        rest = replace(self.schedule, short_rows=tuple(others))
        rows = self.planner.extents[0]
        blocks: list[Int] = []
        kernel.body.branch(
            compute("sle", kernel.size(rows), first[0]),
            lambda: blocks.append(MatmulSchedule(kernel, self.planner, short).emit()),
            lambda: blocks.append(MatmulSchedule(kernel, self.planner, rest).emit()),
        )
        fits = compute("sle", kernel.host.size(rows), first[0])
        return kernel.host.select(fits, blocks[0], blocks[-1])

    def _emit_cheapest(self, options: Sequence[tuple[graph.Schedule, Steps]]) -> Int:
        kernel = self.kernel
        (schedule, steps), *others = options

        def emit_first() -> Int:
            first = MatmulSchedule(kernel, self.planner, schedule)
            return first._emit_one_tiling((steps.rows, steps.columns))

        if not others:
            return emit_first()
        is_cheapest = compute("sle", steps.cycles, minimum(*(x.cycles for _, x in others)))
        choice = kernel.parameter(kernel.host.select(is_cheapest, 1, 0), "cheapest")
        blocks: list[Int] = []
        kernel.body.branch(
            compute("eq", choice, 1),
            lambda: blocks.append(emit_first()),
            lambda: blocks.append(self._emit_cheapest(others)),
        )
        return kernel.host.select(is_cheapest, blocks[0], blocks[-1])

    def _emit_one_tiling(self, host_steps: tuple[Int, Int]) -> Int:
        kernel = self.kernel
        planner = self.planner
        kernel.packed = planner.packed_for(self.schedule)
        granule = planner.granule(self.schedule)
        steps = [kernel.multiple(step, granule, "step") for step in host_steps]
        *largest, k_step = self.schedule.tile
        # A step that is known now needs no more room than itself.
        shape = [
            step if isinstance(step, int) else side
            for step, side in zip(host_steps, largest, strict=True)
        ]
        walk = self._tiles if planner.lines == 1 else self._tiles_of_lines
        if planner.run_rows is not None:
            walk = self._tiles_of_runs
        self.resident = self._load_resident_operand(shape[1], k_step)
        with walk(steps) as (position, height):
            axes = self.roles.rows, self.roles.columns
            frame = self._frame(axes, shape, (height, steps[1]), position)
            self._finish(frame, self._multiply(frame, k_step), self.epilogue)
        return maximum(minimum(planner.most_tiles(host_steps), self.machine.working_cubes), 1)

    def _load_resident_operand(self, columns: int, k_step: int) -> dict[int, SSAValue]:
        """A right operand that is one tile, and the same for every item, stays in L1."""
        index = self.roles.operands[1]
        if not self.planner.keeps_right_operand(self.schedule):
            return {}
        axes = self.k_axis, self.roles.columns
        frame = self._frame(axes, (k_step, columns), (k_step, columns), dict.fromkeys(axes, 0))
        self.kernel.body.location = self.space.nodes[self.dot].location
        return {index: self._operand(frame, index)}

    @contextmanager
    def _tiles_of_runs(self, steps: Sequence[Int]) -> Generator[_Place]:
        """Walk the runs that the table lists, each from left to right.

        Empty groups have no run, and a large one has many. So dealing the tiles out in turn gives
        each core as many, however the rows fall.
        """
        kernel = self.kernel
        space = self.space
        assert space.group is not None
        assert self.planner.run_rows is not None
        dot = space.nodes[self.dot]
        most_runs = kernel.size(dot.sizes[0])
        m, n, _ = map(kernel.size, self.planner.extents)
        groups = kernel.size(space.extent(space.group))
        longest = minimum(m, self.planner.run_rows)
        if bounds(steps[0])[0] >= self.planner.run_rows:
            longest = self.planner.run_rows
        count = kernel.index(dot.index_source, 2 * most_runs, most_runs + 1)
        with kernel.body.grid([count, longest, n], [1, *steps]) as (run, row, column):
            group = kernel.index(dot.index_source, 2 * run, groups)
            first = kernel.index(dot.index_source, 2 * run + 1, m + 1)
            stop = kernel.index(dot.index_source, 2 * run + 3, m + 1)
            height = maximum(minimum(minimum(stop - first, longest) - row, steps[0]), 0)
            # A full run may have another of its group behind it.
            is_last = compute("slt", stop - first, self.planner.run_rows)
            allowed = kernel.parameter(self.planner.bypasses_l2(self.schedule), "bypass")
            self.bypass = kernel.body.select(is_last, allowed, 0)
            position = {self.roles.rows: first + row, self.roles.columns: column}
            if self.roles.rows == NO_ROWS:
                position[NO_ROWS] = 0
            yield {**position, space.group: group}, height

    @contextmanager
    def _tiles_of_lines(self, steps: Sequence[Int]) -> Generator[_Place]:
        """Walk a wide image line by line, so that a tile loads only a part of each line."""
        kernel = self.kernel
        roles = self.roles
        outer = [kernel.size(self.space.extent(axis)) for axis in roles.outer]
        length, n, _ = map(kernel.size, self.planner.extents)
        bounds = [*outer, self.planner.lines, length, n]
        with kernel.body.grid(bounds, [*[1] * len(outer), 1, *steps]) as (*at, line, x, column):
            position = {roles.rows: line * length + x, roles.columns: column}
            position.update(zip(roles.outer, at, strict=True))
            yield position, minimum(steps[0], length - x)

    @contextmanager
    def _tiles(self, steps: Sequence[Int]) -> Generator[_Place]:
        """Walk the result in bands of a few columns of tiles.

        The cores then work on a compact block at any time. Each operand's panel is shared by a few
        of them, not one by all, and a band's panels of B stay in L2 while A passes by.
        """
        kernel = self.kernel
        space = self.space
        roles = self.roles
        outer = [kernel.size(space.extent(axis)) for axis in roles.outer]
        m, n = (kernel.size(space.extent(axis)) for axis in (roles.rows, roles.columns))
        down = ceil_div(m, steps[0])
        across = ceil_div(n, steps[1])
        axes = [*roles.outer, roles.rows, roles.columns]
        ones = [1] * len(outer)
        if bounds(across)[1] <= _BAND_TILES or down == 1:
            with kernel.body.grid([*outer, m, n], [*ones, *steps]) as at:
                yield dict(zip(axes, at, strict=True)), steps[0]
            return
        with kernel.body.grid([*outer, down * across], [*ones, 1]) as (*at, number):
            band_size = maximum(down, 1) * _BAND_TILES
            first = number // band_size * _BAND_TILES
            within = compute("remsi", number, band_size)
            width = maximum(minimum(across - first, _BAND_TILES), 1)
            row = within // width
            column = first + compute("remsi", within, width)
            # The clamps change nothing, but show that a whole number of tiles has no tail.
            place = minimum(row, down - 1) * steps[0], minimum(column, across - 1) * steps[1]
            yield dict(zip(axes, (*at, *place), strict=True)), steps[0]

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
        body = self.kernel.body
        roles = self.roles
        body.location = self.space.nodes[self.dot].location
        type = TileType.of(compute_element(self.element), frame.shape)
        if self.epilogue.bias is None:
            start = frame.build.splat(0, type.element, type.shape)
        else:
            bias = frame.value(self.epilogue.bias, type.element)
            start = body.emit(tile.BroadcastOp([bias], None, type)).result

        length = self.kernel.size(self.space.extent(self.k_axis))
        staggered = self._staggering(frame, length, k_step)

        def add_step(turn: Int, sums: Sequence[SSAValue]) -> list[SSAValue]:
            at = staggered(turn)
            position = {**frame.position, self.k_axis: at}
            (rows, columns) = frame.shape
            left = self._frame(
                (roles.rows, self.k_axis), (rows, k_step), (frame.steps[0], k_step), position
            )
            right = self._frame(
                (self.k_axis, roles.columns), (k_step, columns), (k_step, frame.steps[1]), position
            )
            staged = {
                index: self._stage(side, index)
                for side, index in zip((left, right), roles.operands, strict=True)
                if not self.space.nodes[index].cube_can_load
            }

            def operand(side: Frame, index: int) -> SSAValue:
                if index in staged:
                    return self._staged_operand(side, staged[index])
                return self.resident.get(index) or self._operand(side, index)

            # A weight does not wait for the kernel before this one, so it goes first.
            is_given = [self.space.nodes[x].source in self.kernel.given for x in roles.operands]
            a = None if is_given == [False, True] else operand(left, roles.operands[0])
            others = [operand(right, index) for _, index in self.products]
            a = a or operand(left, roles.operands[0])
            return [body.matmul(a, b, c) for b, c in zip(others, sums, strict=True)]

        return body.carry(0, length, k_step, [start] * len(self.products), add_step)

    def _staggering(self, frame: Frame, length: Int, k_step: int) -> Callable[[Int], Int]:
        """Gives the place along k that a tile works on when the loop's counter is at `turn`."""
        places = self.kernel.parameter(self.planner.stagger(self.schedule), "stagger")
        if places == 1:
            return lambda turn: turn
        steps = maximum(ceil_div(length, k_step), 1)
        # Tiles that share an operand are in one row or one column, so their diagonals differ.
        row, column = (
            frame.position[axis] // maximum(step, 1)
            for axis, step in zip(frame.axes, frame.steps, strict=True)
        )
        first = (row + column) * steps // minimum(places, steps)
        return lambda turn: compute("remsi", first + turn // k_step, steps) * k_step

    def _operand(self, frame: Frame, index: int) -> SSAValue:
        node = self.space.nodes[index]
        if node.kind == "patches":
            return load_patches(frame, node)
        emit = self.kernel.body.emit
        pointer = self.kernel.sources[node.source]
        size = frame.steps
        if (packed := self.kernel.packed.get(node.source)) is None:
            address = frame.address(pointer, node.access)
        else:
            view = self.kernel.body.shared(
                pointer, 0, lambda: tile.PackedViewOp(pointer, (packed.rows, packed.columns))
            )
            row, column = (frame.position[axis] for axis in frame.axes)
            if packed.group_columns and self.space.group is not None:
                column = column + frame.position[self.space.group] * packed.group_columns
                size = size[0], frame.extent(1)
            address = [
                self.kernel.uncached(view.value, self.bypass),
                item(row),
                item(column),
            ]
        type = TileType.of(self.element, frame.shape)
        return emit(tile.LoadOp(address, list(map(item, size)), type)).result

    def _stage(self, frame: Frame, index: int) -> _Staged:
        """The vector cores compute an operand into scratch, along the axis that its loads have."""
        nodes = self.space.needed_for([index])
        if lies_flipped(self.space, index, frame.axes):
            frame = _flipped(frame)
        scratch = self.kernel.body.emit(tile.ScratchOp(TileType.of(self.element, frame.shape)))
        if self.space.nodes[index].kind == "codes":
            widening = Widening(frame, self.space.nodes[index], self.machine.target)
            widening.emit(scratch.result, self._capacity_of_a_stage())
            return _Staged(scratch.result, frame.axes)
        dense = Access(0, ((frame.axes[0], frame.shape[1]), (frame.axes[1], 1)))
        frame.extent(1)  # A direct transfer needs the width before the rows.
        with self._parts(frame, nodes, [(index, self.element, dense)]) as (part, row):
            value = part.spread(index, frozenset(frame.axes), self.element)
            part.build.store(value, scratch.result, (row, 0))
        return _Staged(scratch.result, frame.axes)

    def _staged_operand(self, frame: Frame, staged: _Staged) -> SSAValue:
        held = frame if frame.axes == staged.axes else _flipped(frame)
        value = held.build.load(
            staged.scratch, (0, 0), held.shape, [held.extent(s) for s in (0, 1)]
        )
        return value if held is frame else held.build.transpose(value)

    def _capacity_of_a_stage(self) -> int:
        ub_bytes = ub_bytes_beside(self.machine.target, self.epilogue.is_complete)
        return ub_bytes // self.planner.vector_stages

    @contextmanager
    def _parts(
        self, frame: Frame, nodes: Sequence[int], stores: Sequence[tuple[int, Element, Access]]
    ) -> Generator[tuple[Frame, Int]]:
        """Share a tile's rows among the vector cores, in parts that fit UB."""
        target = self.machine.target
        capacity = self._capacity_of_a_stage()
        budget = UbBudget(self.space, frame.axes, nodes, stores, capacity)
        share = min(ceil_div(frame.shape[0], target.chip.vector_cores_per_cube), MAX_REPEATS)
        max_rows = budget.largest(lambda rows: (rows, frame.shape[1]), share)
        if not max_rows:
            raise InputError(f"no row of this matmul's vector work fits {capacity} bytes of ub")
        max_rows = evened(share, max_rows)
        height = frame.extent(0)
        # A tile that is shorter than the largest must still give each core as many rows.
        own_rows = ceil_div(height, target.chip.vector_cores_per_cube)
        parts = maximum(ceil_div(own_rows, max_rows), 1)
        step = maximum(minimum(max_rows, ceil_div(own_rows, parts)), 1)
        with self.kernel.body.grid([height], [step]) as (row,):
            axis = frame.axes[0]
            position = {**frame.position, axis: frame.position.get(axis, 0) + row}
            steps = minimum(step, height - row), frame.steps[1]
            yield self._frame(frame.axes, (max_rows, frame.shape[1]), steps, position), row

    def _finish(self, frame: Frame, products: Sequence[SSAValue], epilogue: CubeEpilogue) -> None:
        space = self.space
        emit = self.kernel.body.emit
        sums = products[0]
        if epilogue.relu:
            sums = frame.build.apply("relu", sums)
        if epilogue.is_complete:
            store = space.stores[0]
            address = frame.address(self.kernel.outputs[0], store.access)
            emit(tile.StoreOp([frame.cast(sums, store.element), *address]))
            return
        if epilogue.rounds_to is not None:
            sums = frame.cast(sums, epilogue.rounds_to)
        dots = [dot for dot, _ in self.products]
        delivered = dict(zip((epilogue.last, *dots[1:]), (sums, *products[1:]), strict=True))
        scratches = {node: emit(tile.ScratchOp(tile_type(sums))).result for node in delivered}
        for node, value in delivered.items():
            frame.build.store(value, scratches[node], (0, 0))
        results = [store.node for store in space.stores]
        nodes = [n for n in space.needed_for(results, delivered) if n not in delivered]
        stores = UbBudget.stores_of(space)
        with self._parts(frame, [*dots, *nodes], stores) as (part, row):
            shape = part.shape_along(space.axes_of[self.dot])
            size = (part.steps[0], frame.extent(1))
            for node, scratch in scratches.items():
                part.values[node] = part.build.load(scratch, (row, 0), shape, size)
            part.store_all(space.stores)
