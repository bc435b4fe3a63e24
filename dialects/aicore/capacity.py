"""The part of verification that depends on the chip: its sizes, and what it can do."""

from typing import Protocol

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from ..common.diagnostics import error_at, kibibytes
from ..common.elements import Element
from ..common.traversal import walk
from .buffers import BufferOp
from .direct import FixpipeToUbOp, UbToL1Op
from .hardware import Memory, Pipe, Unit
from .instruction import Instruction
from .structure import KernelOp, LaunchOp
from .sync import CUBE_AND_ONE_VECTOR, SetCrossFlagOp, WaitCrossFlagOp
from .vector import BinaryOp, ScalarOperandOp


class Features(Protocol):
    @property
    def combined_core(self) -> bool: ...

    @property
    def direct_paths(self) -> bool: ...

    @property
    def pipe_flags(self) -> bool: ...

    @property
    def bf16_arithmetic(self) -> bool: ...

    @property
    def scales_float_sums(self) -> bool: ...

    @property
    def one_row_mmad(self) -> bool: ...
    @property
    def matrix_loads(self) -> bool: ...
    @property
    def unaligned_copies(self) -> bool: ...
    @property
    def extremes_without_index(self) -> bool: ...


class Sync(Protocol):
    @property
    def flag_ids(self) -> int: ...


class Chip(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def features(self) -> Features: ...

    @property
    def sync(self) -> Sync: ...

    def capacity_bytes(self, memory: str) -> int: ...

    def max_blocks(self, unit: str) -> int: ...

    def multiplies(self, element: str) -> bool: ...

    def has_type(self, element: str) -> bool: ...


def check_capacity(module: ModuleOp, chip: Chip) -> None:
    for op in walk(module):
        if isinstance(op, BufferOp) and op.memory is not Memory.SCRATCH:
            end = (op.address or 0) + op.total_bytes
            capacity = chip.capacity_bytes(op.memory)
            if end > capacity:
                raise error_at(
                    op,
                    f"this buffer ends at byte {end} of {op.memory}, "
                    f"but {chip.name} has {kibibytes(capacity)}",
                )
        elif isinstance(op, LaunchOp) and isinstance(op.blocks, int):
            kernel = op.find_kernel()
            assert isinstance(kernel, KernelOp)
            check_blocks(op, op.blocks, kernel.unit.data, chip)
        elif (lack := _lack(op, chip)) is not None:
            raise error_at(op, lack)


def _lack(op: Operation, chip: Chip) -> str | None:
    """What the chip would need for `op`, and does not have."""
    features = chip.features
    if isinstance(op, Instruction):
        return _lack_for_instruction(op, chip)
    if isinstance(op, KernelOp) and (unit := op.unit.data).is_core:
        if (unit is Unit.COMBINED) != features.combined_core:
            kinds = "combined" if features.combined_core else "cube, vector or mix"
            return f"{chip.name} cannot run a {unit} kernel; its kernels are {kinds}"
    elif not features.pipe_flags:
        if isinstance(op, SetCrossFlagOp) and op.mode == CUBE_AND_ONE_VECTOR:
            return f"{chip.name} has no cross-core mode {op.mode}"
        if isinstance(op, WaitCrossFlagOp) and op.pipe is not None:
            return f"on {chip.name} a cross-core wait stops the whole core, and names no pipe"
    return None


def _lack_for_instruction(op: Instruction, chip: Chip) -> str | None:
    types = op.types
    if missing := [element for element in types if not chip.has_type(element)]:
        return f"{chip.name} has no {missing[0]}"
    if op.pipe is Pipe.M and not chip.multiplies(types[0]):
        return f"the cube of {chip.name} cannot multiply {types[0]}"
    if isinstance(op, BinaryOp | ScalarOperandOp):
        if types == (Element.BF16,) and not chip.features.bf16_arithmetic:
            others = ", ".join(other[0] for other in op.TYPES if other != types)
            return f"{op.name} has no form for bf16, only {others} on {chip.name}"
    elif isinstance(op, FixpipeToUbOp | UbToL1Op) and not chip.features.direct_paths:
        return f"{chip.name} has no path for {op.name}; its tiles pass through scratch"
    return None


def check_blocks(op: LaunchOp, blocks: int, unit: Unit, chip: Chip) -> None:
    if not 0 <= blocks <= chip.max_blocks(unit):
        raise error_at(
            op,
            f"this launch asks for {blocks} {unit} blocks, "
            f"but {chip.name} has {chip.max_blocks(unit)}",
        )
