"""The memories, pipes and units of an AI Core, and the facts about them that no chip varies."""

from collections.abc import Sequence
from enum import auto
from functools import cache
from typing import cast

from xdsl.dialects.utils import EnumAttribute
from xdsl.ir import (
    Attribute,
    ParametrizedAttribute,
    SpacedOpaqueSyntaxAttribute,
    SSAValue,
    TypeAttribute,
)
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer
from xdsl.utils.str_enum import StrEnum

BLOCK_BYTES = 32
"""The unit of UB and L1 addresses, and the width of a fractal's row."""
REPEAT_BYTES = 256
"""What a vector instruction covers in one repeat: 8 blocks."""
LINE_BYTES = 512
"""A line of L2, which is also the range within which requests queue."""
SECTOR_BYTES = 128
"""The smallest request to global memory."""
F32_LANES = 64
"""The f32 elements of one repeat of the vector unit."""
FRACTAL_ROWS = 16
FRACTAL_BYTES = FRACTAL_ROWS * BLOCK_BYTES
SQUARE_SIDE = 32
"""Of the square in which a load into L0 transposes 8-bit elements. That is a pair of fractals."""
BIAS_BURST_BYTES = 64
"""What a load of the bias table reads at a time."""
MMAD_ALIGNMENT_BYTES = 1024
"""Of an mmad's result in L0C."""
TRANSPOSED_ROWS = 16
"""Of the tile that the vector unit transposes in one repeat."""
SPILL_BYTES = 512
"""The most that a vtranspose may write at its `spill` address."""
MAX_REPEATS = 255
MAX_REPEAT_STRIDE_BLOCKS = 255
MAX_COPY_ROWS = 4095
MAX_ND2NZ_STRIDE = 65535
MAX_MMAD_SIZE = 4095
MAX_IMAGE_SIDE = 32767
MAX_WINDOW = 255
"""The limit of the image-to-column load's window, dilation and padding."""
MAX_WINDOW_STEP = 63
SELF_ORDERED_FRACTALS = 10
"""From this many result fractals on, an mmad may follow another without a barrier."""
FLAG_IDS = 8
CROSS_FLAG_IDS = 16
CROSS_FLAG_MAX_COUNT = 15
FIRST_BARRIER_ID = 11
"""The cross-core flags from this one on belong to the barriers between sub-kernels."""
EVENT_IDS = 2**15
COUNTER_IDS = 1024
MAX_COUNT = 2**31 - 1
"""A counter is an i32."""
MAX_VECTORS_PER_CUBE = 4
MAX_COPIES = 256


class Unit(StrEnum):
    """A kind of core, or as `mix` both kinds together, or one of the two engines beside them.

    A `combined` core has the cube and the vector unit under one scalar unit.
    """

    CUBE = auto()
    VECTOR = auto()
    MIX = auto()
    AICPU = auto()
    SDMA = auto()
    COMBINED = auto()

    @property
    def is_core(self) -> bool:
        return self not in (Unit.AICPU, Unit.SDMA)

    def has(self, unit: "Unit") -> bool:
        """Whether this kind of core runs that kind's instructions."""
        return self is unit or (self is Unit.COMBINED and unit in (Unit.CUBE, Unit.VECTOR))


class Pipe(StrEnum):
    S = auto()
    V = auto()
    M = auto()
    MTE1 = auto()
    MTE2 = auto()
    MTE3 = auto()
    FIX = auto()
    ALL = auto()


class Memory(StrEnum):
    """`scratch` is the piece of global memory that a launch gives each cube core's group."""

    GM = auto()
    SCRATCH = auto()
    UB = auto()
    L1 = auto()
    L0A = auto()
    L0B = auto()
    L0C = auto()
    BIAS = auto()

    @property
    def is_global(self) -> bool:
        return self in GLOBAL

    @property
    def alignment_bytes(self) -> int:
        return _ALIGNMENT_BYTES[self]

    @property
    def unit(self) -> Unit:
        return Unit.MIX if self.is_global else Unit.VECTOR if self is Memory.UB else Unit.CUBE


GLOBAL = (Memory.GM, Memory.SCRATCH)
_ALIGNMENT_BYTES = dict(zip(Memory, (1, 1, 32, 32, 512, 512, 64, 64), strict=True))

PIPES = {
    Unit.VECTOR: (Pipe.S, Pipe.V, Pipe.MTE2, Pipe.MTE3),
    Unit.CUBE: (Pipe.S, Pipe.M, Pipe.MTE1, Pipe.MTE2, Pipe.MTE3, Pipe.FIX),
    Unit.COMBINED: (Pipe.S, Pipe.V, Pipe.M, Pipe.MTE1, Pipe.MTE2, Pipe.MTE3),
    Unit.AICPU: (Pipe.S,),
    Unit.SDMA: (Pipe.S, Pipe.MTE2),
}


def has_flag(unit: Unit, source: Pipe, destination: Pipe) -> bool:
    pair = {source, destination}
    if len(pair) != 2 or not pair <= set(PIPES[unit]):
        return False
    return unit.has(Unit.VECTOR) or (Pipe.S not in pair and pair != {Pipe.M, Pipe.MTE3})


@irdl_attr_definition
class UnitAttr(EnumAttribute[Unit], SpacedOpaqueSyntaxAttribute):
    name = "aicore.unit"


@irdl_attr_definition
class PipeAttr(EnumAttribute[Pipe], SpacedOpaqueSyntaxAttribute):
    name = "aicore.pipe"


@irdl_attr_definition
class MemoryAttr(EnumAttribute[Memory], SpacedOpaqueSyntaxAttribute):
    name = "aicore.memory"


@irdl_attr_definition
class BufferType(ParametrizedAttribute, TypeAttribute):
    """Untyped bytes in one memory: `!aicore.buffer<ub>`."""

    name = "aicore.buffer"
    memory: MemoryAttr

    @staticmethod
    @cache
    def of(memory: Memory) -> "BufferType":
        return BufferType(MemoryAttr(memory))

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        with parser.in_angle_brackets():
            return [MemoryAttr(parser.parse_str_enum(Memory))]

    def print_parameters(self, printer: Printer) -> None:
        printer.print_string(f"<{self.memory.data}>")


def memory_of(buffer: SSAValue) -> Memory:
    return cast(BufferType, buffer.type).memory.data
