"""Decides whether a kernel may write into a tensor that exists already."""

from xdsl.dialects import func
from xdsl.ir import Operation, SSAValue

from ...dialects import model
from ...dialects.common.traversal import users
from ...dialects.model import interface


def may_overwrite(function: func.FuncOp, tensor: SSAValue, writer: Operation) -> bool:
    """It must be an intermediate or a state, and nothing after `writer` may need what it held."""
    if not (isinstance(tensor.owner, model.AllocOp) or tensor in interface.states(function)):
        return False
    readers, later = set(users(tensor)), writer.next_op
    while later is not None and readers.isdisjoint(later.walk()):
        later = later.next_op
    return later is None
