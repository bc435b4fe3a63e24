from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import scf
from xdsl.dialects.builtin import LocationAttr, ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from ....analysis import tile_units
from ....analysis.module_target import target_of
from ....dialects import tile
from ....dialects.common.traversal import walk
from ....dialects.tile import tile_type
from ....dialects.tile.limits import KernelLimits
from .scaled_stores import move_scales


@dataclass(frozen=True)
class StageTransfersPass(ModulePass):
    """Send tiles through scratch memory wherever they pass between the cube and the vector cores.

        %c = tile.matmul %a, %b, %zero        %s = tile.scratch
        %y = tile.exp %c                 ->   tile.store %c, %s[0, 0]
                                              %y = tile.exp (tile.load %s[0, 0])

    A sum that the cube cannot start from is added afterwards. The vector cores also carry a loop's
    sums if the cube cannot update them in place, such as when the trips have tails. Plain loads
    into a matmul stay as they are, and so does a store of its result through a ReLU and a cast.
    If it is also scaled, the vector cores do that a few rows at a time.
    """

    name = "tile-stage-transfers"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        has_bias_table = target_of(op).memory.bias_bytes > 0
        for kernel in op.ops:
            if isinstance(kernel, tile.KernelOp):
                matmuls = [inner for inner in walk(kernel) if isinstance(inner, tile.MatmulOp)]
                if matmuls:
                    move_scales(kernel)
                    _choose_who_adds(kernel, matmuls, has_bias_table)
                    for matmul in matmuls:
                        _stage_operands(matmul)
                    _stage_results(kernel)


def _insert(ops: list[Operation], point: InsertPoint, location: LocationAttr) -> SSAValue:
    for op in ops:
        op.location = location
    Rewriter.insert_op(ops, point)
    return ops[-1].results[0]


def _through_scratch(value: SSAValue, point: InsertPoint, location: LocationAttr) -> SSAValue:
    scratch = tile.ScratchOp(tile_type(value))
    store = tile.StoreOp([value, scratch.result, 0, 0])
    load = tile.LoadOp([scratch.result, 0, 0], None, tile_type(value))
    return _insert([scratch, store, load], point, location)


def _choose_who_adds(
    kernel: tile.KernelOp, matmuls: list[tile.MatmulOp], has_bias_table: bool
) -> None:
    """Move sums to the vector cores until the cube can add all the rest in place.

    Sums that have moved can no longer be continued on the cube, so one move may call for another.
    """
    loops = [op for op in walk(kernel) if isinstance(op, scf.ForOp)]
    has_changed = True
    while has_changed:
        has_changed = False
        for matmul in matmuls:
            if not _can_start_from(matmul.accumulator, matmul, has_bias_table):
                _add_afterwards(matmul)
                has_changed = True
        limits = KernelLimits(kernel.body.block)
        for loop in loops:
            for slot, result in enumerate(loop.results):
                stays_on_cube = (
                    tile_units.adds_to_argument(loop, slot)
                    and _can_start_from(loop.iter_args[slot], loop, has_bias_table)
                    and not limits.has_tail(result)
                )
                if tile_units.is_sums(result) and not stays_on_cube:
                    _yield_a_copy(loop, slot)
                    has_changed = True


def _can_start_from(value: SSAValue, user: Operation, has_bias_table: bool) -> bool:
    if tile_units.starts_sums(value):
        return has_bias_table or tile_units.match_bias(value) is None
    if not tile_units.continues_sums(value, user):
        return False
    found = tile_units.carried(value)
    is_argument = found is not None and value.owner is not found[0]
    return (
        found is None
        or not is_argument
        or _can_start_from(found[0].iter_args[found[1]], found[0], has_bias_table)
    )


def _add_afterwards(matmul: tile.MatmulOp) -> None:
    start = matmul.accumulator
    zero = tile.SplatOp(0, matmul.type)
    matmul.accumulator = _insert([zero], InsertPoint.before(matmul), matmul.location)
    add = tile.ELEMENTWISE["add"]([matmul.result, start], matmul.type)
    _insert([add], InsertPoint.after(matmul), matmul.location)
    matmul.result.replace_uses_with_if(add.result, lambda use: use.operation is not add)


def _yield_a_copy(loop: scf.ForOp, slot: int) -> None:
    """The vector cores make the copy, so the loop then carries its tile there."""
    end = loop.body.block.last_op
    assert end is not None
    copy = tile.BroadcastOp([end.operands[slot]], None, tile_type(end.operands[slot]))
    end.operands[slot] = _insert([copy], InsertPoint.before(end), end.location)


def _stage_operands(matmul: tile.MatmulOp) -> None:
    for index in (0, 1):
        if tile_units.match_operand(operand := matmul.operands[index]) is None:
            point = InsertPoint.before(matmul)
            matmul.operands[index] = _through_scratch(operand, point, matmul.location)


def _stage_results(kernel: tile.KernelOp) -> None:
    needed = tile_units.vector_values(kernel)
    for op in walk(kernel):
        is_vector_store = isinstance(op, tile_units.VECTOR_READERS) or (
            isinstance(op, tile.StoreOp) and tile_units.match_fixpipe(op) is None
        )
        for index, operand in enumerate(op.operands):
            if isinstance(op, scf.ForOp):
                on_vector = index >= 3 and op.body.block.args[index - 2] in needed
                on_vector = on_vector and not tile_units.is_sums(op.results[index - 3])
            elif isinstance(op, scf.YieldOp) and isinstance(branch := op.parent_op(), scf.IfOp):
                on_vector = branch.results[index] in needed
            else:
                on_vector = is_vector_store or (
                    not isinstance(op, tile.MatmulOp) and not needed.isdisjoint(op.results)
                )
            if on_vector and operand in needed and tile_units.is_sums(operand):
                op.operands[index] = _through_scratch(operand, InsertPoint.before(op), op.location)
