"""Plans a matmul with its prologue and epilogue."""

from collections.abc import Container, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from ...dialects import graph
from ...dialects.aicore.hardware import BLOCK_BYTES, FRACTAL_ROWS
from ...dialects.common import sizes
from ...dialects.common.codes import groups_per_byte
from ...dialects.common.elements import Element
from ...dialects.common.emitter import (
    Int,
    aligned,
    ceil_div,
    known,
    maximum,
    minimum,
    product,
    round_up,
)
from ...dialects.common.sizes import Size
from ...dialects.common.windows import channel_block
from ...dialects.graph.schedule import Tile
from ...errors import InputError
from ..cost.matmul import (
    MAX_WIDTH,
    SUM_BYTES,
    OperandLayout,
    Problem,
    granule_of,
    matmul_cycles,
    stagger_for,
)
from ..cost.patches import Patches
from ..graph.axis_roles import Roles, tile_extents
from ..graph.cube_epilogue import match_cube_epilogue
from ..graph.space import Space
from ..graph.ub_fit import MAX_SIDE, lies_flipped, matmul_rows_fit
from .machine import Machine
from .matmul_tiles import (
    Steps,
    best_steps,
    best_tiling,
    l1_bytes,
    largest_tile,
    tall_tiles,
    tile_with_rows,
)
from .planner import expect_room

_ROWS_FOR_ALL_CORES = 768
_MANY_IMAGES = 48
_LONG_SUM = 4096
"""From this k on, a larger tile saves more loads than the cube loses by waiting for L0C."""


@dataclass(frozen=True)
class Packing:
    rows: int
    columns: int
    is_transposed: bool
    """Whether the model stores the weight with its columns contiguous."""
    group_columns: int = 0
    """For a stack of matrices, which is packed side by side: the columns of each."""


def packings(space: Space, roles: Roles, weights: Mapping[int, Size]) -> dict[int, Packing]:
    """The sources that can be packed. `weights` gives the element count of each that is a weight.

    The matmul must read all of such a weight, and nothing else in the kernel may read it.
    """
    if space.kind != "matmul" or space.inner is None or roles.operands[0] == roles.operands[1]:
        return {}
    in_epilogue = space.needed_for([store.node for store in space.stores], space.of_kind("dot"))
    found: dict[int, Packing] = {}
    for index, axes in _operands(space, roles):
        node = space.nodes[index]
        rows, columns = map(space.extent, axes)
        if node.kind != "load" or not (isinstance(rows, int) and isinstance(columns, int)):
            continue
        strides = tuple(map(node.access.stride, axes))
        is_dense = strides in ((columns, 1), (1, rows))
        group_columns = 0
        if space.group is not None and space.group in node.access.axes:
            groups = space.extent(space.group)
            starts_blocks = columns * node.element.size_bytes % BLOCK_BYTES == 0
            if not (isinstance(groups, int) and starts_blocks and strides == (1, rows)):
                continue
            is_dense = node.access.stride(space.group) == rows * columns
            group_columns = columns
            columns *= groups
        is_whole = weights.get(node.source) == rows * columns
        is_read_once = sum(other.source == node.source for other in space.nodes) == 1
        if is_whole and is_dense and is_read_once and index not in in_epilogue:
            found[node.source] = Packing(rows, columns, strides[1] != 1, group_columns)
    return found


def _operands(space: Space, roles: Roles) -> list[tuple[int, tuple[int, int]]]:
    """The left operand and then each right one, with the axes of its rows and columns."""
    assert space.inner is not None
    right_operands = [roles.operands[1], *(operand for _, operand in roles.siblings)]
    return [
        (roles.operands[0], (roles.rows, space.inner)),
        *((operand, (space.inner, roles.columns)) for operand in right_operands),
    ]


