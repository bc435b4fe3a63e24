"""The part of verification that depends on the chip: memory sizes and core counts."""

from typing import Protocol

from xdsl.dialects.builtin import ModuleOp

from ..diagnostics import error_at, kibibytes
from .hardware import Memory, Unit
from .structure import BufferOp, KernelOp, LaunchOp


class Chip(Protocol):
    @property
    def name(self) -> str: ...

    def capacity_bytes(self, memory: str) -> int: ...

    def max_blocks(self, unit: str) -> int: ...


def check_capacity(module: ModuleOp, chip: Chip) -> None:
    for op in module.walk():
        if isinstance(op, BufferOp) and op.memory is not Memory.SCRATCH:
            end, capacity = (op.address or 0) + op.total_bytes, chip.capacity_bytes(op.memory)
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


def check_blocks(op: LaunchOp, blocks: int, unit: Unit, chip: Chip) -> None:
    if not 0 <= blocks <= chip.max_blocks(unit):
        raise error_at(
            op,
            f"this launch asks for {blocks} {unit} blocks, "
            f"but {chip.name} has {chip.max_blocks(unit)}",
        )
