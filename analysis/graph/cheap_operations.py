"""Which operations cost so little inside a kernel that each kernel gets its own copy of them."""

import math
from collections.abc import Iterable

from xdsl.ir import Operation, SSAValue

from ...dialects import graph
from ...dialects.common import sizes
from ...dialects.common.elements import QUANTIZED_RANGES, Element
from ...dialects.common.functions import FUNCTIONS
from ...dialects.common.traversal import users_through
from ...dialects.graph.builder import number_of
from ...dialects.model import tensor_type

UNIFORM = (graph.SplatOp, graph.SizeOp)
_ONLY_READ = (graph.ViewOp, graph.PagesOp, graph.WidenGroupsOp)


def widens_bytes(value: SSAValue) -> bool:
    """Whether it is an 8-bit tensor made wider, perhaps with a smaller zero point and scale."""
    count = tensor_type(value).count
    while isinstance(op := value.owner, graph.ViewOp | graph.CastOp | graph.ElementwiseOp):
        if isinstance(op, graph.CastOp) and op.input_type().element in QUANTIZED_RANGES:
            return op.type.element.size_bytes > 1
        if isinstance(op, graph.ElementwiseOp) and op.FUNCTION not in ("sub", "mul"):
            return False
        full = [x for x in op.operands if tensor_type(x).count == count]
        if len(full) != 1:
            return False
        value = full[0]
    return isinstance(op, graph.WidenGroupsOp)


def path_to_byte_cache(value: SSAValue) -> list[graph.GraphOp]:
    """The views and casts from `graph.pages` of i8 to this value, with it. Empty if it is none."""
    path: list[graph.GraphOp] = []
    while isinstance(op := value.owner, graph.ViewOp | graph.CastOp):
        path.append(op)
        value = op.source
    return [*path, op] if isinstance(op, graph.PagesOp) and op.type.element is Element.I8 else []


def free_operations(ops: Iterable[Operation]) -> set[Operation]:
    """Views, numbers, and cheap functions of positions, such as a causal mask."""
    free: set[Operation] = set()
    uniform: set[SSAValue] = set()
    positional: set[SSAValue] = set()
    for op in ops:
        if not isinstance(op, graph.GraphOp):
            continue
        others = [x for x in op.operands if x not in positional and x not in uniform]
        is_simple = isinstance(op, graph.ViewOp | graph.CastOp) or (
            isinstance(op, graph.ElementwiseOp) and FUNCTIONS[op.FUNCTION].takes_integers
        )
        if isinstance(op, graph.IotaOp) or (
            is_simple
            and not positional.isdisjoint(op.operands)
            and all(_is_parameter(op, other) for other in others)
        ):
            positional.add(op.result)
        elif isinstance(op, UNIFORM) or (is_simple and not others):
            uniform.add(op.result)
        elif not isinstance(op, _ONLY_READ) and not path_to_byte_cache(op.result):
            continue
        free.add(op)
    return free


def _is_parameter(op: graph.GraphOp, operand: SSAValue) -> bool:
    """Whether it is far smaller than the result, as a length or a head's slope is."""
    type = tensor_type(operand)
    if sizes.nominal(type.count) >= sizes.nominal(op.type.count):
        return False
    # Only -inf lets attention take a conjunction apart. Otherwise it is cheaper to load it.
    return type.element is not Element.BOOL or _only_masks(op.result)


def _only_masks(condition: SSAValue) -> bool:
    """Whether the condition, and all that logic makes of it, only puts -inf in places."""
    return all(_is_logic(user) or _hides(user) for user in users_through(condition, _is_logic))


def _is_logic(op: Operation) -> bool:
    return (
        isinstance(op, graph.ViewOp | graph.ElementwiseOp)
        and not isinstance(op, graph.ELEMENTWISE["where"])
        and op.type.element is Element.BOOL
    )


def _hides(op: Operation) -> bool:
    return isinstance(op, graph.ELEMENTWISE["where"]) and -math.inf in map(number_of, op.operands)
