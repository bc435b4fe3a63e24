"""Small edits that many passes make."""

from collections.abc import Callable, Iterator

from xdsl.dialects import scf
from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter
from xdsl.traits import IsTerminator, MemoryAllocEffect, MemoryReadEffect, NoMemoryEffect


def inserter_before(anchor: Operation) -> Callable[[Operation], None]:
    return lambda op: Rewriter.insert_op(op, InsertPoint.before(anchor))


def replace_by(op: Operation, value: SSAValue) -> None:
    op.results[0].replace_all_uses_with(value)
    erase(op)


def erase(op: Operation) -> None:
    op.detach()
    op.erase()


def users(value: SSAValue) -> Iterator[Operation]:
    return (use.operation for use in value.uses)


def child_blocks(op: Operation) -> list[Block]:
    return [block for region in op.regions for block in region.blocks]


def ancestor_in(block: Block, op: Operation) -> Operation | None:
    """`op`, or the operation around it, that stands directly in `block`."""
    current: Operation | None = op
    while current is not None and current.parent is not block:
        current = current.parent_op()
    return current


def repeats(block: Block) -> bool:
    """Whether a loop lies around `block`."""
    op = block.parent_op()
    while op is not None and not isinstance(op, scf.ForOp):
        op = op.parent_op()
    return op is not None


def remove_dead_code(block: Block) -> None:
    """Like xDSL's `dce` in one sweep, but unused allocations and empty loops go too."""
    for op in list(reversed(block.ops)):
        blocks = child_blocks(op)
        for child in blocks:
            remove_dead_code(child)
        if any(result.first_use is not None for result in op.results) or op.has_trait(IsTerminator):
            continue
        hollow = bool(blocks) and all(
            inner.has_trait(IsTerminator) or _only_gives_values(inner)
            for child in blocks
            for inner in child.ops
        )
        if hollow or _only_gives_values(op):
            erase(op)


def _only_gives_values(op: Operation) -> bool:
    return any(map(op.has_trait, (NoMemoryEffect, MemoryAllocEffect, MemoryReadEffect)))
