"""Small edits that many passes make."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from xdsl.dialects import scf
from xdsl.dialects.builtin import ModuleOp, StringAttr, SymbolRefAttr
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


def erase_unused(module: ModuleOp, kernels: Iterable[Operation]) -> None:
    """Those of the kernels that nothing names any more."""
    named = {op.properties.get("callee") for op in module.walk()}
    for kernel in kernels:
        name = kernel.properties["sym_name"]
        if isinstance(name, StringAttr) and SymbolRefAttr(name) not in named:
            erase(kernel)


def carry(loop: scf.ForOp, initial: Sequence[SSAValue]) -> scf.ForOp:
    """The same loop with further carried values, which the caller must then yield."""
    block = loop.body.detach_block(0)
    for value in initial:
        block.insert_arg(value.type, len(block.args))
    start, stop, step, *carried = loop.operands
    new = scf.ForOp(start, stop, step, [*carried, *initial], block)
    new.location = loop.location
    inserter_before(loop)(new)
    for old, result in zip(loop.results, new.results, strict=False):
        old.replace_all_uses_with(result)
    erase(loop)
    return new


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
