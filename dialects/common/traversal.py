"""Small questions about the uses of a value, and the nesting of operations."""

from collections.abc import Callable, Iterator

from xdsl.dialects import scf
from xdsl.ir import Block, Operation, SSAValue


def walk(root: Operation | Block) -> list[Operation]:
    """What `root.walk()` gives, as a list, and several times as fast."""
    found: list[Operation] = []

    def visit(block: Block) -> None:
        op = block.first_op
        while op is not None:
            found.append(op)
            if op.regions:
                for child in child_blocks(op):
                    visit(child)
            op = op._next_op  # pyright: ignore[reportPrivateUsage]

    if isinstance(root, Block):
        visit(root)
    else:
        found.append(root)
        for child in child_blocks(root):
            visit(child)
    return found


def users(value: SSAValue) -> Iterator[Operation]:
    return (use.operation for use in value.uses)


def users_through(value: SSAValue, passes_on: Callable[[Operation], bool]) -> list[Operation]:
    """The users of `value`, and in turn those of each user that `passes_on` accepts, once each."""
    found: dict[Operation, None] = {}
    pending = [value]
    while pending:
        for user in users(pending.pop()):
            if user not in found:
                found[user] = None
                if passes_on(user):
                    pending += user.results
    return list(found)


def child_blocks(op: Operation) -> list[Block]:
    blocks: list[Block] = []
    for region in op.regions:
        block = region.first_block
        while block is not None:
            blocks.append(block)
            block = block.next_block
    return blocks


def repeats(block: Block) -> bool:
    """Whether a loop lies around `block`."""
    op = block.parent_op()
    while op is not None and not isinstance(op, scf.ForOp):
        op = op.parent_op()
    return op is not None
