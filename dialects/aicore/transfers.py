"""Instructions that move data, and the cube's matrix multiply.

Matrices on a cube core are tiled into fractals of 16 rows by 32 bytes. L1 holds them as NZ: column
blocks of 32 bytes, one after another, each `pitch` rows long. L0C holds column blocks of 16 sums.
"""

from typing import ClassVar

from xdsl.irdl import irdl_op_definition

from ..common.elements import Element
from ..common.functions import ATOMIC_ELEMENTS, ATOMICS
from ..common.syntax import ABSENT, require
from .hardware import (
    BLOCK_BYTES,
    GLOBAL,
    MAX_COPY_ROWS,
    MAX_IMAGE_SIDE,
    MAX_MMAD_SIZE,
    MAX_ND2NZ_STRIDE,
    MAX_WINDOW,
    MAX_WINDOW_STEP,
    Memory,
    Pipe,
    Unit,
    memory_of,
)
from .instruction import Field, Instruction, Role, bits_field, each_of
from .structure import unit_around

CUBE_INPUTS = each_of(Element.F16, Element.BF16, Element.F32, Element.I8, Element.F8)
MAX_L1_GAP_BYTES = 65535 * BLOCK_BYTES
MAY_OVERWRITE = "aicore.may_overwrite"
"""On a store: a later run of it may write the same bytes, so sync insertion must order the two."""
PART_OF_STORE = "aicore.part_of_store"
"""On a store: all that have the same number count as one, whose runs do not overlap."""
_BYPASS = Field("bypass", 1, default=0)
PITCH = Field("pitch", 16384)


@irdl_op_definition
class CopyOp(Instruction):
    """Copies `rows` runs of `bytes` bytes: GM to UB or L1 on mte2, UB to GM on mte3.

    Strides are the bytes from one row's start to the next; on the chip they are multiples of 32.
    A GM row on its way to L1 leaves a gap of at most 65535 blocks. With `bypass=1` the data is not
    kept in L2. If a load into UB was rounded up to whole blocks, `useful_bytes` gives the part of
    each row that counts. The rest is rubbish, and may lie past the tensor's end.

    A store with an element type is atomic: `atomic=1` adds each element to the one that is there,
    2 keeps the larger and 3 the smaller. Two stores that are atomic in the same way do not race.

    A load into UB with an element type takes `pad`. Those are the bits of an element, with which
    it fills up the last block of each row.

        aicore.copy %ub, %x[%offset] rows=4 bytes=504 dst_stride=512 src_stride=504
    """

    name = "aicore.copy"
    TYPES: ClassVar = ((), *each_of(*ATOMIC_ELEMENTS, Element.I8))
    ROLES: ClassVar = (
        Role("destination", (Memory.UB, Memory.L1, *GLOBAL)),
        Role("source", (Memory.UB, *GLOBAL)),
    )
    FIELDS: ClassVar = (
        Field("rows", MAX_COPY_ROWS, default=1),
        Field("bytes", 2**21 - 1),
        Field("dst_stride", 2**32 - 1, default=0),
        Field("src_stride", 2**32 - 1, default=0),
        _BYPASS,
        Field("useful_bytes", 2**21 - 1, default=ABSENT),
        bits_field("pad"),
        Field("atomic", len(ATOMICS), default=0),
    )

    @property
    def atomic(self) -> str | None:
        """One of `ATOMICS`, or None for a plain copy."""
        number = self.numbers[-1]
        return ATOMICS[number - 1] if number > 0 else None

    @property
    def adds_to_destination(self) -> bool:
        return self.atomic is not None

    @property
    def register_writes(self) -> int:
        if self.atomic is not None:
            return 2  # The atomic mode, on and off.
        return 0 if self.fields["pad"] == ABSENT else 1

    @property
    def pipe(self) -> Pipe:
        return Pipe.MTE3 if memory_of(self.destination).is_global else Pipe.MTE2

    def check(self) -> None:
        destination, source = map(memory_of, self.buffers)
        require(
            source.is_global != destination.is_global
            and {source, destination} != {Memory.UB, Memory.L1},
            f"there is no data path from {source} to {destination}",
        )
        fields = self.fields
        require(
            fields["useful_bytes"] == ABSENT or destination is Memory.UB,
            "only a copy into ub takes useful_bytes",
        )
        require(isinstance(fields["atomic"], int), "atomic of aicore.copy must be a number")
        is_atomic = self.atomic is not None
        require(destination.is_global or not is_atomic, "only a copy out of ub can be atomic")
        require(not is_atomic or self.types != (Element.I8,), "a copy of i8 cannot be atomic")
        pads = fields["pad"] != ABSENT
        require(not pads or destination is Memory.UB, "only a copy into ub takes pad")
        require(
            (is_atomic or pads) == bool(self.types),
            "a copy has an element type if it is atomic or pads, and only then",
        )
        name = "dst_stride" if source.is_global else "src_stride"
        stride = fields[name]
        size = fields["bytes"]
        require(
            not isinstance(stride, int) or stride % BLOCK_BYTES == 0,
            f"{name} of aicore.copy is {stride}, but rows on the chip start at multiples "
            "of 32 bytes",
        )
        stride = fields["src_stride"]
        if destination is Memory.L1 and isinstance(stride, int) and isinstance(size, int):
            require(
                stride - size <= MAX_L1_GAP_BYTES,
                f"a copy to l1 leaves a gap of {(stride - size) // BLOCK_BYTES} blocks between "
                "rows, but the field holds 0 to 65535",
            )


