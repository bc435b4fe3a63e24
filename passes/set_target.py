"""Records the chip in the module, where later passes and the runtime find it."""

import os
from contextlib import suppress
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import BytesAttr, IntegerAttr, ModuleOp, StringAttr, i64
from xdsl.passes import ModulePass

from ..analysis import assumptions
from ..analysis.module_target import cube_cores_of, target_name_of, target_of
from ..dialects.graph.fusion import forget_schedules
from ..dialects.model import interface
from ..errors import InputError
from ..targets import BUILT_IN, DEFAULT_TARGET, load_target


def keep_assumptions(module: ModuleOp) -> None:
    """Before the target's name is replaced, record what it says about the module's kernels."""
    if interface.TARGET not in module.attributes:
        return
    if not assumptions.has_unrecorded_assumptions(module):
        return
    count = None
    if target_name_of(module).lower() not in BUILT_IN:
        # The file may have been edited or moved since, so the kernels have the first word.
        count = assumptions.vector_cores_shown(module)
    with suppress(InputError):
        count = count or target_of(module).chip.vector_cores_per_cube
        assumptions.record_assumptions(module, max(count, assumptions.minimum_vector_cores(module)))


def _name_attribute(name: str) -> StringAttr | BytesAttr:
    """A path need not be valid Unicode, as a string in IR must."""
    try:
        return StringAttr(name.encode().decode())
    except UnicodeEncodeError:
        return BytesAttr(os.fsencode(name))


@dataclass(frozen=True)
class SetTargetPass(ModulePass):
    """Name the chip to compile for, and how many of its cube cores to use.

        builtin.module { ... }   ->   builtin.module attributes {model.target = "910b2"} { ... }

    Without this pass, the others compile for all cores of `910b2`. It refuses a chip that differs
    from what the kernels in the module assume, which the attribute `model.assumes` records.
    If it changes the chip or the cores, the fusions lose their schedules, which are chosen anew.
    """

    name = "set-target"

    target: str = DEFAULT_TARGET
    cores: int | None = None

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        target = load_target(self.target)
        keep_assumptions(op)
        assumptions.check_assumptions(op, target)
        is_other_chip = interface.TARGET in op.attributes and target_name_of(op) != target.name
        earlier_cores = interface.integer_of(op.attributes.get(interface.CORES))
        has_other_cores = interface.TARGET in op.attributes and self.cores not in (
            None,
            earlier_cores,
        )
        if is_other_chip or has_other_cores:
            forget_schedules(op)
        op.attributes[interface.TARGET] = _name_attribute(target.name)
        if self.cores is not None:
            op.attributes[interface.CORES] = IntegerAttr(self.cores, i64)
        cube_cores_of(op, target)
