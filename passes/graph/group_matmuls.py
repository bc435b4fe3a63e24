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
    They may also be the left operand, as in transformers' exports.
    The pass leaves a gather alone if anything else reads it, or if its matrices are small.
    Run it before `graph-quantize` and `graph-decompose`.
    """

    name = "graph-group-matmuls"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in interface.functions(op):
            for matmul in [x for x in function.body.ops if isinstance(x, graph.MatmulOp)]:
                _put_gathered_matrices_right(matmul)
            found = [
                (matmul, gather)
                for matmul in function.body.ops
                if isinstance(matmul, graph.MatmulOp)
                and (gather := _gathered(matmul, matmul.rhs, -1))
            ]
            for matmul, gather in found:
                build = GraphBuilder(inserter_before(matmul), matmul.location)
                replace_by(matmul, _grouped(build, matmul, gather))
            if found:
                remove_dead_code(function.body.block)


def _swap_of(value: SSAValue) -> tuple[int, ...]:
    """The order that transposes its matrices."""
    rank = len(shape_of(value))
    return *range(rank - 2), rank - 1, rank - 2


def _put_gathered_matrices_right(op: graph.MatmulOp) -> None:
    """A product is the transpose of its operands' transposes, multiplied the other way round."""
    if not isinstance(op.lhs.owner, graph.GatherOp) or _gathered(op, op.lhs, -2) is None:
        return
    build = GraphBuilder(inserter_before(op), op.location)
    operands = [build.transpose(x, _swap_of(x)) for x in (op.rhs, op.lhs)]
    shape = [op.type.shape[axis] for axis in _swap_of(op.result)]
    turned = build.add(graph.MatmulOp(operands, TensorType.of(op.type.element, shape)))
    replace_by(op, build.transpose(turned, _swap_of(turned)))


def _gathered(op: graph.MatmulOp, operand: SSAValue, own_axis: int) -> graph.GatherOp | None:
    """The gather of matrices that gives the operand. `own_axis` of the result comes from those."""
    gathered, _ = stored_operand(operand, _swap_of(operand))
    gather = gathered.owner
    if not (isinstance(gather, graph.GatherOp) and gather.along == 0):
        return None
    groups, *sides = shape_of(gather.table)
    is_worth_it = (
        len(sides) == 2
        and isinstance(groups, int)
        and 0 < groups <= _MOST_MATRICES
        and sizes.nominal(sizes.product(sides)) >= _SMALLEST_MATRIX
        and 0 < sizes.nominal(op.type.count // op.type.shape[own_axis]) <= MAX_POSITIONS // 4
    )
    has_an_index_for_each = op.type.shape[:-2] == shape_of(gather.indices)
    is_its_own = gathered.has_one_use() and operand.has_one_use()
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
