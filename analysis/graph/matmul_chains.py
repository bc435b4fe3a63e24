"""Finds the pairs of matmuls that may be an attention, and the operations between the two."""

from collections import defaultdict, deque
from collections.abc import Iterator
from typing import NamedTuple

from xdsl.dialects import func
from xdsl.ir import Operation

from ...dialects import graph

_MAX_SEARCHED = 96
_PASSABLE = (graph.ElementwiseOp, graph.CastOp, graph.ReduceOp, graph.ViewOp, graph.SkipMaskedOp)


class Link(NamedTuple):
    """`between` leads from the result of `first` to the left operand of `second`, of equal size."""

    first: graph.MatmulOp
    between: list[graph.GraphOp]
    second: graph.MatmulOp


def attention_links(function: func.FuncOp) -> list[Link]:
    """The links that start at a batched matmul, or have a maximum on the way.

    A feed-forward block is a link too, but its weights load faster in two kernels.
    """
    links: list[Link] = []
    # Searching back from every matmul would be slow, so this notes where a search can succeed.
    promising: set[object] = set()
    for op in function.body.ops:
        if isinstance(op, graph.MatmulOp):
            if op.lhs.owner in promising:
                links += filter(_looks_like_attention, _links_to(op))
            if _is_batched(op):
                promising.add(op)
        elif isinstance(op, _PASSABLE):
            follows_one = any(operand.owner in promising for operand in op.operands)
            if follows_one or _is_maximum(op):
                promising.add(op)
    return links


def softmax_links(function: func.FuncOp) -> list[Link]:
    """The links with a maximum on the way."""
    return [link for link in attention_links(function) if any(map(_is_maximum, link.between))]


def _looks_like_attention(link: Link) -> bool:
    return _is_batched(link.first) or any(map(_is_maximum, link.between))


def _is_batched(op: graph.MatmulOp) -> bool:
    return len(op.input_type(1).shape) > 2


def _is_maximum(op: Operation) -> bool:
    return isinstance(op, graph.ReduceOp) and op.kind.data == "max"


def _links_to(second: graph.MatmulOp) -> Iterator[Link]:
    reached: dict[graph.GraphOp, None] = {}
    readers: defaultdict[object, list[graph.GraphOp]] = defaultdict(list)
    pending = deque([second.lhs.owner])
    while pending and len(reached) < _MAX_SEARCHED:
        op = pending.popleft()
        if isinstance(op, graph.MatmulOp):
            reached[op] = None
        elif isinstance(op, _PASSABLE) and op not in reached:
            reached[op] = None
            for operand in op.operands:
                pending.append(operand.owner)
                readers[operand.owner].append(op)

    count = second.input_type().count
    for first in reached:
        if isinstance(first, graph.MatmulOp) and first.type.count == count:
            following: set[graph.GraphOp] = set()
            newest: set[graph.GraphOp] = {first}
            while newest := {op for earlier in newest for op in readers[earlier]} - following:
                following |= newest
            yield Link(first, [op for op in reached if op in following], second)
