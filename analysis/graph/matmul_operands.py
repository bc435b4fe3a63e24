"""How the operands of a matmul lie in memory, and which matmuls are routers."""

from xdsl.dialects import func
from xdsl.ir import SSAValue

from ...dialects import graph
from ...dialects.model import ChoicesOp, is_plain_weight, tensor_type

_FEW_ROWS = 64
_LONGEST_EPILOGUE = 64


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


def joins_two_products(op: graph.GraphOp) -> bool:
    """Whether its two operands come from two matmuls with one left operand, as in a gated MLP."""
    if not isinstance(op, graph.ElementwiseOp) or len(op.operands) != 2:
        return False
    first, second = map(_only_product_before, op.operands)
    if first is None or second is None:
        return False
    return first is not second and first.lhs is second.lhs and first.type == second.type


def without_reshapes(value: SSAValue) -> SSAValue:
    """What the value is a reshape of, as far as nothing else uses those reshapes."""
    while isinstance(value.owner, graph.ReshapeOp) and value.has_one_use():
        value = value.owner.source
    return value


def product_behind(value: SSAValue) -> graph.ProductOp | None:
    """The matmul or convolution that gives this value, with or without a bias, and nothing else."""
    op = without_reshapes(value).owner
    if not isinstance(op, graph.GraphOp) or not (value.has_one_use() and op.result.has_one_use()):
        return None
    return op if isinstance(op, graph.MatmulOp | graph.ConvolveOp) else biased_product(op)


def biased_product(op: graph.GraphOp) -> graph.ProductOp | None:
    """The matmul or convolution to whose result it adds a row, as the cube's bias table can."""
    if not isinstance(op, graph.ELEMENTWISE["add"]):
        return None
    for sums, bias in ((op.lhs, op.rhs), (op.rhs, op.lhs)):
        sums = without_reshapes(sums)
        if isinstance(sums.owner, graph.ProductOp) and sums.has_one_use():
            count = tensor_type(bias).count
            is_a_row = count == sums.owner.type.shape[-1] and count != op.type.count
            return sums.owner if is_a_row else None
    return None


def narrows_a_product(op: graph.GraphOp) -> bool:
    """Whether it ends elementwise work on a matmul's sums, in a type of fewer bytes than theirs."""
    product = _only_product_before(op.result)
    return product is not None and op.type.element.size_bytes < product.type.element.size_bytes


def _only_product_before(value: SSAValue) -> graph.MatmulOp | None:
    """The matmul from which elementwise work leads to this value, if there is just one."""
    count = tensor_type(value).count
    reached = [value]
    for later in reached:
        if isinstance(op := later.owner, graph.ElementwiseOp | graph.CastOp):
            full = (x for x in op.operands if tensor_type(x).count == count)
            reached += [x for x in dict.fromkeys(full) if x not in reached]
        if len(reached) > _LONGEST_EPILOGUE:
            return None
    products = [x.owner for x in reached if isinstance(x.owner, graph.MatmulOp)]
    return products[0] if len(products) == 1 else None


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
