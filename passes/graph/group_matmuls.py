from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from ...analysis.graph.matmul_operands import stored_operand
from ...dialects import graph
from ...dialects.common import sizes
from ...dialects.common.editing import inserter_before, remove_dead_code, replace_by
from ...dialects.common.elements import Element
from ...dialects.graph.builder import GraphBuilder, shape_of
from ...dialects.graph.selection import MAX_POSITIONS
from ...dialects.model import TensorType, interface

_SMALLEST_MATRIX = 2**14
"""Copying fewer elements for each index takes less time than the kernels that sort."""
_MOST_MATRICES = 4096


@dataclass(frozen=True)
class GroupMatmulsPass(ModulePass):
    """Multiply by gathered matrices where they lie, and read each only once.

        %e = graph.gather %stack, %ids axis 0        graph.sorted_places, graph.place_rows
        %y = graph.matmul %x, %e                ->   graph.grouped_matmul %sorted, %stack, %sizes
                                                     graph.gather  // back to the rows' own order

    The gathered matrices may be transposed on their way, and `%x` may broadcast along the indices.
    The pass leaves a gather alone if anything else reads it, or if its matrices are small.
    Run it before `graph-quantize` and `graph-decompose`.
    """

    name = "graph-group-matmuls"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in interface.functions(op):
            found = [
                (matmul, gather)
                for matmul in function.body.ops
                if isinstance(matmul, graph.MatmulOp) and (gather := _gather_of_matrices(matmul))
            ]
            for matmul, gather in found:
                build = GraphBuilder(inserter_before(matmul), matmul.location)
                replace_by(matmul, _grouped(build, matmul, gather))
            if found:
                remove_dead_code(function.body.block)


def _gather_of_matrices(op: graph.MatmulOp) -> graph.GatherOp | None:
    rank = len(shape_of(op.rhs))
    gathered, _ = stored_operand(op.rhs, (*range(rank - 2), rank - 1, rank - 2))
    gather = gathered.owner
    if not (isinstance(gather, graph.GatherOp) and gather.along == 0):
        return None
    groups, *sides = shape_of(gather.table)
    is_worth_it = (
        len(sides) == 2
        and isinstance(groups, int)
        and 0 < groups <= _MOST_MATRICES
        and sizes.nominal(sizes.product(sides)) >= _SMALLEST_MATRIX
        and 0 < sizes.nominal(op.type.count // op.type.shape[-1]) <= MAX_POSITIONS // 4
    )
    has_an_index_for_each = op.type.shape[:-2] == shape_of(gather.indices)
    is_its_own = gathered.has_one_use() and op.rhs.has_one_use()
    return gather if is_worth_it and has_an_index_for_each and is_its_own else None


def _grouped(build: GraphBuilder, op: graph.MatmulOp, gather: graph.GatherOp) -> SSAValue:
    f = build.apply
    stack = gather.table
    if op.rhs is not gather.result:
        stack = build.transpose(stack, (0, 2, 1))
    groups, depth, width = shape_of(stack)
    *batch, height, _ = op.type.shape
    count = sizes.product(batch)
    rows = count * height

    # Each index stands for `height` rows, which stay together, so only the indices are sorted.
    ids = build.reshape(gather.indices, (count,))
    # A negative index counts from the end. One before the start stays outside, and is a fault.
    from_the_end = f("add", ids, sizes.evaluate(groups, {}))
    from_the_end = f("where", f("less", from_the_end, 0), f("neg", ids), from_the_end)
    ids = f("where", f("less", ids, 0), from_the_end, ids)
    places_type = TensorType.of(Element.I32, (count,))
    places = build.add(graph.SortedPlacesOp([ids], places_type, groups=sizes.evaluate(groups, {})))
    group_sizes = build.add(graph.GroupSizesOp([ids], TensorType.of(Element.I32, (groups,))))
    row_places = build.reshape(places, (count, 1))
    if height != 1:
        each = build.size(height, Element.I32)
        group_sizes = f("mul", group_sizes, each)
        row_places = f("add", f("mul", row_places, each), build.iota(height))

    x = build.reshape(build.broadcast(op.lhs, (*batch, height, depth)), (rows, depth))
    sorted_type = TensorType.of(op.input_type().element, (rows, depth))
    placed = build.add(graph.PlaceRowsOp([x, build.reshape(row_places, (rows, 1))], sorted_type))
    products_type = TensorType.of(op.type.element, (rows, width))
    products = build.add(graph.GroupedMatmulOp([placed, stack, group_sizes], products_type))
    unsorted = build.gather(products, build.reshape(row_places, (rows,)), 0)
    return build.add(graph.ReshapeOp([unsorted], op.type))
