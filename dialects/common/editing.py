"""Small edits that many passes make."""

from collections.abc import Callable, Iterable, Sequence

from xdsl.dialects import scf
from xdsl.dialects.builtin import ModuleOp, StringAttr, SymbolRefAttr
from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter
from xdsl.traits import IsTerminator, MemoryAllocEffect, MemoryReadEffect, NoMemoryEffect

from .traversal import child_blocks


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
