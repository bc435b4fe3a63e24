"""Finds the operations that lead from one matmul to the left operand of another."""

from collections import defaultdict, deque
from collections.abc import Iterator
from functools import cache

from xdsl.dialects import func
from xdsl.ir import Operation

from ...dialects import graph

_MAX_SEARCHED = 96
_PASSABLE = (graph.ElementwiseOp, graph.CastOp, graph.ReduceOp, graph.ViewOp, graph.SkipMaskedOp)


def links_to(second: graph.MatmulOp) -> Iterator[tuple[graph.MatmulOp, list[graph.GraphOp]]]:
    """Each earlier matmul with a result as large as that operand, and what lies between the two."""
    reached: dict[graph.GraphOp, None] = {}
    readers: defaultdict[object, list[graph.GraphOp]] = defaultdict(list)
    pending = deque([second.lhs.owner])
    while pending and len(reached) < _MAX_SEARCHED:
        op = pending.popleft()
        if isinstance(op, graph.GraphOp) and _is_passable(type(op)) and op not in reached:
            reached[op] = None
            for x in () if isinstance(op, graph.MatmulOp) else op.operands:
                pending.append(x.owner)
                readers[x.owner].append(op)
    count = second.input_type().count
    for first in reached:
        if isinstance(first, graph.MatmulOp) and first.type.count == count:
            following, newest = set[graph.GraphOp](), {first}
            while newest := {op for earlier in newest for op in readers[earlier]} - following:
                following |= newest
            yield first, [op for op in reached if op in following]


@cache
def _is_passable(kind: type[Operation]) -> bool:
    return issubclass(kind, (*_PASSABLE, graph.MatmulOp))


def looks_like_attention(first: graph.MatmulOp, between: list[graph.GraphOp]) -> bool:
    """A feed-forward block is a chain too, but its weights load faster in two kernels."""
    return len(first.input_type(1).shape) > 2 or any(map(_is_maximum, between))


def _is_maximum(op: Operation) -> bool:
    return isinstance(op, graph.ReduceOp) and op.kind.data == "max"


def softmax_links(
    function: func.FuncOp,
) -> list[tuple[graph.MatmulOp, list[graph.GraphOp], graph.MatmulOp]]:
    """The pairs of matmuls with a maximum between them, and all that lies there."""
    return [
        (first, between, second)
        for second in function.body.ops
        if isinstance(second, graph.MatmulOp)
        for first, between in links_to(second)
        if any(map(_is_maximum, between))
    ]
