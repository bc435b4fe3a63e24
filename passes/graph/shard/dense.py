"""Tensor parallelism: each chip of a replica has a part of each attention and dense layer."""

from collections.abc import Iterator

from xdsl.dialects import func
from xdsl.ir import BlockArgument, Operation

from ....analysis.graph.cuts import CannotCut, Cut, Region, region_behind
from ....analysis.graph.matmul_operands import stored_operand
from ....dialects import graph
from ....dialects.common.editing import inserter_before, replace_by
from ....dialects.common.sizes import format_shape, nominal
from ....dialects.common.traversal import users
from ....dialects.graph.builder import GraphBuilder, shape_of
from ....dialects.model import TensorType, WeightOp, interface
from .cutting import Cutter, builder_after, resized, sum_over_chips


def _has_a_matrix(op: Operation) -> bool:
    if not isinstance(op, graph.MatmulOp) or len(shape_of(op.rhs)) != 2:
        return False
    stored, _ = stored_operand(op.rhs)
    is_given = isinstance(stored, BlockArgument)
    return is_given or isinstance(stored.owner, WeightOp | graph.WidenGroupsOp)


def _layers(function: func.FuncOp, tp: int) -> Iterator[tuple[graph.MatmulOp, Region]]:
    """The matmuls that can be cut along their sum, from the last on, each with what leads to it."""
    taken: set[object] = set()
    for op in reversed(list(function.body.ops)):
        if not (isinstance(op, graph.MatmulOp) and _has_a_matrix(op)) or op in taken:
            continue
        try:
            region = region_behind(op, [Cut(len(shape_of(op.lhs)) - 1, tp), Cut(0, tp)])
        except CannotCut:
            continue
        taken.update(value.owner for value in region.cuts)
        yield op, region


def uneven_cut(function: func.FuncOp, tp: int) -> tuple[Operation, str] | None:
    """A layer that `tp` does not divide, and the rest of a sentence that says why."""
    for op, region in _layers(function, tp):
        if uneven := region.uneven():
            # The shortest axis, such as that of the heads, says the most.
            value, cut = min(uneven, key=lambda x: nominal(shape_of(x[0])[x[1].axis]))
            shape = shape_of(value)
            reason = f"does not divide the {shape[cut.axis]} along axis {cut.axis} of this layer's"
            return op, f"{reason} {format_shape(shape)}"
    return None


def split_dense_layers(function: func.FuncOp, cutter: Cutter, tp: int) -> bool:
    """Returns whether it has split any."""
    is_split = False
    for op, region in _layers(function, tp):
        if cutter.can_cut(region):
            cutter.cut(region, tp)
            sum_over_chips(op, tp)
            is_split = True
    for value in dict.fromkeys(interface.returned(function).operands):
        if isinstance(op := value.owner, graph.MatmulOp) and _has_a_matrix(op):
            is_split |= _split_columns(op, cutter, tp)
    for op in list(function.body.ops):
        if isinstance(op, graph.ELEMENTWISE["add"]):
            _join_sums(op)
    return is_split


def _split_columns(op: graph.MatmulOp, cutter: Cutter, tp: int) -> bool:
    try:
        region = region_behind(op, [None, Cut(1, tp)])
    except CannotCut:
        return False
    if op.result in cutter.parts or region.uneven() or not cutter.can_cut(region):
        return False
    readers = [(use.operation, use.index) for use in op.result.uses]
    *outer, width = op.type.shape
    cutter.cut(region, tp)
    own = resized(op.result, len(outer), width // tp)
    build = builder_after(op)
    type = TensorType.of(op.type.element, (tp, *outer, width // tp))
    each = build.add(graph.AllGatherOp([build.reshape(own, (1, *shape_of(own)))], type, tp))
    by_row = build.transpose(each, (*range(1, len(outer) + 1), 0, len(outer) + 1))
    whole = build.reshape(by_row, (*outer, width))
    for reader, index in readers:
        reader.operands[index] = whole
    return True


def _join_sums(add: graph.GraphOp) -> None:
    """Routed and shared experts each leave a partial sum. Added first, they travel once."""
    sums = [x.owner for x in add.operands if isinstance(x.owner, graph.AllReduceOp)]
    if len(sums) != 2 or any(list(users(x.result)) != [add] or x.type != add.type for x in sums):
        return
    build = GraphBuilder(inserter_before(add), add.location)
    partial = build.add(graph.ELEMENTWISE["add"]([x.source for x in sums], add.type))
    replace_by(add, build.add(graph.AllReduceOp([partial], add.type, sums[0].among)))
