"""Small edits that many passes make."""

from collections.abc import Callable, Iterable, Sequence

from xdsl.dialects import scf
from xdsl.dialects.builtin import ModuleOp, StringAttr, SymbolRefAttr
from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter
from xdsl.traits import IsTerminator
from xdsl.transforms.dead_code_elimination import is_trivially_dead

from .traversal import child_blocks, walk


def inserter_before(anchor: Operation) -> Callable[[Operation], None]:
    return lambda op: Rewriter.insert_op(op, InsertPoint.before(anchor))


def replace_by(op: Operation, value: SSAValue) -> None:
    op.results[0].replace_all_uses_with(value)
    Rewriter.erase_op(op)


def erase_unused(module: ModuleOp, kernels: Iterable[Operation]) -> None:
    """Those of the kernels that nothing names any more."""
    named = {op.properties.get("callee") for op in walk(module)}
    for kernel in kernels:
        name = kernel.properties["sym_name"]
        if isinstance(name, StringAttr) and SymbolRefAttr(name) not in named:
            Rewriter.erase_op(kernel)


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
    Rewriter.erase_op(loop)
    return new


def remove_dead_code(block: Block) -> None:
    """Erase what xDSL's `dce` would, in one sweep, which is enough for a block without cycles."""
    for op in list(reversed(block.ops)):
        children = child_blocks(op)
        for child in children:
            remove_dead_code(child)
        # Asking for effects is slow, and without results an operation is there for its effects.
        is_emptied = bool(children) and all(map(_is_empty, children))
        if (op.results or is_emptied) and is_trivially_dead(op):
            Rewriter.erase_op(op)


def _is_empty(block: Block) -> bool:
    return block.first_op is None or block.first_op.has_trait(IsTerminator)