@irdl_op_definition
class AddBlockOp(Instruction):
    """Adds a block of UB to global memory, atomically and as 16-bit integers that wrap.

    A chip that stores only whole blocks changes fewer bytes this way. The block goes to the even
    address at or just below the destination. It must change only the `bytes` bytes from the
    destination on, or those become rubbish. They are defined afterwards if the block's are.

        aicore.add_block %y[%offset], %difference bytes=6
    """

    name = "aicore.add_block"
    PIPE: ClassVar = Pipe.MTE3
    ROLES: ClassVar = (Role("destination", GLOBAL), Role("source", (Memory.UB,)))
    FIELDS: ClassVar = (Field("bytes", BLOCK_BYTES - 1), _BYPASS)

    @property
    def register_writes(self) -> int:
        return 2  # The atomic mode, on and off.


@irdl_op_definition
class Nd2NzOp(Instruction):
    """Loads a row-major matrix, whose rows are `stride` elements apart, from GM into L1 as NZ.

    The last column block is filled up with zeros. Rows past `rows` are not written.

        aicore.nd2nz f16 %l1, %a[%offset] rows=128 columns=200 stride=200 pitch=128
    """

    name = "aicore.nd2nz"
    PIPE: ClassVar = Pipe.MTE2
    TYPES: ClassVar = CUBE_INPUTS
    ROLES: ClassVar = (Role("destination", (Memory.L1,)), Role("source", GLOBAL))
    FIELDS: ClassVar = (
        Field("rows", 16384),
        Field("columns", 65535),
        Field("stride", MAX_ND2NZ_STRIDE),
        PITCH,
        _BYPASS,
    )


@irdl_op_definition
class ClearOp(Instruction):
    """Writes `rows` runs of zeros, each `blocks` blocks long and `pitch` blocks apart.

    It runs on mte2 for L1, and on mte1 for L0A and L0B.

        aicore.clear %l1[%offset] rows=8 blocks=8 pitch=208
    """

    name = "aicore.clear"
    ROLES: ClassVar = (Role("destination", (Memory.L1, Memory.L0A, Memory.L0B)),)
    FIELDS: ClassVar = (Field("rows", 32767), Field("blocks", 32767), PITCH)

    @property
    def pipe(self) -> Pipe:
        return Pipe.MTE2 if memory_of(self.destination) is Memory.L1 else Pipe.MTE1


