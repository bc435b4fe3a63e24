"""Sorts rows by group, and multiplies each group by its own matrix, as routed experts do."""

from typing import ClassVar

from xdsl.dialects.builtin import I64, IntegerAttr
from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, prop_def

from ..common import sizes
from ..common.elements import Element
from ..common.operations import operand_at
from ..common.sizes import Size
from ..common.syntax import require
from ..model import AllocOp, TensorType
from .builder import GraphBuilder, shape_of
from .composites import CompositeOp
from .indexed import ScatterOp, expect_integers
from .primitives import GraphOp, ProductOp
from .selection import MAX_POSITIONS, TopKOp, count_along, positions

RUN_ROWS = 128
"""A run is one tile high. With fewer rows, loading its matrix would take longer than the cube."""


@irdl_op_definition
class GroupSizesOp(CompositeOp):
    """How many elements of the operand are 0, how many are 1, and so on, up to the result's size.

    %sizes = graph.group_sizes %experts : i32[128]
    """

    name = "graph.group_sizes"

    def verify_(self) -> None:
        GraphOp.verify_(self)
        expect_integers(self, "groups", self.input_type())
        expect_integers(self, "results", self.type)
        require(len(self.type.shape) == 1, f"graph.group_sizes has rank 1, not {self.type.short}")

    def decompose(self, build: GraphBuilder) -> SSAValue:
        count = self.input_type().count
        build.require(count, MAX_POSITIONS, self.name)
        groups = build.cast(build.reshape(self.source, (count,)), Element.F32)
        is_member = build.apply("equal", groups, positions(build, self.type.count, 1))
        return build.cast(count_along(build, is_member), self.type.element)


@irdl_op_definition
class SortedPlacesOp(CompositeOp):
    """The place that each element gets in a stable sort of them all, taken in row-major order.

    Each element is the number of a group, from 0 to below `groups`. One past the last is a fault.

        %places = graph.sorted_places %experts groups 128 : i32[tokens, 8]
    """

    name = "graph.sorted_places"
    groups = prop_def(IntegerAttr[I64])
    SETTINGS: ClassVar = {"groups": int}

    def verify_(self) -> None:
        GraphOp.verify_(self)
        expect_integers(self, "groups", self.input_type())
        expect_integers(self, "results", self.type)
        require(
            0 < self.groups.value.data < MAX_POSITIONS,
            "graph.sorted_places takes from 1 group up, and fewer than 2^24",
        )
        self.expect_shape(self.input_type().shape)

    def decompose(self, build: GraphBuilder) -> SSAValue:
        """An element follows all those of lower groups, and its own group's in earlier rows.

        A table has two counts for each group and row: the row's elements below the group, and
        those up to it. So a place is the sum of first counts from its own row on, and second counts
        before it. That is one stretch of the table.
        """
        f = build.apply
        total = self.type.count
        groups = self.groups.value.data
        build.require(2 * total, MAX_POSITIONS, self.name)
        width = self._distinct_per_row()
        rows = total // width
        keys = build.reshape(self.source, (rows, width))

        limits = f("add", positions(build, groups, 3), positions(build, 2, 2))
        table = count_along(build, f("less", build.cast(keys, Element.F32), limits))
        own = build.gather(build.reshape(table, (groups, 2 * rows)), keys, 0)
        distance = f("sub", positions(build, 2 * rows), positions(build, rows, 2))
        distance = build.broadcast(distance, shape_of(own))
        own = f("where", f("less", distance, 0.0), 0.0, own)
        own = f("where", f("less", distance, build.size(rows, Element.F32)), own, 0.0)
        places = build.cast(build.reduce_away("sum", own), self.type.element)
        return build.reshape(places, self.type.shape)

    def _distinct_per_row(self) -> Size:
        """No group is twice in a row of this length. Longer rows make a smaller table."""
        maker = self.source.owner
        if isinstance(maker, TopKOp) and maker.along == len(self.type.shape) - 1:
            return self.type.shape[-1]
        return 1


@irdl_op_definition
class PlaceRowsOp(CompositeOp):
    """Copies each row of the first operand to all the rows that the second names for it.

    A row of the result that nothing names is undefined, and one that is named twice is a race.

        %sorted = graph.place_rows %x, %places : f16[8*tokens, 2048]
    """

    name = "graph.place_rows"
    ARITY: ClassVar = range(2, 3)

    def verify_(self) -> None:
        GraphOp.verify_(self)
        rows = self.input_type(0)
        places = self.input_type(1)
        expect_integers(self, "places", places)
        require(
            len(rows.shape) == len(places.shape) == 2 and rows.shape[0] == places.shape[0],
            f"graph.place_rows needs [rows, width] and [rows, copies], not {rows.short} and "
            f"{places.short}",
        )
        self.expect_shape((places.count, rows.shape[1]))
        self.expect_kind(self.operands[:1])

    def decompose(self, build: GraphBuilder) -> SSAValue:
        x, places = self.operands
        rows, width = shape_of(x)
        copies = build.broadcast(build.reshape(x, (rows, 1, width)), (*shape_of(places), width))
        return build.add(ScatterOp([build.add(AllocOp(self.type)), places, copies], self.type))


