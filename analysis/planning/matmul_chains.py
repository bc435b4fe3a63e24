"""Finds the pairs of matmuls that one kernel may run, and the operations between the two."""

import math
from collections import defaultdict, deque
from collections.abc import Iterator
from typing import NamedTuple

from xdsl.dialects import func
from xdsl.ir import Operation

from ...dialects import graph
from ...dialects.aicore.hardware import LINE_BYTES
from ...dialects.common import sizes
from ...dialects.model import WeightOp
from ...targets import Target
from ..cost.prices import cube_cycles_per_missed_request, further_kernel_cycles
from ..graph.matmul_operands import stored_operand

_MAX_SEARCHED = 96
_FEW_ROWS = 128
_SHARE_FOR_WEIGHTS = 0.5
"""Of the wait that one kernel saves. Its hand-overs within the group take the rest."""
_PASSABLE = (graph.ElementwiseOp, graph.CastOp, graph.ReduceOp, graph.ViewOp, graph.SkipMaskedOp)


class Link(NamedTuple):
    """`between` leads from the result of `first` to the left operand of `second`, of equal size."""

    first: graph.MatmulOp
    between: list[graph.GraphOp]
    second: graph.MatmulOp


def attention_links(function: func.FuncOp) -> list[Link]:
    """The links that start at a batched matmul, or have a maximum on the way."""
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


def feed_forward_links(function: func.FuncOp, target: Target) -> list[Link]:
    """The links between two small weights, with elementwise work on the way.

    In one kernel, each group of cores loads both weights whole. That pays only if it takes less
    time than the wait between two kernels, and if the rows are too few to keep all the cores busy.
    """
    spare_cycles = _SHARE_FOR_WEIGHTS * further_kernel_cycles(
        target, target.chip.cube_cores, hops=2
    )
    most_bytes = spare_cycles / cube_cycles_per_missed_request(target, is_packed=False) * LINE_BYTES
    links: list[Link] = []
    for second in function.body.ops:
        if isinstance(second, graph.MatmulOp) and _weight_bytes(second) <= most_bytes:
            for link in _links_to(second):
                is_small = _weight_bytes(link.first) + _weight_bytes(second) <= most_bytes
                if is_small and _has_an_activation(link):
                    links.append(link)
    return links


def _has_an_activation(link: Link) -> bool:
    """A bias and a ReLU do not count, since the cube needs no vector core for them."""
    if any(isinstance(op, graph.ReduceOp) for op in link.between):
        return False
    functions = {op.FUNCTION for op in link.between if isinstance(op, graph.ElementwiseOp)}
    return not functions <= {"add", "relu", "max"}


def _weight_bytes(op: graph.MatmulOp) -> float:
    """It is infinite unless a few rows are multiplied by one matrix of floats that is a weight."""
    stored, _ = stored_operand(op.rhs)
    size_bytes = op.input_type(1).size_bytes
    rows = sizes.product(op.type.shape[:-1])
    is_weight = isinstance(stored.owner, WeightOp) and op.input_type(1).element.is_float
    has_few_rows = isinstance(rows, int) and rows <= _FEW_ROWS
    if is_weight and has_few_rows and isinstance(size_bytes, int) and not _is_batched(op):
        return size_bytes
    return math.inf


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
