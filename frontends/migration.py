"""Brings IR that version 0.1.0 stored up to date."""

import re
from collections.abc import Sequence

from xdsl.dialects.builtin import ModuleOp, StringAttr

from ..dialects import aicore, model
from ..dialects.aicore.flag_ids import free_flag_id
from ..dialects.common.kernels import InvocationBase, KernelBase
from ..dialects.common.syntax import integers
from ..dialects.common.traversal import walk

_OLD_ID = 7
_USABLE_IDS = 6
_GENERATED_NAME = re.compile(
    r"(?P<original>(?P<family>\w+?)(?:_parts)?(?:\.\d+)?)(?P<early>\.early(?:_\d+)?)?"
)


def migrate(module: ModuleOp) -> None:
    """Only generated kernels are launched with nodes, and only later versions store a reference."""
    if any(isinstance(op, model.ReferenceOp) for op in module.ops):
        return
    launches = [op for op in module.walk() if isinstance(op, InvocationBase) and op.node_names]
    found = dict.fromkeys(launch.find_kernel() for launch in launches)
    generated = [kernel for kernel in found if kernel is not None]
    for kernel in generated:
        _label(kernel)
    callers = {launch.parent_op() for launch in launches if isinstance(launch, aicore.CallOp)}
    for caller in callers:
        if isinstance(caller, aicore.KernelOp):
            _renumber_reserved_flag(caller, generated)


def _label(kernel: KernelBase) -> None:
    """A kernel's family and origin were in its name, as in `softmax_parts.2.early`."""
    parts = _GENERATED_NAME.fullmatch(kernel.sym_name.data)
    if parts is None or kernel.family is not None or kernel.early_variant_of is not None:
        return
    if parts["family"] != parts["original"]:
        kernel.family = StringAttr(parts["family"])
    if parts["early"]:
        kernel.early_variant_of = StringAttr(parts["original"])


def _renumber_reserved_flag(superkernel: aicore.KernelOp, callees: Sequence[KernelBase]) -> None:
    """A split barrier ordered the loads before the stores by a flag with a reserved id."""
    flags = [op for op in walk(superkernel) if isinstance(op, aicore.FlagOp) and op.id == _OLD_ID]
    pipes = {(flag.source.data, flag.destination.data) for flag in flags}
    free_id = free_flag_id(pipes, [superkernel, *callees], _USABLE_IDS)
    if free_id is not None:
        for flag in flags:
            flag.literals = integers([free_id])
