"""The chip and the cores that a module is compiled for."""

import os
from collections.abc import Generator
from contextlib import contextmanager

from xdsl.dialects.builtin import BytesAttr, ModuleOp, StringAttr

from ..dialects.common.diagnostics import error_at
from ..dialects.model import interface
from ..errors import InputError
from ..targets import DEFAULT_TARGET, Target, load_target
from . import assumptions


def target_name_of(module: ModuleOp) -> str:
    """The name or path of the module's target."""
    name = module.attributes.get(interface.TARGET, StringAttr(DEFAULT_TARGET))
    if isinstance(name, BytesAttr):
        return os.fsdecode(name.data)
    if not isinstance(name, StringAttr):
        raise error_at(module, f"{interface.TARGET} must be a string, not {name}")
    return name.data


def target_of(module: ModuleOp) -> Target:
    """Load the module's target, and refuse one that its kernels were not compiled for."""
    target = load_target(target_name_of(module))
    assumptions.check_assumptions(module, target)
    return target


def cube_cores_of(module: ModuleOp, target: Target) -> int:
    cores = interface.integer_of(module.attributes.get(interface.CORES))
    if cores is not None and not 1 <= cores <= target.chip.cube_cores:
        raise InputError(
            f"cores must be from 1 to {target.chip.cube_cores} on {target.name}, not {cores}"
        )
    return cores or target.chip.cube_cores


@contextmanager
def recording_assumptions(module: ModuleOp) -> Generator[None]:
    """Record what the kernels that a pass generates in this context assume of the target."""
    before = set(module.ops)
    yield
    if any(assumptions.is_dependent(op) for op in module.ops if op not in before):
        assumptions.record_assumptions(module, target_of(module).chip.vector_cores_per_cube)