class GroupedProduct(ProductOp):
    """Its operands are the rows, a stack of matrices, a table and, optionally, scales."""

    table = operand_at(2)
    ARITY: ClassVar = range(3, 5)

    @property
    def scales(self) -> SSAValue | None:
        return self.operands[3] if len(self.operands) > 3 else None

    def check_matrices(self) -> None:
        rows = self.input_type(0)
        stack = self.input_type(1)
        require(
            (len(rows.shape), len(stack.shape)) == (2, 3) and rows.shape[1] == stack.shape[1],
            f"{self.name} cannot multiply {rows.short} by the matrices {stack.short}",
        )
        self.expect_shape((rows.shape[0], stack.shape[2]))
        expect_integers(self, "numbers in its third operand", self.input_type(2))
        if self.scales is None:
            self.expect_cube_types(self.type.element)
            return
        wanted = TensorType.of(Element.F32, stack.shape[::2])
        require(
            self.scales.type == wanted and self.type.element.is_float,
            f"{self.name} takes the scales {wanted.short}, and then gives floats",
        )
        self.expect_cube_types(self.sums_element)


@irdl_op_definition
class GroupedMatmulOp(GroupedProduct, CompositeOp):
    """`[rows, k] x [groups, k, n]`, where each row is multiplied by the matrix of its group.

    The rows are sorted by group, and the third operand has the size of each group. A fourth,
    f32 `[groups, n]`, scales the products. The matrices are read where they lie, and one whose
    group is empty is not read. Rows past the last group are undefined.

        %y = graph.grouped_matmul %sorted, %experts, %sizes : f16[8*tokens, 768]
    """

    name = "graph.grouped_matmul"

    def verify_(self) -> None:
        GraphOp.verify_(self)
        self.check_matrices()
        require(
            self.input_type(2).shape == self.input_type(1).shape[:1],
            f"graph.grouped_matmul needs one size for each matrix, not {self.input_type(2).short}",
        )

    def decompose(self, build: GraphBuilder) -> SSAValue:
        rows = self.type.shape[0]
        build.require(rows, MAX_POSITIONS // 4, self.name)
        runs = _runs_of(build, self.table, rows)
        operands = [self.lhs, self.rhs, runs, *self.operands[3:]]
        return build.add(MatmulRunsOp(operands, self.type, rows=RUN_ROWS))


def _runs_of(build: GraphBuilder, group_sizes: SSAValue, rows: Size) -> SSAValue:
    """The table of `graph.matmul_runs`. Each entry is a sum over the groups, in one kernel."""
    f = build.apply
    (groups,) = shape_of(group_sizes)
    counts = build.cast(group_sizes, Element.F32)
    # Rounding to the nearest goes up once the counts are moved by just under half a run.
    run_counts = f("round", f("mul", f("add", counts, (RUN_ROWS - 1) / 2), 1 / RUN_ROWS))
    is_earlier = f("less", positions(build, groups), positions(build, groups, 1))
    first_runs = build.reduce_away("sum", f("where", is_earlier, run_counts, 0.0))

    most_runs = sizes.minimum(rows, rows // RUN_ROWS + groups)
    entry = positions(build, 2 * most_runs + 2, 1)
    run = f("round", f("sub", f("mul", entry, 0.5), 0.25))
    runs_passed = f("sub", run, first_runs)
    rows_passed = f("min", f("relu", f("mul", runs_passed, float(RUN_ROWS))), counts)
    is_passed = build.cast(f("less_equal", run_counts, runs_passed), Element.F32)
    is_last = f("equal", run, build.size(most_runs, Element.F32))
    is_first_of_pair = f("equal", entry, f("add", run, run))
    terms = f("where", is_first_of_pair, f("where", is_last, run_counts, is_passed), rows_passed)
    return build.cast(build.reduce_away("sum", terms), Element.I32)


@irdl_op_definition
class MatmulRunsOp(GroupedProduct):
    """`graph.grouped_matmul`, with its rows cut into runs that a core can take one at a time.

    The third operand has two numbers for each run: its group, and its first row. A run ends where
    the next begins, and has at most `rows` rows. In the last pair, the count of runs stands in the
    place of the group. Pairs past that count only end the last run.

        %y = graph.matmul_runs %sorted, %experts, %runs rows 128 : f16[8*tokens, 768]
    """

    name = "graph.matmul_runs"
    rows = prop_def(IntegerAttr[I64])
    SETTINGS: ClassVar = {"rows": int}

    def check(self) -> None:
        self.check_matrices()
        table = self.input_type(2)
        require(
            len(table.shape) == 1 and table.count != 0 and table.count // 2 * 2 == table.count,
            f"graph.matmul_runs needs a flat table of pairs, not {table.short}",
        )
        require(self.rows.value.data > 0, "a run of graph.matmul_runs has at least one row")


GROUPS: list[type[GraphOp]] = [GroupSizesOp, SortedPlacesOp, PlaceRowsOp, GroupedMatmulOp]
