"""Brings IR that version 0.1.0 stored up to date."""

import re

from xdsl.dialects.builtin import ModuleOp, StringAttr

from ..dialects import model
from ..dialects.common.kernels import InvocationBase, KernelBase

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


def _label(kernel: KernelBase) -> None:
    """A kernel's family and origin were in its name, as in `softmax_parts.2.early`."""
    parts = _GENERATED_NAME.fullmatch(kernel.sym_name.data)
    if parts is None or kernel.family is not None or kernel.early_variant_of is not None:
        return
    if parts["family"] != parts["original"]:
        kernel.family = StringAttr(parts["family"])
    if parts["early"]:
        kernel.early_variant_of = StringAttr(parts["original"])
