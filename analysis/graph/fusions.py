"""The iteration spaces of a fusion, and the name by which options know its kernel."""

from collections.abc import Generator, Hashable, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from weakref import WeakKeyDictionary

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from ...dialects import graph
from ...dialects.common.diagnostics import error_at
from ...dialects.common.kernels import KernelBase, unused_name
from ...dialects.model import WeightOp, interface, tensor_type
from ...errors import InputError
from .axis_roles import Roles, assign_roles
from .indexing import NotFusable
from .space import Node, Space
from .structure import signature, values_of, wiring
from .tracing import describe

_COMMON_FUNCTIONS = ("add", "sub", "mul", "div", "cast")
_WORDS_IN_A_NAME = 3


@dataclass(frozen=True, eq=False)
class TracedFusion:
    """Equal fusions of one module share one of these, so it can be compared by identity."""

    spaces: tuple[Space, ...]
    """One, or one for each part of a concat, or none if the fusion writes nothing."""
    roles: tuple[Roles, ...]
    sources: tuple[int, ...]
    """For each source of the spaces, its position among the fusion's operands."""


_TRACED: WeakKeyDictionary[object, dict[Hashable, TracedFusion]] = WeakKeyDictionary()
"""For each module, its fusions by their structure. An edited fusion has another key."""


def trace_fusion(fusion: graph.FusionOp) -> TracedFusion:
    body = fusion.body.block
    ops = list(body.ops)
    connections, values = wiring([*body.args, *(value for op in ops for value in values_of(op))])
    key = tuple(map(signature, ops)), connections, tuple(value.type for value in values)
    known = _TRACED.setdefault(fusion.get_toplevel_object(), {})
    traced = known.get(key)
    if traced is None:
        with blaming(fusion):
            traced = known[key] = _trace(fusion)
    return traced


def _trace(fusion: graph.FusionOp) -> TracedFusion:
    root = fusion.yielded[0].owner
    written = [root.updates] if isinstance(root, graph.OverwritingOp) else fusion.outputs
    if all(tensor_type(value).count == 0 for value in written):
        return TracedFusion((), (), ())
    spaces, sources = describe(set(fusion.body.ops), fusion.yielded)
    positions: dict[SSAValue, int] = {value: value.index for value in fusion.body.block.args}
    roles = tuple(map(assign_roles, spaces))
    return TracedFusion(spaces, roles, tuple(positions[source] for source in sources))


@contextmanager
def blaming(fusion: graph.FusionOp) -> Generator[None]:
    try:
        yield
    except (NotFusable, InputError) as reason:
        raise error_at(fusion, f"this fusion cannot be one kernel: {reason}") from None


def fusions_of(function: func.FuncOp) -> list[graph.FusionOp]:
    return [op for op in function.body.ops if isinstance(op, graph.FusionOp)]


def sources_of(fusion: graph.FusionOp, traced: TracedFusion) -> list[SSAValue]:
    return [fusion.operands[position] for position in traced.sources]


def scatter_target(fusion: graph.FusionOp) -> SSAValue | None:
    """The tensor that the fusion's kernel writes into, if it overwrites a part of one."""
    root = fusion.yielded[0].owner
    if not isinstance(root, graph.OverwritingOp):
        return None
    outside = dict[SSAValue, SSAValue](zip(fusion.body.block.args, fusion.operands, strict=True))
    return outside.get(root.target)


def kernel_names(module: ModuleOp) -> dict[graph.FusionOp, str]:
    """The family of each fusion's kernel. Pass options and tuning files go by these names."""
    taken = {op.sym_name.data for op in module.ops if isinstance(op, KernelBase | func.FuncOp)}
    names: dict[graph.FusionOp, str] = {}
    for function in interface.functions(module):
        by_work: dict[Hashable, str] = {}
        for fusion in fusions_of(function):
            traced = trace_fusion(fusion)
            if not traced.spaces:
                continue
            reads = tuple(tensor_type(value).element for value in sources_of(fusion, traced))
            writes = tuple(value.type.element for value in fusion.outputs)
            key = traced.spaces, reads, writes
            if key not in by_work:
                is_block = _is_feed_forward(fusion, traced)
                name = "feed_forward" if is_block else _describing_name(traced.spaces)
                by_work[key] = unused_name(name, taken)
                taken.add(by_work[key])
            names[fusion] = by_work[key]
    return names


def _is_feed_forward(fusion: graph.FusionOp, traced: TracedFusion) -> bool:
    """It is scheduled as attention, but has no softmax, and a matrix of weights for its keys."""
    space = traced.spaces[0]
    if space.kind != "attention" or space.of_kind("reduce"):
        return False
    sources = sources_of(fusion, traced)
    (scores,) = space.of_kind("scores")
    operands = (sources[space.nodes[index].source] for index in space.nodes[scores].arguments)
    return any(isinstance(x.owner, WeightOp) and len(tensor_type(x).shape) == 2 for x in operands)


def _describing_name(spaces: Sequence[Space]) -> str:
    """The few most telling operations, such as `matmul_add_erf`."""
    if spaces[0].kind == "attention":
        return "paged_attention" if spaces[0].of_kind("pages") else "flash_attention"
    words = [word for space in spaces for node in space.nodes if (word := _word_for(node))]
    if spaces[0].stores[0].index_source >= 0:
        words.append("scatter")
    words = list(dict.fromkeys(words))
    if "patches" in words:
        words = ["convolve", *(word for word in words if word not in ("patches", "matmul"))]
    if len(words) > _WORDS_IN_A_NAME:
        words = [word for word in words if word not in _COMMON_FUNCTIONS] or words
    return "_".join(words[:_WORDS_IN_A_NAME]) or "copy"


def _word_for(node: Node) -> str | None:
    match node.kind:
        case "load" | "splat" | "size" | "skip" | "table":
            return None
        case "dot":
            return "matmul" if node.index_source < 0 else "grouped_matmul"
        case "reduce":
            return f"reduce_{node.function}"
        case "map":
            return node.function
        case _:
            return node.kind
