"""Applies passes so that broken IR is blamed on the pass that broke it."""

from collections.abc import Generator
from contextlib import contextmanager

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ..analysis import assumptions
from ..analysis.module_target import target_of
from ..dialects.common.verification import verify
from ..errors import InputError


def is_built_in(step: ModulePass) -> bool:
    return type(step).__module__.startswith("sfumato.")


def verify_after(step: ModulePass, module: ModuleOp) -> None:
    try:
        verify(module)
    except InputError as error:
        raise InputError(f"the pass '{step.name}' left invalid IR: {error}") from None


@contextmanager
def recording_assumptions(module: ModuleOp) -> Generator[None]:
    """Record what the kernels that the passes inside generate assume of the target."""
    before = assumptions.dependent_kernels(module)
    yield
    if assumptions.dependent_kernels(module) - before:
        assumptions.record_assumptions(module, target_of(module).chip.vector_cores_per_cube)