class MatmulPlanner:
    def __init__(self, machine: Machine, space: Space, roles: Roles, packed: Mapping[int, Packing]):
        assert space.dot is not None
        assert space.inner is not None
        self.machine = machine
        self.space = space
        self.roles = roles
        self.extents = tile_extents(space, roles)
        self.dot = space.dot
        self.k_axis = space.inner
        self.element = Element(space.nodes[self.dot].function)
        self.epilogue = match_cube_epilogue(space, roles, machine.target.memory.bias_bytes > 0)
        self.products = [(self.dot, roles.operands[1]), *roles.siblings]
        """Each matmul, with its right operand."""
        prologues = sum(not space.nodes[operand].cube_can_load for operand in roles.operands)
        self.vector_stages = prologues if self.epilogue.is_complete else prologues + 1
        self.needs_both_kinds_of_core = self.vector_stages > 0
        self._packed = packed
        self._k_granule = 1
        for codes in (space.nodes[index] for index in space.of_kind("codes")):
            in_a_byte = sizes.evaluate(codes.sizes[0], {}) * groups_per_byte(codes.function)
            self._k_granule = max(self._k_granule, in_a_byte)
        self.patches: Patches | None = None
        self.lines = 1
        """For a convolution whose tiles stay within a line, the lines of an image."""
        for patches in space.of_kind("patches"):
            self.patches = Patches.of(space.nodes[patches])
            self._k_granule = self.patches.positions * channel_block(self.element)
            self.lines, rows = self.patches.runs
            self.extents = rows, *self.extents[1:]
        self.run_rows: int | None = None
        """For a grouped matmul, the most rows in one run."""
        if space.group is not None:
            self.run_rows = sizes.evaluate(space.nodes[self.dot].sizes[1], {})

    def choose(self) -> graph.Schedule:
        target = self.machine.target
        cores = self.machine.working_cubes
        problem = self._problem(self._packed)
        if self.run_rows is not None:
            # A tile must hold the longest run, however short the usual one is.
            longest = min(self.run_rows, self.machine.bound(self.extents[0]) or self.run_rows)
            tile = tile_with_rows(target, problem, longest)
            return graph.Schedule("matmul", tile, step="auto")
        if problem.is_static and isinstance(cores, int):
            schedule = graph.Schedule("matmul", best_tiling(target, cores, problem).tile)
        else:
            schedule = graph.Schedule("matmul", self._largest_tile(problem), step="auto")
            schedule = replace(
                schedule,
                short_rows=self._tiles_for_decoding(problem, schedule),
                tall_tiles=self._tiles_for_large_batches(problem, schedule),
            )
        if not isinstance(problem.batch * problem.m, int):
            # A stagger would make a row's bits depend on how many rows there are.
            return schedule
        stagger = stagger_for(problem, schedule.tile[2])
        return replace(schedule, stagger=stagger if isinstance(stagger, int) else "auto")

    def _largest_tile(self, problem: Problem) -> Tile:
        """A convolution knows the rows of an image, so its tile can suit them."""
        target = self.machine.target
        many_images = replace(problem, batch=_MANY_IMAGES * self.lines)
        if self.patches is None or not many_images.is_static:
            return largest_tile(target, problem)
        return best_tiling(target, self.machine.cube_cores, many_images).tile

    def _tiles_for_decoding(self, problem: Problem, schedule: graph.Schedule) -> tuple[Tile, ...]:
        """With few rows, L1 has room for deeper steps along k. Each step waits for its loads, which
        counts in a short matmul. Only a model with a cache is worth the further code."""
        is_plain = problem.batch == 1 and not (
            problem.left.is_computed or problem.right.is_computed
        )
        one_row = replace(problem, m=1)
        if not (self.machine.has_states and is_plain and one_row.is_static) or problem.is_static:
            return ()
        tile = best_tiling(self.machine.target, self.machine.cube_cores, one_row).tile
        is_one_wave = ceil_div(known(problem.n), tile[1]) <= self.machine.cube_cores
        short = self.for_short_rows(schedule, tile)
        packs_alike = self.packed_for(short) == self.packed_for(schedule)
        return (tile,) if tile[2] > schedule.tile[2] and is_one_wave and packs_alike else ()

    def _tiles_for_large_batches(
        self, problem: Problem, schedule: graph.Schedule
    ) -> tuple[Tile, ...]:
        """A model with a cache runs at every batch size, so it is worth the further code."""
        if not self.machine.has_states or problem.batch != 1 or isinstance(problem.m, int):
            return ()
        packed = self.packed_for(schedule)
        tiles = tall_tiles(self.machine.target, problem, schedule.tile)
        return tuple(x for x in tiles if self.packed_for(replace(schedule, tile=x)) == packed)

    def options(self, schedule: graph.Schedule) -> list[tuple[graph.Schedule, Steps]]:
        """A schedule for the usual tile and one for each tall one, with its cheapest steps."""
        found: list[tuple[graph.Schedule, Steps]] = []
        rows = 0
        for tile in (schedule.tile, *schedule.tall_tiles):
            own = replace(schedule, tile=tile, tall_tiles=())
            found.append((own, self._best_steps(own, rows)))
            rows = tile[0]
        return found

    def _best_steps(self, schedule: graph.Schedule, taller_than: int = 0) -> Steps:
        machine = self.machine
        problem = self._problem(self.packed_for(schedule))
        cores = machine.working_cubes
        tile = schedule.tile
        narrowest = tile[1] if self.keeps_right_operand(schedule) else 0
        best = best_steps(
            machine.host, machine.target, cores, problem, tile, taller_than, narrowest
        )
        return replace(best, columns=narrowest) if narrowest else best

    @staticmethod
    def for_short_rows(schedule: graph.Schedule, tile: Tile) -> graph.Schedule:
        """The schedule of a launch that takes this one of `short_rows`."""
        return replace(schedule, tile=tile, step="whole", short_rows=(), tall_tiles=())

    def _in_use(self, schedule: graph.Schedule) -> graph.Schedule:
        """The host must know the number of rows."""
        rows = known(self.machine.host.size(self.extents[0]))
        fitting = (tile for tile in schedule.short_rows if rows <= tile[0])
        tile = next(fitting, None)
        if tile is not None:
            return self.for_short_rows(schedule, tile)
        if not schedule.tall_tiles:
            return schedule
        return min(self.options(schedule), key=lambda option: known(option[1].cycles))[0]

    def keeps_right_operand(self, schedule: graph.Schedule) -> bool:
        """Whether one tile holds all of the right operand, so that it can stay in L1.

        A launch could otherwise share a few rows among the cores by their columns. So a schedule
        that leaves the steps to the launch needs many rows at any size.
        """
        m, n, k = self.extents
        _, columns, depth = schedule.tile
        left, right = self.roles.operands
        is_plain = left != right and len(self.products) == 1 and self._shares_right
        is_one_tile = isinstance(n, int) and isinstance(k, int) and n <= columns and 0 < k <= depth
        rows = m * self.lines * sizes.product(map(self.space.extent, self.roles.outer))
        fewest_rows = sizes.evaluate(rows, dict.fromkeys(sizes.dimensions_of(rows), 1))
        has_rows = schedule.step == "whole" or fewest_rows >= _ROWS_FOR_ALL_CORES
        return is_plain and is_one_tile and has_rows and self.space.nodes[right].cube_can_load

    @property
    def _shares_right(self) -> bool:
        axes = self.space.axes_of[self.roles.operands[1]]
        return self.space.group is None and axes.isdisjoint(self.roles.outer)

    def stagger(self, schedule: graph.Schedule) -> Int:
        """On the host: at how many places along k the tiles start."""
        if schedule.stagger != "auto":
            return schedule.stagger
        return stagger_for(self._problem(self.packed_for(schedule)), schedule.tile[2])

    def bypasses_l2(self, schedule: graph.Schedule) -> Int:
        """On the host: 1 if a grouped matmul's matrix bypasses L2 when only one run reads it.

        Nothing can prefetch such matrices, and they would evict the weights that were prefetched
        for the kernels behind them.
        """
        if self.run_rows is None or schedule.l2 == "keep" or schedule.tile[0] < self.run_rows:
            return 0
        return self.machine.overflows_l2()

    def check(self, schedule: graph.Schedule) -> None:
        for field in ("short_rows", "tall_tiles"):
            for tile in getattr(schedule, field):
                other = self.for_short_rows(schedule, tile)
                self.check(other)
                if self.run_rows is not None or self.packed_for(other) != self.packed_for(schedule):
                    raise InputError(
                        f"{field} {list(tile)} cannot read the weights as its tile does"
                    )
        tiles = schedule.tile, *schedule.tall_tiles
        if schedule.tall_tiles and min(min(tile[:2]) for tile in tiles) < granule_of(self.element):
            raise InputError(f"tall_tiles need sides of {granule_of(self.element)} or more")
        memory = self.machine.target.memory
        if schedule.tile[2] % self._k_granule:
            what = "these codes" if self.patches is None else "this window"
            raise InputError(f"a step along k must be a multiple of {self._k_granule} for {what}")
        rows, columns = (aligned(side, FRACTAL_ROWS) for side in schedule.tile[:2])
        sum_bytes = rows * columns * SUM_BYTES * len(self.products)
        expect_room(schedule, "l0c", sum_bytes, memory.l0c_bytes)
        operand_bytes = l1_bytes(self._problem(()), schedule.tile)
        expect_room(schedule, "l1", operand_bytes, memory.l1_bytes)

    def blocks(self, schedule: graph.Schedule) -> int:
        schedule = self._in_use(schedule)
        return min(known(self.most_tiles(self.steps(schedule))), known(self.machine.working_cubes))

    def most_tiles(self, steps: tuple[Int, Int]) -> Int:
        """On the host. Only a grouped matmul may have fewer."""
        host = self.machine.host
        m, n, _ = map(host.size, self.extents)
        if self.run_rows is None:
            return self._batch() * ceil_div(m, steps[0]) * ceil_div(n, steps[1])
        runs = host.size(self.space.nodes[self.dot].sizes[0])
        return runs * ceil_div(minimum(m, self.run_rows), steps[0]) * ceil_div(n, steps[1])

    def cycles(self, schedule: graph.Schedule) -> float:
        schedule = self._in_use(schedule)
        problem = self._problem(self.packed_for(schedule))
        rows, columns = self.steps(schedule)
        if self.run_rows is not None:
            rows = minimum(rows, round_up(maximum(problem.m, 1), problem.granule))
        cores = self.machine.working_cubes
        return known(
            matmul_cycles(self.machine.target, cores, problem, rows, columns, schedule.tile[2])
        )

    def packed_for(self, schedule: graph.Schedule) -> dict[int, Packing]:
        """A weight stays as it is if the tile would start inside one of its column blocks."""
        _, columns, depth = schedule.tile
        left_source = self.space.nodes[self.roles.operands[0]].source
        packed: dict[int, Packing] = {}
        for source, packing in self._packed.items():
            width = depth if source == left_source else columns
            is_one_step = source == left_source and depth >= packing.columns
            if is_one_step or width * self.element.size_bytes % BLOCK_BYTES == 0:
                packed[source] = packing
        return packed

    def granule(self, schedule: graph.Schedule) -> int:
        """What the steps are multiples of."""
        granule = granule_of(self.element)
        is_searched = schedule.step == "auto" and min(schedule.tile[:2]) >= granule
        return granule if is_searched else 1

    def steps(self, schedule: graph.Schedule) -> tuple[Int, Int]:
        """On the host: the rows and columns of each tile of the result."""
        if self.granule(schedule) == 1:
            return schedule.tile[0], schedule.tile[1]
        best = self._best_steps(schedule)
        if self.run_rows is None:
            return best.rows, best.columns
        # Cutting a run would load its matrix twice.
        granule = granule_of(self.element)
        return schedule.tile[0] // granule * granule, best.columns

    def _batch(self) -> Int:
        outer = (self.machine.host.size(self.space.extents[a]) for a in self.roles.outer)
        return product(outer) * self.lines

    def _problem(self, packed: Container[int]) -> Problem:
        batch = self._batch()
        m, n, k = map(self.machine.host.size, self.extents)
        if self.space.group is not None:
            # Only the run tells how the rows fall, so take them to be spread evenly.
            batch = maximum(
                minimum(m, self.machine.host.size(self.space.extent(self.space.group))), 1
            )
            m = ceil_div(m, batch)
        left, *right = (self._layout(*x, packed) for x in _operands(self.space, self.roles))
        result = self.space.stores[0].element
        is_rounded = self.epilogue.is_complete or self.epilogue.rounds_to is not None
        return Problem(
            batch=batch,
            m=m,
            n=n,
            k=k,
            element=self.element,
            result_bytes=result.size_bytes if is_rounded else SUM_BYTES,
            left=left,
            right=next((slow for slow in right if slow.layout != "packed"), right[0]),
            has_bias=self.epilogue.bias is not None,
            products=len(self.products),
            sum_slots=self._sum_slots(),
            max_width=self._max_width,
            k_granule=self._k_granule,
            patches=self.patches,
            epilogue_bytes=0 if self.epilogue.is_complete else result.size_bytes,
            shares_right=self._shares_right,
        )

    def _layout(self, index: int, axes: tuple[int, int], packed: Container[int]) -> OperandLayout:
        node = self.space.nodes[index]
        if self.patches is not None and node.kind == "patches":
            return OperandLayout("k", self.patches.pixel_stride)
        if node.kind != "load":
            contiguous = axes[0] if lies_flipped(self.space, index, axes) else axes[1]
            return OperandLayout("k" if contiguous == self.k_axis else "side", 0, is_computed=True)
        if node.source in packed:
            return OperandLayout("packed", 0)
        row_stride, column_stride = map(node.access.stride, axes)
        stride = self.machine.host.size(row_stride if column_stride == 1 else column_stride)
        return OperandLayout("k" if node.access.stride(self.k_axis) == 1 else "side", stride)

    @cached_property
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
