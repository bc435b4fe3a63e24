"""Finds the weights that a timing run may need, before the model is compiled."""

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from ...dialects import graph
from ...dialects.common.kernels import InvocationBase
from ...dialects.common.traversal import users
from ...dialects.graph.groups import GroupedProduct
from ...dialects.model import ChoicesOp, TensorType, WeightOp

_TAKE_INDICES = (
    graph.GatherOp,
    graph.ScatterOp,
    graph.PagesOp,
    graph.PagedAttentionOp,
    graph.SkipMaskedOp,
    graph.PlaceRowsOp,
    GroupedProduct,
    InvocationBase,
)


def steering_weights(module: ModuleOp) -> set[str]:
    """The keys of the weights that an index or a length comes from, and of attention's masks."""
    indices: list[SSAValue] = []
    masked: list[SSAValue] = []
    keys: set[str] = set()
    for op in module.walk():
        if isinstance(op, WeightOp) and op.result.type.element in ("i32", "i64", "bool"):
            keys.update(op.keys)
        elif isinstance(op, _TAKE_INDICES):
            indices += filter(_holds_integers, op.operands)
        elif isinstance(op, graph.AttentionOp):
            masked += op.operands[3:]
        elif isinstance(op, graph.SoftmaxOp | graph.ELEMENTWISE["exp"]):
            masked.append(op.operands[0])
    return keys | _weights_behind(indices, ()) | _weights_behind(masked, (graph.MatmulOp,))


def _holds_integers(value: SSAValue) -> bool:
    return isinstance(value.type, TensorType) and value.type.element in ("i32", "i64")


def _weights_behind(values: list[SSAValue], stops: tuple[type[Operation], ...]) -> set[str]:
    """The keys of the weights that these values depend on, but not through any of `stops`."""
    keys: set[str] = set()
    seen: set[SSAValue] = set()
    while values:
        value = values.pop()
        if value in seen or any(isinstance(user, ChoicesOp) for user in users(value)):
            continue
        seen.add(value)
        op = value.owner
        if isinstance(op, WeightOp):
            keys.update(op.keys)
        elif isinstance(op, graph.FusionOp):
            values += op.yielded
        elif isinstance(op, Operation):
            values += () if isinstance(op, stops) else op.operands
        elif isinstance(fusion := op.parent_op(), graph.FusionOp):
            values.append(fusion.operands[op.args.index(value)])
    return keys