@irdl_op_definition
class LoadFractalsOp(Instruction):
    """Moves a matrix from L1 into L0A as a left operand, or into L0B as a right one.

    `rows` and `columns` describe it as it lies in L1; with `transpose=1` the operand is its
    transpose. Whole fractals move, padding included.

        aicore.load_fractals f16 %l0a, %l1[%offset] rows=128 columns=64 pitch=128
    """

    name = "aicore.load_fractals"
    PIPE: ClassVar = Pipe.MTE1
    TYPES: ClassVar = CUBE_INPUTS
    ROLES: ClassVar = (Role("destination", (Memory.L0A, Memory.L0B)), Role("source", (Memory.L1,)))
    FIELDS: ClassVar = (
        Field("rows", MAX_MMAD_SIZE),
        Field("columns", MAX_MMAD_SIZE),
        PITCH,
        Field("transpose", 1, default=0),
    )

    @property
    def turns_fractals(self) -> bool:
        """Whether k runs down the rows in L1. In L0, it runs along each fractal's rows."""
        return (memory_of(self.destination) is Memory.L0B) != (self.fields["transpose"] == 1)

    @property
    def is_image_load(self) -> bool:
        """Whether the chip's image-to-column load does it, which takes a matrix of any size."""
        if self.turns_fractals:
            return self.types[0].size_bytes > 1
        return memory_of(self.destination) is Memory.L0A

    @property
    def register_writes(self) -> int:
        return 1 if self.is_image_load else 0  # The image's height and width.


@irdl_op_definition
class LoadPatchesOp(Instruction):
    """Moves a part of an image's matrix of patches from L1 into L0A: the image-to-column load.

    The image lies in L1 as NZ, with a row for each of its `height` by `width` pixels and no gap
    between the column blocks. Zeros lie around it, as far as `top`, `left`, `bottom` and `right`
    say. The matrix has a row for each place of the window, line by line. Its columns go through
    the blocks of channels, then the window's positions, then the channels of a block. The load
    takes `rows` and `columns` of it, from `first_row` and `first_column` on.

        aicore.load_patches f16 %l0a, %l1 rows=128 columns=144 height=4 width=56 channels=64
            top=1 left=1 right=1 window_y=3 window_x=3
    """

    name = "aicore.load_patches"
    PIPE: ClassVar = Pipe.MTE1
    TYPES: ClassVar = CUBE_INPUTS
    ROLES: ClassVar = (Role("destination", (Memory.L0A,)), Role("source", (Memory.L1,)))
    FIELDS: ClassVar = (
        Field("rows", MAX_MMAD_SIZE),
        Field("columns", MAX_MMAD_SIZE),
        Field("first_row", MAX_IMAGE_SIDE, default=0),
        Field("first_column", 65535, default=0),
        Field("height", MAX_IMAGE_SIDE),
        Field("width", MAX_IMAGE_SIDE),
        Field("channels", 65535),
        *(Field(side, MAX_WINDOW, default=0) for side in ("top", "left", "bottom", "right")),
        *(Field(f"window_{axis}", MAX_WINDOW, default=1, low=1) for axis in "yx"),
        *(Field(f"step_{axis}", MAX_WINDOW_STEP, default=1, low=1) for axis in "yx"),
        *(Field(f"dilation_{axis}", MAX_WINDOW, default=1, low=1) for axis in "yx"),
    )

    @property
    def register_writes(self) -> int:
        return 2  # The image's size with its padding, and the padding's value.


@irdl_op_definition
class LoadBiasOp(Instruction):
    """Moves `count` values from L1 into the bias table, where each takes 32 bits.

    aicore.load_bias f16 %bias, %l1 count=256
    """

    name = "aicore.load_bias"
    PIPE: ClassVar = Pipe.MTE1
    TYPES: ClassVar = each_of(Element.F16, Element.F32, Element.I32)
    ROLES: ClassVar = (Role("destination", (Memory.BIAS,)), Role("source", (Memory.L1,)))
    FIELDS: ClassVar = (Field("count", 65535),)


