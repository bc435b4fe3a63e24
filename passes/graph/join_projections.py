from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from ...analysis.graph.matmul_operands import routers, stored_operand
from ...dialects import graph
from ...dialects.aicore.hardware import FRACTAL_ROWS
from ...dialects.common.diagnostics import joined_location
from ...dialects.common.editing import inserter_before, remove_dead_code, replace_by
from ...dialects.common.traversal import users_through
from ...dialects.graph.builder import GraphBuilder, element_of, shape_of
from ...dialects.graph.primitives import with_size
from ...dialects.model import TensorType, WeightOp, interface

_READS_FROM_MEMORY = (
    graph.ProductOp,
    graph.AttentionOp,
    graph.PagedAttentionOp,
    graph.RopeOp,
    graph.RmsNormOp,
    graph.LayerNormOp,
    graph.ScatterOp,
    graph.SliceOp,
    graph.ConcatOp,
)
"""A matmul before one of these stores its result, so a slice of a wider result serves as well."""


@dataclass(frozen=True)
class JoinProjectionsPass(ModulePass):
    """Make one matmul of those that multiply one input by weights, such as attention's three.

        %q = graph.matmul %x, %wq        %w = model.weight ["wq", "wk"] along 1
        %k = graph.matmul %x, %wk   ->   %y = graph.matmul %x, %w
                                         %q = graph.slice %y;  %k = graph.slice %y

    The weights are joined when they are loaded, and so are biases, if each matmul has one. A matmul
    joins only if some reader needs its result in memory anyway. Otherwise its kernel could take on
    the further work, such as an activation. One that gives a model's output or a router's scores
    stays too. Run the pass before `graph-quantize`.
    """

    name = "graph-join-projections"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in interface.functions(op):
            groups = [group for group in _groups(function) if len(group) > 1]
            for group in groups:
                _join(group)
            if groups:
                remove_dead_code(function.body.block)


@dataclass(frozen=True)
class _Projection:
    matmul: graph.MatmulOp
    weight: WeightOp
    is_transposed: bool
    bias: WeightOp | None
    last: graph.GraphOp
    """The matmul, or the addition of its bias."""

    @property
    def kind(self) -> Hashable:
        """Projections of one kind can be joined."""
        bias = self.bias and self.bias.result.type.element
        results = self.matmul.type.element, self.last.type.element
        return self.matmul.lhs, self.is_transposed, element_of(self.matmul.rhs), bias, results


def _groups(function: func.FuncOp) -> list[list[_Projection]]:
    groups: defaultdict[Hashable, list[_Projection]] = defaultdict(list)
    kept = routers(function)
    for op in function.body.ops:
        if isinstance(op, graph.MatmulOp) and op not in kept and (found := _projection(op)):
            groups[found.kind].append(found)
    return list(groups.values())


def _own_weight(value: SSAValue, rank: int) -> WeightOp | None:
    """A weight that others read too would be in memory twice."""
    op = value.owner
    if not isinstance(op, WeightOp) or op.packed is not None or op.quantized is not None:
        return None
    is_plain = len(op.keys) == 1 and op.result.type.element.is_float
    return op if is_plain and value.has_one_use() and len(shape_of(value)) == rank else None


def _projection(op: graph.MatmulOp) -> _Projection | None:
    stored, is_transposed = stored_operand(op.rhs)
    weight = _own_weight(stored, 2)
    width = op.type.shape[-1]
    starts_a_block = isinstance(width, int) and width > 0 and width % FRACTAL_ROWS == 0
    if weight is None or not starts_a_block or not op.rhs.has_one_use():
        return None
    last: graph.GraphOp = op
    bias = None
    add = op.result.get_user_of_unique_use()
    if isinstance(add, graph.ELEMENTWISE["add"]):
        other = next(x for x in add.operands if x is not op.result)
        if shape_of(other) == (width,) and (bias := _own_weight(other, 1)) is not None:
            last = add
    return (
        _Projection(op, weight, is_transposed, bias, last) if _must_be_stored(last.result) else None
    )


def _must_be_stored(value: SSAValue) -> bool:
    def only_reorders(op: Operation) -> bool:
        return isinstance(op, graph.ReshapeOp | graph.TransposeOp | graph.BroadcastOp)

    readers = list(users_through(value, only_reorders))
    is_output = any(not isinstance(op, graph.GraphOp) for op in readers)
    return not is_output and any(isinstance(op, _READS_FROM_MEMORY) for op in readers)


def _joined_weight(build: GraphBuilder, parts: Sequence[WeightOp], axis: int) -> SSAValue:
    first = parts[0].result.type
    length = sum(part.result.type.shape[axis] for part in parts)
    type = TensorType.of(first.element, with_size(first.shape, axis, length))
    return build.add(WeightOp.joining([part.key.data for part in parts], axis, type))


def _join(group: Sequence[_Projection]) -> None:
    first = group[0]
    build = GraphBuilder(inserter_before(first.matmul), joined_location(x.matmul for x in group))
    right = _joined_weight(build, [x.weight for x in group], 0 if first.is_transposed else 1)
    if first.is_transposed:
        right = build.transpose(right, (1, 0))
    shape = (*first.matmul.type.shape[:-1], shape_of(right)[-1])
    type = TensorType.of(first.matmul.type.element, shape)
    joined = build.add(graph.MatmulOp([first.matmul.lhs, right], type))
    if biases := [x.bias for x in group if x.bias is not None]:
        build = GraphBuilder(inserter_before(first.matmul), joined_location(x.last for x in group))
        type = TensorType.of(first.last.type.element, shape)
        joined = build.add(
            graph.ELEMENTWISE["add"]([joined, _joined_weight(build, biases, 0)], type)
        )

    start = 0
    for projection in group:
        last = projection.last
        width = last.type.shape[-1]
        slicing = GraphBuilder(inserter_before(last), last.location)
        replace_by(last, slicing.slice(joined, len(shape) - 1, start, width))
        start += width
