"""When a tile may share its buffer with the tile that it comes from."""

from collections.abc import Iterator, Mapping

from xdsl.ir import Block, Operation, SSAValue

from ...dialects import tile
from ...dialects.common.elements import Element
from ...dialects.common.functions import FUNCTIONS
from ...dialects.common.traversal import users

Positions = Mapping[Operation, int]
"""Each operation's place in a walk of the kernel."""
_MAY_ALIAS = (tile.TransposeOp, tile.CastOp, tile.BitcastOp, tile.ReduceOp, tile.RowsOp)


def _leaves_the_core(op: Operation) -> bool:
    is_store = isinstance(op, tile.StoreOp | tile.StorePartOp | tile.ScatterOp)
    return is_store and not isinstance(op.operands[1].owner, tile.LocalOp)


def is_last_use(value: SSAValue, op: Operation, position: Positions) -> bool:
    block = op.parent
    return (
        block is not None
        and isinstance(value.owner, Operation)
        and value.owner.parent is block
        and all(
            position[block.find_ancestor_op_in_block(user) or user] <= position[op]
            and not _leaves_the_core(user)
            for user in users(value)
        )
    )


def _users_through(value: SSAValue, kinds: tuple[type[Operation], ...]) -> Iterator[Operation]:
    pending = [value]
    seen: set[Operation] = set()
    while pending:
        for user in set(users(pending.pop())) - seen:
            seen.add(user)
            yield user
            pending += user.results if isinstance(user, kinds) else ()


def may_work_in_place(load: tile.LoadOp | tile.GatherOp) -> bool:
    """A matmul's result is the largest tile of a mix kernel, so the work on it stays in its buffer.

    Not so if it is then stored from there, which would leave three pipes with two slots.
    """
    view = load.view.owner
    memory = view.pointer.owner if isinstance(view, tile.ViewOp) else view
    return (
        isinstance(memory, tile.ScratchOp | tile.WorkspaceOp)
        and load.type.element is Element.F32
        and not any(
            map(_leaves_the_core, _users_through(load.result, (tile.ElementwiseOp, tile.MaskOp)))
        )
    )


def stays_unchanged(load: tile.LoadOp, position: Positions) -> bool:
    """Whether no store to a `tile.local` comes between a load of it and the load's last use."""
    block = load.parent
    assert block is not None
    last = position[load]
    for user in _users_through(load.result, _MAY_ALIAS):
        if _leaves_the_core(user):
            return False
        last = max(
            last, *map(position.__getitem__, (block.find_ancestor_op_in_block(user) or user).walk())
        )
    stores = (user for user in users(load.view) if isinstance(user, tile.StoreOp))
    return not any(position[load] < position[store] <= last for store in stores)


def last_reader(value: SSAValue, block: Block, position: Positions) -> Operation | None:
    """The last operation of the block that reads the value's buffer, itself or in its regions."""
    readers = (block.find_ancestor_op_in_block(x) for x in _users_through(value, _MAY_ALIAS))
    last = max(filter(None, readers), key=position.__getitem__, default=None)
    return last and (chooser_of(last) or last)


def chooser_of(op: Operation) -> tile.ElementwiseOp | None:
    """The `where` right after a comparison, if the two can be one comparison and one selection."""
    user = op.next_op
    if not (isinstance(op, tile.ElementwiseOp) and FUNCTIONS[op.FUNCTION].is_comparison):
        return None
    if not (isinstance(user, tile.ELEMENTWISE["where"]) and user.type == op.type):
        return None
    return user if op.result.has_one_use() and user.operands[0] is op.result else None
