"""Finds what a HIVM module says about its kernel: the device functions and their arguments."""

import re
from dataclasses import dataclass

from ...dialects.aicore import Unit
from .grid import loop_over_programs
from .ir import Op, Value

_UNITS = {"AIC": Unit.CUBE, "AIV": Unit.VECTOR}
_ROLE = re.compile(r"hacc\.arg_type\s*<\s*(\w+)")
_GRID_AXES = 3
_MIX_OF_ONE_AND_TWO = 32
"""The vendor's task type for a cube core with two vector cores."""


def role_of(argument: Value) -> str | None:
    """For one that the vendor's runtime adds, such as `workspace`."""
    match = _ROLE.search(argument.attributes)
    return match[1] if match else None


def own_arguments(function: Op) -> list[Value]:
    """Those that the user passes. The grid's sizes follow them."""
    return [x for x in function.regions[0].arguments[:-_GRID_AXES] if role_of(x) is None]


def grid_arguments(function: Op) -> list[Value]:
    return function.regions[0].arguments[-_GRID_AXES:]


@dataclass(frozen=True)
class Functions:
    module: Op
    by_unit: dict[Unit, Op]
    """A mix kernel has one function for each kind of core."""

    @staticmethod
    def of(module: Op) -> "Functions":
        functions = Functions(module, {})
        for op in _with_bodies(module):
            if op.word("hacc.function_kind") != "HOST":
                functions._add(op)
        if not functions.by_unit:
            raise module.error("this HIVM has no device function")
        task_type = functions._host_constant("infer_task_type_function")
        if functions.unit is Unit.MIX and task_type not in (None, _MIX_OF_ONE_AND_TWO):
            raise module.error("a mix kernel must have two vector cores for each cube core")
        return functions

    def _add(self, function: Op) -> None:
        unit = _UNITS.get(function.word("hivm.func_core_type"))
        if unit is None:
            raise function.error(
                "this function's hivm.func_core_type must be AIC or AIV; "
                "take the IR before convert-hivm-to-std"
            )
        if unit in self.by_unit:
            raise function.error(f"this is a second function for {unit} cores; keep one kernel")
        if [x.type for x in grid_arguments(function)] != ["i32"] * _GRID_AXES:
            raise function.error("the last three arguments must be the grid's sizes, as i32")
        types = [x.type for x in own_arguments(function)]
        if self.by_unit and types != [x.type for x in own_arguments(self.first)]:
            raise function.error("the two functions of a mix kernel must have the same arguments")
        self.by_unit[unit] = function

    @property
    def first(self) -> Op:
        return next(iter(self.by_unit.values()))

    @property
    def unit(self) -> Unit:
        return Unit.MIX if len(self.by_unit) > 1 else next(iter(self.by_unit))

    @property
    def name(self) -> str:
        return re.sub(r"_mix_ai[cv]$", "", self.first.word("sym_name"))

    @property
    def workspace_bytes(self) -> int:
        """Of one block."""
        return self._host_constant("infer_workspace_shape_function") or 0

    def _host_constant(self, role: str) -> int | None:
        for op in _with_bodies(self.module):
            if op.word("hacc.host_func_type") == role:
                constant, *others = op.regions[0].ops
                if len(others) != 1 or not constant.word("value").isdecimal():
                    raise op.error("this host function must return a constant")
                return int(constant.word("value"))
        return None

    @property
    def compiled_blocks(self) -> int | None:
        """For how many blocks its loop over the programs was made. None if it has no such loop."""
        loops = [loop for loop in map(loop_over_programs, self.by_unit.values()) if loop]
        if not loops:
            return None
        key = "VECTOR_CORE_COUNT" if self.unit is Unit.VECTOR else "CUBE_CORE_COUNT"
        chip = self.module.attributes.get("dlti.target_system_spec", "")
        count = re.search(rf'"{key}"\s*[,=]\s*([1-9]\d*)', chip)
        if count is None:
            raise loops[0].error(f"this loop over the programs needs the module's {key}")
        return int(count[1])


def _with_bodies(module: Op) -> list[Op]:
    functions = (op for op in module.regions[0].ops if op.name == "func.func")
    return [op for op in functions if op.regions and op.regions[0].ops]
