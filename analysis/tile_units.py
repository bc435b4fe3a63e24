"""Which values of a tile kernel live on the cube core, and which the vector cores must compute."""

from dataclasses import dataclass

from xdsl.dialects import scf
from xdsl.ir import BlockArgument, Operation, OpResult, SSAValue

from ..dialects import tile
from ..dialects.aicore import FixpipeOp, LoadBiasOp
from ..dialects.common.traversal import walk
from ..dialects.tile import tile_type

OperandLoad = tile.LoadOp | tile.StackOp | tile.PatchesOp
STAGED_SUMS_BYTES = 8192
"""Without a fixpipe, sums pass through UB in pieces of this size."""
VECTOR_READERS = (tile.ScatterOp, tile.StorePartOp, tile.ElementOp)
"""The operations that give no tile, and that need their first operand on a vector core."""


def carried(value: SSAValue) -> tuple[scf.ForOp, int] | None:
    """The loop and the slot, if `value` is a loop's argument or result."""
    if isinstance(value, OpResult) and isinstance(value.op, scf.ForOp):
        return value.op, value.index
    if isinstance(value, BlockArgument) and isinstance(loop := value.block.parent_op(), scf.ForOp):
        return (loop, value.index - 1) if value.index else None
    return None


def yielded(loop: scf.ForOp, slot: int) -> SSAValue:
    last = loop.body.block.last_op
    assert last is not None
    return last.operands[slot]


def is_sums(value: SSAValue) -> bool:
    """Whether `value` is a matmul's result, perhaps passed on by loops. Then it is in L0C."""
    seen: set[SSAValue] = set()
    while (found := carried(value)) is not None and value not in seen:
        seen.add(value)
        value = yielded(*found)
    return isinstance(value.owner, tile.MatmulOp)


def last_strides(view: SSAValue) -> tuple[object, object]:
    owner = view.owner.view.owner if isinstance(view.owner, tile.UncachedOp) else view.owner
    if isinstance(owner, tile.LocalOp):
        return None, None
    return (owner.strides[-2], owner.strides[-1]) if isinstance(owner, tile.ViewOp) else (None, 1)


def match_operand(value: SSAValue) -> tuple[OperandLoad, bool] | None:
    """The load that a matmul's operand comes straight from, and whether it is transposed."""
    op = value.owner
    transposed = False
    while isinstance(op, tile.TransposeOp):
        op = op.source.owner
        transposed = not transposed
    if isinstance(op, tile.StackOp | tile.PatchesOp):
        return op, transposed
    if isinstance(op, tile.LoadOp) and op.padding is None and 1 in last_strides(op.view):
        return op, transposed
    return None


def match_bias(value: SSAValue) -> tile.LoadOp | None:
    """The load of a row that `value` repeats, if the bias table can take it."""
    if not isinstance(value.owner, tile.BroadcastOp):
        return None
    op = value.owner.source.owner
    if (
        isinstance(op, tile.CastOp)
        and tile_type(op.source).element.is_float == op.type.element.is_float
    ):
        op = op.source.owner
    if (
        isinstance(op, tile.LoadOp)
        and op.padding is None
        and op.type.shape == (1, tile_type(value).shape[1])
        and (op.type.element,) in LoadBiasOp.TYPES
        and last_strides(op.view)[1] == 1
    ):
        return op
    return None


def starts_sums(value: SSAValue) -> bool:
    is_zero = isinstance(value.owner, tile.SplatOp) and value.owner.number == 0
    return is_zero or match_bias(value) is not None


def continues_sums(value: SSAValue, user: Operation) -> bool:
    """Whether `user` may add to `value` in place."""
    block = value.owner.parent if isinstance(value.owner, Operation) else value.owner
    return is_sums(value) and value.has_one_use() and block is user.parent


def adds_to_argument(loop: scf.ForOp, slot: int) -> bool:
    """Whether a loop yields what matmuls have added to the slot's own argument."""
    value = yielded(loop, slot)
    while isinstance(value, OpResult) and value.op.parent is loop.body.block:
        if isinstance(value.op, tile.MatmulOp):
            value = value.op.accumulator
        elif isinstance(value.op, scf.ForOp):
            value = value.op.iter_args[value.index]
        else:
            return False
    return value is loop.body.block.args[slot + 1]


@dataclass(frozen=True)
class FixpipeStore:
    sums: SSAValue
    relu: bool


def match_fixpipe(store: tile.StoreOp) -> FixpipeStore | None:
    """What a store does to a matmul's result on the way, if the fixpipe can do all of it."""
    value = store.value
    stored = tile_type(value).element
    if isinstance(value.owner, tile.CastOp):
        value = value.owner.source
    if relu := isinstance(value.owner, tile.ELEMENTWISE["relu"]):
        value = value.owner.source
    possible = (tile_type(value).element, stored) in FixpipeOp.TYPES
    if possible and is_sums(value) and last_strides(store.view)[1] == 1:
        return FixpipeStore(value, relu)
    return None


def vector_values(kernel: tile.KernelOp) -> set[SSAValue]:
    """The tiles that a vector core needs for its stores, and for its scalar code."""
    needed: set[SSAValue] = set()
    stores = (op for op in walk(kernel) if isinstance(op, tile.StoreOp))
    pending = [op.value for op in stores if match_fixpipe(op) is None]
    pending += [op.operands[0] for op in walk(kernel) if isinstance(op, VECTOR_READERS)]
    while pending:
        value = pending.pop()
        if value in needed or not isinstance(value.type, tile.TileType):
            continue
        needed.add(value)
        if is_sums(value):
            continue
        if (found := carried(value)) is not None:
            loop, slot = found
            pending += [loop.iter_args[slot], loop.body.block.args[slot + 1], yielded(loop, slot)]
        elif isinstance(value, OpResult) and isinstance(value.op, scf.IfOp):
            ends = (region.block.last_op for region in value.op.regions)
            pending += [end.operands[value.index] for end in ends if end is not None]
        elif isinstance(value.owner, Operation):
            pending += value.owner.operands
    return needed
