"""Transfers between the cube and the vector unit that do not pass through global memory."""

from typing import ClassVar

from xdsl.irdl import irdl_op_definition

from ..common.syntax import require
from .hardware import BLOCK_BYTES, MAX_ND2NZ_STRIDE, MAX_VECTORS_PER_CUBE, Memory, Pipe, Unit
from .instruction import Field, Instruction, Role
from .structure import is_in_mix_kernel, unit_around
from .transfers import CUBE_INPUTS, PITCH, SumsTransfer


def _expect_whole_blocks(op: Instruction) -> None:
    stride = op.fields["stride"]
    size = op.types[-1].size_bytes
    require(
        not isinstance(stride, int) or stride * size % BLOCK_BYTES == 0,
        f"stride of {op.name} is {stride}, but rows in ub start at multiples of 32 bytes",
    )


class SumsToUb(SumsTransfer):
    ROLES: ClassVar = (Role("destination", (Memory.UB,)), Role("source", (Memory.L0C,)))

    def check(self) -> None:
        super().check()
        _expect_whole_blocks(self)


@irdl_op_definition
class FixpipeToUbOp(SumsToUb):
    """As `aicore.fixpipe`, but into the UB of the block's vector core of the number `vector`.

    It needs a mix kernel, and a target with `direct_paths`.

        aicore.fixpipe_to_ub f32 to f32 %ub, %c rows=32 columns=256 stride=256 pitch=128 vector=1
    """

    name = "aicore.fixpipe_to_ub"
    PIPE: ClassVar = Pipe.FIX
    FIELDS: ClassVar = (*SumsTransfer.FIELDS, Field("vector", MAX_VECTORS_PER_CUBE - 1, default=0))

    @property
    def unit(self) -> Unit:
        return Unit.CUBE

    def check(self) -> None:
        super().check()
        require(is_in_mix_kernel(self), f"{self.name} runs only in a mix kernel")


@irdl_op_definition
class VmoveSumsOp(SumsToUb):
    """As `aicore.fixpipe`, but into UB and on the vector pipe. A `combined` core has only this.

    aicore.vmove_sums f32 to f16 %ub, %c[%offset] rows=16 columns=256 stride=256 pitch=128
    """

    name = "aicore.vmove_sums"
    PIPE: ClassVar = Pipe.V

    def check(self) -> None:
        super().check()
        require(unit_around(self) is Unit.COMBINED, f"{self.name} runs only on a combined core")


@irdl_op_definition
class UbToL1Op(Instruction):
    """As `aicore.nd2nz`, but from UB, on mte3, into the L1 of the block's cube core.

    The chip moves one column block at a time, so `aicore-legalize` makes a loop of it. It needs a
    mix kernel on a target with `direct_paths`, or a combined core.

        aicore.ub_to_l1 f16 %l1[%offset], %ub rows=32 columns=200 stride=208 pitch=128
    """

    name = "aicore.ub_to_l1"
    PIPE: ClassVar = Pipe.MTE3
    TYPES: ClassVar = CUBE_INPUTS
    ROLES: ClassVar = (Role("destination", (Memory.L1,)), Role("source", (Memory.UB,)))
    FIELDS: ClassVar = (
        Field("rows", 16384),
        Field("columns", 65535),
        Field("stride", MAX_ND2NZ_STRIDE),
        PITCH,
    )

    def check(self) -> None:
        _expect_whole_blocks(self)
        require(
            is_in_mix_kernel(self) or unit_around(self) is Unit.COMBINED,
            f"{self.name} runs only in a mix kernel, or on a combined core",
        )


DIRECT: list[type[Instruction]] = [FixpipeToUbOp, VmoveSumsOp, UbToL1Op]
