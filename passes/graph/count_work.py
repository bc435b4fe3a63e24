from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from ...analysis.graph.attention import Chain, match_chain
from ...analysis.graph.cheap_operations import free_operations
from ...analysis.graph.indexing import NotFusable
from ...analysis.graph.space import Space
from ...analysis.graph.tracing_cache import TracingCache
from ...analysis.planning.matmul_chains import Link, attention_links
from ...dialects import graph, model
from ...dialects.common import sizes
from ...dialects.common.elements import Element
from ...dialects.common.sizes import Shape, Size
from ...dialects.model import interface, tensor_type


@dataclass(frozen=True)
class CountWorkPass(ModulePass):
    """State the matmul work that a model needs, for the report.

        causal attention   ->   model.work f16 [2048, seq, seq, 4096] limit [0, 1, -1]

    Whether masked work is skipped depends on the compilation, and so do the zeros that fill up a
    convolution's blocks of channels. So the report takes its lower bound and the cube's utilisation
    from this count, and not from what the program did. A model with neither a mask nor windows gets
    no count, and nor does one with a loop. Run it after `graph-decompose`. Once operations are
    fused, it does nothing.
    """

    name = "graph-count-work"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        functions = interface.functions(op)
        if any(map(interface.is_loop_body, functions)):
            return
        for function in functions:
            if not any(isinstance(inner, graph.FusionOp) for inner in function.body.ops):
                _count(function)


@dataclass(frozen=True)
class _Kind:
    """Work of one kind adds up into one `model.work`."""

    element: Element
    rows: Size = 1
    keys: Size = 1
    limits: tuple[Shape, ...] = ()
    at_most: bool = False


def _count(function: func.FuncOp) -> None:
    matmuls = [op for op in function.body.ops if isinstance(op, graph.ProductOp)]
    if not matmuls:
        return
    for op in list(function.body.ops):
        if isinstance(op, model.WorkOp):
            Rewriter.erase_op(op)
    free = free_operations(function.body.ops)
    macs: dict[_Kind, Size] = {}
    key_bytes: dict[_Kind, Size] = {}
    counted: set[Operation] = set()
    tracings = TracingCache()
    for link in attention_links(function):
        if link.first in counted or link.second in counted:
            continue
        if (attention := _as_attention(link, free, tracings)) is None:
            continue
        space, chain, sources = attention
        kind = _kind_of(link.second.input_type().element, space, chain)
        if kind.limits or kind.at_most:
            counted.update((link.first, link.second))
            macs[kind] = macs.get(kind, 0) + _macs_of_a_pair(space, chain)
            key_bytes[kind] = key_bytes.get(kind, 0) + _bytes_of_a_key(space, chain, sources)
    has_windows = any(isinstance(op, graph.WindowsOp) for op in function.body.ops)
    if not (counted or has_windows):
        return
    for op in matmuls:
        if op not in counted:
            kind = _Kind(op.input_type().element)
            macs[kind] = macs.get(kind, 0) + op.type.count * op.input_type().shape[-1]
    for kind in reversed(macs):
        counts = macs[kind], kind.rows, kind.keys, key_bytes.get(kind, 0)
        work = model.WorkOp(kind.element, counts, kind.limits, kind.at_most)
        work.location = function.location
        Rewriter.insert_op(work, InsertPoint.at_start(function.body.block))


def _as_attention(
    link: Link, free: set[Operation], tracings: TracingCache
) -> tuple[Space, Chain, list[SSAValue]] | None:
    """None unless one kernel could run the link."""
    members: list[Operation] = [link.first, *link.between, link.second]
    for op in members:
        for owner in (operand.owner for operand in op.operands):
            if isinstance(owner, Operation) and owner in free and owner not in members:
                members.append(owner)
    try:
        spaces, sources = tracings.describe(members, [link.second.result])
        if len(spaces) == 1 and spaces[0].depth is not None:
            return spaces[0], match_chain(spaces[0]), sources
    except NotFusable:
        pass
    return None


def _kind_of(element: Element, space: Space, chain: Chain) -> _Kind:
    keys = space.inner
    assert keys is not None
    limits: list[Shape] = []
    at_most = False
    for limit in chain.masked.limits:
        if limit.loads or not limit.axes.keys() <= {chain.rows, keys}:
            at_most = True
        else:
            limits.append((limit.constant, limit.axes.get(chain.rows, 0), limit.axes[keys]))
    for index in space.needed_for(chain.masked.terms, [chain.scores]):
        if space.nodes[index].reads and keys in space.axes_of[index]:
            at_most = True
    return _Kind(element, space.extent(chain.rows), space.extent(keys), tuple(limits), at_most)


def _macs_of_a_pair(space: Space, chain: Chain) -> Size:
    assert space.depth is not None
    heads = [axis for axis in space.parallel_axes if axis not in (chain.rows, chain.columns)]
    head_size = space.extent(space.depth) + space.extent(chain.columns)
    return sizes.product(map(space.extent, heads)) * head_size


def _bytes_of_a_key(space: Space, chain: Chain, sources: list[SSAValue]) -> Size:
    """Only inputs and weights count, since other tensors need not come from HBM."""
    total: Size = 0
    for index in {chain.key, chain.value}:
        node = space.nodes[index]
        source = sources[node.source]
        if node.kind == "load" and not isinstance(source.owner, graph.GraphOp):
            count = sizes.product(map(space.extent, node.access.axes - {space.inner}))
            total += count * tensor_type(source).element.size_bytes
    return total