@irdl_op_definition
class MmadOp(Instruction):
    """C += A x B; with `init=1`, C starts from the bias row, or from zero if there is none.

    The operands must have been loaded with the same sizes. k is consumed in whole fractals, so its
    padding must hold zeros in both. C's pitch is m rounded up to 16. An mmad needs no barrier
    after another one on the same C if C has 10 whole fractals or more. If `m` was raised to whole
    fractals, `useful_m` gives the rows that count. The others hold rubbish, and are not reported.

        aicore.mmad f16 %c, %a, %b m=128 n=256 k=64 init=%first
    """

    name = "aicore.mmad"
    PIPE: ClassVar = Pipe.M
    TYPES: ClassVar = CUBE_INPUTS
    ROLES: ClassVar = (
        Role("sum", (Memory.L0C,)),
        Role("left operand", (Memory.L0A,)),
        Role("right operand", (Memory.L0B,)),
        Role("bias", (Memory.BIAS,), optional=True),
    )
    FIELDS: ClassVar = (
        Field("m", MAX_MMAD_SIZE),
        Field("n", MAX_MMAD_SIZE),
        Field("k", MAX_MMAD_SIZE),
        Field("init", 1, default=0),
        Field("useful_m", MAX_MMAD_SIZE, default=ABSENT),
    )

    @property
    def adds_to_destination(self) -> bool:
        return self.fields["init"] != 1


@irdl_op_definition
class MmadInitOp(Instruction):
    """An mmad with no k and `init=1`: C becomes the bias row, or zero if there is none.

    No chip has it, so `aicore-legalize` replaces it by a product of zeros.

        aicore.mmad_init f16 %c m=128 n=256
    """

    name = "aicore.mmad_init"
    PIPE: ClassVar = Pipe.M
    TYPES: ClassVar = CUBE_INPUTS
    ROLES: ClassVar = (Role("sum", (Memory.L0C,)), Role("bias", (Memory.BIAS,), optional=True))
    FIELDS: ClassVar = (Field("m", MAX_MMAD_SIZE), Field("n", MAX_MMAD_SIZE))


class SumsTransfer(Instruction):
    TYPES: ClassVar = (
        (Element.F32, Element.F32),
        (Element.F32, Element.F16),
        (Element.F32, Element.BF16),
        (Element.I32, Element.I32),
        (Element.I32, Element.F16),
    )
    TAKES_SCALAR: ClassVar = True
    FIELDS: ClassVar[tuple[Field, ...]] = (
        Field("rows", 8192),
        Field("columns", MAX_MMAD_SIZE),
        Field("stride", 2**32 - 1),
        PITCH,
        Field("relu", 1, default=0),
    )

    def check(self) -> None:
        require(
            self.scalar is None or self.types[1].is_float, f"{self.name} scales only into a float"
        )


@irdl_op_definition
class FixpipeOp(SumsTransfer):
    """Stores sums from L0C to GM, row-major with rows `stride` elements apart.

    On the way it multiplies by `scalar`, applies a ReLU if `relu=1`, and rounds. Only a target with
    `scales_float_sums` has a scalar for sums of f32.

        aicore.fixpipe f32 to f16 %y[%offset], %c rows=128 columns=256 stride=4096 pitch=128
    """

    name = "aicore.fixpipe"
    PIPE: ClassVar = Pipe.FIX
    ROLES: ClassVar = (Role("destination", GLOBAL), Role("source", (Memory.L0C,)))
    FIELDS: ClassVar = (*SumsTransfer.FIELDS, _BYPASS)

    @property
    def register_writes(self) -> int:
        return 2 if self.types == (Element.I32, Element.F16) else 1  # The layout, and the scale.

    def check(self) -> None:
        super().check()
        require(unit_around(self) is not Unit.COMBINED, "a combined core has no fixpipe")


TRANSFERS: list[type[Instruction]] = [
    CopyOp,
    AddBlockOp,
    Nd2NzOp,
    ClearOp,
    LoadFractalsOp,
    LoadPatchesOp,
    LoadBiasOp,
    MmadOp,
    MmadInitOp,
    FixpipeOp,
]
