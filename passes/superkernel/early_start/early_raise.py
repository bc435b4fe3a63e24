"""Lets the cube core of a mix kernel raise its counter once its own work is over.

Such a kernel ends with waits for the vector cores' flags, which only keep the flags in balance. To
raise behind them, the cube cores would queue for the counter's line together with the vector cores.
"""

from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import IndexType
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.rewriter import InsertPoint

from ....analysis.superkernel.counter_plan import NO_COUNTER
from ....analysis.superkernel.handovers import programs_of
from ....analysis.superkernel.sequence import Step, insert
from ....dialects import aicore
from ....dialects.aicore import Pipe, Unit, barriers
from ....dialects.common.syntax import Item


def first_closing_wait(kernel: aicore.KernelOp) -> Operation | None:
    """The first of the cross-core waits that end the cube core's part of a mix kernel."""
    cube = programs_of(kernel).get(Unit.CUBE)
    if kernel.unit.data is not Unit.MIX or cube is None:
        return None
    first = None
    op = cube.last_op
    while isinstance(op, aicore.WaitCrossFlagOp):
        first = op
        op = op.prev_op
    return first


def find_raise_after(step: Step) -> aicore.RaiseCounterOp | None:
    """The raise that all the cores of a mix call run, in a branch behind it."""
    op = step.call.next_op
    while op is not None and not isinstance(op, aicore.CallOp | aicore.ExpectCounterOp):
        if isinstance(op, scf.IfOp):
            for inner in op.true_region.ops:
                if isinstance(inner, aicore.RaiseCounterOp):
                    return inner
        op = op.next_op
    return None


def leave_to_vector_cores(raising: aicore.RaiseCounterOp | None) -> Item:
    """Keep the raise behind a call to its vector cores. Returns the id for the cube core."""
    if raising is None:
        return NO_COUNTER
    branch = raising.parent_op()
    assert branch is not None
    following = branch.next_op
    assert following is not None
    branch.detach()
    insert(barriers.on(Unit.VECTOR, Unit.MIX, [branch]), InsertPoint.before(following), branch)
    return raising.id


def raise_inside(kernel: aicore.KernelOp, id: SSAValue) -> None:
    none = arith.ConstantOp.from_int_and_width(NO_COUNTER, IndexType())
    is_wanted = arith.CmpiOp(id, none, "ne")
    body = Block([aicore.PipeBarrierOp(Pipe.ALL), aicore.RaiseCounterOp(id), scf.YieldOp()])
    wait = first_closing_wait(kernel)
    point = InsertPoint.before(wait) if wait else InsertPoint.at_end(programs_of(kernel)[Unit.CUBE])
    insert([none, is_wanted, scf.IfOp(is_wanted, [], Region(body))], point, kernel)
