"""Brings IR that version 0.1.0 stored up to date."""

import re

from xdsl.dialects.builtin import ModuleOp, StringAttr

from ..dialects import model
from ..dialects.common.kernels import InvocationBase

_GENERATED_NAME = re.compile(
    r"(?P<original>(?P<family>\w+?)(?:_parts)?(?:\.\d+)?)(?P<early>\.early(?:_\d+)?)?"
)


def label_kernels(module: ModuleOp) -> None:
    """That version put a kernel's family and origin in its name, as in `softmax_parts.2.early`.

    Only generated kernels are launched with nodes, and only later versions store a reference.
    """
    if any(isinstance(op, model.ReferenceOp) for op in module.ops):
        return
    launches = [op for op in module.walk() if isinstance(op, InvocationBase) and op.node_names]
    for kernel in {launch.find_kernel() for launch in launches}:
        if kernel is None or kernel.family is not None or kernel.early_variant_of is not None:
            continue
        parts = _GENERATED_NAME.fullmatch(kernel.sym_name.data)
        if parts is None:
            continue
        if parts["family"] != parts["original"]:
            kernel.family = StringAttr(parts["family"])
        if parts["early"]:
            kernel.early_variant_of = StringAttr(parts["original"])
