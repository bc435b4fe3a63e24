"""Records the chip in the module, where later passes and the runtime find it."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import IntegerAttr, ModuleOp, StringAttr, i64
from xdsl.passes import ModulePass

from ..dialects import interface
from ..errors import InputError
from ..targets import DEFAULT_TARGET, Target, load_target


def target_of(module: ModuleOp) -> Target:
    return load_target(interface.text_of(module, interface.TARGET) or DEFAULT_TARGET)


def cube_cores_of(module: ModuleOp, target: Target) -> int:
    cores = interface.integer_of(module.attributes.get(interface.CORES))
    if cores is not None and not 1 <= cores <= target.chip.cube_cores:
        raise InputError(
            f"cores must be from 1 to {target.chip.cube_cores} on {target.name}, not {cores}"
        )
    return cores or target.chip.cube_cores


@dataclass(frozen=True)
class SetTargetPass(ModulePass):
    """Name the chip to compile for, and how many of its cube cores to use.

        builtin.module { ... }   ->   builtin.module attributes {model.target = "910b2"} { ... }

    Without this pass, the others compile for all cores of `910b2`.
    """

    name = "set-target"

    target: str = DEFAULT_TARGET
    cores: int | None = None

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        target = load_target(self.target)
        op.attributes[interface.TARGET] = StringAttr(target.name)
        if self.cores is not None:
            op.attributes[interface.CORES] = IntegerAttr(self.cores, i64)
        cube_cores_of(op, target)
