"""The vendor's route, from the HIVM of a Triton kernel to a module that launches it."""

from xdsl.dialects.builtin import ModuleOp

from ...targets import Target
from ..triton.signature import Signature
from .functions import Functions
from .kernel import import_kernel
from .reading.parser import parse_module


def import_compiled(hivm: str, name: str, signature: Signature, target: Target) -> ModuleOp:
    """The user has not seen this text, so its lines are named only where there is no other."""
    module = parse_module(hivm, f"{name}.hivm.mlir")
    for op in module.walk():
        if op.origin is not None:
            op.place = None
    return import_kernel(Functions.of(module), signature, target)
