"""How the operands of a matmul lie in memory, and which matmuls are routers."""

from xdsl.dialects import func
from xdsl.ir import SSAValue

from ...dialects import graph
from ...dialects.model import ChoicesOp, is_plain_weight

_FEW_ROWS = 64


def stored_operand(operand: SSAValue, swap: tuple[int, ...] = (1, 0)) -> tuple[SSAValue, bool]:
    """What lies in memory, and whether the operand is its transpose in the order `swap`."""
    op = operand.owner
    if isinstance(op, graph.TransposeOp) and op.order.get_values() == swap:
        return op.source, True
    return operand, False


def stored_right_operand(op: graph.ProductOp) -> tuple[SSAValue, bool]:
    """The same for a matmul's matrix, or a grouped matmul's stack of them."""
    return stored_operand(op.rhs, (1, 0) if isinstance(op, graph.MatmulOp) else (0, 2, 1))


def loads_well_in_narrow_tiles(op: graph.ProductOp) -> bool:
    """Two results in L0C halve a tile's width, which an operand with rows along it pays for."""
    stored, is_transposed = stored_right_operand(op)
    rows = op.type.count // op.type.shape[-1]
    return is_transposed or is_plain_weight(stored) or (isinstance(rows, int) and rows <= _FEW_ROWS)


def routers(function: func.FuncOp) -> set[graph.ProductOp]:
    """The matmuls that give a router's scores. They are tiny, and an error changes the experts."""
    pending = [op.tensor for op in function.body.ops if isinstance(op, ChoicesOp)]
    seen: set[object] = set()
    while pending:
        op = pending.pop().owner
        if isinstance(op, graph.GraphOp) and op not in seen:
            seen.add(op)
            pending += () if isinstance(op, graph.ProductOp) else op.operands
    return {op for op in seen if isinstance(op, graph.ProductOp)}
