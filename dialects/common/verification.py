"""Verifies a module and names the first broken operation by its line, with no module dump."""

from collections.abc import Callable
from functools import partial

from xdsl.ir import Block, Operation, SSAValue
from xdsl.utils.exceptions import DiagnosticException

from .diagnostics import error_at
from .operations import SyntaxOp
from .traversal import walk


def verify(root: Operation) -> None:
    _verify(root, set())


def _verify(op: Operation, visible: set[SSAValue]) -> None:
    # xDSL does not check this itself.
    if not visible.issuperset(op.operands):
        raise error_at(op, f"{op.name} uses a value before it is defined")
    for region in op.regions:
        for block in region.blocks:
            _verify_block(block, visible)
    _check(op, partial(op.verify, verify_nested_ops=False))


def _check(op: Operation, rules: Callable[[], None]) -> None:
    try:
        rules()
    except DiagnosticException as error:
        raise error_at(op, str(error).split("\n\n")[0]) from None


def _verify_block(block: Block, visible: set[SSAValue]) -> None:
    defined: list[SSAValue] = list(block.args)
    visible.update(defined)
    for op in block.ops:
        _verify(op, visible)
        defined += op.results
        visible.update(op.results)
    visible.difference_update(defined)


def verify_each(root: Operation, kind: type[SyntaxOp]) -> None:
    """Check only the operations of one kind, and only against their own rules."""
    for op in walk(root):
        if isinstance(op, kind):
            _check(op, op.verify_own_rules)
